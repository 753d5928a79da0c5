"""Finds what stands above the first token of a column file: title rows, and the columns' names."""

import itertools
import re
from dataclasses import dataclass

from chares.learners.data.layout import MOST_TITLE_ROWS
from chares.learners.data.row import plain_name
from chares.learners.data.span import Span

_PLUS = re.compile(r"# *global\.columns *= *(\S.*)")  # the first line of CoNLL-U Plus
_WORD = re.compile(r"(word|token|form)s?")
_OTHER = re.compile(
    r"(tag|label|id|lemma|[ux]?pos|chunk|ner?|entity|bio|iob|feat|head|deprel|dep|misc)(_?tag)?s?"
)
_FIRST_WORD = re.compile(r"1(-\d+)?(\t[^\t]*){9}\s*|1(-\d+)?( +\S+){9}\s*")  # of CoNLL-U


@dataclass(frozen=True)
class Preamble:
    lines: int = 0  # that hold no token, up to the header or the last title
    names: tuple[str, ...] = ()
    titles: tuple[str, ...] = ()
    is_plus: bool = False
    header: bytes = b""  # its line, which files that were joined with `cat` repeat

    def spelled_as(self, columns: tuple[str, ...]) -> tuple[str, ...]:
        """The header's names, with its `word` or `token` called as it is among the `columns`."""
        own = [name for name in map(plain_name, columns) if _WORD.fullmatch(name)]
        if len(own) != 1 or own[0] in self.names:
            return self.names
        return tuple(own[0] if _WORD.fullmatch(name) else name for name in self.names)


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
    """Every cell must be the name of a column, and one that of the words."""
    given = {*map(plain_name, columns)}
    if len(set(names)) < max(len(names), 2):
        return False
    if given >= {*names}:
        return True
    are_known = all(x in given or _WORD.fullmatch(x) or _OTHER.fullmatch(x) for x in names)
    return are_known and any(map(_WORD.fullmatch, names))
