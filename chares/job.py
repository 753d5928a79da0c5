"""Starting a job, and asking where one is running."""

import os
import socket
import threading
from pathlib import Path
from typing import Any

from chares.chare import Chare, check_class
from chares.runtime import scheduler
from chares.runtime.balancers import Balancer, refine
from chares.runtime.job import ending
from chares.runtime.job.conductor import Program
from chares.runtime.job.directory import directory_for
from chares.runtime.job.launch import (
    become_job,
    launched_as,
    open_transport,
    take_input,
    usable_cores,
)
from chares.runtime.job.rank import Rank, current
from chares.runtime.job.settings import Settings

_one_job = threading.Lock()


def run(
    main: type[Chare],
    /,
    *args: Any,
    directory: str | os.PathLike[str] | None = None,
    version: str | None = None,
    balance_every: float | None = None,
    balancer: Balancer = refine,
) -> Any:
    """Creates `main(*args)` on rank 0, runs its `main` method, then the calls still outstanding.

    Every rank returns what `main` returned, or raises the exception that ended the job. If the
    run's `directory` holds a checkpoint, the job resumes from it, unless the program's code or
    arguments have changed. A program that tracks its own inputs gives a `version` instead: then
    a checkpoint of another version is dropped, and any other change is allowed. With
    `balance_every`, the `balancer` is run about that many seconds apart.
    """
    check_class(main)
    if not callable(getattr(main, "main", None)):
        raise TypeError(f"{main.__name__} needs a method `async def main(self)`")
    if balance_every is not None and not balance_every >= 0:
        raise ValueError(f"cannot balance every {balance_every} seconds")
    path = directory_for(None) if directory is None else Path(directory).absolute()
    if not _one_job.acquire(blocking=False):
        raise RuntimeError("a job is already running in this process")
    try:
        transport = open_transport()
        if transport.ranks > 1:
            ending.guard(transport.abort)
        here = Rank(transport, Program(main, args, path, version, balance_every, balancer))
        while here.step():
            pass
        return here.leave()
    finally:
        _one_job.release()


def launch(ranks: int | None = None) -> None:
    """Starts this same command again as an MPI job, in place of this process.

    The job has the ranks that `chares -n` asked for, or else `ranks`, or else one for each usable
    core. The call returns, having done nothing, if that is 1 or this is already a rank of a job.
    """
    count = Settings.read().ranks or (usable_cores() if ranks is None else ranks)
    if count < 1:
        raise ValueError(f"a job needs at least 1 rank, not {count}")
    if count > 1 and launched_as() is None:
        become_job(count)
    take_input()


def rank() -> int:
    """The rank that this code is running on, from 0."""
    return scheduler.running.rank if scheduler.running else (launched_as() or (0, 1))[0]


def rank_count() -> int:
    """The number of ranks in the job. It can differ after a restart."""
    return scheduler.running.ranks if scheduler.running else (launched_as() or (0, 1))[1]


def host() -> str:
    """The name of the machine that this code is running on."""
    return scheduler.running.post.transport.host if scheduler.running else socket.gethostname()


def directory(program: str | os.PathLike[str] | None = None) -> Path:
    """The running job's directory, which from then on exists and is locked against other jobs.

    Given the file of a program, returns where that program's jobs go, and creates nothing:
    the folder that `chares --dir` names, or else one under `.chares/` beside the file.
    """
    if program is not None or scheduler.running is None:
        return directory_for(program)
    here = current()
    if here.conductor is not None:
        here.conductor.directory.claim()
    else:
        here.program.directory.mkdir(parents=True, exist_ok=True)
    return here.program.directory
