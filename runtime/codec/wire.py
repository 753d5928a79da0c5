"""The encoding of values as msgpack and raw arrays.

A type that msgpack lacks is written as the one-entry map `{extension(code): parts}`. The parts
are ordinary msgpack, so one packer does the whole value and its nesting limit covers all of it.
Checkpoints hold this encoding, and docs/checkpoint-format.md describes it.
"""

import contextlib
import dataclasses
import enum
import functools
import mmap
from collections.abc import Callable
from types import MemberDescriptorType
from typing import Any, ClassVar, Self

import msgpack
import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr
from numpy.typing import NDArray

from chares.runtime.buffers import Buffer, allocate
from chares.runtime.class_names import UnknownClassError, find_class, name_of, with_present_names
from chares.runtime.codec import functions, instances, own_code, value_types
from chares.runtime.codec.array_overlap import ArrayLayout, layout_of

# These types are immutable and native to msgpack, so they need no copy until they leave the rank.
ATOMS = frozenset({type(None), bool, int, float, str, bytes})
# These are written without a look at what has been registered.
BASIC_TYPES = ATOMS | {list, dict, tuple, set, frozenset, complex, bytearray, np.ndarray}

TOO_LARGE = "has over 4 GiB outside its arrays; put large data in NumPy arrays"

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
    VALUE = 16
    INSTANCE = 17
    REGISTERED = 18
    CODE = 19
    FUTURE = 127  # It occurs in a chare that is moving or a call that waits, and never in a file.


_KEYS = {tag: msgpack.ExtType(tag.value, b"") for tag in Tag}
_PLAIN_KEYS: dict[type, Any] = {
    tuple: _KEYS[Tag.TUPLE],
    set: _KEYS[Tag.SET],
    frozenset: _KEYS[Tag.FROZENSET],
}
# These dataclasses and named tuples have been encoded, and a checkpoint could not build them then.
_unbuildable: set[type] = set()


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
            BUILDERS[tag] = TagBuilder(cls.__chares_build__)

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


class NeedsSharing(Exception):
    """A message holds an instance, which may rely on objects that are shared within it."""


class UnsendableError(TypeError):
    """A value cannot be sent. `path` leads to the part at fault, and `reason` says why."""

    def __init__(self, path: str, reason: str) -> None:
        super().__init__(f"{path} {reason}")
        self.path, self.reason = path, reason

    def named(self, name: str, of: str) -> TypeError:
        return TypeError(f"{name}{self.path} {of} {self.reason}")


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
    """Builds one tagged value of a checkpoint from its parts."""
    if tag == Tag.CODE and not own_code.may_be_saved(functions.find(parts)):
        raise UnknownClassError(parts, "function or class", is_unregistered=True)
    if tag in (Tag.RECORD, Tag.NAMED_TUPLE) and not own_code.may_be_built(find_class(parts[0])):
        raise UnknownClassError(parts[0], is_unregistered=True)
    return build_array(payload, False, parts) if tag == Tag.ARRAY else BUILDERS[tag].build(parts)


def check_code(payload: Payload) -> None:
    """Raises if a payload names a function or a class that `build` would refuse."""

    def refuse(name: str) -> None:
        raise UnsendableError(
            "",
            f"holds {name.replace(':', '.')}, which is not the program's own code; a "
            "checkpoint may name it only after chares.register has been called for it",
        )

    def check(name: str) -> None:
        if not own_code.may_be_saved(functions.find(name)):
            refuse(name)

    def find_builder(code: int, _: bytes) -> TagBuilder:
        return TagBuilder(check if code == Tag.CODE else type)

    for kind in list(_unbuildable):
        if not own_code.may_be_built(kind) and msgpack.packb(name_of(kind)) in payload.data:
            refuse(name_of(kind))
    if msgpack.packb(_KEYS[Tag.CODE]) in payload.data:
        unpack(payload.data, find_builder)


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
    export_future: Callable[[Any], object] | None = None,
) -> Payload:
    """Encodes a value, with the hooks that a chare's state needs.

    An array whose layout is among the `spans` is written as a view of that buffer. `on_array` is
    called for each array, and with it read-only arrays are marked as such. `write_other` is given
    any object that is not of a basic type, and `export_future` any that has no encoding at all.
    """
    buffers: list[Buffer] = (
        list({id(span): span for span in spans.values()}.values()) if spans else []
    )
    places = {id(span): place for place, span in enumerate(buffers)} if spans else {}

    def write_array(array: Any) -> object:
        if on_array is None:
            return {_KEYS[Tag.ARRAY]: array_parts(array)}
        on_array(array)
        written = {_KEYS[Tag.ARRAY]: array_parts(array)}
        return written if array.flags.writeable else {_KEYS[Tag.READ_ONLY]: written}

    def array_parts(array: NDArray[Any], may_share: bool = True) -> list[Any]:
        if spans and may_share and (span := spans.get(layout_of(array))) is not None:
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
        if (kind is np.ndarray or kind is np.memmap) and not item.dtype.hasobject:
            return write_array(item)
        if isinstance(item, Handle):
            return {_KEYS[item._chares_tag]: item.__chares_parts__()}
        if kind is int:
            return {_KEYS[Tag.BIG_INTEGER]: hex(item)}
        if kind is complex:
            return {_KEYS[Tag.COMPLEX]: [item.real, item.imag]}
        if kind is value_types.Unshared and not (item := item.array).dtype.hasobject:
            return {_KEYS[Tag.ARRAY]: array_parts(item, False)}
        if write_other is not None and (written := write_other(item)) is not None:
            return written
        if (found := take_apart(item)) is None:
            if export_future is None:
                raise TypeError
            return {_KEYS[Tag.FUTURE]: export_future(item)}
        if found[0] == Tag.INSTANCE and not (write_other or instances.is_plain_container(kind)):
            raise NeedsSharing
        return {_KEYS[found[0]]: found[1]}

    data = msgpack.packb(
        value, default=write, strict_types=True, unicode_errors="surrogatepass", buf_size=1024
    )
    if len(data) > _MOST_BYTES:
        raise ValueError("too large")
    return Payload(data, buffers)


