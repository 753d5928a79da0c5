"""Computes digests of Python values, functions and files that are the same in every process.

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
import os
import re
import sys
import types
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import xxhash

from chares import InputError
from chares.learners.fingerprints import bytecode
from chares.learners.fingerprints.packages import is_users

ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, type(...)})
_CLASS_NOISE = (
    *("__module__", "__doc__", "__firstlineno__", "__dict__", "__weakref__", "_abc_impl"),
    *("__annotations__", "__slotnames__"),  # Python adds these on demand.
)
MOST_DEPTH, _READ_BYTES = 60, 1 << 20
_CONTAINERS = list, tuple, set, frozenset, dict
_ABSOLUTE_PATH = re.compile(r"(/[^/\n]+){2,}/?")
_PATH = re.compile(r"[^\s/\\]*([/\\][\w .~-]+)+/?|[\w-]+\.\w{2,8}")

# By id, this holds the caches that were seen empty, to know them again once they are filled.
_once_empty: dict[int, object] = {}


class Dependency:
    """A model or a table that features read. It is checked by itself, and not through them."""

    title: str  # This is what messages call it.

    @property
    def identity(self) -> object:
        """Returns the key under which its model is found while features run."""
        return id(self)

    def own_features(self) -> Iterable[object]:
        """Returns the features that it runs when it is called."""
        return ()


class LearnedDependency(Dependency):
    """A dependency that may not be trained yet. A digest notes it, and does not look inside."""


class Declared:
    """The base of features. A digest takes its `definition`, and does not look inside it."""

    files: tuple[object, ...] = ()  # Its code reads these.

    def definition(self) -> list[object]:
        raise NotImplementedError

    def upstream(self) -> Sequence[Dependency]:
        """Lists the parts that it reads, beside the learned ones that its definition leads to."""
        return []


@dataclass(frozen=True)
class Dependencies:
    """Lists the learned parts and the files that some code uses, in the order found."""

    parts: list[Any]
    files: list[Any]


@dataclass
class _MutableState:
    """Records what the code changes as it runs, which must not count in its digest."""

    containers: set[int] = field(default_factory=set)  # These are ids.
    attributes: set[str] = field(default_factory=set)  # These hold such containers.
    variables: set[object] = field(default_factory=set)  # One may hold a lazily loaded model.


def digest(value: object, *, named: bool = True) -> str:
    """Digests any value. Unless `named`, learned parts count by their order and not by name."""
    found = _ValueHasher(scratch := _MutableState(), named).digest(value, 0)
    # One function may read what another, met later, turns out to change.
    return found if scratch == _MutableState() else _ValueHasher(scratch, named).digest(value, 0)


def portable_digests(values: Iterable[object]) -> list[str]:
    """Digests values without what may differ on the machine that serves a model: paths, containers
    that the code changes as it runs, and the state of objects."""
    _ValueHasher(scratch := _MutableState(), portable=True).digest(values := list(values), 0)
    return [_ValueHasher(scratch, portable=True).digest(value, 0) for value in values]


def dependencies_of(declared: Iterable[Any]) -> Dependencies:
    """Finds what some features or constraints use. It visits them in the order of their names,
    since a model's file holds its parts in that order, and must fit a spec that lists them in
    another."""
    walk = _ValueHasher(_MutableState())
    walk.digest(sorted(declared, key=lambda each: each.name), 0)
    return Dependencies(list(walk.parts.values()), list(dict.fromkeys(walk.files)))


@dataclass(frozen=True)
class Surroundings:
    """What a process that is sent some code must know, beside what a pickle of that code holds."""

    # By their full names, these are digests of what the code uses of the user's own modules.
    imported: dict[str, str]
    caches: list[object]  # These were empty once. They keep their identity within one pickle.

    @classmethod
    def of(cls, code: object) -> "Surroundings":
        _ValueHasher(scratch := _MutableState()).digest(code, 0)
        (whole := _ValueHasher(scratch)).digest(code, 0)
        (modules := _ValueHasher(scratch)).digest(values := list(whole.imported.values()), 0)
        theirs = {*modules.caches, *map(id, values)}
        digests = {
            name: _ValueHasher(scratch, portable=True).digest({"": value}, 0)
            for name, value in sorted(whole.imported.items(), key=lambda each: callable(each[1]))
        }
        return cls(digests, [_once_empty[each] for each in whole.caches - theirs])

    def take_on(self, code: object) -> str | None:
        """Runs in the other process. Returns the name of anything imported that differs."""
        _once_empty.update({id(each): each for each in self.caches})
        here = self.of(code).imported
        return next((x for x, y in self.imported.items() if here.get(x, y) != y), None)


def names_in(function: object) -> set[str]:
    """Returns the attribute names and strings that a function's own code mentions."""
    codes = list(bytecode.codes_in(function.__code__)) if hasattr(function, "__code__") else []
    mentioned = (name for code in codes for name in (*code.co_names, *code.co_consts))
    return {name for name in mentioned if isinstance(name, str)}


