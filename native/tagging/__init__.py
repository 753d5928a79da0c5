"""Applies a tagger's feature templates to sentences. Features are hashed, and named on request."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chares.native._kernels import ffi, lib
from chares.native.arrays import Floats, Hashes, Ints, Longs, Rows, pointer
from chares.native.lexicon import Keys

MAX_PARTS: int = lib.MAX_PARTS
# Every feature has these values before a sentence's start and after its end.
BEFORE, AFTER = "\x02", "\x03"
_NEXT, NOTHING = "\x01", "\x04"
_HARMLESS = str.maketrans("\0\x01\x04", "\x05\x06\x07")
_new = ffi.new_allocator(should_clear_after_alloc=False)
_RECENT = 32  # The kernel looks for a repeat among this many earlier values.


def join_values(values: Iterable[str]) -> str:
    """Joins any number of values into the one string that an `Atom` takes."""
    texts = [each.translate(_HARMLESS) for each in values]
    return _NEXT.join(texts) if texts else NOTHING


def split_values(text: str) -> list[str]:
    return [] if text == NOTHING else text.split(_NEXT)


def join_all(lists: Sequence[Collection[str]]) -> list[str]:
    """Joins each of many lists, far faster. Raises TypeError if a value is not a string."""
    sizes, texts = list(map(len, lists)), list(map(_NEXT.join, lists))
    whole, empty = "".join(texts), sizes.count(0)
    is_clean = whole.count(_NEXT) == sum(sizes) - len(sizes) + empty and NOTHING not in whole
    if not is_clean:
        return list(map(join_values, lists))
    if not empty:
        return texts
    return [text if size else NOTHING for text, size in zip(texts, sizes, strict=True)]


class Atom:
    """Holds one basic feature of every token. Tokens with the code `c` have `values[c]`, which may
    be several values that are `join_values`. A real feature has an amount for each value."""

    def __init__(self, codes: Ints, values: list[str], amounts: list[float] | None = None) -> None:
        self.codes, self.is_real = pointer(codes), amounts is not None
        if self._read(values, amounts, 0 if self.is_real else _RECENT) > _RECENT:
            distinct = [_NEXT.join(dict.fromkeys(each.split(_NEXT))) for each in values]
            self._read(values if self.is_real else distinct, amounts, 0)

    def _read(self, values: list[str], amounts: list[float] | None, recent: int) -> int:
        text = "\0".join([*values, BEFORE, AFTER, ""])
        if text.count("\0") > len(values) + 2:
            text = "\0".join([*(x.replace("\0", "\x05") for x in values), BEFORE, AFTER, ""])
        kinds, most = len(values), len(values) + text.count(_NEXT) + 2
        data = ffi.from_buffer("uint8_t[]", bytearray(text, "utf-8", "surrogatepass"))
        ends, offsets = _new("int64_t[]", most + 1), _new("int64_t[]", kinds + 3)
        hashes = _new("uint64_t[]", most)
        longest: int = lib.read_values(data, ends, hashes, offsets, kinds + 2, recent)
        is_plain = longest == 1 and offsets[kinds] == kinds
        if amounts is not None and len(amounts) != offsets[kinds]:
            raise ValueError(f"{len(amounts)} amounts do not fit {offsets[kinds]} values")
        numbers = ffi.NULL if amounts is None else ffi.new("float[]", [*amounts, 1, 1])
        keys = offsets[kinds + 2], ends, data
        self.rest: tuple[Any, ...] = ffi.NULL if is_plain else offsets, kinds, keys, hashes, numbers
        return longest


class DenseAtom(Atom):
    """Holds a vector for every token, whose values are named by their positions."""

    def __init__(self, vectors: Sequence[NDArray[np.floating]]) -> None:
        count, dimension = len(vectors), len(vectors[0])
        super().__init__(np.arange(count, dtype=np.int32), list(map(str, range(dimension))))
        self.is_real = True
        self.amounts = np.concatenate([*vectors, np.ones(2)], dtype=np.float32)
        offsets = np.append(np.arange(count + 1) * dimension, len(self.amounts) - np.array([1, 0]))
        self.rest = pointer(offsets), count, *self.rest[2:4], pointer(self.amounts), dimension


class Templates:
    """Each template has a name, a bit for each earlier tag that it reads, and (atom, offset)s."""

    def __init__(self, templates: Sequence[tuple[str, int, list[tuple[int, int]]]]) -> None:
        self.names = Keys.of([name.encode() for name, _, _ in templates])
        fields = [
            (name, lags, len(parts), parts)
            for name, (_, lags, parts) in zip(self.names.hashes().tolist(), templates, strict=True)
        ]
        self.c, self.c_names = ffi.new("Template[]", fields), self.names.as_c()


class HashTable:
    """A hash table from the hashes of features to their ids."""

    def __init__(self, hashes: Hashes, ids: Ints) -> None:
        self.bits = (2 * len(hashes)).bit_length()
        self._memory = np.empty(ffi.sizeof("Bucket") << self.bits, np.uint8)
        self.buckets = ffi.from_buffer("Bucket[]", self._memory)
        given = pointer(hashes), pointer(ids)
        lib.fill_buckets(self.buckets, self.bits, *given, len(ids))

    def rows(self, offsets: Longs, hashes: Hashes, amounts: Floats | None) -> Rows:
        """Turns rows of hashes into rows of ids, leaving out the hashes that it lacks."""
        offsets, ids = offsets.copy(), np.empty(len(hashes), np.int32)
        amounts = None if amounts is None else amounts.copy()
        outputs = (pointer(ids), pointer(offsets), pointer(amounts))
        lib.find_hashes(*outputs, len(offsets) - 1, pointer(hashes), self.buckets, self.bits)
        return Rows(
            offsets, ids[: offsets[-1]], None if amounts is None else amounts[: offsets[-1]]
        )


@dataclass(frozen=True)
class HashedFeatures:
    """Holds the hashes of each token's features, in CSR form."""

    offsets: Longs
    hashes: Hashes
    amounts: Floats | None


