"""Tells comments from rows whose first name starts with `#` or `%`, as a hashtag does."""

import dataclasses
import re
from collections.abc import Iterable, Iterator

from chares.learners.data.layout import SAMPLE_BYTES, Layout, header_names, text_of, up_to_last_mark
from chares.learners.data.span import Span

MARKS = "#%"


def any_comment(marks: str) -> str:
    """Returns a regular expression for every line that starts with one of the marks."""
    return rf"(?m)^[ \t]*[{re.escape(marks)}].*" if marks else ""


def spaced_comment(marks: str) -> str:
    """Returns a regular expression for the lines in which a space follows the mark."""
    return rf"(?m)^[ \t]*[{re.escape(marks)}]+(?: .*|$)"


def count_comments(span: Span, layout: Layout) -> int:
    return sum(len(re.findall(layout.comment, text)) for text in _marked_runs(span, layout.marks))


def detect_comments(span: Span, layout: Layout, widths: set[int]) -> tuple[str, str]:
    """Returns the marks that start names in this file, and a regular expression for its comments.

    `layout` treats every marked line as a comment, and `widths` holds the numbers of cells in its
    first rows.
    """
    gap = r" \t" if layout.delimiter == " " else re.escape(layout.delimiter)
    named, patterns = "", []
    for mark in MARKS:
        if not (name := _marked_name(span, layout, widths, mark)):
            patterns.append(f"{mark}.*")
            continue
        named += mark
        patterns.append(rf"{mark}[^{gap}\n]*")  # A line of one cell is not a row.
        if name == mark and layout.delimiter == " ":
            patterns.append(rf"{mark}+(?:[ \t]+\S+){{{max(widths, default=2)},}}[ \t]*")
        else:
            spaces = f" {gap}" if layout.delimiter == " " else " "
            patterns.append(rf"{mark}+[{spaces}].*")
    return named, rf"(?m)^[ \t]*(?:{'|'.join(patterns)})$"


def _marked_name(span: Span, layout: Layout, widths: set[int], mark: str) -> str | None:
    """Returns a name that starts with the mark, or None if the file has no such names.

    A marked name in the second cell of a row settles the question. Otherwise the marked lines that
    have a row's number of cells decide. Such a line was commented out if its first name also occurs
    without the mark, and is an ordinary row if its second name occurs elsewhere.
    """
    is_spaced, body = layout.delimiter == " ", span.after(layout.first_line)
    marked = [
        cells
        for text in _marked_runs(body, mark)
        for cells in _rows(layout, re.findall(any_comment(mark), text))
        if len(cells) > 1 and (len(cells) in widths or len(widths) not in (1, 2))
    ]
    if not marked:
        return None
    tight = [x for x in marked if not re.match(f"{mark}+( |$)" if is_spaced else f"{mark}+ ", x[0])]
    if not widths:  # Every row is marked.
        return tight[0][0] if tight else None
    if not tight and not _has_lone_mark(span, mark):
        return None
    known, leading, is_numbered = set[str](), 0, True
    lines = (line for piece in body.cut(SAMPLE_BYTES) for line in text_of(piece).split("\n"))
    for cells in _rows(layout, lines):
        if not cells[0].startswith(tuple(MARKS)):
            if len(cells) > 1 and cells[1].startswith(mark):
                return cells[1]
            known.update(cells[:2])
            is_numbered &= cells[0].isdecimal()
        elif not known:
            leading += cells in tight[leading : leading + 1]
    if is_numbered:
        tight = [x for x in tight if not x[0][1:].isdecimal() and x[1] in known]
    disabled = sum(x[0][1:] in known for x in tight)
    linked = sum(x[0][1:] not in known and (x[1] in known or x[1][:1] == mark) for x in tight)
    is_name = linked > disabled or (not disabled and not is_spaced and len(tight) > leading)
    return tight[0][0] if is_name else None


def _rows(layout: Layout, lines: Iterable[str]) -> Iterator[list[str]]:
    """Yields the cells of each line, marked or not. Errors are left for the reader to report."""
    plain = dataclasses.replace(layout, marks="")
    for line in filter(str.strip, lines):
        yield header_names(next(plain.reader([plain.cleaned(line)], strict=False)))


def _has_lone_mark(span: Span, mark: str) -> bool:
    """Returns whether the mark by itself is the second word of some unmarked line."""
    pattern = re.compile(rf"(?m)^[ \t]*[^\s{MARKS}]\S*[ \t]+{mark}(?!\S)")
    return any(map(pattern.search, _marked_runs(span, mark)))


def _marked_runs(span: Span, marks: str) -> Iterator[str]:
    """Yields runs of lines that together hold every mark in the file."""
    for piece in span.cut(SAMPLE_BYTES):
        data = piece.read()
        if any(mark.encode() in data for mark in marks):
            yield up_to_last_mark(marks, text_of(piece))
