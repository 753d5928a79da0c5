"""Downpour with a slow replica, with and without slow exclusion, and with and without a warm start.

LeNet-5 trains on Fashion-MNIST with 4 replicas on 4 ranks. So that each has a machine of its own
however few the cores, a batch is made to take 8 ms, or 160 ms on the slow one, by sleeping.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from vision_data import NETWORKS, split_off_dev, train

PACED = """
import time
from math import inf
import chares
from chares.learners.strategies.downpour.replica import DownpourReplica

plain = DownpourReplica.learn

async def paced(replica, chunk):
    end = time.perf_counter() + 0.008 * (20 if replica.index == {slow} else 1)
    loss = await plain(replica, chunk)
    left = max(end - time.perf_counter(), 0)
    await chares.sleep(left) if {is_polite} else time.sleep(left)
    return loss

DownpourReplica.learn = paced
"""
# The slow replica, whether its rank's shard still answers meanwhile, and Downpour's settings.
RUNS = {
    "none slow": (None, True, ""),
    "one slow": (3, True, ""),
    "one slow, exclusion off": (3, True, "max_staleness=inf"),
    "one slow with its shard": (3, False, ""),
    "one slow, synchronous": (3, True, "synchronous=True"),
    "warm start": (None, True, "warm_start=0.5"),
    "AdaGrad": (None, True, "rule='adagrad'"),
    "AdaGrad, warm start": (None, True, "rule='adagrad', warm_start=0.5"),
}


def measure(folder: Path, title: str, epochs: int, seed: int) -> tuple[float, ...]:
    slow, is_polite, settings = RUNS[title]
    arguments = f"learner=Network({NETWORKS['LeNet-5']}), parallel=Downpour({settings})"
    preamble = PACED.format(slow=slow, is_polite=is_polite)
    report = train(folder, f"{arguments}, {epochs=}, {seed=}", 4, preamble)
    traffic, seconds = report["stages"][0]["traffic"], report["seconds"]
    paces = [each / seconds for each in traffic["batches"]]
    counts = sum(traffic["dropped"][:3]), traffic["dropped"][3], traffic["pushes"][3]
    return 100 * report["test"]["accuracy"], seconds, statistics.mean(paces[:3]), paces[3], *counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--epochs", type=int, default=8)
    options = parser.parse_args()
    print("accuracy, seconds, batches a second of the first three and of the last, and drops")
    with tempfile.TemporaryDirectory() as name:
        split_off_dev(folder := Path(name), "fashion-mnist")
        for title in RUNS:
            is_long = "synchronous" in title  # so one epoch, to show its pace
            epochs, runs = (1, 1) if is_long else (options.epochs, options.runs)
            found = list(
                zip(*(measure(folder, title, epochs, x) for x in range(runs)), strict=True)
            )
            accuracy, seconds, pace, last, others, dropped, pushes = map(statistics.mean, found)
            print(
                f"{title:<25}{accuracy:6.2f} ({min(found[0]):.2f} to {max(found[0]):.2f})"
                f"{seconds:6.1f}{pace:6.0f}{last:6.1f}   "
                f"{others:.0f}, and {dropped:.0f} of {pushes:.0f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
