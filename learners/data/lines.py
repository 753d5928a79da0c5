"""Lines of cells, from which a column can be taken."""

import operator

import numpy as np

from chares.learners.data.sentences import Coded
from chares.native.arrays import Longs
from chares.native.parse.words import LINE_END, split_words


class Listed:
    """A list for each line, which can be replaced."""

    def __init__(self, lines: list[bytes], separator: bytes | None) -> None:
        self.rows = [line.split(separator) for line in lines]
        self.sizes = np.fromiter(map(len, self.rows), np.int64, len(lines))

    def column(self, lines: Longs, position: int) -> Coded:
        chosen = map(self.rows.__getitem__, lines.tolist())
        return Coded.of(list(map(operator.itemgetter(position), chosen)))


class Spaced:
    """Parted by white space. It makes no object for a cell, and so is several times faster."""

    def __init__(self, text: bytes, filled: Longs, count: int) -> None:
        """Of its `count` lines, those that are not `filled` are blank."""
        self._words = split_words(text + b"\n")
        ends = np.flatnonzero(self._words.tokens == LINE_END)
        self.sizes, self._firsts = np.zeros((2, count), np.int64)
        self.sizes[filled] = np.diff(ends, prepend=-1) - 1
        self._firsts[filled] = ends - self.sizes[filled]

    def column(self, lines: Longs, position: int) -> Coded:
        """The values are in the order first met."""
        words, places = self._words.tokens[self._firsts[lines] + position], np.arange(len(lines))
        firsts = np.full(len(self._words.keys), len(lines))
        np.minimum.at(firsts, words, places)
        is_new = firsts[words] == places
        codes = (is_new.cumsum(dtype=np.int32) - 1)[firsts[words]]
        return Coded(codes, list(self._words.keys.take(words[is_new].astype(np.int64))))
