"""Reads column files and CoNLL-U: a token on each line, and a blank line after each sentence."""

import dataclasses
import functools
import mmap
import operator
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from chares import InputError
from chares.learners.data.row import plain_name
from chares.learners.data.sentences import Coded, Sentences, SentenceSource, position_of
from chares.learners.data.source import Span, TextSource, piece_bytes
from chares.native.arrays import Longs

CONLLU = "id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"
_DOCUMENT = rb"-DOCSTART-|#begin document|# ?newdoc\b"
_OPENS, _CLOSES = re.compile(_DOCUMENT), re.compile(rb"#end document")
_DOCUMENT_LINE = re.compile(rb"\n(?=" + _DOCUMENT + rb")")
_BLANK_LINE = re.compile(rb"\n[ \t\r]*\n")
_NOT_A_WORD = re.compile(rb"\d+[-.]\d+\s")  # several words in one, or a word that is not said
# Every block repeats the commonest features, so small ones cost more than they share out.
_SMALLEST_PIECE, _SAMPLE_BYTES = 3 << 17, 1 << 18


@dataclass(frozen=True)
class Columns:
    """How a file is written, decided once for all of it."""

    names: tuple[str, ...]
    tabbed: bool  # so that a cell can be empty, or hold a space
    is_conllu: bool
    has_documents: bool


@dataclass(frozen=True)
class ConllPiece:
    span: Span
    layout: Columns


@dataclass(frozen=True)
class Conll(TextSource, SentenceSource):
    columns: tuple[str, ...] | None = None
    optional: str | None = None  # for prediction: it may be missing, and so may the last columns

    def names(self) -> tuple[str, ...]:
        return self.columns or CONLLU

    def unlabelled(self, path: str, label: str | None) -> Self:
        return dataclasses.replace(self.at(path), optional=label or "")

    def split(self, spool: Path) -> list[ConllPiece]:
        spans = [span for span in self.spans(spool) if span.stop > span.start]
        size = max(piece_bytes(sum(span.stop for span in spans)), _SMALLEST_PIECE)
        pieces = []
        for span in spans:
            with (
                open(span.path, "rb") as file,
                mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as text,
            ):
                marked = bool(_OPENS.match(text, span.start) or _DOCUMENT_LINE.search(text))
                cuts, edge = [span.start], _DOCUMENT_LINE if marked else _BLANK_LINE
                while cuts[-1] < span.stop:
                    found = edge.search(text, cuts[-1] + size)
                    cuts.append(found.end() if found else span.stop)
            layout = self._layout(span, marked)
            pieces += [ConllPiece(part, layout) for part in span.cut_at(cuts)]
        return pieces

    def sentences(self, piece: ConllPiece) -> Sentences:
        return parse(piece)[0]

    def _layout(self, span: Span, has_documents: bool) -> Columns:
        line, cells, is_conllu = first_token(span)
        names = self.names()
        if is_conllu and (len(names) == len(CONLLU) or {*map(plain_name, names)} <= {*CONLLU}):
            return Columns(
                names if len(names) == len(CONLLU) else CONLLU, True, True, has_documents
            )
        if self.optional is not None and 0 < len(cells) < len(names):
            kept = names if self.columns else names[1:]
            names = (*(x for x in kept if plain_name(x) != plain_name(self.optional)),)[
                : len(cells)
            ]
        elif cells and not self.columns:
            raise InputError(
                f"{span.name} is not CoNLL-U, so name its {len(cells)} columns, as in "
                'columns="form pos chunk"'
            )
        return Columns(names, b"\t" in line, False, has_documents)


