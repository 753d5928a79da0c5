"""Builds the lexicon, which is the sorted feature keys that are kept. A key's position is its id.

It is built by a distributed merge. The range of keys is cut into partitions, each partition merges
its slice of every block's keys, and the partitions are concatenated. The result does not depend on
where the cuts are.
"""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from chares.learners.data.blocks import counted_keys
from chares.learners.data.store import Array, map_arrays, write_arrays
from chares.native.arrays import Ints, Longs, offsets_of
from chares.native.lexicon import Keys, merge

# Every partition opens every block, so their number must not grow with the data for ever.
_PARTITION_KEYS, _MOST_PARTITIONS = 1 << 18, 256
# A partition is also larger by the usual size for each so many blocks, up to a limit. Otherwise
# opening them would take longer than merging their keys.
_BLOCKS_A_SIZE, _MOST_SIZES = 32, 8
_SAMPLES_A_PARTITION = 16


def choose_cuts(blocks: Sequence[Path], total_keys: int) -> list[bytes]:
    """Returns keys that cut the blocks' keys into partitions of about equal size."""
    if total_keys <= _PARTITION_KEYS:
        return []
    sizes = min(max(len(blocks) // _BLOCKS_A_SIZE, 1), _MOST_SIZES)
    stride = max(sizes * _PARTITION_KEYS, total_keys // _MOST_PARTITIONS) // _SAMPLES_A_PARTITION
    samples, offset = [], 0
    for block in blocks:
        keys, _ = counted_keys(block)
        samples += [keys.key(at) for at in range(offset, len(keys), stride)]
        offset = (offset - len(keys)) % stride
    return sorted(set(sorted(samples)[_SAMPLES_A_PARTITION::_SAMPLES_A_PARTITION]))


def merge_partition(
    blocks: Sequence[Path], low: bytes, high: bytes | None, least: int
) -> tuple[Keys, Longs]:
    """Returns the keys from `low` up to `high` that at least `least` examples have, with counts."""
    keys, counts = _merge(blocks, low, high)
    kept = np.flatnonzero(counts >= least)
    return keys.take(kept), counts[kept]


def join(parts: Sequence[Keys]) -> Keys:
    sizes = np.concatenate([np.diff(part.offsets) for part in parts])
    return Keys(offsets_of(sizes), np.concatenate([part.data for part in parts]))


def octaves_of(counts: Longs) -> NDArray[np.uint8]:
    """Returns how many binary digits each count has."""
    return np.frexp(counts)[1].astype(np.uint8)


def places_by_count(counts: Longs) -> Ints:
    """Renumbers the ids, commonest first, so that the busiest weights share cache lines."""
    octaves = octaves_of(counts).view(np.int8)  # Small integers sort in linear time.
    places = np.empty(len(counts), np.int32)
    places[np.argsort(-octaves, kind="stable")] = np.arange(len(counts))
    return places


def write_keys(path: Path, keys: Keys, numbers: Longs | Ints) -> None:
    """Writes keys with a number each, such as their counts."""
    write_arrays(path, {"offsets": keys.offsets, "bytes": keys.data, "numbers": numbers})


def write_lexicon(path: Path, parts: Sequence[Keys], places: Ints, counts: Longs) -> None:
    """Writes the parts as one set of keys, each with its id in the shards."""
    starts = offsets_of([len(part.data) for part in parts])
    offsets = (part.offsets[1:] + start for part, start in zip(parts, starts, strict=False))
    arrays = {"offsets": itertools.chain([starts[:1]], offsets), "bytes": [x.data for x in parts]}
    write_arrays(path, {**arrays, "numbers": places, "octaves": octaves_of(counts)})


def open_octaves(path: Path) -> Array | None:
    """Returns the `octaves_of` the lexicon's counts. The first release did not keep them."""
    return map_arrays(path)[0].get("octaves")


def open_numbers(path: Path) -> Array:
    return map_arrays(path)[0]["numbers"]


def open_keys(path: Path) -> Keys:
    arrays, _ = map_arrays(path)
    return Keys(arrays["offsets"], arrays["bytes"])


def _merge(blocks: Sequence[Path], low: bytes, high: bytes | None) -> tuple[Keys, Longs]:
    if len(blocks) > 1:
        half = len(blocks) // 2
        return merge(*_merge(blocks[:half], low, high), *_merge(blocks[half:], low, high))
    keys, counts = counted_keys(blocks[0])
    start, stop = _bound(keys, low), len(keys) if high is None else _bound(keys, high)
    return keys.between(start, stop), counts[start:stop]


def _bound(keys: Keys, key: bytes) -> int:
    place = int(keys.find(Keys.of([key]))[0])
    return place if place >= 0 else -1 - place
