"""Reads column files and CoNLL-U: a token on each line, and a blank line after each sentence."""

import dataclasses
import functools
import itertools
import re
import statistics
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from chares import InputError
from chares.learners.console import count, note, note_skipped, warn
from chares.learners.data.lines import Listed, Spaced
from chares.learners.data.preamble import Preamble, preamble_of
from chares.learners.data.row import plain_name
from chares.learners.data.sentences import Coded, Sentences, SentenceSource, position_of
from chares.learners.data.source import TextSource, piece_size
from chares.learners.data.span import LONGEST_LINE, Span, Unit
from chares.native.arrays import Longs

CONLLU = "id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"
_DOCUMENT = rb"-DOCSTART-|#begin document|# ?newdoc\b"
_OPENS, _CLOSES = re.compile(_DOCUMENT), re.compile(rb"#end document")
_SENTENCES = Unit(
    "a sentence", re.compile(rb"\n[ \t\r]*\n|\r[ \t]*\r\n?"), LONGEST_LINE, "a blank line ends one"
)
_NUMBERED = re.compile(rb"\d+([-.]\d+)?\s")
_NOT_A_WORD = re.compile(rb"\d+[-.]\d+\s")  # several words in one, or a word that is not said
_METADATA = re.compile(rb"# \w+ = ")  # a comment, even with as many cells as a token has
_MARKS = b"#", b"-"  # a line that starts with one may be no token
# Every block repeats the commonest features, so small ones cost more than they share out.
_SMALLEST_PIECE = 3 << 19
_SAMPLE_LINES = 200


@dataclass(frozen=True)
class ColumnShape:
    """What most of a file's first tokens look like. With no tokens, it has no cells."""

    cells: int
    filled: int  # leaves out the last cells, where no line fills them
    tabbed: bool
    is_conllu: bool
    lines: int = 0  # that were looked at
    preamble: Preamble = field(default_factory=Preamble)


@dataclass(frozen=True)
class Columns:
    """How a file is written, decided once for all of it."""

    names: tuple[str, ...]
    tabbed: bool  # so that a cell can be empty, or hold a space
    is_conllu: bool
    has_documents: bool

    @property
    def has_ranges(self) -> bool:
        """Whether lines start with ids such as `2-4`. CoNLL-U Plus may leave the ids out."""
        return self.is_conllu and (self.names[0] == "id" or len(self.names) == len(CONLLU))


@dataclass(frozen=True)
class ConllPiece:
    span: Span
    layout: Columns
    precedes_a_file: bool
    preamble: Preamble = field(default_factory=Preamble)  # it has lines only in a first piece


@dataclass(frozen=True)
class Conll(TextSource, SentenceSource):
    columns: tuple[str, ...] | None = None
    optional: str | None = None  # for prediction: it may be missing, and so may the last columns
    fewest: int = 1  # of the columns that must then be left

    def names(self) -> tuple[str, ...]:
        return self.columns or CONLLU

    def unlabelled(self, path: str, label: str | None) -> Self:
        return dataclasses.replace(self.at(path), optional=label or "")

    def split(self, spool: Path) -> list[ConllPiece]:
        spans = [span for span in self.spans(spool) if span.stop > span.start]
        size, pieces = max(piece_size(spans), _SMALLEST_PIECE), []
        for span in spans:
            documents = _documents_in(span)
            shape = shape_of(span, self.columns or ())
            layout = self._layout(span, shape, documents is not None)
            _note_preamble(span, shape.preamble)
            parts = list(span.after(shape.preamble.lines).cut(size, documents or _SENTENCES))
            for part in (
                [dataclasses.replace(parts[0], start=span.start), *parts[1:]] if parts else ()
            ):
                lines = shape.preamble.lines if part.start == span.start else 0
                preamble = dataclasses.replace(shape.preamble, lines=lines)
                precedes_a_file = part.stop == span.stop and span is not spans[-1]
                pieces.append(ConllPiece(part, layout, precedes_a_file, preamble))
        return pieces

    def sentences(self, piece: ConllPiece) -> Sentences:
        return parse(piece)[0]

    def _layout(self, span: Span, shape: ColumnShape, has_documents: bool) -> Columns:
        names, header = self.names(), shape.preamble.spelled_as(self.names())
        if self.optional is not None and not shape.tabbed and shape.lines == 1 < shape.cells:
            warn(
                f"the one line of {span.name} is taken for one token; put each word on its own line"
            )
        given = tuple(x for x in names if plain_name(x) != plain_name(self.optional or ""))
        wanted = (
            {*map(plain_name, given)} - {"_"} if self.columns not in (None, CONLLU) else {"form"}
        )
        if header and wanted <= {*map(plain_name, header)}:  # the columns may be in any order
            return Columns(header, shape.tabbed, shape.is_conllu, has_documents)
        if shape.is_conllu and len(names) == len(CONLLU) in (shape.cells, shape.filled):
            return Columns(names, shape.tabbed, True, has_documents)
        if shape.is_conllu and not header and {*map(plain_name, given)} <= {*CONLLU}:
            return Columns(CONLLU, shape.tabbed, True, has_documents)
        if shape.cells and not self.columns:
            if self.optional is None or shape.filled >= len(names):
                raise InputError(
                    f"{span.name} is not CoNLL-U, which has 10 columns; name its {shape.filled}, "
                    'as in columns="form pos chunk"'
                )
            names = ("form", *["_"] * (shape.filled - 1))
        elif self.optional is not None and shape.cells != len(names) > shape.filled > 0:
            if shape.filled < self.fewest:
                raise InputError(
                    f"{span.name}: expected the {len(names)} columns that the model learned from, "
                    f"or all but its tags; found {shape.filled}. To tag bare words, train on a "
                    "file of words and tags alone"
                )
            names = given[: shape.filled]
        return Columns(names, shape.tabbed, shape.preamble.is_plus, has_documents)


