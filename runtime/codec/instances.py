"""Takes apart an instance of the program's own class, or of a registered one, and makes it again.

An instance is what it is made from, the items of any container that it extends, and its state. The
state is what `__getstate__` gives, and no constructor runs unless the class asks for that in a
`__reduce__` of its own.
"""

import contextlib
import copyreg
import functools
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterator
from types import BuiltinFunctionType, MemberDescriptorType, SimpleNamespace
from typing import Any

import numpy as np

from chares.runtime.class_names import UnknownClassError, find_class, name_of, with_present_names
from chares.runtime.codec.own_code import is_own_module, registration_of

_CONTAINERS = (OrderedDict, defaultdict, dict, deque, list, set)
_IMMUTABLES: tuple[type, ...] = (str, bytes, int, float, tuple, frozenset)
# These classes of the standard library hold nothing but data, so they need no registering.
_PLAIN = {
    *(f"collections:{x}" for x in ("ChainMap", "Counter", "OrderedDict", "defaultdict", "deque")),
    "argparse:Namespace",
    "types:SimpleNamespace",
}
_NO_REDUCE = {object, SimpleNamespace, *_CONTAINERS, *_IMMUTABLES}
# A subclass may inherit the `__reduce__` of a class in these, whose constructors take only data.
_REDUCING_MODULES = {
    "builtins",
    "datetime",
    "decimal",
    "fractions",
    "functools",
    "pathlib",
    "random",
}
# `Box[int]()` gives its instance this attribute, which stays behind.
TYPE_HINT = "__orig_class__"


class RestoreError(RuntimeError):
    """The program's own code has failed to make an object again, so its data may well be sound."""


def is_plain_container(cls: type) -> bool:
    return f"{cls.__module__}:{cls.__qualname__}" in _PLAIN


def can_travel(cls: type) -> bool:
    if hasattr(cls, "_chares_collection"):  # A chare travels as its proxy, and never as a copy.
        return False
    return is_plain_container(cls) or is_own_module(cls.__module__) or bool(registration_of(cls))


def has_own_state(cls: type) -> bool:
    """Returns whether a dataclass says how it is to be saved. `slots=True` does not count."""
    homes = (getattr(getattr(cls, x, None), "__module__", None) for x in _STATE_METHODS)
    return any(home not in (None, "dataclasses") for home in homes)


_STATE_METHODS = "__getstate__", "__setstate__"


def parts_of(value: Any) -> list[Any]:
    """Returns its class's name, the arguments that make it, its items and its state."""
    cls: Any = type(value)
    check_class(cls)
    if _reducer_of(cls):
        return [name_of(cls), *_reduced(value)]
    base: Any = native_base(cls)
    arguments, items = [], None
    if base in _IMMUTABLES:
        arguments = [base(value) if base is frozenset else base.__getnewargs__(value)[0]]
    elif issubclass(cls, _CONTAINERS):
        items = _items_of(value)
    elif base not in (object, SimpleNamespace) and not hasattr(cls, "__setstate__"):
        raise ValueError(f"it extends {base.__name__}; give chares.register an encode and a decode")
    if type(state := value.__getstate__()) is dict and TYPE_HINT in state:
        state = {name: each for name, each in state.items() if name != TYPE_HINT}
    return [name_of(cls), arguments, items, state]


@functools.lru_cache(1024)
def _reducer_of(cls: type) -> type | None:
    """Returns the class whose `__reduce__` an instance would use, unless that is a plain one."""
    bases = (x for x in cls.__mro__ if x not in _NO_REDUCE and not is_plain_container(x))
    return next((x for x in bases if "__reduce__" in vars(x) or "__reduce_ex__" in vars(x)), None)


def check_class(cls: type) -> None:
    """Refuses a class whose instances must not be made from a state, which may be a file's."""
    registration, reducer = registration_of(cls), _reducer_of(cls)
    if not can_travel(cls) or (registration and registration.decode):
        raise UnknownClassError(name_of(cls), is_unregistered=True)
    if issubclass(cls, np.ndarray):  # Its constructor would take any bytes for objects' addresses.
        raise ValueError("it extends ndarray; give chares.register an encode and a decode")
    if reducer and not registration:
        module = reducer.__module__
        if not (is_own_module(module) or module.partition(".")[0] in _REDUCING_MODULES):
            raise ValueError(f"it extends {reducer.__name__}; call chares.register for it")


