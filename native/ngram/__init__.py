"""The tables of a back-off n-gram model, and the kernels that read them. api.h has their layout."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chares.native._kernels import ffi, lib
from chares.native.arrays import Doubles, Floats, Ints, Longs, offsets_of, pointer
from chares.native.lexicon import Keys

MAX_ORDER: int = lib.NGRAM_MAX_ORDER
CODES: int = lib.NGRAM_CODES
MOST_SEGMENTS, WIDEST_SHIFT = 256, 56
_STATE = ffi.typeof("int64_t[]")

Bytes = NDArray[np.uint8]
# It has the number, or -1, of the n-gram of each order that the words so far end with.
NgramState = tuple[int, ...]


@dataclass(frozen=True)
class Segment:
    """Holds the n-grams of one order whose last words are in one range."""

    shift: int
    buckets: Ints
    remainders: Bytes
    logs: Floats | Bytes
    backoffs: Floats | Bytes  # It is empty at the highest order.

    def __len__(self) -> int:
        return len(self.logs)

    def as_c(self, words: range, contexts: int) -> dict[str, Any]:
        return {
            "first_word": words.start,
            "words": len(words),
            "shift": self.shift,
            "contexts": contexts,
            "count": len(self),
            "buckets": pointer(self.buckets),
            "remainders": pointer(self.remainders),
            "logs": pointer(self.logs),
            "backoffs": pointer(self.backoffs),
        }


def bucket_count(keys: int, shift: int) -> int:
    """Returns the length of `buckets`, in a segment that has so many possible keys."""
    return (keys >> shift) + 2


def remainder_bytes(count: int, shift: int) -> int:
    return 8 * (count * shift // 64 + 2)


@dataclass(frozen=True)
class Level:
    """Holds the n-grams of one order from 2 up. With codebooks, their values are quantised."""

    segments: Sequence[Segment]
    log_codebook: Floats | None = None
    backoff_codebook: Floats | None = None

    def __len__(self) -> int:
        return sum(map(len, self.segments))


@dataclass(frozen=True)
class Tables:
    """Holds a whole model. Any number of threads can use it."""

    words: Keys
    is_open: bool  # If it is not, word 1 is never found by its spelling.
    logs: Floats  # These and the back-off weights are the unigrams'.
    backoffs: Floats
    cuts: Longs  # These are the first word of each segment, and then the number of words.
    levels: Sequence[Level]
    has_suffixes: bool  # If so, an n-gram is there only if its last n - 1 words are too.

    def __getstate__(self) -> dict[str, object]:
        """A copy makes its own structures for the kernels."""
        return {name: each for name, each in vars(self).items() if not name.startswith("_")}

    @property
    def order(self) -> int:
        return len(self.levels) + 1

    @property
    def sizes(self) -> list[int]:
        """The number of n-grams of each order."""
        return [len(self.words), *map(len, self.levels)]

    def find(self, words: Keys) -> Ints:
        """Returns each word's number, or -1."""
        numbers = np.empty(len(words), np.int32)
        lib.find_words(pointer(numbers), self._indexed, words.as_c())
        return numbers

    def score_tokens(self, tokens: Ints) -> Doubles:
        logs = np.empty(len(tokens))
        lib.score_ngram_tokens(pointer(logs), self._c, pointer(tokens), len(tokens))
        return logs

    def score_sentence(self, text: bytes, unknown: float) -> float:
        """An unknown word gets the score `unknown` or, if that is NaN, the score of word 1."""
        return lib.score_ngram_sentence(self._indexed, text, len(text), unknown)  # type: ignore[no-any-return]

    def score_lines(self, text: bytes) -> Doubles:
        """Returns a row for each line, with its log10 probability, tokens and unknown words."""
        if text and not text.endswith((b"\n", b"\r")):
            text += b"\n"
        totals = np.empty((len(text), 3))  # The pages that are not used cost nothing.
        rows = ffi.from_buffer("double[][3]", totals)
        return totals[: lib.score_ngram_lines(rows, self._indexed, text, len(text))]

    def start(self) -> NgramState:
        return (0,) + (-1,) * len(self.levels)

    def advance(self, state: NgramState, word: bytes) -> tuple[float, NgramState]:
        """Returns the word's log10 probability, or NaN for a foreign state, and the next state."""
        if len(state) != (order := len(self.levels) + 1):
            return math.nan, state
        nodes = ffi.new(_STATE, state)
        log = lib.advance_ngram_state(nodes, self._indexed, word, len(word))
        return log, tuple(ffi.unpack(nodes, order))

    def score_next_words(self, state: NgramState) -> Doubles:
        logs = np.empty(len(self.words))
        lib.score_next_words(pointer(logs), self._c, state)
        return logs

    def spell(self, order: int, first: int, count: int) -> Ints:
        """Returns a row of words for each of some n-grams with consecutive numbers."""
        words = np.empty((count, order), np.int32)
        lib.spell_ngrams(pointer(words), self._c, order, first, count)
        return words

    def arpa_lines(self, grams: Ints, logs: Floats, backoffs: Floats | None) -> memoryview:
        room = int(self._word_sizes.take(grams).sum()) + lib.ARPA_LINE_BYTES * len(grams)
        text = np.empty(room, np.uint8)
        given = pointer(grams), grams.shape[1], pointer(logs), pointer(backoffs), len(grams)
        return text[: lib.format_arpa_lines(ffi.from_buffer(text), self.words.as_c(), *given)].data

    @functools.cached_property
    def _word_sizes(self) -> Longs:
        return np.diff(self.words.offsets)

    @functools.cached_property
    def _c(self) -> Any:
        """The tables as the kernels take them. This object keeps alive what it points to."""
        fields = []
        ranges = list(map(range, self.cuts.tolist(), self.cuts[1:].tolist()))
        for level, contexts in zip(self.levels, self.sizes, strict=False):
            firsts = offsets_of(list(map(len, level.segments))).tolist()
            codebooks = {
                "log_codebook": pointer(level.log_codebook),
                "backoff_codebook": pointer(level.backoff_codebook),
            }
            for segment, words, first in zip(level.segments, ranges, firsts, strict=False):
                fields.append(segment.as_c(words, contexts) | codebooks | {"first": first})
        tables = ffi.new("NgramTables *")
        tables.order, tables.segment_count = self.order, len(ranges)
        tables.has_suffixes = self.has_suffixes
        tables.words = len(self.words), pointer(self.words.offsets), pointer(self.words.data)
        tables.logs, tables.backoffs = pointer(self.logs), pointer(self.backoffs)
        owned = pointer(segment_of_words(self.cuts)), ffi.new("NgramSegment[]", fields)
        tables.segment_of, tables.segments = owned
        return ffi.gc(tables, lambda _: owned)

    @functools.cached_property
    def _indexed(self) -> Any:
        """The same with a hash table of the words, which not every use needs."""
        plain, bits = self._c, len(self.words).bit_length() + 1
        slots = np.zeros(ffi.sizeof("VocabularySlot") << bits, np.uint8)
        tables = ffi.new("NgramTables *", plain[0])
        tables.slots, tables.slot_bits = ffi.from_buffer("VocabularySlot[]", slots), bits
        lib.index_vocabulary(tables, -1 if self.is_open else 1)
        return ffi.gc(tables, lambda _: (plain, slots))


def segment_of_words(cuts: Longs) -> Bytes:
    return np.repeat(np.arange(len(cuts) - 1).astype(np.uint8), np.diff(cuts))


def quantise(values: Floats, codebook: Floats) -> Bytes:
    """Returns the code of the nearest in a sorted codebook, whose last value is NaN."""
    edges = np.append((codebook[:-2] + codebook[1:-1]) / 2, np.float32(np.inf))
    codes = np.empty(len(values), np.uint8)
    lib.quantise_values(pointer(codes), pointer(values), len(values), pointer(edges))
    return codes
