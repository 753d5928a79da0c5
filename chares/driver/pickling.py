"""Sends a driver's code to its own ranks, which cannot import a notebook or run a script again.

cloudpickle would give each function of `__main__` a private copy of its global variables. Here a
rank's own `__main__` gets those that the code uses, so that functions share them as they do in the
driver, and a message or a checkpoint can name a class or a function as it would in a script.
"""

import functools
import io
import linecache
import marshal
import os
import pickle  # noqa: TID251
import sys
from collections.abc import Callable, Iterable
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from chares.runtime import class_names
from chares.runtime.buffers import Buffer
from chares.runtime.codec import functions, own_code
from chares.runtime.placement import rules
from chares.values import register

_CACHED_FUNCTION = type(functools.cache(len))
_DISPATCHER_CODE = functools.singledispatch(len).__code__  # type: ignore[attr-defined]
_FUNCTION_FIELDS = (
    *("__name__", "__qualname__", "__module__", "__doc__", "__dict__"),
    *("__defaults__", "__kwdefaults__", "__annotations__"),
)
_MARSHAL_VERSION = 2  # Later versions write the same code in different ways from time to time.
_IN_BAND_BYTES = 1 << 14  # A smaller array is cheaper inside the pickle than beside it.


class Pickled(NamedTuple):
    data: bytes
    buffers: list[Buffer]  # These are views of the arrays in the value, and not copies.

    def load(self) -> Any:
        return pickle.loads(self.data, buffers=self.buffers)


def pickled(
    value: object, title: str, *, refers_to_main: bool = False
) -> tuple[Pickled, dict[str, bool]]:
    """Returns the pickle, and the variables of `__main__` that its code uses, with whether it sets
    each.

    With `refers_to_main`, it only names the functions and classes that are such variables.
    """
    buffers: list[Buffer] = []

    def is_in_band(buffer: pickle.PickleBuffer) -> bool:
        if (raw := buffer.raw()).nbytes >= _IN_BAND_BYTES:
            buffers.append(np.frombuffer(raw, np.uint8))
        return raw.nbytes < _IN_BAND_BYTES

    pickler = _Pickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL, is_in_band)
    pickler.needed, pickler.refers_to_main = {}, refers_to_main
    try:
        pickler.dump(value)
    except Exception as error:
        raise pickle.PicklingError(
            f"{title} cannot be sent to the ranks ({error}); make such an object within the code "
            "that runs there, or in a module that it imports"
        ) from error
    return Pickled(file.getvalue(), buffers), pickler.needed


def pickled_variable(name: str) -> tuple[Pickled, dict[str, bool]]:
    return pickled(main_variables()[name], f"the global variable {name}")


def with_dependencies(names: Iterable[str], needs: Callable[[str], Iterable[str]]) -> list[str]:
    """Lists the variables and all that they need, in an order in which they can be loaded."""
    found: dict[str, None] = {}
    seen: set[str] = set()

    def visit(name: str) -> None:
        if name not in seen and name in main_variables():
            seen.add(name)
            for each in needs(name):
                visit(each)
            found[name] = None

    for name in list(names):
        visit(name)
    return list(found)


def main_variables() -> dict[str, Any]:
    return vars(sys.modules["__main__"])


class Assignment(NamedTuple):
    """Sets a variable of `__main__` as it is loaded, so that what is loaded next can use it."""

    name: str
    value: object

    def __reduce__(self) -> tuple[Any, ...]:
        return assign, (self.name, self.value)


class Surroundings:
    """When it is loaded, a rank takes on the driver's arguments and all that it has registered."""

    def __reduce__(self) -> tuple[Any, ...]:
        facts = {x: y for x in ("__file__", "__package__") if (y := main_variables().get(x))}
        registered = list(own_code.registered.values())
        return _take_on, (sys.argv, facts, registered, class_names.alias_arguments())


def python_command(module: str, *arguments: str) -> list[str]:
    """Returns the arguments of a Python that calls `module.main`, with an empty `__main__`."""
    program = (
        f"__import__('sys').path[:] = {[os.fspath(each) for each in sys.path]!r}; "
        f"__import__('importlib').import_module({module!r}).main(*{list(arguments)!r})"
    )
    return [*["-O"] * sys.flags.optimize, "-P", "-c", program]


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    needed: dict[str, bool]
    refers_to_main: bool

    def reducer_override(self, value: Any) -> object:
        if isinstance(value, functools.cached_property):  # It holds a lock before Python 3.12.
            return functools.cached_property, (value.func,), {"attrname": value.attrname}
        # A sentinel must be the same object in each of the pickles that a rank gets.
        if type(value) is object:
            return _sentinel, (id(value),)
        # cloudpickle would drop the name of the code's file, which tracebacks need.
        if type(value) is CodeType:
            return marshal.loads, (marshal.dumps(value, _MARSHAL_VERSION),)
        if not isinstance(value, type | FunctionType | _CACHED_FUNCTION):
            return NotImplemented
        is_of_main = getattr(value, "__module__", None) == "__main__"
        if is_of_main and class_names.walk_to(f"__main__:{value.__qualname__}") is value:
            self.needed.setdefault(value.__qualname__.partition(".")[0], False)
            if self.refers_to_main:
                return class_names.walk_to, (f"__main__:{value.__qualname__}",)
        if isinstance(value, FunctionType) and value.__globals__ is main_variables():
            return self._function(value)
        if isinstance(value, FunctionType) and (home := _home_if_decorated(value)):
            return (
                _empty_function,
                (value.__code__, home),
                _state_of(value),
                None,
                None,
                _fill_function,
            )
        if is_of_main and isinstance(value, _CACHED_FUNCTION):
            return _cached, (value.__wrapped__, value.cache_parameters())
        if is_of_main and getattr(value, "__code__", None) is _DISPATCHER_CODE:
            cases = dict(value.registry)  # type: ignore[union-attr]
            return functools.singledispatch, (cases.pop(object),), cases, None, None, _add_cases
        reduced = super().reducer_override(value)
        if not (isinstance(value, type) and type(reduced) is tuple and len(reduced) == 6):
            return reduced
        make, arguments, state, _, _, set_state = reduced
        name = _name_of(value)
        names = value.__qualname__, name if class_names.has_saved_name(value) else None
        return make, arguments, (set_state, state, *names, rules.get(name)), None, None, _fill_class

    def _function(self, function: FunctionType) -> object:
        code = function.__code__
        names = functions.global_names(code)
        self.needed = dict.fromkeys(names, False) | self.needed
        self.needed |= dict.fromkeys(functions.global_names(code, "STORE"), True)
        state = _state_of(function, _submodules(names, code))
        return _empty_function, (code,), state, None, None, _fill_function


