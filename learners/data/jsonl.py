"""Reads JSON Lines: an object an example."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chares import InputError
from chares.learners.data.row import Row
from chares.learners.data.source import Source, Span, TextSource, piece_bytes


@dataclass(frozen=True)
class JsonLines(TextSource, Source):
    def split(self, spool: Path) -> list[Span]:
        spans = self.spans(spool)
        size = piece_bytes(sum(span.stop for span in spans))
        return [piece for span in spans for piece in span.cut(size)]

    def examples(self, piece: Span) -> Iterator[tuple[int, Any]]:
        for number, value in self.values(piece):
            if not isinstance(value, dict):
                raise InputError(
                    f"{piece.place(number)}: expected one JSON object on each line, found "
                    f"{json.dumps(value):.40}"
                )
            yield number, Row(value)

    def values(self, piece: Span) -> Iterator[tuple[int, Any]]:
        """Of any kind, as a sentence may be a list."""
        for number, line in enumerate(piece.checked().splitlines()):
            if not line.strip():
                continue
            try:
                value = json.loads(line.decode())
            except (ValueError, RecursionError) as error:
                reason = getattr(error, "msg", "it is too large or too deeply nested")
                raise InputError(
                    f"{piece.place(number)}: expected one whole JSON object on each line ({reason})"
                ) from None
            yield number, value

    def place(self, piece: Span, position: int) -> str:
        return piece.place(position)
