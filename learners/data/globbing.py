"""Expands a glob, without passing silently over what it matches and cannot read."""

import glob
import os
from dataclasses import dataclass
from pathlib import Path

from chares import InputError


@dataclass(frozen=True)
class Matches:
    files: dict[str, Path]  # They are in order, under the names that the pattern gives them.
    folders: list[str]  # The pattern matches these, but does not look into them.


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
    """Raises for an unreadable folder, which Python's glob would treat as empty."""
    parts = pattern.split("/")
    for size in range(1, len(parts) + 1 if parts[-1] == "**" else len(parts)):
        is_listed = size == len(parts) or glob.escape(parts[size]) != parts[size]
        for name in glob.glob("/".join(parts[:size]) + "/", root_dir=root, recursive=True):
            if not os.access(root / name, os.X_OK | (os.R_OK if is_listed else 0)):
                raise InputError(
                    f"{name}: Permission denied; make it readable, or narrow the glob {pattern}"
                )
