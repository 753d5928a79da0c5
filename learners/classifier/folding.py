"""Gives each example or sentence its fold, in a file that the fits of all the folds read."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import chares
from chares.learners.classifier import held_out
from chares.learners.classifier.settings import settings_named
from chares.learners.classifier.stages import ClassifierStages
from chares.learners.classifier.thresholds import ENOUGH_TO_TUNE
from chares.learners.console import note
from chares.learners.data.blocks import Labels, merged_spellings, open_block, sorted_labels
from chares.learners.data.folds import MOST_FOLDS, split_into
from chares.learners.data.sentences import NoColumnError, SentenceSource
from chares.learners.data.shards import open_folds
from chares.learners.data.source import Source, spool_path
from chares.learners.data.store import write_arrays
from chares.learners.engine.folds import HELD_OUT_FOLDS, stratified
from chares.learners.engine.input_changes import unchanged
from chares.learners.engine.registry import recipes
from chares.learners.engine.stages import Build, Stage
from chares.learners.engine.task_pool import Task, TaskWorker
from chares.learners.features.feature import Column, Feature, FeatureError
from chares.learners.fingerprints.digests import dependencies_of
from chares.native.arrays import Ints, Longs

_ENOUGH_TO_CALIBRATE = 1000
_FEWEST_FOR_EACH_SET_ASIDE, _NEVER_SET_ASIDE = 40, 10


async def for_validation(build: Build, stages: ClassifierStages) -> tuple[Path, int]:
    """Writes the folds of `cv=` if need be, and returns their file and their number."""
    path = stages.folds_file
    # A function of the user's may have changed, so it is run once in each job. The spool is empty
    # when a job starts.
    done = spool_path(build.spool, path) if "groups=" in stages.digests.other_code else path
    if not (path.exists() and done.exists()):
        folds = await _assign(build, stages)
        write_arrays(path, {"folds": folds.astype(np.int16)})
        done.touch()
    return path, int(open_folds(path).max()) + 1


async def for_holding_out(build: Build, stages: ClassifierStages) -> tuple[Path, int]:
    """Writes held-out folds that respect its own groups and those of every part above it."""
    assert stages.hold_out is not None
    path = stages.hold_out.folder / "folds"
    if path.exists():
        return path, HELD_OUT_FOLDS
    blocks = map(open_block, map(Path, stages.extracted.blocks))
    hashes = np.concatenate([held_out.example_hashes(block) for block in blocks])
    groups: dict[Feature, Labels] = {}
    for owner in stages.grouped_by:
        try:
            groups[_groups_of(owner)] = await _read_groups(build, stages, owner, stages.hold_out)
        except (FeatureError, NoColumnError):
            if owner == stages.name:  # A part above may group by a field that this data lacks.
                raise
    qids = _qid_groups(stages)
    codes: list[Ints | Longs] = [each.codes for each in groups.values()]
    if qids is not None:
        codes.append(qids)
    if not codes:
        folds = split_into(HELD_OUT_FOLDS, _usual_split(stages), len(hashes), 0)
        held_out.write_folds(path, hashes, folds.astype(np.int16))
        return path, HELD_OUT_FOLDS
    count, units = _connected(codes)
    if count < 2:
        raise chares.InputError(
            f"{stages.name} is a feature of another part, so it must answer for groups that it has "
            "not seen, and its groups= join all its examples into one; give the parts one groups="
        )
    folds = split_into(HELD_OUT_FOLDS, "spread", count, 0)[units]
    held_out.write_grouped_folds(path, hashes, folds.astype(np.int16), groups)
    return path, HELD_OUT_FOLDS


async def for_calibration(build: Build, stages: ClassifierStages) -> tuple[Path, int]:
    """Writes folds that respect its groups, and returns their file and how many are to be used."""
    assert stages.completion is not None
    path, units = stages.completion.folder / "folds", np.arange(stages.extracted.units)
    if not path.exists():
        groups = _qid_groups(stages)
        if stages.recipe.cv and stages.recipe.cv.groups:
            found = await _read_groups(build, stages, stages.name, stages.completion)
            groups = found.codes.astype(np.int64)
        if groups is not None and groups.any():
            units = groups
        folds = split_into(HELD_OUT_FOLDS, "spread", units.max() + 1, 0)[units]
        # With under 5 units, the folds are renumbered. A single one is never held out.
        folds = np.unique(folds, return_inverse=True)[1] - (len(units) == 1)
        write_arrays(path, {"folds": folds.astype(np.int16)})
    held_out = np.cumsum(np.bincount(np.maximum(open_folds(path), 0)))
    enough = ENOUGH_TO_TUNE if stages.recipe.tune_thresholds else _ENOUGH_TO_CALIBRATE
    return path, min(int(held_out.searchsorted(enough)) + 1, len(held_out))


async def for_setting_aside(build: Build, stages: ClassifierStages) -> tuple[Path, int]:
    """Writes one small fold, which never has the first examples of a label."""
    if not (path := stages.train.folder / "folds").exists():
        blocks = map(open_block, map(Path, stages.extracted.blocks))
        codes = Labels.joined([each.labels for each in blocks if each.labels]).codes
        order = np.argsort(codes, kind="stable")
        earlier = np.arange(len(codes)) - codes[order].searchsorted(codes[order])
        one_in = max(len(codes) // _ENOUGH_TO_CALIBRATE, _FEWEST_FOR_EACH_SET_ASIDE)
        folds = split_into(one_in, "spread", len(codes), 0) > 0
        folds[order[earlier < _NEVER_SET_ASIDE]] = True
        write_arrays(path, {"folds": folds.astype(np.int16)})
        note(f"{np.count_nonzero(~folds):,} examples are set aside to calibrate the probabilities")
    return path, 1


def _connected(groupings: Sequence[Ints | Longs]) -> tuple[int, Longs]:
    """Returns how many sets shared groups join the examples into, and each example's set."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    size = len(groupings[0])
    # Each example is linked to the first example of each of its groups.
    firsts = np.concatenate([np.unique(each, return_index=True)[1][each] for each in groupings])
    examples = np.tile(np.arange(size), len(groupings))
    links = coo_array((np.ones(len(firsts), bool), (examples, firsts)), (size, size))
    count, sets = connected_components(links, directed=False)
    return count, sets


