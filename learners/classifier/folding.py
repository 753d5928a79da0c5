"""Gives each example or sentence its fold, in a file that the fits of all the folds read."""

from pathlib import Path
from typing import Any

import numpy as np

import chares
from chares.learners.classifier import held_out
from chares.learners.classifier.plan import ClassifierPlan
from chares.learners.classifier.preparation import Prepared
from chares.learners.data.blocks import Labels, open_block, sorted_labels
from chares.learners.data.folds import MOST_FOLDS, split_into
from chares.learners.data.sentences import NoColumnError
from chares.learners.data.shards import open_folds
from chares.learners.data.source import spooled
from chares.learners.data.spellings import merged_spellings
from chares.learners.data.store import write_arrays
from chares.learners.engine.hand import recipes
from chares.learners.engine.input_changes import unchanged
from chares.learners.engine.stages import Stage
from chares.learners.engine.task_pool import TaskPool
from chares.learners.features.feature import Feature, FeatureError
from chares.learners.fingerprints.digests import reach
from chares.native.arrays import Longs


async def for_validation(
    crew: TaskPool, plan: ClassifierPlan, prepared: Prepared, spool: Path
) -> tuple[Path, int]:
    """The file, and the number of folds."""
    path = plan.folds_file
    # A function of the user's may have changed, so it is run once in each job. The spool is empty
    # when a job starts.
    done = spooled(spool, path) if "groups=" in plan.survey.other_code else path
    if not (path.exists() and done.exists()):
        folds = await _assign(crew, plan, prepared, spool)
        write_arrays(path, {"folds": folds.astype(np.int16)})
        done.touch()
    return path, int(open_folds(path).max()) + 1


async def for_holding_out(
    crew: TaskPool, plan: ClassifierPlan, prepared: Prepared, spool: Path
) -> tuple[Path, int]:
    """Keeps together what its own folds do, and what those of any part above it do."""
    path = plan.hold_out.folder / "folds"
    if path.exists():
        return path, held_out.FOLDS
    blocks = map(open_block, map(Path, prepared.extracted.blocks))
    prints = np.concatenate([held_out.block_prints(block) for block in blocks])
    groups: dict[Feature, Labels] = {}
    for owner in plan.grouped_by:
        try:
            groups[_groups_of(owner)] = await _read_groups(crew, plan, owner, plan.hold_out, spool)
        except (FeatureError, NoColumnError):
            if owner == plan.name:  # a part above may have a field that this data lacks
                raise
    qids = _qid_groups(prepared)
    codes = [each.codes for each in groups.values()] + ([] if qids is None else [qids])
    if not codes:
        folds = split_into(held_out.FOLDS, _usual_split(plan), len(prints), 0)
        held_out.write_folds(path, prints, folds.astype(np.int16))
        return path, held_out.FOLDS
    count, units = _connected(codes)
    if count < 2:
        raise chares.InputError(
            f"{plan.name} is a feature of another part, so it must answer for groups that it has "
            "not seen, and its groups= join all its examples into one; give the parts one groups="
        )
    folds = split_into(held_out.FOLDS, "spread", count, 0)[units]
    held_out.write_grouped_folds(path, prints, folds.astype(np.int16), groups)
    return path, held_out.FOLDS


