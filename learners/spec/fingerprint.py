"""Digests of Python values and functions that are the same in every process.

A function of the user's counts by its bytecode, constants and defaults, and by whatever its
closure and the globals that it names hold, helpers included. Comments, line numbers and file
names do not count. Installed code counts by its name alone. A learned part is only noted: what
builds on it goes by its model.
"""

import contextlib
import dis
import functools
import importlib.util
import itertools
import re
import sys
import sysconfig
import types
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import numpy as np
import xxhash

from chares.learners.data.source import TextSource
from chares.learners.spec.features import Feature

_ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, type(...)})
_INSTALLED = tuple(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib"))
_OURS = str(PurePath(__file__).parents[2]) + "/"
_CLASS_NOISE = ("__module__", "__doc__", "__firstlineno__", "__dict__", "__weakref__", "_abc_impl")
_DEEPEST = 60
_CONTAINERS = list, tuple, set, frozenset, dict
_MUTATORS = {"add", "append", "clear", "extend", "insert", "pop", "setdefault", "update"}
_PATH = re.compile(r"[^\s/\\]*([/\\][\w .~-]+)+/?|[\w-]+\.\w{2,8}")


@dataclass(frozen=True)
class Reach:
    """What some code leads to, in the order met."""

    parts: list[Any]
    files: list[TextSource]


def digest(value: object, *, named: bool = True) -> str:
    """Unless `named`, learned parts count by their order and not by their names."""
    return _Walk(named).digest(value, 0)


def portable_digests(values: Iterable[object]) -> list[str]:
    """They leave out what may well differ on the machine that serves a model: paths, containers
    that the code changes as it runs, and the state of objects."""
    first = _Walk(named=False, scratch=set())
    first.digest(values := list(values), 0)
    return [_Walk(named=False, scratch=first.changed).digest(value, 0) for value in values]


def reach(value: object) -> Reach:
    walk = _Walk(named=False)
    walk.digest(value, 0)
    return Reach(list(walk.parts.values()), list(dict.fromkeys(walk.files)))


def names_in(function: Any) -> set[str]:
    """The attribute names and strings that a function's own code mentions."""
    codes = list(_codes(function.__code__)) if hasattr(function, "__code__") else []
    mentioned = (name for code in codes for name in (*code.co_names, *code.co_consts))
    return {name for name in mentioned if isinstance(name, str)}


class _Walk:
    def __init__(self, named: bool, scratch: set[int] | None = None) -> None:
        """Given the ids of the `scratch` containers, the digest is a portable one."""
        self._named, self._scratch = named, scratch
        self.parts: dict[object, Any] = {}
        self.files: list[TextSource] = []
        self.changed: set[int] = set()  # the ids of what the code changes
        # Holding each value keeps its id from being used again.
        self._seen: dict[int, tuple[object, str]] = {}

    def digest(self, value: Any, depth: int) -> str:
        if type(value) in _ATOMS:
            return _hash(hex(value) if type(value) is int else ascii(value))
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "itself"
            parts = self._parts(value, depth + 1) if depth < _DEEPEST else []
            self._seen[id(value)] = value, _hash(" ".join(parts))
        return self._seen[id(value)][1]

    def _parts(self, value: Any, depth: int) -> list[str]:
        def each(*items: object) -> list[str]:
            return [self.digest(item, depth) for item in items]

        if type(value) in (list, tuple):
            flat = set(map(type, value)) <= {str, float, type(None)}
            return ["sequence", *([ascii(list(value))] if flat else each(*value))]
        if isinstance(value, set | frozenset):
            return ["set", *sorted(each(*value))]
        if isinstance(value, dict):
            # A dict built from a set has the set's order, which differs between processes.
            items = zip(value, map(self._referred, value.values()), strict=True)
            return ["dict", *sorted("".join(each(*item)) for item in items)]
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return [str(value.dtype), str(value.shape), xxhash.xxh3_64_hexdigest(value.tobytes())]
        if isinstance(value, Feature):
            self.files += value.files
            return [*each(*value.definition()), *map(self._note, value.upstream())]
        if hasattr(type(value), "_built_model"):
            return [self._note(value)]
        if hasattr(type(value), "_learned") and self._scratch is None:
            return each(*value._learned())
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return each(type(value), *value)
        if isinstance(value, re.Pattern):
            return each(value.pattern, value.flags)
        if isinstance(value, types.CodeType):
            return each(value.co_code, value.co_names, value.co_consts)
        if isinstance(value, types.ModuleType):
            return ["module", value.__name__]
        if isinstance(value, types.FunctionType) and _is_users(value.__code__.co_filename):
            return each(*self._function(value))
        if isinstance(value, types.MethodType):
            return each(value.__func__, self._referred(value.__self__))
        if isinstance(value, property):
            return each(value.fget)
        if isinstance(value, functools.partial):
            return each(value.func, *map(self._referred, (value.args, value.keywords)))
        if isinstance(value, type):
            return self._class(value, depth)
        if wrapped := getattr(value, "__dict__", {}).get("__wrapped__"):
            return each(wrapped)
        if isinstance(value, types.FunctionType):
            return [value.__qualname__]
        if isinstance(value, types.BuiltinFunctionType):  # such as PATTERN.findall
            owner = None if isinstance(value.__self__, types.ModuleType) else value.__self__
            return [value.__qualname__, *each(self._referred(owner))]
        return each(type(value), _contents(value) if self._scratch is None else None)

    def _note(self, part: Any) -> str:
        self.parts.setdefault(part._key, part)
        return part._title if self._named else f"part {list(self.parts).index(part._key)}"

    def _function(self, function: types.FunctionType) -> Iterator[object]:
        code = function.__code__
        constants = [None if each is function.__doc__ else each for each in code.co_consts]
        yield from (code.co_code, code.co_names, constants)
        yield from map(self._referred, function.__defaults__ or ())
        yield from map(self._referred, (function.__kwdefaults__ or {}).values())
        cells = map(_cell_contents, function.__closure__ or ())
        own, closure = function.__globals__, dict(zip(code.co_freevars, cells, strict=True))
        defaults = zip(
            code.co_varnames[: code.co_argcount][::-1],
            (function.__defaults__ or ())[::-1],
            strict=False,
        )
        scope = {**own, **closure, **dict(defaults)}
        self.changed |= {id(scope[name]) for name in _names_changed(code) if name in scope}
        yield from map(self._referred, closure.values())
        names = sorted({name for inner in _codes(code) for name in inner.co_names})
        spaces = [{name: own[name] for name in _globals_read(code) if name in own}]
        spaces += map(vars, _imported_inside(function))
        for space in spaces:  # grows by the user's modules, for `helpers.stem(word)`
            for value in (space[name] for name in names if name in space):
                if not isinstance(value, types.ModuleType):
                    yield self._referred(value)
                elif not _is_users(getattr(value, "__file__", None)):
                    yield value
                elif all(vars(value) is not seen for seen in spaces):
                    spaces.append(vars(value))

    def _class(self, cls: type, depth: int) -> list[str]:
        module = sys.modules.get(cls.__module__)
        in_notebook = cls.__module__ == "__main__"
        if not in_notebook and not _is_users(getattr(module, "__file__", None)):
            return [cls.__qualname__]
        members = {
            name: self._referred(member)
            for name, member in vars(cls).items()
            if name not in _CLASS_NOISE and not name.startswith("__dataclass")
        }
        return [cls.__qualname__, self.digest([members, cls.__bases__], depth)]

    def _referred(self, value: object) -> object:
        if self._scratch is None:
            return value
        if isinstance(value, _CONTAINERS):
            is_constant = type(value) in _CONTAINERS and id(value) not in self._scratch
            return value if is_constant else None
        return None if isinstance(value, str) and _PATH.fullmatch(value[:4096]) else value


def _contents(value: Any) -> object:
    """What an object would be copied from, or nothing for a file, a lock and their like."""
    if isinstance(value, PurePath):
        return str(value)
    try:
        recipe = value.__reduce_ex__(2)
    except Exception:
        return None
    if isinstance(recipe, str):
        return recipe
    return [*recipe[1:3], *(list(items or ()) for items in recipe[3:5])]


def _cell_contents(cell: types.CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # not assigned yet
        return None


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _codes(constant)


def _steps(code: types.CodeType) -> list[dis.Instruction]:
    steps = (step for inner in _codes(code) for step in dis.get_instructions(inner))
    return [step for step in steps if step.opname != "EXTENDED_ARG"]


def _globals_read(code: types.CodeType) -> set[str]:
    """A global that a function assigns is its scratch space, such as a model loaded on demand."""
    steps = _steps(code)
    read = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    return read - {step.argval for step in steps if step.opname == "STORE_GLOBAL"}


def _names_changed(code: types.CodeType) -> Iterator[str]:
    """Those in `name[key] = …`, and in `name.append(…)` and its like."""
    steps = _steps(code)

    def start(step: dis.Instruction) -> object:
        return step.positions and (step.positions.lineno, step.positions.col_offset)

    stores = {start(step) for step in steps if step.opname in ("STORE_SUBSCR", "DELETE_SUBSCR")}
    for step, following in itertools.pairwise(steps):
        if step.opname.startswith("LOAD_") and isinstance(step.argval, str):
            is_method = following.opname in ("LOAD_METHOD", "LOAD_ATTR")
            if start(step) in stores or (is_method and following.argval in _MUTATORS):
                yield step.argval


def _imported_inside(function: types.FunctionType) -> Iterator[types.ModuleType]:
    """The user's modules that a function imports as it runs. Installed ones are left unloaded."""
    steps = _steps(function.__code__)
    for level, wanted, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            # An import that fails is the feature's to report, or to catch.
            with contextlib.suppress(Exception):
                if level.argval or _is_users_module(step.argval.partition(".")[0]):
                    yield __import__(
                        step.argval, function.__globals__, None, wanted.argval or (), level.argval
                    )


def _is_users_module(name: str) -> bool:
    found = importlib.util.find_spec(name)
    if found is None:
        return False
    places = [found.origin] if found.has_location else found.submodule_search_locations
    return any(map(_is_users, places or ()))


def _is_users(file: str | None) -> bool:
    return file is not None and not file.startswith((*_INSTALLED, _OURS, "<frozen"))


def _hash(text: str) -> str:
    return xxhash.xxh3_64_hexdigest(text.encode())
