"""The runtime's view of a chare: an object with an address and a state."""

from typing import Any

from chares.runtime.names import find_class, name_of
from chares.runtime.placement import Family


class Resident:
    __slots__ = ("__dict__", "__weakref__", "_chares_family", "_chares_index")
    _chares_family: Family
    _chares_index: int

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        name_of(cls)


def class_of(family: Family) -> type[Resident]:
    cls = find_class(family.class_name)
    if not issubclass(cls, Resident):
        raise TypeError(f"{family.class_name} is not a subclass of chares.Chare")
    return cls


def blank(cls: type[Resident], family: Family, index: int) -> Any:
    """A chare that knows its address, and awaits its constructor or its saved state."""
    chare = object.__new__(cls)
    object.__setattr__(chare, "_chares_family", family)
    object.__setattr__(chare, "_chares_index", index)
    return chare


def state_of(chare: Resident) -> object:
    if type(chare).__getstate__ is not object.__getstate__:
        return chare.__getstate__()
    state: Any = object.__getstate__(chare)
    attributes, slots = state
    own_slots = {name: value for name, value in slots.items() if name not in Resident.__slots__}
    return (attributes or {}) | own_slots


def set_state(chare: Resident, state: Any) -> None:
    if hasattr(chare, "__setstate__"):
        chare.__setstate__(state)
    else:
        for name, value in state.items():
            object.__setattr__(chare, name, value)
