"""The hosts of a job, each with its slots, and how ranks are spread over them."""

import heapq
import os
import re
from pathlib import Path

from chares.runtime.errors import InputError
from chares.runtime.job import slurm
from chares.runtime.job.settings import Settings

Hosts = dict[str, int]

# As MPICH, Open MPI and PBS write them. The name goes on a command line, so it starts with no dash.
_ENTRY = re.compile(
    r"(\w[\w.@-]*)(?:(?::|\s+slots\s*=\s*)([1-9]\d{0,5}))?(?:\s+max.slots=\d+)?", re.A
)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))


def is_here(host: str) -> bool:
    name = os.uname().nodename
    return host in ("localhost", "127.0.0.1", name, name.partition(".")[0])


def chosen_hosts(settings: Settings) -> Hosts:
    """This host comes first if it is among them, since only here can rank 0 read the input."""
    if settings.hosts and settings.hostfile:
        raise InputError("give either --hosts or --hostfile, not both")
    if settings.hosts:
        hosts = _parse([("--hosts", entry) for entry in settings.hosts.split(",")], "--hosts")
    elif settings.hostfile:
        hosts = _read(settings.hostfile)
    else:
        hosts = slurm.allocated_hosts() or {"localhost": usable_cores()}
    return dict(sorted(hosts.items(), key=lambda entry: not is_here(entry[0])))


def spread(ranks: int, hosts: Hosts) -> Hosts:
    """The ranks on each host, in proportion to its slots. A host that gets none is left out."""
    counts = dict.fromkeys(hosts, 0)
    # The first host gets rank 0, however small it is.
    turns = [(bool(at) / slots, at, host) for at, (host, slots) in enumerate(hosts.items())]
    heapq.heapify(turns)
    for _ in range(ranks):
        _, place, host = turns[0]
        counts[host] += 1
        heapq.heapreplace(turns, ((counts[host] + 1) / hosts[host], place, host))
    return {host: count for host, count in counts.items() if count}


def ranks_left(ranks: int, before: Hosts, after: Hosts) -> int:
    """As many as before, unless that would crowd the remaining hosts more than they were."""
    slots = sum(before.values())
    return min(ranks, -(-max(ranks, slots) * sum(after.values()) // slots))


def _read(path: Path) -> Hosts:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        reason = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise InputError(f"cannot read the host file {path}: {reason}") from None
    numbered = enumerate(lines, 1)
    return _parse(
        [(f"{path}, line {n}", line.partition("#")[0]) for n, line in numbered], str(path)
    )


def _parse(entries: list[tuple[str, str]], source: str) -> Hosts:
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
        host: usable_cores() if slots == [None] else sum(int(each or 1) for each in slots)
        for host, slots in given.items()
    }
