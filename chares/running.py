"""`chares.run`, which runs this process's rank of a job."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# Messages and checkpoints name these modules' classes and reducers, and decoding never imports.
import chares.patterns.channels
import chares.patterns.tasks  # noqa: F401
from chares.chare import Chare, check_class
from chares.job import begun, chosen_directory, job_lock, launch, link_directory, rank, rank_count
from chares.runtime.balancers import Balancer, refine
from chares.runtime.errors import InputError
from chares.runtime.job import exit_handling, supervisor_client
from chares.runtime.job.bootstrap import FIRST_FOLDER, open_transport, rank_in_environment
from chares.runtime.job.control_thread import listening_for_requests
from chares.runtime.job.coordinator import ActorProgram
from chares.runtime.job.rank import Rank
from chares.runtime.job.settings import JobSettings
from chares.runtime.job.stack_dumper import serving_stack_dumps
from chares.runtime.run_directory.directory import SIMULATED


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
        settings = JobSettings.read()
        directory = chosen_directory(directory)
        if settings.asks_for_ranks and not settings.is_simulated and rank_in_environment() is None:
            _launch_script(directory, resumable)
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
        if rank_count() > 1:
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


def _launch_script(directory: Path, resumable: bool) -> None:
    file = getattr(sys.modules["__main__"], "__file__", None)
    is_script = os.path.isfile(file) if file else sys.argv[:1] == ["-c"]
    if not is_script or hasattr(sys, "ps1") or sys.flags.inspect:
        raise InputError(
            "CHARES_RANKS, CHARES_HOSTS or CHARES_HOSTFILE asks for ranks, which cannot run what "
            "was typed in a notebook or at a prompt; put the program in a file, or unset it"
        )
    os.chdir(FIRST_FOLDER)
    launch(directory=directory, resumable=resumable)
