"""Settles whether a file's quotes are quoting or text, and cuts it into spans of whole rows."""

import contextlib
import csv
import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass

from chares.learners.data.layout import LONGEST_QUOTED, SAMPLE_BYTES, Layout
from chares.learners.data.span import Span


def split_rows(
    span: Span, layout: Layout, quoted: bool | None, size: int
) -> tuple[Layout, list[Span]]:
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
        as_plain = _scan(body, plain, size)
        swallows = as_plain.valid_until == body.stop and as_plain.rows != as_quoted.rows
        if swallows or as_plain.valid_until > as_quoted.valid_until:
            return plain, list(body.cut(size))
    # The pieces stop at the first bad row, since the reader will raise there.
    return layout, body.cut_at(as_quoted.cuts)


def _has_quotes(piece: Span, layout: Layout) -> bool:
    if b'"' not in (data := piece.read()):
        return False
    return not layout.marks or '"' in layout.cleaned(data.decode(errors="replace"))


@dataclass(frozen=True)
class _Scan:
    cuts: list[int]
    rows: int
    valid_until: int  # This is the offset of the first bad row, or of the end.


def _scan(body: Span, layout: Layout, size: int) -> _Scan:
    """Reads rows up to the first bad one, which is left for that piece's reader to report."""
    offset = valid_until = body.start
    cuts, rows = [body.start], 0

    def lines() -> Iterator[str]:
        nonlocal offset
        for piece in body.cut(SAMPLE_BYTES):
            for line in piece.read().splitlines(keepends=True):
                if offset - valid_until > LONGEST_QUOTED:
                    return
                offset += len(line)
                yield line.decode(errors="replace").removeprefix("\ufeff")

    with contextlib.suppress(csv.Error):
        for cells in layout.reader(map(layout.cleaned, lines()) if layout.ragged else lines()):
            if not layout.fits(cells) and not layout.skips(cells):
                break
            rows += bool(cells)
            valid_until = offset
            if offset - cuts[-1] >= size:
                cuts.append(offset)
    return _Scan(sorted({*cuts, offset}), rows, valid_until)
