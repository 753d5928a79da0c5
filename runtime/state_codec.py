"""Encodes a chare's state. Unlike an argument, a state keeps its sharing.

An object that can change, and that the state holds twice, is written once and then referred to. It
is first made empty and filled afterwards, so that it may even hold itself. Arrays that overlap are
written as views of one buffer.
"""

import dataclasses
import functools
import gc
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chares.runtime import codec
from chares.runtime.array_overlap import ArrayLayout, common_spans, owner_of
from chares.runtime.buffers import Buffer
from chares.runtime.class_names import name_of, with_present_names
from chares.runtime.codec import ATOMS, Handle, Payload, RefusedError, Tag, fields_of, tagged

# Such a function returns plain values that stand for a future, which cannot leave its rank. It
# raises TypeError for any other object.
ExportFuture = Callable[[Any], tuple[Any, ...]]

_COLLECTIONS: dict[type, Tag | None] = {
    list: None,
    dict: None,
    set: Tag.SET,
    tuple: Tag.TUPLE,
    frozenset: Tag.FROZENSET,
}
_VIEW = "has a view that would part from its buffer; keep both as NumPy arrays"
_MUTABLE = {list, dict, set, bytearray, np.ndarray, np.memmap}


def encode_state(
    state: object, export_future: ExportFuture | None = None, *, copies_files: bool = True
) -> Payload:
    """Encodes a state, with views of its arrays as the buffers.

    Without `copies_files`, it refuses even a read-only array that maps a file.
    """
    return codec.encode_or_explain(state, lambda part: _encode(part, export_future, copies_files))


def is_mutable(value: object) -> bool:
    return _traits(type(value))[0]


def decode_moved(payload: Payload, import_future: Callable[[Any], object] = tuple) -> Any:
    return codec.decode(payload, builders={**SharedObjects().builders, Tag.FUTURE: import_future})


class SharedObjects:
    """Holds the shared objects of a state that is being decoded.

    An `existing` object, given by number, is filled in the place of a new one if it can be.
    """

    def __init__(self, existing: Mapping[int, object] = {}) -> None:
        self.objects: list[Any] = []
        self._existing = existing
        self.builders: dict[int, Callable[[Any], object]] = {
            Tag.SHELL: self._add,
            Tag.DEFINITION: self._fill,
            Tag.REFERENCE: self._find,
        }

    def _add(self, shell: Any) -> int:
        existing: Any = self._existing.get(len(self.objects))
        if shell is not None and type(existing) is type(shell):
            shell = existing
            if type(shell) in _COLLECTIONS:
                shell.clear()
            elif hasattr(shell, "__dict__"):
                vars(shell).clear()
        self.objects.append(shell)
        return len(self.objects) - 1

    def _fill(self, parts: list[Any]) -> object:
        number, contents = parts
        shell = self.objects[number]
        if shell is None:
            self.objects[number] = _copied_into(self._existing.get(number), contents)
        elif type(shell) is list:
            shell += contents
        elif type(shell) in (dict, set):
            shell.update(contents)
        elif _is_record(shell):
            for name, value in with_present_names(type(shell), contents).items():
                object.__setattr__(shell, name, value)
        return self.objects[number]

    def _find(self, number: int) -> object:
        if self.objects[number] is None:
            raise ValueError("an array refers to itself")
        return self.objects[number]


def _copied_into(existing: Any, contents: Any) -> object:
    if type(existing) is type(contents) is bytearray:
        existing[:] = contents
        return existing
    are_arrays = type(existing) is type(contents) is np.ndarray and existing.flags.writeable
    if are_arrays and (existing.shape, existing.dtype) == (contents.shape, contents.dtype):
        existing[...] = contents
        existing.flags.writeable = contents.flags.writeable
        return existing
    return contents


