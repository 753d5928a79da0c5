"""Starting a job, and asking where one is running."""

import contextlib
import dataclasses
import operator
import os
import socket
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chares.chare import Chare, check_class
from chares.runtime import cgroups, scheduler
from chares.runtime.balancers import Balancer, refine
from chares.runtime.errors import InputError, Stopped
from chares.runtime.job import ending, tether
from chares.runtime.job.clerk import attended
from chares.runtime.job.conductor import Program
from chares.runtime.job.console import tell
from chares.runtime.job.directory import SIMULATED, create, directory_for, remove
from chares.runtime.job.isolation import is_isolated, isolating
from chares.runtime.job.launch import announced, launched_as, open_transport
from chares.runtime.job.lookout import looking_out
from chares.runtime.job.rank import Rank, current
from chares.runtime.job.settings import MOST_RANKS, Settings

if TYPE_CHECKING:
    from chares.runtime.supervisor.attempt import Ended

_one_job = threading.Lock()
begun = threading.Event()  # whether this process has had a job

# The command's words are relative to this folder, and a script may leave it before its job starts.
try:
    _first_folder = os.getcwd()
except FileNotFoundError:
    _first_folder = os.curdir


def run(
    main: type[Chare],
    /,
    *args: Any,
    directory: str | os.PathLike[str] | None = None,
    version: str | None = None,
    balance_every: float | None = None,
    balancer: Balancer = refine,
    resumable: bool = True,
) -> Any:
    """Creates `main(*args)` on rank 0, runs its `main` method, then the calls still outstanding.

    Every rank returns what `main` returned, or raises the exception that ended the job. If the
    run's `directory` holds a checkpoint, the job resumes from it, unless the program's code or
    arguments have changed. A program that tracks its own inputs gives a `version` instead: then
    a checkpoint of another version is dropped, and any other change is allowed. With
    `balance_every`, the `balancer` is run about that many seconds apart. A job that is not
    `resumable` saves nothing and takes no lock, and a signal ends it at once.

    If `CHARES_RANKS`, `CHARES_HOSTS` or `CHARES_HOSTFILE` asks for ranks, and no launcher has
    started any, the script is run again as a supervised job, and this process exits when that does.
    """
    check_class(main)
    if not callable(getattr(main, "main", None)):
        raise TypeError(f"{main.__name__} needs a method `async def main(self)`")
    if balance_every is not None and not balance_every >= 0:
        raise ValueError(f"cannot balance every {balance_every} seconds")
    with _reported_plainly():
        settings, directory = Settings.read(), _chosen(directory)
        if settings.asks_for_ranks and not settings.is_simulated and announced() is None:
            _launch_script(directory, resumable)
        if resumable and settings.dir_link and not tether.orders and rank() == 0:
            _link(settings.dir_link, directory)
    program = Program(main, args, directory, version, balance_every, balancer, resumable)
    if not _one_job.acquire(blocking=False):
        raise RuntimeError("a job is already running in this process")
    try:
        begun.set()
        if settings.is_simulated:
            from chares.runtime.job.simulation import simulate_as_set

            apart = dataclasses.replace(program, directory=program.directory / SIMULATED)
            return simulate_as_set(apart, settings)
        tether.say(resumable=resumable)
        if rank_count() > 1:
            ending.guard()
        here = Rank(open_transport(), program)
        clerk = here.conductor.hire_clerk() if here.conductor and resumable else None
        with contextlib.ExitStack() as stack:
            if resumable:
                stack.enter_context(attended(clerk, program.directory))
                stack.enter_context(looking_out(here.steward, program.directory))
            while here.step():
                pass
            return here.leave()
    finally:
        _one_job.release()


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
    settings = Settings.read()
    asked = settings.asks_for_ranks
    if announced() is not None or settings.is_simulated or (ranks == 1 and not asked):
        return
    from chares.runtime.supervisor.hosts import chosen_hosts

    wanted = None if asked else ranks
    count = settings.ranks or (sum(chosen_hosts(settings).values()) if wanted is None else wanted)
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
) -> None:
    """Runs Python with these arguments as a supervised job, and returns when it is done.

    Raises `Stopped` if it stopped, `InputError` on bad input, and `RuntimeError` if it failed.
    """
    outcome = _supervise(list(arguments), ranks, directory, resumable)
    reason = outcome.error or f"exit status {outcome.status}"
    if outcome.status == Stopped.STATUS:
        raise Stopped(outcome.status)
    if outcome.status == InputError.exit_status:
        raise InputError(reason)
    if outcome.status:
        raise RuntimeError(f"the job failed: {reason}")


