"""Tells whether a checkpoint was written by the program that is about to resume it."""

import ast
import sys
import sysconfig
from pathlib import Path

import xxhash

from chares.runtime.codec import encode

Identity = dict[str, str]
ARGUMENTS, VERSION = "the arguments", "the version"


def identify(main: type, arguments: tuple[object, ...]) -> Identity:
    """Digests of the arguments, and of each imported file in or below the folder of `main`."""
    parcel = encode([sys.argv[1:], _in_order(arguments)], copy=False)
    digest = xxhash.xxh3_64(parcel.data)
    for buffer in parcel.buffers:
        digest.update(buffer.data)
    identity = {ARGUMENTS: digest.hexdigest()}

    home = getattr(sys.modules.get(main.__module__), "__file__", None)
    if home is None:
        return identity
    folder = Path(home).absolute().parent
    installed = tuple(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib"))
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__") or ""
        theirs = file.startswith(installed) or name.partition(".")[0] == "chares"
        if file == home or (file.endswith(".py") and not theirs):
            path = Path(file).absolute()
            if path.is_relative_to(folder) and path.is_file():
                # Of the syntax tree, so that comments and layout change nothing.
                code = ast.unparse(ast.parse(path.read_bytes())).encode(errors="surrogatepass")
                identity[str(path.relative_to(folder))] = xxhash.xxh3_64_hexdigest(code)
    return identity


def differences(saved: Identity, now: Identity) -> list[str]:
    """A file that only one of the two runs imported comes with a change to one that both did."""
    shared = [name for name in now if name in saved]
    if len(shared) < min(2, len(now), len(saved)) or not shared:
        return ["the program"]
    return [name for name in shared if saved[name] != now[name]]


def _in_order(value: object) -> object:
    """Sets iterate in another order in each process."""
    if isinstance(value, set | frozenset):
        return sorted(repr(_in_order(item)) for item in value)
    if isinstance(value, list | tuple):
        return [_in_order(item) for item in value]
    if isinstance(value, dict):
        return _in_order(list(value.items()))
    return value