def _connected(groupings: list[Any]) -> tuple[int, Longs]:
    """Joins the examples that share a group in any grouping. Returns the number of such sets, and
    the set of each example."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    size = len(groupings[0])
    firsts = np.concatenate([np.unique(each, True)[1][each] for each in groupings])
    examples = np.tile(np.arange(size), len(groupings))
    links = coo_array((np.ones(len(firsts), bool), (examples, firsts)), (size, size))
    count, sets = connected_components(links, directed=False)
    return count, sets


def _groups_of(name: str) -> Feature:
    recipe: Any = recipes[name]
    if parts := reach([recipe.cv.groups]).parts:
        raise chares.InputError(
            f"the folds of {name} go by {parts[0].title}; groups= and by= can read only the data"
        )
    groups: Feature = recipe.cv.groups
    return groups


async def _read_groups(
    crew: TaskPool, plan: ClassifierPlan, owner: str, stage: Stage, spool: Path
) -> Labels:
    """Returns the groups that the part `owner` would put this plan's training data in."""
    _groups_of(owner)
    with unchanged(stage, [plan.recipe.data], spool):
        pieces = enumerate(plan.recipe.data.split(spool))
        tasks = [(plan.name, owner, at, piece) for at, piece in pieces]
        groups = _joined(await crew.share_out("read_groups", tasks))
    return groups.renamed(merged_spellings(groups.values))


def _qid_groups(prepared: Prepared) -> Longs | None:
    """Numbers the groups of LIBSVM data, if it has any. An example with no qid is its own group."""
    blocks = map(open_block, map(Path, prepared.extracted.blocks))
    qids = np.concatenate([np.full(x.units, -1) if x.groups is None else x.groups for x in blocks])
    if (qids < 0).all():
        return None
    return np.unique(np.where(qids < 0, -1 - np.arange(len(qids)), qids), return_inverse=True)[1]


def _usual_split(plan: ClassifierPlan) -> str:
    """Sentences that are near each other share their names, which must not cross the folds."""
    return "sequential" if plan.recipe.is_tagger else "spread"


async def _assign(crew: TaskPool, plan: ClassifierPlan, prepared: Prepared, spool: Path) -> Longs:
    recipe, size = plan.recipe, prepared.extracted.units
    assert recipe.cv is not None
    count, split = recipe.cv.count, recipe.cv.split or _usual_split(plan)
    if recipe.cv.groups:
        assert plan.validate is not None
        groups = await _read_groups(crew, plan, plan.name, plan.validate, spool)
        size, name = len(groups.values), f"values of {recipe.cv.groups.name}"
        if count is None:
            if not 2 <= size <= MOST_FOLDS:
                raise chares.InputError(f"by= needs 2 to {MOST_FOLDS:,} {name}, and found {size:,}")
            numbers = {value: at for at, value in enumerate(sorted_labels(groups.values))}
            return groups.recoded(numbers).astype(np.int64)
        _check_count(count, size, name)
        return split_into(count, split, size, recipe.seed)[groups.codes]

    assert count is not None
    _check_count(count, size, "sentences" if recipe.is_tagger else "examples")
    if (qids := _qid_groups(prepared)) is None:
        if split == "stratified":
            return _stratified(count, prepared)
        return split_into(count, split, size, recipe.seed)
    if split == "stratified":
        raise chares.InputError(
            f"each qid in {recipe.data} is a group, and folds cannot be both stratified and grouped"
        )
    _check_count(count, int(qids.max()) + 1, "qid groups")
    return split_into(count, split, int(qids.max()) + 1, recipe.seed)[qids]


def _stratified(count: int, prepared: Prepared) -> Longs:
    blocks = map(open_block, map(Path, prepared.extracted.blocks))
    found: list[Any] = [block.labels or block.targets for block in blocks]
    # Dealt strictly in turn, the same fold would get the least of every few numbers.
    split = "kth" if prepared.shape.labels else "spread"
    strata = _joined(found).codes if prepared.shape.labels else np.concatenate(found)
    folds = np.empty(len(strata), np.int64)
    folds[np.argsort(strata, kind="stable")] = split_into(count, split, len(strata), 0)
    return folds


def _joined(parts: list[Labels]) -> Labels:
    values = list(dict.fromkeys(value for part in parts for value in part.values))
    numbers = {value: at for at, value in enumerate(values)}
    return Labels(values, np.concatenate([part.recoded(numbers) for part in parts]))


def _check_count(folds: int, size: int, what: str) -> None:
    if folds > size:
        raise chares.InputError(f"{folds} folds are too many for {size} {what}; use fewer folds")
