"""The folders that a build keeps in its run's directory: the cache, the models and the spool."""

import contextlib
import re
from collections.abc import Iterable
from pathlib import Path

from chares import InputError
from chares.learners import model_file
from chares.learners.data.source import clear_spool, spooled
from chares.learners.data.store import DRAFT
from chares.learners.spec.plan import model_path, report_path

_PRIVATE = 0o700
_REPORT = re.compile(rb'\{"name": ".*", "model": "|\Z')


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
        (spool := spooled(spool, "private")).mkdir(_PRIVATE, exist_ok=True)
    clear_spool(spool)
    return spool


def remove_spool(directory: Path) -> None:
    """Deletes what readers have put in the spool, and the folder if that leaves it empty."""
    with contextlib.suppress(OSError):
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
