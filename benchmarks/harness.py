"""What the benchmarks share: finding the data, and running chares as a user would."""

import contextlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

CHARES = [sys.executable, "-P", "-m", "chares"]
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode


def data_file(name: str) -> Path:
    if "CHARES_DATA" not in os.environ:
        sys.exit(f"set CHARES_DATA to a folder that holds {name}")
    return Path(os.environ["CHARES_DATA"], name).absolute()


def chares(*arguments: object) -> subprocess.CompletedProcess:
    done = subprocess.run([*CHARES, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done


def forget_training(directory: Path) -> None:
    """The blocks and the lexicon are kept from run to run, where only the solver is timed."""
    for trained in directory.glob("cache/model/train-*/result.json"):
        trained.unlink()


def train(folder: Path, data: Path, arguments: str, ranks: int = 2) -> dict:
    """Trains `learn(data=read.libsvm(data), <arguments>)` from scratch, and returns its report."""
    spec = folder / "spec.py"
    spec.write_text(
        "from chares.learners import *\n"
        f"model = learn(data=read.libsvm({str(data)!r}), calibrate=False, {arguments})\n"
    )
    forget_training(folder / ".chares/spec")
    return json.loads(chares("-n", ranks, "train", spec, "--json").stdout)["model"]


def epoch_seconds(report: dict) -> float:
    """The mean, from a report's learning curve."""
    return report["curve"][-1]["seconds"] / report["curve"][-1]["epoch"]


def watch(job: subprocess.Popen) -> Iterator[tuple[int, int]]:
    """Until the job ends: the id and the private bytes of each of its processes, in turn."""
    while job.poll() is None:
        with contextlib.suppress(psutil.Error):
            for child in psutil.Process(job.pid).children(recursive=True):
                memory = child.memory_info()
                yield child.pid, memory.rss - memory.shared
        time.sleep(0.05)
