"""Reads the LIBSVM format. Indices are kept as written, so files from 0 and from 1 both work."""

import contextlib
import math
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np

from chares import InputError
from chares.learners.data import file_types
from chares.learners.data.blocks import Block, Label, Labelling, Labels
from chares.learners.data.indexed import Indexed, as_written, indexed_block
from chares.learners.data.libsvm_counts import COUNTS, Counts
from chares.learners.data.row import Row
from chares.learners.data.source import TextSource, is_pipe, open_binary
from chares.learners.data.span import Lines, Span
from chares.native.arrays import Longs
from chares.native.parse import ParsedLibsvm, ParseError, parse_libsvm

_EXACT = 2**53  # A float holds every whole number below this.
_SEVERAL_LABELS = re.compile(rb"(?<![^\r\n])[ \t]*[-+]?[\d.]+,[^\r\n:]*:")
_HEAD_BYTES = 1 << 16


@dataclass(frozen=True)
class Libsvm(TextSource, Indexed[Lines]):
    whole_classes: bool = False  # As in LIBLINEAR, classes and labels must be whole numbers.
    keeps_blank: bool = field(default=False, kw_only=True)
    multilabel: bool = field(default=False, kw_only=True)  # If so, every label is a list.

    def span_of(self, name: str, path: Path, spool: Path) -> Span:
        span = super().span_of(name, path, spool)
        if counts := Counts.of_file(span):
            counts.check_examples(span := span.after(1))
        return span

    def looks_multilabel(self) -> bool:
        """Says whether its first file starts with counts, or soon has a line of several labels.

        A pipe cannot be looked at, and a damaged file is left for reading to report.
        """
        name, path = next(iter(self.paths().items()))
        if is_pipe(path):
            return False
        head = b""
        with open_binary(path) as file, contextlib.suppress(file_types.CorruptFileError):
            for chunk in file_types.decompressed_chunks(name, file):
                if len(head := head + chunk) >= _HEAD_BYTES:
                    break
        head = head[:_HEAD_BYTES].removeprefix(BOM_UTF8)
        return bool(COUNTS.match(head) or _SEVERAL_LABELS.search(head))

    def for_prediction(self) -> Self:
        return replace(self, keeps_blank=True)

    def split(self, spool: Path) -> list[Lines]:
        return self.line_pieces(spool, trimmed=self.keeps_blank)

    def examples(self, piece: Lines) -> Iterator[tuple[int, Row]]:
        parsed = self.parse(piece)
        rows = parsed.rows
        values = np.ones(len(rows.ids)) if rows.values is None else rows.values
        labels = _label_lists(parsed, piece)
        for row, line in enumerate(parsed.lines.tolist()):
            entries = slice(rows.offsets[row], rows.offsets[row + 1])
            features = dict(zip(rows.ids[entries].tolist(), values[entries].tolist(), strict=True))
            is_list = self.multilabel or len(labels[row]) > 1
            label = labels[row] if is_list else next(iter(labels[row]), None)
            qid = int(parsed.groups[row]) if parsed.groups[row] >= 0 else None
            yield line, Row({"label": label, "features": features, "qid": qid})

    def place(self, piece: Lines, position: int) -> str:
        return piece.place(position)

    def groups(self, piece: Lines) -> Longs | None:
        return _groups(self.parse(piece))

    def block(self, piece: Lines, labelling: Labelling) -> Block:
        parsed = self.parse(piece)
        if labelling == "sets":
            if self.whole_classes and (found := parsed.first_label(lambda x: x % 1 > 0)):
                raise InputError(
                    f"{piece.place(found[0])}: a label is a whole number, not {found[1]}; "
                    "a line reads `label,label,… index:value …`"
                )
            block = indexed_block(parsed.rows, parsed.labels, None, groups=_groups(parsed))
            sets = [
                str(sorted(set(each))) for each in _label_lists(parsed, piece)
            ]  # It is their JSON.
            return replace(block, labels=Labels.of(sets))
        self.check_labels(parsed, piece, labelling)
        block = indexed_block(parsed.rows, parsed.labels, labelling, groups=_groups(parsed))
        if labelling == "classes" and (abs(parsed.labels) >= _EXACT).any():
            return replace(block, labels=Labels.of([x for [x] in _label_lists(parsed, piece)]))
        return block

    def check_labels(self, parsed: ParsedLibsvm, piece: Lines, labelling: Labelling) -> None:
        """Refuses a line that has no single label, if one is wanted."""
        if labelling and len(parsed.further):
            if not len(parsed.rows.ids):
                fault = "it looks like CSV, and a LIBSVM line reads `label index:value …`"
            elif labelling == "numbers":
                fault = "it has several labels, and a target is one number, with a decimal point"
            else:
                fault = (
                    "it has several labels; for multi-label data, use "
                    "read.libsvm(path, multilabel=True), or in a command --multilabel"
                )
            raise InputError(f"{piece.place(int(parsed.further[0, 0]))}: {fault}")
        if labelling and (missing := np.isnan(parsed.labels)).any():
            where = piece.place(parsed.lines[missing][0])
            raise InputError(f"{where}: the label is missing; start the line with it")
        if labelling == "classes" and self.whole_classes:
            is_bad = (parsed.labels % 1 != 0) | (abs(parsed.labels) >= 2**31)
            if is_bad.any():
                row = is_bad.argmax()
                raise InputError(
                    f"{piece.place(parsed.lines[row])}: a class is a whole number within "
                    f"±2,147,483,647, not {parsed.labels[row]:g}; "
                    "for regression, use -s 11, 12 or 13"
                )

    def parse(self, piece: Lines) -> ParsedLibsvm:
        parsed = self._parse(piece)
        for part in [piece] if isinstance(piece, Span) else piece.parts:
            if part.start and (counts := Counts.of_file(part)):
                counts.check_numbers(parsed if part is piece else self._parse(part), part)
        return _with_blank_lines(parsed, piece) if self.keeps_blank else parsed

    def _parse(self, piece: Lines) -> ParsedLibsvm:
        # Valid lines are ASCII, so the encoding is checked only to explain an error.
        with contextlib.suppress(ParseError):
            return parse_libsvm(piece.read())
        try:
            return parse_libsvm(piece.checked())
        except ParseError as error:
            raise InputError(
                f"{piece.place(error.line)}: {error}; a LIBSVM line reads `label index:value …`"
            ) from None


