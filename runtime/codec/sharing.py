"""Encodes a value with its sharing: a chare's state, or a message that holds an instance.

An object that can change, and that the state holds twice, is written once and then referred to. It
is first made empty and filled afterwards, so that it may even hold itself. Arrays that overlap are
written as views of one buffer.
"""

import dataclasses
import gc
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chares.runtime.buffers import Buffer
from chares.runtime.class_names import name_of, with_present_names
from chares.runtime.codec import instances, value_types, wire
from chares.runtime.codec.array_overlap import ArrayLayout, common_spans, owner_of
from chares.runtime.codec.refusals import encode_or_explain
from chares.runtime.codec.wire import ATOMS, Handle, Payload, RefusedError, Tag, tagged

# Such a function returns plain values that stand for a future, which cannot leave its rank. It
# raises TypeError for any other object.
ExportFuture = Callable[[Any], object]

_COLLECTIONS: dict[type, Tag | None] = {
    list: None,
    dict: None,
    set: Tag.SET,
    tuple: Tag.TUPLE,
    frozenset: Tag.FROZENSET,
}
_VIEW = "has a view that would part from its buffer; keep both as NumPy arrays"
_BYTES = {bytearray, np.ndarray, np.memmap}
_LEAVES = {complex, memoryview}
_HASHING = dict, set, frozenset


def encode_state(
    state: object, export_future: ExportFuture | None = None, *, copies_files: bool = True
) -> Payload:
    """Encodes a state, with views of its arrays as the buffers.

    Without `copies_files`, it refuses even a read-only array that maps a file.
    """
    return encode_or_explain(state, lambda part: _encode(part, export_future, copies_files))


def encode_message(value: object, copy: bool, export_future: ExportFuture | None) -> Payload:
    """Keeps the objects that are shared, and treats arrays as in any other message."""
    graph = _ObjectGraph(value)
    writer = _GraphWriter(graph)
    payload = wire.pack(writer.wrap(value), copy, None, writer.write, None, export_future)
    graph.check_cycles()
    return payload


def is_mutable(value: object) -> bool:
    """Returns whether a state would keep the identity of an object that it holds twice."""
    return bool(_ObjectGraph([value, value], depth=2).repeated)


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
        # What a constructor or a native base has given the shell could not be put in another.
        if shell is not None and type(existing) is type(shell) and _is_made_empty(type(shell)):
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
        elif type(contents) not in (list, dict):
            raise ValueError("a shared object's contents are malformed")
        elif type(shell) is list:
            shell += contents
        elif type(shell) in (dict, set):
            shell.update(contents)
        elif type(contents) is dict and dataclasses.is_dataclass(type(shell)):
            for name, value in with_present_names(type(shell), contents).items():
                object.__setattr__(shell, name, value)
        elif instances.can_travel(type(shell)):
            instances.check_class(type(shell))
            instances.fill(shell, *contents)
        return self.objects[number]

    def _find(self, number: int) -> object:
        if self.objects[number] is None:
            raise ValueError("a value refers to itself")
        return self.objects[number]


def _is_made_empty(kind: type) -> bool:
    return wire.is_record_class(kind) or instances.is_made_empty(kind)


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


