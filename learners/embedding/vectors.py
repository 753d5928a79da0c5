"""Trained vectors. They never change, so any number of threads can use them."""

import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from chares import InputError
from chares.learners.data import model_file
from chares.learners.data.model_file import StoredModel, key_arrays
from chares.learners.data.outputs import checked_path
from chares.learners.data.source import TextSource
from chares.learners.embedding import word2vec_file
from chares.learners.features.upstream import Upstream, model_in_use
from chares.native.arrays import Floats, Longs
from chares.native.lexicon import Keys

_KIND = "set of vectors"
_TINY = np.float32(1e-30)

Word = str | int
ScoreT = TypeVar("ScoreT", covariant=True)


class _Benchmark(Protocol[ScoreT]):
    def evaluate(self, vectors: "Vectors") -> ScoreT: ...


class Vectors(Upstream):
    """Holds a vector for each word or node. `words[i]` has `array[i]`, and `counts[i]` uses."""

    def __init__(self, words: Iterable[Word], array: ArrayLike) -> None:
        names, table = [str(word) for word in words], np.array(array, np.float32)
        if table.ndim != 2 or len(table) != len(names) or not table.size:
            raise InputError(f"{len(names)} words need an array with a row each, not {table.shape}")
        if len(set(names)) < len(names) or not np.isfinite(table).all():
            raise InputError("the words must all differ, and the numbers must be finite")
        self._hold(Keys.of([name.encode() for name in names]), table, None, None)

    @staticmethod
    def load(
        path: str | os.PathLike[str],
        *,
        mmap: bool = False,
        encoding: str | None = None,
        errors: str | None = None,
    ) -> "Vectors":
        """Reads a file that `save` wrote, or one in word2vec's text or binary format, or GloVe's.

        With `mmap`, the first kind is read only as it is used, and processes share its memory.
        """
        file = model_file.located(path)
        if file.is_file() and model_file.is_model(file):
            return Vectors.revive(model_file.read(file, mmap), mmap)
        if mmap and file.exists():
            raise InputError(f"{path} cannot be mapped; load it once, and save() it as a model")
        words, array = word2vec_file.read(TextSource(str(file), encoding, errors=errors))
        return vectors_of(Keys.of(words), array, None, None)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Saves the vectors with their counts and output weights, so that training can go on."""
        outputs = {} if self.output_weights is None else {"outputs": self.output_weights}
        stored = StoredModel(_KIND, {}, {**self.to_stored().arrays, **outputs})
        model_file.save(self, stored, checked_path(self, path))

    def save_word2vec(self, path: str | os.PathLike[str], *, binary: bool = False) -> None:
        word2vec_file.write(checked_path(self, path), list(self.encoded_words), self.array, binary)

    @functools.cached_property
    def words(self) -> list[str]:
        return [key.decode(errors="replace") for key in self.encoded_words]

    @property
    def dimension(self) -> int:
        return int(self.array.shape[1])

    def __len__(self) -> int:
        return len(self.array)

    def __iter__(self) -> Iterator[str]:
        return iter(self.words)

    def __contains__(self, word: object) -> bool:
        return str(word) in self.word_rows

    def __getitem__(self, word: Word) -> Floats:
        """Returns a word's vector. A number stands for its digits, as the name of a node."""
        vector: Floats = self.array[self._row(word)]
        return vector

    def __repr__(self) -> str:
        return f"<{len(self):,} vectors of {self.dimension}>"

    def similarity(self, a: Word, b: Word) -> float:
        """Returns the cosine similarity of two words."""
        first, second = self.unit_vectors([self._row(a), self._row(b)])
        return float(first @ second)

    def nearest(self, to: Word | ArrayLike, count: int = 10) -> list[tuple[str, float]]:
        """Returns the words nearest to another word or to a vector, each with its cosine."""
        if isinstance(to, str | int | np.integer):
            row = self._row(str(to))
            return self._nearest(self.array[row], [row], count)
        target = np.asarray(to, np.float32)
        if target.shape != (self.dimension,):
            raise InputError(f"expected a word or {self.dimension} numbers, not {target.shape}")
        return self._nearest(target, [], count)

    def analogy(self, a: Word, b: Word, c: Word, count: int = 10) -> list[tuple[str, float]]:
        """Returns the best answers to: `a` is to `b` as `c` is to what?"""
        rows = [self._row(word) for word in (a, b, c)]
        first, second, third = self.unit_vectors(rows)
        return self._nearest(second - first + third, rows, count)

    def evaluate(self, test: _Benchmark[ScoreT]) -> ScoreT:
        """Scores them on `read.similarities(…)`, `analogies`, `node_labels` or `links`."""
        return test.evaluate(self)

    title = "the vectors"

    def trained(self) -> "Vectors":
        copy = model_in_use(self)
        return self if copy is None else copy

    def _hold(
        self, keys: Keys, array: Floats, counts: Longs | None, outputs: Floats | None
    ) -> None:
        array.flags.writeable = False
        self.array, self.counts = array, counts
        self.encoded_words, self.output_weights = keys, outputs

    def to_stored(self) -> StoredModel:
        counts = {} if self.counts is None else {"counts": self.counts}
        return StoredModel(
            _KIND, {}, key_arrays(self.encoded_words) | {"vectors": self.array} | counts
        )

    @staticmethod
    def revive(stored: StoredModel, mapped: bool = False) -> "Vectors":
        stored.expect(_KIND)
        keys, counts, outputs = stored.keys(), None, None
        array = stored.array("vectors", np.float32, len(keys), None, is_finite=not mapped)
        stored.check(array.size, "vectors")
        if "counts" in stored.arrays:
            counts = stored.array("counts", np.int64, len(keys))
        if "outputs" in stored.arrays:
            outputs = stored.array("outputs", np.float32, *array.shape, is_finite=not mapped)
        return model_file.keeping_provenance(vectors_of(keys, array, counts, outputs), stored)

    def fingerprint_parts(self) -> list[object]:
        return [self.encoded_words.offsets, self.encoded_words.data, self.array]

    @functools.cached_property
    def word_rows(self) -> dict[str, int]:
        return dict(zip(self.words, range(len(self)), strict=True))

    @functools.cached_property
    def _lengths(self) -> Floats:
        lengths: Floats = np.sqrt(np.einsum("ij,ij->i", self.array, self.array)) + _TINY
        return lengths

    def _row(self, word: Word) -> int:
        if (row := self.word_rows.get(str(word))) is None:
            lower = str(word).lower()
            hint = f"; try {lower!r}" if lower in self.word_rows else ""
            raise KeyError(f"{word!r} has no vector{hint}")
        return row

    def unit_vectors(self, rows: Sequence[int] | NDArray[np.integer]) -> Floats:
        chosen = self.array[rows]
        units: Floats = chosen / (np.linalg.norm(chosen, axis=-1, keepdims=True) + _TINY)
        return units

    def _nearest(self, target: Floats, left_out: list[int], count: int) -> list[tuple[str, float]]:
        cosines = self.array @ (target / (np.linalg.norm(target) + _TINY)) / self._lengths
        cosines[left_out] = -np.inf
        count = max(min(count, len(self) - len(set(left_out))), 0)
        best = np.sort(np.argpartition(-cosines, count - 1)[:count])
        best = best[np.argsort(-cosines[best], kind="stable")]
        return [(self.words[row], float(cosines[row])) for row in best]


def vectors_of(keys: Keys, array: Floats, counts: Longs | None, outputs: Floats | None) -> Vectors:
    """Makes vectors of arrays that are known to be sound, without checking or copying them."""
    vectors = Vectors.__new__(Vectors)
    vectors._hold(keys, array, counts, outputs)
    return vectors
