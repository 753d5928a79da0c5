"""`chares.run`, which runs a job, and `chares.exit`, which ends one early."""

import contextlib
import os
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any, NoReturn

# Messages and checkpoints name these modules' classes and reducers, and decoding never imports.
import chares.patterns.channels
import chares.tasks  # noqa: F401
from chares.chare import Chare, check_class
from chares.job import (
    begun,
    checked_rank_count,
    chosen_directory,
    job_lock,
    launch,
    link_directory,
    rank,
    usual_rank_count,
)
from chares.runtime import scheduler
from chares.runtime.balancers import Balancer, refine
from chares.runtime.codec import UnsendableError, encode
from chares.runtime.errors import InputError
from chares.runtime.job import exit_handling, supervisor_client
from chares.runtime.job.bootstrap import (
    FIRST_FOLDER,
    open_transport,
    rank_and_count,
    rank_in_environment,
)
from chares.runtime.job.control_thread import listening_for_requests
from chares.runtime.job.coordinator import ActorProgram
from chares.runtime.job.rank import JobExit, Rank
from chares.runtime.job.settings import JobSettings
from chares.runtime.job.stack_dumper import serving_stack_dumps
from chares.runtime.run_directory.directory import SIMULATED


def run(
    main: type[Chare],
    /,
    *args: Any,
    ranks: int | None = None,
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

    With `ranks`, this process starts that many, sends them its code, and gets the result. If only
    `CHARES_RANKS`, `CHARES_HOSTS` or `CHARES_HOSTFILE` asks for ranks, a script is run again as a
    supervised job, and exits when that does. Ranks that a launcher has started are used as they
    are.
    """
    check_class(main)
    if not callable(getattr(main, "main", None)):
        raise TypeError(f"{main.__name__} needs a method `async def main(self)`")
    if balance_every is not None and not balance_every >= 0:
        raise ValueError(f"cannot balance every {balance_every} seconds")
    with _reported_plainly():
        settings = JobSettings.read()
        directory = chosen_directory(directory)
        if ranks is not None:
            settings = settings._replace(ranks=settings.ranks or checked_rank_count(ranks))
        if settings.asks_for_ranks and not settings.is_simulated and rank_in_environment() is None:
            if ranks is not None or not _is_script():
                from chares.driver.launching import run_on_ranks

                job = partial(run, main, *args, directory=directory, version=version)
                job = partial(
                    job, balance_every=balance_every, balancer=balancer, resumable=resumable
                )
                count = settings.ranks or usual_rank_count()
                return run_on_ranks(job, count, directory=directory, resumable=resumable)
            os.chdir(FIRST_FOLDER)
            launch(directory=directory, resumable=resumable)
        if resumable and settings.dir_link and not supervisor_client.config and rank() == 0:
            link_directory(settings.dir_link, directory)
    program = ActorProgram(main, args, directory, version, balance_every, balancer, resumable)
    if not job_lock.acquire(blocking=False):
        raise RuntimeError("a job is already running in this process")
    try:
        begun.set()
        if settings.is_simulated:
            from chares.runtime.job.simulation import simulate_from_settings

            apart = program._replace(directory=program.directory / SIMULATED)
            return simulate_from_settings(apart, settings)
        supervisor_client.report(resumable=resumable)
        if (rank_and_count() or (0, 1))[1] > 1:
            exit_handling.install_excepthook()
        here = Rank(open_transport(), program)
        control_thread = (
            here.coordinator.create_control_thread() if here.coordinator and resumable else None
        )
        with contextlib.ExitStack() as stack:
            if resumable:
                stack.enter_context(listening_for_requests(control_thread, program.directory))
                stack.enter_context(serving_stack_dumps(here.diagnostics, program.directory))
            while here.step():
                pass
            return here.finish()
    finally:
        job_lock.release()


@contextlib.contextmanager
def _reported_plainly() -> Iterator[None]:
    """Makes bad input end a script as it ends the command: with one line, and the status 2."""
    try:
        yield
    except InputError as error:
        if rank_in_environment() is None:
            exit_handling.note_job_failure(error, must_print=True)
        else:  # The other ranks may not have met the error, and then they must be ended.
            exit_handling.install_excepthook()
        raise


def _is_script() -> bool:
    """Returns whether running this command again would run the same program."""
    file = getattr(sys.modules["__main__"], "__file__", None)
    is_repeatable = os.path.isfile(file) if file else sys.argv[:1] == ["-c"]
    return is_repeatable and not (hasattr(sys, "ps1") or sys.flags.inspect)


def exit(value: object = None, /) -> NoReturn:
    """Ends the job from any method, and has `chares.run` return the value.

    Calls and tasks that have not started are dropped, and suspended methods are cancelled.
    """
    scheduler.current()
    try:
        raise JobExit(encode(value))
    except UnsendableError as error:
        raise error.named("the value", "of chares.exit") from None
