"""Trains on 20 and 200 million non-zeros, and watches each rank's memory and mappings."""

import argparse
import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from harness import CHARES, forget_training, watch

FEATURES_A_BAND, BANDS, ROWS_AT_ONCE = 20_000, 40, 100_000
RUNS = [
    "learner=SVM(), parallel=Chain()",
    "learner=SVM(), parallel=CoCoA()",
    "learner=LogisticRegression()",
    "learner=LogisticRegression(penalty='l1')",
    "learner=LogisticRegression(penalty='l1'), shards=1",
]


def write_data(path: Path, nonzeros: int) -> None:
    """Each row has one feature of each band, by Zipf's law. A noisy plane gives the labels."""
    dice = np.random.default_rng(0)
    plane = dice.normal(size=BANDS * FEATURES_A_BAND + 1)
    with path.open("wb") as file:
        for _ in range(nonzeros // BANDS // ROWS_AT_ONCE):
            ids = (FEATURES_A_BAND ** dice.random((ROWS_AT_ONCE, BANDS))).astype(np.int32)
            ids += FEATURES_A_BAND * np.arange(BANDS, dtype=np.int32)
            values = dice.integers(1, 30, ids.shape, np.int32)
            scores = (plane[ids] * values).sum(axis=1) / 100 + dice.normal(0, 0.3, ROWS_AT_ONCE)
            line = np.frombuffer(b"0" + b" 000000:.00" * BANDS + b"\n", np.uint8)
            text = np.tile(line, (ROWS_AT_ONCE, 1))
            text[:, 0] += scores > 0
            for last, numbers, digits in [(7, ids, 6), (11, values, 2)]:
                for place in range(digits):
                    text[:, last - place : -1 : 11] += (numbers // 10**place % 10).astype(np.uint8)
            file.write(text.data)


def watched(folder: Path, arguments: str, cgroup: Path | None) -> str:
    spec = folder / "spec.py"
    spec.write_text(
        "from chares.learners import *\n"
        f"model = learn(data=read.libsvm('data'), calibrate=False, {arguments})\n"
    )
    forget_training(folder / ".chares/spec")
    for path in filter(Path.is_file, folder.rglob("*")) if cgroup else ():
        with path.open("rb") as file:  # Otherwise its pages would count against another group.
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    private, mapped = 0, defaultdict(set)
    with subprocess.Popen(
        [*CHARES, "-n", "2", "train", spec, "--json"],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        preexec_fn=cgroup and (lambda: (cgroup / "cgroup.procs").write_text("0")),
    ) as job:
        for pid, memory in watch(job):
            private = max(private, memory)
            with contextlib.suppress(OSError):
                maps = Path(f"/proc/{pid}/maps").read_text()
                mapped[pid] |= set(re.findall(r"/(?:shard|columns)-(\d+)-of", maps))
        if job.returncode:
            sys.exit(f"{arguments} exited with {job.returncode}")
        training = json.load(job.stdout)["model"]["training"]
    shards = " + ".join(str(len(each)) for each in mapped.values() if each)
    return (
        f"{training['strategy']} | {training['passes']} | {training['seconds']:.1f} "
        f"| {training['seconds'] / training['passes']:.3f} | {private / 1e6:.0f} "
        f"| {shards} of {training['shards']} | {training['objective']:.6g}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cgroup", type=Path, help="one with a memory limit, to run in as well")
    cgroup = parser.parse_args().cgroup
    print("| Non-zeros | Spec | Strategy | Passes | Seconds | A pass, s | Private, MB ", end="")
    print("| Shards mapped | Objective |\n" + "|---" * 9 + "|")
    for millions in (20, 200):
        with tempfile.TemporaryDirectory() as scratch:
            write_data(Path(scratch, "data"), millions * 10**6)
            for arguments in RUNS:
                print(
                    f"| {millions} M | `{arguments}` | {watched(Path(scratch), arguments, None)} |",
                    flush=True,
                )
            for arguments in RUNS[2:3] if cgroup and millions == 200 else ():
                row = watched(Path(scratch), arguments, cgroup)
                print(f"| 200 M, capped | `{arguments}` | {row} |", flush=True)


if __name__ == "__main__":
    main()
