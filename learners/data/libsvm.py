"""Reads the LIBSVM format. Indices are kept as written, so files from 0 and from 1 both work."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from chares import InputError
from chares.learners.data.blocks import Block, Labels
from chares.learners.data.row import Row
from chares.learners.data.source import Span, TextSource, piece_bytes
from chares.learners.spec.features import Function
from chares.native import parse
from chares.native.arrays import Ints, Longs, Rows
from chares.native.lexicon import Keys

_DIGITS = 10


def index(example: Any) -> dict[str, float]:
    """The pairs of a line. Padded with zeros, the indices sort as numbers do."""
    pairs = getattr(example, "features", None)
    if pairs is None and isinstance(example, Row):
        pairs = vars(example)
    if not isinstance(pairs, Mapping):
        raise TypeError("expected a dict from index to value")
    return {f"{int(number):0{_DIGITS}}": value for number, value in pairs.items()}


# The default feature of LIBSVM data. `Libsvm.block` makes the same keys without calling it.
INDICES = Function(index, is_real=True, built_in=True)


@dataclass(frozen=True)
class Libsvm(TextSource):
    def split(self, spool: Path) -> list[Span]:
        spans = self.spans(spool)
        size = piece_bytes(sum(span.stop for span in spans))
        return [piece for span in spans for piece in span.cut(size)]

    def examples(self, piece: Span) -> Iterator[tuple[int, Row]]:
        parsed = self._parse(piece)
        rows = parsed.rows
        values = np.ones(len(rows.ids)) if rows.values is None else rows.values
        for row, line in enumerate(parsed.lines.tolist()):
            entries = slice(rows.offsets[row], rows.offsets[row + 1])
            fields = {
                "label": _as_written(float(parsed.labels[row])),
                "features": dict(
                    zip(rows.ids[entries].tolist(), values[entries].tolist(), strict=True)
                ),
                "qid": int(parsed.groups[row]) if parsed.groups[row] >= 0 else None,
            }
            yield line, Row(fields)

    def place(self, piece: Span, position: int) -> str:
        return piece.place(position)

    def groups(self, piece: Span) -> Longs | None:
        return _groups(self._parse(piece))

    def block(self, piece: Span, *, labelled: bool) -> Block:
        """What extraction would make of the default label and feature, with no Python a row."""
        parsed = self._parse(piece)
        labels = None
        if labelled:
            if (missing := np.isnan(parsed.labels)).any():
                raise InputError(f"{piece.place(parsed.lines[missing][0])}: the label is missing")
            values, codes = np.unique(parsed.labels, return_inverse=True)
            labels = Labels(
                [_as_written(value) for value in values.tolist()], codes.astype(np.int32)
            )
        indices, ids = _number(parsed.rows.ids)
        prefix = np.frombuffer(f"{INDICES.name}\0".encode(), np.uint8)
        digits = indices[:, None] // 10 ** np.arange(_DIGITS - 1, -1, -1) % 10 + ord("0")
        text = np.hstack([np.tile(prefix, (len(indices), 1)), digits.astype(np.uint8)])
        keys = Keys(np.arange(len(indices) + 1) * text.shape[1], text.reshape(-1))
        rows = Rows(parsed.rows.offsets, ids, parsed.rows.values)
        return Block(keys, rows, labels, _groups(parsed))

    def _parse(self, piece: Span) -> parse.Libsvm:
        try:
            return parse.parse_libsvm(piece.read())
        except parse.ParseError as error:
            raise InputError(
                f"{piece.place(error.line)}: {error}; a LIBSVM line reads `label index:value …`"
            ) from None


def _number(indices: Ints) -> tuple[Longs, Ints]:
    """The distinct indices in order, and the place of each entry among them."""
    if indices.max(initial=0) > 4 * len(indices):  # a table that large costs more than a sort
        distinct, places = np.unique(indices, return_inverse=True)
        return distinct.astype(np.int64), places.astype(np.int32)
    used = np.bincount(indices) > 0
    return np.flatnonzero(used), (np.cumsum(used, dtype=np.int32) - 1)[indices]


def _groups(parsed: parse.Libsvm) -> Longs | None:
    return parsed.groups if (parsed.groups >= 0).any() else None


def _as_written(label: float) -> Any:
    return None if math.isnan(label) else int(label) if label.is_integer() else label
