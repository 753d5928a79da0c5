"""Reads column files and CoNLL-U: a token on each line, and a blank line after each sentence."""

import dataclasses
import functools
import itertools
import operator
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from chares import InputError
from chares.learners.console import count, note, note_skipped, warn
from chares.learners.data.blocks import Label
from chares.learners.data.layout import MOST_TITLE_ROWS
from chares.learners.data.row import plain_name
from chares.learners.data.sentences import Categorical, Sentences, SentenceSource, position_of
from chares.learners.data.source import TextSource, packed_runs, piece_size
from chares.learners.data.span import LONGEST_LINE, RecordKind, Span, reading_many
from chares.native.arrays import Longs
from chares.native.parse import LINE_END, split_words

CONLLU = "id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"
_DOCUMENT = rb"-DOCSTART-|#begin document|# ?newdoc\b"
_OPENS, _CLOSES = re.compile(_DOCUMENT), re.compile(rb"#end document")
_SENTENCES = RecordKind(
    "a sentence", re.compile(rb"\n[ \t\r]*\n|\r[ \t]*\r\n?"), LONGEST_LINE, "a blank line ends one"
)
_NUMBERED = re.compile(rb"\d+([-.]\d+)?\s")
_NOT_A_WORD = re.compile(rb"\d+[-.]\d+\s")  # It matches multi-word tokens and empty nodes.
_METADATA = re.compile(rb"# \w+ = ")  # This is a comment, whatever its number of cells.
_MARKS = b"#", b"-"  # A line that starts with one of these may not be a token.
# Every block repeats the commonest features, so small ones cost more than they share out.
_SMALLEST_PIECE = 3 << 19
_SAMPLE_LINES = 200
_PLUS = re.compile(r"# *global\.columns *= *(\S.*)")  # CoNLL-U Plus starts with this line.
_WORD = re.compile(r"(word|token|form)s?")
_OTHER = re.compile(
    r"(tag|label|id|lemma|[ux]?pos|chunk|ner?|entity|bio|iob|feat|head|deprel|dep|misc)(_?tag)?s?"
)
# This starts CoNLL-U data.
_FIRST_WORD = re.compile(r"1(-\d+)?(\t[^\t]*){9}\s*|1(-\d+)?( +\S+){9}\s*")


@dataclass(frozen=True)
class Preamble:
    """The title rows and the header that stand above the first token of a column file."""

    lines: int = 0  # It counts the lines up to the header or the last title.
    names: tuple[str, ...] = ()
    titles: tuple[str, ...] = ()
    is_plus: bool = False
    # The header's line is kept, because files that were joined with `cat` repeat it.
    header: bytes = b""

    def spelled_as(self, columns: tuple[str, ...]) -> tuple[str, ...]:
        """Returns the header's names, with the word's column named as it is in `columns`."""
        own = [name for name in map(plain_name, columns) if _WORD.fullmatch(name)]
        if len(own) != 1 or own[0] in self.names:
            return self.names
        return tuple(own[0] if _WORD.fullmatch(name) else name for name in self.names)


@dataclass(frozen=True)
class ColumnSample:
    """Describes most of a file's first token lines. A file with no tokens has 0 cells."""

    cells: int
    filled: int  # This count leaves out final cells that are empty on every line.
    tabbed: bool
    is_conllu: bool
    lines: int = 0  # This many lines were sampled.
    preamble: Preamble = field(default_factory=Preamble)


@dataclass(frozen=True)
class ConllLayout:
    """The layout of a column file, which is detected once for the whole file."""

    names: tuple[str, ...]
    tabbed: bool  # With tabs, a cell can be empty or hold a space.
    is_conllu: bool
    has_documents: bool

    @property
    def has_ranges(self) -> bool:
        """Says whether lines may start with ids such as `2-4`. CoNLL-U Plus may have no ids."""
        return self.is_conllu and (self.names[0] == "id" or len(self.names) == len(CONLLU))


@dataclass(frozen=True)
class ConllPiece:
    span: Span
    layout: ConllLayout
    precedes_a_file: bool
    preamble: Preamble = field(default_factory=Preamble)  # Only a first piece's has lines.
    followers: Sequence["ConllPiece"] = ()  # These are small files that are read along with it.


