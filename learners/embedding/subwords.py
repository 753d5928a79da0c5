"""Subwords are the character n-grams of a word between < and >, hashed into buckets.

A word's vector is the mean of its own row, if it has one, and of its subwords' (Bojanowski et al.,
2017). Only the buckets that some word of the vocabulary uses have a row, and the rest count as 0.
"""

from dataclasses import dataclass

import numpy as np

from chares.learners.data.model_file import StoredModel
from chares.learners.data.store import Array
from chares.native.arrays import Floats, Ints, Longs, Rows, offsets_of
from chares.native.embedding.subwords import add_chosen_rows, hash_subwords
from chares.native.lexicon import Keys

LONGEST_SUBWORD, MOST_BUCKETS = 64, 2**31 - 1


@dataclass(frozen=True)
class Hashing:
    shortest: int
    longest: int
    buckets: int

    def buckets_of(self, words: Keys) -> Rows:
        return hash_subwords(words, self.shortest, self.longest, self.buckets)

    @property
    def is_valid(self) -> bool:
        has_lengths = 0 <= self.shortest <= self.longest <= LONGEST_SUBWORD
        return has_lengths and 0 < self.buckets <= MOST_BUCKETS


@dataclass(frozen=True)
class Subwords:
    """Holds the trained vectors of the buckets."""

    hashing: Hashing
    used: Ints  # These buckets have the vectors, and are in ascending order.
    vectors: Floats

    def rows_of(self, buckets: Ints) -> Ints:
        """Returns each bucket's row, or -1."""
        if len(self.used) == self.hashing.buckets:
            return buckets
        rows = self.used.searchsorted(buckets).clip(max=len(self.used) - 1)
        return np.where(self.used[rows] == buckets, rows, -1).astype(np.int32)

    def add_to(self, sums: Floats, words: Keys) -> Longs:
        """Adds each word's subwords to its sum, and returns how many it has."""
        found = self.hashing.buckets_of(words)
        if len(self.used):
            add_chosen_rows(sums, Rows(found.offsets, self.rows_of(found.ids), None), self.vectors)
        return np.diff(found.offsets)

    def compose(self, own: Floats, words: Keys) -> None:
        """Turns the words' own rows into their vectors, in place."""
        own /= (self.add_to(own, words) + 1).astype(np.float32)[:, None]

    def of_unseen(self, words: Keys) -> Floats:
        sums = np.zeros((len(words), self.vectors.shape[1]), np.float32)
        sums /= np.maximum(self.add_to(sums, words), 1).astype(np.float32)[:, None]
        return sums

    def stored_form(self) -> tuple[dict[str, object], dict[str, Array]]:
        fields: dict[str, object] = {"subwords": list(vars(self.hashing).values())}
        return fields, {"subword_buckets": self.used, "subword_vectors": self.vectors}

    @staticmethod
    def held_by(stored: StoredModel, dimension: int, is_finite: bool) -> "Subwords | None":
        if "subwords" not in stored.fields:
            return None
        with stored.reading("subwords"):
            hashing = Hashing(*stored.items("subwords", int))
        stored.check(hashing.is_valid, "subwords")
        used = stored.places("subword_buckets", np.int32, None, hashing.buckets)
        stored.check((np.diff(used) > 0).all(), "subword_buckets")
        shape = len(used), dimension
        vectors = stored.array("subword_vectors", np.float32, *shape, is_finite=is_finite)
        return Subwords(hashing, used, vectors)


@dataclass(frozen=True)
class SubwordRows:
    """Says where the subwords of a vocabulary are in a table that is being trained.

    They come after the inputs and the outputs, in the order of the commonest words that have them,
    so that the rows most in use share pages.
    """

    hashing: Hashing
    used: Ints  # These buckets have rows, and are in ascending order.
    rows: Ints  # Each of those has this row.
    parts: Rows  # Each word's vector is the mean of these rows, of which its own is the first.

    @staticmethod
    def of(words: Keys, hashing: Hashing) -> "SubwordRows":
        found = hashing.buckets_of(words)
        used, firsts, places = np.unique(found.ids, return_index=True, return_inverse=True)
        rows = np.empty(len(used), np.int32)
        rows[np.argsort(firsts)] = 2 * len(words) + np.arange(len(used))
        ids = np.insert(rows[places], found.offsets[:-1], np.arange(len(words)))
        parts = Rows(offsets_of(np.diff(found.offsets) + 1), ids, None)
        return SubwordRows(hashing, used, rows, parts)

    def trained(self, table: Floats, dimension: int) -> Subwords:
        return Subwords(self.hashing, self.used, table[self.rows, :dimension])

    def start_from(self, table: Floats, known: Longs, earlier: Subwords | None) -> None:
        """Takes over any earlier subwords. The rows of the `known` words hold their vectors, and
        are changed so that those vectors are the means."""
        if earlier and earlier.hashing == self.hashing and len(earlier.used):
            found = earlier.rows_of(self.used)
            width = earlier.vectors.shape[1]
            table[self.rows[found >= 0], :width] = earlier.vectors[found[found >= 0]]
        wanted, parts = table[known], self.parts.take(known)
        sums = np.zeros_like(wanted)
        add_chosen_rows(sums, parts, table)
        table[known] += wanted * np.diff(parts.offsets).astype(np.float32)[:, None] - sums
