"""Finds the MPI to use: its launcher, and the library that goes with it."""

import functools
import itertools
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from chares.runtime.errors import InputError
from chares.runtime.job.settings import JobSettings

LIBRARY = "MPI4PY_LIBMPI"


class MpiInstallation(NamedTuple):
    """An MPI launcher and its library."""

    launcher: str
    library: str | None  # With None, mpi4py chooses, and takes the mpich package's.
    is_open_mpi: bool = False  # Otherwise it is MPICH, or is derived from MPICH.


def chosen_mpi() -> MpiInstallation:
    launcher = JobSettings.read().mpi
    library = os.environ.get(LIBRARY)
    if not launcher and not library and (embedded := _embedded_launcher()):
        return MpiInstallation(embedded, None)
    return _site_mpi(launcher or "mpiexec", library, os.environ.get("PATH", ""))


@functools.cache
def _embedded_launcher() -> str | None:
    """Finds the mpich package's launcher in pip's list of the package's files.

    `importlib.metadata` would find the same, but is slow to import.
    """
    for folder in sys.path:
        for record in Path(folder).glob("mpich-*.dist-info/RECORD"):
            for line in record.read_text("utf-8").splitlines():
                file = line.rsplit(",", 2)[0].strip('"')
                if os.path.basename(file) == "mpiexec":
                    return os.path.abspath(os.path.join(folder, file))
    return None


@functools.cache
def _site_mpi(name: str, library: str | None, path: str) -> MpiInstallation:
    # An activated environment puts the embedded launcher before the site's.
    embedded = os.path.dirname(_embedded_launcher() or "")
    folders = sorted(path.split(os.pathsep), key=lambda folder: folder.rstrip("/") == embedded)
    launcher = shutil.which(name, path=os.pathsep.join(folders))
    if launcher is None:
        raise InputError(
            f"cannot find the MPI launcher {name}; load your MPI's module, or give --mpi the path "
            "of its mpiexec"
        )
    launcher = os.path.abspath(launcher)
    try:
        told = subprocess.run(
            [launcher, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=30
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        told = b""
    is_open_mpi = b"Open MPI" in told or b"OpenRTE" in told
    if not is_open_mpi and b"HYDRA" not in told and b"Intel" not in told:
        raise InputError(
            f"{launcher} is not the mpiexec of MPICH or Open MPI; start the job with it yourself, "
            f"and name its library in {LIBRARY}"
        )
    return MpiInstallation(launcher, library or _library_beside(launcher, is_open_mpi), is_open_mpi)


def _library_beside(launcher: str, is_open_mpi: bool) -> str:
    import sysconfig

    names = ["libmpi.so.40"] if is_open_mpi else ["libmpi.so.12", "libmpich.so.12"]
    folders = ["lib", "lib64", "lib/release", f"lib/{sysconfig.get_config_var('MULTIARCH')}"]
    prefixes = Path(launcher).parents[1], Path(launcher).resolve().parents[1]
    for prefix, folder, name in itertools.product(prefixes, folders, names):
        path = prefix / folder / name
        if path.exists():
            return str(path)
    raise InputError(f"cannot find {names[0]} beside {launcher}; name the library in {LIBRARY}")
