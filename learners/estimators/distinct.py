"""Merges a matrix's equal examples, and puts them in an order that their contents decide.

So the model does not depend on the order of the rows, and a weight of 2 is the same as a row given
twice, to the last bit.
"""

import numpy as np
from numpy.typing import NDArray

from chares.native.arrays import Doubles, Longs, Rows

_NONZEROS_AT_ONCE = 1 << 22


def distinct(rows: Rows, labels: Doubles, weights: Doubles) -> tuple[Longs, Doubles]:
    """One row for each example that has any weight, and the sum of its copies' weights."""
    kept = np.flatnonzero(weights)
    prints = (_fingerprints(rows) + _mixed(~(labels + 0.0).view(np.uint64)))[kept]
    _, firsts, copies = np.unique(prints, return_index=True, return_inverse=True)
    return kept[firsts], np.bincount(copies, weights[kept]).astype(np.float64)


def _fingerprints(rows: Rows) -> NDArray[np.uint64]:
    """64 bits a row: among a hundred million, two unequal ones match once in 4,000 data sets."""
    assert rows.values is not None
    totals, carried = np.zeros(len(rows.offsets), np.uint64), np.zeros(1, np.uint64)
    for start in range(0, len(rows.ids), _NONZEROS_AT_ONCE):
        part = slice(start, start + _NONZEROS_AT_ONCE)
        entries = rows.ids[part].astype(np.uint64) << 32 | rows.values[part].view(np.uint32)
        sums = _mixed(entries).cumsum() + carried
        ending = slice(*rows.offsets.searchsorted([start, start + len(sums)], side="right"))
        totals[ending], carried = sums[rows.offsets[ending] - start - 1], sums[-1:]
    return np.diff(totals)


def _mixed(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    for multiplier in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        bits = (bits ^ bits >> 32) * np.uint64(multiplier)
    bits ^= bits >> 32
    return bits