def _note_preamble(span: Span, preamble: Preamble) -> None:
    if preamble.names and not preamble.is_plus:
        note(f"{span.name}: took {' '.join(preamble.names)[:60]!r} for a header")
        pieces = span.cut(_SMALLEST_PIECE)
        if (copies := sum(x.read().splitlines().count(preamble.header) for x in pieces)) > 1:
            note(f"{span.name}: skipped {count(copies - 1, 'repeated header')}")
    note_skipped(span.name, [*map(repr, preamble.titles)], "title row", "title rows")


def _documents_in(span: Span) -> Unit | None:
    """A search for one kind of line end is three times as fast as for either."""
    head = span.read(1 << 16)
    edge = re.compile(b"%s(?=%s)" % (b"\n" if b"\n" in head else b"\r", _DOCUMENT))
    if _OPENS.match(head) or span.find(edge, span.start, span.stop):
        return Unit("a document", edge, LONGEST_LINE, "mark more of them, or none")
    return None


def shape_of(span: Span, columns: tuple[str, ...] = ()) -> ColumnShape:
    """A first line that holds the names of the `columns`, or other usual ones, is a header."""
    preamble = preamble_of(span, columns)
    if not (lines := _first_tokens(span.after(preamble.lines))):
        return ColumnShape(0, 0, False, False)
    words = [len(line.split()) for line in lines]
    filled = [line.rstrip().count(b"\t") + 1 for line in lines]
    is_numbered = 2 * sum(map(bool, map(_NUMBERED.match, lines))) > len(lines)
    # Where every line has as many spaces, they part columns, as after `paste`.
    is_mixed = len(lines) > 1 and min(words) == max(words) > max(filled)
    is_mixed &= not (is_numbered and max(filled) == len(CONLLU))
    tabbed = statistics.mode(filled) > 1 and not is_mixed
    cells = statistics.mode([line.count(b"\t") + 1 for line in lines] if tabbed else words)
    used = min(cells, max(filled)) if tabbed else cells
    is_conllu = preamble.is_plus or (len(CONLLU) in (cells, used) and is_numbered)
    return ColumnShape(cells, used, tabbed, is_conllu, len(lines), preamble)


def _first_tokens(span: Span) -> list[bytes]:
    """The token `#` and a comment look alike, so neither is a guide."""
    tokens = (
        line
        for _, line in span.lines()
        if not (line.startswith(b"# ") or _OPENS.match(line) or _CLOSES.match(line))
    )
    return list(itertools.islice(tokens, _SAMPLE_LINES))


