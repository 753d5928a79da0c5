"""Reads the words, the vectors and the subwords of a model that fastText saved as `.bin`."""

import mmap
import struct
from pathlib import Path

import numpy as np

from chares import InputError
from chares.learners.embedding.subwords import Hashing, Subwords
from chares.native.arrays import Floats, Longs
from chares.native.lexicon import Keys

_MAGIC, _NEWEST, _SUPERVISED = struct.pack("<i", 793712314), 12, 3
# These are the version, twelve settings, the rate of subsampling, and the dictionary's five sizes.
_HEAD = struct.Struct("<4xi12id3i2q")
_ENTRY, _MATRIX = struct.Struct("<xqx"), struct.Struct("<?2q")
_WORDS_AT_ONCE = 1 << 16


def is_model(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


def read(name: str, path: Path) -> tuple[Keys, Floats, Longs, Subwords | None]:
    """Returns the words, their vectors, their counts, and the subwords if it has any."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        try:
            words, counts, hashing, shape, start = _contents(name, data)
        except (struct.error, OverflowError):
            message = f"{name} is a fastText model, but is cut short or damaged; copy it again"
            raise InputError(message) from None
    table = np.fromfile(path, "<f4", shape[0] * shape[1], offset=start).reshape(shape)
    if not np.isfinite([table.min(), table.max()]).all():
        raise InputError(f"{name} has vectors that are not finite; its training diverged")
    vectors, subwords = table[: len(words)], None
    if hashing:
        subwords = Subwords(
            hashing, np.arange(hashing.buckets, dtype=np.int32), table[len(words) :]
        )
        for first in range(0, len(words), _WORDS_AT_ONCE):
            stop = min(first + _WORDS_AT_ONCE, len(words))
            subwords.compose(vectors[first:stop], words.between(first, stop))
    return words, vectors, counts, subwords


def _contents(
    name: str, data: mmap.mmap
) -> tuple[Keys, Longs, Hashing | None, tuple[int, int], int]:
    """Reads all that comes before the input vectors, and returns where those start."""
    version, dimension, *settings, _, _, entries, count, _, _, pruned = _HEAD.unpack_from(data)
    kind, buckets, shortest, longest = settings[6:]
    if version > _NEWEST:
        raise InputError(
            f"{name} has fastText's format {version}, and chares reads up to {_NEWEST}"
        )
    at, words, counts = _HEAD.size, [], []
    for _ in range(entries):
        if (end := data.find(b"\0", at)) < 0:
            raise struct.error
        words.append(data[at:end])
        counts.append(_ENTRY.unpack_from(data, end)[0])
        at = end + _ENTRY.size
    is_quantised, rows, width = _MATRIX.unpack_from(data, at := at + 8 * max(pruned, 0))
    if is_quantised:
        raise InputError(f"{name} is a quantised fastText model; use the .bin that it came from")
    # Format 11's classifiers record lengths of subwords that they did not use.
    has_subwords = buckets and longest >= max(shortest, 1) and (version, kind) != (11, _SUPERVISED)
    hashing = Hashing(shortest, longest, buckets) if has_subwords else None
    start, words = at + _MATRIX.size, words[:count]  # A classifier's labels come after its words.
    is_whole = rows == count + buckets >= count and start + 4 * rows * width <= len(data)
    is_sound = 0 < count == len(set(words)) and 0 < width == dimension
    if not (is_whole and is_sound) or (hashing and not hashing.is_valid):
        raise struct.error
    shape = rows if hashing else count, width
    return Keys.of(words), np.array(counts[:count]), hashing, shape, start