class Expansion:
    """Applies templates to some sentences, which need not start at the atoms' first token."""

    def __init__(self, templates: Templates, atoms: list[Atom], starts: Longs) -> None:
        first = int(starts[0])
        self._templates, self._atoms, self.starts = templates, atoms, starts - first
        self._c_atoms = ffi.new("Atom[]", [(atom.codes + first, *atom.rest) for atom in atoms])
        fields = self._c_atoms, templates.c, templates.c_names[0], pointer(self.starts)
        self._c = ffi.new("Templates *", (*fields, len(starts) - 1))
        self.offsets = np.empty(self.starts[-1] + 1, np.int64)
        lib.count_features(pointer(self.offsets), self._c)

    def hashed(self) -> HashedFeatures:
        hashes = np.empty(self.offsets[-1], np.uint64)
        is_real = any(atom.is_real for atom in self._atoms)
        amounts = np.empty(len(hashes), np.float32) if is_real else None
        more = pointer(amounts), pointer(self.offsets.copy())
        lib.hash_features(pointer(hashes), *more, self._c)
        return HashedFeatures(self.offsets, hashes, amounts)

    def named(self) -> tuple[Keys, Rows]:
        """Returns sorted keys, each of which starts with its hash, and rows that index them."""
        found = self.hashed()
        hashes, size = pointer(found.hashes), len(found.hashes)
        ids, firsts = np.empty(size, np.int32), np.empty(size, np.int64)
        distinct = np.empty(size, np.uint64)
        bits, places = (size + size // 4).bit_length(), pointer(firsts)
        outputs = pointer(ids), places, pointer(distinct)
        slots = pointer(np.zeros(1 << bits, np.int32))
        count = lib.number_hashes(*outputs, slots, bits, hashes, size)

        ends, offsets = np.empty(count + 1, np.int64), pointer(self.offsets)
        arguments = pointer(ends), self._c, places, count, hashes, offsets
        lib.name_features(ffi.NULL, *arguments)
        data = np.empty(ends[-1] + 1, np.uint8)
        lib.name_features(pointer(data), *arguments)
        order, ranks = np.argsort(distinct[:count]), np.empty(count, np.int32)
        ranks[order] = np.arange(count)
        return Keys(ends, data).take(order), Rows(self.offsets, ranks[ids], found.amounts)


def hashes_of(keys: Keys) -> Hashes:
    """Extracts the hashes from keys that `Expansion.named` made."""
    if not len(keys):
        return np.empty(0, np.uint64)
    words = np.ndarray(len(keys.data) - 7, ">u8", keys.data, strides=(1,))
    hashes: Hashes = words[keys.offsets[:-1]].astype(np.uint64)
    return hashes


def lags_of(keys: Keys) -> Ints:
    lags: Ints = (keys.data[keys.offsets[:-1]] >> (8 - lib.MAX_LAG)).astype(np.int32)
    return lags
