"""Divides the vocabulary into the classes of a network's output layer."""

import itertools
import math
from collections.abc import Generator

import numpy as np

from chares.learners.language.corpus import Corpus
from chares.learners.language.learners import RNNLM
from chares.native.arrays import Ints, Longs
from chares.native.language.exchange import WordExchange

_PASSES = 3
_STRETCHES, _STRETCH_TOKENS = 1 << 10, 1 << 13  # A longer text is clustered by such a sample.
_SIZE_PENALTY = 1e-4  # At this price in nats a token, a class may have one more word.
_WORK_A_CALL = 1 << 22  # This many tokens times classes take some tens of milliseconds.
_MOST_CLUSTERS = 2048  # The algorithm's time and memory grow with the square of their number.


def class_count(learner: RNNLM, words: int) -> int:
    """Beside a gated layer, more classes cost little, and they predict better."""
    usual = round(math.sqrt(words))
    if learner.is_gated:
        usual = min(2 * usual, max(usual, _MOST_CLUSTERS))
    return min(learner.classes or usual, words)


def frequency_classes(learner: RNNLM, counts: Longs) -> Ints:
    """Returns where each class starts, so that all have equal shares of counts ** binning."""
    words = len(counts)
    classes = class_count(learner, words)
    # By plain frequency, the last classes of a large vocabulary would be too large to be quick.
    usual = min(max(1 - 0.5 * math.log10(words / 10_000), 0.5), 1)
    sums = np.cumsum(counts ** float(usual if learner.binning is None else learner.binning))
    ends = sums.searchsorted(np.arange(classes) * sums[-1] / classes) + 1
    ends[0] = 0
    # Every class gets at least one word.
    steps = np.arange(classes)
    starts = np.minimum(np.maximum.accumulate(ends - steps), words - classes) + steps
    return np.append(starts, [words]).astype(np.int32)


def clustered_classes(learner: RNNLM, corpus: Corpus) -> Generator[None, None, Ints]:
    """Returns the class of each word. Those of a class tend to have the same neighbours."""
    words, tokens = len(corpus.counts), corpus.tokens[1:]
    classes = class_count(learner, words)
    if learner.binning is not None or classes > _MOST_CLUSTERS:
        sizes = np.diff(frequency_classes(learner, corpus.counts))
        return np.repeat(np.arange(classes, dtype=np.int32), sizes)
    if len(tokens) > _STRETCHES * _STRETCH_TOKENS:
        tokens = np.concatenate([x[:_STRETCH_TOKENS] for x in np.array_split(tokens, _STRETCHES)])
    exchange = WordExchange(tokens, words, classes, _SIZE_PENALTY)
    # A word costs a pass over the classes for each class that is among its neighbours.
    work = np.cumsum((np.minimum(exchange.counts, classes) + 4) * classes) // _WORK_A_CALL
    cuts = [0, *np.flatnonzero(np.diff(work)) + 1, words]
    for _ in range(_PASSES):
        for first, stop in itertools.pairwise(cuts):
            exchange.move(first, stop)
            yield
    return exchange.class_of
