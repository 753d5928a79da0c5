"""Reads and writes the model file that all families share: safetensors, with a JSON description.

It holds no time, path or host, so the same model is always the same bytes. A checksum shows only
that nothing has changed, and the kernels trust their arguments, so everything that is taken from a
file is checked for its type and shape.
"""

import itertools
import json
import math
import operator
import os
import sys
import weakref
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
import safetensors
import xxhash
from numpy.typing import NDArray

from chares import InputError, refresh
from chares.learners.data.source import open_binary
from chares.learners.data.store import (
    Array,
    Json,
    is_stream,
    release_pages,
    replacing_output,
    write_through,
    writing,
)
from chares.native.lexicon import Keys

FORMAT_VERSION = 3
_COMPRESSED = "compressed"
# A model with none of these fields is written in format 1, which earlier releases open too.
_FIELD_VERSIONS = {
    **dict.fromkeys(["probes", "pixel_scale", "image_shape"], 2),
    **dict.fromkeys(["calibration", "thresholds", "unit_length", "trees", "rank", _COMPRESSED], 3),
    **dict.fromkeys(["shifts", "subwords"], 3),
}
_TYPES = {"F32": "<f4", "I32": "<i4", "I64": "<i8", "U8": "u1"}
_CHUNK_BYTES, _BLOCK_BYTES = 1 << 24, 1 << 21
_DEEPEST = 100  # Models may be nested this deeply.

# This field says how a model was trained. It plays no part in what the model answers.
PROVENANCE = "trained_with"
_provenances = weakref.WeakKeyDictionary[object, object]()

T = TypeVar("T")
Scalar = TypeVar("Scalar", bound=np.number)
Arrays = Mapping[str, Array]


def located(path: str | os.PathLike[str]) -> Path:
    """Finds a model's file for `load`: at the path as given, or else beside the calling file."""
    caller = sys._getframe(2).f_globals.get("__file__", "")
    places = Path(path), Path(caller).parent / path
    return next((each for each in places if refresh(each).exists()), places[0])


@dataclass(frozen=True)
class StoredModel:
    """Holds a model's fields and arrays as its file does, with any models inside it."""

    kind: str
    fields: dict[str, Json]
    arrays: Arrays
    path: Path = Path()
    depth: int = 0

    def holding(self, role: str, others: Iterable["StoredModel"]) -> "StoredModel":
        fields, arrays = {**self.fields, role: []}, dict(self.arrays)
        for number, other in enumerate(others):
            fields[role].append({"kind": other.kind, "fields": other.fields})
            arrays |= {f"{role}/{number}/{name}": array for name, array in other.arrays.items()}
        return StoredModel(self.kind, fields, arrays, self.path)

    def held(self, role: str) -> list["StoredModel"]:
        found = []
        for number, entry in enumerate(self.items(role, dict) if role in self.fields else []):
            prefix = f"{role}/{number}/"
            own = {
                x.removeprefix(prefix): y for x, y in self.arrays.items() if x.startswith(prefix)
            }
            found.append(_described(entry, own, self.path, self.depth + 1))
        return found

    def expect(self, kind: str) -> None:
        if self.kind != kind:
            raise InputError(f"{self.path} holds a {self.kind}, not a {kind}")

    def field(self, name: str, *types: type) -> Json:
        value = self.fields.get(name, ...)
        self.check(_is_among(value, types), name)
        return value

    def items(self, name: str, *types: type) -> list[Json]:
        """Returns a field that is a list, after checking the types of its items."""
        values: list[Json] = self.field(name, list)
        self.check(all(_is_among(value, types) for value in values), name)
        return values

    def labels(self) -> list[Json]:
        labels = self.items("labels", str, int, float, bool)
        self.check(len(set(labels)) == len(labels), "labels")
        return labels

    def array(
        self, name: str, dtype: type[Scalar], *shape: int | None, is_finite: bool = True
    ) -> NDArray[Scalar]:
        """Returns an array after checking it. None in `shape` stands for any size."""
        array = self.arrays.get(name, np.empty(0, object))
        self.check(array.dtype == dtype and array.ndim == len(shape) and array.flags.aligned, name)
        self.check(all(x in (None, y) for x, y in zip(shape, array.shape, strict=True)), name)
        if is_finite and dtype is np.float32:
            self.check(np.isfinite([array.min(initial=0), array.max(initial=0)]).all(), name)
        return array

    def places(
        self, name: str, dtype: type[Scalar], size: int | None, among: int
    ) -> NDArray[Scalar]:
        """Returns an array of indices, after checking that all are less than `among`."""
        array = self.array(name, dtype, size)
        self.check(array.min(initial=0) >= 0 and array.max(initial=-1) < among, name)
        return array

    def keys(self) -> Keys:
        data = self.array("key_bytes", np.uint8, None)
        offsets = self.places("key_offsets", np.int64, None, len(data) + 1)
        self.check(len(offsets) and (np.diff(offsets) >= 0).all(), "key_offsets")
        return Keys(offsets, data)

    def check(self, is_valid: object, name: str) -> None:
        if not is_valid:
            raise damaged(self.path, f"{name} is missing from it, or does not fit the rest")

    @contextmanager
    def reading(self, name: str) -> Iterator[None]:
        """Reports the field `name` as damaged if a constructor in the block rejects it."""
        try:
            yield
        except (LookupError, TypeError, ValueError):
            self.check(False, name)

    def checksum(self) -> str:
        return _checksum(self.fields, _packed(self.arrays))

    def file_checksum(self) -> str:
        """Returns the checksum that its file will state."""
        return str(_description(self.kind, self.fields, _packed(self.arrays))["checksum"])

    def size(self) -> int:
        """Returns the bytes that its file will take."""
        header, arrays = _layout(self.kind, self.fields, _packed(self.arrays))
        return len(header) + sum(each.nbytes for each in arrays)

    def compressed(self) -> "StoredModel":
        """Returns a smaller form to save, which `read` turns back into this one."""
        shapes = {name: [x.dtype.str, x.shape] for name, x in self.arrays.items()}
        arrays = {name: _deflated(name, each) for name, each in _packed(self.arrays).items()}
        return StoredModel(self.kind, self.fields | {_COMPRESSED: shapes}, arrays, self.path)

    def save(self, path: Path) -> None:
        _write(path, self.kind, self.fields, self.arrays)


