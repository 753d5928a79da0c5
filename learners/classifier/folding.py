"""Gives each example or sentence its fold, in a file that the fits of all the folds read."""

from pathlib import Path
from typing import Any

import numpy as np

import chares
from chares.learners.classifier import held_out
from chares.learners.classifier.plan import ClassifierPlan
from chares.learners.classifier.preparation import Prepared
from chares.learners.crew import Crew
from chares.learners.data.blocks import Labels, open_block, sorted_labels
from chares.learners.data.shards import open_folds
from chares.learners.data.store import write_arrays
from chares.learners.spec.fingerprint import reach
from chares.learners.spec.folds import MOST_FOLDS, split_into
from chares.native.arrays import Longs


async def for_validation(
    crew: Crew, plan: ClassifierPlan, prepared: Prepared, spool: Path
) -> tuple[Path, int]:
    """The file, and the number of folds."""
    path = plan.folds_file
    if not path.exists():
        folds = await _assign(crew, plan, prepared, spool)
        write_arrays(path, {"folds": folds.astype(np.int16)})
    return path, int(open_folds(path).max()) + 1


def for_holding_out(plan: ClassifierPlan, prepared: Prepared) -> tuple[Path, int]:
    path = plan.hold_out.folder / "folds"
    if not path.exists():
        blocks = map(open_block, map(Path, prepared.extracted.blocks))
        prints = np.concatenate([held_out.block_prints(block) for block in blocks])
        folds = split_into(held_out.FOLDS, _usual_split(plan), len(prints), 0)
        held_out.write_folds(path, prints, folds.astype(np.int16))
    return path, held_out.FOLDS


def _usual_split(plan: ClassifierPlan) -> str:
    """Sentences that are near each other share their names, which must not cross the folds."""
    return "sequential" if plan.recipe.is_tagger else "spread"


async def _assign(crew: Crew, plan: ClassifierPlan, prepared: Prepared, spool: Path) -> Longs:
    recipe, size = plan.recipe, prepared.extracted.units
    assert recipe.cv is not None
    count, split = recipe.cv.count, recipe.cv.split or _usual_split(plan)
    if recipe.cv.groups:
        if parts := reach([recipe.cv.groups]).parts:
            raise chares.InputError(
                f"the folds of {plan.name} go by {parts[0]._title}; "
                "groups= and by= can read only the data"
            )
        tasks = [(plan.name, at, piece) for at, piece in enumerate(recipe.data.split(spool))]
        groups = _joined(await crew.share_out("read_groups", tasks))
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
    blocks = map(open_block, map(Path, prepared.extracted.blocks))
    qids = np.concatenate([np.full(x.units, -1) if x.groups is None else x.groups for x in blocks])
    if (qids < 0).all():
        if split == "stratified":
            return _stratified(count, prepared)
        return split_into(count, split, size, recipe.seed)
    if split == "stratified":
        raise chares.InputError(
            f"each qid in {recipe.data} is a group, and folds cannot be both stratified and grouped"
        )
    distinct, which = np.unique(np.where(qids < 0, -1 - np.arange(size), qids), return_inverse=True)
    _check_count(count, len(distinct), "qid groups")
    return split_into(count, split, len(distinct), recipe.seed)[which]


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
