"""Charm++-style actors for Python, on MPI. docs/actors.md is the manual."""

from chares.chare import Chare, create, create_array, create_group
from chares.job import directory, host, launch, rank, rank_count, run
from chares.meter import progress
from chares.reducers import ALL, ANY, MAX, MIN, PRODUCT, SUM, reducer
from chares.runtime.errors import DeadlockError, InputError
from chares.waiting import checkpoint, gather, quiescence, sleep

__all__ = [
    "ALL",
    "ANY",
    "MAX",
    "MIN",
    "PRODUCT",
    "SUM",
    "Chare",
    "DeadlockError",
    "InputError",
    "checkpoint",
    "create",
    "create_array",
    "create_group",
    "directory",
    "gather",
    "host",
    "launch",
    "progress",
    "quiescence",
    "rank",
    "rank_count",
    "reducer",
    "run",
    "sleep",
]
