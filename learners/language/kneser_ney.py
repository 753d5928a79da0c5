"""Interpolated modified Kneser-Ney smoothing (Chen and Goodman, 1998).

N-grams are counted in parts, each for a range of last words. As the trie starts from the last word,
the parts lie end to end in it, and each part holds all the left extensions of its own n-grams.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from chares.learners.data.store import map_arrays, write_arrays
from chares.learners.engine.task_pool import FileTask, TaskWorker
from chares.learners.language.arpa import Level
from chares.learners.language.corpus import END, Corpus
from chares.native.arrays import Doubles, Longs

_PART_TOKENS, _MOST_PARTS = 1 << 17, 64
_USUAL_DISCOUNTS = np.array([0, 0.5, 1, 1.5])


def ranges(counts: Longs) -> list[tuple[int, int]]:
    """Cuts the vocabulary into ranges of words, with about as many tokens in each."""
    sums = np.cumsum(counts)
    parts = min(int(sums[-1]) // _PART_TOKENS + 1, _MOST_PARTS)
    cuts = sums.searchsorted(np.arange(1, parts) * sums[-1] / parts).tolist()
    return list(itertools.pairwise(sorted({0, *cuts, len(counts)})))


@dataclass(frozen=True)
class CountNgrams(FileTask):
    """Counts the n-grams whose last word is from `low` up to `high`."""

    corpus: str
    order: int
    low: int
    high: int
    output: str

    def run(self, worker: TaskWorker) -> None:
        """Below the highest order, an n-gram's count is the number of words that it is seen after,
        unless it starts a sentence."""
        corpus = Corpus.open(Path(self.corpus))
        tokens, size = corpus.tokens, len(corpus.counts)
        places = np.flatnonzero((tokens[1:] >= self.low) & (tokens[1:] < self.high)) + 1
        nodes = tokens[places].astype(np.int64) - self.low
        arrays = {
            "keys/1": np.arange(self.low, self.high),
            "counts/1": corpus.counts[self.low : self.high],
        }
        for n in range(2, self.order + 1):
            places = places - 1
            firsts = tokens[places]
            keys, nodes, counts = np.unique(
                nodes * size + firsts, return_inverse=True, return_counts=True
            )
            arrays[f"keys/{n}"], arrays[f"counts/{n}"] = keys, counts
            shorter = arrays[f"counts/{n - 1}"]
            extensions = np.bincount(keys // size, minlength=len(shorter))
            arrays[f"counts/{n - 1}"] = np.where(extensions, extensions, shorter)
            places, nodes = places[firsts != END], nodes[firsts != END]
        write_arrays(Path(self.output), arrays)


def smooth(paths: Sequence[Path], order: int, size: int) -> tuple[list[Level], list[int]]:
    """Returns the model's levels, and the orders whose counts were too few to give discounts."""
    parts = [map_arrays(path)[0] for path in paths]
    levels, scarce = list[Level](), list[int]()
    probs, contexts = np.array([1 / size]), np.zeros(size, np.int64)
    for n in range(1, order + 1):
        counts = np.concatenate([part[f"counts/{n}"] for part in parts])
        keys = _joined_keys(parts, n, size)
        shorter, firsts = np.divmod(keys, size)
        if n == 2:
            contexts = firsts
        elif n > 2:
            contexts = levels[-1].keys.searchsorted(contexts[shorter] * size + firsts)
        if (discounts := _discounts(counts)) is None:
            discounts = _USUAL_DISCOUNTS
            scarce.append(n)
        taken = discounts[np.minimum(counts, 3)]
        totals = np.bincount(contexts, counts, len(probs))
        spare = np.ones(len(probs))
        np.divide(np.bincount(contexts, taken, len(probs)), totals, spare, where=totals > 0)
        probs = (counts - taken) / totals[contexts] + spare[contexts] * probs[shorter]
        if levels:
            levels[-1] = Level(levels[-1].keys, levels[-1].logs, np.log10(spare).astype(np.float32))
        levels.append(Level(keys, np.log10(probs).astype(np.float32), np.zeros(0, np.float32)))
    return levels, scarce


def _joined_keys(parts: Sequence[dict[str, Longs]], order: int, size: int) -> Longs:
    below = [len(part.get(f"keys/{order - 1}", ())) for part in parts]
    starts = itertools.accumulate(below, initial=0)
    return np.concatenate(
        [x[f"keys/{order}"] + at * size for x, at in zip(parts, starts, strict=False)]
    )


def _discounts(counts: Longs) -> Doubles | None:
    """Returns the discounts for the counts 0, 1, 2, and 3 or more, if they can be estimated."""
    seen = np.bincount(np.minimum(counts, 5), minlength=6)[1:5]
    if not seen.all():
        return None
    steps = np.arange(1, 4)
    discounts = steps - (steps + 1) * seen[0] / (seen[0] + 2 * seen[1]) * seen[1:] / seen[:3]
    return np.append(0, discounts) if (discounts > 0).all() else None
