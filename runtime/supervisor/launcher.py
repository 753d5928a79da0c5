"""Starts a command on some hosts through an MPI launcher, and ends all that it started."""

import contextlib
import os
import re
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from chares.runtime.job.bootstrap import environment_without_launcher
from chares.runtime.job.isolation import is_isolated
from chares.runtime.job.mpi_installation import LIBRARY, chosen_mpi
from chares.runtime.job.settings import is_setting
from chares.runtime.memfd import create_memfd
from chares.runtime.processes import Process, descendants
from chares.runtime.supervisor.host_flags import HostFlags
from chares.runtime.supervisor.hosts import Hosts, is_here
from chares.runtime.supervisor.watchdog import parent_death_hook
from chares.runtime.transport import shm_settings

# srun would apply these requests of the job to the launcher's step, which has one task for each
# host. Without them, that task gets all the cores that the job has there.
_OF_THE_JOBS_TASKS = re.compile(r"(SLURM|SRUN)_((CPUS|TRES)_PER_TASK|NTASKS_PER_)")
# Slurm refuses a step on one host that would inherit a request for the GPUs of several.
_FOR_A_PROBE = {"SLURM_GRES": "none"}
# This script says whether a host sees a file. It opens each folder on the way, as `nfs.refresh`
# does, which also refreshes them for the watchdogs.
_PROBE_SCRIPT = (
    "import os, pathlib, sys; file = pathlib.Path(sys.argv[1]); "
    "[os.scandir(x).close() for x in file.parents[::-1] if os.access(x, os.R_OK)]; "
    "print('seen' if os.path.exists(file) else 'unseen')"
)
_PADDING = "CHARES_LAST_VARIABLE"


class LauncherProcess:
    """A running MPI launcher, or just the command if there is one local rank.

    The ranks write to the descriptors `output` and `errors`. They have no terminal, so Ctrl-C
    misses them. MPICH's launcher cuts their lines anywhere, so it is given `patterns` that name a
    file for each rank. Open MPI's passes on whole lines.
    """

    def __init__(
        self,
        command: list[str],
        counts: Hosts,
        variables: dict[str, str],
        output: int,
        errors: int,
        patterns: Callable[[], tuple[str, str]] | None = None,
    ) -> None:
        environment = _inherited_environment() | variables
        ranks = sum(counts.values())
        # A lone watchdog needs no deadly signal, since it sees for itself that its parent is gone.
        own_output = output
        death_signal = signal.SIGCONT
        if ranks > 1 or not all(map(is_here, counts)):
            mpi = chosen_mpi()
            where = HostFlags.of(counts)
            if mpi.library:
                environment[LIBRARY] = mpi.library
            if mpi.is_open_mpi:
                flags = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
                flags += where.for_open_mpi(environment)
                for version in ("PRTE_MCA_prte", "OMPI_MCA_orte"):
                    environment[f"{version}_allowed_exit_without_sync"] = "1"
                # On this signal, Open MPI's launcher removes its files.
                death_signal = signal.SIGTERM
            else:
                if where.is_local:
                    environment |= shm_settings.for_mpich(ranks, have_started=False)
                # Hydra would print its report of a dead rank among the results, so its own output
                # is dropped.
                files = patterns() if patterns else (f"/dev/fd/{output}", f"/dev/fd/{errors}")
                flags = ["-outfile-pattern", files[0], "-errfile-pattern", files[1]]
                flags += where.for_hydra(environment)
                # When Hydra picks variables by name, it overlooks the last in its environment.
                environment.pop(_PADDING, None)
                environment[_PADDING] = "1"
                own_output, death_signal = subprocess.DEVNULL, signal.SIGKILL
            command = [mpi.launcher, *flags, "-n", str(ranks), *command]
        self.process = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=own_output,
            stderr=errors,
            pass_fds=[output, errors, *_inherited_descriptors()],
            start_new_session=True,
            preexec_fn=parent_death_hook(death_signal),
        )
        self._descendants: set[Process] = set()

    def note_descendants(self) -> None:
        """Records the launcher's descendants, which cannot be found once their parent has died."""
        if self.process.poll() is None:
            self._descendants.update(descendants(self.process.pid))

    def wait(self, seconds: float) -> None:
        """Returns as soon as the launcher has exited, or else after that many seconds."""
        if self.process.poll() is not None:
            return
        try:
            handle = os.pidfd_open(self.process.pid)
        except (AttributeError, OSError):  # Older kernels and some builds of Python lack it.
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(seconds)
            return
        try:
            poller = select.poll()
            poller.register(handle, select.POLLIN)
            poller.poll(1000 * seconds)
        finally:
            os.close(handle)

    def end(self, grace: float) -> None:
        self.note_descendants()
        self.wait(grace)
        self.note_descendants()
        self.process.kill()
        for process in self._descendants:
            process.kill()
        self.process.wait()


