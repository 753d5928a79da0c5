"""The shortcuts past the csv module give the same rows, cuts and errors as that module alone."""

import csv
import io
from pathlib import Path
from unittest import mock

from hypothesis import given, settings, strategies as st

from chares import InputError
from chares.learners.data import layout, quick_rows
from chares.learners.data.layout import FileLayout, split_rows
from chares.learners.data.span import Span

noise = st.lists(st.sampled_from([*'ab é""",,\t\t\n\n\r', "\r\n", "\ufeff"]), max_size=5)


@st.composite
def files(draw):
    """Draws a sound table, and then damages it in a few places."""
    delimiter, width = draw(st.sampled_from(",\t")), draw(st.integers(1, 3))
    row = st.lists(noise.map("".join), min_size=width, max_size=width)
    end = draw(st.sampled_from(["\n", "\r\n", "\r"]))
    writer = csv.writer(file := io.StringIO(), delimiter=delimiter, lineterminator=end)
    writer.writerows(draw(st.lists(row, max_size=8)))
    data = file.getvalue().encode()
    for extra in draw(st.lists(st.sampled_from([b'"', b" ", b"\n", b"\0", b"\xff"]), max_size=2)):
        at = draw(st.integers(0, len(data)))
        data = data[:at] + extra + data[at:]
    return data, FileLayout(list("xyz"[:width]), delimiter)


def outcome(span, given_layout, quoted, size):
    settled, parts = split_rows(span, given_layout, quoted, size)
    rows = []
    try:
        for part in parts:
            rows += settled.rows(part)
    except InputError as error:
        rows.append(str(error))
    return settled, parts, rows


@settings(max_examples=300)
@given(file=files(), quoted=st.sampled_from([None, True, False]), size=st.integers(1, 60))
def test_any_table_reads_as_with_the_csv_module(file, quoted, size):
    data, given_layout = file
    Path("file").write_bytes(data)
    span = Span("file", "file", 0, len(data))
    with mock.patch.object(quick_rows, "_LONG_CELL", 0):
        quick = outcome(span, given_layout, quoted, size)
    with mock.patch.object(FileLayout, "is_regular", False):
        assert quick == outcome(span, given_layout, quoted, size)


def test_a_stray_quote_near_the_start_settles_a_long_file(write, monkeypatch):
    path = write('a\t"Hi" there\n' + "b\tplain text\n" * 100_000)
    span, offsets, read = Span("file", str(path), 0, path.stat().st_size), [], Span.read
    monkeypatch.setattr(Span, "read", lambda x, *most: offsets.append(x.start) or read(x, *most))
    settled, parts = split_rows(span, FileLayout(["x", "y"], "\t"), None, 1 << 17)
    assert not settled.quoted
    assert parts[-1].stop == span.stop
    assert max(offsets) < 2 * layout.SAMPLE_BYTES < span.stop
