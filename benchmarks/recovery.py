"""Times recovery from a fault, and the cost of checkpoints: recovery.py [PART…]"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
from harness import data_file

PROGRAMS = Path(__file__).absolute().parent / "faults"


def command(folder: Path, ranks: int, program: str, *arguments: object) -> list[object]:
    flags = ["-n", str(ranks), "--dir", folder / "run"]
    return [sys.executable, "-P", "-m", "chares", *flags, "run", PROGRAMS / program, *arguments]


def figures(line: list[object]) -> dict[str, float]:
    done = subprocess.run(line, capture_output=True, text=True, timeout=900)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def outages(folder: Path, ranks: int, number: int, count: int) -> list[float]:
    """Returns the seconds from each signal to a rank until the job has finished a step again."""
    line, seconds = command(folder, ranks, "ticker.py"), []
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as job:
        pid, _ = job.stdout.readline().split()
        for _ in range(count):
            time.sleep(0.5)
            struck = time.time()
            os.kill(int(pid), number)
            pid, resumed = job.stdout.readline().split()
            seconds.append(float(resumed) - struck)
        job.terminate()
    return seconds


def kill(folder: Path) -> None:
    for ranks in (2, 4):
        seconds = [outage for _ in range(3) for outage in outages(folder, ranks, signal.SIGKILL, 3)]
        print(
            f"SIGKILL, {ranks} ranks: work resumes after {median(seconds):.2f} s, "
            f"and at most {max(seconds):.2f} s"
        )


def freeze(folder: Path) -> None:
    print(f"SIGSTOP: work resumes after {outages(folder, 2, signal.SIGSTOP, 1)[0]:.1f} s")


def settled(folder: Path, line: list[object]) -> dict[str, float]:
    """Runs a command with the folder's files out of the cache, so that reads come from the disk."""
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    time.sleep(5)  # On a virtual machine, memory that has just been freed is much quicker to get.
    return figures(line)


def arrays(folder: Path) -> None:
    print("\n| Ranks | Write, s | Save, s | Read, s | Restore, s | Ratio | Worst | Memory |")
    print("|---|---|---|---|---|---|---|---|")
    for ranks in (1, 2):
        rows, memory = [], 0.0
        for _ in range(5):
            plain = [sys.executable, PROGRAMS / "plain.py", folder / "plain"]
            written, read = (settled(folder, plain)["seconds"] for _ in range(2))
            saved, restored = (
                settled(folder, command(folder, ranks, "heavy.py")) for _ in range(2)
            )
            shutil.rmtree(folder / "run")
            rows.append([written, saved["seconds"], read, restored["seconds"]])
            memory = max(memory, saved["memory"], restored["memory"])
        ratios = [(save + restore) / (write + read) for write, save, read, restore in rows]
        times = " | ".join(f"{each:.2f}" for each in np.median(rows, axis=0))
        print(f"| {ranks} | {times} | {median(ratios):.2f}× | {max(ratios):.2f}× | {memory:.2f}× |")


def learner(folder: Path) -> None:
    (spec := folder / "spec.py").write_text(
        "from chares.learners import *\n"
        f"data = read.libsvm({str(data_file('libsvm/20news_tfidf.gz'))!r})\n"
        "svm = SVM(C=100, loss='hinge', tolerance=1e-7)\n"
        "model = learn(data=data, learner=svm, cv=5, parallel=CoCoA(), shards=4, epochs=1000)\n"
    )
    timed = figures(command(folder, 2, "timed_train.py", spec))
    print(
        f"\nA learner's default checkpoints take {timed['saving']:.2f} s of {timed['run']:.0f} s "
        f"({timed['saving'] / timed['run']:.1%}), and the longest {timed['longest']:.2f} s."
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (kill, freeze, arrays, learner)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as temporary:
            parts[name](Path(temporary))