class _ObjectGraph:
    """Finds the objects that a value holds more than once, and takes each object apart once."""

    def __init__(self, root: object, depth: float = float("inf")) -> None:
        self.repeated: dict[int, Any] = {}
        self.byte_arrays: set[int] = set()
        self.has_loose_view = False
        # By id, this has the tag and the parts of each object that is not of a basic type, and the
        # object itself, so that its id stays its own.
        self.forms: dict[int, tuple[Tag, Any, object]] = {}
        # Dataclasses are many and cheap to take apart, so they get forms only if those are needed.
        self._records: dict[int, Any] = {}
        self._record_classes: set[type] = set()
        seen: set[int] = set()
        level = [root]
        while level and (depth := depth - 1) >= 0:
            parents = []
            for item in level:
                has_identity, holder = self._look_at(item)
                if has_identity:
                    if id(item) in seen:
                        self.repeated[id(item)] = item
                        continue
                    seen.add(id(item))
                if holder is not None:
                    parents.append(holder)
            level = _held_by(parents)
        if self.repeated or self.byte_arrays:
            for number, each in self._records.items():
                self.forms[number] = Tag.RECORD, [name_of(type(each)), wire.fields_of(each)], each

    def shell_of(self, value: Any) -> object:
        """Returns the encoding of the object while it is empty, or None if it is made whole."""
        if type(value) in _COLLECTIONS:
            return type(value)()
        tag, parts, _ = self.forms.get(id(value), (None, [], None))
        if tag == Tag.RECORD:
            return tagged(tag, [parts[0], {}])
        if tag == Tag.INSTANCE and all(type(each) in ATOMS for each in parts[1]):
            return tagged(tag, [*parts[:2], None, None])
        return None

    def check_cycles(self) -> None:
        """Refuses a cycle that could not be decoded, since a part would be needed before it is."""
        hashed = {}
        for number, value in self.repeated.items():
            if number in self.forms and self.shell_of(value) is None:
                if number in self._reached_from([value]):
                    raise ValueError(f"a {type(value).__name__} in it leads back to itself")
            elif getattr(type(value), "__hash__", None) not in (None, object.__hash__):
                hashed[number] = value
        # One search from all of these finds the only containers that could be at fault.
        for each in self._reached_from(list(hashed.values())).values():
            keys = [x for x in each if id(x) in hashed] if isinstance(each, _HASHING) else []
            if keys and id(each) in self._reached_from(keys):
                raise ValueError("an object is a key within one of its own attributes")

    def _reached_from(self, level: list[Any]) -> dict[int, Any]:
        found: dict[int, Any] = {}
        while level:
            holders = (self._look_at(each)[1] for each in level)
            held = _held_by([each for each in holders if each is not None])
            level = list({id(each): each for each in held if id(each) not in found}.values())
            found |= {id(each): each for each in level}
        return found

    def _look_at(self, item: Any) -> tuple[bool, object]:
        """Returns whether an object's identity matters, and a collection of what it holds."""
        kind = type(item)
        if kind in self._record_classes:
            self._records[id(item)] = item
            return True, wire.fields_of(item)
        if kind in _COLLECTIONS:
            return kind is not tuple and kind is not frozenset, item
        if kind is bytearray:
            self.byte_arrays.add(id(item))
            return True, None
        if kind in _BYTES and not item.dtype.hasobject:
            return True, None
        if kind is value_types.Unshared:
            return False, [item.array] if item.array.dtype.hasobject else None
        if kind is memoryview and type(owner_of(item)) is not bytes:
            self.has_loose_view = True
        is_scalar = isinstance(item, np.generic) and not item.dtype.hasobject
        is_scalar = is_scalar and kind.__module__ == "numpy"
        if kind in ATOMS or kind in _LEAVES or is_scalar or isinstance(item, Handle):
            return False, None
        if id(item) not in self.forms and (form := wire.take_apart(item)):
            self.forms[id(item)] = *form, item
        tag, parts, _ = self.forms.get(id(item), (Tag.CODE, [], None))
        if tag == Tag.RECORD:
            self._record_classes.add(kind)
        is_simple = tag == Tag.VALUE and all(type(each) in ATOMS for each in parts)
        if tag == Tag.CODE or is_simple:
            return False, None
        return tag != Tag.NAMED_TUPLE, [parts] if tag == Tag.SCALAR else parts


def _held_by(collections: list[Any]) -> list[Any]:
    # The garbage collector lists the items of many collections far sooner than a loop would.
    return [item for item in gc.get_referents(*collections) if type(item) not in ATOMS]


