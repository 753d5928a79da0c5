"""Parses and writes the text formats for which Python would be too slow."""

import re
from dataclasses import dataclass

import numpy as np

from chares.native._kernels import ffi, lib
from chares.native.arrays import Doubles, Floats, Longs, Rows, pointer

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
class Libsvm:
    """Holds a parsed LIBSVM text. The ids of `rows` are the indices as they were written."""

    rows: Rows
    exact_values: Doubles  # This array is not contiguous.
    labels: Doubles
    groups: Longs
    lines: Longs


def parse_libsvm(text: bytes) -> Libsvm:
    if not text.endswith(b"\n"):
        text += b"\n"
    characters = np.frombuffer(text, np.uint8)
    room = np.count_nonzero(characters == ord("\n"))
    room += np.count_nonzero(characters == ord("\r")) if b"\r" in text else 0
    labels, offsets = np.empty(room, np.float64), np.empty(room + 1, np.int64)
    groups, lines = np.empty(room, np.int64), np.empty(room, np.int64)
    entries = np.empty(np.count_nonzero(characters == ord(":")), _ENTRY)
    out = ffi.new("Libsvm *")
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
    return Libsvm(rows, entries["value"], labels[:count], groups[:count], lines[:count])


def format_table(table: Floats) -> memoryview:
    """Formats a table with a line for each row. Each number is exact, and ends with a space."""
    if not np.isfinite(table).all():
        raise ValueError("only finite numbers can be written")
    text = np.empty(table.size * lib.NUMBER_BYTES + len(table), np.uint8)
    size = lib.format_table(ffi.from_buffer(text), pointer(table), *table.shape)
    return text[:size].data
