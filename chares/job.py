"""Launches supervised jobs, and tells a program where it is running.

A supervisor imports this module, so it must not import NumPy or the scheduler.
"""

import contextlib
import operator
import os
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from chares.runtime import run_scope
from chares.runtime.errors import INTERRUPTED, InputError, Stopped
from chares.runtime.job import supervisor_client
from chares.runtime.job.bootstrap import rank_and_count, rank_in_environment
from chares.runtime.job.console import tell
from chares.runtime.job.isolation import is_isolated, isolating
from chares.runtime.job.settings import MOST_RANKS, JobSettings
from chares.runtime.run_directory.directory import create, directory_for, remove

if TYPE_CHECKING:
    from chares.runtime.supervisor.failure_detector import JobEnded

job_lock = threading.Lock()
begun = threading.Event()  # It is set once this process has started a job.
# Outside a job, these are the rank and the rank count. An executor's worker sets its own.
place_in_pool = 0, 1


def launch(
    ranks: int | None = None,
    *,
    directory: str | os.PathLike[str] | None = None,
    resumable: bool = True,
) -> None:
    """Runs this same command again as a supervised job, and exits with the job's status.

    The job has the ranks that `chares -n` asked for, or else `ranks`, or else one for each slot of
    its hosts. The call returns in each rank, and also if a single rank is all that is wanted and
    no flag asks for a job. A job that is not `resumable` takes no lock, and is never restarted.
    """
    if not resumable and not is_isolated():
        # The supervisor may have been started before this was known.
        supervisor_client.report(restartable=False)
    settings = JobSettings.read()
    asked = settings.asks_for_ranks
    if rank_in_environment() is not None or settings.is_simulated or (ranks == 1 and not asked):
        return
    count = usual_rank_count() if asked or ranks is None else ranks
    if count != 1 or asked:
        outcome = _supervise(sys.orig_argv[1:], count, directory, resumable)
        if outcome.error and not outcome.reported:
            tell(f"chares: {outcome.error}")
        sys.exit(outcome.status)


def supervise(
    arguments: Sequence[str],
    ranks: int,
    *,
    directory: str | os.PathLike[str] | None = None,
    resumable: bool = True,
    takes_input: bool = True,
) -> None:
    """Runs Python with these arguments as a supervised job, and returns when it is done.

    Raises `Stopped` if it stopped, `InputError` on bad input, and `RuntimeError` if it failed.
    If Ctrl-C ended it with no checkpoint, that is a `KeyboardInterrupt`. Unless it `takes_input`,
    this process keeps its standard input.
    """
    outcome = _supervise(list(arguments), ranks, directory, resumable, takes_input)
    reason = outcome.error or f"exit status {outcome.status}"
    if outcome.status == Stopped.STATUS:
        raise Stopped(outcome.status)
    if outcome.status == INTERRUPTED:
        raise KeyboardInterrupt
    if outcome.status == InputError.exit_status:
        raise InputError(reason)
    if outcome.status:
        raise RuntimeError(f"the job failed: {reason}")


@contextlib.contextmanager
def isolated() -> Iterator[bool]:
    """Makes a job in this block depend on its arguments alone, as a library's function should.

    The job joins no launcher, takes no flag from the environment, stays on this host, and is not
    given standard input. The block gets True if it may call `run`. In a process that is already a
    rank, it gets False, and may only call `supervise`.
    """
    with isolating():
        yield not (job_lock.locked() or run_scope.latest.scheduler or supervisor_client.config)


def job_requested() -> bool:
    """Returns whether a launcher has started this process, or a global flag has been given.

    If not, a program may do a small piece of work by itself, and never start a job.
    """
    has_flags = JobSettings.read()._replace(mpi=None) != JobSettings()
    return has_flags or rank_in_environment() is not None


