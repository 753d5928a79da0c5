import os

import pytest

from chares.learners.data import conll, source, span

from ...formats import spool


@pytest.fixture
def cut_every(monkeypatch):
    """Makes pieces, and the chunks that lines are read in, so small that any sample has many."""

    def set_size(size):
        monkeypatch.setattr(source, "_SMALLEST_PIECE", size)
        monkeypatch.setattr(source, "_LARGEST_PIECE", size)
        monkeypatch.setattr(conll, "_SMALLEST_PIECE", size)
        monkeypatch.setattr(span, "_LINES_BYTES", size)
        monkeypatch.setattr(span, "_SEARCH_BYTES", size)

    return set_size


@pytest.fixture
def pipe():
    """The path of a pipe that holds a few bytes."""
    ends = []

    def filled(contents):
        reading, writing = os.pipe()
        os.write(writing, contents)
        os.close(writing)
        ends.append(reading)
        return f"/dev/fd/{reading}"

    yield filled
    for end in ends:
        os.close(end)


@pytest.fixture
def fields():
    """Returns all of a source's examples as dicts."""

    def of(source):
        found = (row for x in source.split(spool()) for _, row in source.examples(x))
        return [{name: row[name] for name in row} for row in found]

    return of


@pytest.fixture
def places():
    """Returns how a source describes the place of each of its examples."""
    return lambda source: [
        source.place(x, at) for x in source.split(spool()) for at, _ in source.examples(x)
    ]
