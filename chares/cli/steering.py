"""What `status`, `stop` and `resize` share: finding the run that is meant."""

import argparse
import dataclasses
from pathlib import Path

from chares.runtime.errors import InputError
from chares.runtime.job.board import ACTIVE, Board, Status
from chares.runtime.job.directory import directory_for, is_in_use
from chares.runtime.job.settings import Settings


def add_program(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "program",
        nargs="?",
        metavar="PROGRAM.py",
        help="without --dir, the program or spec whose run is meant; default: the one run here",
    )


def find_run(program: str | None) -> tuple[Path, Status]:
    if program or Settings.read().dir:
        directory = directory_for(program)
    else:
        runs = sorted(path.parent for path in Path(".chares").absolute().glob("*/status.json"))
        runs = [path for path in runs if is_in_use(path)] or runs
        if len(runs) != 1:
            found = f"several runs ({', '.join(run.name for run in runs)})" if runs else "no run"
            raise InputError(
                f"found {found} under .chares here; name the program, or its directory with --dir"
            )
        [directory] = runs
    # In this order, since a job posts its last state before it lets go of the lock.
    in_use, status = is_in_use(directory), Board(directory).status()
    if status is None:
        if not in_use:
            raise InputError(f"no job has run in {directory}; name its directory with --dir")
        status = Status("starting", str(directory))
    if status.state in ACTIVE and not (in_use or is_in_use(directory)):
        status = dataclasses.replace(status, state="killed", ranks=[])
    if status.state not in ACTIVE:
        status.supervisor = None
    return directory, status


def find_job(program: str | None) -> tuple[Board, Status]:
    """Where a running job looks for requests."""
    directory, status = find_run(program)
    if status.state not in ACTIVE:
        raise InputError(f"no job is running in {directory}; the last one is {status.state}")
    elsewhere = Path(status.steered_from)
    return Board(elsewhere if is_in_use(elsewhere) else directory), status
