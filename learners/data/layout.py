"""Works out, once for a whole file, how a table is written: delimiter, header and quoting."""

import contextlib
import csv
import dataclasses
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from chares import InputError
from chares.learners.data.row import plain_name
from chares.learners.data.span import LONGEST_LINE, Span

_DELIMITERS = "\t;,"
_SAMPLE_BYTES, _SAMPLE_ROWS = 1 << 18, 200
MOST_TITLE_ROWS = 10
LONGEST_QUOTED = 1 << 25  # a row of several lines
_DECLARED = re.compile(rb'"?sep=([\t -~])"?[ \t;,]*(\r|\n|$)', re.IGNORECASE)

csv.field_size_limit(max(csv.field_size_limit(), 2 * LONGEST_LINE))


@dataclass(frozen=True)
class Layout:
    names: list[str]
    delimiter: str
    quoted: bool = True
    header: list[str] | None = None  # without the empty cells at its end
    first_line: int = 0  # of the data, counted from 0

    def reader(self, lines: Iterable[str], *, strict: bool = True) -> Any:
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            skipinitialspace=self.delimiter != "\t",
            strict=strict,
        )

    def skips(self, cells: list[str]) -> bool:
        """Files joined with `cat` repeat their header."""
        header = self.header
        return is_blank(cells) or (header is not None and cells[: len(header)] == header)

    def fits(self, cells: list[str]) -> bool:
        """Spreadsheets pad rows with empty cells."""
        return len(cells) >= len(self.names) and is_blank(cells[len(self.names) :])


@dataclass(frozen=True)
class Options:
    """What the user said about a table. None means: work it out."""

    columns: tuple[str, ...] | None = None
    header: bool | None = None
    delimiter: str | None = None
    quoted: bool | None = None
    # For prediction: the columns that may be missing, and the delimiters to expect then.
    optional: tuple[str, ...] = ()
    expected: str = _DELIMITERS


def column_names(columns: str | Sequence[str]) -> tuple[str, ...]:
    return tuple(columns.replace(",", " ").split() if isinstance(columns, str) else columns)


def is_blank(cells: list[str]) -> bool:
    return not any(map(str.strip, cells))


def delimiters_by_name(name: str) -> str:
    return ",;" if ".csv" in map(str.lower, PurePath(name).suffixes) else "\t"


def declared_delimiter(span: Span) -> tuple[Span, str | None]:
    """What follows a first line such as `sep=;`, which is written for Excel, and its delimiter."""
    found = _DECLARED.match(span.read(_SAMPLE_ROWS))
    return (span.after(1), found[1].decode()) if found and found[1] != b'"' else (span, None)


def find_layout(span: Span, options: Options) -> Layout | None:
    """The layout that explains most of the first rows, or None for a file with no rows."""
    sample = next((piece.checked().decode() for piece in span.cut(_SAMPLE_BYTES)), "")
    likely = delimiters_by_name(span.name)
    scored = []
    ways = [
        (delimiter, quoted)
        for delimiter in options.delimiter or dict.fromkeys("\t" + likely + _DELIMITERS)
        for quoted in (False, True)
        if quoted == options.quoted or (options.quoted is None and (quoted or delimiter == "\t"))
    ]
    for delimiter, quoted in ways:
        rows = _sample_rows(sample, Layout([], delimiter, quoted))
        for layout, matched in _readings(rows, delimiter, options):
            share = sum(layout.fits(cells) for _, cells in rows) / len(rows)
            if not options.columns and len({len(cells) for _, cells in rows}) == 1:
                share = 1  # so that a header of two rows is an error, and not one column
            # Nearly any file can be read as one column, so that is the last resort.
            merit = matched, share * (1 if len(layout.names) > 1 else 0.51), delimiter in likely
            scored.append((merit, layout))
    if not scored:
        return None
    layout = max(scored, key=lambda entry: entry[0])[1]
    repeated = [name for name, count in Counter(layout.names).items() if name and count > 1]
    if repeated:
        raise InputError(
            f"{span.place(max(layout.first_line - 1, 0))}: two columns are named {repeated[0]!r}; "
            "rename one or, if this row is not a header, name the columns with columns="
        )
    return layout