class _ValueHasher:
    def __init__(self, scratch: _MutableState, named: bool = False, portable: bool = False) -> None:
        self._scratch, self._named, self._portable = scratch, named, portable
        self.parts: dict[object, Dependency] = {}
        self.files: list[object] = []
        self.imported: dict[str, object] = {}
        self.caches: set[int] = set()
        # Holding each value keeps its id from being used again.
        self._seen: dict[int, tuple[object, str]] = {}

    def digest(self, value: object, depth: int) -> str:
        if type(value) in ATOMS:
            return hash_text(hex(value) if type(value) is int else ascii(value))
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "itself"
            parts = self._parts(value, depth + 1) if depth < MOST_DEPTH else []
            self._seen[id(value)] = value, hash_text(" ".join(parts))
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
        if isinstance(value, Declared):
            self.files += value.files
            return [*each(*value.definition()), *map(self._note, value.upstream())]
        if isinstance(value, LearnedDependency):
            return [self._note(value)]
        if hasattr(type(value), "fingerprint_parts") and not self._portable:
            return each(*value.fingerprint_parts())
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return each(type(value), *value)
        if isinstance(value, re.Pattern):
            return each(value.pattern, value.flags)
        if isinstance(value, types.CodeType):
            return each(*bytecode.normalised_code(value))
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
            # singledispatch has a registry.
            return each(wrapped, dict(vars(value).get("registry", {})))
        if isinstance(value, types.FunctionType):
            return [value.__qualname__]
        if isinstance(value, types.BuiltinFunctionType):  # PATTERN.findall is one.
            owner = None if isinstance(value.__self__, types.ModuleType) else value.__self__
            return [value.__qualname__, *each(self._referred(owner))]
        self._mark_attributes(getattr(value, "__dict__", {}))
        return each(type(value), None if self._portable else _contents(value))

    def _note(self, part: Dependency) -> str:
        self.parts.setdefault(part.identity, part)
        return part.title if self._named else f"part {list(self.parts).index(part.identity)}"

    def _function(self, function: types.FunctionType) -> Iterator[object]:
        code, own, scratch = function.__code__, function.__globals__, self._scratch
        usage = bytecode.usage(code)
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        scratch.variables |= {(id(own), name) for name in usage.globals_assigned}
        scratch.variables |= {id(cells[name]) for name in usage.cells_assigned & cells.keys()}
        scratch.attributes |= usage.attributes_changed

        bound = default_values(function)
        bound |= {x: cell_contents(y) for x, y in cells.items() if id(y) not in scratch.variables}
        for names, space in ((usage.locals_changed, bound), (usage.globals_changed, own)):
            scratch.containers |= {id(space[name]) for name in names if name in space}
        yield code
        self._note_imported(own, code.co_qualname, function)
        yield from map(self._referred, bound.values())

        spaces = [(own, usage.globals_read)]
        spaces += [(vars(module), set(usage.names)) for module in imported_inside(function)]
        # The list grows by the user's modules, as in `helpers.stem(word)`.
        for space, read in spaces:
            fixed = [x for x in usage.names if (id(space), x) not in scratch.variables]
            for name, value in [(x, space[x]) for x in fixed if x in read and x in space]:
                if not isinstance(value, types.ModuleType):
                    self._note_imported(space, name, value)
                    yield self._referred(value)
                elif not is_users(getattr(value, "__file__", None)):
                    yield value
                elif all(vars(value) is not seen for seen, _ in spaces):
                    self._mark_attributes(vars(value))
                    spaces.append((vars(value), set(usage.names)))

    def _note_imported(self, space: Mapping[str, object], name: str, value: object) -> None:
        # A function that was pickled by value has a copy of its module's variables.
        module = str(space.get("__name__"))
        is_imported = getattr(sys.modules.get(module), "__dict__", None) is space
        if is_imported and module != "__main__" and "<" not in name:
            self.imported[f"{module}.{name}"] = value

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
        """Returns the value of a variable, or None if that must not count in the digest."""
        if not isinstance(value, _CONTAINERS):
            return None if self._portable and is_path(value) else value
        is_changed = id(value) in self._scratch.containers
        if not value and (is_changed or self._portable):
            _once_empty[id(value)] = value
        if id(value) in _once_empty:
            self.caches.add(id(value))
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
    """Returns the state that `copy` would take from an object, or None for a file or a lock."""
    if isinstance(value, PurePath):
        return str(value)
    try:
        if hasattr(type(value), "untyped_storage"):  # A PyTorch tensor's pickle holds its address.
            return value.detach().cpu().float().numpy()
        recipe = value.__reduce_ex__(2)
    except Exception:
        return None
    if isinstance(recipe, str):
        return recipe
    return [*recipe[1:3], *(list(items or ()) for items in recipe[3:5])]


def default_values(function: types.FunctionType) -> dict[str, object]:
    """Maps parameters to their defaults. Digests rely on the positional ones being last first."""
    code = function.__code__
    names, values = code.co_varnames[: code.co_argcount], function.__defaults__ or ()
    positional = zip(reversed(names), reversed(values), strict=False)
    return dict(positional) | (function.__kwdefaults__ or {})


def cell_contents(cell: types.CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # The variable has not been assigned yet.
        return None


def imported_inside(function: types.FunctionType) -> Iterator[types.ModuleType]:
    """Yields the user's modules that a function imports. Installed ones are left unloaded."""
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


def hash_text(text: str) -> str:
    return xxhash.xxh3_64_hexdigest(text.encode())


def file_stamp(path: Path) -> tuple[int, int, int]:
    """Returns a file's size and times. They change whenever it is written or replaced."""
    if path.is_file():  # An NFS client asks the server for them only when the file is opened.
        with contextlib.suppress(OSError):
            os.close(os.open(path, os.O_RDONLY))
    stat = path.stat()
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def file_digest(path: Path, start: int = 0, most: int = sys.maxsize) -> str:
    hasher = xxhash.xxh3_64()
    try:
        with path.open("rb") as file:
            file.seek(start)
            while chunk := file.read(min(_READ_BYTES, most)):
                hasher.update(chunk)
                most -= len(chunk)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    return hasher.hexdigest()
