"""Reads a speech recogniser's n-best lists, and their reference transcripts."""

import dataclasses
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self

from chares import InputError
from chares.learners import console
from chares.learners.data.cells import plain_names
from chares.learners.data.layout import MOST_TITLE_ROWS, Options, declared_delimiter, find_layout
from chares.learners.data.source import Input, TextSource
from chares.learners.data.span import Span, count_line_ends
from chares.learners.data.table import Table
from chares.learners.fingerprints.digests import digest
from chares.learners.language.corpus import EncodedText, Sentence

_LAYOUT = "expected an utterance's id, a rank, a score and then the words"
_AS = "write them as in `utt1 2 -34.5 a word`, or as Moses does"
_MOSES = "`id ||| words ||| features ||| score`"
_ID = re.compile(r"(utt|utterance|sent|sentence|segment)?id|utt|utterance|key")
_WORDS = re.compile(r"words|text|hyp|hypothesis|transcript|transcription|translation|sentence")
_SEGMENT = re.compile(rb"\|\d+-\d+\|")  # Moses can write this after each phrase.

# It has a line's number, the utterance's id, the rank if one is given, the score and the words.
Hypothesis = tuple[int, str, int | None, float, str]


@dataclass(frozen=True)
class NBestLists:
    """Holds the n-best lists of one file, each in the order of its ranks."""

    name: str
    texts: dict[str, list[str]]  # The keys are the utterances' ids.
    scores: list[float]  # It has the recogniser's score for each hypothesis, list by list.
    encoded: EncodedText  # It has all the hypotheses, in the model's words.
    references: list[str] | None


@dataclass(frozen=True)
class NBest(Input):
    lists: TextSource
    references: TextSource | None
    words: Callable[[str], Sentence] | None

    def __str__(self) -> str:
        return str(self.lists)

    def size(self) -> int:
        return self.lists.size()

    def fingerprint(self, spool: Path) -> str:
        return digest([[each.fingerprint(spool) for each in self._files()], self.words])

    def definition(self) -> str:
        return digest([list(map(repr, self._files())), self.words])

    def files(self) -> list[Path]:
        return [path for each in self._files() for path in each.files()]

    def can_be_reread(self) -> bool:
        return all(each.can_be_reread() for each in self._files())

    def beside(self, folder: Path) -> Self:
        references = self.references and self.references.beside(folder)
        return dataclasses.replace(self, lists=self.lists.beside(folder), references=references)

    def load(self, spool: Path) -> NBestLists:
        found: dict[str, dict[int, tuple[float, str, Sentence]]] = {}
        are_moses = False
        for span in self.lists.spans(spool):
            is_moses = any(moses_fields(line) for _, line in islice(span.lines(), 1))
            are_moses |= is_moses
            for line, name, rank, score, text in _in_moses(span) if is_moses else _in_columns(span):
                ranks = found.setdefault(name, {})
                if not math.isfinite(score):
                    raise InputError(
                        f"{span.place(line)}: the score {score} is not a finite number"
                    )
                if rank is None:
                    rank = len(ranks)
                if rank in ranks:
                    raise InputError(f"{span.place(line)}: {name} has the rank {rank} twice")
                ranks[rank] = score, text, self._words_of(text, span, line)
        if not found:
            raise InputError(f"{self} has no hypotheses")
        ranked = {name: [each[rank] for rank in sorted(each)] for name, each in found.items()}
        hypotheses = [each for some in ranked.values() for each in some]
        scores, _, sentences = zip(*hypotheses, strict=True)
        texts = {name: [each[1] for each in some] for name, some in ranked.items()}
        references = self._references_of(list(texts), spool, are_moses)
        return NBestLists(str(self), texts, list(scores), EncodedText.of(sentences), references)

    def _words_of(self, text: str, span: Span, line: int) -> Sentence:
        try:
            words = text if self.words is None else self.words(text)
            return words if isinstance(words, str) else list(words)
        except Exception as error:
            raise InputError(f"{span.place(line)}: words= raised {error!r}") from error

    def _references_of(self, names: list[str], spool: Path, are_moses: bool) -> list[str] | None:
        if self.references is None:
            return None
        if are_moses and (by_line := _by_line(self.references, names, spool)):
            return by_line
        references: dict[str, str] = {}
        for span, line, (name, *words) in numbered_lines(self.references, spool):
            if name in references:
                raise InputError(f"{span.place(line)}: {name} has a reference already")
            references[name] = " ".join(words)
        if missing := [name for name in names if name not in references]:
            raise InputError(f"{self.references} has no line for {missing[0]}, which is in {self}")
        unused = sorted(references.keys() - set(names))
        console.note_skipped(self.references, unused, "line with no list", "lines with no list")
        return [references[name] for name in names]

    def _files(self) -> list[TextSource]:
        return [each for each in (self.lists, self.references) if each]


