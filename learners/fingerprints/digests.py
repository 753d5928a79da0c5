"""Digests of Python values and functions that are the same in every process.

A function of the user's counts by its bytecode, constants and defaults, and by whatever its
closure and the globals that it names hold, helpers included. Comments, docstrings, line numbers
and file names do not count, nor does what the code keeps as it runs. Installed code counts by its
name alone. A learned part is only noted: what builds on it goes by its model.

These digests name the folders of the cache. Checkpoints record those names, and models of format 1
record the digests, so neither may change. They are not enough to trust a cache or a model by:
`definition` and the features' own outputs decide that.
"""

import contextlib
import functools
import importlib.util
import re
import sys
import types
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

import numpy as np
import xxhash

from chares.learners.data.source import TextSource
from chares.learners.features.feature import Feature
from chares.learners.fingerprints import bytecode
from chares.learners.fingerprints.packages import is_users
from chares.learners.fingerprints.upstream import LearnedPart

_ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, type(...)})
_CLASS_NOISE = (
    *("__module__", "__doc__", "__firstlineno__", "__dict__", "__weakref__", "_abc_impl"),
    *("__annotations__", "__slotnames__"),  # which Python adds when they are first wanted
)
_DEEPEST = 60
_CONTAINERS = list, tuple, set, frozenset, dict
_ABSOLUTE_PATH = re.compile(r"(/[^/\n]+){2,}/?")
_PATH = re.compile(r"[^\s/\\]*([/\\][\w .~-]+)+/?|[\w-]+\.\w{2,8}")

# By their ids. A memo starts empty, and this knows it again once the features have filled it.
_once_empty: dict[int, object] = {}


@dataclass(frozen=True)
class Reach:
    """What some code leads to, in the order met."""

    parts: list[Any]
    files: list[TextSource]


@dataclass
class _Scratch:
    """What the code changes as it runs."""

    containers: set[int] = field(default_factory=set)  # by their ids
    attributes: set[str] = field(default_factory=set)  # that hold such containers
    variables: set[object] = field(default_factory=set)  # such as a model loaded on demand


def digest(value: object, *, named: bool = True) -> str:
    """Unless `named`, learned parts count by their order and not by their names."""
    found = _Walk(scratch := _Scratch(), named).digest(value, 0)
    # One function may read what another, met later, turns out to change.
    return found if scratch == _Scratch() else _Walk(scratch, named).digest(value, 0)


def portable_digests(values: Iterable[object]) -> list[str]:
    """They leave out what may well differ on the machine that serves a model: paths, containers
    that the code changes as it runs, and the state of objects."""
    _Walk(scratch := _Scratch(), portable=True).digest(values := list(values), 0)
    return [_Walk(scratch, portable=True).digest(value, 0) for value in values]


def reach(declared: Iterable[Any]) -> Reach:
    """Of features or constraints. It takes them by name, since a model's file holds its parts in
    this order, and must go on fitting a spec that lists them in another."""
    walk = _Walk(_Scratch())
    walk.digest(sorted(declared, key=lambda each: each.name), 0)
    return Reach(list(walk.parts.values()), list(dict.fromkeys(walk.files)))


def names_in(function: Any) -> set[str]:
    """The attribute names and strings that a function's own code mentions."""
    codes = list(bytecode.codes_in(function.__code__)) if hasattr(function, "__code__") else []
    mentioned = (name for code in codes for name in (*code.co_names, *code.co_consts))
    return {name for name in mentioned if isinstance(name, str)}


