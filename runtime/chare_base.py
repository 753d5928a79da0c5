"""The runtime's view of a chare: an object with an address, a load and a state."""

from typing import Any

from chares.runtime import run_scope
from chares.runtime.class_names import find_class, name_of, with_present_names
from chares.runtime.codec.own_code import own_packages
from chares.runtime.codec.sharing import ExportFuture, encode_state
from chares.runtime.codec.wire import Payload, UnsendableError, are_names
from chares.runtime.keys import Index
from chares.runtime.placement import ChareCollection

# Every chare has these methods. Calls to them queue like any others.
PING, DESTROY, CANCEL = "_chares_ping", "_chares_destroy", "_chares_cancel"
# A call of this method on an absent element of a sparse array runs the constructor.
INSERT = "_chares_insert"
MIGRATED = "__migrated__"  # If a class has this method, it is the first to run after a move.
# This method delivers a message of an allreduce. A call to it on a destroyed member is dropped.
ALLREDUCE_MESSAGE = "_chares_allreduce_message"


class ChareBase:
    """The base class of the user's chares and of the runtime's services."""

    __slots__ = ("__dict__", "__weakref__", "_chares_collection", "_chares_index", "_chares_load")
    _chares_collection: ChareCollection
    _chares_index: Index
    _chares_load: float  # It sums the seconds in its methods since the loads were last cleared.

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        name_of(cls)
        own_packages.add(cls.__module__.partition(".")[0])

    def _chares_ping(self) -> None:
        pass

    def _chares_insert(self, /, *args: object, **kwargs: object) -> None:
        raise ValueError(
            f"cannot insert {label(self)}, as it exists already; to replace an element, "
            "destroy it first"
        )

    def _chares_cancel(self, token: int) -> None:
        assert run_scope.latest.scheduler is not None
        run_scope.latest.scheduler.cancellation.close_method(self, token)


def class_of(collection: ChareCollection) -> type[ChareBase]:
    cls = find_class(collection.class_name)
    if not issubclass(cls, ChareBase):
        raise TypeError(f"{collection.class_name} is not a subclass of chares.Chare")
    return cls


def allocate_chare(cls: type[ChareBase], collection: ChareCollection, index: Index) -> ChareBase:
    """Returns a chare that has its address, but neither its constructor's nor its saved state."""
    chare = object.__new__(cls)
    chare._chares_collection, chare._chares_index, chare._chares_load = collection, index, 0.0
    return chare


def label(chare: ChareBase) -> str:
    return chare._chares_collection.label(chare._chares_index)


def pack_state(chare: ChareBase, export_future: ExportFuture | None = None) -> Payload:
    """Encodes a chare's state. The payload's buffers are views of the chare's own arrays."""
    try:
        return encode_state(state_of(chare), export_future)
    except UnsendableError as error:
        problem = error.named("the state", f"of {label(chare)}")
        raise TypeError(f"{problem}, or define __getstate__ and __setstate__") from None


def from_state(
    cls: type[ChareBase], collection: ChareCollection, index: Index, state: Any
) -> ChareBase:
    chare = allocate_chare(cls, collection, index)
    set_state(chare, state)
    return chare


def set_state(chare: ChareBase, state: Any) -> None:
    if are_names(state):
        state = with_present_names(type(chare), state)
    if hasattr(chare, "__setstate__"):
        chare.__setstate__(state)
        return
    if type(chare).__getstate__ is object.__getstate__:
        # A group's constructor may have set attributes that were since deleted.
        vars(chare).clear()
    for name, value in state.items():
        object.__setattr__(chare, name, value)


def state_of(chare: ChareBase) -> object:
    if type(chare).__getstate__ is not object.__getstate__:
        own = chare.__getstate__()
        if not (hasattr(chare, "__setstate__") or are_names(own)):
            raise TypeError(
                f"the __getstate__ of {label(chare)} gives no dict of attributes, "
                "so its class needs a __setstate__ too"
            )
        return own
    state: Any = object.__getstate__(chare)
    attributes, slots = state
    own_slots = {name: value for name, value in slots.items() if name not in ChareBase.__slots__}
    return (attributes or {}) | own_slots