def keeping_provenance(model: T, stored: StoredModel) -> T:
    """Returns a model that was made from a file, whose provenance `save` will then write too."""
    if PROVENANCE in stored.fields:
        _provenances[model] = stored.fields[PROVENANCE]
    return model


def save(model: object, stored: StoredModel, path: Path) -> None:
    provenance = {PROVENANCE: _provenances[model]} if model in _provenances else {}
    _write(path, stored.kind, stored.fields | provenance, stored.arrays)


def key_arrays(keys: Keys) -> dict[str, Array]:
    return {"key_offsets": keys.offsets, "key_bytes": keys.data}


def _write(path: Path, kind: str, fields: dict[str, Json], arrays: Arrays) -> None:
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; name the model's file")
    path.parent.mkdir(parents=True, exist_ok=True)
    header, ordered = _layout(kind, fields, _packed(arrays))
    with ExitStack() as stack:
        if is_stream(path):  # A stream such as /dev/null must not be replaced.
            file = stack.enter_context(writing(path, as_named=False))
        else:
            file = stack.enter_context(stack.enter_context(replacing_output(path)).open("wb"))
        chunks = (chunk for array in ordered for chunk in _chunks(array))
        write_through(file, _in_even_blocks(itertools.chain([memoryview(header)], chunks)))


def _layout(kind: str, fields: dict[str, Json], arrays: Arrays) -> tuple[bytes, list[Array]]:
    """Returns a safetensors header, and the arrays in their order, in which each is aligned.

    The library's own writer would have the whole of a mapped model in memory at once.
    """
    ordered = sorted(arrays, key=lambda x: (-arrays[x].itemsize, arrays[x].dtype.kind, x))
    description = json.dumps(_description(kind, fields, arrays), sort_keys=True)
    header: dict[str, object] = {"__metadata__": {"chares": description}}
    start = 0
    for name in ordered:
        array = arrays[name]
        ends = [start, start := start + array.nbytes]
        code = "BOOL" if array.dtype == bool else f"{array.dtype.kind.upper()}{8 * array.itemsize}"
        header[name] = {"dtype": code, "shape": array.shape, "data_offsets": ends}
    text = json.dumps(header, separators=(",", ":"), ensure_ascii=False).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text, [arrays[name] for name in ordered]


def _chunks(array: Array) -> Iterator[memoryview]:
    """Yields an array's bytes. Those of a mapped file do not stay in this process's memory."""
    flat = array.reshape(-1).view(np.uint8)
    for start in range(0, len(flat), _CHUNK_BYTES):
        yield flat[start : start + _CHUNK_BYTES].data
        release_pages(flat)


def _in_even_blocks(chunks: Iterable[memoryview]) -> Iterator[memoryview]:
    """Regroups bytes. Linux can cache aligned writes in huge pages, which are quicker to map."""
    block, filled = np.empty(_BLOCK_BYTES, np.uint8).data, 0
    for chunk in chunks:
        while chunk:
            part, chunk = chunk[: len(block) - filled], chunk[len(block) - filled :]
            block[filled : (filled := filled + len(part))] = part
            if filled == len(block):
                yield block
                filled = 0
    yield block[:filled]


def _deflated(name: str, array: Array) -> Array:
    """Compresses an array's first bytes, then its second ones, and so on, since those are alike."""
    flat = np.diff(array, prepend=0) if name.endswith("key_offsets") else array.reshape(-1)
    planes = flat.view(np.uint8).reshape(-1, array.itemsize).T
    return np.frombuffer(zlib.compress(planes.tobytes()), np.uint8)


