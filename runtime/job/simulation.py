"""Runs every rank of a job in this process, in virtual time."""

import ctypes
import resource
from contextvars import copy_context
from functools import partial
from typing import Any

from chares.runtime import errors, failures
from chares.runtime.job.bootstrap import rank_and_count
from chares.runtime.job.console import count, tell
from chares.runtime.job.coordinator import ActorProgram
from chares.runtime.job.rank import Rank
from chares.runtime.job.settings import JobSettings
from chares.runtime.transport.modelled import ModelledNetwork
from chares.runtime.transport.seeded import SeededNetwork

_USUAL_RANKS, _MOST_RANKS = 4, 4096


def simulate_from_settings(program: ActorProgram, settings: JobSettings) -> Any:
    """Simulates a program as `--simulate` or `--network` asks, and returns its result."""
    ranks = settings.ranks or _USUAL_RANKS
    seed = settings.simulate
    model = settings.network
    if seed is not None and model is not None:
        raise errors.InputError("a simulation takes a seed or a model of the network, not both")
    if ranks > _MOST_RANKS:
        raise errors.InputError(f"the simulator runs at most {_MOST_RANKS:,} ranks, not {ranks:,}")
    if (rank_and_count() or (0, 1))[1] > 1:
        raise errors.InputError("a simulation is one process; start it with no MPI launcher")
    network = ModelledNetwork(ranks, model) if model else SeededNetwork(ranks, seed or 0)
    title = f"on the network {model}" if model else f"with the seed {seed}"
    result = simulate(program._replace(simulation=title), network)
    if isinstance(network, ModelledNetwork):
        frames = max(each.frames for each in network.transports)
        tell(
            f"Simulated {count(ranks, 'rank')}: {network.now:.4g} s; "
            f"the busiest sent or received {frames:,} messages"
        )
    return result


def simulate(program: ActorProgram, network: SeededNetwork | ModelledNetwork) -> Any:
    """Runs a program on a simulated network, and returns the result of its `main`."""
    if isinstance(network, ModelledNetwork):
        _keep_freed_memory()
    # Each rank keeps a descriptor for each shared array, so the limit on open files is raised.
    usual, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    try:
        with failures.keeping_frames():
            leader, *others = [Rank(transport, program) for transport in network.transports]
            # Each rank has its own context variables, as it would in a process of its own.
            network.run([partial(copy_context().run, each.step) for each in (leader, *others)])
            for member in others:
                member.clean_up()
            return leader.finish()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (usual, most))


def _keep_freed_memory() -> None:
    """Stops malloc from returning memory to the kernel.

    The heap would otherwise shrink and grow by all the ranks' messages, and that time would be
    charged to the ranks.
    """
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(-1, -1)  # This sets M_TRIM_THRESHOLD to never trim.
        mallopt(-3, 1 << 25)  # This sets M_MMAP_THRESHOLD to its own upper limit.
