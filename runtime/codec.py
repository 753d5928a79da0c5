"""Turns values into msgpack and raw arrays, and back. Nothing is pickled.

A type that msgpack lacks is written as the one-entry map `{extension(code): parts}`. The parts
are ordinary msgpack, so one packer does the whole value and its nesting limit covers all of it.
Checkpoints hold this encoding, and docs/checkpoint-format.md describes it.
"""

import dataclasses
import enum
import mmap
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, ClassVar, Self

import msgpack
import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr
from numpy.typing import NDArray

from chares.runtime.array_overlap import ArrayLayout, layout_of
from chares.runtime.buffers import Buffer, allocate
from chares.runtime.class_names import find_class, name_of, with_present_names

# These types are immutable and native to msgpack, so they need no copy until they leave the rank.
ATOMS = frozenset({type(None), bool, int, float, str, bytes})

SENDABLE = (
    "None, numbers, strings, bytes, lists, tuples, dicts, sets, dataclasses, "
    "NumPy arrays and scalars, and proxies"
)

TOO_LARGE = "has over 4 GiB outside its arrays; put large data in NumPy arrays"
_TOO_DEEP = "contains itself, or is too deeply nested; keep to 150 levels"

# An array smaller than this is cheaper inside the envelope than in a message of its own.
INLINE_BYTES = 2048

# An envelope travels, and is saved, as one msgpack value.
_MOST_BYTES = (1 << 32) - 8

_MOST_LEVELS = 1024  # msgpack reads values that are nested this deep at most.


class Tag(enum.IntEnum):
    """The codes of the types that msgpack lacks. Checkpoints hold them, so they never change."""

    TUPLE = 0
    SET = 1
    FROZENSET = 2
    ARRAY = 3
    SCALAR = 4
    RECORD = 5
    NAMED_TUPLE = 6
    PROXY = 7
    BIG_INTEGER = 8
    COMPLEX = 9
    SHARED_ARRAY = 10
    BYTE_ARRAY = 11
    SHELL = 12
    DEFINITION = 13
    REFERENCE = 14
    READ_ONLY = 15
    FUTURE = 127  # It occurs only in a chare that is moving, and never in a file.


_KEYS = {tag: msgpack.ExtType(tag.value, b"") for tag in Tag}
_PLAIN_KEYS: dict[type, Any] = {
    tuple: _KEYS[Tag.TUPLE],
    set: _KEYS[Tag.SET],
    frozenset: _KEYS[Tag.FROZENSET],
}


class Payload:
    """An encoded value: the envelope, and the large arrays that travel beside it."""

    __slots__ = ("buffers", "data")

    def __init__(self, data: bytes, buffers: list[Buffer]) -> None:
        self.data = data
        self.buffers = buffers

    def size(self) -> int:
        return len(self.data) + sum(map(len, self.buffers))


class Handle:
    """A reference that travels as a few plain values. A proxy is one, and so is a shared array."""

    __slots__ = ()
    _chares_tag: ClassVar[Tag]

    def __init_subclass__(cls, tag: Tag | None = None) -> None:
        if tag is not None:
            cls._chares_tag = tag
            _BUILDERS[tag] = TagBuilder(cls.__chares_build__)

    def __chares_parts__(self) -> list[Any]:
        raise NotImplementedError

    @classmethod
    def __chares_build__(cls, parts: list[Any]) -> Self:
        raise NotImplementedError


class TagBuilder:
    """The object that a tag is unpacked to. It makes the value from the parts that follow."""

    __slots__ = ("build",)

    def __init__(self, build: Callable[[Any], object]) -> None:
        self.build = build


class SharedMemory(mmap.mmap):
    """The memory of a host-shared array."""


class RefusedError(TypeError):
    """A value cannot be sent although its type can. The message says why."""


class UnsendableError(TypeError):
    """A value cannot be sent. `path` leads to the part at fault, and `reason` says why."""

    def __init__(self, path: str, reason: str) -> None:
        super().__init__(f"{path} {reason}")
        self.path, self.reason = path, reason

    def named(self, name: str, of: str) -> TypeError:
        return TypeError(f"{name}{self.path} {of} {self.reason}")


def encode(value: object, *, copy: bool = True) -> Payload:
    """Encodes a value. Without `copy`, the buffers are views that its owner can still change."""
    return encode_or_explain(value, lambda part: pack(part, copy))


def encode_or_explain(value: object, attempt: Callable[[object], Payload]) -> Payload:
    """Encodes the value by `attempt`, or raises an error that says which part is at fault."""
    try:
        return attempt(value)
    except TypeError as error:
        path, part = _find_unsendable_part(value, attempt)
        what = type(part).__qualname__
        if isinstance(part, np.ndarray):
            what += f" of dtype {part.dtype}"
        reason = f"has the type {what}, which cannot be sent or saved; use {SENDABLE}"
        raise UnsendableError(path, str(error) if type(error) is RefusedError else reason) from None
    except ValueError as error:
        reason = f"cannot be sent or saved ({error})"
        if "too large" in str(error):
            reason = TOO_LARGE
        elif isinstance(error, msgpack.StackError) or "recursion" in str(error):
            reason = _TOO_DEEP
        raise UnsendableError("", reason) from None