def parse(piece: ConllPiece) -> tuple[Sentences, Longs]:
    """The sentences, and each token's line in the piece."""
    layout, lines = piece.layout, (text := piece.span.checked()).splitlines()
    is_token = np.fromiter(map(bytes.strip, lines), bool, len(lines))
    table = (
        Listed(lines, b"\t") if layout.tabbed else Spaced(text, is_token.nonzero()[0], len(lines))
    )
    is_token[: piece.preamble.lines] = False
    if piece.preamble.header:
        is_token &= np.fromiter(map(piece.preamble.header.__ne__, lines), bool, len(lines))
    sizes, is_break, opens = table.sizes, ~is_token, np.zeros(len(lines), bool)
    are_marked = map(bytes.startswith, lines, itertools.repeat(_MARKS))
    for at in itertools.compress(itertools.count(), are_marked):
        opens[at] = bool(_OPENS.match(lines[at]))
        is_break[at] |= opens[at] or bool(_CLOSES.match(lines[at]))
        is_unlike = sizes[at] != len(layout.names) or _METADATA.match(lines[at])
        is_stray = layout.is_conllu or (is_unlike and not (at and is_token[at - 1]))
        is_token[at] &= not (is_break[at] or (is_stray and lines[at].startswith(b"# ")))
        is_token[at] &= not (layout.is_conllu and lines[at].startswith(b"#"))
    if layout.has_ranges:
        is_token[[at for at, line in enumerate(lines) if _NOT_A_WORD.match(line)]] = False
    for at in np.flatnonzero(is_token & (sizes != len(layout.names))).tolist():
        table = table if isinstance(table, Listed) else Listed(lines, None)
        table.rows[at] = _cells(piece, at, lines[at])

    numbers = np.flatnonzero(is_token)
    starts = _runs(is_break, numbers)
    documents = _runs(opens, numbers[starts[:-1]]) if layout.has_documents else None

    def column(name: str) -> Coded:
        codes, cells = table.column(numbers, position_of(name, layout.names))
        return Coded(codes, [cell.strip().decode() or None for cell in cells])

    def place(token: int) -> str:
        return piece.span.place(int(numbers[token]))

    documents = np.arange(len(starts)) if documents is None else documents
    return Sentences(functools.cache(column), starts, documents, place), numbers


def with_column(piece: ConllPiece, sentences: list[list[Any]]) -> bytes:
    """The piece's lines, with one more cell on each token's, and on those that imitate one.

    conlleval wants as many cells on every line that is not blank.
    """
    layout, lines = piece.layout, piece.span.checked().splitlines()
    width, gap = len(layout.names), b"\t" if layout.tabbed else b" "

    def trimmed(line: bytes) -> bytes:
        """An empty last cell stays."""
        return line.rstrip(b" " if layout.tabbed and line.count(gap) < width else None)

    for at, line in enumerate(lines):
        if (at == piece.preamble.lines - 1 and piece.preamble.is_plus) or (
            line and line == piece.preamble.header
        ):
            lines[at] = trimmed(line) + (
                b" PREDICTED" if piece.preamble.is_plus else gap + b"predicted"
            )
        elif line.startswith(b"-DOCSTART-"):
            cells = line.split()
            kept = cells if len(cells) == width else [cells[0], *[b"O"] * (width - 1)]
            lines[at] = gap.join([*kept, b"O"])
        elif layout.has_ranges and _NOT_A_WORD.match(line):
            lines[at] = trimmed(line) + gap + b"_"
    codes, values = Coded.of([tag for tags in sentences for tag in tags])
    added = [gap + str(value).encode() for value in values]
    for at, code in zip(parse(piece)[1].tolist(), codes.tolist(), strict=True):
        lines[at] = trimmed(lines[at]) + added[code]
    if piece.precedes_a_file and lines[-1].strip():
        lines.append(b"")
    return b"\n".join([*lines, b""])


def _runs(is_edge: NDArray[np.bool_], lines: Longs) -> Longs:
    """Where the runs of these lines start and end, with a new run after any edge."""
    return np.append(np.flatnonzero(np.diff(is_edge.cumsum()[lines], prepend=-1)), len(lines))


def _cells(piece: ConllPiece, number: int, line: bytes) -> list[bytes]:
    """Of a line that is not spaced as most are."""
    names, by_tabs = piece.layout.names, line.rstrip().split(b"\t")
    ways = [by_tabs, [cell for cell in by_tabs if cell.strip()]]
    # Among tabs, a space is within a cell, and must not make up for a missing one.
    if not (piece.layout.tabbed and len(by_tabs) > 1):
        ways.append(line.split())
    for cells in ways:
        if len(cells) == len(names):
            return cells
    raise InputError(
        f"{piece.span.place(number)}: expected {len(names)} column{'s' * (len(names) != 1)} "
        f"({', '.join(names)}), found {len(ways[-1])}; a line holds one token, and "
        "columns= names all its cells"
    )