def take_apart(value: Any) -> tuple[Tag, Any] | None:
    """Returns the tag and the parts of a value that is not of a basic type, if it can travel."""
    try:
        kind: Any = type(value)
        return form_of(kind)(value)
    except Exception as error:  # It may come from the user's `__getstate__` or `encode`.
        raise RefusedError(
            f"has the type {type(value).__qualname__}, and cannot be sent or saved ({error})"
        ) from None


@functools.lru_cache(1024)
def form_of(kind: type) -> Callable[[Any], tuple[Tag, Any] | None]:
    """Chooses how the values of a type are taken apart. `chares.register` clears this cache."""
    registration = own_code.registration_of(kind)
    if registration and (encode := registration.encode):
        return lambda value: (Tag.REGISTERED, [name_of(registration.target), encode(value)])
    base = next((each for each in (BaseException, enum.Enum) if issubclass(kind, each)), kind)
    if (is_record_class(kind) or is_named_tuple(kind)) and not own_code.may_be_built(kind):
        _unbuildable.add(kind)
    if is_record_class(kind):
        return lambda value: (Tag.RECORD, [name_of(kind), fields_of(value)])
    if is_named_tuple(kind):
        return _named_tuple_form
    if issubclass(kind, np.number) and instances.can_travel(kind):
        base = np.number  # It is the program's own subclass, which an array would not keep.
    elif issubclass(kind, np.generic) and kind is not np.record:
        return lambda value: (Tag.SCALAR, np.asarray(value))
    codec = value_types.codec_for(base)
    is_instance = not issubclass(kind, type) and instances.can_travel(kind)

    def parts_of(value: Any) -> tuple[Tag, Any] | None:
        if callable(value) and (name := functions.name_of(value)):
            return Tag.CODE, name
        if codec:
            return Tag.VALUE, [codec.name, *codec.encode(value)]
        return (Tag.INSTANCE, instances.parts_of(value)) if is_instance else None

    return parts_of


def is_record_class(kind: type) -> bool:
    """Returns whether instances travel as a dataclass's fields."""
    if not dataclasses.is_dataclass(kind) or issubclass(kind, BaseException | enum.Enum):
        return False
    if instances.native_base(kind) is not object:  # Its fields are not all that it holds.
        return False
    return not (instances.has_own_state(kind) and instances.can_travel(kind))


def fields_of(record: Any) -> dict[str, Any]:
    """Returns a dataclass's attributes, and those of its slots that are set."""
    kind: Any = type(record)
    fields = dict(getattr(record, "__dict__", ()))
    for name, slot in _slots_of(kind):
        with contextlib.suppress(AttributeError):
            fields[name] = slot.__get__(record)
    fields.pop(instances.TYPE_HINT, None)
    return fields


@functools.lru_cache(1024)
def _slots_of(kind: Any) -> list[tuple[str, Any]]:
    # The fields come first, in their own order, since a job's identity depends on it.
    fields = [field.name for field in dataclasses.fields(kind)]
    names = dict.fromkeys([*fields, *(name for base in kind.__mro__ for name in vars(base))])
    found = ((name, getattr(kind, name, None)) for name in names)
    return [(name, slot) for name, slot in found if type(slot) is MemberDescriptorType]


def _named_tuple_form(value: Any) -> tuple[Tag, Any]:
    parts: list[Any] = [name_of(type(value)), list(value)]
    if attributes := getattr(value, "__dict__", None):  # SciPy's results have some.
        parts.append(dict(attributes))
    return Tag.NAMED_TUPLE, parts


def are_names(attributes: object) -> bool:
    return type(attributes) is dict and all(type(name) is str for name in attributes)


def is_named_tuple(kind: type) -> bool:
    return issubclass(kind, tuple) and hasattr(kind, "_fields") and not issubclass(kind, enum.Enum)


def _build_if_tagged(entries: dict[Any, Any]) -> object:
    if len(entries) == 1:
        [(key, parts)] = entries.items()
        if type(key) is TagBuilder:
            return key.build(parts)
    return entries


def build_array(payload: Payload, shared: bool, parts: list[Any]) -> NDArray[Any]:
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
    value: object = tuple.__new__(kind, parts[1])
    if parts[2:]:
        vars(value).update(parts[2])
    return value


BUILDERS: dict[int, TagBuilder] = {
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
    Tag.VALUE: TagBuilder(value_types.build),
    Tag.INSTANCE: TagBuilder(instances.build),
    Tag.REGISTERED: TagBuilder(instances.build_registered),
    Tag.CODE: TagBuilder(functions.find),
}
