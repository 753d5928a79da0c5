"""Turns values into msgpack and raw arrays, and back. Nothing is pickled.

A type that msgpack lacks is written as the one-entry map `{extension(code): parts}`. The parts
are ordinary msgpack, so one packer does the whole value and its nesting limit covers all of it.
"""

import dataclasses
import functools
import mmap
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import msgpack
import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr
from numpy.typing import NDArray

from chares.runtime.buffers import Buffer, allocate
from chares.runtime.names import find_class, name_of
from chares.runtime.overlap import common_spans, owner_of

# Immutable and native to msgpack, so these need no copy until they leave the rank.
ATOMS = frozenset({type(None), bool, int, float, str, bytes})

SENDABLE = (
    "None, numbers, strings, bytes, lists, tuples, dicts, sets, dataclasses, "
    "NumPy arrays and scalars, and proxies"
)

# An array smaller than this is cheaper inside the envelope than in a message of its own.
INLINE_BYTES = 2048

# Checkpoints hold these codes, so their meanings never change.
_TAGS = [msgpack.ExtType(code, b"") for code in range(11)]
_TUPLE, _SET, _FROZENSET, _ARRAY, _SCALAR, _RECORD, _NAMED_TUPLE, _HANDLE = _TAGS[:8]
_BIG, _COMPLEX, _LOAN = _TAGS[8:]
_PLAIN_TAGS: dict[type, Any] = {tuple: _TUPLE, set: _SET, frozenset: _FROZENSET}


class Parcel:
    """An encoded value: the envelope, and the large arrays that travel beside it."""

    __slots__ = ("buffers", "data")

    def __init__(self, data: bytes, buffers: list[Buffer]) -> None:
        self.data = data
        self.buffers = buffers

    def size(self) -> int:
        return len(self.data) + sum(map(len, self.buffers))


class Handle:
    """A reference that travels as a few plain values. Its one direct subclass is the proxy."""

    __slots__ = ()
    _chares_class: ClassVar[type["Handle"]]

    def __chares_parts__(self) -> list[Any]:
        raise NotImplementedError

    @classmethod
    def __chares_build__(cls, parts: list[Any]) -> Self:
        raise NotImplementedError


class Outline(str):
    """Stands for a value."""

    def __repr__(self) -> str:
        return f"<{self}>"


class SharedMemory(mmap.mmap):
    """The memory of a host-shared array."""


# Gives plain values that stand for an object which cannot leave its rank, or raises TypeError.
Lend = Callable[[Any], tuple[Any, ...]]


class UnsendableError(TypeError):
    """`reason` says what is wrong with the value that `path` leads to."""

    def __init__(self, path: str, reason: str) -> None:
        super().__init__(f"{path} {reason}")
        self.path, self.reason = path, reason

    def named(self, name: str, of: str) -> TypeError:
        return TypeError(f"{name}{self.path} {of} {self.reason}")


def encode(value: object, *, copy: bool = True) -> Parcel:
    """Without `copy`, the parcel's buffers are views that the value's owner can still change."""
    return _explained(value, lambda part: _encode(part, copy))


def encode_state(state: object, lend: Lend | None) -> Parcel:
    """Makes no copy. Arrays that overlap stay so, but a view of shared memory is refused."""
    arrays: list[NDArray[Any]] = []
    parcel = _explained(state, lambda part: _encode(part, False, arrays, lend))
    if len(arrays) > 1 and (spans := common_spans(arrays)):
        return _encode(state, False, [], lend, spans)
    return parcel


def _explained(value: object, attempt: Callable[[object], Parcel]) -> Parcel:
    try:
        return attempt(value)
    except TypeError:
        path, culprit = _find_culprit(value, attempt)
        what = type(culprit).__qualname__
        if isinstance(culprit, np.ndarray):
            what += f" of dtype {culprit.dtype}"
        reason = f"has the type {what}, which cannot be sent or saved; use {SENDABLE}"
        if _is_shared_view(culprit):
            reason = "is a view of a shared array; keep its handle, and take .array when needed"
        raise UnsendableError(path, reason) from None
    except ValueError as error:
        reason = f"contains itself, or is too large or too deeply nested to send ({error})"
        raise UnsendableError("", reason) from None


def decode(parcel: Parcel, *, shared: bool = False, borrow: Callable[[Any], object] = tuple) -> Any:
    """Unless the parcel is `shared`, the value takes over its buffers."""

    def build_array(parts: list[Any]) -> NDArray[Any]:
        description, shape, transposed, data = parts
        window = []  # an offset and strides, for an array that shares its buffer
        if isinstance(data, list):
            buffer, window = parcel.buffers[data[0]], data[1:]
        elif isinstance(data, bytes):
            buffer = np.frombuffer(data, np.uint8).copy()
        else:
            buffer = parcel.buffers[data].copy() if shared else parcel.buffers[data]
        dtype = descr_to_dtype(description)
        if dtype.hasobject:
            raise ValueError("an array of Python objects cannot be decoded")
        array: NDArray[Any] = np.ndarray(shape, dtype, buffer, *window)
        return array.T if transposed else array

    def find_builder(code: int, _: bytes) -> _Builder:
        if code in _BUILDERS:
            return _BUILDERS[code]
        return _Builder(build_array if code == _ARRAY.code else borrow)

    return msgpack.unpackb(
        parcel.data,
        ext_hook=find_builder,
        object_hook=_build_if_tagged,
        strict_map_key=False,
        unicode_errors="surrogatepass",
    )


