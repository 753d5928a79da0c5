"""Detects the layout of a delimited file: its delimiter, quoting, title rows and header.

Tables, edge lists and the evaluation sets of vectors all use this. Each proposes the layouts that
make sense for its kind of row, and `best_layout` scores them under every delimiter.
"""

import contextlib
import csv
import dataclasses
import functools
import io
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import TYPE_CHECKING

from chares import InputError
from chares.learners.data.decimals import Notation, notations_of
from chares.learners.data.quick_rows import count_rows, long_quoted_rows, unquoted_rows
from chares.learners.data.row import plain_name
from chares.learners.data.span import LONGEST_LINE, Span

if TYPE_CHECKING:
    from _csv import Reader

DELIMITERS = "\t;,"
WHOLE_LINES = "\0"  # No text holds this delimiter, so each line is one cell.
SAMPLE_BYTES, SAMPLE_ROWS = 1 << 18, 200
MOST_TITLE_ROWS = 10
LONGEST_QUOTED = 1 << 25  # This limits the bytes in a row that spans several lines.
_DECIMAL_ROWS = 2000
_SCAN_BYTES = 1 << 14
_WIDEST_QUICK_ROW = 100  # A pattern for a wider one takes long to compile.
_DECLARED = re.compile(rb'"?sep=([\t -~])"?[ \t;,]*(\r|\n|$)', re.IGNORECASE)

csv.field_size_limit(max(csv.field_size_limit(), 2 * LONGEST_LINE))


@dataclass(frozen=True)
class SampledRow:
    """A row from the start of a file that is not blank."""

    end: int  # This many lines come before the next row.
    cells: list[str]

    @functools.cached_property
    def names(self) -> list[str]:
        """Returns the cells as a header's names: stripped, and without final empty ones."""
        return header_names(self.cells)


@dataclass(frozen=True)
class FileLayout:
    names: list[str]
    delimiter: str
    quoted: bool = True
    header: list[str] | None = None  # It leaves out any empty cells at its end.
    first_line: int = 0  # The data starts at this line, counted from 0.
    titles: list[str] = dataclasses.field(default_factory=list)  # They stand above the header.
    ragged: bool = False  # If so, rows may differ in length, and a space stands for any blanks.
    marks: str = ""  # A comment may start with any of these characters.
    comment: str = ""  # This regular expression matches the lines that are comments.

    @property
    def is_regular(self) -> bool:
        """Whether the shortcuts of `quick_rows` apply. They need rows of one modest width."""
        is_loose = self.ragged or self.marks or self.delimiter == " "
        return 0 < len(self.names) <= _WIDEST_QUICK_ROW and not is_loose

    def cleaned(self, text: str) -> str:
        """Empties the comments, and keeps every line in its place."""
        if start := up_to_last_mark(self.marks, text):
            text = re.sub(self.comment, "", start) + text[len(start) :]
        return text.replace("\t", " ") if self.ragged and self.delimiter == " " else text

    def reader(self, lines: Iterable[str], *, strict: bool = True) -> "Reader":
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            skipinitialspace=self.delimiter not in ("\t", WHOLE_LINES),
            strict=strict,
        )

    def rows(self, span: Span) -> Iterator[tuple[int, list[str]]]:
        """Yields every row of a piece, blank or not, after the number of its first line."""
        if self.is_regular and not self.quoted:
            return enumerate(unquoted_rows(span.text_lines(), self.delimiter, len(self.names)))
        if self.is_regular and (rows := long_quoted_rows(span, self.delimiter, len(self.names))):
            return iter(rows)
        return self._parsed_rows(span)

    def _parsed_rows(self, span: Span) -> Iterator[tuple[int, list[str]]]:
        reader, line = self.reader(io.StringIO(self.cleaned(text_of(span)))), 0
        try:
            for cells in reader:
                yield line, cells
                line = reader.line_num
        except csv.Error as error:
            raise InputError(
                f"{span.place(line)}: a quoted cell is not closed properly, or not within "
                f'{LONGEST_QUOTED >> 20} MiB ({error}); write a quote inside a cell as ""'
                + ("" if self.ragged else ", or pass quoted=False if quotes are just text")
            ) from None

    def sample(self, text: str, most: int = SAMPLE_ROWS) -> list[SampledRow]:
        """Returns the first rows, from `first_line` on, of a file that starts with `text`."""
        reader = self.reader(io.StringIO(self.cleaned(text)), strict=False)
        rows = (SampledRow(reader.line_num, cells) for cells in reader if not is_blank(cells))
        return list(itertools.islice((row for row in rows if row.end > self.first_line), most))

    def under(self, rows: list[SampledRow], at: int) -> "FileLayout":
        """Returns a copy whose header is the row `at`, and whose titles are the rows above."""
        header = rows[at].names
        titles = [" ".join(row.names)[:60] for row in rows[:at]]
        end = rows[at].end
        return dataclasses.replace(self, names=header, header=header, first_line=end, titles=titles)

    def notations(self, span: Span, decimal: str | None) -> list[Notation] | None:
        """Returns each column's notation for numbers, or None if they all use Python's."""
        if not decimal and self.delimiter != ";":
            return None
        rows = [self.names, *(row.cells for row in self.sample(sample_text(span), _DECIMAL_ROWS))]
        if decimal:
            return [Notation(decimal, is_declared=True)] * max(map(len, rows))
        return notations_of([[""] * len(self.names), *rows[1:]])

    def skips(self, cells: list[str]) -> bool:
        """Returns whether a row is blank or repeats the header, as after `cat` joins files."""
        header = self.header
        return is_blank(cells) or (header is not None and cells[: len(header)] == header)

    def fits(self, cells: list[str]) -> bool:
        """Returns whether a row has the right cells. Spreadsheets pad rows with empty ones."""
        width = len(self.names)
        return self.ragged or (len(cells) >= width and is_blank(cells[width:]))


