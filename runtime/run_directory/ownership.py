"""Tells the files that jobs have made in a run's directory from the user's, and deletes only those.

`--dir` may name a project's folder, where the user may later keep a `cache/` or a `report.html` of
their own. So a file is known by its name and, where that is a common one, by how it starts. A
link is always the user's.
"""

import contextlib
import os
import re
from pathlib import Path

from chares.runtime.errors import InputError
from chares.runtime.run_directory.nfs import remove_tree
from chares.runtime.run_directory.temporary import remove_abandoned

# These patterns match the start of each file that jobs write at the top of the directory.
_OPENINGS = {
    "metrics.jsonl": rb'\{"time": [\d.e+-]+, "event": ',
    "report.html": rb"<!doctype html>\n.*: a chares run</title>",
    "status.json": rb'\{"state": "\w+", "steered_from": ',
    "trace.json": rb'\{"traceEvents":\[\n\{"ph": ?"[XM]", ?"pid": ?\d+, ?"(tid":1\d{6}|name)',
}
# A crash or a full disk can leave one empty, filled with zero bytes, or with half a first line.
_TORN = rb'\Z|\0|\{[^}\n]{0,40}(\Z|\n\{"time": )'
_STAGE = r"[a-z][a-z0-9-]*-[0-9a-f]{16}"
# This matches a stage's record, or the path of the spec that the part belongs to.
_RECORD = rb'\{.*"the cache\'s format": |"[^"]*\.py"\Z'
_REPORT = rb'\{"name": ".*", "model": ".*\.model"'
_SPOOLED = r"[0-9a-f]{16}(\.kept)?|\.chares-temp-.+"
_DRAFT = r"\..+\.([0-9a-f]{8}|chares-temp-.+)\.draft"
_DECLARATION = r"\.(.+)\.declaration\.json"
_HEAD_BYTES = 1 << 20
# This matches the lock, the requests and the like. A lease is deleted by its holder, or by the next
# holder.
CONTROL = r"\.chares-(?!lease-).+"


def entries(folder: Path, pattern: str) -> list[Path]:
    """Lists what is in the folder, is not a link, and has a name that matches in full."""
    try:
        with os.scandir(folder) as found:
            return [Path(x) for x in found if re.fullmatch(pattern, x.name) and not x.is_symlink()]
    except (FileNotFoundError, NotADirectoryError):
        return []


def remove_files(folder: Path, pattern: str) -> None:
    """Deletes the files whose names match, and then the folder if that leaves it empty."""
    for path in entries(folder, pattern):
        if path.is_file():
            path.unlink(missing_ok=True)
    remove_if_empty(folder)


def remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()


def make_private(folder: Path) -> None:
    """Creates a folder that only its owner can enter. One that exists keeps its mode."""
    folder.mkdir(0o700, parents=True, exist_ok=True)


def private_opener(path: str, flags: int) -> int:
    """Lets `open` create a file that only its owner can read. One that exists keeps its mode."""
    return os.open(path, flags, 0o600)


def is_foreign(path: Path) -> bool:
    """Returns whether the user has put something in the place of one of a job's own files."""
    if not path.exists():
        return False
    return not (path.is_file() and _starts_with(path, _TORN + b"|" + _OPENINGS[path.name]))


def refuse_foreign(path: Path) -> None:
    if is_foreign(path):
        raise in_the_way(path)


def in_the_way(path: Path) -> InputError:
    return InputError(
        f"{path} was not made by chares, and would be overwritten; move it, or choose another "
        "directory with --dir"
    )


def remove_own(directory: Path, *names: str) -> None:
    """Deletes those of the directory's own files, unless the user's are in their place."""
    for name in names:
        path = directory / name
        if not (path.is_symlink() or is_foreign(path)):
            path.unlink(missing_ok=True)


def remove_cache(directory: Path) -> None:
    for home, records in _cached_parts(directory).items():
        for stage in filter(Path.is_dir, entries(home, _STAGE)):
            # The result goes first, so that a kill cannot leave half of a stage that counts as
            # done.
            (stage / "result.json").unlink(missing_ok=True)
            remove_tree(stage)
        for record in records:
            record.unlink()
        remove_files(home, _DRAFT)
    for home in entries(directory / "cache", ".+"):
        if home.stat().st_mode & 0o777 == 0o700:  # A build failed before any stage.
            remove_if_empty(home)
    remove_if_empty(directory / "cache")


def remove_models(directory: Path) -> None:
    """Deletes the model of each part that has a report or a record of its declaration."""
    folder = directory / "models"
    names = {x.stem for x in entries(folder, r".+\.json") if _starts_with(x, _REPORT)}
    names |= {re.sub(_DECLARATION, r"\1", x.name) for x in entries(folder, _DECLARATION)}
    remove_abandoned(folder)
    for name in map(re.escape, names):
        remove_files(folder, rf"{name}\.(model|json)|\.{name}\.declaration\.json")
    remove_files(folder, _DRAFT)


def remove_spool(directory: Path) -> None:
    for path in filter(Path.is_dir, entries(directory / "spool", _SPOOLED)):
        remove_tree(path)
    remove_files(directory / "spool", f"{_SPOOLED}|{_DRAFT}")


def copies_of_data(directory: Path) -> list[Path]:
    """Lists what jobs have put in the cache and in the spool."""
    return [*_cached_parts(directory), *entries(directory / "spool", _SPOOLED)]


def _cached_parts(directory: Path) -> dict[Path, list[Path]]:
    """Maps each part's folder in the cache to the records of its stages."""
    parts = {}
    for home in filter(Path.is_dir, entries(directory / "cache", ".+")):
        records = [each for each in entries(home, r".+\.json") if _starts_with(each, _RECORD)]
        if records:
            parts[home] = records
    return parts


def _starts_with(path: Path, pattern: bytes) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(re.match(pattern, file.read(_HEAD_BYTES), re.DOTALL))