def decode_blindly(parcel: Parcel) -> Any:
    """Looks up no class. What needs one, and every array, comes as a few words of `Outline`."""

    def outline(code: int, parts: Any) -> object:
        if code == _ARRAY.code and not parts[1] and isinstance(parts[3], bytes):
            return np.frombuffer(parts[3], descr_to_dtype(parts[0])).reshape(())
        if code == _ARRAY.code:
            shape = parts[1][::-1] if parts[2] else parts[1]
            return Outline(f"{descr_to_dtype(parts[0])} array of shape {tuple(shape)}")
        if code in (_RECORD.code, _NAMED_TUPLE.code):
            fields = parts[1].items() if code == _RECORD.code else enumerate(parts[1])
            plain = (f", {name}={each!r:.30}" for name, each in fields if type(each) in ATOMS)
            return Outline(f"{parts[0].rpartition(':')[2]}{''.join(plain)}")
        if code == _SCALAR.code and isinstance(parts, Outline):
            return parts
        if code == _HANDLE.code:
            return Outline("a proxy")
        return _BUILDERS[code].build(parts)

    return msgpack.unpackb(
        parcel.data,
        ext_hook=lambda code, _: _Builder(functools.partial(outline, code)),
        object_hook=_build_if_tagged,
        strict_map_key=False,
        unicode_errors="surrogatepass",
    )


def _encode(
    value: object,
    copy: bool,
    state_arrays: list[NDArray[Any]] | None = None,
    lend: Lend | None = None,
    spans: dict[int, Buffer] | None = None,
) -> Parcel:
    """For a chare's state, it adds each array to `state_arrays`."""
    buffers: list[Buffer] = (
        list({id(span): span for span in spans.values()}.values()) if spans else []
    )
    places = {id(span): place for place, span in enumerate(buffers)} if spans else {}

    def array_parts(array: NDArray[Any]) -> list[Any]:
        if array.dtype.hasobject or (state_arrays is not None and _is_shared_view(array)):
            raise TypeError
        if state_arrays is not None:
            state_arrays.append(array)
        if spans and (span := spans.get(id(array))) is not None:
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

    def tagged(item: Any) -> dict[Any, Any]:
        kind = type(item)
        if kind in _PLAIN_TAGS:
            return {_PLAIN_TAGS[kind]: list(item)}
        if kind is np.ndarray or kind is np.memmap:
            return {_ARRAY: array_parts(item)}
        if isinstance(item, Handle):
            return {_HANDLE: item.__chares_parts__()}
        if isinstance(item, np.generic):
            return {_SCALAR: np.asarray(item)}
        if dataclasses.is_dataclass(kind):
            return {_RECORD: [name_of(kind), _attributes(item)]}
        if _is_named_tuple(kind):
            return {_NAMED_TUPLE: [name_of(kind), list(item)]}
        if kind is int:
            return {_BIG: hex(item)}
        if kind is complex:
            return {_COMPLEX: [item.real, item.imag]}
        if lend is not None:
            return {_LOAN: lend(item)}
        raise TypeError

    data = msgpack.packb(
        value, default=tagged, strict_types=True, unicode_errors="surrogatepass", buf_size=1024
    )
    return Parcel(data, buffers)


def _attributes(record: Any) -> dict[str, Any]:
    if hasattr(record, "__dict__"):
        return dict(vars(record))
    return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}


def _is_named_tuple(kind: type) -> bool:
    return issubclass(kind, tuple) and hasattr(kind, "_fields")


def _is_shared_view(value: object) -> bool:
    return isinstance(value, np.ndarray) and type(owner_of(value)) is SharedMemory


def _find_culprit(value: object, attempt: Callable[[object], Parcel]) -> tuple[str, object]:
    for step, part in _parts(value):
        try:
            attempt(part)
        except TypeError:
            path, culprit = _find_culprit(part, attempt)
            return step + path, culprit
    return "", value


def _parts(value: Any) -> Iterator[tuple[str, object]]:
    if type(value) is dict:
        for key, item in value.items():
            yield from ((f"[{key!r}]", key), (f"[{key!r}]", item))
    elif type(value) in (list, tuple) or _is_named_tuple(type(value)):
        yield from ((f"[{at}]", item) for at, item in enumerate(value))
    elif type(value) in (set, frozenset):
        yield from (("{…}", item) for item in value)
    elif dataclasses.is_dataclass(type(value)):
        yield from ((f".{name}", item) for name, item in _attributes(value).items())


class _Builder:
    __slots__ = ("build",)

    def __init__(self, build: Callable[[Any], object]) -> None:
        self.build = build


def _build_if_tagged(entries: dict[Any, Any]) -> object:
    if len(entries) == 1:
        [(key, parts)] = entries.items()
        if type(key) is _Builder:
            return key.build(parts)
    return entries


def _build_record(parts: list[Any]) -> object:
    kind = find_class(parts[0])
    if not dataclasses.is_dataclass(kind):
        raise TypeError(f"{parts[0]} is not a dataclass")
    record: object = object.__new__(kind)
    for name, value in parts[1].items():
        object.__setattr__(record, name, value)
    return record


def _build_named_tuple(parts: list[Any]) -> object:
    kind = find_class(parts[0])
    if not _is_named_tuple(kind):
        raise TypeError(f"{parts[0]} is not a named tuple")
    return tuple.__new__(kind, parts[1])


_BUILDERS = {
    _TUPLE.code: _Builder(tuple),
    _SET.code: _Builder(set),
    _FROZENSET.code: _Builder(frozenset),
    _SCALAR.code: _Builder(lambda array: array[()]),
    _RECORD.code: _Builder(_build_record),
    _NAMED_TUPLE.code: _Builder(_build_named_tuple),
    _HANDLE.code: _Builder(lambda parts: Handle._chares_class.__chares_build__(parts)),
    _BIG.code: _Builder(lambda digits: int(digits, 16)),
    _COMPLEX.code: _Builder(lambda parts: complex(*parts)),
}