def _inflated(stored: StoredModel) -> StoredModel:
    fields, arrays = dict(stored.fields), {}
    del fields[_COMPRESSED]
    for name, entry in stored.field(_COMPRESSED, dict).items():
        with stored.reading(name):
            stored.check(np.dtype(entry[0]) in map(np.dtype, _TYPES.values()), name)
            dtype, shape = np.dtype(entry[0]), entry[1]
            most = math.prod(map(operator.index, shape)) * dtype.itemsize + 1
            try:
                data = zlib.decompressobj().decompress(
                    stored.array(name, np.uint8, None).data, most
                )
            except (zlib.error, OverflowError):
                data = b"?"
            planes = np.frombuffer(data, np.uint8).reshape(dtype.itemsize, -1)
            array = planes.T.copy().view(dtype).reshape(shape)
            arrays[name] = array.cumsum() if name.endswith("key_offsets") else array
    return StoredModel(stored.kind, fields, arrays, stored.path)


def _packed(arrays: Arrays) -> dict[str, Array]:
    return {name: np.ascontiguousarray(array) for name, array in arrays.items()}


def _description(kind: str, fields: dict[str, Json], arrays: Arrays) -> dict[str, Json]:
    description = {"version": _version_for(fields), "kind": kind, "fields": fields}
    return description | {"checksum": _checksum(description, arrays)}


def _version_for(fields: dict[str, Json]) -> int:
    lists = (each for each in fields.values() if isinstance(each, list))
    inner = (x.get("fields") for each in lists for x in each if isinstance(x, dict))
    held = (each for each in inner if isinstance(each, dict))
    return max([1, *(_FIELD_VERSIONS.get(name, 1) for name in fields), *map(_version_for, held)])


def is_model(path: Path) -> bool:
    """Returns whether a file starts as a model does, with the length of a JSON object."""
    with open_binary(path) as file:
        return file.read(9)[4:] == b"\0\0\0\0{"


def read(path: Path, mapped: bool = False, checked: bool = False) -> StoredModel:
    """Reads a model's file. `mapped` arrays are read on use, and are `checked` only on request."""
    open_binary(refresh(path)).close()
    try:
        with safetensors.safe_open(path, "numpy") as file:
            description = json.loads(file.metadata()["chares"])
            is_newer = description["version"] > FORMAT_VERSION
            names = [] if is_newer else file.keys()
            arrays = _map(path, names) if mapped else {n: file.get_tensor(n) for n in names}
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError, RecursionError):
        raise InputError(f"{path} is not a chares model, or is cut short") from None
    if is_newer:
        raise InputError(
            f"{path} has model format {description['version']}, and this release reads up to "
            f"{FORMAT_VERSION}; upgrade chares"
        )
    checksum = description.pop("checksum", None)
    if (checked or not mapped) and checksum != _checksum(description, arrays):
        raise damaged(path, "its checksum does not match")
    stored = _described(description, arrays, path, 0)
    return _inflated(stored) if _COMPRESSED in stored.fields else stored


def stored_checksum(path: Path) -> str:
    """Returns the checksum that a model's file states, without reading its arrays."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return str(json.loads(file.metadata()["chares"])["checksum"])
    except (safetensors.SafetensorError, OSError, KeyError, TypeError, ValueError, RecursionError):
        raise InputError(f"{path} is not a chares model, or is cut short") from None


def damaged(path: Path, reason: str) -> InputError:
    return InputError(f"the model {path} is damaged ({reason}); copy or train it again")


def _described(entry: dict[str, Json], arrays: Arrays, path: Path, depth: int) -> StoredModel:
    if depth > _DEEPEST:
        raise InputError(f"{path} holds models within models, past the limit of {_DEEPEST} deep")
    described = StoredModel("", entry, {}, path)
    kind, fields = described.field("kind", str), described.field("fields", dict)
    return StoredModel(kind, fields, arrays, path, depth)


def _is_among(value: object, types: tuple[type, ...]) -> bool:
    return type(value) in types and (not isinstance(value, float) or math.isfinite(value))


def _map(path: Path, names: list[str]) -> dict[str, Array]:
    """Memory-maps the arrays, since safetensors checks the header but gives NumPy only copies."""
    contents = np.asarray(np.memmap(path, mode="r"))
    start = 8 + int.from_bytes(contents[:8].tobytes(), "little")
    header, body = json.loads(contents[8:start].tobytes()), contents[start:]
    return {
        name: body[slice(*entry["data_offsets"])]
        .view(_TYPES[entry["dtype"]])
        .reshape(entry["shape"])
        for name, entry in header.items()
        if name in names
    }


def _checksum(description: dict[str, Json], arrays: Arrays) -> str:
    digest = xxhash.xxh3_64(json.dumps(description, sort_keys=True).encode())
    for name in sorted(arrays):
        array = arrays[name]
        digest.update(json.dumps([name, array.dtype.str, array.shape]).encode())
        for chunk in _chunks(array):
            digest.update(chunk)
    return digest.hexdigest()
