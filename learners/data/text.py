"""Reads running text, whose words are separated by ASCII white space."""

import re
from codecs import BOM_UTF8
from dataclasses import dataclass
from pathlib import Path

from chares.learners.data.source import TextSource
from chares.learners.data.span import RecordKind, Span
from chares.native.parse import Words, split_words

# A piece that started with a byte-order mark would lose it.
_EDGE = re.compile(rb"\s(?=\S)(?!%s)" % BOM_UTF8)
WORD = RecordKind("a word or a gap", _EDGE, 1 << 26, "put spaces between the words")


@dataclass(frozen=True)
class Text(TextSource):
    def split(self, spool: Path) -> list[Span]:
        """Cuts the text where words start and not only at line ends, as it may be one line."""
        return self.pieces(spool, WORD)


def words_of(piece: Span) -> Words:
    is_last = piece.stop == Path(piece.path).stat().st_size
    return split_words(piece.checked() + b"\n" if is_last else piece.checked())
