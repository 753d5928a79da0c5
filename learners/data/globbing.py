"""Expands a glob, without passing silently over what it matches and cannot read."""

import glob
import os
from dataclasses import dataclass
from pathlib import Path

from chares import InputError


@dataclass(frozen=True)
class Matches:
    files: dict[str, Path]  # by the names that the pattern gives them, in order
    folders: list[str]  # that the pattern matches, but does not look into


def expand(pattern: str, root: Path) -> Matches:
    _check_folders(pattern, root)
    files, folders = {}, []
    for name in sorted(glob.glob(pattern, root_dir=root, recursive=True)):
        if os.path.isfile(path := root / name):
            files[name] = path
        elif os.path.isdir(path):
            folders.append(name)
        else:
            raise InputError(f"{name} is a broken link, or not a file; remove it")
    return Matches(files, [] if "**" in pattern else folders)


def _check_folders(pattern: str, root: Path) -> None:
    """Python's glob takes a folder that it may not open for an empty one."""
    parts = pattern.split("/")
    for size in range(1, len(parts) + (parts[-1] == "**")):
        is_listed = size == len(parts) or glob.escape(parts[size]) != parts[size]
        for name in glob.glob("/".join(parts[:size]) + "/", root_dir=root, recursive=True):
            if not os.access(root / name, os.X_OK | (os.R_OK if is_listed else 0)):
                raise InputError(
                    f"{name}: Permission denied; make it readable, or narrow the glob {pattern}"
                )