def usable_cores() -> int:
    """Returns how many threads or ranks this process should start to fill its cores.

    The count respects a container's limit. In a job of several ranks, it is 1.
    """
    from chares.runtime import cgroups

    scheduler = run_scope.latest.scheduler
    ranks = scheduler.ranks if scheduler else (rank_in_environment() or place_in_pool)[1]
    return cgroups.usable_cores() if ranks == 1 or is_isolated() else 1


def usable_memory() -> int:
    """Returns the bytes of memory that this host's ranks can use, within a container's limit."""
    from chares.runtime import cgroups

    return cgroups.usable_memory()


def rank() -> int:
    """Returns the rank that this code is running on, counting from 0."""
    scheduler = run_scope.latest.scheduler
    return scheduler.rank if scheduler else (rank_in_environment() or place_in_pool)[0]


def rank_count() -> int:
    """Returns the number of ranks in the job, which can differ after a restart."""
    scheduler = run_scope.latest.scheduler
    return scheduler.ranks if scheduler else (rank_and_count() or place_in_pool)[1]


def host() -> str:
    """Returns the name of the machine that this code is running on."""
    scheduler = run_scope.latest.scheduler
    return scheduler.aggregator.transport.host if scheduler else os.uname().nodename


def host_index() -> int:
    """Returns the number of this host, which is the index of its element in a host group."""
    scheduler = run_scope.latest.scheduler
    return scheduler.placement.hosts.of_rank[scheduler.rank] if scheduler else 0


def clock() -> float:
    """Returns seconds from a fixed moment, for timing on one rank. Simulated time is virtual."""
    scheduler = run_scope.latest.scheduler
    return scheduler.aggregator.transport.peek_clock() if scheduler else time.perf_counter()


def directory(program: str | os.PathLike[str] | None = None, /) -> Path:
    """Returns the running job's directory, after creating it and locking it against other jobs.

    Given the file of a program, returns where that program's jobs go, and creates nothing: the
    folder that `chares --dir` names, or else one under `.chares/` beside the file.
    """
    if program is not None or run_scope.latest.scheduler is None:
        return directory_for(program)
    from chares.runtime.job.rank import current

    here = current()
    if here.coordinator is not None:
        here.coordinator.directory.claim()
    else:
        create(here.program.directory)
    return here.program.directory


def remove_run(directory: str | os.PathLike[str], /) -> None:
    """Deletes what chares made in a run's directory, and the directory if nothing else is in it.

    It does nothing while a job or its supervisor is using the directory, or under `--trace`.
    """
    if not JobSettings.read().trace:
        remove(Path(directory))


def link_directory(link: Path, directory: Path) -> None:
    try:
        if link.is_symlink():
            link.unlink()
        link.symlink_to(directory)
    except OSError as error:
        raise InputError(f"--dir-link: cannot make {link} ({error.strerror})") from None


def usual_rank_count() -> int:
    """Returns the ranks that `-n` asks for, or else one for each slot of the hosts."""
    from chares.runtime.supervisor.hosts import chosen_hosts

    settings = JobSettings.read()
    return settings.ranks or sum(chosen_hosts(settings).values())


def checked_rank_count(ranks: int) -> int:
    if isinstance(ranks, bool) or not 1 <= operator.index(ranks) <= MOST_RANKS:
        raise InputError(f"a job needs at least 1 rank and at most {MOST_RANKS:,}, not {ranks}")
    return int(ranks)


def _supervise(
    arguments: list[str],
    ranks: int,
    directory: str | os.PathLike[str] | None,
    resumable: bool,
    takes_input: bool = True,
) -> "JobEnded":
    from chares.runtime.supervisor import recovery

    ranks, directory = checked_rank_count(ranks), chosen_directory(directory)
    if resumable and (link := JobSettings.read().dir_link):
        link_directory(link, directory)
    takes_input = takes_input and not is_isolated()
    return recovery.supervise(
        arguments, ranks, directory, resumable=resumable, takes_input=takes_input
    )


def chosen_directory(directory: str | os.PathLike[str] | None) -> Path:
    return directory_for(None) if directory is None else Path(directory).absolute()
