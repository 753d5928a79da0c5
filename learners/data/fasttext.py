"""Reads fastText's format, in which each line is a text with words such as `__label__spam`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from chares import InputError
from chares.learners.data.row import FillerRow, Row
from chares.learners.data.source import Source, TextSource
from chares.learners.data.span import Lines

PREFIX = "__label__"
# The prefix must start a word. That is checked afterwards, as a search for a literal is quicker.
_LABEL = re.compile(rf"{PREFIX}(?<!\S{PREFIX})(\S*)\s*")
_SAMPLE_LINES = 20


@dataclass(frozen=True)
class FastText(TextSource, Source[Lines]):
    keeps_blank: bool = field(default=False, kw_only=True)

    def for_prediction(self) -> Self:
        return replace(self, keeps_blank=True)

    def split(self, spool: Path) -> list[Lines]:
        pieces = self.line_pieces(spool)
        first = [line for piece in pieces[:1] for line in piece.text_lines() if line.strip()]
        if first and not self.keeps_blank and not any(map(_LABEL.search, first)):
            raise InputError(
                f"{self} does not start with fastText's lines, such as `{PREFIX}spam win a prize`; "
                "for columns, use read.table"
            )
        return pieces

    def examples(self, piece: Lines) -> Iterator[tuple[int, Row]]:
        for number, line in enumerate(piece.text_lines()):
            parts = _LABEL.split(line)
            labels, text = list(dict.fromkeys(parts[1::2])), "".join(parts[::2]).strip()
            if "" in labels:
                raise InputError(
                    f"{piece.place(number)}: {PREFIX} has no name; write it as {PREFIX}spam, "
                    "with no space"
                )
            if labels or text:
                label = labels[0] if len(labels) == 1 else labels or None
                yield number, Row({"label": label, "text": text})
            elif self.keeps_blank:
                yield number, FillerRow({"label": None, "text": ""})

    def place(self, piece: Lines, position: int) -> str:
        return piece.place(position)


def has_label_lines(text: str) -> bool:
    """Returns whether the first line of a file's text has a label, as do most of the next few."""
    lines = filter(str.strip, re.split("[\r\n]+", text, maxsplit=_SAMPLE_LINES)[:_SAMPLE_LINES])
    found = [bool(_LABEL.search(line)) for line in lines] if PREFIX in text else []
    return bool(found) and found[0] and 2 * sum(found) > len(found)


def is_text_with_labels(cell: str) -> bool:
    """Returns whether a cell holds both labels and other words."""
    parts = _LABEL.split(cell)
    return len(parts) > 1 and bool("".join(parts[::2]).strip())
