"""Takes sentences of words to a model's rows and tags, where all its features are built in."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from chares.native._kernels import ffi, lib
from chares.native.arrays import Floats, Hashes, Longs, Rows, pointer
from chares.native.dispatch import kernels
from chares.native.lexicon import Keys
from chares.native.online.decoder import Decoder, SearchBuffers
from chares.native.online.table import WeightTable
from chares.native.tagging import AFTER, BEFORE, HashTable, Templates
from chares.native.tagging.phrases import PhraseTable
from chares.native.tagging.spelling import ALPHABET, Spelling

_MOST_NONZEROS = 1 << 30
_SHORT_TOKENS, _SHORT_NONZEROS = 256, 1 << 16


class WordAtom(NamedTuple):
    """Gives a column's spelling, or else that spelling's vector, or else the column's phrases."""

    column: int
    spelling: Spelling = Spelling("itself")
    vectors: tuple[Keys, Floats] | None = None
    phrases: PhraseTable | None = None
    names: Sequence[str] = ()  # They name a vector's axes, or each list's roles.


class WordModel:
    """Joins a model to its features. Any number of threads can use one.

    A text has every token's word in the first column, and then in the next, with zeros between.
    """

    def __init__(
        self,
        atoms: list[WordAtom],
        templates: Templates,
        ids: HashTable,
        search: tuple[Decoder, WeightTable],
    ) -> None:
        self._search, self._spare = search, list[_ShortSentence]()
        self._kept: list[object] = [atoms, templates, ids]  # The structs point into these.
        self._is_real = any(each.vectors for each in atoms)
        self._usual_size = 2 * len(templates.names) + sum(len(x.names) for x in atoms if x.vectors)
        self._atoms = ffi.new("WordAtom[]", list(map(self._atom_as_c, atoms)))
        sizes = len(atoms), 1 + max((each.column for each in atoms), default=-1)
        edges = _hashes_of([BEFORE, AFTER]).tolist()
        rest = templates.c, templates.c_names[0], ids.buckets, ids.bits
        self._c = ffi.new("WordModel *", (ALPHABET, self._atoms, *sizes, edges, *rest))

    def rows(self, text: bytes, starts: Longs) -> Rows | None:
        """Returns None if the words, or their many features, need the general path."""
        offsets, room = np.empty(starts[-1] + 1, np.int64), int(starts[-1] + 1) * self._usual_size
        while room < _MOST_NONZEROS:
            ids = np.empty(room, np.int32)
            values = np.empty(room, np.float32) if self._is_real else None
            outputs = pointer(offsets), pointer(ids), pointer(values), room
            fault = lib.rows_of_words(
                *outputs, self._c, text, len(text), pointer(starts), len(starts) - 1
            )
            if not fault:
                return Rows(
                    offsets, ids[: offsets[-1]], None if values is None else values[: offsets[-1]]
                )
            if fault != lib.WORDS_NO_ROOM:
                break
            room *= 4
        return None

    def tag_short(self, text: bytes, length: int) -> list[int] | None:
        """Tags one sentence in a few microseconds, or returns None if it is not short and plain."""
        if not 0 < length <= _SHORT_TOKENS:
            return None
        try:
            own = self._spare.pop()
        except IndexError:
            own = _ShortSentence(*self._search, self._is_real)
        own.starts[1], tags = length, None
        if not lib.rows_of_words(*own.outputs, self._c, text, len(text), own.starts, 1):
            own.tag(*own.arguments)
            tags = ffi.unpack(own.tags, length)
        self._spare.append(own)
        return tags

    def _atom_as_c(self, atom: WordAtom) -> tuple[Any, ...]:
        names, vectors = _hashes_of(atom.names), ffi.NULL
        if atom.vectors:
            words, array = atom.vectors
            rows = HashTable(words.hashes(), np.arange(len(words), dtype=np.int32))
            array = np.ascontiguousarray(array)
            vectors = ffi.new(
                "WordVectors *", (rows.buckets, rows.bits, array.shape[1], pointer(array))
            )
            self._kept += rows, array, vectors
        self._kept.append(names)
        phrases = atom.phrases.c if atom.phrases else ffi.NULL
        return atom.column, atom.spelling.as_c(), vectors, phrases, pointer(names)


class _ShortSentence:
    """Holds the buffers and the arguments for tagging one sentence, so that a call makes none."""

    def __init__(self, decoder: Decoder, table: WeightTable, is_real: bool) -> None:
        values = np.empty(_SHORT_NONZEROS, np.float32) if is_real else None
        offsets = np.zeros(_SHORT_TOKENS + 1, np.int64)
        offsets[-1] = _SHORT_NONZEROS
        rows = Rows(offsets, np.empty(_SHORT_NONZEROS, np.int32), values)
        self._search = SearchBuffers(decoder, rows, np.array([0, _SHORT_TOKENS]))
        self.starts, self.tags = ffi.new("int64_t[2]"), ffi.new("int32_t[]", _SHORT_TOKENS)
        self.outputs = pointer(offsets), pointer(rows.ids), pointer(values), _SHORT_NONZEROS
        self.tag = kernels().online.tag_sentences
        self.arguments = self.tags, table.as_c(), rows.as_c(), self._search.c, self.starts, 1


def _hashes_of(values: Sequence[str]) -> Hashes:
    return Keys.of([f"{each}\0".encode("utf-8", "surrogatepass") for each in values]).hashes()
