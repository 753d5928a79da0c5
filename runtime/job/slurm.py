"""Reads from Slurm the allocation's hosts and end time, and this process's place in a step."""

import contextlib
import os
import re
import time
from pathlib import Path

from chares.runtime.errors import InputError

_INTERACTIVE_STEP = str(0xFFFFFFFA)  # salloc runs its shell in the step of this number.


def launched_as() -> tuple[int, int] | None:
    """Returns this process's rank and the rank count, if srun started it among several tasks."""
    tasks = _tasks()
    return (int(os.environ.get("SLURM_PROCID", 0)), tasks) if tasks > 1 else None


def has_set(variable: str) -> bool:
    """Returns whether srun itself set a launcher's variable, as some sites do in every step."""
    if variable == "PMI_RANK":
        is_slurms = "PMI_JOBID" in os.environ and "MPI_LOCALNRANKS" not in os.environ
        return is_slurms and "SLURM_STEP_NUM_TASKS" in os.environ
    return variable == "PMIX_RANK" and os.environ.get("PMIX_NAMESPACE", "").startswith("slurm.")


def cores_of_lone_task() -> int | None:
    """Returns the step's cores, if srun started this command as its only task.

    Such steps are how a script shares out its allocation, so the other cores are not ours.
    """
    cores = os.environ.get("SLURM_CPUS_ON_NODE", "")
    return int(cores) if _tasks() == 1 and cores.isdecimal() else None


def allocated_hosts() -> dict[str, int]:
    """Returns the cores on each host in srun's order, or nothing outside an allocation."""
    nodes, cores = (os.environ.get(f"SLURM_JOB_{name}") for name in ("NODELIST", "CPUS_PER_NODE"))
    if not nodes or not cores:
        return {}
    listing = _ask("scontrol", "show", "hostnames", nodes) if "[" in nodes else nodes
    counts = [
        int(count)
        # The list looks like "16(x3),8".
        for count, repeats in re.findall(r"(\d+)(?:\(x(\d+)\))?", cores)
        for _ in range(int(repeats or 1))
    ]
    names = listing.replace(",", " ").split()
    if len(names) != len(counts):
        raise InputError(f"scontrol cannot list the Slurm hosts {nodes}; name them with --hosts")
    return dict(zip(names, counts, strict=True))


def end_time() -> float | None:
    """Returns when the allocation ends, in seconds since the epoch."""
    # Slurm has set it since 23.02.
    end = os.environ.get("SLURM_JOB_END_TIME", "")
    if end.isdecimal():
        return int(end) or None
    if not (job := os.environ.get("SLURM_JOB_ID")):
        return None
    left = _ask("squeue", "--noheader", f"--jobs={job}", "--format=%L").partition("\n")[0]
    if parts := re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)", left.strip()):
        days, hours, minutes, seconds = map(int, parts.groups("0"))
        return time.time() + ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    return None


def _tasks() -> int:
    """Returns how many tasks srun started to run this command, or 0 if srun did not start it.

    The variables alone do not tell. A shell under `srun --pty` has those of a step, and passes them
    on to every command, also through sbatch. So we look at the process of the task itself.
    """
    count = os.environ.get("SLURM_STEP_NUM_TASKS", "")
    if not count.isdecimal() or os.environ.get("SLURM_STEP_ID") == _INTERACTIVE_STEP:
        return 0
    if os.environ.get("SLURM_PROCID", "0") != "0":  # Only task 0 is ever a shell or a script.
        return int(count)
    task = os.environ.get("SLURM_TASK_PID", "unknown")
    try:
        status = Path(f"/proc/{task}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:  # A container has process numbers of its own.
        has_mpi = "PMI_RANK" in os.environ or "PMIX_RANK" in os.environ
        is_shell = "SLURM_PTY_PORT" in os.environ and (os.isatty(2) or not has_mpi)
        return 0 if is_shell else int(count)
    parent, group, _, terminal = map(int, status[1:5])
    # An interactive shell gives each command a process group of its own, and a script does not.
    is_shell = terminal != 0 and group != os.getpgrp()
    # Slurm's daemon names its step, but a site may hide other users' processes.
    daemon = _command_of(parent)
    is_batch = b".batch]" in daemon if daemon else b"/slurm_script\0" in _command_of(int(task))
    return 0 if is_shell or is_batch else int(count)


def _command_of(pid: int) -> bytes:
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_bytes()
    return b""


def _ask(*command: str) -> str:
    import subprocess

    try:
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=20
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""
