"""Tells whether a checkpoint was written by the program that is about to resume it."""

import dataclasses
import itertools
import sys
from pathlib import Path
from typing import Any

import numpy as np
from xxhash import xxh3_64_hexdigest as _hash

from chares.runtime.class_names import name_of
from chares.runtime.codec import Handle, encode, fields_of

# This has digests of each thing that a checkpoint depends on. A thing is unchanged if any one of
# its digests is.
ProgramIdentity = dict[str, list[str]]
ARGUMENTS, VERSION = "the arguments", "the version"


def identify(main: type, arguments: tuple[object, ...]) -> ProgramIdentity:
    """Returns digests of the arguments, and of each imported file under the folder of `main`."""
    identity = {ARGUMENTS: [_digest([sys.argv[1:], list(arguments)])]}

    home = getattr(sys.modules.get(main.__module__), "__file__", None)
    if home is None:
        return identity
    import sysconfig

    folder = Path(home).absolute().parent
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


def _digests_of_code(source: bytes) -> list[str]:
    """Returns digests of the bytes and of the syntax tree.

    The first survives a change of Python's version, and the second a change of layout.
    """
    import ast

    tree = ast.unparse(ast.parse(source)).encode(errors="surrogatepass")
    return [_hash(source), _hash(tree)]


def _digest(value: Any) -> str:
    """Returns a digest of a value's contents.

    Its encoding would not do, since that may change, and each process orders a set differently.
    """
    kind, parts = type(value).__name__, []
    if isinstance(value, np.ndarray | np.generic):
        kind = "array"
        parts = [value.dtype.str, *map(str, value.shape), _hash(value.tobytes())]
    elif isinstance(value, Handle):
        kind = "handle"
        parts = [_digest(value.__chares_parts__())]
    elif dataclasses.is_dataclass(value):
        kind = name_of(type(value))
        parts = [_digest(fields_of(value))]
    elif isinstance(value, dict):
        parts = list(map(_digest, itertools.chain(*value.items())))
    elif isinstance(value, set | frozenset):
        parts = sorted(map(_digest, value))
    elif isinstance(value, list | tuple):
        parts = list(map(_digest, value))
    else:
        parts = [_hash(encode(value).data)]
    return _hash(" ".join([kind, *parts]).encode(errors="surrogatepass"))
