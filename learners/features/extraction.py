"""Runs the features over examples, and packs the results into a block."""

import contextlib
import dataclasses
import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np

from chares.learners.data.blocks import Block, Label, Labelling, Labels
from chares.learners.data.indexed import INDEX_DIGITS, Indexed
from chares.learners.data.row import Example, FillerRow, Row
from chares.learners.data.source import PieceT, Source
from chares.learners.features.dense import Vector, concatenate_vectors
from chares.learners.features.feature import Column, Feature, FeatureError, Function, Memo
from chares.learners.features.upstream import Extraction
from chares.native.arrays import Doubles, Ints, Longs, Rows, offsets_of
from chares.native.lexicon import Keys

_BATCH = 2048


def index(example: Example) -> dict[str, float]:
    """Returns an example's values by index, with the indices padded so that they sort well."""
    pairs = getattr(example, "features", None)
    if pairs is None and isinstance(example, Row):
        pairs = vars(example)
    if not isinstance(pairs, Mapping):
        raise TypeError("expected a dict from index to value")
    return {f"{int(number):0{INDEX_DIGITS}}": value for number, value in pairs.items()}


# This is the default feature of `Indexed` data. `indexed_block` makes its keys without calling it.
INDICES = Function(index, is_real=True, built_in=True)


def extract_piece(
    source: Source[PieceT],
    piece: PieceT,
    features: Mapping[str, Feature],
    label: Feature,
    labelling: Labelling,
    current: Extraction | None = None,
) -> Block:
    plain_label = not labelling or (isinstance(label, Column) and label.name == "label")
    if isinstance(source, Indexed) and plain_label and [*features.values()] == [INDICES]:
        return source.block(piece, labelling)
    examples, wanted = source.examples(piece), label if labelling else None
    place = functools.partial(source.place, piece)
    block = extract(examples, features, wanted, place, labelling, current)
    return dataclasses.replace(block, groups=source.groups(piece))


def extract(
    examples: Iterable[tuple[int, Example]],
    features: Mapping[str, Feature],
    label: Feature | None,
    place: Callable[[int], str],
    labelling: Labelling = "classes",
    current: Extraction | None = None,
) -> Block:
    """Builds a block from examples. A discrete value counts as 1 however often an example has it,
    and real values of one name add up."""
    vectors = {name: each for name, each in features.items() if isinstance(each, Vector)}
    if vectors and len(vectors) == len(features):
        examples = list(examples)
        labelled = extract(examples, {}, label, place, labelling)
        with contextlib.suppress(Exception):  # It will fail again below, with the example's place.
            keys, rows = concatenate_vectors(vectors, [example for _, example in examples])
            return dataclasses.replace(labelled, keys=keys, rows=rows)
    # Ids are given in order of appearance, which a dict does at C speed, and sorted afterwards.
    next_id = itertools.count().__next__
    tables: dict[str, dict[str, int]] = {name: defaultdict(next_id) for name in features}
    steps = [(feature, tables[name].__getitem__) for name, feature in features.items()]
    label_codes: dict[Label, int] = defaultdict(itertools.count().__next__)
    present: list[int] = []
    measured: list[int] = []
    amounts: list[float] = []
    present_ends, measured_ends, codes, targets = [0], [0], [], []

    for position, example, memo in _with_memos(examples, features.values(), current):
        try:
            for feature, id_of in steps:
                names, values = feature.evaluate(example, memo)
                if values is None:
                    present += map(id_of, names)
                else:
                    measured += map(id_of, names)
                    amounts += values
            if label is not None and labelling == "numbers":
                targets.append(label.as_target(example))
            elif label is not None:
                codes.append(label_codes[label.as_label(example)])
        except FeatureError as error:
            if not isinstance(example, FillerRow):
                error.args = (f"{place(position)}: {error}",)
                raise
            del present[present_ends[-1] :], measured[measured_ends[-1] :]
            del amounts[measured_ends[-1] :]
        present_ends.append(len(present))
        measured_ends.append(len(measured))

    keys, ranks = _sort_keys(tables)
    cells = _distinct(_cells(present_ends, ranks[present]))
    measured_cells = _cells(measured_ends, ranks[measured])
    rows = _rows(len(present_ends) - 1, cells, measured_cells, np.array(amounts))
    if labelling == "numbers":
        return Block(keys, rows, None, np.array(targets, np.float64))
    labels = None if label is None else Labels(list(label_codes), np.array(codes, np.int32))
    return Block(keys, rows, labels)


def _with_memos(
    examples: Iterable[tuple[int, Example]], features: Iterable[Feature], current: Extraction | None
) -> Iterator[tuple[int, Example, Memo]]:
    """Yields each example with a memo of the features that run in batches. If `current` is given,
    the user's functions run on one example at a time, to keep it up to date."""
    within = dict.fromkeys(x for each in features for x in each.within())
    inner = [each for each in within if not (current and isinstance(each, Function))]
    stream, current = iter(examples), current or Extraction()
    while batch := list(itertools.islice(stream, _BATCH)):
        memos: list[Memo] = [{} for _ in batch]
        for feature in inner:
            # It will fail again by itself, where the error can name the example.
            with contextlib.suppress(Exception):
                found = feature.batch([example for _, example in batch])
                for memo, each in zip(memos, found or (), strict=False):
                    memo[feature] = each
        memos.reverse()
        for position, example in batch:
            current.example = example
            yield position, example, memos.pop()
        current.example = None


def _sort_keys(tables: Mapping[str, Mapping[str, int]]) -> tuple[Keys, Ints]:
    """Returns the keys in byte order, and each id's rank. UTF-8 sorts as code points do."""
    keys: list[bytes] = []
    ids: list[int] = []
    for name in sorted(tables):
        values = sorted(tables[name])
        ids += map(tables[name].__getitem__, values)
        keys += [f"{name}\0{value}".encode("utf-8", "surrogatepass") for value in values]
    ranks = np.empty(len(ids), np.int32)
    ranks[ids] = np.arange(len(ids))
    return Keys.of(keys), ranks


def _cells(ends: list[int], ids: Ints) -> Longs:
    """Packs each entry's row and id into one number, so that one sort orders every row."""
    return np.repeat(np.arange(len(ends) - 1) << 32, np.diff(ends)) | ids


def _distinct(cells: Longs) -> Longs:
    cells.sort()
    return cells[np.flatnonzero(np.diff(cells, prepend=-1))]


def _rows(count: int, present: Longs, measured: Longs, amounts: Doubles) -> Rows:
    cells, values = present, None
    if len(measured):
        cells, slots = np.unique(np.concatenate([present, measured]), return_inverse=True)
        sums = np.bincount(slots, np.concatenate([np.ones(len(present)), amounts]))
        largest = np.finfo(np.float32).max
        values = sums.clip(-largest, largest).astype(np.float32)
        cells, values = cells[values != 0], values[values != 0]
    sizes = np.bincount(cells >> 32, minlength=count)
    return Rows(offsets_of(sizes), cells.astype(np.int32), values)
