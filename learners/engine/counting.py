"""The tasks that count words and merge counts of keys, which several families start with."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from chares import InputError
from chares.learners.data import blocks, lexicon
from chares.learners.data.source import Input
from chares.learners.data.span import Span
from chares.learners.data.store import write_arrays
from chares.learners.data.text import words_of
from chares.learners.engine.input_changes import PiecewiseReading
from chares.learners.engine.stages import Action, Build, Stage
from chares.learners.engine.task_pool import FileTask, TaskPool, TaskWorker
from chares.native.arrays import Longs
from chares.native.lexicon import Keys, merge

PieceT = TypeVar("PieceT")
Counted = tuple[Keys, Longs]  # The keys are sorted.


@dataclass(frozen=True)
class CountWords(FileTask):
    """Splits a piece of text into words, counts them, and numbers them in its own way."""

    piece: Span
    output: str

    def run(self, worker: TaskWorker) -> None:
        words = words_of(self.piece)
        keys = words.keys
        write_arrays(
            Path(self.output),
            {
                "key_offsets": keys.offsets,
                "key_bytes": keys.data,
                "key_counts": words.counts,
                "tokens": words.tokens,
            },
        )


@dataclass(frozen=True)
class MergeKeys(FileTask):
    """Adds up the blocks' counts of the keys from `low` up to `high`."""

    blocks: list[str]
    low: bytes
    high: bytes | None
    min_count: int
    output: str

    def run(self, worker: TaskWorker) -> None:
        paths = list(map(Path, self.blocks))
        counted = lexicon.merge_partition(paths, self.low, self.high, self.min_count)
        lexicon.write_keys(Path(self.output), *counted)


def count_pieces(
    source: Input,
    split: Callable[[Path], Sequence[PieceT]],
    task: Callable[[PieceT, str], FileTask],
    noun: str,
) -> Action:
    """Returns an action that writes a counted file for each piece, for `counted_pieces`."""

    async def action(build: Build, stage: Stage) -> list[int]:
        with PiecewiseReading(stage, source, build.spool):
            pieces = enumerate(split(build.spool))
            tasks = [task(piece, str(stage.folder / f"piece-{at}")) for at, piece in pieces]
            await build.pool.write_missing(tasks, stage.kind)
        if not (keys := sum(len(blocks.counted_keys(Path(each.output))[0]) for each in tasks)):
            raise InputError(f"{source} has no {noun}")
        return [len(tasks), keys]

    return action


def counted_pieces(stage: Stage) -> tuple[list[str], int]:
    """Returns the files that `count_pieces` wrote, and the total of their keys."""
    pieces, keys = stage.result()
    return [str(stage.folder / f"piece-{at}") for at in range(pieces)], keys


async def merge_keys(
    pool: TaskPool, stage: Stage, blocks: list[str], total: int, min_count: int
) -> list[Path]:
    """Returns files that, end to end, hold the blocks' keys in order, without the rare ones."""
    cuts = lexicon.choose_cuts(list(map(Path, blocks)), total)
    count = len(cuts) + 1
    parts = [stage.folder / f"part-{number}-of-{count}" for number in range(count)]
    ranges = zip([b"", *cuts], [*cuts, None], parts, strict=True)
    tasks = [MergeKeys(blocks, low, high, min_count, str(part)) for low, high, part in ranges]
    await pool.write_missing(tasks, stage.kind)
    return parts


@contextmanager
def reading_parts(parts: list[Path]) -> Iterator[Iterator[Counted]]:
    """Yields the keys and counts in the files of `merge_keys`, and then deletes the files."""
    yield ((lexicon.open_keys(part), lexicon.open_numbers(part)) for part in parts)
    for part in parts:
        part.unlink()


def choose_words(
    parts: Iterable[Counted], least: int, most: int | None, known: Keys, never: bytes = b""
) -> Counted:
    """Returns the `known` words and the commonest others, up to `most` words in all.

    A word that is not known must occur at least `least` times. The parts come in order, and
    only one is held in memory at a time.
    """
    room = None if most is None else max(most - len(known), 0)
    known_counts = np.zeros(len(known), np.int64)
    keys, counts = Keys.of([]), np.zeros(0, np.int64)
    for some, numbers in parts:
        places = known.find(some)
        known_counts[places[places >= 0]] = numbers[places >= 0]
        is_new = (places < 0) & (numbers >= least) & (Keys.of([never]).find(some) < 0)
        keys = lexicon.join([keys, some.take(np.flatnonzero(is_new))])
        counts = np.append(counts, numbers[is_new])
        if room is not None and len(keys) > room:
            kept = np.sort(np.argsort(-counts, kind="stable")[:room])
            keys, counts = keys.take(kept), counts[kept]
    return merge(keys, counts, known, known_counts)
