"""Skip-gram on more ranks, hosts and replicas, on more text, and through faults."""

import argparse
import itertools
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np
from embedding_peers import WIKI, command_for, row, run_ours, wiki, word_scores
from harness import CHARES, epoch_seconds, watch

NETWORK = Path(__file__).absolute().parents[1] / "tests" / "runtime" / "supervisor" / "network.py"


def on_two_hosts(output: Path, flags: dict, *more: object) -> float:
    """The seconds of an epoch. The hosts are network namespaces, so it needs root."""
    inside = ["unshare", "-nm", sys.executable, NETWORK, *CHARES, "--hosts", "near:1,far:1"]
    command = [*inside, *command_for(wiki(), output, flags, *more)]
    done = subprocess.run(command, cwd=output.parent, check=True, capture_output=True)
    report = json.loads(done.stdout)
    assert report["replicas"] == 2
    return epoch_seconds(report)


def side_by_side(output: Path, flags: dict) -> float:
    """Half an epoch of two jobs that share nothing: the best that two of these cores can do."""
    with ThreadPoolExecutor() as pool:
        outputs = output, output.with_name("other")
        jobs = pool.map(lambda each: run_ours(wiki(), each, flags, ranks=1)[0], outputs)
        return 1 / sum(1 / seconds for seconds in jobs)


def with_a_kill(output: Path, seed: int) -> None:
    run = output.with_name(f"run-{seed}")
    flags = "-n", "2", "--dir", run, "--checkpoint-every", "3"
    command = [*CHARES, *flags, *command_for(wiki(), output, WIKI, "--seed", seed)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as job:
        while b"epoch 2: loss" not in (line := job.stderr.readline()):
            assert line, "the job ended early"
        time.sleep(1)
        status = json.loads((run / "status.json").read_bytes())
        os.kill(status["ranks"][-1]["pid"], signal.SIGKILL)
        assert b"Resuming from checkpoint" in job.stderr.read()
    assert job.returncode == 0


def on_copies(output: Path, copies: int, *flags: str) -> tuple[int, int]:
    """The attempts that it takes, and the most private memory of any process, in MB."""
    folder = Path(tempfile.mkdtemp(dir=output.parent))
    for number in range(copies):
        (folder / f"text-{number}").symlink_to(wiki())
    settings = WIKI | {"iter": 1, "min-count": 5 * copies, "binary": 1}
    command = [*CHARES, "-n", "2", *flags, *command_for(folder / "text-*", output, settings)]
    most = 0
    for attempt in itertools.count(1):
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as job:
            most = max([most, *(memory for _, memory in watch(job))])
        if job.returncode != 75:
            assert job.returncode == 0
            return attempt, most // 10**6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        output, short = Path(scratch, "vectors"), WIKI | {"iter": 2, "binary": 1}
        timed = {
            "1 rank": lambda: run_ours(wiki(), output, short, ranks=1)[0],
            "2 separate jobs": lambda: side_by_side(output, short),
            "2 ranks on one host": lambda: run_ours(wiki(), output, short)[0],
            "2 hosts over TCP": lambda: on_two_hosts(output, short),
        }
        times = np.array([[run() for run in timed.values()] for _ in range(options.repeats)]).T
        print("| Ranks | Seconds an epoch | Against 1 rank | Worst to best |\n|---|---|---|---|")
        for name, seconds in zip(timed, times, strict=False):
            ratios = times[0] / seconds
            spread = f"{ratios.min():.2f} to {ratios.max():.2f}"
            row(name, f"{median(seconds):.2f}", f"{median(ratios):.2f}×", spread)

        scored = {
            "One table": lambda seed: run_ours(wiki(), output, WIKI, "--seed", seed),
            "2 hosts": lambda seed: on_two_hosts(output, WIKI, "--seed", seed),
            "4 replicas": lambda seed: run_ours(
                wiki(), output, WIKI, "--seed", seed, "--deterministic"
            ),
            "A rank killed in epoch 3": lambda seed: with_a_kill(output, seed),
        }
        print("\n| Run | WordSim | SimLex | Analogies |\n|---|---|---|---|")
        for name, run in scored.items() if options.seeds else ():
            scores = [(run(seed), word_scores(output))[1] for seed in range(options.seeds)]
            row(name, *np.mean(scores, axis=0))

        print("\n| Text | Attempts | Private memory, MB |\n|---|---|---|")
        row("Once", *on_copies(output, 1))
        row("Ten times", *on_copies(output, 10))
        row("Ten times, stopped every 4 s", *on_copies(output, 10, "--time-limit", "4"))


if __name__ == "__main__":
    main()
