"""Functions and classes travel by name, since every rank has the same code.

A lambda or a nested function has no name to find it by. It is identified by a digest of its
compiled code, which the receiver looks for among its own functions, and it carries the values of
its closure. No code is ever sent or saved.
"""

import functools
import gc
import inspect
import sys
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType
from typing import Any

from xxhash import xxh3_64_hexdigest

from chares.runtime import class_names
from chares.runtime.codec.own_code import is_own_module

# By module and digest, this has the compiled code that has been found, and its global variables.
_found: dict[tuple[str, str], tuple[CodeType, dict[str, Any]]] = {}


def name_of(code: Any) -> str | None:
    """Returns the name by which another process finds a class or a function, if it has one."""
    if isinstance(code, type):
        return class_names.name_of(code)
    module = getattr(getattr(code, "__objclass__", code), "__module__", None)
    name = f"{module}:{getattr(code, '__qualname__', '')}"
    if _look_up(name) is code:
        return name
    if type(code) is FunctionType and is_own_module(code.__globals__.get("__name__")):
        return None
    # Some libraries' functions do not say where they are, such as `torch.relu` and `random.random`.
    if isinstance(short := getattr(code, "__name__", None), str):
        name = _search_modules(short, id(code))
    return name if _look_up(name) is code else None


def find(name: str) -> Any:
    """Returns a class or a function, if this process has defined it. Nothing is imported."""
    try:
        return class_names.find_class(name)
    except class_names.UnknownClassError:
        found = _look_up(name)
    if not (callable(found) and hasattr(found, "__name__")):
        raise class_names.UnknownClassError(name, "function or class")
    return found


def closure_parts(function: FunctionType) -> list[Any]:
    module, code = function.__globals__.get("__name__"), function.__code__
    if not is_own_module(module):
        raise ValueError("a library's nested function has no name; wrap it in one of your own")
    cells = [each.cell_contents for each in function.__closure__ or ()]
    variables = dict(zip(code.co_freevars, cells, strict=True))
    # A wrapper has the name and the attributes of what it wraps.
    extras = [function.__defaults__, function.__kwdefaults__, vars(function), function.__name__]
    _found[str(module), digest_of(code)] = code, function.__globals__
    return [f"{module}:{code.co_qualname}", digest_of(code), variables, *extras]


def build_closure(
    name: str,
    digest: str,
    variables: dict[str, object],
    defaults: tuple[object, ...] | None,
    keyword_defaults: dict[str, object] | None,
    attributes: dict[str, object],
    short_name: str,
) -> FunctionType:
    module = name.partition(":")[0]
    if (module, digest) not in _found and is_own_module(module):
        _note_code_of(module)
    if (module, digest) not in _found:
        raise class_names.UnknownClassError(name, "function")
    code, namespace = _found[module, digest]
    cells = tuple(CellType(variables[each]) for each in code.co_freevars)
    function = FunctionType(code, namespace, short_name, defaults, cells or None)
    function.__kwdefaults__ = keyword_defaults
    vars(function).update(attributes)
    return function


def digest_of(code: CodeType) -> str:
    """Returns a digest of what the code does. Comments and line numbers play no part in it."""
    return _digest_of(code, code.co_qualname)  # Equal code objects can have different names.


@functools.lru_cache(4096)
def global_names(code: CodeType, action: str = "LOAD") -> tuple[str, ...]:
    """Returns the global variables that the code reads or, with "STORE", sets."""
    import dis

    steps = (step for each in nested_code(code) for step in dis.get_instructions(each))
    wanted = f"{action}_GLOBAL", f"{action}_NAME"
    return tuple(dict.fromkeys(step.argval for step in steps if step.opname in wanted))


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from nested_code(constant)


@functools.lru_cache(4096)
def _digest_of(code: CodeType, name: str) -> str:
    def shown(constant: object) -> object:
        if type(constant) is frozenset:  # Each process orders a set differently.
            return sorted(map(repr, constant))
        return digest_of(constant) if type(constant) is CodeType else constant

    names = name, code.co_names, code.co_varnames, code.co_freevars
    stars = code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
    counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, stars
    steps = code.co_code, code.co_exceptiontable, list(map(shown, code.co_consts))
    return xxh3_64_hexdigest(ascii((names, counts, steps)).encode())


def _note_code_of(module: str) -> None:
    """A function may be anywhere, such as in a list, so the garbage collector is asked for all."""
    namespace = getattr(sys.modules.get(module), "__dict__", {})
    classes = [vars(each) for each in namespace.values() if isinstance(each, type)]
    # The collector does not list what `gc.freeze` has set aside.
    known = [each for names in (namespace, *classes) for each in names.values()]
    for each in [*gc.get_objects(), *known]:
        if type(each) is FunctionType and each.__globals__.get("__name__") == module:
            for code in nested_code(each.__code__):
                # A comprehension's code takes `.0` for an iterator, and crashes on anything else.
                if code.co_flags & inspect.CO_NEWLOCALS and ".0" not in code.co_varnames:
                    _found[module, digest_of(code)] = code, each.__globals__


def _look_up(name: str) -> object:
    found = class_names.walk_to(name)
    return found.__func__ if type(found) in (staticmethod, classmethod) else found  # type: ignore[attr-defined]


@functools.lru_cache(1024)
def _search_modules(short_name: str, identity: int) -> str:
    homes = [
        name
        for name, module in list(sys.modules.items())
        if id(getattr(module, "__dict__", {}).get(short_name)) == identity
    ]
    home = min(homes, key=lambda name: (is_own_module(name), len(name)), default="")
    return f"{home}:{short_name}"