class _Walk:
    def __init__(self, scratch: _Scratch, named: bool = False, portable: bool = False) -> None:
        """It adds to the `scratch` as it goes."""
        self._scratch, self._named, self._portable = scratch, named, portable
        self.parts: dict[object, Any] = {}
        self.files: list[TextSource] = []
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
            if self._portable:
                value = [None if _is_absolute(item) else item for item in value]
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
        if isinstance(value, LearnedPart):
            return [self._note(value)]
        if hasattr(type(value), "fingerprint_parts") and not self._portable:
            return each(*value.fingerprint_parts())
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return each(type(value), *value)
        if isinstance(value, re.Pattern):
            return each(value.pattern, value.flags)
        if isinstance(value, types.CodeType):
            return each(*bytecode.meaning(value))
        if isinstance(value, types.ModuleType):
            return ["module", value.__name__]
        if isinstance(value, types.FunctionType) and is_users(value.__code__.co_filename):
            return each(*self._function(value))
        if isinstance(value, types.MethodType):
            return each(value.__func__, self._referred(value.__self__))
        if isinstance(value, property):
            return each(value.fget)
        if isinstance(value, functools.cached_property):
            return each(value.func)
        if isinstance(value, staticmethod | classmethod):
            return each(value.__func__)
        if isinstance(value, functools.partial):
            return each(value.func, *map(self._referred, (value.args, value.keywords)))
        if isinstance(value, type):
            return self._class(value, depth)
        if wrapped := getattr(value, "__dict__", {}).get("__wrapped__"):
            return each(wrapped, dict(vars(value).get("registry", {})))  # of singledispatch
        if isinstance(value, types.FunctionType):
            return [value.__qualname__]
        if isinstance(value, types.BuiltinFunctionType):  # such as PATTERN.findall
            owner = None if isinstance(value.__self__, types.ModuleType) else value.__self__
            return [value.__qualname__, *each(self._referred(owner))]
        self._mark_attributes(getattr(value, "__dict__", {}))
        return each(type(value), None if self._portable else _contents(value))

    def _note(self, part: Any) -> str:
        self.parts.setdefault(part.identity, part)
        return part.title if self._named else f"part {list(self.parts).index(part.identity)}"

    def _function(self, function: types.FunctionType) -> Iterator[object]:
        code, own, scratch = function.__code__, function.__globals__, self._scratch
        usage = bytecode.usage(code)
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        scratch.variables |= {(id(own), name) for name in usage.globals_assigned}
        scratch.variables |= {id(cells[name]) for name in usage.cells_assigned & cells.keys()}
        scratch.attributes |= usage.attributes_changed

        last_first = code.co_varnames[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1]
        bound = dict(zip(*last_first, strict=False)) | (function.__kwdefaults__ or {})
        bound |= {x: cell_contents(y) for x, y in cells.items() if id(y) not in scratch.variables}
        for names, space in ((usage.locals_changed, bound), (usage.globals_changed, own)):
            scratch.containers |= {id(space[name]) for name in names if name in space}
        yield code
        yield from map(self._referred, bound.values())

        spaces = [(own, usage.globals_read)]
        spaces += [(vars(module), set(usage.names)) for module in imported_inside(function)]
        for space, read in spaces:  # grows by the user's modules, for `helpers.stem(word)`
            fixed = [x for x in usage.names if (id(space), x) not in scratch.variables]
            for value in [space[name] for name in fixed if name in read and name in space]:
                if not isinstance(value, types.ModuleType):
                    yield self._referred(value)
                elif not is_users(getattr(value, "__file__", None)):
                    yield value
                elif all(vars(value) is not seen for seen, _ in spaces):
                    self._mark_attributes(vars(value))
                    spaces.append((vars(value), set(usage.names)))

    def _class(self, cls: type, depth: int) -> list[str]:
        module = sys.modules.get(cls.__module__)
        in_notebook = cls.__module__ == "__main__"
        if not in_notebook and not is_users(getattr(module, "__file__", None)):
            return [cls.__qualname__]
        self._mark_attributes(vars(cls))
        members = {
            name: self._referred(member)
            for name, member in vars(cls).items()
            if name not in _CLASS_NOISE and not name.startswith("__dataclass")
        }
        return [cls.__qualname__, self.digest([members, cls.__bases__], depth)]

    def _mark_attributes(self, space: Mapping[str, object]) -> None:
        changed = (space[name] for name in self._scratch.attributes if name in space)
        self._scratch.containers.update(map(id, changed))

    def _referred(self, value: object) -> object:
        """The value of a variable, or None if that is not to count."""
        if not isinstance(value, _CONTAINERS):
            return None if self._portable and is_path(value) else value
        is_changed = id(value) in self._scratch.containers
        if not value and (is_changed or self._portable):
            _once_empty[id(value)] = value
        if self._portable:
            is_constant = type(value) in _CONTAINERS and not is_changed
            return value if is_constant and id(value) not in _once_empty else None
        return None if is_changed and id(value) in _once_empty else value


def is_path(value: object) -> bool:
    """Returns whether a value is a string that looks like the name of a file."""
    return _is_absolute(value) or (isinstance(value, str) and bool(_PATH.fullmatch(value[:4096])))


def _is_absolute(value: object) -> bool:
    return isinstance(value, str) and bool(_ABSOLUTE_PATH.fullmatch(value[:4096]))


def _contents(value: Any) -> object:
    """What an object would be copied from, or nothing for a file, a lock and their like."""
    if isinstance(value, PurePath):
        return str(value)
    try:
        if hasattr(type(value), "untyped_storage"):  # a PyTorch tensor's pickle holds its address
            return value.detach().cpu().float().numpy()
        recipe = value.__reduce_ex__(2)
    except Exception:
        return None
    if isinstance(recipe, str):
        return recipe
    return [*recipe[1:3], *(list(items or ()) for items in recipe[3:5])]


def cell_contents(cell: types.CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # not assigned yet
        return None


def imported_inside(function: types.FunctionType) -> Iterator[types.ModuleType]:
    """The user's modules that a function imports as it runs. Installed ones are left unloaded."""
    for name, wanted, level in bytecode.usage(function.__code__).imports:
        # An import that fails is the feature's to report, or to catch.
        with contextlib.suppress(Exception):
            if level or _is_users_module(name.partition(".")[0]):
                yield __import__(name, function.__globals__, None, wanted, level)


def _is_users_module(name: str) -> bool:
    found = importlib.util.find_spec(name)
    if found is None:
        return False
    places = [found.origin] if found.has_location else found.submodule_search_locations
    return any(map(is_users, places or ()))


def _hash(text: str) -> str:
    return xxhash.xxh3_64_hexdigest(text.encode())
