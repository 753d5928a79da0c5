"""The words that get vectors, and the row of each."""

from collections.abc import Sequence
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
from chares.learners.engine.counting import Counted
from chares.native.arrays import Ints, Longs
from chares.native.lexicon import Keys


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
