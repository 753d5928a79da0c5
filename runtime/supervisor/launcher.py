"""Starts a command on some hosts through an MPI launcher, and ends all that it started."""

import contextlib
import functools
import os
import re
import signal
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from chares.runtime.job.installation import LIBRARY, chosen_mpi
from chares.runtime.memfd import create_memfd
from chares.runtime.supervisor.hosts import Hosts, is_here
from chares.runtime.supervisor.keeper import die_with_parent

# What an outer launcher, such as the srun of an interactive shell, has told this process.
_INHERITED = re.compile(r"PMI_|PMIX_(?!MCA)|SLURM_STEP_NUM_TASKS|SLURM_CPU_BIND|HYDI_")
_OF_THIS_HOST = re.compile(r"HOSTNAME$|SLURM|.*\W")


class Launch:
    """The ranks write to the descriptor `output`. They have no terminal, so Ctrl-C misses them.

    MPICH's launcher cuts their lines anywhere, so it writes to the `patterns` of a file for each
    rank. Open MPI's passes on whole lines.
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
        environment = {
            **dict.fromkeys(["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"], "1"),
            "UCX_LOG_FILE": "stderr",  # or the network library would complain among the results
            **{name: value for name, value in os.environ.items() if not _INHERITED.match(name)},
            # For the launcher's srun, which may start while the last one's step is still ending.
            "SLURM_CPU_BIND": "none",
            "SLURM_OVERLAP": "1",
            **variables,
        }
        ranks, remote = sum(counts.values()), not all(map(is_here, counts))
        listing = ",".join(f"{host}:{count}" for host, count in counts.items())
        placed = remote or "SLURM_JOB_ID" in os.environ
        own_output, farewell = output, signal.SIGCONT  # a keeper sees for itself that we are gone
        if ranks > 1 or remote:
            mpi = chosen_mpi()
            environment |= {LIBRARY: mpi.library} if mpi.library else {}
            if mpi.is_open_mpi:
                flags = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
                if placed:
                    passed = [name for name in environment if not _OF_THIS_HOST.match(name)]
                    flags += [
                        "--host",
                        listing,
                        *(part for name in passed for part in ("-x", name)),
                    ]
                for version in ("PRTE_MCA_prte", "OMPI_MCA_orte"):
                    environment[f"{version}_allowed_exit_without_sync"] = "1"
                farewell = signal.SIGTERM  # on which it tidies its files
            else:
                # It would print its report of a dead rank among the results.
                files = patterns() if patterns else (f"/dev/fd/{output}", f"/dev/fd/{errors}")
                flags = ["-outfile-pattern", files[0], "-errfile-pattern", files[1]]
                flags += ["-hosts", listing] * placed
                own_output, farewell = subprocess.DEVNULL, signal.SIGKILL
            command = [mpi.launcher, *flags, "-n", str(ranks), *command]
        self.process = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=own_output,
            stderr=errors,
            pass_fds=[output, errors, *_inherited_descriptors()],
            start_new_session=True,
            preexec_fn=functools.partial(die_with_parent, os.getpid(), farewell),
        )
        self._family = {psutil.Process(self.process.pid)}

    def note_family(self) -> None:
        """A process whose parent has died can no longer be found from the launcher."""
        if self.process.poll() is None:
            self._family.update(psutil.Process(self.process.pid).children(recursive=True))

    def end(self, grace: float) -> None:
        self.note_family()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(grace)
        self.note_family()
        for process in self._family:
            with contextlib.suppress(psutil.Error):
                process.kill()
        self.process.wait()


def probe(hosts: Hosts, file: Path, timeout: float) -> dict[str, str | None]:
    """The hosts that are of no use: with None if one cannot see the file, or else with why."""
    test = "import os, sys; print('seen' if os.path.exists(sys.argv[1]) else 'unseen')"

    def ask(*names: str) -> str | None:
        with open(create_memfd("errors"), "rb") as errors:
            reader, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
            with open(reader, "rb", buffering=0) as output, open(writer, "wb"):
                command = [sys.executable, "-I", "-S", "-c", test, str(file)]
                Launch(command, dict.fromkeys(names, 1), {}, writer, errors.fileno()).end(timeout)
                words = (output.read() or b"").split()
            errors.seek(0)
            complaints = errors.read().decode(errors="replace").strip("-\n ").splitlines()
        if words.count(b"seen") == len(names):
            return ""
        return None if b"unseen" in words else (complaints or [f"no answer in {timeout:g} s"])[0]

    others = [host for host in hosts if not is_here(host)]
    if not others or (len(others) > 8 and ask(*others) == ""):
        return {}
    with ThreadPoolExecutor(32) as pool:
        answers = dict(zip(others, pool.map(ask, others), strict=True))
    return {host: answer for host, answer in answers.items() if answer != ""}


def _inherited_descriptors() -> list[int]:
    """Such as the shell's for <(…), which a rank on this host may be asked to read."""
    found = []
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            found += [descriptor] * (descriptor > 2 and os.get_inheritable(descriptor))
    return found
