"""Sets of byte strings, held as two arrays so that they can be mapped from a file."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chares.native._kernels import ffi, lib
from chares.native.arrays import Hashes, Ints, Longs, offsets_of, pointer

_SEARCH_RATIO = 8  # Among this many times as many keys, searching beats going through them all.


@dataclass(frozen=True)
class Keys:
    """A list of byte strings, in which key `i` is `data[offsets[i] : offsets[i + 1]]`."""

    offsets: Longs
    data: NDArray[np.uint8]

    @staticmethod
    def of(keys: Sequence[bytes]) -> "Keys":
        sizes = np.fromiter(map(len, keys), np.int64, len(keys))
        return Keys(offsets_of(sizes), np.frombuffer(b"".join(keys), np.uint8))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def key(self, index: int) -> bytes:
        return self.data[self.offsets[index] : self.offsets[index + 1]].tobytes()

    def __iter__(self) -> Iterator[bytes]:
        data = self.data.tobytes()
        return (data[start:stop] for start, stop in itertools.pairwise(self.offsets.tolist()))

    def between(self, start: int, stop: int) -> "Keys":
        offsets = self.offsets[start : stop + 1]
        return Keys(offsets - offsets[0], self.data[offsets[0] : offsets[-1]])

    def take(self, chosen: NDArray[np.integer]) -> "Keys":
        places = np.arange(len(self))[chosen]
        offsets = offsets_of(self.offsets[places + 1] - self.offsets[places])
        data = np.empty(offsets[-1], np.uint8)
        outputs = pointer(data), pointer(offsets)
        lib.take_keys(*outputs, self.as_c(), pointer(places), len(places))
        return Keys(offsets, data)

    def hashes(self) -> Hashes:
        hashes = np.empty(len(self), np.uint64)
        lib.hash_keys(pointer(hashes), self.as_c())
        return hashes

    def find(self, wanted: "Keys") -> Longs:
        """Returns each wanted key's position in these sorted keys, or -1 - (where it would go)."""
        places = np.empty(len(wanted), np.int64)
        lib.find_keys(pointer(places), self.as_c(), wanted.as_c())
        return places

    def match(self, wanted: "Keys") -> Ints:
        """Returns each wanted key's position in these keys, or -1. Both sets must be sorted."""
        if len(self) > _SEARCH_RATIO * len(wanted):
            return np.maximum(self.find(wanted), -1).astype(np.int32)
        ids = np.empty(len(wanted), np.int32)
        lib.match_keys(pointer(ids), self.as_c(), wanted.as_c())
        return ids

    def starting_with(self, prefix: bytes) -> range:
        """Returns the positions of the sorted keys with a prefix, which ends in a zero byte."""
        places = self.find(Keys.of([prefix, prefix[:-1] + b"\1"])).tolist()
        return range(*(each if each >= 0 else -1 - each for each in places))

    def as_c(self) -> Any:
        fields = len(self), pointer(self.offsets), pointer(self.data)
        return ffi.new("Keys *", fields)


def merge(a: Keys, a_counts: Longs, b: Keys, b_counts: Longs) -> tuple[Keys, Longs]:
    """Returns the union of two sorted sets of keys, with the counts of equal keys added."""
    offsets = np.empty(len(a) + len(b) + 1, np.int64)
    data = np.empty(len(a.data) + len(b.data), np.uint8)
    counts = np.empty(len(a) + len(b), np.int64)
    size = lib.merge_keys(
        pointer(offsets),
        pointer(data),
        pointer(counts),
        a.as_c(),
        pointer(a_counts),
        b.as_c(),
        pointer(b_counts),
    )
    return Keys(offsets[: size + 1], data[: offsets[size]]), counts[:size]
