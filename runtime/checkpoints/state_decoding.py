"""Decodes a state that comes from a file. The codec trusts its input, so each part is checked."""

import functools
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from chares.runtime.checkpoints.manifest import checked_collection, expect, is_count
from chares.runtime.codec import wire
from chares.runtime.codec.sharing import SharedObjects
from chares.runtime.codec.wire import ATOMS, Payload, Tag, are_names
from chares.runtime.keys import checked_key
from chares.runtime.placement import ARRAY, GROUPS, SINGLE, SPARSE, ChareCollection

Build = Callable[[Payload, Tag, Any], object]

# NumPy's own parser takes much more than this, and some of that crashes it.
_PLAIN_DTYPE = re.compile(
    r"[<>|](?:[biufc][0-9]{1,2}|[SUV][0-9]{1,10}|[mM]8(?:\[(?:[1-9][0-9]{0,9})?[A-Za-z]{1,2}\])?)"
)
_MOST_AXES = 64

# This has the allowed types of each part, for the tags whose parts are a list of fixed length.
# None allows any type.
_LAYOUTS: dict[Tag, tuple[set[type] | None, ...]] = {
    Tag.ARRAY: ({str, list}, {list}, {bool}, {bytes, int, list}),
    Tag.RECORD: ({str}, {dict}),
    Tag.NAMED_TUPLE: ({str}, {list}),
    Tag.PROXY: ({int}, {int}, {int}, {str}, {list}, {int, str, tuple, type(None)}),
    Tag.COMPLEX: ({float}, {float}),
    Tag.INSTANCE: ({str}, {list}, {list, type(None)}, None),
    Tag.REGISTERED: ({str}, None),
    Tag.SHARED_ARRAY: ({int}, {list}, {str, list}),
}
_SAVED_TAGS = {tag.value: tag for tag in Tag if tag != Tag.FUTURE}


def decode_state(
    payload: Payload, build: Build = wire.build, references: SharedObjects | None = None
) -> Any:
    """Decodes a state, which takes over the payload's buffers.

    Call it within `attributing_errors_to`.
    """
    unbuilt = 0
    whole = set[int]()
    of_shared = (references or SharedObjects()).builders

    def find_builder(code: int, _: bytes) -> wire.TagBuilder:
        nonlocal unbuilt
        expect(code in _SAVED_TAGS, "a state has an unknown tag")
        unbuilt += 1
        return wire.TagBuilder(functools.partial(check_and_build, _SAVED_TAGS[code]))

    def check_and_build(tag: Tag, parts: Any) -> object:
        nonlocal unbuilt
        unbuilt -= 1
        _check(tag, parts)
        if tag == Tag.ARRAY:
            _check_array(payload, whole, *parts)
        return of_shared[tag](parts) if tag in of_shared else build(payload, tag, parts)

    wire.check_structure(payload.data)
    state = wire.unpack(payload.data, find_builder)
    expect(not unbuilt, "a state has a tag out of place")
    return state


def decode_arguments(
    payload: Payload, build: Build = wire.build
) -> tuple[list[Any], dict[str, Any]]:
    """Decodes the arguments and keywords of a group's constructor."""
    both = decode_state(payload, build)
    is_pair = type(both) is list and list(map(type, both)) == [list, dict]
    expect(is_pair and are_names(both[1]), "a group's arguments are malformed")
    return both[0], both[1]


