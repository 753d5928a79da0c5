"""Quantises the values of n-grams to 8 bits, with a codebook for each order and kind of value."""

import dataclasses
from collections.abc import Iterable

import numpy as np

from chares.native.arrays import Floats
from chares.native.ngram import CODES, Level, Segment, quantise

_STRIDE, _FEWEST, _STEPS = 127, 1024, 30
_DEEPEST = -12.0  # Below this there is little but the log of zero, so no codes are spread there.


def sample_of(values: Floats) -> Floats:
    """Returns some of the values for `codebook_for`, which include the extremes."""
    if len(values) <= _FEWEST:
        return values.copy()
    return np.append(values[::_STRIDE], [np.fmin.reduce(values), np.fmax.reduce(values)])


def codebook_for(samples: Iterable[Floats]) -> Floats:
    """Fits a codebook by Lloyd's algorithm. It has an exact 0, and ends with NaN.

    Half of the codes start at quantiles, and half evenly spread. The rare values at the ends are
    those of the commonest n-grams, so they must not be left to share a code.
    """
    values = np.concatenate([np.zeros(1), *samples])
    values = np.sort(values[~np.isnan(values)])
    centres, room = np.unique(values), CODES - 2
    if len(centres) > room:
        even = np.linspace(max(values[0], _DEEPEST), values[-1], room // 2)
        centres = np.union1d(even, np.quantile(centres, np.linspace(0, 1, room // 2)))
        sums = np.append(0, np.cumsum(values))
        for _ in range(_STEPS):
            edges = values.searchsorted((centres[1:] + centres[:-1]) / 2)
            counts = np.diff(ends := np.concatenate([[0], edges, [len(values)]]))
            centres = np.where(counts, np.diff(sums[ends]) / np.maximum(counts, 1), centres)
    centres = np.union1d(centres, [0])
    padded = np.pad(centres, (0, CODES - 1 - len(centres)), "edge")
    return np.append(padded, np.nan).astype(np.float32)


def quantised_segment(segment: Segment, log_codebook: Floats, backoff_codebook: Floats) -> Segment:
    logs = quantise(np.asarray(segment.logs, np.float32), log_codebook)
    backoffs = quantise(np.asarray(segment.backoffs, np.float32), backoff_codebook)
    return dataclasses.replace(segment, logs=logs, backoffs=backoffs)


def quantised_level(level: Level) -> Level:
    if level.log_codebook is not None:
        return level
    logs, backoffs = (
        codebook_for(sample_of(getattr(each, name)) for each in level.segments)
        for name in ("logs", "backoffs")
    )
    return Level(
        [quantised_segment(each, logs, backoffs) for each in level.segments], logs, backoffs
    )
