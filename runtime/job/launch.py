"""Finds out whether a launcher started this process, and joins its job."""

import itertools
import os
import sys

from chares.runtime.job import tether
from chares.runtime.job.installation import LIBRARY, chosen_mpi
from chares.runtime.job.settings import Settings
from chares.runtime.transport import Transport
from chares.runtime.transport.local import LocalTransport

# What MPICH's launcher, Open MPI's and srun tell each process: the job's size, and its rank.
_LAUNCHERS = {
    "PMI_SIZE": "PMI_RANK",
    "OMPI_COMM_WORLD_SIZE": "OMPI_COMM_WORLD_RANK",
    "SLURM_STEP_NUM_TASKS": "SLURM_PROCID",
}

# Set once MPI has started. From then on, a rank that left on its own would hang the others.
joined: Transport | None = None
_jobs = itertools.count(1)


def launched_as() -> tuple[int, int] | None:
    """This process's rank and the rank count, if a launcher started it."""
    for size, rank in _LAUNCHERS.items():
        if size in os.environ:
            return int(os.environ.get(rank, 0)), int(os.environ[size])
    return (0, 1) if tether.orders else None


def is_in_job(*, asked_for_ranks: bool) -> bool:
    """A shell under `srun --pty` is a job of one task too, but one from which to start others."""
    if asked_for_ranks and os.environ.get("SLURM_STEP_NUM_TASKS") == "1" and not tether.orders:
        return (launched_as() or (0, 1))[1] > 1
    return launched_as() is not None


def open_transport() -> Transport:
    global joined
    _, ranks = launched_as() or (0, 1)
    tether.say(status=0, error=None)  # the program may have caught an earlier job's exception
    # Whole lines, at once: on a pipe Python would hold output back, and cut it anywhere.
    for stream in (sys.stdout, sys.stderr):
        if (ranks > 1 or tether.orders) and hasattr(stream, "reconfigure"):
            stream.reconfigure(line_buffering=True, write_through=False)
    if ranks == 1:
        return LocalTransport()
    if Settings.read().mpi and LIBRARY not in os.environ:
        os.environ[LIBRARY] = chosen_mpi().library or ""
    from chares.runtime.transport.mpi import MpiTransport

    tether.say(jobs=next(_jobs), joining=True)
    joined = MpiTransport(ranks, lambda idle: tether.say(idle=idle))
    tether.say(joining=False)
    return joined
