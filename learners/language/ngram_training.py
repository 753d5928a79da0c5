"""The stage that trains an n-gram model. kneser_ney.py has the tasks that it hands out."""

import itertools
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import chares
from chares import InputError
from chares.learners import console
from chares.learners.data.store import map_arrays, unwritten, write_arrays
from chares.learners.engine.stages import Build, Stage
from chares.learners.engine.task_pool import Task, TaskPool, TaskWorker
from chares.learners.language.corpus import UNKNOWN, Corpus
from chares.learners.language.kneser_ney import (
    CountNgrams,
    PackNgrams,
    SmoothedPart,
    SmoothNgrams,
)
from chares.learners.language.ngram_learner import LEAST_RANK_BYTES, KneserNey, bytes_of
from chares.learners.language.ngram_tables import segment_cuts, stored_form
from chares.learners.language.quantising import codebook_for
from chares.native.arrays import Doubles, Floats, Longs, offsets_of
from chares.native.ngram import CODES, Level, Segment, Tables

_USUAL_DISCOUNTS = np.array([0, 0.5, 1, 1.5])
# A rank takes about this much besides its buffers, and this much more for each word.
_RANK_BYTES, _WORD_BYTES, _LEAST_BUFFER_BYTES = 128 << 20, 48, 16 << 20
_BUFFER_SHARE = 0.7  # The rest is for the freed memory that a process does not give back.


async def train_ngrams(
    learner: KneserNey, corpus: Path, model: Path, build: Build, stage: Stage
) -> object:
    """Writes the model, and returns the fields of its report."""
    estimation = _Estimation(learner, corpus, stage)
    if any(unwritten([estimation.summary, model])):
        await estimation.run(build.pool, model)
    sizes = map_arrays(estimation.summary)[0]["sizes"].tolist()
    _remove([*estimation.packed, estimation.unigrams])
    ngrams = f"{sum(sizes):,} n-grams up to order {learner.order}"
    return estimation.corpus.report_fields(ngrams, words=sizes[0])


