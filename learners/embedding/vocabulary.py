"""The words that get vectors, and the row of each."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from chares import InputError
from chares.learners.data import lexicon
from chares.learners.data.span import Span
from chares.learners.data.store import map_arrays, write_arrays, writing
from chares.learners.embedding.corpus import END_WORD
from chares.learners.embedding.vectors import Vectors
from chares.native.arrays import Ints, Longs
from chares.native.lexicon import Keys, merge

Counted = tuple[Keys, Longs]  # sorted


@dataclass(frozen=True)
class Vocabulary:
    keys: Keys  # sorted
    rows: Ints  # for each key
    counts: Longs  # for each row, in this corpus

    @staticmethod
    def of(keys: Keys, counts: Longs) -> "Vocabulary":
        """Commonest first, so that the rows most in use share pages."""
        order = np.argsort(-counts, kind="stable")
        return Vocabulary(keys, np.argsort(order).astype(np.int32), counts[order])

    @property
    def words(self) -> Keys:
        return self.keys.take(np.argsort(self.rows))

    def write(self, path: Path) -> None:
        keys: dict[str, Any] = {"offsets": self.keys.offsets, "bytes": self.keys.data}
        write_arrays(path, keys | {"numbers": self.rows, "counts": self.counts})

    @staticmethod
    def open(path: Path) -> "Vocabulary":
        arrays, _ = map_arrays(path)
        return Vocabulary(lexicon.open_keys(path), arrays["numbers"], arrays["counts"])


def sorted_keys(vectors: Vectors | None) -> Keys:
    return Keys.of(sorted(vectors._keys) if vectors else [])


def choose(
    parts: Iterable[Counted], least: int, most: int | None, known: Keys, never: bytes = b""
) -> Counted:
    """The `known` words, and the commonest others that are counted `least` times, up to `most` in
    all. The parts come in order, and only one is held at a time."""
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


def read_counts(spans: Sequence[Span]) -> Counted:
    """word2vec.c's vocabulary file, with a word and its count on each line."""
    counts: dict[bytes, int] = {}
    for span in spans:
        for line, text in span.lines():
            if len(cells := text.split()) != 2 or not cells[1].isdigit() or len(cells[1]) > 15:
                raise InputError(f"{span.place(line)}: expected a word and its count")
            counts[cells[0]] = counts.get(cells[0], 0) + int(cells[1])
    words = sorted(counts)
    return Keys.of(words), np.array([counts[word] for word in words], np.int64)


def write_counts(path: Path, vocabulary: Vocabulary, lines: int) -> None:
    """word2vec.c takes the first entry for the end of a line."""
    with writing(path) as file:
        entries = zip(vocabulary.words, vocabulary.counts.tolist(), strict=True)
        file.writelines(b"%s %d\n" % entry for entry in [(END_WORD, lines), *entries])
