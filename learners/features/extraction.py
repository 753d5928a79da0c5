"""Runs the features over examples, and packs the results into a block."""

import contextlib
import dataclasses
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from chares.learners.data.blocks import Block, Label, Labelling, Labels
from chares.learners.data.indexed import INDEX_DIGITS, Indexed
from chares.learners.data.row import Example, FillerRow, Row
from chares.learners.data.source import PieceT, Source
from chares.learners.features.decorators import BatchSizeError
from chares.learners.features.dense import Vector, concatenate_vectors
from chares.learners.features.feature import (
    Column,
    Feature,
    FeatureError,
    Function,
    Memo,
)
from chares.learners.features.graph import FeatureGraph
from chares.learners.features.label_sets import Multilabel
from chares.learners.features.upstream import Extraction
from chares.native.arrays import Rows
from chares.native.features import FIELD_END, VALUE_END, TermError
from chares.native.lexicon import Keys

_BATCH = 2048
_INDEX_FIELD, _LARGEST = b"%%0%dd" % INDEX_DIGITS + VALUE_END, 1e38

T = TypeVar("T")
Place = Callable[[int], str]  # It describes an example's position for a message.


def index(example: Example) -> dict[str, float]:
    """Returns an example's values by index, with the indices padded so that they sort well."""
    pairs = getattr(example, "features", None)
    if pairs is None and isinstance(example, Row):
        pairs = vars(example)
    if not isinstance(pairs, Mapping):
        raise TypeError("expected a dict from index to value")
    return {f"{int(number):0{INDEX_DIGITS}}": value for number, value in pairs.items()}


class _Indices(Function):
    def __reduce__(self) -> str:
        """It is known by its identity, so it is pickled by its name."""
        return "INDICES"


# This is the default feature of `Indexed` data. `indexed_block` makes its keys without calling it.
INDICES = _Indices(index, is_real=True, built_in=True)


def packed_indices(example: dict[object, Any]) -> tuple[bytes, list[float]] | None:
    """Returns what `INDICES` gives the kernels, far more quickly, if the dict has only numbers."""
    values = list(example.values())
    try:
        is_finite = math.fsum(map(abs, values)) < _LARGEST
        return (_INDEX_FIELD * len(values) % tuple(example), values) if is_finite else None
    except (TypeError, ValueError, OverflowError):
        return None


class Supervision(NamedTuple):
    """Says what to read of each example beside its features."""

    label: Feature | None = None
    labelling: Labelling = "classes"
    weight: Feature | None = None


class PackedFields(NamedTuple):
    """Holds some examples as the kernels take them."""

    positions: list[int]
    fields: bytes
    amounts: list[float]


