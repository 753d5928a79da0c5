"""The tasks that estimate an n-gram model, with modified Kneser-Ney smoothing.

The vocabulary is cut into ranges, and each range has a task of each kind:

- `CountNgrams` sorts the n-grams whose contexts end with its words.
- `SmoothNgrams` gives those n-grams their probabilities, and the contexts their back-off weights.
  It needs only the discounts and the unigrams from the other ranges.
- `PackNgrams` collects the n-grams that themselves end with its words, as the model keeps them.

What a task writes depends on neither the ranks nor the memory.
"""

import dataclasses
import functools
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from chares.learners.data.store import Array, map_arrays, release_pages, write_arrays
from chares.learners.engine.task_pool import FileTask, TaskWorker
from chares.learners.language.corpus import Corpus
from chares.learners.language.ngram_tables import segment_arrays
from chares.learners.language.quantising import quantised_segment, sample_of
from chares.native.arrays import Floats, Ints, Longs
from chares.native.ngram import estimation, segment_of_words
from chares.native.ngram.estimation import ENTRY_CELLS, Contexts

_SCANNED_TOKENS, _BATCH_WINDOWS = 1 << 22, 1 << 18
_MOST_WINDOWS = 1 << 30
_LAST_WORD = np.iinfo(np.int32).max


