"""Joins the pairs of words that are frequent phrases, as `new_york` (Mikolov et al., 2013).

A pair's score is (its count - 5) x (the words of the text) / (the product of its words' counts).
"""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from chares.learners.data.span import Span
from chares.learners.data.store import replacing
from chares.learners.data.text import WORD, words_of
from chares.native.arrays import Longs
from chares.native.lexicon import Keys, merge
from chares.native.parse import LINE_END, Words

USUAL_THRESHOLD = 100.0
_DISCOUNT, _PIECE_BYTES = 5, 1 << 24


def join_phrases(path: Path, name: str, threshold: float) -> None:
    """Rewrites a text with the pairs joined that score above the threshold."""
    pieces = list(Span(name, str(path), 0, path.stat().st_size).cut(_PIECE_BYTES, WORD))
    keys, counts = Keys.of([]), np.zeros(0, np.int64)
    for words in map(words_of, pieces):
        keys, counts = merge(keys, counts, words.keys, words.counts)
    # Only a word that is seen more often than the discount can be in a phrase.
    total, frequent = counts.sum(), np.flatnonzero(counts > _DISCOUNT)
    keys, counts = keys.take(frequent), counts[frequent]
    pairs, seen = np.zeros(0, np.int64), np.zeros(0, np.int64)
    for words in map(words_of, pieces):
        found = _pairs_in(words, keys)
        found, times = np.unique(found[found >= 0], return_counts=True)
        pairs, places = np.unique(np.append(pairs, found), return_inverse=True)
        seen = np.bincount(places, np.append(seen, times)).astype(np.int64)
    firsts, seconds = np.divmod(pairs, len(keys) or 1)
    phrases = pairs[
        (seen - _DISCOUNT) * float(total) / counts[firsts] / counts[seconds] > threshold
    ]
    with replacing(path) as draft, draft.open("wb") as file:
        for piece in pieces:
            words = words_of(piece)
            file.write(_joined(words, np.isin(_pairs_in(words, keys), phrases)))


def _pairs_in(words: Words, keys: Keys) -> Longs:
    """Returns a number for the pair that each token starts, or -1 if it cannot be a phrase."""
    numbers = np.append(keys.match(words.keys), -1).astype(np.int64)[words.tokens]
    following = np.append(numbers[1:], -1)[: len(numbers)]
    return np.where((numbers < 0) | (following < 0), -1, numbers * len(keys) + following)


def _joined(words: Words, starts_phrase: NDArray[np.bool_]) -> memoryview:
    """Of phrases that overlap, it joins the first, and then the third."""
    places = np.arange(len(starts_phrase))
    run_starts = np.maximum.accumulate(np.where(starts_phrase, 0, places + 1))
    is_joined = starts_phrase & ((places - run_starts) % 2 == 0)
    forms = Keys.of([*(word + end for word in words.keys for end in (b" ", b"_")), b"\n"])
    chosen = np.where(words.tokens == LINE_END, len(forms) - 1, 2 * words.tokens + is_joined)
    return forms.take(chosen).data.data
