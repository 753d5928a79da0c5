"""`chares linear train` beside LIBLINEAR's program, on 20 and 200 million non-zeros."""

import argparse
import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil
from harness import CHARES
from linear_peers import official

FEATURES_A_BAND, BANDS, ROWS_AT_ONCE = 20_000, 40, 100_000
HOME = Path(__file__).absolute().parents[1] / "build" / "linear"


def batches(millions: int) -> Iterator[tuple]:
    """Each row has one feature of each band, by Zipf's law. A noisy plane gives the labels.

    It yields the ids, the values in hundredths, and whether each row is positive.
    """
    dice = np.random.default_rng(0)
    plane = dice.normal(size=BANDS * FEATURES_A_BAND + 1)
    for _ in range(millions * 10**6 // BANDS // ROWS_AT_ONCE):
        ids = (FEATURES_A_BAND ** dice.random((ROWS_AT_ONCE, BANDS))).astype(np.int32)
        ids += FEATURES_A_BAND * np.arange(BANDS, dtype=np.int32)
        values = dice.integers(1, 30, ids.shape, np.int32)
        scores = (plane[ids] * values).sum(axis=1) / 100 + dice.normal(0, 0.3, ROWS_AT_ONCE)
        yield ids, values, scores > 0


def generated(millions: int) -> Path:
    """Returns the LIBSVM file, which takes 11 bytes a non-zero and is kept under build/."""
    path = HOME / f"zipf-{millions}"
    if not path.exists():
        HOME.mkdir(parents=True, exist_ok=True)
        line = np.frombuffer(b"0" + b" 000000:.00" * BANDS + b"\n", np.uint8)
        with path.with_suffix(".draft").open("wb") as file:
            for ids, values, labels in batches(millions):
                text = np.tile(line, (ROWS_AT_ONCE, 1))
                text[:, 0] += labels
                for last, numbers, digits in [(7, ids, 6), (11, values, 2)]:
                    for place in range(digits):
                        text[:, last - place : -1 : 11] += np.uint8(numbers // 10**place % 10)
                file.write(text.data)
        path.with_suffix(".draft").rename(path)
    return path


def judged(path: Path, millions: int) -> tuple[float, int]:
    """Returns a model's objective, worked out a batch at a time, and its non-zero weights."""
    model = official.load_model(str(path))
    solver, weights = model.param.solver_type, np.zeros(BANDS * FEATURES_A_BAND + 1)
    weights[1 : model.nr_feature + 1] = np.ctypeslib.as_array(model.w, (model.nr_feature,))
    total = np.abs(weights).sum() if solver in (5, 6) else (weights**2).sum() / 2
    for ids, values, labels in batches(millions):
        scores = (weights[ids] * values).sum(axis=1) / 100
        margins = np.where(labels == model.get_labels()[0], scores, -scores)
        losses = np.logaddexp(0, -margins) if solver in (0, 6) else np.maximum(1 - margins, 0) ** 2
        total += losses.sum()
    return total, np.count_nonzero(weights)


def watched(command: list, cgroup: Path | None = None) -> tuple[float, str, str]:
    """Returns a command's seconds, its output, and the peak memory of any of its processes."""
    began, private, resident = time.perf_counter(), 0, 0
    with psutil.Popen(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        preexec_fn=cgroup and (lambda: (cgroup / "cgroup.procs").write_text("0")),
    ) as job:
        while job.poll() is None:
            with contextlib.suppress(psutil.Error):
                for memory in (x.memory_info() for x in [job, *job.children(recursive=True)]):
                    private = max(private, memory.rss - memory.shared)
                    resident = max(resident, memory.rss)
            time.sleep(0.1)
        seconds, output = time.perf_counter() - began, job.stdout.read()
    if job.returncode:
        sys.exit(f"{command} exited with {job.returncode}")
    return seconds, output, f"{private / 1e6:,.0f} | {resident / 1e6:,.0f}"


def preload(path: Path) -> None:
    """Reads a file into the system's cache, so that no program waits for the disk."""
    with path.open("rb") as file:
        while file.read(1 << 24):
            pass


def evict(path: Path) -> None:
    """Drops a file's pages, which would otherwise count against another control group."""
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", nargs="+", type=int, default=[20, 200])
    parser.add_argument(
        "--solvers", nargs="+", type=int, choices=(0, 1, 5, 6), default=[6, 5, 1, 0]
    )
    peer = shutil.which("liblinear-train")
    parser.add_argument("--train", default=peer, help="LIBLINEAR's program, or '' to leave it out")
    parser.add_argument("--cgroup", type=Path, help="one with a memory limit, to run chares in")
    options = parser.parse_args()
    print("| Non-zeros | `-s` | Program | Seconds | Private, MB | With mapped files, MB ", end="")
    print("| Objective | Weights not 0 |\n" + "|---" * 8 + "|")
    for millions in options.millions:
        data = generated(millions)
        for solver in options.solvers:
            with tempfile.TemporaryDirectory() as scratch:
                model, runs = Path(scratch, "model"), []
                arguments = "-q", "-s", solver, data, model
                (evict if options.cgroup else preload)(data)
                command = [*CHARES, "-n", 2, "linear", "train", "--json", *arguments]
                seconds, output, memory = watched(command, options.cgroup)
                how = "chares, {passes} passes of `{strategy}`".format(
                    **json.loads(output)["training"]
                )
                runs.append((how, seconds, memory, *judged(model, millions)))
                if options.train:
                    seconds, _, memory = watched([options.train, *arguments])
                    runs.append(("LIBLINEAR", seconds, memory, *judged(model, millions)))
            for run in runs:
                cells = "{} | {:.1f} | {} | {:,.0f} | {:,}".format(*run)
                print(f"| {millions} M | {solver} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
