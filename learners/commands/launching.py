"""Launches a command's job on the ranks that it is worth.

A ready-made command runs in a directory beside its output. That is removed when the job ends or,
if the job stops and is never resumed, by a later command.
"""

import contextlib
import os
import shutil
import sys
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypedDict, TypeVar

import chares
from chares.learners.commands.command_runs import SMALL_BYTES, CommandRun
from chares.learners.console import print_result, stdout_to_stderr
from chares.learners.data.source import Input, is_pipe, open_binary
from chares.learners.data.store import is_stream, read_json, write_json
from chares.learners.engine import applying
from chares.learners.engine.recipe import AnyRecipe
from chares.learners.engine.registry import working_on
from chares.learners.fingerprints.digests import file_digest

PieceT = TypeVar("PieceT")
ResultT = TypeVar("ResultT")

_RECORD = ".chares-command"
# The ranks run the command again, and this variable tells them where a pipe was copied.
_COPY_VARIABLE = "CHARES_PIPE_COPY"
_MOST_FILES, _HEAD_BYTES = 16, 1 << 16
# A script that is run again repeats its earlier commands, which may write the same output, before
# it comes to the one that stopped. So a newer output does not show at once that a run is unwanted.
_SUPERSEDED_SECONDS = 7 * 24 * 3600


class _CommandRecord(TypedDict):
    output: str
    is_resumable: bool
    data: dict[str, str | None]  # It maps each input file to its version.


@contextmanager
def job_beside(
    output: Path, arguments: list[str], recipe: AnyRecipe, most_ranks: int | None = None
) -> Iterator[Path]:
    """Launches the job, and yields its directory. That stays only if the run can be resumed."""
    run = CommandRun.of(Path.cwd() if is_stream(output) else output.parent, output, arguments)
    directory = run.directory
    status: object = 0
    inputs = recipe.inputs()
    try:
        if run.is_temporary and chares.rank() == 0:
            remove_abandoned_runs(directory)
            record_command(directory, output, inputs[0], all(x.can_be_reread() for x in inputs))
        launch_for(inputs, directory, resumable=True, effort=recipe.effort, most_ranks=most_ranks)
        yield directory
    except BaseException as error:
        status = getattr(error, "code", getattr(error, "exit_status", 1))
        raise
    finally:
        run.remove_if_over(status)


@contextmanager
def copy_of_pipe(name: str, output: Path) -> Iterator[str | None]:
    """Copies the input of that name to a file if it is a pipe, so that each rank can look at it."""
    path = Path("/dev/stdin" if name == "-" else name)
    if _COPY_VARIABLE in os.environ or path.is_dir() or not is_stream(path):
        yield os.environ.get(_COPY_VARIABLE)
        return
    if chares.rank_count() > 1:
        shown = "standard input" if name == "-" else name
        raise chares.InputError(
            f"under a launcher, only one rank could read {shown}; name a file, or use `chares -n`"
        )
    home = applying.workplace(Path.cwd() if is_stream(output) else output.absolute().parent)
    with chares.temporary_directory(home) as folder, (folder / "pipe").open("wb") as copy:
        with open_binary(path) as pipe:
            shutil.copyfileobj(pipe, copy)
        copy.flush()
        os.environ[_COPY_VARIABLE] = copy.name
        try:
            yield copy.name
        finally:
            del os.environ[_COPY_VARIABLE]


def record_command(directory: Path, output: Path, data: Input, is_resumable: bool) -> None:
    """Notes what the run depends on, so that a later command can tell whether it can go on."""
    files = [each for each in data.files()[:_MOST_FILES] if not is_pipe(each)]
    record: _CommandRecord = {
        "output": str(output.absolute()),
        "is_resumable": is_resumable,
        "data": {str(each.absolute()): _version_of(each) for each in files},
    }
    with contextlib.suppress(OSError):  # The job will explain a directory that it cannot use.
        directory.mkdir(0o700, parents=True, exist_ok=True)
        write_json(directory / _RECORD, record)


def remove_abandoned_runs(current: Path) -> None:
    """Removes the abandoned runs beside the current one. `remove_run` spares any that is in use."""
    for path in chares.refresh(current.parent, depth=1).glob(f"*/{_RECORD}"):
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError, chares.InputError):
            is_other = path.parent != current and not path.parent.is_symlink()
            if is_other and _is_abandoned(read_json(path), path.stat().st_mtime, path.parent):
                chares.remove_run(path.parent)


def _is_abandoned(record: _CommandRecord, started: float, directory: Path) -> bool:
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


def launch_for(
    inputs: Collection[Input],
    directory: Path,
    *,
    resumable: bool,
    effort: float = 1,
    most_ranks: int | None = None,
) -> None:
    """Launches a job on the ranks of `-n`, or else on all cores, or on one if the work is small."""
    ranks = None if most_ranks is None else min(most_ranks, chares.usable_cores())
    # Standard input has no size, and what is piped in to train on is seldom small.
    is_piped = resumable and any(not each.size() and each.can_be_reread() for each in inputs)
    if not is_piped and effort * sum(each.size() for each in inputs) < SMALL_BYTES:
        ranks = 1
    resumable &= all(each.can_be_reread() for each in inputs)
    chares.launch(ranks, directory=directory, resumable=resumable)


def run_and_print(
    application: applying.Application[PieceT, ResultT],
    directory: Path,
    as_json: bool = False,
    recipe: AnyRecipe | None = None,
) -> None:
    """Runs an evaluation or a prediction on the ranks that it is worth, and prints its results."""
    directory, results = applying.workplace(directory), sys.stdout
    launch_for(application.inputs, directory, resumable=False, effort=application.effort)
    with stdout_to_stderr(), working_on({"applied": recipe} if recipe else {}):
        printout = applying.run(application, directory, results)
    if printout:
        print_result(as_json, *printout)