def first_token(span: Span) -> tuple[bytes, list[bytes], bool]:
    """A file's first token as a line and as cells, and whether it looks like CoNLL-U's."""
    for part in span.cut(_SAMPLE_BYTES):
        lines = [x for x in part.checked().splitlines() if x.strip() and not _OPENS.match(x)]
        # The token "#" and a comment look alike, so any other line is a better guide.
        for line in [x for x in lines if not x.startswith(b"#")] or lines[: part.stop == span.stop]:
            cells = line.split(b"\t") if b"\t" in line.strip() else line.split()
            return line, cells, len(cells) == len(CONLLU) and cells[0][:1].isdigit()
    return b"", [], False


def parse(piece: ConllPiece) -> tuple[Sentences, Longs]:
    """The sentences, and each token's line in the piece."""
    layout, lines = piece.layout, piece.span.checked().splitlines()
    rows = [line.split(b"\t") for line in lines] if layout.tabbed else list(map(bytes.split, lines))
    sizes = np.fromiter(map(len, rows), np.int64, len(rows))
    is_break = ~np.fromiter(map(bool, map(bytes.strip, lines)), bool, len(lines))
    is_token, opens = ~is_break, np.zeros(len(lines), bool)
    for at in [at for at, line in enumerate(lines) if line[:1] in b"#-"]:
        opens[at] = bool(_OPENS.match(lines[at]))
        is_break[at] |= opens[at] or bool(_CLOSES.match(lines[at]))
        is_stray = layout.is_conllu or (
            sizes[at] != len(layout.names) and not (at and is_token[at - 1])
        )
        is_token[at] &= not (is_break[at] or (is_stray and lines[at].startswith(b"# ")))
        is_token[at] &= not (layout.is_conllu and lines[at].startswith(b"#"))
    if layout.is_conllu:
        is_token[[at for at, line in enumerate(lines) if _NOT_A_WORD.match(line)]] = False
    for at in np.flatnonzero(is_token & (sizes != len(layout.names))).tolist():
        rows[at] = _cells(piece, at, lines[at])

    numbers = np.flatnonzero(is_token)
    kept, starts = list(map(rows.__getitem__, numbers.tolist())), _runs(is_break, numbers)
    documents = _runs(opens, numbers[starts[:-1]]) if layout.has_documents else None

    def column(name: str) -> Coded:
        cell_of = operator.itemgetter(position_of(name, layout.names))
        codes, cells = Coded.of(list(map(cell_of, kept)))
        return Coded(codes, [cell.strip().decode() or None for cell in cells])

    def place(token: int) -> str:
        return piece.span.place(int(numbers[token]))

    documents = np.arange(len(starts)) if documents is None else documents
    return Sentences(functools.cache(column), starts, documents, place), numbers


def with_column(piece: ConllPiece, sentences: list[list[Any]]) -> bytes:
    """The piece's lines, with one more cell on each token's, and on those that imitate one."""
    lines, gap = piece.span.read().splitlines(), b"\t" if piece.layout.tabbed else b" "
    codes, values = Coded.of([tag for tags in sentences for tag in tags])
    cells = [gap + str(value).encode() for value in values]
    for number, code in zip(parse(piece)[1].tolist(), codes.tolist(), strict=True):
        lines[number] = lines[number].rstrip(b" " if piece.layout.tabbed else None) + cells[code]
    return b"".join(
        line.rstrip() + gap + b"O\n" if line.startswith(b"-DOCSTART-") else line + b"\n"
        for line in lines
    )


def _runs(is_edge: NDArray[np.bool_], lines: Longs) -> Longs:
    """Where the runs of these lines start and end, with a new run after any edge."""
    return np.append(np.flatnonzero(np.diff(is_edge.cumsum()[lines], prepend=-1)), len(lines))


def _cells(piece: ConllPiece, number: int, line: bytes) -> list[bytes]:
    """Of a line that is not spaced as the first was."""
    names = piece.layout.names
    for cells in (line.strip().split(b"\t"), line.split()):
        if len(cells) == len(names):
            return cells
    raise InputError(
        f"{piece.span.place(number)}: expected {len(names)} column{'s' * (len(names) != 1)} "
        f"({', '.join(names)}), found {len(line.split())}"
    )
