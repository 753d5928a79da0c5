"""Finds a job's hosts and the slots on each, and spreads the ranks over them."""

import heapq
import math
import os
import re
from pathlib import Path

from chares.runtime.cgroups import usable_cores, usable_memory
from chares.runtime.errors import InputError
from chares.runtime.job import slurm
from chares.runtime.job.isolation import is_isolated
from chares.runtime.job.settings import MOST_RANKS, JobSettings
from chares.runtime.run_directory.nfs import refresh

Hosts = dict[str, int]

# This matches a host as MPICH, Open MPI and PBS write it. The name goes on a command line, so it
# may not start with a dash.
_ENTRY = re.compile(
    r"(\w[\w.@-]*)(?:(?::|\s+slots\s*=\s*)([1-9]\d{0,5}))?(?:\s+max.slots=\d+)?", re.A
)
# This is about twice what a rank and its watchdog take before they have any data.
_RANK_BYTES = 128 << 20


def local_slots() -> int:
    """Returns one slot for each usable core, or fewer if memory is too small for so many ranks."""
    return max(min(usable_cores(), usable_memory() // _RANK_BYTES), 1)


def is_here(host: str) -> bool:
    name = os.uname().nodename
    short = name.partition(".")[0]
    if host in ("localhost", "127.0.0.1", name, short, os.environ.get("SLURMD_NODENAME")):
        return True
    # Only a likely name is looked up, since a cluster has thousands. PBS writes them in full.
    is_likely = host.partition(".")[0] == short or host.replace(".", "").isdecimal()
    return is_likely and _is_own_address(host)


def keeps_to_this_host(settings: JobSettings) -> bool:
    """Returns whether the job may use only this process's own cores, even in an allocation."""
    if is_isolated():
        return True
    cores = None if settings.hosts or settings.hostfile else slurm.cores_of_lone_task()
    return cores is not None and (settings.ranks or 1) <= cores


def chosen_hosts(settings: JobSettings) -> Hosts:
    """Returns the job's hosts. This one comes first, since only here can rank 0 read the input."""
    if settings.hosts and settings.hostfile:
        raise InputError("give either --hosts or --hostfile, not both")
    if settings.hosts:
        entries = [("--hosts", entry) for entry in settings.hosts.split(",")]
        hosts = _parse(entries, "--hosts", local_slots())
    elif settings.hostfile:
        return read_host_file(settings.hostfile)
    elif keeps_to_this_host(settings):
        hosts = {"localhost": min(local_slots(), slurm.cores_of_lone_task() or MOST_RANKS)}
    else:
        hosts = slurm.allocated_hosts() or _pbs() or _lsf() or _grid_engine()
        hosts = hosts or {"localhost": local_slots()}
    return _this_host_first(hosts)


def read_host_file(path: Path) -> Hosts:
    refresh(os.path.realpath(refresh(path)))  # It may be a link to a file in another folder.
    return _this_host_first(_parse(_lines(path), str(path), local_slots()))


def spread(ranks: int, hosts: Hosts) -> Hosts:
    """Returns the ranks on each host, in proportion to its slots. Hosts with none are left out."""
    counts = dict.fromkeys(hosts, 0)
    # The first host gets rank 0, however small it is.
    turns = [(1 / slots if at else 0, at, host) for at, (host, slots) in enumerate(hosts.items())]
    heapq.heapify(turns)
    for _ in range(ranks):
        _, place, host = turns[0]
        counts[host] += 1
        heapq.heapreplace(turns, ((counts[host] + 1) / hosts[host], place, host))
    return {host: count for host, count in counts.items() if count}


def ranks_left(ranks: int, before: Hosts, after: Hosts) -> int:
    """Returns the rank count after a loss of hosts: the same, unless it would crowd them more."""
    slots = sum(before.values())
    most = math.ceil(max(ranks, slots) * sum(after.values()) / slots)
    return min(ranks, most)


def _this_host_first(hosts: Hosts) -> Hosts:
    return dict(sorted(hosts.items(), key=lambda entry: not is_here(entry[0])))


def _pbs() -> Hosts:
    """Reads PBS's node file. It has a line for each MPI process, and by default one a host."""
    if not (path := os.environ.get("PBS_NODEFILE")):
        return {}
    cores = os.environ.get("NCPUS", "")
    return _parse(_lines(Path(path)), path, max(int(cores), 1) if cores.isdecimal() else 1)


def _lsf() -> Hosts:
    """Reads LSF's hosts from its variable, or from its file if the list was too long for that."""
    if words := os.environ.get("LSB_MCPU_HOSTS", "").split():  # It looks like "ant 16 bee 8".
        pairs = [":".join(words[at : at + 2]) for at in range(0, len(words), 2)]
        return _parse([("LSB_MCPU_HOSTS", pair) for pair in pairs], "LSB_MCPU_HOSTS", 1)
    path = os.environ.get("LSB_DJOB_HOSTFILE")
    return _parse(_lines(Path(path)), path, 1) if path else {}


def _grid_engine() -> Hosts:
    """Reads Grid Engine's hosts. A parallel job has a file of them, and a serial one does not."""
    if path := os.environ.get("PE_HOSTFILE"):
        entries = [(place, ":".join(line.split()[:2])) for place, line in _lines(Path(path))]
        return _parse(entries, path, 1)
    if "SGE_ROOT" in os.environ and (slots := os.environ.get("NSLOTS")):
        return _parse([("NSLOTS", f"localhost:{slots}")], "NSLOTS", 1)
    return {}


def _is_own_address(host: str) -> bool:
    import socket

    try:
        with socket.socket(type=socket.SOCK_DGRAM) as trial:
            trial.bind((host, 0))
    except (OSError, TypeError):  # A name with an empty part, such as "a..b", gives a TypeError.
        return False
    return True


def _lines(path: Path) -> list[tuple[str, str]]:
    """Returns each line of a host file without its comment, and its place for error messages."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        reason = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise InputError(f"cannot read the host file {path}: {reason}") from None
    return [(f"{path}, line {n}", line.partition("#")[0]) for n, line in enumerate(lines, 1)]


def _parse(entries: list[tuple[str, str]], source: str, usual_slots: int) -> Hosts:
    """Parses host entries. A host that is named once, with no count, gets the `usual_slots`."""
    given: dict[str, list[str | None]] = {}
    for place, entry in entries:
        if match := _ENTRY.fullmatch(entry.strip()):
            given.setdefault(match[1], []).append(match[2])
        elif entry.strip():
            raise InputError(
                f"{place}: expected HOST, HOST:SLOTS or HOST slots=SLOTS, "
                f"found {entry.strip()[:60]!r}"
            )
    if not given:
        raise InputError(f"{source} names no host")
    return {
        host: usual_slots if slots == [None] else sum(int(each or 1) for each in slots)
        for host, slots in given.items()
    }
