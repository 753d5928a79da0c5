"""Reads JSON Lines: an object an example."""

import json
import reprlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chares import InputError
from chares.learners.data.row import Row
from chares.learners.data.source import Source, TextSource
from chares.learners.data.span import Span

_ADVICE = "correct the line or, if the file is one JSON array, give its items to read.iterable"


@dataclass(frozen=True)
class JsonLines(TextSource, Source):
    def split(self, spool: Path) -> list[Span]:
        return self.pieces(spool)

    def examples(self, piece: Span) -> Iterator[tuple[int, Any]]:
        for number, value in self.values(piece):
            if not isinstance(value, dict):
                raise InputError(
                    f"{piece.place(number)}: expected one JSON object on each line, found "
                    f"{reprlib.repr(value):.40}; {_ADVICE}"
                )
            yield number, Row(value)

    def values(self, piece: Span) -> Iterator[tuple[int, Any]]:
        """Of any kind, as a sentence may be a list."""
        for number, line in piece.lines():
            try:
                value = json.loads(line.decode())
            except (ValueError, RecursionError) as error:
                reason = getattr(error, "msg", "a number's length or the nesting is past the limit")
                raise InputError(
                    f"{piece.place(number)}: expected one whole JSON object on each line "
                    f"({reason}); {_ADVICE}"
                ) from None
            yield number, value

    def place(self, piece: Span, position: int) -> str:
        return piece.place(position)
