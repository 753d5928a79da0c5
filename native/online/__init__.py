"""The kernels that learn from one example, or one sentence, at a time."""

import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from chares.native._kernels import ffi, lib
from chares.native.arrays import Floats, Ints, Longs, Rows, optional_pointer, pointer
from chares.native.dispatch import kernels
from chares.native.online.decoder import Decoder, Search
from chares.native.online.table import Table

_FIRST_ROOM, _FIRST_CELLS = 1 << 12, 1 << 24


@dataclass(frozen=True)
class Step:
    """native/online/examples.h says what the settings mean under each rule."""

    rule: str  # the name of a `Rule` in api.h, after its BY_
    rate: float = 1.0
    margin: float = 0.0
    dropout: float = 0.0


class Lesson:
    """Examples to learn from. Given a decoder and their starts, it learns from whole sentences."""

    def __init__(
        self,
        rows: Rows,
        truth: Ints | Floats,
        classes: int,
        sets: Rows | None = None,
        sentences: tuple[Decoder, Longs] | None = None,
    ) -> None:
        self._rows, self._truth, self._classes, self._sets = rows, truth, classes, sets
        self._starts = sentences and sentences[1]
        self._search = sentences and Search(sentences[0], rows, sentences[1])
        self._roomy: Table | None = None

    def teach(self, table: Table, step: Step, order: Ints, key: int) -> float:
        """Changes the table, and returns the loss. `key` fixes the features that drop out."""
        width = table.weights.shape[1]
        scratch, moved = np.empty((2, width), np.float32), np.empty(width, np.int32)
        is_numbers, sets = self._truth.dtype == np.float32, self._sets and self._sets.as_c()
        fields: dict[str, Any] = {
            "rows": self._rows.as_c()[0],
            "labels": optional_pointer("int32_t", None if is_numbers else self._truth),
            "targets": optional_pointer("float", self._truth if is_numbers else None),
            "sets": sets or ffi.NULL,
            "rule": getattr(lib, f"BY_{step.rule.upper()}"),
            "scratch": pointer("float", scratch),
            "moved": pointer("int32_t", moved),
        }
        lesson = ffi.new("Lesson *", vars(step) | fields | {"classes": self._classes, "key": key})
        if table.is_full:
            self._roomy = table
        elif self._roomy is None or not _is_view(table, self._roomy):
            likely = min(len(table.slots) + _FIRST_ROOM, _FIRST_CELLS // width)
            self._roomy = table.with_room(max(2 * len(table.weights), likely))
        while len(order := order[self._run(table, self._roomy, lesson, order) :]):
            self._roomy = table.with_room(3 * len(self._roomy.weights))
        return float(lesson.loss)

    def _run(self, table: Table, roomy: Table, lesson: Any, order: Ints) -> int:
        """Leaves the table as a view of the rows of the roomy one that are in use."""
        roomy.clock = table.clock
        state, chosen = roomy.as_c(len(table.weights)), (pointer("int32_t", order), len(order))
        if self._search and self._starts is not None:
            starts = pointer("int64_t", self._starts)
            done = kernels().online.learn_sentences(state, lesson, self._search.c, starts, *chosen)
        else:
            done = kernels().online.learn_examples(state, lesson, *chosen)
        table.weights, table.clock = roomy.weights[: state.used], state.clock
        table.sums = None if roomy.sums is None else roomy.sums[: state.used]
        return int(done)


def _is_view(table: Table, roomy: Table) -> bool:
    """Whether the table still has all the arrays that `teach` left it with."""

    def owners(each: Table) -> tuple[object, ...]:
        return each.slots, each.weights.base, each.sums is None or each.sums.base

    return all(map(operator.is_, owners(table), owners(roomy)))