class _Wrapped:
    """Makes msgpack hand over an object that it would otherwise write by itself."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value


class _StateWriter:
    """Writes each repeated object once, and a reference to it wherever it occurs again."""

    def __init__(self, repeated: set[int], export_future: ExportFuture | None) -> None:
        self._repeated, self._export_future = repeated, export_future
        self._numbers: dict[int, int] = {}

    def wrap(self, value: object) -> object:
        if type(value) in ATOMS:
            return value
        is_ours = type(value) is bytearray or id(value) in self._repeated or _is_container(value)
        return _Wrapped(value) if is_ours else value

    def write(self, item: Any) -> object:
        if type(item) is not _Wrapped:
            if self._export_future is None:
                raise TypeError
            return tagged(Tag.FUTURE, self._export_future(item))
        value, kind = item.value, type(item.value)
        if id(value) in self._numbers:
            return tagged(Tag.REFERENCE, self._numbers[id(value)])
        contents = self._contents(value)
        if id(value) in self._repeated:
            self._numbers[id(value)] = len(self._numbers)
            return tagged(Tag.DEFINITION, [tagged(Tag.SHELL, _shell(value)), contents])
        if _is_record(value) or codec.is_named_tuple(kind):
            tag = Tag.RECORD if _is_record(value) else Tag.NAMED_TUPLE
            return tagged(tag, [name_of(kind), contents])
        collection_tag = _COLLECTIONS.get(kind)
        return contents if collection_tag is None else tagged(collection_tag, contents)

    def _contents(self, value: Any) -> object:
        if type(value) is bytearray:
            return tagged(Tag.BYTE_ARRAY, value)
        if isinstance(value, np.ndarray):
            return value
        if type(value) is dict or _is_record(value):
            entries = value if type(value) is dict else fields_of(value)
            return {self.wrap(key): self.wrap(item) for key, item in entries.items()}
        return list(map(self.wrap, value))


def _encode(state: object, export_future: ExportFuture | None, copies_files: bool) -> Payload:
    repeated, byte_arrays = _find_repeats(state)
    arrays: list[NDArray[Any]] = []

    def note(array: NDArray[Any]) -> None:
        _refuse_mapped(array, copies_files)
        if byte_arrays and id(owner_of(array)) in byte_arrays:
            raise RefusedError(_VIEW)
        arrays.append(array)

    def pack(spans: dict[ArrayLayout, Buffer]) -> Payload:
        writer = _StateWriter(repeated, export_future)
        root = writer.wrap(state) if repeated or byte_arrays else state
        return codec.pack(root, False, note, writer.write, spans)

    payload = pack({})
    if len(arrays) > 1 and (spans := common_spans(arrays)):
        payload = pack(spans)
    codec.check_structure(payload.data)  # msgpack can write one level more than it reads.
    if repeated:
        try:
            decode_moved(payload)
        except AttributeError:
            raise ValueError("a dataclass is a key within one of its own fields") from None
    return payload


def _find_repeats(state: object) -> tuple[set[int], set[int]]:
    """Returns the ids of the mutable objects that occur twice, and those of the bytearrays."""
    seen: set[int] = set()
    repeated: set[int] = set()
    byte_arrays: set[int] = set()
    level: list[Any] = [state]
    while level:
        parents = []
        for item in level:
            can_change, holder_of = _traits(type(item))
            if can_change:
                if id(item) in seen:
                    repeated.add(id(item))
                    continue
                seen.add(id(item))
            if holder_of is _itself:
                parents.append(item)
            elif holder_of is not None:
                parents.append(holder_of(item))
            elif type(item) is bytearray:
                byte_arrays.add(id(item))
            elif type(item) is memoryview and type(owner_of(item)) is not bytes:
                raise RefusedError(_VIEW)
        # The garbage collector lists the items of many collections far sooner than a loop would.
        level = [item for item in gc.get_referents(*parents) if type(item) not in ATOMS]
    return repeated, byte_arrays


def _find_traits(kind: Any) -> tuple[bool, Callable[[Any], object] | None]:
    """Returns whether a type is mutable, and a function that lists what an instance holds."""
    if dataclasses.is_dataclass(kind) and not issubclass(kind, Handle):  # type: ignore[arg-type]
        return True, fields_of
    if codec.is_named_tuple(kind):
        return False, list
    return kind in _MUTABLE, _itself if kind in _COLLECTIONS else None


_traits: Callable[[type], tuple[bool, Any]] = functools.lru_cache(1024)(_find_traits)


def _itself(collection: object) -> object:
    return collection


def _shell(value: Any) -> object:
    if _is_record(value):
        return tagged(Tag.RECORD, [name_of(type(value)), {}])
    return type(value)() if type(value) in _COLLECTIONS else None


def _is_record(value: Any) -> bool:
    return _traits(type(value))[1] is fields_of


def _is_container(value: Any) -> bool:
    return _traits(type(value))[1] is not None


def _refuse_mapped(array: Any, copies_files: bool) -> None:
    """Refuses an array in shared memory or a mapped file, since a copy would lose that link."""
    if type(owner_of(array)) is codec.SharedMemory:
        raise RefusedError(
            "is a view of a shared array; keep its handle, and take .array when needed"
        )
    while isinstance(array, np.ndarray):
        mode = array.mode if isinstance(array, np.memmap) else None
        if mode in ("r+", "w+") or (mode and not copies_files):
            raise RefusedError("writes to a mapped file; keep its path, or map it with mode='r'")
        array = array.base
