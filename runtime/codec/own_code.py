"""Says which classes and functions are the program's own, or have been registered by it.

A checkpoint may name those, and a few harmless ones. It can name no others, so a file cannot put
`os.system` where the program expects a callback, or build a library's object with a state of its
choosing.
"""

import enum
import functools
import os
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from chares.runtime import class_names

_HARMLESS_MODULES = {"math", "cmath", "statistics"}
_HARMLESS_BY_MODULE = {
    "builtins": "abs all any bool bytes complex dict divmod float frozenset int len list max min "
    "pow range round set sorted str sum tuple",
    "_operator": "abs add and_ eq floordiv ge gt le lt matmul mod mul ne neg not_ or_ pow sub "
    "truediv xor",
    "collections": "Counter OrderedDict defaultdict deque",
    "datetime": "date datetime time timedelta",
    "decimal": "Decimal",
    "fractions": "Fraction",
    "numpy": "max mean median min prod std sum var",
    "torch.nn.functional": "relu",  # A transformer's layers hold one of these two.
    "torch._C._nn": "gelu",
    "chares.proxy_methods": "ProxyMethod.reduce ProxyMethod.send GeneralMethod.send",
    "chares.sections": "SectionMethod.reduce SectionMethod.send",
}
_HARMLESS = {(x, name) for x, names in _HARMLESS_BY_MODULE.items() for name in names.split()}


class Registration(NamedTuple):
    """The arguments of `chares.register`. With no functions, an instance travels by its state."""

    target: Any
    encode: Callable[[Any], object] | None = None
    decode: Callable[[Any], object] | None = None


registered: dict[object, Registration] = {}
# These are parts of the program even if they are installed, since each defines a chare or a driver
# has sent its code.
own_packages: set[str] = set()


def registration_of(cls: type) -> Registration | None:
    return next((registered[base] for base in cls.__mro__ if base in registered), None)


def is_own_module(name: object) -> bool:
    """A module is the program's unless it is in the standard library or is installed."""
    if not isinstance(name, str) or (package := name.partition(".")[0]) == "chares":
        return False
    if package == "__main__" or package in own_packages:
        return True
    file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
    return isinstance(file, str) and not _is_installed(file)


def may_be_saved(code: Any) -> bool:
    """Returns whether a checkpoint may hold this function or class as a value."""
    module = getattr(code, "__module__", None)
    if is_own_module(module) or isinstance(code, np.ufunc) or module in _HARMLESS_MODULES:
        return True
    if isinstance(code, type):
        is_plain = issubclass(code, BaseException | enum.Enum | np.number | np.bool_)
        if is_plain or registration_of(code) or class_names.has_saved_name(code):
            return True
    is_registered = any(code is each for each in registered)
    return is_registered or (module, getattr(code, "__qualname__", None)) in _HARMLESS


def may_be_built(cls: type) -> bool:
    """Returns whether a checkpoint may hold an instance of this dataclass or named tuple.

    A library's is only data, unless it can be called or acts when it is freed.
    """
    if not any("__call__" in vars(each) or "__del__" in vars(each) for each in cls.__mro__):
        return True
    return cls.__module__.partition(".")[0] == "chares" or may_be_saved(cls)


@functools.cache
def _is_installed(file: str) -> bool:
    path = os.path.realpath(file)
    standard = os.path.dirname(os.path.realpath(os.__file__)) + os.sep
    folders = set(path.split(os.sep))
    return path.startswith(standard) or bool(folders & {"site-packages", "dist-packages"})