@dataclass(frozen=True)
class CountNgrams(FileTask):
    """Writes the sorted windows, and what they add to the statistics of the whole text."""

    corpus: str
    order: int
    words: tuple[int, int]
    memory: int  # Its buffers may take this many bytes.
    output: str

    def run(self, worker: TaskWorker) -> None:
        corpus = Corpus.open(Path(self.corpus))
        histogram = np.zeros((self.order + 1, 6), np.int64)
        extensions = np.zeros(len(corpus.counts), np.int64)

        def survey(windows: Ints) -> None:
            for _ in Contexts(windows, len(extensions)).survey(
                histogram, extensions, _BATCH_WINDOWS
            ):
                release_pages(windows)

        def windows() -> Iterator[Ints]:
            runs = self._sorted_runs(corpus)
            first, is_last = next(runs)
            if is_last:
                yield first
                return survey(first)
            # A context's windows may lie in several runs, so those are surveyed from the disk.
            with tempfile.TemporaryFile(dir=Path(self.output).parent) as file:
                file.write(first.data)
                del first
                file.writelines(run.data for run, _ in runs)
                file.flush()
                spilled = np.memmap(file, np.int32, "r").reshape(-1, self.order + 1)
            for start in range(0, len(spilled), _BATCH_WINDOWS):
                yield spilled[start : start + _BATCH_WINDOWS]
                release_pages(spilled)
            survey(spilled)

        def followers() -> Iterator[Longs]:
            yield np.stack([found := np.flatnonzero(extensions), extensions[found]])

        # The order matters, since writing the windows is what finds the rest.
        arrays = {"windows": windows(), "followers": followers(), "histogram": histogram}
        write_arrays(Path(self.output), arrays)  # type: ignore[arg-type]

    def _sorted_runs(self, corpus: Corpus) -> Iterator[tuple[Ints, bool]]:
        """Yields the distinct windows in order, and whether they are the last.

        Each run takes a pass over the text. Whenever its buffer is nearly full of distinct windows,
        it leaves the upper ones to the next pass.
        """
        (first, stop), tokens, width = self.words, corpus.tokens, self.order + 1
        needed = int(corpus.counts[first:stop].sum()) + 1
        room = max(min(needed, self.memory // (8 * width), _MOST_WINDOWS), 8)
        buffer, scratch = (np.empty((room, width), np.int32) for _ in range(2))
        low = np.array([first] + [-1] * (self.order - 1), np.int32)
        last = np.array([stop - 1] + [_LAST_WORD] * (self.order - 1), np.int32)
        while low is not last:
            high, count, at = last, 0, 0
            while at < len(tokens) - 1:
                end = min(at + _SCANNED_TOKENS, len(tokens) - 1)
                added, at = estimation.gather_windows(buffer[count:], tokens, at, end, low, high)
                count += added
                release_pages(tokens)
                if at < end and (count := estimation.sort_windows(buffer, scratch)) > room * 3 // 4:
                    count = room // 2
                    high = buffer[count - 1, :-1].copy()
            yield buffer[: estimation.sort_windows(buffer[:count], scratch)], high is last
            low = high


@dataclass(frozen=True)
class SmoothNgrams(FileTask):
    """Writes its entries and back-off weights in batches, as `cells`.

    `bounds[batch, order - 2]` says where the entries of each segment start, then where the back-off
    weights do, and then where those end.
    """

    windows: str
    unigrams: str
    words: tuple[int, int]
    thresholds: list[int]
    cuts: list[int]
    output: str

    def run(self, worker: TaskWorker) -> None:
        shared, order = map_arrays(Path(self.unigrams))[0], len(self.thresholds)
        windows = map_arrays(Path(self.windows))[0]["windows"].reshape(-1, order + 1)
        word_backoffs = np.zeros(self.words[1] - self.words[0], np.float32)
        batches = Contexts(windows, len(shared["probabilities"])).smooth(
            self.words[0],
            word_backoffs,
            shared["probabilities"],
            shared["discounts"].reshape(order, -1),
            self.thresholds,
            _BATCH_WINDOWS,
        )
        segment_of, bounds = segment_of_words(np.array(self.cuts)), [np.zeros(0, np.int64)]
        samples = {
            f"{kind}/{n}": [np.zeros(0, np.float32)]
            for kind in ("logs", "backoffs")
            for n in range(2, order + 1)
        }

        def cells() -> Iterator[Ints]:
            written = 0
            yield np.zeros(0, np.int32)
            for batch in batches:
                release_pages(windows)
                for n, (entries, backoffs) in enumerate(batch, 2):
                    grouped, starts = estimation.group_entries(
                        entries, segment_of, len(self.cuts) - 1
                    )
                    ends = np.append(ENTRY_CELLS * starts, grouped.size + len(backoffs))
                    bounds.append(written + ends)
                    written += ends[-1]
                    samples[f"logs/{n}"].append(sample_of(entries.view(np.float32)[:, 2]))
                    samples[f"backoffs/{n}"].append(sample_of(backoffs))
                    yield from (grouped, backoffs.view(np.int32))

        # The order matters, since writing the cells is what finds the rest.
        arrays = {"cells": cells(), "bounds": bounds, "word_backoffs": word_backoffs} | samples
        write_arrays(Path(self.output), arrays)  # type: ignore[arg-type]


class SmoothedPart:
    """Reads what a `SmoothNgrams` wrote."""

    def __init__(self, path: str, order: int, segments: int) -> None:
        self.arrays = map_arrays(Path(path))[0]
        self._cells = self.arrays["cells"]
        self._bounds = self.arrays["bounds"].reshape(-1, order - 1, segments + 2)

    def sizes(self) -> Longs:
        """Returns, for each order from 2 up, its entries in each segment and then its contexts."""
        sizes: Longs = np.diff(self._bounds).sum(axis=0)
        sizes[:, :-1] //= ENTRY_CELLS
        return sizes

    def entries(self, order: int, segment: int) -> Iterator[Ints]:
        return (each.reshape(-1, ENTRY_CELLS) for each in self._slices(order, segment))

    def backoffs(self, order: int) -> Iterator[Floats]:
        return (each.view(np.float32) for each in self._slices(order, self._bounds.shape[2] - 2))

    def _slices(self, order: int, column: int) -> Iterator[Ints]:
        for start, stop in self._bounds[:, order - 2, column : column + 2].tolist():
            yield self._cells[start:stop]
        release_pages(self._cells)


@dataclass(frozen=True)
class PackNgrams(FileTask):
    """Writes one segment of each order. Its notes have their shifts."""

    smoothed: list[str]
    cuts: list[int]
    segment: int
    # For each order below the highest, these are the number of each part's first context, and then
    # the number of n-grams.
    first_contexts: list[list[int]]
    codebooks: list[list[Floats]] | None  # Each order has one for its logs and its back-offs.
    memory: int  # A segment that takes more bytes than this is built on the disk.
    output: str

    def run(self, worker: TaskWorker) -> None:
        order, shifts = len(self.first_contexts) + 1, list[int]()
        parts = [SmoothedPart(path, order, len(self.cuts) - 1) for path in self.smoothed]
        words = range(*self.cuts[self.segment : self.segment + 2])

        def batches(n: int) -> Iterator[tuple[Ints, int]]:
            for part, first in zip(parts, self.first_contexts[n - 2], strict=False):
                yield from ((each, first) for each in part.entries(n, self.segment))

        def arrays() -> Iterator[tuple[str, Array]]:
            for n, firsts in enumerate(self.first_contexts, 2):
                segment = estimation.pack(
                    functools.partial(batches, n), words, firsts[-1], self._zeros
                )
                if n < order:
                    # The n-grams that end a sentence are no contexts, and their weights stay 0.
                    backoffs, start = self._zeros(len(segment), np.float32), 0
                    for some in parts[self.segment].backoffs(n):
                        backoffs[start : (start := start + len(some))] = some
                    segment = dataclasses.replace(segment, backoffs=backoffs)
                if self.codebooks:
                    segment = quantised_segment(segment, *self.codebooks[n - 2])
                shifts.append(segment.shift)
                yield from segment_arrays(segment, f"{n}/").items()

        write_arrays(Path(self.output), arrays(), shifts)

    def _zeros(self, count: int, kind: type[np.generic]) -> Any:
        if 4 * count * np.dtype(kind).itemsize <= self.memory or not count:
            return np.zeros(count, kind)
        with tempfile.TemporaryFile(dir=Path(self.output).parent) as file:
            return np.memmap(file, kind, "w+", shape=count)