class Extractor:
    """Runs one set of features. Any number of threads can use it."""

    def __init__(self, features: Mapping[str, Feature]) -> None:
        self.features, self.graph = features, FeatureGraph(features)
        within = dict.fromkeys(x for each in features.values() for x in each.within())
        self._batched = [each for each in within if type(each).batch is not Feature.batch]

    def of_pieces(
        self,
        source: Source[PieceT],
        pieces: Sequence[PieceT],
        targets: Supervision,
        current: Extraction | None = None,
    ) -> Block:
        """Makes one block of some pieces. An `Indexed` source gives only one at a time."""
        if isinstance(source, Indexed) and self.reads_only_indices(targets):
            labelling = "sets" if isinstance(targets.label, Multilabel) else targets.labelling
            return source.block(pieces[0], labelling if targets.label else None)
        count = len(pieces)
        examples = (
            (position * count + number, example)
            for number, piece in enumerate(pieces)
            for position, example in source.examples(piece)
        )
        block = self.block(
            examples, lambda at: source.place(pieces[at % count], at // count), targets, current
        )
        return dataclasses.replace(block, groups=source.groups(pieces[0]))

    def reads_only_indices(self, targets: Supervision) -> bool:
        label = targets.label
        if isinstance(label, Multilabel) and label.separator is None:
            label = label.of
        is_plain = label is None or (isinstance(label, Column) and label.name == "label")
        return is_plain and not targets.weight and [*self.features.values()] == [INDICES]

    def block(
        self,
        examples: Iterable[tuple[int, Example]],
        place: Place,
        targets: Supervision,
        current: Extraction | None = None,
    ) -> Block:
        """Builds a block. A discrete value counts as 1 however often an example has it, and real
        values of one name add up."""
        vectors = {name: each for name, each in self.features.items() if isinstance(each, Vector)}
        if vectors and len(vectors) == len(self.features):
            examples = list(examples)
            labelled = Extractor({}).block(examples, place, targets)
            with contextlib.suppress(Exception):  # It fails again below, with the example's place.
                keys, rows = concatenate_vectors(vectors, [example for _, example in examples])
                return dataclasses.replace(labelled, keys=keys, rows=rows)
        reader = _TargetReader(targets)
        packed = self.packed(examples, place, reader.read, current)
        return reader.block(*self.run(self.graph.native.block, packed, place))

    def packed(
        self,
        examples: Iterable[tuple[int, Example]],
        place: Place,
        visit: Callable[[Example], None] | None = None,
        current: Extraction | None = None,
    ) -> PackedFields:
        """Runs all that runs in Python."""
        positions, rows, amounts, graph = list[int](), [], list[float](), self.graph
        stream: Iterator[tuple[int, Example, Memo]] = ((x, y, {}) for x, y in examples)
        if self._batched or current:
            stream = _with_memos(examples, self._batched, current)
        for position, example, memo in stream:
            earlier = len(amounts)
            try:
                rows.append(graph.fields(example, memo, amounts))
                if visit:
                    visit(example)
            except FeatureError as error:
                if not isinstance(example, FillerRow):
                    error.args = (f"{place(position)}: {error}",)
                    raise
                rows[len(positions) :], amounts[earlier:] = [graph.blank], []
            positions.append(position)
        return PackedFields(positions, FIELD_END.join(rows), amounts)

    def run(
        self, kernel: Callable[[int, bytes, list[float]], T], packed: PackedFields, place: Place
    ) -> T:
        try:
            return kernel(len(packed.positions), packed.fields, packed.amounts)
        except TermError as error:
            raise self.graph.explained(error, place(packed.positions[error.example])) from None


class _TargetReader:
    def __init__(self, targets: Supervision) -> None:
        self._label, self._weight = targets.label, targets.weight
        self._is_regression = targets.labelling == "numbers"
        self._column = self._label.name if isinstance(self._label, Column) else None
        self._codes: dict[Label, int] = defaultdict(itertools.count().__next__)
        self._cell_codes: dict[str, int] = {}
        self._values: list[float] = []  # They are codes or, in regression, numbers.
        self._costs: list[float] = []

    def read(self, example: Example) -> None:
        if self._label and self._is_regression:
            self._values.append(self._label.as_target(example))
        elif self._label:
            self._values.append(self._code(self._label, example))
        if self._weight:
            self._costs.append(self._weight.as_weight(example))

    def block(self, keys: Keys, rows: Rows) -> Block:
        costs = np.array(self._costs, np.float32) if self._weight else None
        if self._label and self._is_regression:
            return Block(keys, rows, None, np.array(self._values, np.float64), costs=costs)
        codes = np.array(self._values, np.int32)
        labels = Labels(list(self._codes), codes) if self._label else None
        return Block(keys, rows, labels, costs=costs)

    def _code(self, label: Feature, example: Example) -> int:
        cell = vars(example).get(self._column) if self._column and type(example) is Row else None
        if type(cell) is not str:
            return self._codes[label.as_label(example)]
        if cell not in self._cell_codes:
            self._cell_codes[cell] = self._codes[label.as_label(example)]
        return self._cell_codes[cell]


def _with_memos(
    examples: Iterable[tuple[int, Example]], features: Iterable[Feature], current: Extraction | None
) -> Iterator[tuple[int, Example, Memo]]:
    """Yields each example with a memo of the features that run in batches. If `current` is given,
    the user's functions run on one example at a time, to keep it up to date."""
    inner = [each for each in features if not (current and isinstance(each, Function))]
    stream, current = iter(examples), current or Extraction()
    while batch := list(itertools.islice(stream, _BATCH)):
        memos: list[Memo] = [{} for _ in batch]
        for feature in inner:
            try:
                found = feature.batch([example for _, example in batch])
            except BatchSizeError:
                raise
            except Exception:  # It will fail again by itself, where the error can name the example.
                continue
            for memo, each in zip(memos, found or (), strict=False):
                memo[feature] = each
        memos.reverse()
        for position, example in batch:
            current.example = example
            yield position, example, memos.pop()
        current.example = None