def moses_fields(line: bytes) -> list[str] | None:
    """Returns the fields of a line of a Moses n-best list, or None for any other line."""
    if line.split(None, 2)[1:2] != [b"|||"]:
        return None
    return [b" ".join(_SEGMENT.sub(b"", each).split()).decode() for each in line.split(b"|||")]


def _in_moses(span: Span) -> Iterator[Hypothesis]:
    """Reads Moses's lists, which are written best first. Alignments may follow the score."""
    for number, line in span.lines():
        try:
            name, words, _, score, *_ = moses_fields(line) or []
            yield number, name, None, float(score), words
        except ValueError:
            raise InputError(f"{span.place(number)}: expected Moses's {_MOSES}") from None


def _in_columns(span: Span) -> Iterator[Hypothesis]:
    for number, cells in _under_header(span) or _between_blanks(span):
        try:
            yield number, cells[0], int(cells[1]), float(cells[2]), " ".join(cells[3:])
        except (ValueError, IndexError):
            start = " ".join(cells[:3])[:60]
            raise InputError(f"{span.place(number)}: {_LAYOUT}, not {start!r}; {_AS}") from None


def _between_blanks(span: Span) -> Iterator[tuple[int, list[str]]]:
    """Yields each line's id, rank, score and words. A header may reorder the first three."""
    order = [0, 1, 2]
    for at, (number, line) in enumerate(span.lines()):
        cells = list(map(bytes.decode, line.split()))
        if not at and (named := _named_columns(cells[:3])):
            order = named
            console.note(f"{span.name}: took {' '.join(cells)[:60]!r} for a header")
        elif len(cells) > 2:
            yield number, [cells[x] for x in order] + cells[3:]
        else:
            yield number, cells


def _under_header(span: Span) -> list[tuple[int, list[str]]] | None:
    """Returns each row's id, rank, score and words, if the file's header names them."""
    top = b" ".join(line for _, line in islice(span.lines(), MOST_TITLE_ROWS)).lower()
    if b"rank" not in top or b"score" not in top:
        return None
    body, delimiter = declared_delimiter(span)
    given = Options(delimiter=delimiter)
    if not (layout := find_layout(body, given)):
        return None
    columns = _named_columns(layout.names) or []
    if len(columns) < 4:
        return None
    table, found = Table(span.name), []
    for piece in table.split_file(body, given, span.stop):
        first = count_line_ends(dataclasses.replace(span, stop=piece.span.start).read())
        for line, row in table.examples(piece):
            name, rank, score, words = (row[layout.names[at]] for at in columns)
            found.append((first + line, [name.strip(), rank, score, *words.split()]))
    return found


def _named_columns(header: list[str]) -> list[int] | None:
    """Returns the columns of the id, rank, score and any words, if it names a rank and a score."""
    names = plain_names(header)
    if "rank" not in names or "score" not in names:
        return None
    others = [at for at, name in enumerate(names) if name and name not in ("rank", "score")]
    ids = [at for at in others if _ID.fullmatch(names[at])] or others
    rest = [at for at in others if at not in ids[:1]]
    words = [at for at in rest if _WORDS.fullmatch(names[at])] or rest
    return [ids[0], names.index("rank"), names.index("score"), *words[:1]] if ids else None


def _by_line(references: TextSource, names: list[str], spool: Path) -> list[str] | None:
    """Reads references in Moses's way: plain lines, in the order of ids that count from 0."""
    spans = (span.without_blank_end() for span in references.spans(spool))
    lines = [[*map(bytes.decode, line.split())] for span in spans for _, line in span.all_lines()]
    has_ids = {*names} <= {words[0] for words in lines if words}
    if has_ids or {*names} != {*map(str, range(len(lines)))}:
        return None
    return [" ".join(lines[int(name)]) for name in names]


def numbered_lines(source: TextSource, spool: Path) -> Iterator[tuple[Span, int, list[str]]]:
    """Yields the cells of each line that has any, split at ASCII white space."""
    for span, number, line in source.lines(spool):
        yield span, number, list(map(bytes.decode, line.split()))
