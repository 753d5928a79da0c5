"""Reads JSON Lines, in which each line is an object that holds one example."""

import json
import reprlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from chares import InputError
from chares.learners.data.row import FillerRow, Row
from chares.learners.data.source import Source, TextSource
from chares.learners.data.span import Lines
from chares.learners.data.store import Json

# Python writes a missing number of a DataFrame as NaN.
_DECODER = json.JSONDecoder(parse_constant=lambda name: None if name == "NaN" else float(name))
_ADVICE = "correct the line or, if the file is one JSON array, give its items to read.iterable"


@dataclass(frozen=True)
class JsonLines(TextSource, Source[Lines]):
    keeps_blank: bool = field(default=False, kw_only=True)

    def for_prediction(self) -> Self:
        return replace(self, keeps_blank=True)

    def split(self, spool: Path) -> list[Lines]:
        return self.line_pieces(spool, trimmed=self.keeps_blank)

    def examples(self, piece: Lines) -> Iterator[tuple[int, Row]]:
        for number, value in self.values(piece):
            if not isinstance(value, dict | FillerRow):
                raise InputError(
                    f"{piece.place(number)}: expected one JSON object on each line, found "
                    f"{reprlib.repr(value):.40}; {_ADVICE}"
                )
            yield number, Row(value) if isinstance(value, dict) else value

    def values(self, piece: Lines) -> Iterator[tuple[int, Json]]:
        """Yields the JSON value on each line. It may be of any type, since a sentence is a list."""
        for number, line in piece.all_lines() if self.keeps_blank else piece.lines():
            try:
                value = _DECODER.decode(line.decode()) if line.strip() else FillerRow({})
            except (ValueError, RecursionError) as error:
                reason = getattr(error, "msg", "a number's length or the nesting is past the limit")
                raise InputError(
                    f"{piece.place(number)}: expected one whole JSON object on each line "
                    f"({reason}); {_ADVICE}"
                ) from None
            yield number, value

    def place(self, piece: Lines, position: int) -> str:
        return piece.place(position)
