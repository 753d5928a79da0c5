import os

import pytest

from chares.learners.data import conll, source, span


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