@dataclass(frozen=True)
class Conll(TextSource, SentenceSource[ConllPiece]):
    columns: tuple[str, ...] | None = None
    optional: str | None = None  # In prediction, this column and the last ones may be missing.
    fewest: int = 1  # At least this many columns must then be left.

    def names(self) -> tuple[str, ...]:
        return self.columns or CONLLU

    def unlabelled(self, path: str, label: str | None) -> Self:
        return dataclasses.replace(self.at(path), optional=label or "")

    @reading_many()
    def split(self, spool: Path) -> list[ConllPiece]:
        spans = [span for span in self.spans(spool) if span.stop > span.start]
        size, pieces = max(piece_size(spans), _SMALLEST_PIECE), []
        for span in spans:
            documents = _documents_in(span)
            shape = sample_columns(span, self.columns or ())
            layout = self._layout(span, shape, documents is not None)
            _note_preamble(span, shape.preamble)
            parts = list(span.after(shape.preamble.lines).cut(size, documents or _SENTENCES))
            if parts:
                parts[0] = dataclasses.replace(parts[0], start=span.start)
            for part in parts:
                lines = shape.preamble.lines if part.start == span.start else 0
                preamble = dataclasses.replace(shape.preamble, lines=lines)
                precedes_a_file = part.stop == span.stop and span is not spans[-1]
                pieces.append(ConllPiece(part, layout, precedes_a_file, preamble))
        runs = packed_runs(((piece, piece.span.size) for piece in pieces), size)
        return [dataclasses.replace(first, followers=tuple(rest)) for first, *rest in runs]

    @reading_many()
    def sentences(self, piece: ConllPiece) -> Sentences:
        return Sentences.joined([parse(each)[0] for each in (piece, *piece.followers)])

    def _layout(self, span: Span, shape: ColumnSample, has_documents: bool) -> ConllLayout:
        names, header = self.names(), shape.preamble.spelled_as(self.names())
        if self.optional is not None and not shape.tabbed and shape.lines == 1 and shape.cells > 1:
            warn(
                f"the one line of {span.name} is taken for one token; put each word on its own line"
            )
        given = tuple(x for x in names if plain_name(x) != plain_name(self.optional or ""))
        wanted = {"form"} if self.columns in (None, CONLLU) else {*map(plain_name, given)} - {"_"}
        if header and wanted <= {*map(plain_name, header)}:  # The columns may be in any order.
            return ConllLayout(header, shape.tabbed, shape.is_conllu, has_documents)
        if (
            shape.is_conllu
            and len(names) == len(CONLLU)
            and len(names) in (shape.cells, shape.filled)
        ):
            return ConllLayout(names, shape.tabbed, True, has_documents)
        if shape.is_conllu and not header and {*map(plain_name, given)} <= {*CONLLU}:
            return ConllLayout(CONLLU, shape.tabbed, True, has_documents)
        if shape.cells and not self.columns:
            if self.optional is None or shape.filled >= len(names):
                raise InputError(
                    f"{span.name} is not CoNLL-U, which has 10 columns; name its {shape.filled}, "
                    'as in columns="form pos chunk"'
                )
            names = ("form", *["_"] * (shape.filled - 1))
        elif (
            self.optional is not None
            and shape.cells != len(names)
            and 0 < shape.filled < len(names)
        ):
            if shape.filled < self.fewest:
                raise InputError(
                    f"{span.name}: expected the {len(names)} columns that the model learned from, "
                    f"or all but its tags; found {shape.filled}. To tag bare words, train on a "
                    "file of words and tags alone"
                )
            names = given[: shape.filled]
        return ConllLayout(names, shape.tabbed, shape.preamble.is_plus, has_documents)


def _note_preamble(span: Span, preamble: Preamble) -> None:
    if preamble.names and not preamble.is_plus:
        note(f"{span.name}: took {' '.join(preamble.names)[:60]!r} for a header")
        pieces = span.cut(_SMALLEST_PIECE)
        if (copies := sum(x.read().splitlines().count(preamble.header) for x in pieces)) > 1:
            note(f"{span.name}: skipped {count(copies - 1, 'repeated header')}")
    note_skipped(span.name, [*map(repr, preamble.titles)], "title row", "title rows")


def _documents_in(span: Span) -> RecordKind | None:
    """Returns the rule for cutting a file between documents, or None if it marks none."""
    # A search for one kind of line end is three times as fast as a search for either.
    head = span.read(1 << 16)
    edge = re.compile(b"%s(?=%s)" % (b"\n" if b"\n" in head else b"\r", _DOCUMENT))
    if _OPENS.match(head) or span.find(edge, span.start, span.stop):
        return RecordKind("a document", edge, LONGEST_LINE, "mark more of them, or none")
    return None