@contextlib.contextmanager
def isolated() -> Iterator[bool]:
    """In this block, a job depends on its arguments alone, as a library's function should.

    It joins no launcher, takes no flag from the environment, stays on this host, and is not given
    standard input. The block gets True if it may call `run`. In a process that is already a rank,
    it gets False, and may only `supervise`.
    """
    with isolating():
        yield not (_one_job.locked() or scheduler.running or tether.orders)


def usable_cores() -> int:
    """How many threads or ranks this process should start to fill the cores that it may use.

    That is within its container's limit. In one of a job's several ranks, it is 1.
    """
    ranks = scheduler.running.ranks if scheduler.running else (announced() or (0, 1))[1]
    return cgroups.usable_cores() if ranks == 1 or is_isolated() else 1


def usable_memory() -> int:
    """The bytes of memory that this host's ranks can use together, within a container's limit."""
    return cgroups.usable_memory()


def rank() -> int:
    """The rank that this code is running on, from 0."""
    return scheduler.running.rank if scheduler.running else (announced() or (0, 1))[0]


def rank_count() -> int:
    """The number of ranks in the job. It can differ after a restart."""
    return scheduler.running.ranks if scheduler.running else (launched_as() or (0, 1))[1]


def host() -> str:
    """The name of the machine that this code is running on."""
    return scheduler.running.post.transport.host if scheduler.running else socket.gethostname()


def clock() -> float:
    """Seconds from some fixed moment, for timing on one rank. In a simulation they are virtual."""
    return scheduler.running.post.transport.glance() if scheduler.running else time.perf_counter()


def directory(program: str | os.PathLike[str] | None = None, /) -> Path:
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
        create(here.program.directory)
    return here.program.directory


def remove_run(directory: str | os.PathLike[str], /) -> None:
    """Deletes what chares made in a run's directory, and the directory if nothing else is in it.

    It does nothing while a job or its supervisor is using the directory, or under `--trace`.
    """
    if not Settings.read().trace:
        remove(Path(directory))


@contextlib.contextmanager
def _reported_plainly() -> Iterator[None]:
    """Bad input ends a script as it ends the command: with one line, and the status 2."""
    try:
        yield
    except InputError as error:
        if announced() is None:
            ending.agree_on(error, speaks=True)
        else:  # The other ranks may not have met it, and then they must be ended.
            ending.guard()
        raise


def _launch_script(directory: Path, resumable: bool) -> None:
    file = getattr(sys.modules["__main__"], "__file__", None)
    is_script = os.path.isfile(file) if file else sys.argv[:1] == ["-c"]
    if not is_script or hasattr(sys, "ps1") or sys.flags.inspect:
        raise InputError(
            "CHARES_RANKS, CHARES_HOSTS or CHARES_HOSTFILE asks for ranks, which cannot run what "
            "was typed in a notebook or at a prompt; put the program in a file, or unset it"
        )
    os.chdir(_first_folder)
    launch(directory=directory, resumable=resumable)


def _link(link: Path, directory: Path) -> None:
    try:
        if link.is_symlink():
            link.unlink()
        link.symlink_to(directory)
    except OSError as error:
        raise InputError(f"--dir-link: cannot make {link} ({error.strerror})") from None


def _supervise(
    arguments: list[str], ranks: int, directory: str | os.PathLike[str] | None, resumable: bool
) -> "Ended":
    from chares.runtime.supervisor import supervision

    if isinstance(ranks, bool) or not 1 <= operator.index(ranks) <= MOST_RANKS:
        raise InputError(f"a job needs at least 1 rank and at most {MOST_RANKS:,}, not {ranks}")
    if resumable and (link := Settings.read().dir_link):
        _link(link, _chosen(directory))
    return supervision.supervise(arguments, int(ranks), _chosen(directory), resumable=resumable)


def _chosen(directory: str | os.PathLike[str] | None) -> Path:
    return directory_for(None) if directory is None else Path(directory).absolute()