# A candidate is a score, of which the highest wins, and a layout.
Candidate = tuple[tuple[float, ...], FileLayout]


@dataclass(frozen=True)
class Options:
    """Holds the user's options for a table. An option that is None is detected from the file."""

    columns: tuple[str, ...] | None = None
    header: bool | None = None
    delimiter: str | None = None
    quoted: bool | None = None
    # In prediction, these columns may be missing, and one of these delimiters is then expected.
    optional: tuple[str, ...] = ()
    expected: str = DELIMITERS

    def needed(self) -> list[str]:
        return [name for name in self.columns or () if name not in self.optional]


def column_names(columns: str | Sequence[str]) -> tuple[str, ...]:
    return tuple(columns.replace(",", " ").split() if isinstance(columns, str) else columns)


def is_blank(cells: list[str]) -> bool:
    return not any(map(str.strip, cells))


def header_names(cells: list[str]) -> list[str]:
    names = [cell.strip().strip('"') for cell in cells]
    while len(names) > 1 and not names[-1]:
        names.pop()
    return names or [""]


def text_of(span: Span) -> str:
    """Returns a span's text, with LF at the end of each line."""
    text = span.checked().decode()
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def up_to_last_mark(marks: str, text: str) -> str:
    """Returns the text up to the last line that has one of the marks, which is mostly early."""
    last = max(map(text.rfind, marks), default=-1)
    return "" if last < 0 else text[: text.find("\n", last) + 1 or None]


def sample_text(span: Span) -> str:
    """Returns the start of a file, from which its layout is detected."""
    return next(map(text_of, span.cut(SAMPLE_BYTES)), "")


def delimiters_by_name(name: str) -> str:
    return ",;" if ".csv" in map(str.lower, PurePath(name).suffixes) else "\t"


def declared_delimiter(span: Span) -> tuple[Span, str | None]:
    """Returns the span after any first line such as Excel's `sep=;`, and that line's delimiter."""
    found = _DECLARED.match(span.read(SAMPLE_ROWS))
    return (span.after(1), found[1].decode()) if found and found[1] != b'"' else (span, None)


