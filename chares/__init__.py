"""Charm++-style actors for Python, on MPI. docs/actors.md is the manual.

Each public name is imported when it is first used, so that a process which only supervises a job
loads neither NumPy nor the scheduler.
"""

import importlib
from typing import TYPE_CHECKING

from chares.executor import joblib_hook as _joblib_hook  # noqa: F401

# This connects a supervised rank to its supervisor, before the program can read its input or fail.
from chares.runtime.job import exit_handling as _ending  # noqa: F401

if TYPE_CHECKING:
    from chares.chare import (
        Chare,
        create,
        create_array,
        create_group,
        create_host_group,
        create_on,
        destroy,
        insert,
        keys,
        local,
    )
    from chares.collectives import allreduce
    from chares.driver.launching import run_on_ranks
    from chares.executor.interface import Executor
    from chares.job import (
        clock,
        directory,
        host,
        host_index,
        isolated,
        job_requested,
        launch,
        rank,
        rank_count,
        remove_run,
        supervise,
        usable_cores,
        usable_memory,
    )
    from chares.metrics import record
    from chares.migration import at_sync, balance, migrate, pin, set_load
    from chares.patterns.channels import Channel, Endpoint
    from chares.patterns.completion import as_completed
    from chares.progress_display import milestone, progress
    from chares.proxy import array_of, section
    from chares.reducers import ALL, ANY, MAX, MIN, PRODUCT, SUM, reducer
    from chares.running import exit, run
    from chares.runtime.balancers import Loads, greedy, partition, refine
    from chares.runtime.errors import DeadlockError, InputError, Stopped
    from chares.runtime.run_directory.nfs import refresh, remove_tree
    from chares.runtime.run_directory.temporary import temporary_directory
    from chares.saved_names import saved_alias, saved_as
    from chares.shared import SharedArray, create_shared
    from chares.tasks import map, submit
    from chares.values import register
    from chares.waiting import (
        checkpoint,
        drain,
        gather,
        notify,
        quiescence,
        sleep,
        to_thread,
        until,
        wait_for,
    )

__version__ = "0.1.0"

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
    "Executor",
    "InputError",
    "Loads",
    "SharedArray",
    "Stopped",
    "allreduce",
    "array_of",
    "as_completed",
    "at_sync",
    "balance",
    "checkpoint",
    "clock",
    "create",
    "create_array",
    "create_group",
    "create_host_group",
    "create_on",
    "create_shared",
    "destroy",
    "directory",
    "drain",
    "exit",
    "gather",
    "greedy",
    "host",
    "host_index",
    "insert",
    "isolated",
    "job_requested",
    "keys",
    "launch",
    "local",
    "map",
    "migrate",
    "milestone",
    "notify",
    "partition",
    "pin",
    "progress",
    "quiescence",
    "rank",
    "rank_count",
    "record",
    "reducer",
    "refine",
    "refresh",
    "register",
    "remove_run",
    "remove_tree",
    "run",
    "run_on_ranks",
    "saved_alias",
    "saved_as",
    "section",
    "set_load",
    "sleep",
    "submit",
    "supervise",
    "temporary_directory",
    "to_thread",
    "until",
    "usable_cores",
    "usable_memory",
    "wait_for",
]

_NAMES_BY_MODULE = {
    "chares.chare": (
        "Chare create create_array create_group create_host_group create_on destroy insert keys "
        "local"
    ),
    "chares.collectives": "allreduce",
    "chares.job": (
        "clock directory host host_index isolated job_requested launch rank rank_count remove_run "
        "supervise usable_cores usable_memory"
    ),
    "chares.progress_display": "milestone progress",
    "chares.metrics": "record",
    "chares.migration": "at_sync balance migrate pin set_load",
    "chares.patterns.channels": "Channel Endpoint",
    "chares.patterns.completion": "as_completed",
    "chares.tasks": "map submit",
    "chares.driver.launching": "run_on_ranks",
    "chares.executor.interface": "Executor",
    "chares.proxy": "array_of section",
    "chares.reducers": "ALL ANY MAX MIN PRODUCT SUM reducer",
    "chares.running": "exit run",
    "chares.runtime.balancers": "Loads greedy partition refine",
    "chares.runtime.errors": "DeadlockError InputError Stopped",
    "chares.runtime.run_directory.nfs": "refresh remove_tree",
    "chares.runtime.run_directory.temporary": "temporary_directory",
    "chares.saved_names": "saved_alias saved_as",
    "chares.shared": "SharedArray create_shared",
    "chares.values": "register",
    "chares.waiting": "checkpoint drain gather notify quiescence sleep to_thread until wait_for",
}
_MODULES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names.split()}


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if not TYPE_CHECKING:  # A type checker would otherwise accept any misspelt name.

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'chares' has no attribute {name!r}")
        value = globals()[name] = getattr(importlib.import_module(_MODULES[name]), name)
        return value