def is_made_empty(cls: type) -> bool:
    """Returns whether an instance has nothing but its items and its state."""
    return not _reducer_of(cls) and native_base(cls) in (object, SimpleNamespace, *_CONTAINERS)


def create(name: str, arguments: list[Any]) -> Any:
    """Returns an instance that has no items or state yet."""
    cls: Any = find_class(name)
    check_class(cls)
    if not _reducer_of(cls):
        base: Any = native_base(cls)
        if list(map(type, arguments)) != [base] * (base in _IMMUTABLES):
            raise ValueError(f"the arguments of a {name} are malformed")
        return base.__new__(cls, *arguments)
    calls_constructor, *arguments = arguments
    with restoring(cls):
        return cls(*arguments) if calls_constructor else cls.__new__(cls, *arguments)


def fill(value: Any, items: list[Any] | None, state: Any) -> Any:
    if items is not None:
        _set_items(value, *items)
    if state is None:
        return value
    attributes, slots = state if type(state) is tuple and len(state) == 2 else (state, None)
    if type(state) is dict:
        state = attributes = with_present_names(type(value), state)
    if hasattr(type(value), "__setstate__"):
        with restoring(type(value)):
            value.__setstate__(state)
        return value
    for name, each in {
        **(attributes or {}),
        **with_present_names(type(value), slots or {}),
    }.items():
        # A class that a driver has sent has no slots, though the driver's own may have.
        if type(getattr(type(value), name, None)) is MemberDescriptorType:
            object.__setattr__(value, name, each)
        else:
            vars(value)[name] = each
    return value


def build(parts: list[Any]) -> Any:
    return fill(create(*parts[:2]), *parts[2:])


def build_registered(parts: list[Any]) -> object:
    """Calls the `decode` that a class was registered with."""
    registration = registration_of(cls := find_class(parts[0]))
    if registration is None or registration.decode is None:
        raise UnknownClassError(parts[0], is_unregistered=True)
    with restoring(cls):
        return registration.decode(parts[1])


def native_base(cls: Any) -> type:
    """Returns the nearest class written in C whose memory layout the class extends."""
    while type(vars(cls).get("__new__")) is not BuiltinFunctionType:
        cls = cls.__base__
    base: type = cls
    return base


@contextlib.contextmanager
def restoring(cls: type) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise RestoreError(
            f"cannot make a {cls.__name__} again ({type(error).__name__}: {error})"
        ) from error


def _reduced(value: Any) -> list[Any]:
    """Follows a `__reduce__` that makes its own class. Any other would have a function called."""
    cls, reduced = type(value), value.__reduce_ex__(4)
    padded: list[Any] = [*reduced, None] if type(reduced) is tuple else [None] * 3
    make, arguments, state, *items = padded
    if make is copyreg.__newobj__ and arguments[0] is cls:  # type: ignore[attr-defined]
        arguments = arguments[1:]
    elif make is not cls:
        raise ValueError("its __reduce__ calls a function; give chares.register one to decode it")
    has_items = any(each is not None for each in items[:2])
    return [[make is cls, *arguments], _items_of(value) if has_items else None, state]


def _container_of(value: object) -> Any:
    return next(each for each in _CONTAINERS if isinstance(value, each))


def _items_of(value: Any) -> list[Any]:
    """Returns the contents, and a `deque`'s greatest length or a `defaultdict`'s factory."""
    base = _container_of(value)
    contents = dict(base.items(value)) if isinstance(value, dict) else list(base.__iter__(value))
    if base is defaultdict:
        return [contents, value.default_factory]
    return [contents, value.maxlen if base is deque else None]


def _set_items(value: Any, contents: Any, option: Any) -> None:
    """Uses the container's own methods, since those of a subclass may need its state."""
    base = _container_of(value)
    if isinstance(contents, dict) != isinstance(value, dict) or type(contents) not in (dict, list):
        raise ValueError("a container's items are malformed")
    if base is OrderedDict:
        OrderedDict.clear(value)
        for key, item in contents.items():
            OrderedDict.__setitem__(value, key, item)
    elif base is deque:
        deque.__init__(value, contents, option)
    else:
        base.clear(value)
        base.__init__(value, *[option] * (base is defaultdict), contents)
