"""The folders that a build keeps in its run's directory: the cache, the models and the spool."""

import os
import re
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path

from chares import InputError
from chares.learners.data import model_file
from chares.learners.data.source import clear_spool, spool_path
from chares.learners.data.store import DRAFT, read_json, write_json
from chares.learners.engine.stages import remove_from_cache

# Raise this when a recipe comes to describe itself differently. Older records are then ignored.
_VERSION = "1"
_OWNER = "spec.json"  # This file, in a part's cache, has the path of the spec that declares it.
_PRIVATE = 0o700
# A report of ours starts like this. An empty file also matches, since it has nothing to lose.
_REPORT = re.compile(rb'\{"name": ".*", "model": "|\Z')


def model_path(directory: Path, name: str) -> Path:
    return directory / "models" / f"{name}.model"


def report_path(directory: Path, name: str) -> Path:
    return directory / "models" / f"{name}.json"


def record_declaration(model: Path, checksum: str, declaration: dict[str, str]) -> None:
    """Notes, before a model is replaced, which declaration the new one was trained for.

    The entry of the old one stays, since that model is there until the replacement succeeds.
    """
    record, old = _record_of(model), None
    with suppress(InputError):
        old = f"{_VERSION} {model_file.stored_checksum(model)}"
    before = read_json(record) or {}
    entries = {key: each for key, each in before.items() if key == old}
    entries[f"{_VERSION} {checksum}"] = declaration
    if entries != before:
        model.parent.mkdir(parents=True, exist_ok=True)
        write_json(record, entries)


def other_declaration(model: Path, declaration: Callable[[], dict[str, str]]) -> str | None:
    """Returns what differs, if a run's model is known to have been trained for another recipe."""
    entries = read_json(_record_of(model)) or {}
    theirs = entries.get(f"{_VERSION} {model_file.stored_checksum(model)}") if entries else None
    if not theirs:
        return None
    ours = declaration()
    return next((title for title in ours | theirs if ours.get(title) != theirs.get(title)), None)


def claim_cache(home: Path, spec: Path) -> None:
    """Notes which spec a part's cache belongs to, as several can share a directory."""
    owner = os.path.relpath(spec, home)
    if spec.suffix == ".py" and _owner_of(home) != owner:
        home.mkdir(parents=True, exist_ok=True)
        write_json(home / _OWNER, owner)


def remove_orphaned_caches(directory: Path, spec: Path, names: Collection[str]) -> None:
    """Removes the caches of the parts that a spec no longer declares. Their models stay."""
    is_its_own = directory == spec.parent / ".chares" / spec.stem
    for home in (directory / "cache").glob("*/"):
        owner = _owner_of(home)
        is_from_spec = owner == os.path.relpath(spec, home) or (is_its_own and owner is None)
        if is_from_spec and home.name not in names and not home.is_symlink():
            for path in list(home.iterdir()):
                remove_from_cache(path)
            (home / _OWNER).unlink(missing_ok=True)
            with suppress(OSError):  # The user has put something there.
                home.rmdir()


def _owner_of(home: Path) -> object:
    with suppress(OSError, ValueError):  # The folder may be the user's.
        return read_json(home / _OWNER)
    return "someone else"


def _record_of(model: Path) -> Path:
    return model.with_name(f".{model.stem}.declaration.json")


def prepare(directory: Path, names: Iterable[str]) -> Path:
    """Creates the folders for the parts of those names, and returns the spool.

    The job has locked the directory, so any draft in them was left by a process that was killed.
    """
    for folder in ("cache", "models", "spool"):
        (directory / folder).mkdir(_PRIVATE, exist_ok=True)
    for name in names:
        _refuse_foreign(model_path(directory, name), report_path(directory, name))
        (home := directory / "cache" / name).mkdir(_PRIVATE, parents=True, exist_ok=True)
        for pattern in (".*.draft", "*/.*.draft"):
            _remove_drafts(home.glob(pattern))
    _remove_drafts(directory.glob("models/.*.draft"))
    spool = directory / "spool"
    if spool.stat().st_mode & ~_PRIVATE & 0o777:  # The user made it, and others can read it.
        (spool := spool_path(spool, "private")).mkdir(_PRIVATE, exist_ok=True)
    clear_spool(spool)
    return spool


def remove_spool(directory: Path) -> None:
    """Deletes what readers have put in the spool, and the folder if that leaves it empty."""
    with suppress(OSError):
        clear_spool(spool := directory / "spool", wholly=True)
        spool.rmdir()


def _remove_drafts(paths: Iterable[Path]) -> None:
    for path in paths:
        if DRAFT.fullmatch(path.name):
            path.unlink(missing_ok=True)


def _refuse_foreign(model: Path, report: Path) -> None:
    """A damaged model is still ours to replace if its report is beside it."""
    if report.exists():
        is_ours = report.is_file() and bool(_REPORT.match(report.read_bytes()))
        foreign = None if is_ours else report
    else:
        is_ours = not model.exists() or (model.is_file() and model_file.is_model(model))
        foreign = None if is_ours else model
    if foreign:
        raise InputError(
            f"{foreign} was not made by chares, and training would overwrite it; move it, give the "
            "part another name=, or choose another directory with --dir"
        )
