"""The base class of every actor, and the ways to create one."""

import inspect
import operator
from typing import Any

from chares.proxy import proxy_to
from chares.runtime import scheduler
from chares.runtime.names import name_of
from chares.runtime.placement import ARRAY, GROUP, SINGLE
from chares.runtime.resident import Resident


class Chare(Resident):
    """An object that lives on some rank, and runs one method at a time for whoever calls it."""

    __slots__ = ()

    @property
    def index(self) -> int:
        """The position in an array, the rank in a group, or 0 for a single chare."""
        return self._chares_index

    @property
    def proxy(self) -> Any:
        """A proxy to this very chare, which can be sent to others."""
        return proxy_to(self._chares_family, self._chares_index)


def create(cls: type[Chare], /, *args: Any, **kwargs: Any) -> Any:
    """Creates one chare, and returns its proxy at once."""
    return _create(cls, SINGLE, 1, args, kwargs)


def create_array(cls: type[Chare], shape: int, /, *args: Any, **kwargs: Any) -> Any:
    """Creates `shape` chares, spread over the ranks, and returns the array's proxy at once."""
    if not hasattr(shape, "__index__"):
        raise TypeError(f"an array's shape is a whole number, not {shape!r}")
    if shape < 1:
        raise ValueError(f"an array needs at least 1 element, not {shape}")
    return _create(cls, ARRAY, operator.index(shape), args, kwargs)


def create_group(cls: type[Chare], /, *args: Any, **kwargs: Any) -> Any:
    """Creates one chare on every rank, and returns the group's proxy at once."""
    return _create(cls, GROUP, 0, args, kwargs)


def check_class(cls: object) -> None:
    if not (isinstance(cls, type) and issubclass(cls, Chare)):
        raise TypeError(f"expected a subclass of chares.Chare, found {cls!r}")
    if inspect.iscoroutinefunction(cls.__init__):
        raise TypeError(f"{cls.__name__}.__init__ cannot be async; move that work into a method")


def _create(
    cls: type[Chare], kind: int, size: int, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    check_class(cls)
    here = scheduler.current()
    family = here.new_family(kind, size, name_of(cls))
    here.create(family, args, kwargs)
    return proxy_to(family, 0 if kind == SINGLE else None)
