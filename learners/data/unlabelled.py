"""Reads a table for prediction: it may lack the label's column, and every row gets an answer.

Where only one column is left, the input may also be plain lines, each of which is one whole cell.
A comma in such a line is text, so the input is a table only if its header or its labels show that.
"""

import dataclasses
import re
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Protocol

from chares import InputError
from chares.learners import console
from chares.learners.data import layout as layouts
from chares.learners.data.layout import DELIMITERS, WHOLE_LINES, FileLayout, Options, split_rows
from chares.learners.data.row import Row, plain_name
from chares.learners.data.span import Span
from chares.learners.data.table import Table, TablePiece, note_titles
from chares.learners.data.workbook import SheetSpan

_ENOUGH_ROWS = 3  # With this many rows, a pattern among them is unlikely to be chance.


class ModelInfo(Protocol):
    """Tells the reader what the trained model knows about the rows that it answers."""

    def has_label(self, row: Row) -> bool:
        """Returns whether the row holds a label that the model could predict."""

    def only_field(self) -> str | None:
        """Returns the name of the field that the features read, if they read only one."""


@dataclass(frozen=True)
class UnlabelledTable(Table):
    model: ModelInfo = field(kw_only=True, repr=False)
    has_header: bool | None = field(default=None, kw_only=True)  # The user said so of this input.

    @staticmethod
    def like(
        table: Table,
        path: str,
        optional: tuple[str, ...],
        model: ModelInfo,
        has_header: bool | None,
    ) -> "UnlabelledTable":
        """Makes a reader like the training `table`. File names suggest the expected delimiter."""
        given = dataclasses.replace(
            table.given,
            optional=optional,
            expected=layouts.delimiters_by_name(path if _is_named_as_table(path) else table.path),
            header=table.given.header if has_header is None else has_header,
        )
        return UnlabelledTable(
            path,
            table.encoding,
            given=given,
            errors=table.errors,
            decimal=table.decimal,
            sheet=table.sheet,
            model=model,
            has_header=has_header,
        )

    def split_with_declaration(self, span: Span, size: int) -> list[TablePiece]:
        """Cuts a file into pieces. Among plain lines, a first `sep=;` is just an example."""
        pieces = super().split_with_declaration(span, size)
        are_plain = pieces and pieces[0].layout.delimiter == WHOLE_LINES
        if are_plain and not pieces[0].layout.header and layouts.declared_delimiter(span)[1]:
            return self.split_file(span, self.given, size)
        return pieces

    def split_file(self, span: Span, given: Options, size: int) -> list[TablePiece]:
        is_sheet = isinstance(span, SheetSpan)  # Its cells are never plain lines.
        if len(given.needed()) == 1 and not is_sheet:
            layout = self._as_table(span, given) or self._as_lines(span, given)
        elif found := layouts.find_layout(span, given):
            is_settled = given.columns or is_sheet
            layout = found if is_settled else self._with_needed_field(span, given, found)
        else:
            return []
        # In plain lines, as in `wc -l`, an empty last line is one more example.
        if layout.header is not None or len(layout.names) > 1:
            span = span.without_blank_end()
        quoted = False if layout.delimiter == WHOLE_LINES else given.quoted
        note_titles(span, layout)
        notations = layout.notations(span, self.decimal)
        layout, parts = split_rows(span, layout, quoted, size)
        return [TablePiece(part, layout, notations, keeps_blank=True) for part in parts]

    def _with_needed_field(self, span: Span, given: Options, found: FileLayout) -> FileLayout:
        """Chooses between a table and plain lines, for a spec that names no columns."""
        if not (name := self.model.only_field()):
            return found
        if len(found.names) > 1 and plain_name(name) in map(plain_name, found.names):
            return found
        lines = self._as_lines(span, dataclasses.replace(given, columns=(name,)))
        if lines.header:
            return lines
        is_constant = self._constant_width(found.delimiter, layouts.sample_text(span))
        return found if is_constant or _is_named_as_table(self.path) else lines

    def _as_table(self, span: Span, given: Options) -> FileLayout | None:
        """Returns a layout of several columns, if the first rows support one."""
        text = layouts.sample_text(span)
        layout = layouts.find_layout(span, dataclasses.replace(given, expected=DELIMITERS))
        if layout and len(layout.names) > 1 and self._is_supported(layout, text, given):
            return layout
        if not given.optional:
            return None
        for delimiter in given.delimiter or given.expected:
            if width := self._constant_width(delimiter, text):
                raise InputError(
                    f"{span.name}: every line has {width} cells between {delimiter!r}, but they "
                    f"are not the spec's columns ({', '.join(given.columns or ())}) with known "
                    f"labels; name the cells with --columns, or pass --columns {given.needed()[0]} "
                    "if each line is one whole example"
                )
        return None

    def _is_supported(self, layout: FileLayout, text: str, given: Options) -> bool:
        rows = [row.cells for row in layout.sample(text)]
        fitting = [cells for cells in rows if layout.fits(cells)]
        is_declared = layout.delimiter == "\t" or _is_named_as_table(self.path)
        header = {*map(plain_name, layout.header or ())}
        if {*map(plain_name, given.needed())} <= header:
            names_label = given.optional and {*map(plain_name, given.optional)} <= header
            if names_label or self.has_header or (is_declared and 2 * len(fitting) >= len(rows)):
                return True
            is_constant = 0 < len(fitting) == len(rows) and not layout.titles
            return is_constant and not _is_prose(text, layout.delimiter)
        fields = (dict(zip(layout.names, cells, strict=False)) for cells in fitting)
        labelled = sum(self.model.has_label(Row(each)) for each in fields)
        if 2 * labelled > len(rows):
            signs = labelled >= _ENOUGH_ROWS, not _is_prose(text, layout.delimiter)
            # A label that a function computes, such as `cell == "spam"`, may take any text.
            takes_any = self.model.has_label(Row(dict.fromkeys(layout.names, "any text")))
            if all(signs) or (any(signs) and not takes_any):
                return True
        is_expected = layout.delimiter in (given.delimiter or given.expected)
        is_likely = is_declared and is_expected and not _is_prose(text, layout.delimiter)
        is_supported = is_likely and 2 * len(fitting) > len(rows)
        if is_supported and not labelled and set(given.optional) & set(layout.names):
            console.warn(
                f"{self} is read as the columns {', '.join(layout.names)}, but has none of the "
                "model's labels; if its columns are others, name them with --columns"
            )
        return is_supported

    def _constant_width(self, delimiter: str, text: str) -> int | None:
        """Returns the number of cells, if all rows have that many and do not look like prose."""
        widths = [
            len(row.cells) for row in FileLayout([], delimiter, delimiter != "\t").sample(text)
        ]
        is_enough = delimiter == "\t" or len(widths) >= _ENOUGH_ROWS
        is_constant = len(set(widths)) == 1 and widths[0] > 1
        is_table = is_enough and is_constant and not _is_prose(text, delimiter)
        return widths[0] if is_table else None

    def _as_lines(self, span: Span, given: Options) -> FileLayout:
        """Returns a layout of one column. It is quoted only under a header or a table's name."""
        text, [name] = layouts.sample_text(span), given.needed()
        layout = FileLayout([name], WHOLE_LINES, quoted=False)
        is_named = _is_named_as_table(self.path)
        rows = layout.sample(text)
        first = rows[0].cells[0].strip('" \t;,') if rows else ""
        names_it = given.header is not False and plain_name(first) == plain_name(name)
        if rows and (names_it or self.has_header or (given.header and is_named)):
            layout = dataclasses.replace(layout.under(rows, 0), names=[name])
            if not self.has_header:
                console.note(f"{span.name}: took {first[:60]!r} for a header")
        if layout.header or is_named:
            for delimiter in given.delimiter or given.expected:
                column = dataclasses.replace(layout, delimiter=delimiter, quoted=True)
                if _fits_every_row(column, span):
                    return column
        return layout


def _is_named_as_table(path: str) -> bool:
    return bool({".csv", ".tsv"} & set(PurePath(path.lower()).suffixes))


def _is_prose(text: str, delimiter: str) -> bool:
    """Returns whether a space usually follows the delimiter, as in prose and not in CSV."""
    if delimiter not in ",;":
        return False
    after = re.findall(rf'^[^"\n{delimiter}]*{delimiter}(.?)', text, re.MULTILINE)
    return 2 * after.count(" ") >= len(after) > 0


def _fits_every_row(layout: FileLayout, span: Span) -> bool:
    """Returns whether every row of the file fits the layout, and its quotes are balanced."""
    settled, parts = split_rows(span, layout, None, layouts.SAMPLE_BYTES)
    try:
        rows = (cells for part in parts for _, cells in settled.rows(part))
        return all(settled.fits(cells) or layouts.is_blank(cells) for cells in rows)
    except InputError:
        return False