def sample_columns(span: Span, columns: tuple[str, ...] = ()) -> ColumnSample:
    """Samples a file's tokens. A first line with the `columns` or other usual names is a header."""
    preamble = preamble_of(span, columns)
    if not (lines := _first_tokens(span.after(preamble.lines))):
        return ColumnSample(0, 0, False, False)
    words = [len(line.split()) for line in lines]
    filled = [line.rstrip().count(b"\t") + 1 for line in lines]
    is_numbered = 2 * sum(map(bool, map(_NUMBERED.match, lines))) > len(lines)
    # If every line has the same number of spaces, they separate columns, as after `paste`.
    is_mixed = len(lines) > 1 and min(words) == max(words) > max(filled)
    is_mixed &= not (is_numbered and max(filled) == len(CONLLU))
    tabbed = _mode(filled) > 1 and not is_mixed
    cells = _mode([line.count(b"\t") + 1 for line in lines] if tabbed else words)
    used = min(cells, max(filled)) if tabbed else cells
    is_conllu = preamble.is_plus or (len(CONLLU) in (cells, used) and is_numbered)
    return ColumnSample(cells, used, tabbed, is_conllu, len(lines), preamble)


def _mode(values: list[int]) -> int:
    return Counter(values).most_common(1)[0][0]


def _first_tokens(span: Span) -> list[bytes]:
    """Returns the first token lines, except those of the token `#`, which look like comments."""
    lines = (line for _, line in span.lines() if not line.startswith(b"# "))
    tokens = (line for line in lines if not (_OPENS.match(line) or _CLOSES.match(line)))
    return list(itertools.islice(tokens, _SAMPLE_LINES))


def parse(piece: ConllPiece) -> tuple[Sentences, Longs]:
    """Returns a piece's sentences, and the number of each token's line in the piece."""
    layout, lines = piece.layout, (text := piece.span.checked()).splitlines()
    is_token = np.fromiter(map(bytes.strip, lines), bool, len(lines))
    filled = is_token.nonzero()[0]
    table = SplitLines(lines, b"\t") if layout.tabbed else TokenisedLines(text, filled, len(lines))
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
        table = table if isinstance(table, SplitLines) else SplitLines(lines, None)
        table.rows[at] = _cells(piece, at, lines[at])

    numbers = np.flatnonzero(is_token)
    starts = _runs(is_break, numbers)
    documents = _runs(opens, numbers[starts[:-1]]) if layout.has_documents else None

    def column(name: str) -> Categorical:
        codes, cells = table.column(numbers, position_of(name, layout.names))
        return Categorical(codes, [cell.strip().decode() or None for cell in cells])

    def place(token: int) -> str:
        return piece.span.place(int(numbers[token]))

    documents = np.arange(len(starts)) if documents is None else documents
    return Sentences(functools.cache(column), starts, documents, place), numbers


def with_column(piece: ConllPiece, sentences: list[list[Label]]) -> bytes:
    """Returns the piece's text with a column of predicted tags. Lines such as -DOCSTART- get a
    cell too, since conlleval needs all lines to have equally many."""
    tags = itertools.chain.from_iterable(sentences)
    return b"".join(_with_tags(each, tags) for each in (piece, *piece.followers))


def _with_tags(piece: ConllPiece, tags: Iterator[Label]) -> bytes:
    """Adds a column to one file's part of a piece, taking as many tags as that has tokens."""
    layout, lines = piece.layout, piece.span.checked().splitlines()
    width, gap = len(layout.names), b"\t" if layout.tabbed else b" "

    def trimmed(line: bytes) -> bytes:
        """Strips the end of a line, but keeps an empty last cell."""
        return line.rstrip(b" " if layout.tabbed and line.count(gap) < width else None)

    preamble = piece.preamble
    for at, line in enumerate(lines):
        is_header = bool(line) and line == preamble.header
        if preamble.is_plus and at == preamble.lines - 1:
            lines[at] = trimmed(line) + b" PREDICTED"
        elif is_header:
            lines[at] = trimmed(line) + gap + b"predicted"
        elif line.startswith(b"-DOCSTART-"):
            cells = line.split()
            kept = cells if len(cells) == width else [cells[0], *[b"O"] * (width - 1)]
            lines[at] = gap.join([*kept, b"O"])
        elif layout.has_ranges and _NOT_A_WORD.match(line):
            lines[at] = trimmed(line) + gap + b"_"
    numbers = parse(piece)[1].tolist()
    codes, values = Categorical.of(list(itertools.islice(tags, len(numbers))))
    added = [gap + str(value).encode() for value in values]
    for at, code in zip(numbers, codes.tolist(), strict=True):
        lines[at] = trimmed(lines[at]) + added[code]
    if piece.precedes_a_file and lines[-1].strip():
        lines.append(b"")
    return b"\n".join([*lines, b""])