def _check(tag: Tag, parts: Any) -> None:
    if tag == Tag.SCALAR:
        is_sound = type(parts) is np.ndarray and not parts.ndim
    elif tag == Tag.READ_ONLY:
        is_sound = type(parts) not in (*ATOMS, list, dict)
    elif tag in (Tag.BIG_INTEGER, Tag.CODE):
        is_sound = type(parts) is str
    elif tag == Tag.VALUE:
        is_sound = type(parts) is list and bool(parts) and type(parts[0]) is str
    elif tag == Tag.BYTE_ARRAY:
        is_sound = type(parts) is bytes
    elif tag == Tag.SHELL:
        is_sound = True
    elif tag == Tag.REFERENCE:
        is_sound = is_count(parts)
    elif tag == Tag.DEFINITION:
        is_sound = type(parts) is list and len(parts) == 2 and is_count(parts[0])
    else:
        is_sound = type(parts) is list
    if is_sound and tag == Tag.NAMED_TUPLE and len(parts) == 3 and are_names(parts[2]):
        parts = parts[:2]
    if is_sound and (layout := _LAYOUTS.get(tag)):
        is_sound = len(parts) == len(layout) and all(
            types is None or type(part) in types for types, part in zip(layout, parts, strict=True)
        )
    if not is_sound:
        expect(False, f"a state has a malformed {tag.name.lower().replace('_', ' ')}")
    if tag == Tag.RECORD:
        expect(are_names(parts[1]), "a dataclass has a field with no name")
    elif tag == Tag.PROXY:
        expect(_has_index(checked_collection(parts[:5]), parts[5]), "a proxy has no such index")
    elif tag == Tag.SHARED_ARRAY:
        _check_shape(parts[1])
        _itemsize(parts[2])


def _has_index(collection: ChareCollection, index: Any) -> bool:
    if index is None:
        return collection.kind in (ARRAY, SPARSE, *GROUPS)
    if collection.kind == SPARSE:
        return repr(checked_key(index)) == repr(index)
    is_fixed = collection.kind in (SINGLE, ARRAY)
    return is_count(index) and (index < collection.size if is_fixed else collection.kind in GROUPS)


def _check_array(
    payload: Payload, whole: set[int], description: Any, shape: list[int], _: bool, data: Any
) -> None:
    """Checks an array against its bytes. `whole` has the buffers that other arrays already own."""
    _check_shape(shape)
    itemsize = _itemsize(description)
    if type(data) is bytes:
        expect(len(data) == math.prod(shape) * itemsize, "an array's shape does not fit its bytes")
        return
    place = data[0] if type(data) is list and len(data) == 3 else data
    is_there = is_count(place) and place < len(payload.buffers) and place not in whole
    expect(is_there, "an array has no buffer")
    size = len(payload.buffers[place])
    if type(data) is int:
        whole.add(place)
        expect(size == math.prod(shape) * itemsize, "an array's shape does not fit its buffer")
        return
    # NumPy makes this test too, but in 64 bits, which overflow.
    _, offset, strides = data
    is_view = is_count(offset) and type(strides) is list and len(strides) == len(shape)
    expect(is_view and all(shape) and set(map(type, strides)) <= {int}, "a view is malformed")
    reaches = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)]
    low = offset + sum(reach for reach in reaches if reach < 0)
    high = offset + sum(reach for reach in reaches if reach > 0) + itemsize
    expect(low >= 0 and high <= size and itemsize, "a view reaches outside its buffer")


def _check_shape(shape: Any) -> None:
    expect(len(shape) <= _MOST_AXES and all(map(is_count, shape)), "an array's shape is malformed")


def _itemsize(description: Any) -> int:
    """Checks a dtype that is described as in an .npy file, and returns its item size."""
    if type(description) is str:
        return _plain_itemsize(description)
    expect(type(description) is list, "a dtype is malformed")
    total = 0
    for field in description:
        expect(type(field) is tuple and len(field) in (2, 3), "a dtype's field is malformed")
        name, inner, shape = (*field, ())[:3]
        names = name if type(name) is tuple else (name,)  # A field may have a title as well.
        expect(
            names and type(names[-1]) is str and type(shape) is tuple,
            "a dtype's field is malformed",
        )
        _check_shape(shape)
        total += _itemsize(inner) * math.prod(shape)
    expect(total < 1 << 31, "a dtype is too large")
    return total


@functools.lru_cache(maxsize=256)
def _plain_itemsize(description: str) -> int:
    expect(_PLAIN_DTYPE.fullmatch(description), "an array has no such dtype")
    if description[1] in "SUV":  # Older releases of NumPy let these sizes overflow.
        expect(
            int(description[2:]) * (4 if description[1] == "U" else 1) < 1 << 31,
            "a dtype is too large",
        )
    return np.dtype(description).itemsize