def decode(
    payload: Payload, *, shared: bool = False, builders: Mapping[int, Callable[[Any], object]] = {}
) -> Any:
    """Decodes a trusted payload. Unless it is `shared`, the value takes over its buffers."""

    def find_builder(code: int, _: bytes) -> TagBuilder:
        if code in _BUILDERS:
            return _BUILDERS[code]
        return TagBuilder(
            partial(_build_array, payload, shared) if code == Tag.ARRAY else builders[code]
        )

    return unpack(payload.data, find_builder)


def unpack(data: bytes, find_builder: Callable[[int, bytes], TagBuilder]) -> Any:
    return msgpack.unpackb(
        data,
        ext_hook=find_builder,
        max_ext_len=0,
        object_hook=_build_if_tagged,
        strict_map_key=False,
        unicode_errors="surrogatepass",
    )


def build(payload: Payload, tag: Tag, parts: Any) -> object:
    """Builds one tagged value from its parts, as `decode` would."""
    return _build_array(payload, False, parts) if tag == Tag.ARRAY else _BUILDERS[tag].build(parts)


def check_structure(data: bytes) -> None:
    """Raises if msgpack data is cut short or too deep, without allocating any of its lists."""
    if len(data) > _MOST_LEVELS:
        walker = msgpack.Unpacker(max_buffer_size=len(data), read_size=len(data))
        walker.feed(data)
        walker.skip()


def tagged(tag: Tag, parts: object) -> dict[Any, Any]:
    return {_KEYS[tag]: parts}


def pack(
    value: object,
    copy: bool,
    on_array: Callable[[NDArray[Any]], None] | None = None,
    write_other: Callable[[Any], object] | None = None,
    spans: dict[ArrayLayout, Buffer] | None = None,
) -> Payload:
    """Encodes a value, with the hooks that a chare's state needs.

    An array whose layout is among the `spans` is written as a view of that buffer. `on_array` is
    called for each array, and with it read-only arrays are marked as such. `write_other` is given
    any object of an unknown type.
    """
    buffers: list[Buffer] = (
        list({id(span): span for span in spans.values()}.values()) if spans else []
    )
    places = {id(span): place for place, span in enumerate(buffers)} if spans else {}

    def write_array(array: Any) -> object:
        if array.dtype.hasobject:
            raise TypeError
        if on_array is None:
            return {_KEYS[Tag.ARRAY]: array_parts(array)}
        on_array(array)
        written = {_KEYS[Tag.ARRAY]: array_parts(array)}
        return written if array.flags.writeable else {_KEYS[Tag.READ_ONLY]: written}

    def array_parts(array: NDArray[Any]) -> list[Any]:
        if spans and (span := spans.get(layout_of(array))) is not None:
            window = [places[id(span)], array.ctypes.data - span.ctypes.data, list(array.strides)]
            return [dtype_to_descr(array.dtype), list(array.shape), False, window]
        # Keeping Fortran order keeps the order of later sums, and so their bits.
        transposed = array.flags.f_contiguous and not array.flags.c_contiguous
        if transposed:
            array = array.T
        data: bytes | int = len(buffers)
        if array.nbytes < INLINE_BYTES:
            data = array.tobytes()
        elif copy or not array.flags.c_contiguous:
            buffers.append(allocate(array.nbytes))
            np.ndarray(array.shape, array.dtype, buffers[-1])[...] = array
        else:
            buffers.append(np.asarray(array).reshape(-1).view(np.uint8))
        return [dtype_to_descr(array.dtype), list(array.shape), transposed, data]

    def write(item: Any) -> object:
        kind = type(item)
        if kind in _PLAIN_KEYS:
            return {_PLAIN_KEYS[kind]: list(item)}
        if kind is np.ndarray or kind is np.memmap:
            return write_array(item)
        if isinstance(item, Handle):
            return {_KEYS[item._chares_tag]: item.__chares_parts__()}
        if isinstance(item, np.generic):
            return {_KEYS[Tag.SCALAR]: np.asarray(item)}
        if dataclasses.is_dataclass(kind):
            return {_KEYS[Tag.RECORD]: [name_of(kind), fields_of(item)]}
        if is_named_tuple(kind):
            return {_KEYS[Tag.NAMED_TUPLE]: [name_of(kind), list(item)]}
        if kind is int:
            return {_KEYS[Tag.BIG_INTEGER]: hex(item)}
        if kind is complex:
            return {_KEYS[Tag.COMPLEX]: [item.real, item.imag]}
        if write_other is not None:
            return write_other(item)
        raise TypeError

    data = msgpack.packb(
        value, default=write, strict_types=True, unicode_errors="surrogatepass", buf_size=1024
    )
    if len(data) > _MOST_BYTES:
        raise ValueError("too large")
    return Payload(data, buffers)


