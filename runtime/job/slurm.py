"""What a Slurm allocation says about itself: its hosts, and its end."""

import os
import re
import subprocess
import time

from chares.runtime.errors import InputError


def allocated_hosts() -> dict[str, int]:
    """The cores on each host. Empty outside an allocation."""
    nodes, cores = (os.environ.get(f"SLURM_JOB_{name}") for name in ("NODELIST", "CPUS_PER_NODE"))
    if not nodes or not cores:
        return {}
    listing = _ask("scontrol", "show", "hostnames", nodes) if "[" in nodes else nodes
    counts = [
        int(count)
        for count, repeats in re.findall(r"(\d+)(?:\(x(\d+)\))?", cores)  # as in 16(x3),8
        for _ in range(int(repeats or 1))
    ]
    names = listing.replace(",", " ").split()
    if len(names) != len(counts):
        raise InputError(f"scontrol cannot list the Slurm hosts {nodes}; name them with --hosts")
    return dict(zip(names, counts, strict=True))


def end_time() -> float | None:
    """When the allocation ends, in seconds since the epoch."""
    if (end := os.environ.get("SLURM_JOB_END_TIME", "")).isdecimal():  # since Slurm 23.02
        return int(end) or None
    if not (job := os.environ.get("SLURM_JOB_ID")):
        return None
    left = _ask("squeue", "--noheader", f"--jobs={job}", "--format=%L").partition("\n")[0]
    if parts := re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)", left.strip()):
        days, hours, minutes, seconds = map(int, parts.groups("0"))
        return time.time() + ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    return None


def _ask(*command: str) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=20).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""