def _label_lists(parsed: ParsedLibsvm, piece: Lines) -> list[list[Label]]:
    """Returns each row's labels, parsing from their digits those that are too large for a float."""
    lists = [[] if math.isnan(each) else [as_written(each)] for each in parsed.labels.tolist()]
    rows, further = parsed.lines.searchsorted(parsed.further[:, 0]), parsed.further[:, 1]
    for row, label in zip(rows.tolist(), further.tolist(), strict=True):
        lists[row].append(as_written(label))
    large = {*np.flatnonzero(abs(parsed.labels) >= _EXACT), *rows[abs(further) >= _EXACT]}
    if not large:
        return lists
    from decimal import Decimal

    lines = piece.read().replace(BOM_UTF8, b"").splitlines()
    for row in large:
        words = re.split(r"[,\s#]+", lines[parsed.lines[row]].decode(errors="replace").strip())
        pairs = zip(lists[row], words, strict=False)
        lists[row] = [x if abs(float(x)) < _EXACT else int(Decimal(y)) for x, y in pairs]
    return lists


def _with_blank_lines(parsed: ParsedLibsvm, piece: Lines) -> ParsedLibsvm:
    """Adds an example with no label and no features for each blank line."""
    blank = [number for number, line in enumerate(piece.read().splitlines()) if not line.strip()]
    if not blank:
        return parsed
    at, offsets = parsed.lines.searchsorted(blank), parsed.rows.offsets
    return replace(
        parsed,
        rows=replace(parsed.rows, offsets=np.insert(offsets, at, offsets[at])),
        labels=np.insert(parsed.labels, at, np.nan),
        groups=np.insert(parsed.groups, at, -1),
        lines=np.insert(parsed.lines, at, blank),
    )


def _groups(parsed: ParsedLibsvm) -> Longs | None:
    return parsed.groups if (parsed.groups >= 0).any() else None