def fields_of(record: Any) -> dict[str, Any]:
    if hasattr(record, "__dict__"):
        return dict(vars(record))
    return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}


def are_names(attributes: object) -> bool:
    return type(attributes) is dict and all(type(name) is str for name in attributes)


def is_named_tuple(kind: type) -> bool:
    return issubclass(kind, tuple) and hasattr(kind, "_fields")


def _find_unsendable_part(
    value: object, attempt: Callable[[object], Payload]
) -> tuple[str, object]:
    def is_refused(part: object) -> bool:
        try:
            attempt(part)
        except TypeError:
            return True
        return False

    def refused_within(path: str, whole: object) -> Iterator[tuple[str, object]]:
        parts = ((path + step, part) for step, part in _parts(whole) if id(part) not in seen)
        return (each for each in parts if is_refused(each[1]))

    # A state may hold itself, so the search can come to parts that only lead back.
    seen = {id(value)}
    trail: list[Iterator[tuple[str, object]]] = [iter([("", value)])]
    while True:
        if (found := next(trail[-1], None)) is None:
            trail.pop()
            continue
        path, value = found
        seen.add(id(value))
        if not any(is_refused(part) for _, part in _parts(value)):
            return found
        trail.append(refused_within(path, value))


def _parts(value: Any) -> Iterator[tuple[str, object]]:
    if type(value) is dict:
        for key, item in value.items():
            yield from ((f"[{key!r}]", key), (f"[{key!r}]", item))
    elif type(value) in (list, tuple) or is_named_tuple(type(value)):
        yield from ((f"[{at}]", item) for at, item in enumerate(value))
    elif type(value) in (set, frozenset):
        yield from (("{…}", item) for item in value)
    elif dataclasses.is_dataclass(type(value)):
        yield from ((f".{name}", item) for name, item in fields_of(value).items())


def _build_if_tagged(entries: dict[Any, Any]) -> object:
    if len(entries) == 1:
        [(key, parts)] = entries.items()
        if type(key) is TagBuilder:
            return key.build(parts)
    return entries


def _build_array(payload: Payload, shared: bool, parts: list[Any]) -> NDArray[Any]:
    description, shape, transposed, data = parts
    window = []  # An array that shares its buffer has an offset and strides here.
    if isinstance(data, list):
        buffer = payload.buffers[data[0]]
        window = data[1:]
    elif isinstance(data, bytes):
        buffer = np.frombuffer(data, np.uint8).copy()
    else:
        buffer = payload.buffers[data].copy() if shared else payload.buffers[data]
    dtype = descr_to_dtype(description)
    if dtype.hasobject:
        raise ValueError("an array of Python objects cannot be decoded")
    array: NDArray[Any] = np.ndarray(shape, dtype, buffer, *window)
    return array.T if transposed else array


def _made_read_only(array: object) -> object:
    if type(array) is not np.ndarray:
        raise TypeError("only an array can be read-only")
    array.flags.writeable = False
    return array


def _build_record(parts: list[Any]) -> object:
    kind = find_class(parts[0])
    if not dataclasses.is_dataclass(kind):
        raise TypeError(f"{parts[0]} is not a dataclass")
    record: object = object.__new__(kind)
    for name, value in with_present_names(kind, parts[1]).items():
        object.__setattr__(record, name, value)
    return record


def _build_named_tuple(parts: list[Any]) -> object:
    kind = find_class(parts[0])
    if not is_named_tuple(kind):
        raise TypeError(f"{parts[0]} is not a named tuple")
    if len(parts[1]) != len(kind._fields):  # type: ignore[attr-defined]
        raise TypeError(f"{parts[0]} does not have {len(parts[1])} fields")
    return tuple.__new__(kind, parts[1])


_BUILDERS: dict[int, TagBuilder] = {
    Tag.TUPLE: TagBuilder(tuple),
    Tag.SET: TagBuilder(set),
    Tag.FROZENSET: TagBuilder(frozenset),
    Tag.SCALAR: TagBuilder(lambda array: array[()]),
    Tag.RECORD: TagBuilder(_build_record),
    Tag.NAMED_TUPLE: TagBuilder(_build_named_tuple),
    Tag.BIG_INTEGER: TagBuilder(lambda digits: int(digits, 16)),
    Tag.BYTE_ARRAY: TagBuilder(bytearray),
    Tag.READ_ONLY: TagBuilder(_made_read_only),
    Tag.COMPLEX: TagBuilder(lambda parts: complex(*parts)),
}
