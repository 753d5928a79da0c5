"""Runs graphs of features in C, to make a block for training or the scores of a linear model."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chares.native._kernels import ffi, lib
from chares.native.arrays import Floats, Ints, Longs, Rows, pointer
from chares.native.features import characters
from chares.native.lexicon import Keys

FIELD_END, VALUE_END = bytes([lib.FIELD_END]), bytes([lib.VALUE_END])
MOST_TERMS: int = lib.MOST_TERMS
_SLOTS_A_KEY = 2


class Node(NamedTuple):
    kind: str  # It names a `NodeKind` of api.h, in lower case.
    left: int
    right: int = 0
    low: int = 0
    high: int = 0
    is_real: bool = False


class GraphOutput(NamedTuple):
    node: int
    total: str  # It names a `Totalling` of api.h, in lower case.
    has_unit_length: bool
    prefix: bytes


class TermError(Exception):
    """An example has too many terms, or else a product of two amounts is too large."""

    def __init__(self, fault: Any) -> None:
        self.example: int = fault.example
        self.node: int = fault.node
        self.product: float | None = fault.amount if fault.kind == lib.FAULT_OVERFLOW else None


class TermGraph:
    """`fields` always holds the examples' fields as api.h lays them out."""

    def __init__(
        self,
        fields: int,
        nodes: Sequence[Node],
        outputs: Sequence[GraphOutput],
        sorts_rows: bool = False,
    ) -> None:
        self.outputs = outputs
        self._prefixes = [ffi.from_buffer("uint8_t[]", each.prefix) for each in outputs]
        self._nodes = ffi.new(
            "Node[]", [(_constant("NODE", x.kind), x.is_real, *x[1:5]) for x in nodes]
        )
        self._outputs = ffi.new(
            "GraphOutput[]",
            [
                (x.node, _constant("TOTAL", x.total), x.has_unit_length, len(y), y)
                for x, y in zip(outputs, self._prefixes, strict=True)
            ],
        )
        parts = self._nodes, self._outputs, characters.CLASSES, lib.classify_character
        self.as_c = ffi.new("TermGraph *", (fields, len(nodes), len(outputs), sorts_rows, *parts))

    def block(self, examples: int, fields: bytes, amounts: list[float]) -> tuple[Keys, Rows]:
        out = self._run(lib.extract_block, examples, fields, amounts)
        offsets = _owned(out.offsets, examples + 1, np.int64)
        values = _owned(out.values, offsets[-1], np.float32) if out.values else None
        return _keys(out), Rows(offsets, _owned(out.ids, offsets[-1], np.int32), values)

    def terms(self, fields: bytes) -> list[str]:
        """Lists one example's terms at the last node."""
        keys = _keys(self._run(lib.terms_of_example, 1, fields, []))
        return [each.decode("utf-8", "surrogatepass") for each in keys]

    def _run(self, kernel: Any, examples: int, fields: bytes, amounts: list[float]) -> Any:
        out = ffi.new("BlockArrays *")
        data, numbers = ffi.from_buffer("uint8_t[]", fields), ffi.new("double[]", amounts)
        kernel(out, self.as_c, ffi.new("Fields *", (examples, len(fields), data, numbers)))
        if out.fault.kind:
            for array in (out.key_offsets, out.key_bytes, out.offsets, out.ids, out.values):
                lib.free_array(array)
            raise _error(out.fault)
        return out


class KeyIndex:
    """A hash table of keys, in which many others can be looked up more quickly than by search."""

    def __init__(self, keys: Keys) -> None:
        self._slots, self._table = _empty_table(len(keys))
        lib.index_keys(self._table, keys.as_c(), 0, len(keys), 0, 0)

    def match(self, wanted: Keys) -> Ints:
        ids = np.empty(len(wanted), np.int32)
        lib.look_up_keys(pointer(ids), self._table, wanted.as_c())
        return ids


class TermLookup:
    """Looks up a graph's terms in a hash table of a model's keys."""

    def __init__(
        self,
        graph: TermGraph,
        keys: Keys,
        scales: Floats | None,
        shifts: Floats | None,
        unknown: list[float],
    ) -> None:
        ranges = [keys.starting_with(each.prefix) for each in graph.outputs]
        slots, table = _empty_table(sum(map(len, ranges)))
        for number, (ids, output) in enumerate(zip(ranges, graph.outputs, strict=True)):
            lib.index_keys(table, keys.as_c(), ids.start, ids.stop, len(output.prefix), number)
        arrays = [pointer(scales), pointer(shifts), ffi.new("float[]", unknown)]
        self._held = graph, slots, arrays
        self.as_c = ffi.new("TermLookup *", (graph.as_c, table[0], *arrays))


