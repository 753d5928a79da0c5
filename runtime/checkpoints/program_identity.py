"""Tells whether a checkpoint was written by the program that is about to resume it."""

import contextlib
import gc
import inspect
import itertools
import os
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path
from types import CellType, FunctionType, ModuleType
from typing import Any

import numpy as np
from xxhash import xxh3_64_hexdigest as _hash

from chares.runtime.class_names import name_of
from chares.runtime.codec import ATOMS, Handle, encode, functions, wire
from chares.runtime.codec.value_types import Unshared

# This has digests of each thing that a checkpoint depends on. A thing is unchanged if any one of
# its digests is.
ProgramIdentity = dict[str, list[str]]
ARGUMENTS, VERSION = "the arguments", "the version"


def identify(main: type, arguments: tuple[object, ...]) -> ProgramIdentity:
    """Returns digests of the arguments, and of each imported file under the folder of `main`.

    A notebook has no file, so its code is digested instead, with the files under the current
    folder.
    """
    # A notebook's own arguments name a file that differs for each kernel.
    flags = [] if "ipykernel" in "".join(sys.argv[:1]) else sys.argv[1:]
    identity = {ARGUMENTS: [_digest([flags, list(arguments)])]}

    home = getattr(sys.modules.get(main.__module__), "__file__", None)
    home = home if home and os.path.isfile(home) else None  # It may be "<stdin>".
    if home is None:
        identity |= _definitions([main, *arguments])
    import sysconfig

    folder = Path(home).absolute().parent if home else Path().absolute()
    installed = tuple(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib"))
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__") or ""
        theirs = file.startswith(installed) or name.partition(".")[0] == "chares"
        if file == home or (file.endswith(".py") and not theirs):
            path = Path(file).absolute()
            if path.is_relative_to(folder) and path.is_file():
                identity[str(path.relative_to(folder))] = _digests_of_code(path.read_bytes())
    return identity


def differences(saved: ProgramIdentity, now: ProgramIdentity) -> list[str]:
    """Names what has changed.

    A file that only one run imported is ignored, since a file that both imported must have changed
    too.
    """
    shared = [name for name in now if name in saved]
    if len(shared) < min(2, len(now), len(saved)) or not shared:
        return ["the program"]
    return [name for name in shared if set(saved[name]).isdisjoint(now[name])]


def _definitions(roots: list[Any]) -> ProgramIdentity:
    """Returns digests of a notebook's code, and of the global variables that this only reads."""
    variables = vars(sys.modules["__main__"])
    found: defaultdict[str, list[str]] = defaultdict(list)
    read: set[str] = set()
    written: set[str] = set()
    seen: set[int] = set()
    for value in roots:  # The list grows as it is read, and keeps each id in use.
        if type(value) in ATOMS or id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, FunctionType) and value.__globals__ is variables:
            code, names = value.__code__, functions.global_names(value.__code__)
            cells = [each.cell_contents for each in value.__closure__ or () if each != CellType()]
            held = [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values(), *cells]
            found[code.co_qualname].append(_digest([functions.digest_of(code), _of_data(held)]))
            read.update(names)
            written.update(functions.global_names(code, "STORE"))
            roots += [*held, *(variables[name] for name in names if name in variables)]
        elif isinstance(value, type) and value.__module__ == "__main__":
            own = sorted(name for name in vars(value) if not name.startswith("__"))
            found[value.__qualname__].append(_digest(_of_data([vars(value)[x] for x in own])))
            roots += [*value.__bases__, *vars(value).values()]
        elif type(value) in (dict, list, tuple, property, staticmethod, classmethod, partial):
            roots += gc.get_referents(value)
        elif not isinstance(value, type | ModuleType):
            roots += [type(value), inspect.getattr_static(value, "__wrapped__", None)]
    for name in read & variables.keys() - written:
        if digests := _of_data([variables[name]]):
            found[name] += digests
    return {name: [_digest(sorted(digests))] for name, digests in sorted(found.items())}


def _of_data(values: list[Any]) -> list[str]:
    """Leaves out code, what cannot be sent, and empty collections, which the program may fill."""
    digests = []
    for value in values:
        if not callable(value) and not (isinstance(value, list | dict | set) and not value):
            with contextlib.suppress(TypeError, RecursionError):
                digests.append(_digest(value))
    return digests


def _digests_of_code(source: bytes) -> list[str]:
    """Returns digests of the bytes and of the syntax tree.

    The first survives a change of Python's version, and the second a change of layout.
    """
    import ast

    tree = ast.unparse(ast.parse(source)).encode(errors="surrogatepass")
    return [_hash(source), _hash(tree)]


def _digest(value: Any, within: tuple[int, ...] = ()) -> str:
    """Returns a digest of a value's contents.

    Its encoding would not do, since that may change, and each process orders a set differently.
    """
    if type(value) is Unshared:
        value = value.array
    inner = partial(_digest, within=(*within, id(value)))
    kind, parts = type(value).__name__, []
    is_array = type(value) in (np.ndarray, np.memmap) or isinstance(value, np.generic)
    if id(value) in within:
        kind, parts = "cycle", [str(within.index(id(value)))]
    elif is_array and not value.dtype.hasobject:
        kind = "array"
        parts = [value.dtype.str, *map(str, value.shape), _hash(value.tobytes())]
    elif isinstance(value, Handle):
        kind = "handle"
        parts = [inner(value.__chares_parts__())]
    elif wire.is_record_class(type(value)):
        kind = name_of(type(value))
        parts = [inner(wire.fields_of(value))]
    elif type(value) is dict:
        parts = list(map(inner, itertools.chain(*value.items())))
    elif type(value) in (set, frozenset):
        parts = sorted(map(inner, value))
    elif type(value) in (list, tuple) or wire.is_named_tuple(type(value)):
        parts = list(map(inner, value))
    elif type(value) not in ATOMS and (form := wire.take_apart(value)):
        parts = [inner(form[1])]
    else:
        parts = [_hash(encode(value).data)]
    return _hash(" ".join([kind, *parts]).encode(errors="surrogatepass"))