def best_layout(
    text: str,
    ways: Iterable[FileLayout],
    candidates: Callable[[FileLayout, list[SampledRow]], Iterable[Candidate]],
) -> FileLayout | None:
    """Samples `text` in each of the `ways`, and returns the first candidate that scores best."""
    sampled = ((way, way.sample(text)) for way in ways)
    found = (reading for way, rows in sampled if rows for reading in candidates(way, rows))
    return max(found, key=lambda reading: reading[0], default=((), None))[1]


def find_layout(span: Span, options: Options) -> FileLayout | None:
    """Returns the layout that explains most of a table's first rows, or None if it has none."""
    likely = delimiters_by_name(span.name)
    ways = [
        FileLayout([], delimiter, quoted)
        for delimiter in options.delimiter or dict.fromkeys("\t" + likely + DELIMITERS)
        for quoted in (False, True)
        if quoted == options.quoted or (options.quoted is None and (quoted or delimiter == "\t"))
    ]

    def candidates(way: FileLayout, rows: list[SampledRow]) -> Iterator[Candidate]:
        for layout, matched in _table_layouts(way, rows, options):
            share = sum(layout.fits(row.cells) for row in rows) / len(rows)
            if not options.columns and len({len(row.cells) for row in rows}) == 1:
                share = 1  # A header of two rows is then an error, and is not read as one column.
            # Nearly any file can be read as one column, so that is the last resort.
            share *= 1 if len(layout.names) > 1 else 0.51
            yield (matched, share, way.delimiter in likely), layout

    if not (layout := best_layout(sample_text(span), ways, candidates)):
        return None
    repeated = [name for name, count in Counter(layout.names).items() if name and count > 1]
    if repeated:
        raise InputError(
            f"{span.place(max(layout.first_line - 1, 0))}: two columns are named {repeated[0]!r}; "
            "rename one or, if this row is not a header, name the columns with columns="
        )
    return layout


