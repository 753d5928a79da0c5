"""Writes an n-gram model in ARPA's text format, whole or a piece at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from chares.learners.data import model_file
from chares.learners.data.store import Array, release_pages, replacing, writing
from chares.learners.engine.task_pool import FileTask, TaskPool, TaskWorker
from chares.learners.language.arpa import CLOSED, NEVER
from chares.learners.language.corpus import END
from chares.learners.language.ngram_tables import tables_in
from chares.native.arrays import Floats
from chares.native.ngram import Tables

_BATCH = 1 << 16


class Piece(NamedTuple):
    """Stands for the lines of one segment of an order. The unigrams are all in its first."""

    order: int
    segment: int


def write(path: Path, tables: Tables) -> None:
    with writing(path) as file:
        for piece in _pieces_of(tables):
            file.writelines(_lines_of(tables, piece))


async def write_pieces(model: Path, pool: TaskPool) -> list[str]:
    """Has the ranks write files beside a model's, which end to end are its ARPA file."""
    pieces = _pieces_of(_mapped_tables(model))
    tasks = [WritePiece(str(model), *x, f"{model}-arpa-{x.order}-{x.segment}") for x in pieces]
    await pool.write_missing(tasks, "write ARPA")
    return [task.output for task in tasks]


@dataclass(frozen=True)
class WritePiece(FileTask):
    model: str
    order: int
    segment: int
    output: str

    def run(self, worker: TaskWorker) -> None:
        tables = worker.cached((self.model, "tables"), lambda: _mapped_tables(Path(self.model)))
        with replacing(Path(self.output)) as draft, draft.open("wb") as file:
            file.writelines(_lines_of(tables, Piece(self.order, self.segment)))
        release_pages(tables.logs)


def _mapped_tables(model: Path) -> Tables:
    stored = model_file.read(model, mapped=True)
    return tables_in(stored, stored.keys(), stored.field("open", bool))


def _header_of(tables: Tables) -> bytes:
    sizes = [len(tables.words) + 1]  # `<s>` has a line of its own.
    for level in tables.levels:
        sizes.append(len(level))
        for segment in level.segments:
            sizes[-1] -= int(np.isnan(_values(segment.logs, level.log_codebook)).sum())
            release_pages(segment.logs)
    lines = (b"ngram %d=%d\n" % each for each in enumerate(sizes, 1))
    return (b"" if tables.is_open else CLOSED) + b"\\data\\\n" + b"".join(lines)


def _pieces_of(tables: Tables) -> list[Piece]:
    orders, segments = range(2, tables.order + 1), range(len(tables.cuts) - 1)
    return [Piece(1, 0), *(Piece(order, segment) for order in orders for segment in segments)]


def _lines_of(tables: Tables, piece: Piece) -> Iterator[bytes | memoryview]:
    order, number = piece
    if order == 1:
        yield _header_of(tables)
    if number == 0:
        yield b"\n\\%d-grams:\n" % order
    logs: Array = tables.logs
    backoffs: Array = tables.backoffs
    first, log_codebook, backoff_codebook = 0, None, None
    if order == 1:
        weight = b"\t%.7f" % backoffs[END] if tables.levels else b""
        yield b"%d\t<s>%s\n" % (NEVER, weight)
    else:
        level = tables.levels[order - 2]
        first, segment = sum(map(len, level.segments[:number])), level.segments[number]
        logs, backoffs = segment.logs, segment.backoffs
        log_codebook, backoff_codebook = level.log_codebook, level.backoff_codebook
    for start in range(0, len(logs), _BATCH):
        some = _values(logs[start : start + _BATCH], log_codebook)
        weights = _values(backoffs[start : start + _BATCH], backoff_codebook)
        grams = tables.spell(order, first + start, len(some))
        yield tables.arpa_lines(grams, some, weights if order < tables.order else None)
    if piece == _pieces_of(tables)[-1]:
        yield b"\n\\end\\\n"


def _values(stored: Array, codebook: Floats | None) -> Floats:
    return stored if codebook is None else codebook.take(stored)
