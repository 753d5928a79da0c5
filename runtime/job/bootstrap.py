"""Finds out whether a launcher started this process, and joins its job."""

import itertools
import os
import re
import sys
from types import ModuleType
from typing import TYPE_CHECKING

from chares.runtime.errors import InputError
from chares.runtime.job import slurm, supervisor_client
from chares.runtime.job.isolation import is_isolated
from chares.runtime.job.settings import JobSettings

if TYPE_CHECKING:
    from chares.runtime.transport import Transport

# The command's arguments are relative to this folder, which a script may leave before its job.
try:
    FIRST_FOLDER = os.getcwd()
except FileNotFoundError:
    FIRST_FOLDER = os.curdir

# These are the variables in which launchers give each process its rank and, where they do, the rank
# count. A launcher may run under another, such as Slurm, so the innermost come first.
_LAUNCHERS = {
    "OMPI_COMM_WORLD_RANK": "OMPI_COMM_WORLD_SIZE",
    "PMI_ID": None,  # Hydra, which is MPICH's launcher, with -pmi-port
    "PMI_RANK": "PMI_SIZE",  # Hydra, Intel MPI, Flux and srun --mpi=pmi2
    "MV2_COMM_WORLD_RANK": "MV2_COMM_WORLD_SIZE",  # MVAPICH's mpirun_rsh
    "PMIX_RANK": None,  # prterun, jsrun and srun --mpi=pmix
    "PALS_RANKID": None,  # Cray's mpiexec
    "ALPS_APP_PE": None,  # Cray's aprun
    "MP_CHILD": None,  # IBM's poe
    "FLUX_TASK_RANK": "FLUX_JOB_SIZE",
}
_RANKS_ON_THIS_HOST = "MPI_LOCALNRANKS", "PALS_LOCAL_SIZE"
# With any of these, a process that we start could take itself for a rank of our own launcher.
_OF_A_LAUNCHER = (
    r"PMI_|PMIX_(?!MCA)|HYDI_|MPI_LOCAL|OMPI_(?!MCA|ALLOW)|OMPI_MCA_(ess|orte_(hnp|local)_)"
    r"|PRTE_LAUNCHED|MV2_COMM_|PALS_|ALPS_APP_|MP_CHILD$|FLUX_TASK_RANK|FLUX_JOB_SIZE"
    r"|SLURM_STEP_NUM_TASKS|SLURM_CPU_BIND"
)

# This is set once MPI has started. From then on, a rank that left alone would hang the others.
joined: "Transport | None" = None
_jobs = itertools.count(1)


def rank_in_environment() -> tuple[int, int | None] | None:
    """Returns the rank that a launcher has given this process, and the count if it gave one."""
    if is_isolated():
        return None
    for rank, size in _LAUNCHERS.items():
        count = _number(size) if size else None
        if (rank in os.environ or count) and not slurm.has_set(rank):
            return _number(rank) or 0, count
    return (0, 1) if supervisor_client.config else slurm.launched_as()


def rank_and_count() -> tuple[int, int] | None:
    """Returns this process's rank and the rank count, or None if no launcher started it.

    If the launcher did not give the count, this starts MPI. A library that does not match the
    launcher sees one rank, so the count is never less than the launcher's variables imply, and
    `open_transport` then refuses the job.
    """
    if (told := rank_in_environment()) is None:
        return None
    rank, ranks = told
    if ranks is None:
        implied = max(rank + 1, *(_number(name) or 1 for name in _RANKS_ON_THIS_HOST))
        try:
            ranks = max(_mpi().world_size(), implied)
        except InputError:  # `open_transport` raises it again, where it is reported once.
            ranks = max(2, implied)
    return rank, ranks


def environment_without_launcher() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not re.match(_OF_A_LAUNCHER, name)}


def open_transport() -> "Transport":
    global joined
    _, ranks = rank_and_count() or (0, 1)
    # The program may have caught an earlier job's exception, so its status is cleared.
    supervisor_client.report(status=0, error=None)
    # On a pipe, Python would hold output back and cut it anywhere. We want whole lines at once.
    for stream in (sys.stdout, sys.stderr):
        if (ranks > 1 or supervisor_client.config) and hasattr(stream, "reconfigure"):
            stream.reconfigure(line_buffering=True, write_through=False)
    if ranks == 1:
        from chares.runtime.transport.local import LocalTransport

        return LocalTransport()
    mpi = _mpi()
    supervisor_client.report(jobs=next(_jobs), joining=True)
    transport: Transport = mpi.MpiTransport(ranks, lambda idle: supervisor_client.report(idle=idle))
    joined = transport
    supervisor_client.report(joining=False)
    return transport


def _mpi() -> ModuleType:
    """Chooses the MPI library, and then imports the transport, which loads that library."""
    if JobSettings.read().mpi:
        from chares.runtime.job.mpi_installation import LIBRARY, chosen_mpi

        if LIBRARY not in os.environ:
            os.environ[LIBRARY] = chosen_mpi().library or ""
    from chares.runtime.transport import mpi

    return mpi


def _number(name: str) -> int | None:
    text = os.environ.get(name, "")
    return int(text) if text.isdecimal() else None