def split_table(
    span: Span, layout: Layout, quoted: bool | None, size: int
) -> tuple[Layout, list[Span]]:
    """Settles the quoting, and cuts the data into spans of whole rows."""
    body = span.after(layout.first_line)
    plain = dataclasses.replace(layout, quoted=False)
    if quoted is False or not any(b'"' in piece.read() for piece in body.cut(size)):
        return plain, list(body.cut(size))
    as_quoted = _scan(body, layout, size)
    if quoted is None and layout.delimiter == "\t":
        # Spreadsheets quote tab-separated cells, and most other programs never do. A quote is text
        # unless quoting explains the file at least as well, without swallowing any sound row.
        as_plain = _scan(body, plain, size)
        swallows = as_plain.sound_until == body.stop and as_plain.rows != as_quoted.rows
        if swallows or as_plain.sound_until > as_quoted.sound_until:
            return plain, list(body.cut(size))
    # What follows a fault is not worth reading.
    return layout, body.cut_at(as_quoted.cuts)


def _sample_rows(sample: str, layout: Layout) -> list[tuple[int, list[str]]]:
    """Rows that are not blank, each with the number of lines up to its end."""
    reader = layout.reader(io.StringIO(sample, newline=None), strict=False)
    rows = ((reader.line_num, cells) for cells in reader if not is_blank(cells))
    return list(itertools.islice(rows, _SAMPLE_ROWS))


def _readings(
    rows: list[tuple[int, list[str]]], delimiter: str, options: Options
) -> Iterator[tuple[Layout, bool]]:
    """The layouts possible with one delimiter, and whether each has a header with known names."""
    if not rows:
        return
    columns = list(options.columns or ())
    needed = [name for name in columns if name not in options.optional]
    top = [(line, _header_names(cells)) for line, cells in rows[:MOST_TITLE_ROWS]]
    if columns and options.header is not False:
        spelling = {plain_name(name): name for name in columns}
        for line, header in top:
            # Below other rows, one word alone is more likely a message than a header.
            plausible = len(header) > 1 or line == top[0][0]
            if plausible and {*map(plain_name, needed)} <= {*map(plain_name, header)}:
                names = [spelling.get(plain_name(name), name) for name in header]
                yield Layout(names, delimiter, header=header, first_line=line), True
                return
    if columns and not options.header:
        if delimiter in (options.delimiter or options.expected):
            for names in [columns, needed][: 1 + bool(options.optional)]:
                yield Layout(names, delimiter), False
        return
    line, header = top[_count_titles(rows)]
    yield Layout(columns or header, delimiter, header=header, first_line=line), False


def _count_titles(rows: list[tuple[int, list[str]]]) -> int:
    """A title has far fewer cells than the table. Or it has fewer, and starts like `Date:` or
    stands above an empty row. Any other short row may be a header that lacks a name."""
    sizes = [len(_header_names(cells)) for _, cells in rows]
    width, titles = Counter(sizes).most_common(1)[0][0], 0
    for at, ((line, cells), (end, below)) in enumerate(itertools.pairwise(rows[:MOST_TITLE_ROWS])):
        if sizes[at] >= width:
            break
        is_slight = sizes[at] < max(2, width // 2) or cells[0].rstrip().endswith(":")
        if (is_slight and titles == at) or end - "".join(below).count("\n") > line + 1:
            titles = at + 1
    return titles


def _header_names(cells: list[str]) -> list[str]:
    names = [cell.strip().strip('"') for cell in cells]
    while len(names) > 1 and not names[-1]:
        names.pop()
    return names


@dataclass(frozen=True)
class _Scan:
    cuts: list[int]
    rows: int
    sound_until: int  # the offset of the first row with a fault, or the end


def _scan(body: Span, layout: Layout, size: int) -> _Scan:
    """Stops at a fault, which leaves it for the reader of that span to report."""
    offset = sound_until = body.start
    cuts, rows = [body.start], 0

    def lines() -> Iterator[str]:
        nonlocal offset
        for piece in body.cut(_SAMPLE_BYTES):
            for line in piece.read().splitlines(keepends=True):
                if offset - sound_until > LONGEST_QUOTED:
                    return
                offset += len(line)
                yield line.decode(errors="replace").removeprefix("\ufeff")

    with contextlib.suppress(csv.Error):
        for cells in layout.reader(lines()):
            if not layout.fits(cells) and not layout.skips(cells):
                break
            rows += bool(cells)
            sound_until = offset
            if offset - cuts[-1] >= size:
                cuts.append(offset)
    return _Scan(sorted({*cuts, offset}), rows, sound_until)
