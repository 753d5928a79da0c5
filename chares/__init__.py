"""Charm++-style actors for Python, on MPI. docs/actors.md is the manual."""

from chares.chare import Chare, create, create_array, create_group, destroy
from chares.collectives import allreduce
from chares.job import (
    clock,
    directory,
    host,
    isolated,
    launch,
    rank,
    rank_count,
    remove_run,
    run,
    supervise,
    usable_cores,
    usable_memory,
)
from chares.meter import milestone, progress
from chares.metrics import record
from chares.moving import balance, migrate
from chares.patterns.channels import Channel, Endpoint
from chares.patterns.tasks import as_completed, map
from chares.proxy import array_of
from chares.reducers import ALL, ANY, MAX, MIN, PRODUCT, SUM, reducer
from chares.runtime.balancers import Loads, greedy, refine
from chares.runtime.errors import DeadlockError, InputError, Stopped
from chares.runtime.job.nfs import refresh, remove_tree
from chares.runtime.job.temporary import temporary_directory
from chares.saved_names import saved_alias, saved_as
from chares.shared import SharedArray, create_shared
from chares.waiting import checkpoint, drain, gather, notify, quiescence, sleep, until

__all__ = [
    "ALL",
    "ANY",
    "MAX",
    "MIN",
    "PRODUCT",
    "SUM",
    "Channel",
    "Chare",
    "DeadlockError",
    "Endpoint",
    "InputError",
    "Loads",
    "SharedArray",
    "Stopped",
    "allreduce",
    "array_of",
    "as_completed",
    "balance",
    "checkpoint",
    "clock",
    "create",
    "create_array",
    "create_group",
    "create_shared",
    "destroy",
    "directory",
    "drain",
    "gather",
    "greedy",
    "host",
    "isolated",
    "launch",
    "map",
    "migrate",
    "milestone",
    "notify",
    "progress",
    "quiescence",
    "rank",
    "rank_count",
    "record",
    "reducer",
    "refine",
    "refresh",
    "remove_run",
    "remove_tree",
    "run",
    "saved_alias",
    "saved_as",
    "sleep",
    "supervise",
    "temporary_directory",
    "until",
    "usable_cores",
    "usable_memory",
]
