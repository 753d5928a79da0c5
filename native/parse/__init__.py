"""Parses LIBSVM files, splits words and formats numbers, for which Python would be too slow."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from chares.native._kernels import ffi, lib
from chares.native.arrays import Doubles, Floats, Ints, Longs, Rows, pointer
from chares.native.lexicon import Keys

_FAULTS = {
    lib.LIBSVM_BAD_LABEL: "expected a number as the label, found {token!r}",
    lib.LIBSVM_BAD_PAIR: "expected index:value, found {token!r}",
    lib.LIBSVM_BAD_VALUE: "the value in {token!r} is not a finite number within ±3.4e38",
    lib.LIBSVM_BIG_INDEX: "the index in {token!r} is past the limit of 2,147,483,647",
    lib.LIBSVM_REPEATED_INDEX: "index {repeated} occurs twice",
    lib.LIBSVM_BAD_QID: "expected qid: and a whole number, found {token!r}",
}
_ENTRY = np.dtype([("id", np.int32), ("value", np.float64)], align=True)


class ParseError(ValueError):
    """A line is malformed. Lines are counted from 0."""

    def __init__(self, line: int, reason: str) -> None:
        super().__init__(reason)
        self.line = line


@dataclass(frozen=True)
class ParsedLibsvm:
    """Holds a parsed LIBSVM text. The ids of `rows` are the indices as they were written."""

    rows: Rows
    exact_values: Doubles  # This array is not contiguous.
    labels: Doubles  # It has each row's first label.
    further: Doubles  # Each pair is a line's number, and a label that follows a comma there.
    groups: Longs
    lines: Longs

    def line_of_entry(self, at: int) -> int:
        """Returns the line that holds `rows.ids[at]`."""
        return int(self.lines[self.rows.offsets.searchsorted(at, "right") - 1])

    def first_label(
        self, is_wanted: Callable[[Doubles], NDArray[np.bool_]]
    ) -> tuple[int, float] | None:
        """Returns the line and the value of the first label that passes a test, if any does."""
        pairs = np.vstack([np.column_stack([self.lines, self.labels]), self.further])
        pairs = pairs[is_wanted(pairs[:, 1])]
        if not len(pairs):
            return None
        line, label = pairs[pairs[:, 0].argmin()]
        return int(line), float(label)


def parse_libsvm(text: bytes) -> ParsedLibsvm:
    if not text.endswith(b"\n"):
        text += b"\n"
    characters = np.frombuffer(text, np.uint8)
    room = np.count_nonzero(characters == ord("\n"))
    room += np.count_nonzero(characters == ord("\r")) if b"\r" in text else 0
    labels, offsets = np.empty(room, np.float64), np.empty(room + 1, np.int64)
    groups, lines = np.empty(room, np.int64), np.empty(room, np.int64)
    entries = np.empty(np.count_nonzero(characters == ord(":")), _ENTRY)
    further = np.empty((text.count(b",") if b"," in text else 0, 2))
    out = ffi.new("Libsvm *")
    out.further = pointer(further)
    out.labels, out.groups = pointer(labels), pointer(groups)
    out.lines, out.offsets = pointer(lines), pointer(offsets)
    out.entries = ffi.from_buffer("Entry[]", entries)

    if fault := lib.parse_libsvm(out, text, len(text)):
        token = re.split(rb"[ \t\r\n]", text[out.fault_at : out.fault_at + 40])[0]
        shown = token.decode(errors="backslashreplace")
        raise ParseError(out.fault_line, _FAULTS[fault].format(token=shown, repeated=out.repeated))

    count = out.rows
    entries = entries[: offsets[count]]
    values = entries["value"].astype(np.float32)
    rows = Rows(offsets[: count + 1], entries["id"].copy(), None if (values == 1).all() else values)
    further = further[: out.further_count]
    further[:, 0] = lines[further[:, 0].astype(np.int64)]
    of_rows = labels[:count], further, groups[:count], lines[:count]
    return ParsedLibsvm(rows, entries["value"], *of_rows)


def format_table(table: Floats) -> memoryview:
    """Formats a table with a line for each row. Each number is exact, and ends with a space."""
    if not np.isfinite(table).all():
        raise ValueError("only finite numbers can be written")
    text = np.empty(table.size * lib.NUMBER_BYTES + len(table), np.uint8)
    size = lib.format_table(ffi.from_buffer(text), pointer(table), *table.shape)
    return text[:size].data


LINE_END: int = lib.LINE_END


@dataclass(frozen=True)
class Words:
    keys: Keys  # These are the distinct words, sorted.
    counts: Longs
    tokens: Ints  # Each indexes the keys. One LINE_END follows each line that has words.


def split_words(text: bytes) -> Words:
    """Splits a text of under 2 GiB. The arrays fit the worst case, but unused pages are free."""
    most = len(text) // 2 + 1
    tokens, slots = np.empty(2 * most, np.int32), np.empty(8 * most + 16, np.int32)
    offsets, counts = np.empty(most + 1, np.int64), np.empty(most, np.int64)
    data, words = np.empty(len(text), np.uint8), np.empty((most, ffi.sizeof("Word")), np.uint8)
    out = ffi.new("Words *")
    out.tokens, out.slots = pointer(tokens), pointer(slots)
    out.offsets, out.counts = pointer(offsets), pointer(counts)
    out.bytes, out.words = pointer(data), ffi.from_buffer("Word[]", words)
    lib.split_words(out, text + b" " * 8, len(text))
    keys = Keys(offsets[: out.distinct + 1], data[: offsets[out.distinct]])
    return Words(keys, counts[: out.distinct], tokens[: out.count])
