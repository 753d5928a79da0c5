"""The kernels that count, smooth and pack n-grams. api.h says what a window and an entry are."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chares.native._kernels import ffi, lib
from chares.native.arrays import Doubles, Floats, Ints, Longs, offsets_of, pointer
from chares.native.ngram import WIDEST_SHIFT, Bytes, Segment, bucket_count, remainder_bytes

# An entry is a row of three cells: a word, a context, and the bits of a log10 probability.
ENTRY_CELLS = 3
_BUCKET_NGRAMS = 8  # On average a bucket has from half as many n-grams up to this many.

# It returns an array of so many zeros, of a type.
Allocator = Callable[[int, type[np.generic]], NDArray[Any]]


def gather_windows(
    room: Ints, tokens: Ints, start: int, stop: int, low: Ints, high: Ints
) -> tuple[int, int]:
    """Fills rows of `room`. Returns how many, and the token at which to go on."""
    at = ffi.new("int64_t *", start)
    text = pointer(tokens), stop, len(low), pointer(low), pointer(high)
    return lib.gather_windows(pointer(room), len(room), at, *text), at[0]


def sort_windows(windows: Ints, scratch: Ints) -> int:
    """Sorts the windows in place, and merges equal ones. Returns how many are left."""
    order = windows.shape[1] - 1
    return int(lib.sort_windows(pointer(windows), pointer(scratch), len(windows), order))


class Contexts:
    """The sorted windows of all the contexts that end with some range of words."""

    def __init__(self, windows: Ints, words: int) -> None:
        self.order, self.words, self._windows = windows.shape[1] - 1, words, windows
        followers = np.zeros(words * ffi.sizeof("Follower"), np.uint8)
        self._scratch = (
            ffi.from_buffer("Follower[]", followers),
            pointer(np.empty(words + 1, np.int32)),
        )
        self._c = ffi.new(
            "Contexts *", (self.order, len(windows), pointer(windows), *self._scratch)
        )

    def _batches(self, size: int) -> Iterator[tuple[int, int]]:
        count = len(self._windows)
        return ((first, min(first + size, count)) for first in range(0, count, size))

    def survey(self, histogram: Longs, extensions: Longs, batch: int) -> Iterator[None]:
        """Adds to histogram[order + 1, 6] and extensions[words], and yields after each batch."""
        rows = ffi.from_buffer("int64_t[][6]", histogram)
        for first, stop in self._batches(batch):
            lib.survey_contexts(rows, pointer(extensions), self._c, first, stop)
            yield

    def smooth(
        self,
        first_word: int,
        word_backoffs: Floats,
        unigrams: Floats,
        discounts: Doubles,
        thresholds: Sequence[int],
        batch: int,
    ) -> Iterator[list[tuple[Ints, Floats]]]:
        """Sets the back-off weights of its words. For each batch and each order from 2 up, yields
        the entries and the back-off weights, in arrays that the next batch overwrites.

        `discounts` and `thresholds` have an item for each order from 1 up.
        """
        out, orders = ffi.new("Smoothing *"), range(2, self.order + 1)
        room = min(batch + self.words, len(self._windows))
        entries = {n: np.empty((room, ENTRY_CELLS), np.int32) for n in orders}
        backoffs = {n: np.empty(room, np.float32) for n in orders} | {1: word_backoffs}
        probabilities = {n: np.empty(self.words, np.float32) for n in orders} | {1: unigrams}
        out.first_word = first_word
        for n in range(1, self.order + 1):
            out.discounts[n], out.thresholds[n] = discounts[n - 1].tolist(), thresholds[n - 1]
            out.probabilities[n], out.backoffs[n] = pointer(probabilities[n]), pointer(backoffs[n])
            if n > 1:
                out.entries[n] = _as_entries(entries[n])
        for first, stop in self._batches(batch):
            lib.smooth_contexts(out, self._c, first, stop)
            yield [
                (entries[n][: out.entry_counts[n]], backoffs[n][: out.backoff_counts[n]])
                for n in orders
            ]


def group_entries(entries: Ints, segment_of: Bytes, segments: int) -> tuple[Ints, Longs]:
    """Returns the entries in the order of their segments, and the offsets of those."""
    grouped, starts = np.empty_like(entries), np.empty(segments + 1, np.int64)
    given = _as_entries(entries), len(entries), pointer(segment_of), segments
    lib.group_entries(_as_entries(grouped), pointer(starts), *given)
    return grouped, starts


def pack(
    batches: Callable[[], Iterable[tuple[Ints, int]]],
    words: range,
    contexts: int,
    zeros: Allocator = np.zeros,
) -> Segment:
    """Makes a segment, as yet without back-off weights.

    Each batch is some entries, and the number that their contexts count from. The entries of each
    word come in the order of their contexts.
    """
    counts = np.zeros(len(words), np.int64)
    for entries, _ in batches():
        lib.count_entries(pointer(counts), _as_entries(entries), len(entries), words.start)
    places, keys = offsets_of(counts), len(words) * contexts
    if (count := int(places[-1])) >= 2**31:
        raise OverflowError("a segment is past its limit of 2,147,483,647 n-grams")
    shift = min(max((keys * _BUCKET_NGRAMS // max(count, 1)).bit_length() - 1, 0), WIDEST_SHIFT)
    buckets = zeros(bucket_count(keys, shift), np.int32)
    remainders = zeros(remainder_bytes(count, shift), np.uint8)
    segment = Segment(shift, buckets, remainders, zeros(count, np.float32), np.zeros(0, np.float32))
    out = ffi.new("NgramSegment *", segment.as_c(words, contexts))
    for entries, first in batches():
        lib.place_entries(out, pointer(places), _as_entries(entries), len(entries), first)
    np.cumsum(buckets, out=buckets)
    return segment


def _as_entries(entries: Ints) -> Any:
    return ffi.from_buffer("NgramEntry[]", entries)
