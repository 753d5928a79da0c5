"""Starts the ranks of a job, or finds out that a launcher already has."""

import contextlib
import os
import shutil
import sys
from importlib import metadata
from typing import NoReturn

from chares.runtime.errors import InputError
from chares.runtime.transport import Transport
from chares.runtime.transport.local import LocalTransport

# What MPICH's launcher, Open MPI's and srun tell each process: the job's size, and its rank.
_LAUNCHERS = {
    "PMI_SIZE": "PMI_RANK",
    "OMPI_COMM_WORLD_SIZE": "OMPI_COMM_WORLD_RANK",
    "SLURM_STEP_NUM_TASKS": "SLURM_PROCID",
}

# The ranks write to pipes. This holds the width of the terminal that the launcher copies them to.
TERMINAL = "CHARES_TERMINAL"
_INPUT = "CHARES_INPUT"


def launched_as() -> tuple[int, int] | None:
    """This process's rank and the rank count, if a launcher started it."""
    for size, rank in _LAUNCHERS.items():
        if size in os.environ:
            return int(os.environ.get(rank, 0)), int(os.environ[size])
    return None


def usable_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def open_transport() -> Transport:
    _, ranks = launched_as() or (0, 1)
    if ranks == 1:
        return LocalTransport()
    from chares.runtime.transport.mpi import MpiTransport

    transport = MpiTransport()
    if transport.ranks != ranks:
        raise InputError(
            f"the launcher started {ranks} ranks, but MPI sees {transport.ranks}, so the two do "
            "not match; use chares -n, or name the launcher's own library in MPI4PY_LIBMPI"
        )
    # Whole lines, at once: on a pipe Python would hold output back, and cut it anywhere.
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(line_buffering=True, write_through=False)
    return transport


def become_job(ranks: int) -> NoReturn:
    """Replaces this process with the launcher, which runs the same command on every rank."""
    environment = dict(os.environ)
    if sys.stderr.isatty():
        environment[TERMINAL] = str(os.get_terminal_size(sys.stderr.fileno()).columns or 80)
    for threads in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        environment.setdefault(threads, "1")
    if not os.isatty(0):
        # MPICH's launcher dies if it has to forward more than a pipe holds, so it gets no input.
        descriptor = os.dup(0)
        os.set_inheritable(descriptor, True)
        environment[_INPUT] = f"{descriptor} {_identity(descriptor)}"
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    command = [find_mpiexec(), "-n", str(ranks), sys.executable, *sys.orig_argv[1:]]
    sys.stdout.flush()
    sys.stderr.flush()
    os.execve(command[0], command, environment)


def take_input() -> None:
    """Gives rank 0 the standard input that `become_job` kept from the launcher."""
    descriptor, _, identity = os.environ.pop(_INPUT, "").partition(" ")
    if descriptor and (launched_as() or (0, 1))[0] == 0:
        with contextlib.suppress(OSError):  # on another host, or the launcher closed it
            if _identity(int(descriptor)) == identity:
                os.dup2(int(descriptor), 0)


def _identity(descriptor: int) -> str:
    status = os.fstat(descriptor)
    return f"{status.st_dev}:{status.st_ino}"


def find_mpiexec() -> str:
    """The embedded MPI's launcher, wherever pip put it; with a site's own MPI, the PATH's."""
    if "MPI4PY_LIBMPI" not in os.environ:
        for package in metadata.distributions(name="mpich"):
            for file in package.files or ():
                if file.name == "mpiexec":
                    return os.path.normpath(str(file.locate()))
    if found := shutil.which("mpiexec"):
        return found
    raise InputError("cannot find mpiexec; install the mpich package, or put your MPI on the PATH")
