"""The base class of every actor, and the ways to create and destroy one."""

import inspect
import math
import operator
from collections.abc import Awaitable
from typing import Any

from chares.proxy import Proxy, address_of, proxy_to
from chares.runtime import scheduler
from chares.runtime.chare_base import DESTROY, ChareBase
from chares.runtime.class_names import aliases_of, name_of
from chares.runtime.job import rank
from chares.runtime.placement import (
    ARRAY,
    GROUP,
    MAIN_ID,
    MOST_ELEMENTS,
    SINGLE,
    ChareCollection,
    PlacementRule,
    rules,
)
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
        """Returns the chare's position in its array, its rank in a group, or 0 if it is single."""
        return self._chares_collection.user_index(self._chares_index)

    @property
    def proxy(self) -> Any:
        """Returns a proxy to this chare, which can be sent to others."""
        return proxy_to(self._chares_collection, self._chares_index)

    def _chares_destroy(self, timeout: float) -> Awaitable[None] | None:
        return rank.current().destruction.destroy(self, timeout)


def create(cls: type[Chare], /, *args: Any, **kwargs: Any) -> Any:
    """Creates one chare, and returns its proxy at once."""
    return _create(cls, SINGLE, 1, (), args, kwargs)


def create_array(
    cls: type[Chare], shape: int | tuple[int, ...], /, *args: Any, **kwargs: Any
) -> Any:
    """Creates an array of chares, spread over the ranks, and returns its proxy at once.

    If `shape` is a tuple, so is each element's index.
    """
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
    if collection.id == MAIN_ID or (collection.kind == GROUP and index is not None):
        raise ValueError(
            f"cannot destroy {collection.label(index)}: the main chare ends with the job, "
            "and a group is destroyed whole"
        )
    call = here.scheduler.call((collection, index, DESTROY), (float(timeout),))
    if index is not None:
        return call
    here.scheduler.chare_table.being_destroyed.add(collection.id)
    forgetting = here.destruction.forget_when_destroyed(collection, call)
    return here.destruction.spawn(forgetting, "chares.destroy()")


def check_class(cls: object) -> None:
    if not (isinstance(cls, type) and issubclass(cls, Chare)):
        raise TypeError(f"expected a subclass of chares.Chare, found {cls!r}")
    if inspect.iscoroutinefunction(cls.__init__):
        raise TypeError(f"{cls.__name__}.__init__ cannot be async; move that work into a method")


def _create(
    cls: type[Chare],
    kind: int,
    size: int,
    shape: tuple[int, ...],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    check_class(cls)
    here = scheduler.current()
    collection = ChareCollection(here.new_id(), kind, size, name_of(cls), shape)
    here.create(collection, args, kwargs)
    return proxy_to(collection, 0 if kind == SINGLE else None)
