"""Digests a user's function by its source, and by every helper and value that it reaches.

This definition is the same under every version of Python, and before and after the function has
run. Of an object, a class or a module, it includes the attributes that the code names. Installed
code counts by its name. `digests` has the other digest of code, which names the cache's folders.
"""

import argparse
import builtins
import enum
import functools
import os
import re
import sys
import types
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

import numpy as np
import xxhash

from chares.learners.fingerprints import bytecode, digests, syntax
from chares.learners.fingerprints.digests import ATOMS, Declared, Dependency, hash_text, is_path
from chares.learners.fingerprints.packages import is_spec, is_users

_CONTAINERS = list, tuple, set, frozenset, dict, deque
_NAMESPACES = types.SimpleNamespace, argparse.Namespace
_REFLECTION = {"getattr", "vars", "__dict__", "asdict"}
_DEEPEST_OBJECT = 4
_LARGE_TABLE = 1000  # A table with more entries counts as one constant.

# Code that uses only these gives the same results in every process.
_PURE_MODULES = {"collections", "itertools", "math", "re", "string", "unicodedata"}
_PURE_BUILTINS = {
    *("abs", "all", "any", "bool", "chr", "dict", "divmod", "enumerate", "filter", "float", "int"),
    *("isinstance", "len", "list", "map", "max", "min", "ord", "range", "reversed", "round"),
    *("sorted", "str", "sum", "tuple", "zip"),
}

# This holds, by id, the containers that were empty when first seen. A cache starts like that.
_once_empty: dict[int, object] = {}


@dataclass
class Definition:
    digest: str = ""
    # These strings and numbers are in its code and tables. No fixed probes are sure to reach them.
    constants: set[object] = field(default_factory=set)
    names: set[str] = field(default_factory=set)  # It may read these attributes and keys.
    bodies: dict[types.CodeType, syntax.Body] = field(default_factory=dict)
    modules: dict[str, bool] = field(default_factory=dict)  # Each says if it is the user's own.
    keys: set[str] = field(default_factory=set)  # It stores something under these fields.
    files: set[str] = field(default_factory=set)  # It names these files, or holds them open.
    keeps_state: bool = False
    calls: set[str] = field(default_factory=set)  # It calls these installed functions.
    # It is pure if its source shows that it depends on its argument and on nothing else.
    is_pure: bool = True

    @property
    def has_source(self) -> bool:
        return all(body.has_source for body in self.bodies.values())

    @property
    def libraries(self) -> list[str]:
        """Lists the top-level names of the installed modules that the function calls."""
        return sorted(name for name, is_own in self.modules.items() if not is_own)


_before_use: weakref.WeakKeyDictionary[Declared, Definition] = weakref.WeakKeyDictionary()


def definition_for_serving(root: object, modules: Mapping[str, bool] | None = None) -> Definition:
    """Returns a definition without paths, which differ on a server. `modules` are those of an
    earlier definition, so that code which has since been installed is read as it was then."""
    now = _define(root, False, modules or {})
    before = _before_use.get(root) if isinstance(root, Declared) else None
    return before if before and before.bodies.keys() <= now.bodies.keys() else now


@contextmanager
def about_to_run(
    features: Iterable[Declared], modules: Mapping[str, bool] | None = None
) -> Iterator[None]:
    """Makes `definition_for_serving` give these features as they are now, which is how a server
    will find them. That lasts beyond the block for one that changes its own values as it runs, in
    some way that its source does not show."""
    held = {each: definition_for_serving(each, modules) for each in features}
    held = {feature: each for feature, each in held.items() if not each.is_pure}
    _before_use.update(held)
    try:
        yield
    finally:
        for feature, before in held.items():
            if _define(feature, False, modules or {}).digest == before.digest:
                _before_use.pop(feature, None)


def definition_for_caching(root: object) -> Definition:
    """Returns a definition that also includes paths, the order of a dict that the code iterates
    over, the environment variables that it names, and the features of the parts that it calls."""
    return _define(root, True, {})


@dataclass
class _Uses:
    """Records how the code uses its values. One function may reveal that of another's value."""

    read: set[str] = field(default_factory=set)
    compared: set[str] = field(default_factory=set)
    # It holds attribute names and container ids.
    iterated: set[object] = field(default_factory=set)
    mutated: set[object] = field(default_factory=set)  # It holds those, and variables too.

    def sizes(self) -> list[int]:
        return [len(self.mutated), len(self.read), len(self.compared), len(self.iterated)]