def _groups_of(name: str) -> Feature:
    cv = recipes[name].cv
    assert cv is not None
    assert cv.groups is not None
    if parts := dependencies_of([cv.groups]).parts:
        raise chares.InputError(
            f"the folds of {name} go by {parts[0].title}; groups= and by= can read only the data"
        )
    return cv.groups


@dataclass(frozen=True)
class ReadGroups(Task[Labels]):
    """Reads a piece of the training data of `name`, by the groups of the part `owner`."""

    name: str
    owner: str
    number: int
    piece: object

    def run(self, worker: TaskWorker) -> Labels:
        data = settings_named(self.name).data
        return _groups_in(data, _groups_of(self.owner), self.number, self.piece)


def _groups_in(source: Source, feature: Feature, number: int, piece: object) -> Labels:
    """Returns the group of each example or sentence in a piece of the training data."""
    if isinstance(source, SentenceSource) and isinstance(feature, Column):
        sentences = source.sentences(piece)
        try:
            sentences.column(feature.name)
        except NoColumnError:
            if feature.name != "document":
                raise
            sizes = np.diff(sentences.documents)
            return Labels.of([f"{number}/{at}" for at in np.repeat(np.arange(len(sizes)), sizes)])
    groups = []
    for position, example in source.examples(piece):
        try:
            groups.append(feature.as_label(example))
        except FeatureError as error:
            error.args = (f"{source.place(piece, position)}: for its fold, {error}",)
            raise
    return Labels.of(groups)


async def _read_groups(build: Build, stages: ClassifierStages, owner: str, stage: Stage) -> Labels:
    """Returns the groups that the part `owner` would put this part's training data in."""
    _groups_of(owner)
    with unchanged(stage, [stages.recipe.data], build.spool):
        pieces = enumerate(stages.recipe.data.split(build.spool))
        tasks = [ReadGroups(stages.name, owner, at, piece) for at, piece in pieces]
        groups = Labels.joined(await build.pool.map(tasks))
    return groups.renamed(merged_spellings(groups.values))


def _qid_groups(stages: ClassifierStages) -> Longs | None:
    """Numbers the groups of LIBSVM data, if it has any. An example with no qid is its own group."""
    blocks = map(open_block, map(Path, stages.extracted.blocks))
    qids = np.concatenate([np.full(x.units, -1) if x.groups is None else x.groups for x in blocks])
    if (qids < 0).all():
        return None
    return np.unique(np.where(qids < 0, -1 - np.arange(len(qids)), qids), return_inverse=True)[1]


def _usual_split(stages: ClassifierStages) -> str:
    """Returns the default split. Nearby sentences share names, so they stay in one fold."""
    return "sequential" if stages.recipe.is_tagger else "spread"


async def _assign(build: Build, stages: ClassifierStages) -> Longs:
    recipe, size = stages.recipe, stages.extracted.units
    assert recipe.cv is not None
    count, split = recipe.cv.count, recipe.cv.split or _usual_split(stages)
    if recipe.cv.groups:
        assert stages.validate is not None
        groups = await _read_groups(build, stages, stages.name, stages.validate)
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
    if (qids := _qid_groups(stages)) is None:
        if split == "stratified":
            return _stratified(count, stages)
        return split_into(count, split, size, recipe.seed)
    if split == "stratified":
        raise chares.InputError(
            f"each qid in {recipe.data} is a group, and folds cannot be both stratified and grouped"
        )
    _check_count(count, int(qids.max()) + 1, "qid groups")
    return split_into(count, split, int(qids.max()) + 1, recipe.seed)[qids]


def _stratified(count: int, stages: ClassifierStages) -> Longs:
    blocks = map(open_block, map(Path, stages.extracted.blocks))
    if stages.shape.labels:
        return stratified(count, Labels.joined([x.labels for x in blocks if x.labels]).codes, "kth")
    # If sorted targets went to the folds strictly in turn, one would always get the smallest.
    targets = np.concatenate([x.targets for x in blocks if x.targets is not None])
    return stratified(count, targets, "spread")


def _check_count(folds: int, size: int, what: str) -> None:
    if folds > size:
        raise chares.InputError(f"{folds} folds are too many for {size} {what}; use fewer folds")
