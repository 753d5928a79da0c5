"""The kernels that learn from one example, or one sentence, at a time."""

import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from chares.native._kernels import ffi, lib
from chares.native.arrays import Floats, Ints, Longs, Rows, pointer
from chares.native.dispatch import kernels
from chares.native.online.decoder import Decoder, SearchBuffers
from chares.native.online.table import WeightTable

_FIRST_ROOM, _FIRST_CELLS = 1 << 12, 1 << 24


@dataclass(frozen=True)
class UpdateRule:
    """Holds an update rule and its settings, which native/online/examples.h explains."""

    rule: str  # It names a `Rule` of api.h, without its BY_.
    rate: float = 1.0
    margin: float = 0.0
    dropout: float = 0.0


class OnlineUpdater:
    """Trains a table on examples or, given a decoder and their starts, on whole sentences.

    Each of `costs` multiplies an example's steps and its loss. Sentences have none.
    """

    def __init__(
        self,
        rows: Rows,
        truth: Ints | Floats,
        classes: int,
        sets: Rows | None = None,
        sentences: tuple[Decoder, Longs] | None = None,
        costs: Floats | None = None,
    ) -> None:
        self._costs = costs
        self._rows, self._truth, self._classes, self._sets = rows, truth, classes, sets
        self._starts = sentences[1] if sentences else None
        self._search = SearchBuffers(sentences[0], rows, sentences[1]) if sentences else None
        self._reserved: WeightTable | None = None

    def update(self, table: WeightTable, step: UpdateRule, order: Ints, key: int) -> float:
        """Updates the table in place, and returns the loss. `key` seeds the dropout."""
        width = table.weights.shape[1]
        scratch, moved = np.empty((2, width), np.float32), np.empty(width, np.int32)
        is_numbers = self._truth.dtype == np.float32
        sets = self._sets.as_c() if self._sets else ffi.NULL
        fields: dict[str, Any] = {
            "rows": self._rows.as_c()[0],
            "labels": pointer(None if is_numbers else self._truth),
            "targets": pointer(self._truth if is_numbers else None),
            "costs": pointer(self._costs),
            "sets": sets,
            "rule": getattr(lib, f"BY_{step.rule.upper()}"),
            "scratch": pointer(scratch),
            "moved": pointer(moved),
        }
        training = ffi.new(
            "Training *", vars(step) | fields | {"classes": self._classes, "key": key}
        )
        if table.is_full:
            self._reserved = table
        elif self._reserved is None or not _is_view(table, self._reserved):
            likely = min(len(table.slots) + _FIRST_ROOM, _FIRST_CELLS // width)
            self._reserved = table.with_room(max(2 * len(table.weights), likely))
        while True:
            order = order[self._run(table, self._reserved, training, order) :]
            if not len(order):
                return float(training.loss)
            self._reserved = table.with_room(3 * len(self._reserved.weights))

    def _run(self, table: WeightTable, reserved: WeightTable, training: Any, order: Ints) -> int:
        """Trains until the spare rows run out, and returns how many examples that took."""
        reserved.clock = table.clock
        state, chosen = reserved.as_c(len(table.weights)), (pointer(order), len(order))
        if self._search and self._starts is not None:
            starts = pointer(self._starts)
            done = kernels().online.learn_sentences(
                state, training, self._search.c, starts, *chosen
            )
        else:
            done = kernels().online.learn_examples(state, training, *chosen)
        table.weights, table.clock = reserved.weights[: state.used], state.clock
        table.sums = None if reserved.sums is None else reserved.sums[: state.used]
        return int(done)


def _is_view(table: WeightTable, reserved: WeightTable) -> bool:
    """Returns whether the table is still a view of the larger one, as training left it."""

    def owners(each: WeightTable) -> tuple[object, ...]:
        return each.slots, each.weights.base, None if each.sums is None else each.sums.base

    return all(map(operator.is_, owners(table), owners(reserved)))