def count_titles(rows: list[SampledRow]) -> int:
    """Counts the title rows. A title has far fewer cells than the table. Or it has fewer, and
    starts like `Date:` or stands above an empty row. Another short row may be a header that lacks a
    name."""
    sizes = [len(row.names) for row in rows]
    width, titles = Counter(sizes).most_common(1)[0][0], 0
    for at, (row, below) in enumerate(itertools.pairwise(rows[:MOST_TITLE_ROWS])):
        if sizes[at] >= width:
            break
        is_slight = sizes[at] < max(2, width // 2) or _is_caption(row)
        if (is_slight and titles == at) or _has_gap(row, below):
            titles = at + 1
    return titles


def are_titles(rows: list[SampledRow], header: int) -> bool:
    """Returns whether the rows above a header are clearly not data. They must be set off by an
    empty row, or each must start like `Date:` or differ from the header in its number of cells."""
    if header and _has_gap(rows[header - 1], rows[header]):
        return True
    width = len(rows[header].names)
    return all(_is_caption(x) or len(x.names) != width for x in rows[:header])


def _is_caption(row: SampledRow) -> bool:
    return row.cells[0].rstrip().endswith(":")


def _has_gap(row: SampledRow, below: SampledRow) -> bool:
    return below.end - "".join(below.cells).count("\n") > row.end + 1


def _table_layouts(
    way: FileLayout, rows: list[SampledRow], options: Options
) -> Iterator[tuple[FileLayout, bool]]:
    """Yields the layouts possible with one delimiter, and whether each header has known names."""
    columns, needed = list(options.columns or ()), options.needed()
    if columns and options.header is not False:
        spelling = {plain_name(name): name for name in columns}
        for at in range(len(rows[:MOST_TITLE_ROWS])):
            layout = way.under(rows, at)
            names = [spelling.get(plain_name(name), name) for name in layout.names]
            # Below other rows, one word alone is more likely a message than a header.
            if (len(names) > 1 or not at) and {*needed} <= {*names}:
                if _follows_data(rows, at, options) and names in (columns, needed):
                    layout = dataclasses.replace(layout, first_line=0, titles=[])
                yield dataclasses.replace(layout, names=names), True
                return
    if columns and not options.header:
        if way.delimiter in (options.delimiter or options.expected):
            for names in [columns, needed] if options.optional else [columns]:
                yield dataclasses.replace(way, names=names), False
        return
    layout = way.under(rows, count_titles(rows))
    yield dataclasses.replace(layout, names=columns or layout.names), False


def _follows_data(rows: list[SampledRow], header: int, options: Options) -> bool:
    """Returns whether a header is that of a second file, which was joined to one that has none.

    One full row above it may be a title. Prediction answers that row too, as losing one is worse.
    """
    width = len(rows[header].names)
    are_full = all(len(row.names) == width for row in rows[:header])
    return header >= (1 if options.optional else 2) and are_full and not are_titles(rows, header)


def split_rows(
    span: Span, layout: FileLayout, quoted: bool | None, size: int
) -> tuple[FileLayout, list[Span]]:
    """Decides whether quotes are quoting or text, and cuts the table's body into pieces."""
    body = span.after(layout.first_line)
    plain = dataclasses.replace(layout, quoted=False)
    if quoted is False or not any(_has_quotes(piece, layout) for piece in body.cut(size)):
        return plain, list(body.cut(size))
    layout = dataclasses.replace(layout, quoted=True)
    as_quoted = _scan(body, layout, size)
    if quoted is None and (layout.delimiter == "\t" or (layout.ragged and layout.delimiter == " ")):
        # Spreadsheets quote tab-separated cells, and most other programs never do. A quote is text
        # unless quoting explains the file at least as well, without swallowing any sound row.
        as_plain = _scan(body, plain, SAMPLE_BYTES, enough=as_quoted.valid_until)
        swallows = as_plain.valid_until == body.stop and as_plain.rows != as_quoted.rows
        if swallows or as_plain.valid_until > as_quoted.valid_until:
            return plain, list(body.cut(size))
    # The pieces stop at the first bad row, since the reader will raise there.
    return layout, body.cut_at(as_quoted.cuts)


def _has_quotes(piece: Span, layout: FileLayout) -> bool:
    if b'"' not in (data := piece.read()):
        return False
    return not layout.marks or '"' in layout.cleaned(data.decode(errors="replace"))


@dataclass(frozen=True)
class _Scan:
    cuts: list[int]
    rows: int
    valid_until: int  # This is the offset of the first bad row, or of the end.


def _scan(body: Span, layout: FileLayout, size: int, enough: int | None = None) -> _Scan:
    """Reads rows up to the first bad one, which is left for that piece's reader to report. It also
    stops at a cut that is past the offset `enough`."""
    offset = valid_until = body.start
    cuts, rows = [body.start], 0

    def lines() -> Iterator[str]:
        nonlocal offset
        for piece in dataclasses.replace(body, start=offset).cut(_SCAN_BYTES):
            for line in piece.read().splitlines(keepends=True):
                if offset - valid_until > LONGEST_QUOTED:
                    return
                offset += len(line)
                yield line.decode(errors="replace").removeprefix("\ufeff")

    while cuts[-1] == offset < body.stop and (enough is None or offset <= enough):
        if layout.is_regular and size > 1:
            data = dataclasses.replace(body, start=offset).read(min(size - 1, LONGEST_QUOTED))
            found, length = count_rows(data, layout.delimiter, len(layout.names), layout.quoted)
            rows += found
            offset = valid_until = offset + length
        with contextlib.suppress(csv.Error):
            for cells in layout.reader(map(layout.cleaned, lines()) if layout.ragged else lines()):
                if not layout.fits(cells) and not layout.skips(cells):
                    break
                rows += bool(cells)
                valid_until = offset
                if offset - cuts[-1] >= size:
                    cuts.append(offset)
                    break
    return _Scan(sorted({*cuts, offset}), rows, valid_until)
