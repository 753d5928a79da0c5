"""Removes the run directories of ready-made commands that stopped, and will not be resumed."""

import contextlib
import time
from pathlib import Path
from typing import Any

import chares
from chares.learners.data.source import Input, is_pipe
from chares.learners.data.store import read_json, write_json
from chares.learners.fingerprints.digests import file_digest

_RECORD = ".chares-command"
_MOST_FILES, _HEAD_BYTES = 16, 1 << 16
# A script that is run again repeats its earlier commands, which may write the same output, before
# it comes to the one that stopped. So a newer output does not show at once that a run is unwanted.
_SUPERSEDED_SECONDS = 7 * 24 * 3600


def record_command(directory: Path, output: Path, data: Input, is_resumable: bool) -> None:
    """Notes what the run depends on, so that a later command can tell whether it can go on."""
    files = [each for each in data.files()[:_MOST_FILES] if not is_pipe(each)]
    record = {
        "output": str(output.absolute()),
        "is_resumable": is_resumable,
        "data": {str(each.absolute()): _version_of(each) for each in files},
    }
    with contextlib.suppress(OSError):  # The job will explain a directory that it cannot use.
        directory.mkdir(0o700, parents=True, exist_ok=True)
        write_json(directory / _RECORD, record)


def remove_leftovers(own: Path) -> None:
    """Looks at the other directories beside `own`. `remove_run` passes over those in use."""
    for path in chares.refresh(own.parent, depth=1).glob(f"*/{_RECORD}"):
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError, chares.InputError):
            is_other = path.parent != own and not path.parent.is_symlink()
            if is_other and _is_over(read_json(path), path.stat().st_mtime, path.parent):
                chares.remove_run(path.parent)


def _is_over(record: Any, started: float, directory: Path) -> bool:
    if (directory / "trace").exists():  # The user asked for it, and it is kept even at the end.
        return False
    if not record["is_resumable"]:
        return True
    for name, version in record["data"].items():
        # If even its folder is missing, the file may be on a disk that only another host has.
        if (file := chares.refresh(name)).parent.is_dir() and _version_of(file) != version:
            return True
    last_used = max(each.lstat().st_mtime for each in directory.iterdir())
    output = chares.refresh(record["output"])
    is_superseded = output.is_file() and output.stat().st_mtime > started
    return is_superseded and time.time() - last_used > _SUPERSEDED_SECONDS


def _version_of(file: Path) -> str | None:
    """Two versions differ only if the contents do, so a file may be copied or touched."""
    return f"{file.stat().st_size} {file_digest(file, 0, _HEAD_BYTES)}" if file.is_file() else None