class RowMaker:
    """Makes the row of one example without NumPy. `new_ids` has the id for each of the keys."""

    def __init__(self, lookup: TermLookup, new_ids: Ints) -> None:
        self._lookup, self._new_ids = lookup, pointer(new_ids)

    def row(self, fields: bytes, amounts: list[float], room: int = 256) -> tuple[Any, ...] | None:
        """Returns a `Rows *` and then its arrays, which must be kept, or None after a fault."""
        ids, values = ffi.new("int32_t[]", room), ffi.new("float[]", room)
        given = self._lookup.as_c, self._new_ids, fields, len(fields), amounts
        size = lib.row_of_example(ids, values, room, *given)
        if not 0 <= size <= room:
            return None if size < 0 else self.row(fields, amounts, size)
        offsets = ffi.new("int64_t[]", (0, size))
        return ffi.new("Rows *", (1, offsets, ids, values)), offsets, ids, values


class LinearScorer:
    """Adds up the weights of a graph's terms."""

    def __init__(self, lookup: TermLookup, weights: Floats, intercepts: Floats) -> None:
        arrays = pointer(weights), pointer(intercepts)
        self._held, self._columns = (lookup, arrays), len(intercepts)
        self._row = ffi.typeof(f"float[{self._columns}]")
        self._model = ffi.new("LinearScorer *", (lookup.as_c[0], self._columns, *arrays))

    def scores(self, examples: int, fields: bytes, amounts: list[float]) -> Floats:
        scores, fault = np.empty((examples, self._columns), np.float32), ffi.new("Fault *")
        given = examples, fields, len(fields), amounts
        if lib.score_examples(pointer(scores), fault, self._model, *given):
            raise _error(fault)
        return scores

    def scores_of_one(self, fields: bytes, amounts: list[float]) -> list[float] | None:
        """Takes far less time than `scores`, and returns None where that would raise."""
        row = ffi.new(self._row)
        if lib.score_examples(row, ffi.NULL, self._model, 1, fields, len(fields), amounts):
            return None
        scores: list[float] = ffi.unpack(row, self._columns)
        return scores


def weighted(
    rows: Rows,
    new_ids: Ints,
    scales: Floats,
    shifts: Floats | None,
    unit: list[tuple[range, float]],
) -> Rows:
    """Shifts and scales each entry by its new id, and gives each row length 1 within each of the
    `unit` ranges of ids. A range comes with the scale of its ids that have no new one."""
    values = np.empty(len(rows.ids), np.float32)
    ranges = ffi.new("UnitRange[]", [(ids.start, ids.stop, unknown) for ids, unknown in unit])
    tables = pointer(new_ids), pointer(scales), pointer(shifts), ranges, len(unit)
    lib.weigh_rows(pointer(values), rows.as_c(), ffi.new("Weighting *", tables))
    return Rows(rows.offsets, rows.ids, values)


def count_by_class(counts: Ints, rows: Rows, new_ids: Ints, classes: Ints) -> None:
    """Adds 1 to `counts[classes[row], new_ids[id]]` for each entry, skipping negative indices."""
    tables = pointer(new_ids), pointer(classes)
    lib.count_by_class(pointer(counts), counts.shape[1], rows.as_c(), *tables)


def renumbered(rows: Rows, new_ids: Ints | None, chosen: Longs | None = None) -> Rows:
    """Takes the chosen rows. Given `new_ids`, it replaces each id, or drops it for a negative."""
    chosen = np.arange(len(rows)) if chosen is None else chosen
    room = (rows.offsets[chosen + 1] - rows.offsets[chosen]).sum() + 1
    offsets, ids = np.empty(len(chosen) + 1, np.int64), np.empty(room, np.int32)
    values = None if rows.values is None else np.empty(room, np.float32)
    outputs = pointer(offsets), pointer(ids), pointer(values)
    lib.renumber_rows(*outputs, rows.as_c(), pointer(chosen), len(chosen), pointer(new_ids))
    return Rows(offsets, ids[: offsets[-1]], None if values is None else values[: offsets[-1]])


def _empty_table(keys: int) -> tuple[Any, Any]:
    """Returns the slots, which must be kept, and the table that points to them."""
    count = _SLOTS_A_KEY * keys + 1
    slots = ffi.from_buffer("KeySlot[]", np.zeros(count * ffi.sizeof("KeySlot"), np.uint8))
    return slots, ffi.new("KeyTable *", (slots, count))


def _constant(enumeration: str, name: str) -> int:
    return int(getattr(lib, f"{enumeration}_{name.upper()}"))


def _error(fault: Any) -> Exception:
    return MemoryError() if fault.kind == lib.FAULT_MEMORY else TermError(fault)


def _keys(out: Any) -> Keys:
    offsets = _owned(out.key_offsets, out.keys + 1, np.int64)
    return Keys(offsets, _owned(out.key_bytes, offsets[-1], np.uint8))


def _owned(address: Any, count: int, dtype: type[np.number]) -> NDArray[Any]:
    """Wraps memory that a kernel has allocated, and frees it with the last view of it."""
    size = int(count) * np.dtype(dtype).itemsize
    return np.frombuffer(ffi.buffer(ffi.gc(address, lib.free_array), size), dtype)