def probe(
    hosts: Iterable[str], file: Path, timeout: float, cancelled: threading.Event | None = None
) -> dict[str, str | None]:
    """Tries to start Python on each host and see the file. Returns the hosts that fail.

    Each comes with its error message, or with None if it started but could not see the file.
    Another thread can end the wait by setting `cancelled`.
    """
    cancelled = cancelled or threading.Event()

    def wait_for(launch: LauncherProcess) -> None:
        until = time.monotonic() + timeout
        while launch.process.poll() is None and time.monotonic() < until and not cancelled.is_set():
            launch.wait(0.05)
        launch.end(0)

    def ask(*names: str) -> str | None:
        if cancelled.is_set():
            return "the probe was cancelled"
        with open(create_memfd("errors"), "rb") as errors:
            reader, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
            with open(reader, "rb", buffering=0) as output, open(writer, "wb"):
                command = [sys.executable, "-I", "-S", "-c", _PROBE_SCRIPT, str(file)]
                counts = dict.fromkeys(names, 1)
                wait_for(LauncherProcess(command, counts, _FOR_A_PROBE, writer, errors.fileno()))
                words = (output.read() or b"").split()
            errors.seek(0)
            complaints = errors.read().decode(errors="replace").strip("-\n ").splitlines()
        if words.count(b"seen") == len(names):
            return ""
        complaints.sort(key=lambda line: "error" not in line.lower())  # Notices may come first.
        return None if b"unseen" in words else (complaints or [f"no answer in {timeout:g} s"])[0]

    others = [host for host in hosts if not is_here(host)]
    if not others or (len(others) > 8 and ask(*others) == ""):
        return {}
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(32) as pool:
        answers = dict(zip(others, pool.map(ask, others), strict=True))
    return {host: answer for host, answer in answers.items() if answer != ""}


def _inherited_environment() -> dict[str, str]:
    own = environment_without_launcher()
    own = {name: value for name, value in own.items() if not _OF_THE_JOBS_TASKS.match(name)}
    if is_isolated():
        own = {name: value for name, value in own.items() if not is_setting(name)}
    # PBS sets both to a host's cores, on each of which we start a rank.
    if "PBS_NODEFILE" in own and own.get("OMP_NUM_THREADS") == own.get("NCPUS"):
        own.pop("OMP_NUM_THREADS", None)
    return {
        **dict.fromkeys(["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"], "1"),
        # Otherwise the network library would print warnings among the results.
        "UCX_LOG_FILE": "stderr",
        **own,
        # These are for the srun that the launcher runs, which may start while the last attempt's
        # step is still ending. It starts only the launcher's helpers, and MPICH refuses the
        # variables of a second launcher.
        "SLURM_CPU_BIND": "none",
        "SLURM_OVERLAP": "1",
        "SLURM_MPI_TYPE": "none",
    }


def _inherited_descriptors() -> list[int]:
    """Returns the descriptors that a rank on this host may need, such as a shell's for <(…)."""
    found = []
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            if descriptor > 2 and os.get_inheritable(descriptor):
                found.append(descriptor)
    return found
