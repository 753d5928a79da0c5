"""Runs a program on 2 ranks, under MPI or Charm4py, and reads the figures that it prints."""

import json
import subprocess
import sys
from pathlib import Path

from chares.runtime.job.mpi_installation import chosen_mpi

MPIEXEC = [chosen_mpi().launcher, "-n", "2", sys.executable]
CHARMRUN = [sys.executable, "-m", "charmrun.start", "+p2"]


def figures_of(command: list[str], folder: Path) -> dict:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    lines = [line for line in done.stdout.splitlines() if line.startswith("{")]
    if not lines:
        sys.exit(done.stdout + done.stderr)
    return json.loads(lines[0])
