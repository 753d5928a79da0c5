"""Finds the run that a command such as `chares status` or `chares stop` refers to."""

import argparse
from pathlib import Path

from chares.runtime.errors import InputError
from chares.runtime.job.settings import JobSettings
from chares.runtime.run_directory.control_files import ACTIVE, ControlFiles, JobStatus
from chares.runtime.run_directory.directory import directory_for, refresh_run
from chares.runtime.run_directory.locks import is_in_use
from chares.runtime.run_directory.nfs import refresh


def add_program(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "program",
        nargs="?",
        metavar="PROGRAM.py",
        help="the program or spec whose run is meant, or its directory; default: the one run here",
    )


def find_directory(program: str | None, *signs: str) -> Path:
    """Returns the named run's directory, or else the one in `.chares` with any of the `signs`."""
    if program and refresh(program).is_dir():
        return refresh_run(Path(program).absolute())
    if program or JobSettings.read().dir:
        return refresh_run(directory_for(program))
    folders = sorted(refresh(".chares", depth=1).absolute().glob("*"))
    runs = [path for path in folders if any((path / sign).exists() for sign in signs)]
    runs = [path for path in runs if is_in_use(path)] or runs
    if len(runs) != 1:
        found = f"several runs ({', '.join(run.name for run in runs)})" if runs else "no run"
        raise InputError(
            f"found {found} under .chares here; name the program, or its directory with --dir"
        )
    return refresh_run(runs[0])


def find_run(program: str | None) -> tuple[Path, JobStatus]:
    directory = find_directory(program, "status.json")
    # The lock is read first, since a job writes its last status before it releases the lock.
    in_use = is_in_use(directory)
    status = ControlFiles(directory).status()
    if status is None:
        if not in_use:
            raise InputError(f"no job has run in {directory}; name its directory with --dir")
        status = JobStatus("starting", str(directory))
    if status.state in ACTIVE and not (in_use or is_in_use(directory)):
        status = status._replace(state="killed", ranks=[])
    if status.state not in ACTIVE:
        status = status._replace(supervisor=None)
    return directory, status


def find_job(program: str | None) -> tuple[ControlFiles, JobStatus]:
    """Returns the control files that a running job reads its requests from, and its status."""
    directory, status = find_run(program)
    if status.state not in ACTIVE:
        raise InputError(f"no job is running in {directory}; the last one is {status.state}")
    elsewhere = Path(status.steered_from)
    return ControlFiles(elsewhere if is_in_use(elsewhere) else directory), status
