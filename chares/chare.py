"""The base class of every actor, and the ways to create and destroy one."""

import inspect
import math
import operator
from collections.abc import Awaitable
from typing import Any

from chares.proxy import Proxy, address_of, proxy_to
from chares.runtime import scheduler
from chares.runtime.chare_base import DESTROY, INSERT, PING, ChareBase
from chares.runtime.class_names import aliases_of, name_of
from chares.runtime.errors import destroyed_error
from chares.runtime.job import rank
from chares.runtime.keys import checked_key
from chares.runtime.marshalling import pack_arguments
from chares.runtime.placement import (
    ARRAY,
    GROUP,
    GROUPS,
    HOST_GROUP,
    MAIN_ID,
    MOST_ELEMENTS,
    SINGLE,
    SPARSE,
    ChareCollection,
    PlacementRule,
    rules,
)
from chares.runtime.reductions import COLLECT
from chares.runtime.services import TIMEOUT_SECONDS
from chares.shared import SharedArray, destroy_shared


class Chare(ChareBase):
    """An object that lives on some rank, and runs one method at a time for whoever calls it.

    `class Cell(Chare, placement=rule)` starts each instance on `rule(index, shape, ranks)`.
    Every rank asks the rule, so its answer must depend on those arguments alone.
    """

    __slots__ = ()

    def __init_subclass__(cls, placement: PlacementRule | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if placement is not None and not callable(placement):
            raise TypeError(f"placement= takes a function of index, shape and ranks: {placement!r}")
        # This class may replace another of the same name, as in a notebook.
        rules.pop(name_of(cls), None)
        inherited = (rules[name] for name in map(name_of, cls.__mro__) if name in rules)
        if rule := placement or next(inherited, None):
            rules.update(dict.fromkeys([name_of(cls), *aliases_of(name_of(cls))], rule))

    @property
    def index(self) -> Any:
        """Returns the chare's position or key in its array or group, or 0 if it is single."""
        return self._chares_collection.user_index(self._chares_index)

    @property
    def proxy(self) -> Any:
        """Returns a proxy to this chare, which can be sent to others."""
        return proxy_to(self._chares_collection, self._chares_index)

    def _chares_destroy(self, timeout: float) -> Awaitable[None] | None:
        return rank.current().destruction.destroy(self, timeout)


def create(cls: type[Chare], /, *args: Any, **kwargs: Any) -> Any:
    """Creates one chare on a rank that has room, and returns its proxy at once."""
    return _create(cls, SINGLE, 1, (), args, kwargs)


def create_on(rank: int, cls: type[Chare], /, *args: Any, **kwargs: Any) -> Any:
    """Creates one chare on that rank, and returns its proxy at once."""
    if not hasattr(rank, "__index__"):
        raise TypeError(f"create_on takes a rank and then a class, not {rank!r}")
    check_class(cls)
    if not 0 <= rank < (ranks := scheduler.current().ranks):
        raise ValueError(
            f"cannot create {cls.__name__} on rank {rank}: the job has 0 to {ranks - 1}"
        )
    if name_of(cls) in rules:
        raise TypeError(f"{cls.__name__} has a placement rule, which chooses its rank; use create")
    return _create(cls, SINGLE, 1, (), args, kwargs, operator.index(rank))


def create_array(
    cls: type[Chare], shape: int | tuple[int, ...] | None, /, *args: Any, **kwargs: Any
) -> Any:
    """Creates an array of chares, spread over the ranks, and returns its proxy at once.

    If `shape` is a tuple, so is each element's index. If it is None, the array is sparse: it starts
    empty, and `insert` adds elements to it.
    """
    if shape is None:
        if args or kwargs:
            raise TypeError("a sparse array starts empty; give chares.insert the arguments")
        return _create(cls, SPARSE, 0, (), (), {})
    is_tuple = isinstance(shape, tuple | list)
    try:
        given = shape if isinstance(shape, tuple | list) else [shape]
        extents = tuple(map(operator.index, given))
    except TypeError:
        raise TypeError(
            f"an array's shape is a whole number or a tuple of them, not {shape!r}"
        ) from None
    if min(extents, default=0) < 1 or math.prod(extents) > MOST_ELEMENTS:
        raise ValueError(
            f"an array needs at least 1 element and at most {MOST_ELEMENTS:,}, not {shape}"
        )
    return _create(cls, ARRAY, math.prod(extents), extents if is_tuple else (), args, kwargs)


def create_group(cls: type[Chare], /, *args: Any, **kwargs: Any) -> Any:
    """Creates one chare on every rank, and returns the group's proxy at once."""
    return _create(cls, GROUP, 0, (), args, kwargs)


def create_host_group(cls: type[Chare], /, *args: Any, **kwargs: Any) -> Any:
    """Creates one chare on each host, on its first rank, and returns the group's proxy at once."""
    return _create(cls, HOST_GROUP, 0, (), args, kwargs)


def insert(array: Proxy, key: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Adds an element to a sparse array, and returns its proxy at once.

    The key is a whole number, a string or a tuple of them. The rest go to the constructor.
    """
    collection, key = _sparse(array, "insert"), checked_key(key)
    here = scheduler.current()
    if collection.id in here.chare_table.being_destroyed:
        raise destroyed_error(collection.label(), INSERT)
    target = collection, key, INSERT
    arguments = pack_arguments(target, args, kwargs, may_wait=True)
    here.deferred.follow_destruction((collection.id, key))
    here.send(target, arguments, None)
    return array[key]


async def _keys_of(answers: Awaitable[dict[Any, None]]) -> list[Any]:
    return list(await answers)


def keys(array: Proxy, /) -> Awaitable[list[Any]]:
    """Gives the sorted keys of a sparse array, after the caller's earlier insertions."""
    here = rank.current()
    answers = here.scheduler.call((_sparse(array, "keys"), None, PING), reducer=COLLECT)
    return here.destruction.spawn(_keys_of(answers), "chares.keys()")


def local(group: Proxy, /) -> Any:
    """Returns this rank's element of a group: the object itself, and not a proxy or a copy."""
    here, (collection, index) = scheduler.current(), address_of(group, "local")
    if collection.kind not in GROUPS or index is not None:
        raise TypeError(f"local takes a whole group, not {group!r}")
    if here.chare_table.is_creation_pending(collection.id):
        raise RuntimeError(
            f"the group {collection.label()} is not constructed on rank {here.rank} yet; "
            "have its creator await chares.drain(group) first"
        )
    members = here.chare_table.members.get(collection.id)
    if members == {}:
        raise LookupError(
            f"the host group {collection.label()} has no element on rank {here.rank}; "
            "call group[chares.host_index()] instead"
        )
    if members is None or (chare := next(iter(members.values()))) is None:
        raise destroyed_error(collection.label(), PING)
    here.runner.conditions.note_change(chare)  # The caller may change what a condition tests.
    return chare


def destroy(
    target: Proxy | SharedArray, /, *, timeout: float = TIMEOUT_SECONDS
) -> Awaitable[object]:
    """Frees a chare, an array, a group or a shared array. It need not be awaited.

    The caller's earlier calls run first. A later call, from anyone, raises `ReferenceError`.
    Suspended methods that owe a reply get `timeout` seconds to return, and the rest are cancelled.
    """
    if isinstance(target, SharedArray):
        return destroy_shared(target)
    here = rank.current()
    collection, index = address_of(target, "destroy")
    if collection.id == MAIN_ID or (collection.kind in GROUPS and index is not None):
        raise ValueError(
            f"cannot destroy {collection.label(index)}: the main chare ends with the job, "
            "and a group is destroyed whole"
        )
    call = here.scheduler.call((collection, index, DESTROY), (float(timeout),))
    if index is not None:
        if collection.kind == SPARSE:
            here.scheduler.deferred.destructions[collection.id, index] = call
        return call
    here.scheduler.chare_table.being_destroyed.add(collection.id)
    forgetting = here.destruction.forget_when_destroyed(collection, call)
    return here.destruction.spawn(forgetting, "chares.destroy()")


def check_class(cls: object) -> None:
    if not (isinstance(cls, type) and issubclass(cls, Chare)):
        raise TypeError(f"expected a subclass of chares.Chare, found {cls!r}")
    if inspect.iscoroutinefunction(cls.__init__):
        raise TypeError(f"{cls.__name__}.__init__ cannot be async; move that work into a method")


def _sparse(array: Proxy, taker: str) -> ChareCollection:
    collection, index = address_of(array, taker)
    if collection.kind != SPARSE or index is not None:
        raise TypeError(
            f"{taker} takes a sparse array, made by chares.create_array(C, None); found {array!r}"
        )
    return collection


def _create(
    cls: type[Chare],
    kind: int,
    size: int,
    shape: tuple[int, ...],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    rank: int | None = None,
) -> Any:
    check_class(cls)
    creation, name = scheduler.current().creation, name_of(cls)
    number = creation.new_id_on(rank) if kind == SINGLE and name not in rules else creation.new_id()
    collection = ChareCollection(number, kind, size, name, shape)
    creation.create(collection, args, kwargs)
    return proxy_to(collection, 0 if kind == SINGLE else None)