class _Estimation:
    """Each step leaves files, and deletes those of the step before once it has all its own."""

    def __init__(self, learner: KneserNey, corpus: Path, stage: Stage) -> None:
        self.corpus, self._corpus_path = Corpus.open(corpus), str(corpus)
        self._learner, self._order, self._stage = learner, learner.order, stage
        counts = self.corpus.counts
        # The words are in the order of their counts, so those that pruning leaves come first.
        self._kept = UNKNOWN + 1 + int((counts[UNKNOWN + 1 :] > learner.thresholds[0]).sum())
        cuts = np.union1d(segment_cuts(counts), [self._kept]).tolist()
        self._cuts: list[int] = cuts[: cuts.index(self._kept) + 1]
        self._ranges = list(itertools.pairwise(cuts)) if self._order > 1 else []
        self._counted = self._files("counted", len(self._ranges))
        self._smoothed = self._files("smoothed", len(self._cuts) - 1)[: len(self._ranges)]
        self.packed = self._files("packed", len(self._smoothed))
        self.unigrams, self.summary = stage.folder / "unigrams", stage.folder / "summary"

    def _files(self, name: str, count: int) -> list[str]:
        return [str(self._stage.folder / f"{name}-{at}") for at in range(count)]

    async def run(self, pool: TaskPool, model: Path) -> None:
        memory = await self._buffer_bytes(pool)
        if any(unwritten([self.summary, *self.packed])):
            if any(unwritten([self.unigrams])):
                await self._count(pool, memory)
            await self._smooth(pool)
            _remove(self._counted)
            await self._pack(pool, memory)
        _remove(self._smoothed)
        stored_form(self._tables()).save(model)

    async def _buffer_bytes(self, pool: TaskPool) -> int:
        """Shares each host's limit among its ranks, and returns the least that is left to one."""
        limits = await pool.on_every_rank(_AskLimit(self._learner.memory))
        ranks = Counter(host for host, _ in limits)
        share, sharing = min((limit // ranks[host], ranks[host]) for host, limit in limits)
        if share < LEAST_RANK_BYTES and self._learner.memory != KneserNey.memory:
            raise InputError(
                f"a memory limit of {self._learner.memory} is too little for {sharing} ranks on a "
                f"host, which need {LEAST_RANK_BYTES >> 20}M each; raise it, or use fewer ranks"
            )
        spare = share - _RANK_BYTES - _WORD_BYTES * len(self.corpus.counts)
        return max(int(_BUFFER_SHARE * spare), _LEAST_BUFFER_BYTES)

    async def _count(self, pool: TaskPool, memory: int) -> None:
        """Counts the n-grams, and finds the discounts and the unigrams' probabilities."""
        tasks = [
            CountNgrams(self._corpus_path, self._order, words, memory, output)
            for words, output in zip(self._ranges, self._counted, strict=True)
        ]
        await pool.write_missing(tasks, "count n-grams")
        histogram = np.zeros((self._order + 1, 6), np.int64)
        counts = np.zeros_like(self.corpus.counts) if tasks else self.corpus.counts
        for arrays, _ in map(map_arrays, map(Path, self._counted)):
            histogram += arrays["histogram"].reshape(histogram.shape)
            words, extensions = arrays["followers"].reshape(2, -1)
            counts[words] += extensions
        histogram[1] = np.bincount(np.minimum(counts, 5), minlength=6)
        estimates = list(map(_discounts, histogram[1:]))
        if scarce := ", ".join(str(n) for n, x in enumerate(estimates, 1) if x is None):
            reason = f"too few rare n-grams of order {scarce} to fit their discounts"
            console.note(f"{self._stage.series}: {reason}")
        discounts = np.array([_USUAL_DISCOUNTS if each is None else each for each in estimates])
        own = counts - discounts[0][np.minimum(counts, 3)]
        own[self._kept :] = 0
        probabilities = (own + (counts.sum() - own.sum()) / self._kept) / counts.sum()
        arrays = {"probabilities": probabilities.astype(np.float32), "discounts": discounts}
        write_arrays(self.unigrams, arrays)

    async def _smooth(self, pool: TaskPool) -> None:
        thresholds = self._learner.thresholds
        tasks = [
            SmoothNgrams(counted, str(self.unigrams), words, thresholds, self._cuts, output)
            for counted, words, output in zip(
                self._counted, self._ranges, self._smoothed, strict=False
            )
        ]
        await pool.write_missing(tasks, "smooth")

    async def _pack(self, pool: TaskPool, memory: int) -> None:
        """Numbers the contexts of all the parts, and has the segments packed."""
        parts = [SmoothedPart(each, self._order, len(self._cuts) - 1) for each in self._smoothed]
        sizes, first_contexts = [self._kept], [self._cuts]
        for of_order in zip(*(part.sizes() for part in parts), strict=True):
            entries, contexts = np.hsplit(np.array(of_order), [-1])
            sizes.append(int(entries.sum()))
            # The n-grams that end a sentence come first, and are no contexts.
            first_contexts.append((entries[:, 0].sum() + offsets_of(contexts[:, 0])).tolist())
        orders = range(2, self._order + 1) if self._learner.quantise else ()
        codebooks = [
            [codebook_for(x.arrays[f"{kind}/{n}"] for x in parts) for kind in ("logs", "backoffs")]
            for n in orders
        ]
        backoffs = [x.arrays["word_backoffs"] for x in parts] or np.zeros(self._kept, np.float32)
        summary = {"sizes": np.array(sizes), "codebooks": np.array(codebooks, np.float32)}
        if any(unwritten([self.summary])):
            write_arrays(self.summary, summary | {"backoffs": backoffs})
        del parts, backoffs
        given = first_contexts[:-1], codebooks or None, memory
        tasks = [
            PackNgrams(self._smoothed, self._cuts, at, *given, output)
            for at, output in enumerate(self.packed)
        ]
        await pool.write_missing(tasks, "pack")

    def _tables(self) -> Tables:
        """Returns the model, whose arrays are mapped from the files."""
        summary, parts = map_arrays(self.summary)[0], [map_arrays(Path(x)) for x in self.packed]
        codebooks: Floats = summary["codebooks"].reshape(-1, 2, CODES)
        levels = []
        for n in range(2, self._order + 1):
            names = [f"{n}/{name}" for name in ("buckets", "remainders", "logs", "backoffs")]
            segments = [Segment(shifts[n - 2], *(x[y] for y in names)) for x, shifts in parts]
            levels.append(Level(segments, *codebooks[n - 2] if len(codebooks) else ()))
        logs = np.log10(
            map_arrays(self.unigrams)[0]["probabilities"][: self._kept], dtype=np.float64
        )
        words, cuts = self.corpus.keys.between(0, self._kept), np.array(self._cuts)
        unigrams = logs.astype(np.float32), summary["backoffs"]
        return Tables(words, self.corpus.is_open, *unigrams, cuts, levels, has_suffixes=True)


@dataclass(frozen=True)
class _AskLimit(Task[tuple[int, int]]):
    """Returns a rank's host, and the memory limit there."""

    memory: int | str

    def run(self, worker: TaskWorker) -> tuple[int, int]:
        return chares.host_index(), bytes_of(self.memory)


def _discounts(histogram: Longs) -> Doubles | None:
    """Returns the discounts for the counts 0, 1, 2, and 3 or more, if they can be estimated."""
    if not (seen := histogram[1:5]).all():
        return None
    steps = np.arange(1, 4)
    discounts = steps - (steps + 1) * seen[0] / (seen[0] + 2 * seen[1]) * seen[1:] / seen[:3]
    return np.append(0, discounts) if (discounts > 0).all() else None


def _remove(paths: Iterable[str | Path]) -> None:
    for path in paths:
        Path(path).unlink(missing_ok=True)
