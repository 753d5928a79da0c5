"""Saves the state of a group's element, and gives it back once the constructor has run again.

The constructor may have handed its objects to others: a module's global, or an attribute that
`__getstate__` leaves out. So an attribute that still holds the constructor's object when it is
saved is later filled in place, and those others see its saved contents too.
"""

from typing import Any

import numpy as np

from chares.runtime.chare_base import ChareBase, state_of
from chares.runtime.checkpoints.manifest import expect
from chares.runtime.checkpoints.state_decoding import decode_state
from chares.runtime.codec import wire
from chares.runtime.codec.sharing import SharedObjects, encode_state, is_mutable
from chares.runtime.codec.wire import Payload, Tag, are_names


def pack_element(chare: ChareBase, constructed: dict[str, int]) -> tuple[Payload, bool]:
    """Returns the encoded state and whether it holds anything. It raises if that cannot be saved.

    `constructed` has the id of each attribute's value, as the constructor left it.
    """
    state = state_of(chare)
    saved = set(map(id, state.values())) if type(state) is dict else {id(state)}
    originals = {
        name: value
        for name, value in vars(chare).items()
        if id(value) == constructed.get(name) and id(value) in saved and is_mutable(value)
    }
    has_own_way = type(chare).__getstate__ is not object.__getstate__
    is_empty = type(state) is dict and not state and (has_own_way or not constructed)
    # The constructor will map its files again, which is better than a copy of them.
    payload = encode_state([state, originals], copies_files=False)
    wire.check_code(payload)
    return payload, not is_empty


def unpack_element(payload: Payload, references: SharedObjects | None = None) -> Any:
    """Decodes the saved state of a group's element. Call it within `attributing_errors_to`."""
    return _decoded(payload, wire.build, references)[0]


def unpack_into(chare: ChareBase, payload: Payload) -> Any:
    """Returns the state, with the constructor's objects filled in where it held those before."""
    views: set[int] = set()  # These share a buffer with other arrays, and must go on doing so.

    def build(payload: Payload, tag: Tag, parts: Any) -> object:
        value = wire.build(payload, tag, parts)
        if isinstance(value, np.ndarray) and tag == Tag.ARRAY and type(parts[3]) is list:
            views.add(id(value))
        return value

    # A first decoding finds which shared objects were the constructor's.
    trial = SharedObjects()
    _, originals = _decoded(payload, build, trial)
    numbers = {id(each): number for number, each in enumerate(trial.objects)}
    existing = {
        numbers[id(value)]: vars(chare)[name]
        for name, value in originals.items()
        if name in vars(chare) and id(value) in numbers and id(value) not in views
    }
    return unpack_element(payload, SharedObjects(existing))


def _decoded(payload: Payload, build: Any, references: SharedObjects | None) -> list[Any]:
    both: list[Any] = decode_state(payload, build, references)
    expect(type(both) is list and len(both) == 2 and are_names(both[1]), "a state is malformed")
    return both