def _state_of(function: FunctionType, to_import: Iterable[ModuleType] = ()) -> tuple[object, ...]:
    fields = {name: getattr(function, name) for name in _FUNCTION_FIELDS}
    closure = enumerate(function.__closure__ or ())
    cells = {position: cell.cell_contents for position, cell in closure if cell != CellType()}
    # A rank shows a cell's lines in a traceback, though it has no file to read them from.
    file = function.__code__.co_filename
    return fields, cells, list(to_import), [] if os.path.exists(file) else linecache.getlines(file)


def _home_if_decorated(function: FunctionType) -> ModuleType | None:
    """Returns the module of a top-level function whose name a decorator has given to a wrapper.

    cloudpickle would copy the module's variables for it, though a rank can import them.
    """
    variables = function.__globals__
    module = sys.modules.get(variables.get("__name__", ""))
    is_importable = variables.get("__spec__") and getattr(module, "__dict__", None) is variables
    is_hidden = variables.get(function.__qualname__, function) is not function
    if not (module and is_importable and is_hidden) or function.__module__ != module.__name__:
        return None
    copied = cloudpickle.list_registry_pickle_by_value()
    return None if any(f"{module.__name__}.".startswith(f"{x}.") for x in copied) else module


def _submodules(names: Iterable[str], code: CodeType) -> Iterable[ModuleType]:
    """Yields `scipy.sparse` for code that reaches it through `scipy`, as it must be imported."""
    attributes = sorted({name for each in functions.nested_code(code) for name in each.co_names})
    modules = [x for x in map(main_variables().get, names) if isinstance(x, ModuleType)]
    for module in modules:
        for name in attributes:
            inner = sys.modules.get(f"{module.__name__}.{name}")
            if inner is not None and inner not in modules:
                modules.append(inner)
                yield inner


def _name_of(cls: type) -> str:
    """A redefined class lives on in its instances, but its name must lead to the new one."""
    name = class_names.name_of(cls)
    if isinstance(latest := class_names.walk_to(f"{cls.__module__}:{cls.__qualname__}"), type):
        class_names.name_of(latest)
    return name


# These run on the ranks.


def assign(name: str, value: object) -> None:
    main_variables()[name] = value
    if isinstance(value, type):
        _name_of(value)


def _take_on(
    arguments: list[str],
    facts: dict[str, str],
    registered: list[own_code.Registration],
    aliases: list[tuple[str, str, dict[str, str]]],
) -> None:
    sys.argv[:] = arguments
    main_variables().update(facts)
    for each in registered:
        register(*each)
    for alias in aliases:
        class_names.add_alias(*alias)
        if alias[1] in rules:
            rules[alias[0]] = rules[alias[1]]


def _empty_function(code: CodeType, home: ModuleType | None = None) -> FunctionType:
    cells = tuple(CellType() for _ in code.co_freevars)
    return FunctionType(code, vars(home) if home else main_variables(), closure=cells or None)


def _fill_function(function: FunctionType, state: tuple[Any, ...]) -> None:
    fields, cells, _, lines = state
    for name, value in fields.items():
        setattr(function, name, value)
    for position, value in cells.items():
        (function.__closure__ or ())[position].cell_contents = value
    if lines:
        file = function.__code__.co_filename
        linecache.cache[file] = len(lines), None, lines, file


def _fill_class(cls: type, state: tuple[Any, ...]) -> None:
    set_state, attributes, cls.__qualname__, saved_name, rule = state
    set_state(cls, attributes)
    own_code.own_packages.add(cls.__module__.partition(".")[0])
    if saved_name:
        class_names.set_saved_name(cls, saved_name)
    name = _name_of(cls)
    if rule:
        rules[name] = rule


@functools.cache
def _sentinel(identity: int) -> object:
    return object()


def _add_cases(dispatcher: Any, cases: dict[type, Callable[..., object]]) -> None:
    for kind, function in cases.items():
        dispatcher.register(kind, function)


def _cached(function: Callable[..., object], options: dict[str, Any]) -> object:
    return functools.lru_cache(**options)(function)