class _GraphWriter:
    """Writes each repeated object once, and a reference to it wherever it occurs again."""

    def __init__(self, graph: _ObjectGraph) -> None:
        self._graph = graph
        self._numbers: dict[int, int] = {}

    def wrap(self, value: object) -> object:
        graph = self._graph
        if type(value) in ATOMS or not (graph.repeated or graph.byte_arrays):
            return value
        if type(value) is value_types.Unshared and value.array.dtype.hasobject:
            value = value.array
        is_ours = type(value) in _COLLECTIONS or type(value) is bytearray
        is_ours = is_ours or id(value) in graph.repeated or id(value) in graph.forms
        return _Wrapped(value) if is_ours else value

    def write(self, item: Any) -> object:
        """Returns what msgpack is to write for an object, or None if it is not the writer's."""
        value = item.value if type(item) is _Wrapped else item
        if value is item and id(item) not in self._graph.forms and not self._graph.repeated:
            return None
        if id(value) in self._numbers:
            return tagged(Tag.REFERENCE, self._numbers[id(value)])
        if id(value) not in self._graph.repeated:
            return self._whole(value)
        self._numbers[id(value)] = len(self._numbers)
        shell = self._graph.shell_of(value)
        contents = self._whole(value) if shell is None else self._contents(value)
        return tagged(Tag.DEFINITION, [tagged(Tag.SHELL, shell), contents])

    def _whole(self, value: Any) -> object:
        if type(value) in _COLLECTIONS:
            tag, contents = _COLLECTIONS[type(value)], self._contents(value)
            return contents if tag is None else tagged(tag, contents)
        if type(value) is bytearray:
            return tagged(Tag.BYTE_ARRAY, value)
        if type(value) in _BYTES and not value.dtype.hasobject:
            return value
        if id(value) not in self._graph.forms:
            return None
        tag, parts, _ = self._graph.forms[id(value)]
        return tagged(tag, self._contents(parts) if type(parts) is list else parts)

    def _contents(self, value: Any) -> object:
        """Returns what fills an object's shell."""
        if type(value) is dict:
            return {self.wrap(key): self.wrap(item) for key, item in value.items()}
        if type(value) in _COLLECTIONS:
            return list(map(self.wrap, value))
        tag, parts, _ = self._graph.forms[id(value)]
        return self._contents(parts[1] if tag == Tag.RECORD else parts[2:])


def _encode(state: object, export_future: ExportFuture | None, copies_files: bool) -> Payload:
    graph = _ObjectGraph(state)
    if graph.has_loose_view:
        raise RefusedError(_VIEW)
    arrays: list[NDArray[Any]] = []

    def note(array: NDArray[Any]) -> None:
        _refuse_mapped(array, copies_files)
        if graph.byte_arrays and id(owner_of(array)) in graph.byte_arrays:
            raise RefusedError(_VIEW)
        arrays.append(array)

    def pack(spans: dict[ArrayLayout, Buffer]) -> Payload:
        writer = _GraphWriter(graph)
        return wire.pack(writer.wrap(state), False, note, writer.write, spans, export_future)

    payload = pack({})
    if len(arrays) > 1 and (spans := common_spans(arrays)):
        payload = pack(spans)
    wire.check_structure(payload.data)  # msgpack can write one level more than it reads.
    graph.check_cycles()
    return payload


def _refuse_mapped(array: Any, copies_files: bool) -> None:
    """Refuses an array in shared memory or a mapped file, since a copy would lose that link."""
    if type(owner_of(array)) is wire.SharedMemory:
        raise RefusedError(
            "is a view of a shared array; keep its handle, and take .array when needed"
        )
    while isinstance(array, np.ndarray):
        mode = array.mode if isinstance(array, np.memmap) else None
        if mode and not copies_files:
            raise RefusedError("maps a file; keep its path")
        if mode in ("r+", "w+"):
            raise RefusedError("writes to a mapped file; keep its path, or map it with mode='r'")
        array = array.base
