"""Reads running text, whose words are separated by ASCII white space."""

import re
from dataclasses import dataclass
from pathlib import Path

from chares import InputError
from chares.learners.data.source import Span, TextSource, piece_bytes
from chares.native.parse.words import Words, split_words

_WORD_START = re.compile(rb"\s(?=\S)")
_LOOK_BYTES, _LONGEST_WORD = 1 << 12, 1 << 26


@dataclass(frozen=True)
class Text(TextSource):
    def split(self, spool: Path) -> list[Span]:
        """Where a word starts, and not only at line ends: a corpus may be one line."""
        spans = self.spans(spool)
        size = piece_bytes(sum(span.stop for span in spans))
        return [piece for span in spans for piece in span.cut_at(_cuts(span, size))]


def words_of(piece: Span) -> Words:
    text = piece.checked()
    return split_words(text + b"\n" * (piece.stop == Path(piece.path).stat().st_size))


def _cuts(span: Span, size: int) -> list[int]:
    cuts = [span.start]
    with open(span.path, "rb") as file:
        while cuts[-1] < span.stop:
            at = first = cuts[-1] + size
            while at < span.stop:
                file.seek(at)
                if found := _WORD_START.search(file.read(_LOOK_BYTES + 1)):
                    at += found.end()
                    break
                at += _LOOK_BYTES
                if at - first > _LONGEST_WORD:
                    where = Span(span.name, span.path, first, at).place(0)
                    raise InputError(f"{where}: a word or a gap is past the limit of 64 MiB")
            cuts.append(min(at, span.stop))
    return cuts
