"""Builds the flags that make an MPI launcher put each rank on the host that we chose for it.

The hosts are always named, or the launcher would ask Slurm, PBS or LSF and choose by itself.
"""

import os
import re
import shutil
from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from chares.runtime.job import slurm
from chares.runtime.job.settings import JobSettings
from chares.runtime.supervisor.hosts import Hosts, is_here, keeps_to_this_host

# A scheduler gives each host its own value of these, so ours must not be forced on the others.
_DEVICES = re.compile(r"\w+_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|ZE_AFFINITY_MASK|CUDA_MPS_")
# The last alternative is for exported shell functions, whose names a launcher cannot take.
_OF_THIS_HOST = re.compile(rf"{_DEVICES.pattern}|HOSTNAME$|SLURM|.*\W")


class HostFlags(NamedTuple):
    """The hosts of one launch, under the names that the launcher must be given."""

    counts: Hosts  # This has the number of ranks on each host, in rank order.
    is_local: bool
    srun_order: list[str]  # This has the hosts in srun's order. It is empty if srun is not used.

    @staticmethod
    def of(counts: Hosts) -> "HostFlags":
        is_local = all(map(is_here, counts))
        # A container in an allocation has Slurm's variables, and often not its commands.
        can_use_srun = shutil.which("srun") and not keeps_to_this_host(JobSettings.read())
        nodes = list(slurm.allocated_hosts()) if can_use_srun else []
        # The others call back to this name, so "localhost" would send each of them to itself.
        fallback = "localhost" if is_local else _own_name(counts)
        here = next((node for node in nodes if is_here(node)), fallback)
        named: Counter[str] = Counter()
        for host, count in counts.items():
            named[here if is_here(host) else host] += count
        order = [node for node in nodes if node in named]
        return HostFlags(dict(named), is_local, order if len(order) == len(named) else [])

    @property
    def needs_no_scheduler(self) -> bool:
        return self.is_local and not self.srun_order

    def for_hydra(self, variables: Collection[str]) -> list[str]:
        """Returns the flags for Hydra, which is MPICH's launcher.

        Hydra gives its first host's ranks to srun's first node, whichever that is. So the hosts are
        listed in srun's order, and a rank map restores ours.
        """
        order = self.srun_order or list(self.counts)
        flags = ["-hosts", self._listing(order)]
        if order != list(self.counts):
            blocks = (f"({order.index(host)},1,{count})" for host, count in self.counts.items())
            flags += ["-rankmap", f"(vector,{','.join(blocks)})"]
        if self.needs_no_scheduler:
            return [*flags, "-bootstrap", "fork"]
        # By default, Hydra forces every variable on the other hosts.
        if any(map(_DEVICES.match, variables)):
            flags += ["-genvlist", ",".join(_passed(variables))]
        return flags

    def for_open_mpi(self, variables: Iterable[str]) -> list[str]:
        flags = ["--host", self._listing(self.counts)]
        if self.needs_no_scheduler:  # In an allocation, Open MPI would refuse a host outside it.
            return [*flags, "--mca", "ras", "^slurm,pbs,tm,lsf,gridengine"]
        return flags + [part for name in _passed(variables) for part in ("-x", name)]

    def _listing(self, order: Iterable[str]) -> str:
        return ",".join(f"{host}:{self.counts[host]}" for host in order)


def _own_name(hosts: Iterable[str]) -> str:
    """Returns this host's name, preferring the user's, which may select one of its networks."""
    given = (x for x in hosts if is_here(x) and x != "localhost" and not x.startswith("127."))
    return next(given, os.uname().nodename)


def _passed(variables: Iterable[str]) -> list[str]:
    return [name for name in variables if not _OF_THIS_HOST.match(name)]