def _runs(is_edge: NDArray[np.bool_], lines: Longs) -> Longs:
    """Groups these lines into runs, starting a new one after any edge, and returns the offsets."""
    return np.append(np.flatnonzero(np.diff(is_edge.cumsum()[lines], prepend=-1)), len(lines))


def _cells(piece: ConllPiece, number: int, line: bytes) -> list[bytes]:
    """Splits a line whose spacing differs from that of most lines."""
    names, by_tabs = piece.layout.names, line.rstrip().split(b"\t")
    ways = [by_tabs, [cell for cell in by_tabs if cell.strip()]]
    # Among tabs, a space is within a cell, and must not make up for a missing one.
    if not (piece.layout.tabbed and len(by_tabs) > 1):
        ways.append(line.split())
    for cells in ways:
        if len(cells) == len(names):
            return cells
    raise InputError(
        f"{piece.span.place(number)}: expected {count(len(names), 'column')} "
        f"({', '.join(names)}), found {len(ways[-1])}; a line holds one token, and "
        "columns= names all its cells"
    )


class SplitLines:
    """Holds a list of cells for each line, so that one line's cells can be replaced."""

    def __init__(self, lines: list[bytes], separator: bytes | None) -> None:
        self.rows = [line.split(separator) for line in lines]
        self.sizes = np.fromiter(map(len, self.rows), np.int64, len(lines))

    def column(self, lines: Longs, position: int) -> Categorical:
        chosen = map(self.rows.__getitem__, lines.tolist())
        return Categorical.of(list(map(operator.itemgetter(position), chosen)))


class TokenisedLines:
    """Splits lines at white space in C, which is faster as it makes no object for a cell."""

    def __init__(self, text: bytes, filled: Longs, count: int) -> None:
        """Splits a text of `count` lines, of which `filled` lists those that are not blank."""
        self._words = split_words(text + b"\n")
        ends = np.flatnonzero(self._words.tokens == LINE_END)
        self.sizes, self._firsts = np.zeros((2, count), np.int64)
        self.sizes[filled] = np.diff(ends, prepend=-1) - 1
        self._firsts[filled] = ends - self.sizes[filled]

    def column(self, lines: Longs, position: int) -> Categorical:
        """Returns one cell of each of these lines. Values are numbered in order of appearance."""
        words, places = self._words.tokens[self._firsts[lines] + position], np.arange(len(lines))
        firsts = np.full(len(self._words.keys), len(lines))
        np.minimum.at(firsts, words, places)
        is_new = firsts[words] == places
        codes = (is_new.cumsum(dtype=np.int32) - 1)[firsts[words]]
        return Categorical(codes, list(self._words.keys.take(words[is_new].astype(np.int64))))


def preamble_of(span: Span, columns: tuple[str, ...]) -> Preamble:
    top = [(at, x.decode()) for at, x in itertools.islice(span.lines(), 2 * MOST_TITLE_ROWS)]
    if top and (declared := _PLUS.match(top[0][1])):
        return Preamble(top[0][0] + 1, tuple(declared[1].lower().split()), is_plus=True)
    rows = [(at, line) for at, line in top if not line.startswith(("#", "-DOCSTART-"))]
    for number, (at, line) in enumerate(rows[:MOST_TITLE_ROWS]):
        titles = tuple(title.strip()[:60] for _, title in rows[:number])
        if _FIRST_WORD.fullmatch(line):
            are_titles = titles and not any(title[0].isdigit() for title in titles)
            return Preamble(rows[number - 1][0] + 1, (), titles) if are_titles else Preamble()
        names = _names(line)
        # Lower down, a line such as `word label` is a token, unless no row above looks like one.
        if _is_header(names, columns) and all(len(_names(x)) != len(names) for x in titles):
            return Preamble(at + 1, names, titles, header=line.encode())
    return Preamble()


def _names(line: str) -> tuple[str, ...]:
    return tuple(map(plain_name, line.strip().split("\t" if "\t" in line.strip() else None)))


def _is_header(names: tuple[str, ...], columns: tuple[str, ...]) -> bool:
    """Returns whether every name is that of a column, and one is that of the words."""
    given = {*map(plain_name, columns)}
    if len(set(names)) < max(len(names), 2):
        return False
    if given >= {*names}:
        return True
    are_known = all(x in given or _WORD.fullmatch(x) or _OTHER.fullmatch(x) for x in names)
    return are_known and any(map(_WORD.fullmatch, names))
