"""Reads running text, whose words are separated by ASCII white space."""

import re
from codecs import BOM_UTF8
from dataclasses import dataclass
from pathlib import Path

from chares.learners.data.source import TextSource
from chares.learners.data.span import Span, Unit
from chares.native.parse.words import Words, split_words

# A piece that started with a byte-order mark would lose it.
_EDGE = re.compile(rb"\s(?=\S)(?!%s)" % BOM_UTF8)
_WORD = Unit("a word or a gap", _EDGE, 1 << 26, "put spaces between the words")


@dataclass(frozen=True)
class Text(TextSource):
    def split(self, spool: Path) -> list[Span]:
        """Where a word starts, and not only at line ends: a corpus may be one line."""
        return self.pieces(spool, _WORD)


def words_of(piece: Span) -> Words:
    text = piece.checked()
    return split_words(text + b"\n" * (piece.stop == Path(piece.path).stat().st_size))
