"""Writes a report as HTML for a notebook. Labels and names are the user's, so all is escaped."""

from collections.abc import Mapping, Sequence
from html import escape

_MOST_ROWS = 100

Rows = Sequence[Mapping[str, object]]


def page(notes: Sequence[str], tables: Mapping[str, Rows]) -> str:
    lines = "<br>".join(map(escape, notes))
    shown = "".join(_table(title, rows) for title, rows in tables.items())
    # These classes keep a notebook from reading dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore"><p>{lines}</p>{shown}</div>'


def _table(title: str, rows: Rows) -> str:
    columns = list(dict.fromkeys(name for row in rows for name in row))
    if len(rows) > _MOST_ROWS:
        title += f" (the first {_MOST_ROWS} of {len(rows):,})"
    head = "".join(f"<th>{escape(name)}</th>" for name in columns)
    cells = ("".join(f"<td>{_cell(row.get(x))}</td>" for x in columns) for row in rows[:_MOST_ROWS])
    body = "".join(f"<tr>{each}</tr>" for each in cells)
    parts = f"<caption>{escape(title)}</caption><thead><tr>{head}</tr></thead><tbody>{body}</tbody>"
    return f"<table>{parts}</table>"


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    return "" if value is None else escape(str(value))
