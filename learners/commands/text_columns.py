"""Finds the label and the text among the columns of the file that `chares text train` is given."""

import contextlib
import itertools
from pathlib import Path
from typing import NamedTuple

import chares
from chares.learners import console
from chares.learners.data import file_types
from chares.learners.data.fasttext import FastText
from chares.learners.data.formats import head_of, source_for
from chares.learners.data.jsonl import JsonLines
from chares.learners.data.layout import SAMPLE_BYTES, column_names
from chares.learners.data.row import Row, plain_name
from chares.learners.data.source import Source
from chares.learners.data.table import Table

_SAMPLE_ROWS, _LONGEST_NAME = 2000, 3  # A column's name has at most so many words.


class TextColumns(NamedTuple):
    names: tuple[str, ...] | None  # The reader needs these if the file has no header.
    label: str
    texts: tuple[str, ...]
    lengths: list[int]  # These are the characters in each of the first examples.
    labels: list[object]  # These are the cells of their labels.


def detect_columns(
    path: str,
    columns: str | None,
    label: str | None,
    text: str | None,
    encoding: str | None,
    errors: str | None,
    is_multilabel: bool = False,
) -> TextColumns:
    names = column_names(columns) if columns else None
    source = source_for(path, columns=names, encoding=encoding, errors=errors)
    if not (rows := _first_rows(source)):
        raise chares.InputError(f"{source} has too few examples to learn from")
    fields = [str(each) for each in rows[0] if each]
    known = {plain_name(each): each for each in fields}
    texts = tuple(map(str.strip, text.split(","))) if text else None
    if len(fields) == 2 and not (label or texts or known.keys() & {"label", "text"}):
        label, other = sorted(fields, key=lambda each: _variety(rows, each, is_multilabel))
        texts, first = (other,), _parts(label, is_multilabel)
        later = {x for row in rows for x in _parts(_cell(row, label), is_multilabel)}
        is_label = any(each in later or each.lstrip("+-").isdigit() for each in first)
        is_data = is_label or len(texts[0].split()) > _LONGEST_NAME
        if type(source) is Table and not names and is_data:
            names = ("label", "text") if label == fields[0] else ("text", "label")
            labels = [_cell(row, label) for row in rows]
            return TextColumns(names, "label", ("text",), _lengths(rows, texts), labels)
        if chares.rank() == 0:
            console.note(f"{source}: the label is {label!r}, and the text is {texts[0]!r}")
    if len(fields) == 2:  # One that is named decides the other.
        others = (x for x in fields if not _is_among(x, texts or ("text",)))
        label = label or known.get("label") or next(others, None)
        texts = texts or tuple(x for x in fields if not _is_among(x, (label or "label",)))[:1]
    label, texts = label or "label", texts or ("text",)
    for flag, name in [("--label", label), *(("--text", each) for each in texts)]:
        if plain_name(name) not in known:
            shown = ", ".join(f"{each[:30]!r}" for each in fields[:20])
            raise chares.InputError(
                f"{source} has no column {name!r}, only {shown}; name one with {flag} or, if the "
                "first row is not a header, name them all with --columns"
            )
    labels = [_cell(row, known[plain_name(label)]) for row in rows]
    texts = tuple(known[plain_name(each)] for each in texts)
    return TextColumns(names, label, texts, _lengths(rows, texts), labels)


def _is_among(name: str, names: tuple[str, ...]) -> bool:
    return plain_name(name) in map(plain_name, names)


def _cell(row: Row, name: str) -> object:
    return row[name] if name in list(row) else None


def _lengths(rows: list[Row], texts: tuple[str, ...]) -> list[int]:
    return [sum(len(str(_cell(row, each) or "")) for each in texts) for row in rows]


def _parts(cell: object, is_multilabel: bool) -> list[str]:
    """Returns the labels that a cell would hold. Whole sets of them may hardly ever repeat."""
    parts = cell if isinstance(cell, list) else str(cell).split(",") if is_multilabel else [cell]
    return [str(each).strip() for each in parts]


def _variety(rows: list[Row], name: str, is_multilabel: bool) -> tuple[float, int]:
    """Labels repeat more than texts do. Where neither repeats, they are the shorter."""
    cells = [name, *(_cell(row, name) for row in rows)]
    parts = [x for cell in cells for x in _parts(cell, is_multilabel)]
    return len(set(parts)) / len(parts), sum(_lengths(rows, (name,)))


def _first_rows(source: Source) -> list[Row]:
    """Every rank calls this, so a large text file is read only as far as it must be."""
    with chares.temporary_directory() as spool, console.showing("nothing"):
        if isinstance(source, Table | FastText | JsonLines):
            head = head_of(source.path)
            if len(head) == SAMPLE_BYTES and not file_types.is_workbook(head):
                copy = spool / Path(source.files()[0]).name
                copy.write_bytes(head[: head.rfind(b"\n") + 1])
                if rows := _rows_before_any_fault(source.at(str(copy)), spool):
                    return rows
        pieces = source.split(spool)
        examples = (row for piece in pieces for _, row in source.examples(piece))
        return list(itertools.islice(examples, _SAMPLE_ROWS))


def _rows_before_any_fault(source: Source, spool: Path) -> list[Row]:
    """The start of a file may end within a quoted cell."""
    rows: list[Row] = []
    with contextlib.suppress(chares.InputError):
        for piece in source.split(spool):
            rows.extend(row for _, row in source.examples(piece))
    return rows[:_SAMPLE_ROWS]
