"""`LabelTree()` beside Omikuji, each at its defaults on 2 cores, from one file to a saved model."""

import argparse
import contextlib
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import NamedTuple

import many_labels_data
import omikuji
import psutil
from harness import CHARES

from chares.learners import load, precision_at

OMIKUJI = """
import sys, time, omikuji
began = time.perf_counter()
model = omikuji.Model.train_on_data(sys.argv[1], n_threads=2)
print("seconds", time.perf_counter() - began)
model.save("omikuji")
"""
SPEC = """
from chares.learners import LabelTree, Nodes, learn, read
data = read.libsvm({data!r}, multilabel=True)
model = learn(data=data, learner=LabelTree(), parallel=Nodes(balance={balance}))
"""
MODEL = ".chares/spec/models/model.model"


class Job(NamedTuple):
    seconds: float
    is_finished: bool
    peak: float  # This is the most resident memory of any process, mapped files included, in MB.
    busy: list[float]  # These are the CPU seconds of its two busiest processes, over its seconds.
    output: str


def run(command: list[str], folder: Path, limit: float, interval: float) -> Job:
    """Runs a command, and looks at its processes at intervals."""
    peak, used, began = 0, defaultdict(float), time.perf_counter()
    with (folder / "log").open("w+") as log:
        job = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        while job.poll() is None and time.perf_counter() < began + limit:
            with contextlib.suppress(subprocess.TimeoutExpired):
                job.wait(interval)
            with contextlib.suppress(psutil.Error, OSError, IndexError):
                for each in [(top := psutil.Process(job.pid)), *top.children(recursive=True)]:
                    used[each.pid] = sum(each.cpu_times()[:2])
                    status = Path(f"/proc/{each.pid}/status").read_text()
                    peak = max(peak, int(status.split("VmHWM:")[1].split()[0]) * 1024)
        seconds, status = time.perf_counter() - began, job.poll()
        job.kill(), job.wait(), log.seek(0)
        if status:
            sys.exit(log.read())
        busy = [each / seconds for each in sorted(used.values())[-2:]]
        return Job(seconds, status == 0, peak / 1e6, busy, log.read())


def ours(data: Path, folder: Path, balance: bool = True, interval: float = 1e3) -> Job:
    (folder / "spec.py").write_text(SPEC.format(data=str(data), balance=balance))
    subprocess.run(["rm", "-rf", folder / ".chares"], check=True)
    return run([*CHARES, "-n", "2", "train", "spec.py"], folder, 1e6, interval)


def theirs(data: Path, folder: Path, limit: float = 1e6, interval: float = 1e3) -> Job:
    subprocess.run(["rm", "-rf", folder / "omikuji"], check=True)
    return run([sys.executable, "-c", OMIKUJI, data], folder, limit, interval)


def examples_in(path: Path) -> tuple[list[set], list[dict]]:
    lines = [line.split(" ") for line in path.read_text().splitlines()[1:]]
    rows = [{int(x): float(y) for x, y in (z.split(":") for z in each[1:] if z)} for each in lines]
    return [set(map(int, filter(None, each[0].split(",")))) for each in lines], rows


def scored(call, truth: list[set], questions: list) -> tuple[float, float, float]:
    """Returns the precision at 1 and at 5, and the microseconds of one call, the least of 3."""
    times = []
    for _ in range(3):
        began = time.perf_counter()
        found = list(map(call, questions))
        times.append((time.perf_counter() - began) / len(questions) * 1e6)
    ranked = [[label for label, _ in each] for each in found]
    return precision_at(1)(truth, ranked), precision_at(5)(truth, ranked), min(times)


def our_scores(folder: Path, truth: list[set], rows: list[dict]) -> tuple[float, float, float]:
    model = load(folder / MODEL)
    return scored(lambda row: model.top(row, 5), truth, rows)


def their_scores(folder: Path, truth: list[set], rows: list[dict]) -> tuple[float, float, float]:
    """It gets the quickest of one thread or two, with its weights sparse or made dense."""
    model, pairs, found = (
        omikuji.Model.load(str(folder / "omikuji")),
        [[*x.items()] for x in rows],
        [],
    )
    for densifies, threads in [(False, 1), (False, 2), (True, 1), (False, 2)]:
        model.init_prediction_thread_pool(threads)
        if densifies:
            model.densify_weights()
        found.append(scored(lambda row: model.predict(row, top_k=5), truth, pairs))
    return min(found, key=lambda each: each[2])


def real(name: str, repeats: int) -> None:
    train, test = many_labels_data.load(name)
    truth, rows = examples_in(test)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        jobs = [(ours(train, folder), theirs(train, folder)) for _ in range(repeats)]
        fast, slow = (median(job.seconds for job in side) for side in zip(*jobs, strict=True))
        alone = median(float(job.output.split("seconds ")[-1].split()[0]) for _, job in jobs)
        own, peer = our_scores(folder, truth, rows), their_scores(folder, truth, rows)
    print(
        f"| {name} | {own[0]:.3f}, {peer[0]:.3f} | {own[1]:.3f}, {peer[1]:.3f} "
        f"| {fast:.2f}, {slow:.2f} ({alone:.2f}): {slow / fast:.1f}× "
        f"| {own[2]:.0f}, {peer[2]:.0f}: {peer[2] / own[2]:.1f}× |",
        flush=True,
    )


def generated(peer_limit: float, with_unbalanced: bool) -> None:
    train, test = many_labels_data.load("generated")
    truth, rows = (each[:2000] for each in examples_in(test))

    def show(title: str, job: Job, figures: tuple | None) -> None:
        scores = "{:.3f} | {:.3f} | {:.0f}".format(*figures) if figures else "| |"
        busy = " and ".join(f"{each:.0%}" for each in job.busy)
        seconds = f"{job.seconds:.0f}" if job.is_finished else f"unfinished at {job.seconds:.0f}"
        print(f"| {title} | {seconds} | {job.peak:,.0f} | {busy} | {scores} |", flush=True)

    print("\n| | Seconds | Peak, MB | Busy | At 1 | At 5 | One call, µs |\n" + "|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        show("chares", ours(train, folder, interval=0.2), our_scores(folder, truth, rows))
        if with_unbalanced:
            show("`Nodes(balance=False)`", ours(train, folder, False, 0.2), None)
        if peer_limit:
            job = theirs(train, folder, peer_limit, 0.2)
            show("Omikuji", job, their_scores(folder, truth, rows) if job.is_finished else None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    every = [*many_labels_data.REAL, "generated"]
    parser.add_argument("--sets", nargs="+", choices=every, default=every)
    parser.add_argument("--repeats", type=int, default=5, help="for the real sets")
    summary = "stops Omikuji after so long on the generated set; 0 leaves it out"
    parser.add_argument("--peer-seconds", type=float, default=7200, help=summary)
    summary = "also trains the generated set with no load balancing"
    parser.add_argument("--unbalanced", action="store_true", help=summary)
    options = parser.parse_args()
    print("Each cell has our figure, then Omikuji's. In brackets is its training call alone.\n")
    print("| Set | Precision at 1 | At 5 | Training, s | One call, µs |\n" + "|---" * 5 + "|")
    for name in options.sets:
        if name == "generated":
            generated(options.peer_seconds, options.unbalanced)
        else:
            real(name, options.repeats)


if __name__ == "__main__":
    main()
