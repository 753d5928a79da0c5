"""Finds the cores and memory that this process can use, within its control groups' limits.

`docker --cpus`, Kubernetes and systemd limit a process through a control group (cgroup), and leave
its affinity mask and the reported size of memory as the machine's own.
"""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

_PROCESS = Path("/proc/self")


def usable_cores() -> int:
    """Returns the cores that this process may run on, up to its processor quota rounded up."""
    cores = len(os.sched_getaffinity(0))
    for group in _groups("cpu"):
        words = _words(group / "cpu.max") or [
            *_words(group / "cpu.cfs_quota_us"),
            *_words(group / "cpu.cfs_period_us"),
        ]
        # With no quota, version 2 says "max" and version 1 says -1.
        if len(words) == 2 and all(word.isdecimal() and int(word) for word in words):
            cores = min(cores, math.ceil(int(words[0]) / int(words[1])))
    return cores


def usable_memory() -> int:
    """Returns the bytes of physical memory, or fewer if a group has a lower limit."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for group in _groups("memory"):
        words = _words(group / "memory.max") + _words(group / "memory.limit_in_bytes")
        # Version 1 also reports the limits of the groups above those that a container can see.
        statistics = _words(group / "memory.stat")
        if "hierarchical_memory_limit" in statistics:
            position = statistics.index("hierarchical_memory_limit") + 1
            words += statistics[position : position + 1]
        limits += [int(word) for word in words if word.isdecimal()]
    return min(limits)


def _groups(controller: str) -> Iterator[Path]:
    """Yields the folders of this process's group and those above it, in cgroup v1 and v2."""
    memberships = {}
    for line in _text(_PROCESS / "cgroup").splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            memberships["cgroup" if controllers else "cgroup2"] = Path(path)
    for line in _text(_PROCESS / "mountinfo").splitlines():
        mount, _, source = line.partition(" - ")
        kind = source.partition(" ")[0]
        options = source.rpartition(" ")[2].split(",")
        if kind not in memberships or (kind == "cgroup" and controller not in options):
            continue
        # A container may have only its own group mounted, and then `root` is that group's path.
        root, folder = (Path(_unescaped(field)) for field in mount.split(" ")[3:5])
        own = memberships[kind]
        if own.is_relative_to(root) and ".." not in own.parts:
            below = own.relative_to(root)
            yield from (folder / group for group in (below, *below.parents))


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), field)


def _words(path: Path) -> list[str]:
    return _text(path).split()


def _text(path: Path) -> str:
    """Returns a file's text, or "" if it is unreadable. Each cgroup version lacks some files."""
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
