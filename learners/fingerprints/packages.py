"""Tells the user's own code from installed packages, and finds the versions of those."""

import functools
import os
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

_OURS = str(Path(__file__).parents[2]) + "/"
_STANDARD_PLACES = tuple(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib"))
_METADATA_FOLDER = re.compile(r"([^-]+)-(.+)\.(?:dist|egg)-info")
_SITE = re.compile(r".*/(site|dist)-packages(?=/)")

# These are the files that have declared a feature or a learned part, and the installed top-level
# packages and modules that came with them.
_specs: set[str | None] = set()
_users_packages: set[str] = set()
_goes_by_format_1: ContextVar[bool] = ContextVar("goes_by_format_1", default=False)


def is_users(file: str | None) -> bool:
    """Returns whether a file is the user's own, and not part of Python or of a library."""
    if file is None or file.startswith((_OURS, "<frozen")):
        return False
    if _goes_by_format_1.get():
        return not file.startswith(_STANDARD_PLACES)
    if top := _installed_top(file):
        return top in _users_packages
    return not file.startswith(_STANDARD_PLACES)


def is_spec(file: str | None) -> bool:
    return file in _specs


def register_spec(file: str | None) -> None:
    """Notes a spec. The distribution that holds it is the user's own, even if pip installed it."""
    if file is None or file in _specs or file.startswith(_OURS):
        return
    _specs.add(file)
    if top := _installed_top(file):
        root, name = os.path.split(top)
        owners = _owners(root)
        siblings = (each for each, owner in owners.items() if owner == owners.get(name))
        _users_packages.update(os.path.join(root, each) for each in [name, *siblings])


@contextmanager
def as_in_format_1(applies: bool = True) -> Iterator[None]:
    """Classifies code as the digests in format 1's models and checkpoints do: the user's code is
    whatever lies outside the running Python's own folders."""
    token = _goes_by_format_1.set(applies)
    try:
        yield
    finally:
        _goes_by_format_1.reset(token)


def versions(modules: Iterable[str]) -> dict[str, str]:
    """Returns the version of each distribution that these top-level modules need, at any depth."""
    from importlib import metadata

    found: dict[str, str] = {}
    wanted = [name for module in modules for name in _distributions_of(module)]
    for name in wanted:
        if name not in found and (installed := version(name)):
            found[name] = installed
            needs = (each for each in metadata.requires(name) or () if "extra ==" not in each)
            wanted += (re.split(r"[^\w.-]", each)[0].lower() for each in needs)
    return found


def version(distribution: str) -> str:
    """Returns the version of a distribution, or an empty string if it is not installed.

    Every build asks, and importing `importlib.metadata` takes longer than all its other checks.
    The packaging standards put the version in the name of the distribution's folder.
    """
    wanted = _normalised(distribution)
    for root in sys.path:
        with suppress(OSError):
            for entry in os.listdir(root or "."):
                if (found := _METADATA_FOLDER.fullmatch(entry)) and _normalised(found[1]) == wanted:
                    return found[2]
    return ""


def _normalised(distribution: str) -> str:
    return re.sub(r"[-_.]+", "_", distribution).lower()


def _distributions_of(module: str) -> list[str]:
    from importlib import metadata

    if module == "chares" or module in sys.stdlib_module_names:
        return []
    # Most distributions are named after their module, which saves reading every list of files.
    return [module] if version(module) else list(metadata.packages_distributions().get(module, []))


@functools.lru_cache(4096)
def _installed_top(file: str) -> str | None:
    """Returns the path of the installed top-level package or module that holds a file."""
    real = os.path.realpath(file)
    site = _SITE.match(real)
    for root in [site[0]] if site else map(os.path.realpath, sys.path):
        if real.startswith(root + "/"):
            name = real[len(root) + 1 :].partition("/")[0]
            if site or name in _owners(root):
                return os.path.join(root, name)
    return None


@functools.cache
def _owners(root: str) -> dict[str, str]:
    """Maps each file or folder that an installer put in `root` to its distribution."""
    return {
        line.partition(",")[0].partition("/")[0]: record.parent.name
        for record in Path(root).glob("*.dist-info/RECORD")
        for line in record.read_text(encoding="utf-8").splitlines()
    }
