"""Fits MPI's buffers into /dev/shm, of which a container has only 64 MB by default.

A library maps more than there is room for without an error, and the rank dies when it touches the
rest. So the settings that these functions return must be in the environment before MPI starts.
"""

import os

from chares.runtime.errors import InputError

_FOLDER = "/dev/shm"
_CELLS = "MPIR_CVAR_CH4_SHM_POSIX_IQUEUE_NUM_CELLS"
_USUAL_CELLS, _FEWEST_CELLS = 64, 2

# These are the bytes that a rank takes, rounded up from MPICH 5.0's and Open MPI 5.0's own files.
_CELL_BYTES = 17_000
_UCX_BYTES = 4_500_000
_OPEN_MPI_BYTES = 1 << 24

# The buffers get this share of the room. The program, and other jobs, may want some too.
_SHARE = 0.5


def for_mpich(ranks: int, *, have_started: bool) -> dict[str, str]:
    """Returns MPICH's settings for so many ranks on this host, except any that the user has set.

    The ranks of a host must agree on the length of their queues. Once they `have_started`, each
    would see another amount free, so they go by the size of /dev/shm instead.
    """
    size, free = _size_and_free()
    settings = {}
    if ranks * (_UCX_BYTES + _USUAL_CELLS * _CELL_BYTES) > _SHARE * free:
        # Ranks on one host talk through MPICH's queues, so the network library's are idle.
        settings["UCX_TLS"] = "^posix"
    room = size if have_started else free
    cells = min(int(_SHARE * room / (ranks * _CELL_BYTES)), _USUAL_CELLS)
    if cells < _FEWEST_CELLS or free < _FEWEST_CELLS * _CELL_BYTES:
        needed = ranks * _FEWEST_CELLS * _CELL_BYTES / _SHARE
        raise InputError(
            f"{_FOLDER} has {free:,} bytes free, and {ranks} ranks need {needed:,.0f}; make room "
            "there, or give the container more, as with docker run --shm-size"
        )
    if cells < _USUAL_CELLS:
        settings[_CELLS] = str(cells)
    return {name: value for name, value in settings.items() if name not in os.environ}


def for_open_mpi(ranks: int, major_version: int) -> dict[str, str]:
    """Returns settings that move Open MPI's buffers to a temporary folder if /dev/shm is small."""
    name = f"OMPI_MCA_btl_{'sm' if major_version >= 5 else 'vader'}_backing_directory"
    if name in os.environ or ranks * _OPEN_MPI_BYTES <= _SHARE * _size_and_free()[1]:
        return {}
    import tempfile

    return {name: os.environ.get("PMIX_SERVER_TMPDIR") or tempfile.gettempdir()}


def _size_and_free() -> tuple[int, int]:
    try:
        status = os.statvfs(_FOLDER)
    except OSError:
        return 0, 0
    if not status.f_blocks:  # It was mounted with no limit.
        return 1 << 62, 1 << 62
    return status.f_blocks * status.f_frsize, status.f_bavail * status.f_frsize
