"""Windows and conjunctions over sentences. A feature is known by a hash, and named on request."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from chares.native._kernels import ffi, lib
from chares.native.arrays import (
    Floats,
    Hashes,
    Ints,
    Longs,
    Rows,
    offsets_of,
    optional_pointer,
    pointer,
)
from chares.native.lexicon import Keys

MAX_PARTS: int = lib.MAX_PARTS
# The values that every feature has before a sentence's start and after its end.
BEFORE, AFTER = "\x02", "\x03"


class Atom:
    """One feature of every token. Those with the code `c` have the next `sizes[c]` of the values,
    or without `sizes`, the value `c`."""

    def __init__(
        self,
        codes: Ints,
        values: list[str],
        sizes: Sequence[int] | None = None,
        amounts: list[float] | None = None,
    ) -> None:
        text = "\0".join([*values, BEFORE, AFTER, ""])
        if text.count("\0") > len(values) + 2:
            text = "\0".join([*(x.replace("\0", "\x01") for x in values), BEFORE, AFTER, ""])
        data = np.frombuffer(text.encode("utf-8", "surrogatepass"), np.uint8)
        self.codes, self.kinds = codes, len(values if sizes is None else sizes)
        self.values = Keys(np.concatenate([[0], (data == 0).nonzero()[0] + 1]), data)
        self.hashes = self.values.hashes()
        self.offsets = None if sizes is None else offsets_of([*sizes, 1, 1])
        self.amounts = None if amounts is None else np.array([*amounts, 1, 1], np.float32)

    def fields(self) -> tuple[Any, ...]:
        layout = pointer("int32_t", self.codes), optional_pointer("int64_t", self.offsets)
        rest = pointer("uint64_t", self.hashes), optional_pointer("float", self.amounts)
        return *layout, self.kinds, self.values.as_c()[0], *rest


class Templates:
    """Each has a name, the bits of the earlier tags that it reads, and pairs of atom and offset."""

    def __init__(self, templates: Sequence[tuple[str, int, list[tuple[int, int]]]]) -> None:
        self.names = Keys.of([name.encode() for name, _, _ in templates])
        fields = [
            (name, lags, len(parts), parts)
            for name, (_, lags, parts) in zip(self.names.hashes().tolist(), templates, strict=True)
        ]
        self.c = ffi.new("Template[]", fields)


class Buckets:
    """The id of each of some hashes."""

    def __init__(self, hashes: Hashes, ids: Ints) -> None:
        self._bits = (2 * len(hashes)).bit_length()
        self._memory = np.empty(ffi.sizeof("Bucket") << self._bits, np.uint8)
        self._c = ffi.from_buffer("Bucket[]", self._memory)
        given = pointer("uint64_t", hashes), pointer("int32_t", ids)
        lib.fill_buckets(self._c, self._bits, *given, len(ids))

    def rows(self, offsets: Longs, hashes: Hashes, amounts: Floats | None) -> Rows:
        """Less the hashes that it lacks."""
        offsets, ids = offsets.copy(), np.empty(len(hashes), np.int32)
        amounts = None if amounts is None else amounts.copy()
        outputs = (
            pointer("int32_t", ids),
            pointer("int64_t", offsets),
            optional_pointer("float", amounts),
        )
        lib.find_hashes(
            *outputs, len(offsets) - 1, pointer("uint64_t", hashes), self._c, self._bits
        )
        return Rows(
            offsets, ids[: offsets[-1]], None if amounts is None else amounts[: offsets[-1]]
        )


@dataclass(frozen=True)
class Hashed:
    """Each token's features."""

    offsets: Longs
    hashes: Hashes
    amounts: Floats | None


class Expansion:
    """Templates, applied to some sentences."""

    def __init__(self, templates: Templates, atoms: list[Atom], starts: Longs) -> None:
        self._templates, self._atoms, self._starts = templates, atoms, starts
        self._c_atoms = ffi.new("Atom[]", [atom.fields() for atom in atoms])
        fields = self._c_atoms, templates.c, templates.names.as_c()[0], pointer("int64_t", starts)
        self._c = ffi.new("Templates *", (*fields, len(starts) - 1))
        self.offsets = np.empty(starts[-1] + 1, np.int64)
        lib.count_features(pointer("int64_t", self.offsets), self._c)

    def hashed(self, origins: Ints | None = None) -> Hashed:
        hashes = np.empty(self.offsets[-1], np.uint64)
        is_real = any(atom.amounts is not None for atom in self._atoms)
        amounts = np.empty(len(hashes), np.float32) if is_real else None
        more = optional_pointer("float", amounts), optional_pointer("int32_t", origins)
        lib.hash_features(pointer("uint64_t", hashes), *more, self._c)
        return Hashed(self.offsets, hashes, amounts)

    def named(self) -> tuple[Keys, Rows]:
        """Sorted keys, each of which starts with its hash, and rows of places among them."""
        origins = np.empty(self.offsets[-1], np.int32)
        found = self.hashed(origins)
        distinct = np.sort(found.hashes)
        distinct = distinct[np.append(True, distinct[1:] != distinct[:-1])[: len(distinct)]]
        buckets = Buckets(distinct, np.arange(len(distinct), dtype=np.int32))
        rows = buckets.rows(self.offsets, found.hashes, found.amounts)

        places, offsets = np.empty(len(distinct), np.int64), np.empty(len(distinct) + 1, np.int64)
        places[rows.ids] = np.arange(len(rows.ids))
        places.sort()  # so that the tokens are read in order
        tokens = _owners(self.offsets)[places]
        sentences = _owners(self._starts)[tokens]
        arguments = (
            *(pointer("int64_t", offsets), self._c, pointer("int64_t", places)),
            *(pointer("int32_t", tokens), pointer("int32_t", sentences), len(places)),
            *(pointer("uint64_t", found.hashes), pointer("int32_t", origins)),
            pointer("int64_t", self.offsets),
        )
        lib.name_features(ffi.NULL, *arguments)
        data = np.empty(offsets[-1] + 1, np.uint8)
        lib.name_features(pointer("uint8_t", data), *arguments)
        order = np.empty(len(places), np.int64)
        order[rows.ids[places]] = np.arange(len(places))
        return Keys(offsets, data).take(order), rows


def hashes_of(keys: Keys) -> Hashes:
    """Of keys that `Expansion.named` made."""
    if not len(keys):
        return np.empty(0, np.uint64)
    words = np.ndarray(len(keys.data) - 7, ">u8", keys.data, strides=(1,))
    hashes: Hashes = words[keys.offsets[:-1]].astype(np.uint64)
    return hashes


def lags_of(keys: Keys) -> Ints:
    lags: Ints = (keys.data[keys.offsets[:-1]] >> (8 - lib.MAX_LAG)).astype(np.int32)
    return lags


def _owners(offsets: Longs) -> Ints:
    return np.repeat(np.arange(len(offsets) - 1, dtype=np.int32), np.diff(offsets))