def _define(root: object, for_caching: bool, modules: Mapping[str, bool]) -> Definition:
    uses, tables = _Uses(), dict[object, object]()
    while True:
        before, walk = uses.sizes(), _DefinitionHasher(uses, tables, for_caching, modules)
        walk.found.digest = walk.digest(root)
        if uses.sizes() == before:
            break
        if len(uses.mutated) > before[0]:  # What was found inside a cache does not count.
            uses = _Uses(mutated=uses.mutated)
    found = walk.found
    found.names = uses.read
    if for_caching and uses.read & {"environ", "getenv"}:
        named = sorted((name, value) for name, value in os.environ.items() if name in uses.read)
        found.digest = hash_text(ascii([found.digest, named]))
    return found


class _DefinitionHasher:
    def __init__(
        self,
        uses: _Uses,
        tables: dict[object, object],
        for_caching: bool,
        modules: Mapping[str, bool],
    ) -> None:
        self.found = Definition()
        self._uses, self._tables = uses, tables
        self._for_caching, self._modules = for_caching, modules
        self._seen: dict[int, tuple[object, str]] = {}  # Holding a value keeps its id unique.
        self._depth = self._objects = 0

    def digest(self, value: object, is_constant: bool = True) -> str:
        """Digests a value. A scalar that `is_constant` is also added to the constants."""
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, PurePath) or is_path(value):
            self.found.files.add(str(value))
            self.found.is_pure = False
            return ascii(str(value)) if self._for_caching else "path"
        if type(value) in ATOMS:
            self.found.is_pure &= isinstance(value, bool | None)
            self._mention([value], is_constant)
            return hex(value) if type(value) is int else ascii(value)
        self.found.is_pure &= not isinstance(value, _CONTAINERS) and value is not np
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "itself"
            self._depth += 1
            parts = self._parts(value) if self._depth < digests.MOST_DEPTH else []
            self._depth -= 1
            self._seen[id(value)] = value, hash_text(" ".join(parts))
        return self._seen[id(value)][1]

    def _parts(self, value: object) -> list[str]:
        if isinstance(value, Declared):
            own = value.definition()
            self._mention(own, are_constants=False)  # These name the columns that it reads.
            return [ascii(each) if type(each) in ATOMS else self.digest(each) for each in own]
        if isinstance(value, Dependency):  # It is checked by itself.
            self.found.is_pure &= self._for_caching
            return ["part", *map(self.digest, value.own_features() if self._for_caching else ())]
        if isinstance(value, types.ModuleType):
            return self._module(value)
        if isinstance(value, types.FunctionType) and self._is_own(value):
            return self._function(value)
        if isinstance(value, re.Pattern):
            self._mention([value.pattern], True)
            return [ascii(value.pattern), str(int(value.flags))]
        if isinstance(value, property | functools.cached_property):
            return [self.digest(value.fget if isinstance(value, property) else value.func)]
        if isinstance(value, staticmethod | classmethod):
            return [self.digest(value.__func__)]
        self.found.is_pure = False
        if isinstance(value, _CONTAINERS):
            return self._container(value)
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self.found.constants.add((contents := xxhash.xxh3_64_hexdigest(value.tobytes()),))
            return [value.dtype.str, str(value.shape), contents]
        if isinstance(value, functools.partial):
            return [self.digest(each) for each in (value.func, value.args, value.keywords)]
        if isinstance(value, types.MethodType):
            return [self.digest(value.__func__), self.digest(value.__self__)]
        if isinstance(value, enum.Enum):
            return [value.name, self.digest(value.value, False)]
        if isinstance(value, type):
            return self._class(value)
        return self._object(value)

    def _function(self, function: types.FunctionType) -> list[str]:
        code, space, uses = function.__code__, function.__globals__, self._uses
        body, usage = syntax.body_of(function), bytecode.usage(code)
        self.found.bodies[code] = body
        self.found.is_pure &= body.has_source and not (body.builds_sets or usage.imports)
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        defaults = digests.default_values(function)
        values = (
            space | {name: digests.cell_contents(cell) for name, cell in cells.items()} | defaults
        )

        def held_by(names: set[str]) -> set[object]:
            """Names an attribute as it is, and a variable by the id of its value."""
            known = (name for name in names if name in defaults or name in body.references)
            return {x for x in names if x[0] == "."} | {id(values[x]) for x in known if x in values}

        def variable(name: str) -> object:
            return id(cells[name]) if name in cells else (id(space), name)

        assigned = set(map(variable, usage.globals_assigned | usage.cells_assigned & cells.keys()))
        uses.mutated |= held_by(body.mutated) | assigned
        self.found.is_pure &= not assigned and all(each[0] != "." for each in body.mutated)
        self.found.keeps_state |= any(each[0] == "." for each in body.mutated)
        uses.iterated |= held_by(body.iterated)
        uses.compared |= body.compared
        uses.read |= body.attributes | (_REFLECTION | {"environ", "getenv"}) & {*body.references}
        self.found.keys |= body.keys
        self.found.files.update(filter(is_path, map(str, body.constants)))
        self._mention((each for each in body.constants if not is_path(each)), True)

        parts = [body.text, *map(self.digest, defaults.values())]
        for name in body.references:
            if variable(name) in uses.mutated:
                parts.append("" if name in cells else syntax.first_value(function, name))
            elif name in values:
                was_pure = self.found.is_pure
                parts.append(self.digest(values[name]))
                if self._is_same_everywhere(function, name, values[name]):
                    self.found.is_pure = was_pure
            else:
                self.found.is_pure &= name in _PURE_BUILTINS
                parts.append(name if hasattr(builtins, name) else "")
        for name, wanted, level in usage.imports:
            uses.read.update(wanted)
            if not level:  # A library stays unloaded until the function runs.
                self.found.modules.setdefault(name.partition(".")[0], False)
        parts += map(self.digest, digests.imported_inside(function))
        return [*parts, *self._attributes(vars(function))]

    def _is_same_everywhere(self, function: types.FunctionType, name: str, value: object) -> bool:
        """Returns whether a variable is a literal, a literal table to search, or arithmetic."""
        if type(value) in ATOMS:
            is_global = name not in function.__code__.co_freevars
            return is_global and syntax.first_value(function, name) == ascii(value)
        if isinstance(value, _CONTAINERS):
            is_searched = name not in syntax.body_of(function).not_only_searched
            written = syntax.first_value(function, name)
            is_literal = written != "" and "%" not in written and "Subscript(" not in written
            return is_searched and is_literal and id(value) not in self._uses.mutated
        if value is np:
            return "random" not in self._uses.read
        is_named = isinstance(value, type | types.FunctionType | types.BuiltinFunctionType)
        return is_named and value.__module__ in _PURE_MODULES

    def _container(self, value: Collection[object]) -> list[str]:
        if not value and not isinstance(value, tuple | frozenset):
            _once_empty[id(value)] = value
        if id(value) in self._uses.mutated or id(value) in _once_empty:
            self.found.keeps_state = True
            return ["memo"]
        if isinstance(value, defaultdict) and value.default_factory in (int, float, str, list, set):
            blank: object = value.default_factory()  # Reading a missing key adds this.
            value = {x: y for x, y in value.items() if type(y) is not type(blank) or y != blank}
            self._tables[id(value)] = value  # This keeps its id from being used again.
        if hasattr(value, "_fields") and hasattr(value, "_asdict"):
            return [self.digest(type(value)), *self._attributes(value._asdict(), everything=True)]
        is_ordered = not isinstance(value, set | frozenset)
        if isinstance(value, dict):  # One that was built from a set has another order everywhere.
            is_ordered = self._for_caching and id(value) in self._uses.iterated
        arrange: Callable[[Iterable[str]], list[str]] = list if is_ordered else sorted
        if len(value) > _LARGE_TABLE and (table := self._table(value, arrange)):
            self.found.constants.add((table,))
            return [table]
        if not isinstance(value, dict):
            return arrange(map(self.digest, value))
        return arrange(f"{self.digest(key)}:{self.digest(each)}" for key, each in value.items())

    def _table(
        self, value: Collection[object], arrange: Callable[[Iterable[str]], list[str]]
    ) -> str:
        """Returns the digest of a container of plain values, or else an empty string."""
        if (key := (id(value), arrange)) not in self._tables:
            cells = [*value, *value.values()] if isinstance(value, dict) else value
            is_flat = set(map(type, cells)) <= ATOMS
            entries = map(ascii, value.items() if isinstance(value, dict) else value)
            self._tables[key] = hash_text(" ".join(arrange(entries))) if is_flat else ""
        return str(self._tables[key])

    def _module(self, module: types.ModuleType) -> list[str]:
        if not self._is_own(module):
            self.found.is_pure &= module.__name__ in _PURE_MODULES
            return [module.__name__]
        space = vars(module)
        fixed = {x: y for x, y in space.items() if (id(space), x) not in self._uses.mutated}
        return self._attributes(fixed, are_constants=True)

    def _class(self, cls: type) -> list[str]:
        if not self._is_own(cls):
            return [cls.__qualname__]
        special = [
            member
            for name, member in sorted(vars(cls).items())
            if name.startswith("__")
            and isinstance(member, types.FunctionType)
            and member.__code__.co_name == name
            and not member.__code__.co_filename.startswith("<string>")  # @dataclass writes those.
            and self._is_own(member)
        ]
        # The defaults of a dataclass or a named tuple are in its objects.
        fields = {*getattr(cls, "__dataclass_fields__", ()), *getattr(cls, "_fields", ())}
        members = {name: each for name, each in vars(cls).items() if name not in fields}
        return [*map(self.digest, [*cls.__bases__, *special]), *self._attributes(members)]

    def _object(self, value: object) -> list[str]:
        space, kind = getattr(value, "__dict__", {}), type(value)
        if isinstance(value, types.BuiltinFunctionType):  # PATTERN.findall is one.
            owner = value.__self__
            is_method = not isinstance(owner, types.ModuleType | None)
            self._is_own(value)
            return [value.__qualname__, self.digest(owner) if is_method else ""]
        parts = [self.digest(space["__wrapped__"])] if "__wrapped__" in space else []
        if isinstance(value, types.FunctionType):
            self.found.calls.add(value.__name__)
            registered = space.get("registry", {}).values()  # functools.singledispatch keeps these.
            return [*parts, *map(self.digest, registered)] or [value.__qualname__]
        if not (self._is_own(kind) or isinstance(value, _NAMESPACES)):
            return parts or [kind.__qualname__, *self._held_by_library(value)]
        slots = (x for each in kind.__mro__ for x in vars(each).get("__slots__", ()))
        state = {**space, **{name: getattr(value, name, None) for name in slots}}
        state = {
            name: each
            for name, each in state.items()
            if not isinstance(getattr(kind, name, None), functools.cached_property)
        }
        self._objects += 1
        parts += self._attributes(state) if self._objects <= _DEEPEST_OBJECT else []
        self._objects -= 1
        return [self.digest(kind), *parts]

    def _held_by_library(self, value: Any) -> list[str]:
        """Digests a pandas table and notes an SQLite file. Other libraries' objects are opaque."""
        package = type(value).__module__.partition(".")[0]
        with suppress(Exception):  # It may be closed, or belong to another thread.
            if package == "pandas" and hasattr(value, "iloc"):
                cells = hash_text(ascii([value.index.tolist(), value.to_numpy().tolist()]))
                self.found.constants.add((cells,))
                return [cells]
            if package == "sqlite3":
                self.found.files.update(x[2] for x in value.execute("PRAGMA database_list"))
        return []

    def _attributes(
        self, space: Mapping[str, object], are_constants: bool = False, everything: bool = False
    ) -> list[str]:
        """Digests the attributes that the code reads. An object's scalar may be a host or a device,
        and so is a constant only if the code compares something with it."""
        uses, parts = self._uses, []
        everything |= bool(uses.read & _REFLECTION)
        for name in sorted(each for each in space if not each.startswith("__")):
            value, attribute = space[name], f".{name}"
            is_data = not callable(value) and not isinstance(value, types.ModuleType)
            if attribute in uses.mutated or not (name in uses.read or (everything and is_data)):
                continue
            if attribute in uses.iterated:
                uses.iterated.add(id(value))
            is_constant = are_constants or attribute in uses.compared
            parts.append(f"{name}={self.digest(value, is_constant)}")
        return parts

    def _mention(self, values: Iterable[object], are_constants: bool) -> None:
        for value in values:
            if isinstance(value, str) and len(value) < 100:
                self._uses.read.add(value)
            if are_constants:
                self.found.constants.add(value)

    def _is_own(
        self, thing: types.FunctionType | types.BuiltinFunctionType | types.ModuleType | type
    ) -> bool:
        """Returns whether a function, class or module is the user's, and notes its package."""
        file: str | None
        if isinstance(thing, types.FunctionType):
            name, file = thing.__globals__.get("__name__"), thing.__code__.co_filename
        else:
            name = thing.__name__ if isinstance(thing, types.ModuleType) else thing.__module__
            module = thing if isinstance(thing, types.ModuleType) else sys.modules.get(name)
            file = getattr(module, "__file__", "prompt" if name == "__main__" else None)
        top, is_own = str(name).partition(".")[0], is_users(file)
        # A spec has another name when it runs as a script, so its name is not recorded.
        if is_spec(file) or top in sys.stdlib_module_names or top in ("chares", "None", "__main__"):
            return is_own
        self.found.modules[top] = self._modules.get(top, is_own)
        return self.found.modules[top]
