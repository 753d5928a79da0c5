"""Trained vectors. They never change, so any number of threads can use them."""

import dataclasses
import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from chares import InputError, temporary_directory
from chares.learners.data import model_file
from chares.learners.data.model_file import StoredModel, key_arrays
from chares.learners.data.outputs import checked_path
from chares.learners.data.source import TextSource
from chares.learners.embedding import fasttext_file, word2vec_file
from chares.learners.embedding.subwords import Subwords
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
        """Reads a file that `save` wrote, or one of word2vec's, GloVe's or fastText's.

        With `mmap`, the first kind is read only as it is used, and processes share its memory.
        """
        file = model_file.located(path)
        if file.is_file() and model_file.is_model(file):
            return Vectors.revive(model_file.read(file, mmap), mmap)
        if mmap and file.exists():
            raise InputError(f"{path} cannot be mapped; load it once, and save() it as a model")
        source = TextSource(str(file), encoding, errors=errors)
        with temporary_directory() as spool:
            unpacked, *others = source.binaries(spool).values()
            if not others and fasttext_file.is_model(unpacked):
                keys, array, counts, subwords = fasttext_file.read(source.path, unpacked)
                return vectors_of(keys, array, counts, None, subwords)
            words, array = word2vec_file.read(source, spool)
        return vectors_of(Keys.of(words), array, None, None)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Saves the vectors with their counts and output weights, so that training can go on."""
        stored, weights = self.to_stored(), {"inputs": self.input_weights}
        weights["outputs"] = self.output_weights
        arrays = {**stored.arrays, **{x: y for x, y in weights.items() if y is not None}}
        stored = dataclasses.replace(stored, arrays=arrays)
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
        if (row := self.word_rows.get(str(word))) is not None:
            vector: Floats = self.array[row]
        elif self.subwords:
            [vector] = self._of_unseen([str(word)])
        else:
            lower = str(word).lower()
            hint = f"; try {lower!r}" if lower in self.word_rows else ""
            raise KeyError(f"{word!r} has no vector{hint}")
        return vector

    def __repr__(self) -> str:
        more = ", with subwords" if self.subwords else ""
        return f"<{len(self):,} vectors of {self.dimension}{more}>"

    def similarity(self, a: Word, b: Word) -> float:
        """Returns the cosine similarity of two words."""
        first, second = _units(np.array([self[a], self[b]]))
        return float(first @ second)

    def nearest(self, to: Word | ArrayLike, count: int = 10) -> list[tuple[str, float]]:
        """Returns the words nearest to another word or to a vector, each with its cosine."""
        if isinstance(to, str | int | np.integer):
            return self._nearest(self[str(to)], [str(to)], count)
        target = np.asarray(to, np.float32)
        if target.shape != (self.dimension,):
            raise InputError(f"expected a word or {self.dimension} numbers, not {target.shape}")
        return self._nearest(target, [], count)

    def analogy(self, a: Word, b: Word, c: Word, count: int = 10) -> list[tuple[str, float]]:
        """Returns the best answers to: `a` is to `b` as `c` is to what?"""
        first, second, third = _units(np.array([self[a], self[b], self[c]]))
        return self._nearest(second - first + third, [a, b, c], count)

    def evaluate(self, test: _Benchmark[ScoreT]) -> ScoreT:
        """Scores them on `read.similarities(…)`, `analogies`, `node_labels` or `links`."""
        return test.evaluate(self)

    title = "the vectors"

    def trained(self) -> "Vectors":
        copy = model_in_use(self)
        return self if copy is None else copy

    def _hold(
        self,
        keys: Keys,
        array: Floats,
        counts: Longs | None,
        outputs: Floats | None,
        subwords: Subwords | None = None,
        inputs: Floats | None = None,
    ) -> None:
        array.flags.writeable = False
        self.array, self.counts, self.subwords = array, counts, subwords
        self.encoded_words, self.output_weights = keys, outputs
        self.input_weights = inputs  # If the vectors were smoothed, these are what was trained.

    def to_stored(self) -> StoredModel:
        counts = {} if self.counts is None else {"counts": self.counts}
        fields, subwords = self.subwords.stored_form() if self.subwords else ({}, {})
        arrays = key_arrays(self.encoded_words) | {"vectors": self.array} | counts | subwords
        return StoredModel(_KIND, fields, arrays)

    @staticmethod
    def revive(stored: StoredModel, mapped: bool = False) -> "Vectors":
        stored.expect(_KIND)
        keys, counts = stored.keys(), None
        array = stored.array("vectors", np.float32, len(keys), None, is_finite=not mapped)
        stored.check(array.size, "vectors")
        if "counts" in stored.arrays:
            counts = stored.array("counts", np.int64, len(keys))
        outputs, inputs = (
            stored.array(name, np.float32, *array.shape, is_finite=not mapped)
            if name in stored.arrays
            else None
            for name in ("outputs", "inputs")
        )
        subwords = Subwords.held_by(stored, array.shape[1], is_finite=not mapped)
        vectors = vectors_of(keys, array, counts, outputs, subwords, inputs)
        return model_file.keeping_provenance(vectors, stored)

    def fingerprint_parts(self) -> list[object]:
        subwords = self.subwords.stored_form() if self.subwords else ()
        return [self.encoded_words.offsets, self.encoded_words.data, self.array, *subwords]

    @functools.cached_property
    def word_rows(self) -> dict[str, int]:
        return dict(zip(self.words, range(len(self)), strict=True))

    @functools.cached_property
    def _lengths(self) -> Floats:
        lengths: Floats = np.sqrt(np.einsum("ij,ij->i", self.array, self.array)) + _TINY
        return lengths

    def unit_vectors(self, rows: Sequence[int] | NDArray[np.integer]) -> Floats:
        return _units(self.array[rows])

    def directions(self, words: Sequence[str]) -> Floats:
        """Returns the unit vectors of those words that have a vector, the unseen ones last."""
        rows = list(map(self.word_rows.get, words))
        found = self.array[[row for row in rows if row is not None]]
        if self.subwords and len(found) < len(words):
            unseen = [word for word, row in zip(words, rows, strict=True) if row is None]
            found = np.vstack([found, self._of_unseen(unseen)])
        return _units(found)

    def _of_unseen(self, words: list[str]) -> Floats:
        assert self.subwords is not None
        vectors = self.subwords.of_unseen(
            Keys.of([x.encode(errors="surrogatepass") for x in words])
        )
        vectors.flags.writeable = False
        return vectors

    def _nearest(self, target: Floats, asked: list[Word], count: int) -> list[tuple[str, float]]:
        left_out = [self.word_rows[str(word)] for word in asked if word in self]
        cosines = self.array @ (target / (np.linalg.norm(target) + _TINY)) / self._lengths
        cosines[left_out] = -np.inf
        count = max(min(count, len(self) - len(set(left_out))), 0)
        best = np.sort(np.argpartition(-cosines, count - 1)[:count])
        best = best[np.argsort(-cosines[best], kind="stable")]
        return [(self.words[row], float(cosines[row])) for row in best]


def _units(vectors: Floats) -> Floats:
    units: Floats = vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + _TINY)
    return units


def vectors_of(
    keys: Keys,
    array: Floats,
    counts: Longs | None,
    outputs: Floats | None,
    subwords: Subwords | None = None,
    inputs: Floats | None = None,
) -> Vectors:
    """Makes vectors of arrays that are known to be sound, without checking or copying them."""
    vectors = Vectors.__new__(Vectors)
    vectors._hold(keys, array, counts, outputs, subwords, inputs)
    return vectors
