"""Leabra's speed: on one core beside dense NumPy, on two replicas, and in two columns."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from leabra_numpy import Network
from threadpoolctl import threadpool_limits
from vision_data import eth80, save_split, split_off_dev, train

from chares.learners import LeabraModel

MARK, TRIALS = 0.8, (1000, 1400, 2000, 2800, 4000, 5600, 8000, 11200)
PLAIN = (
    "Leabra([Gabor(6, {}), Area('V4', {}, {}, activity=0.05), Area('IT', {}, activity=0.1), "
    "Area('Output')], [Pathway('V1', 'V4', tile=4), Pathway('V4', 'IT'), Pathway('IT', 'Output')])"
)


def one_core(folder: Path, runs: int, trials: int = 4000, slow_trials: int = 300) -> None:
    split_off_dev(folder, "fashion-mnist", trials, 16)
    pixels, labels = np.load(folder / "train-x.npy"), np.load(folder / "train-y.npy")
    found = []
    for seed in range(runs):
        usual = train(folder, f"learner=LVis(), epochs=1, {seed=}", 1)
        plain = train(folder, f"learner={PLAIN.format(1, 64, 7, 192)}, epochs=1, {seed=}", 1)
        model = LeabraModel.load(plain["model"])
        patterns = model.activities(pixels[:slow_trials])["V1"].reshape(slow_trials, 196, -1)
        peer, began = Network(model.anatomy, seed), time.perf_counter()
        with threadpool_limits(1):
            right = [peer.trial(x, y, 0.04) for x, y in zip(patterns, labels, strict=False)]
        dense = slow_trials / (time.perf_counter() - began)
        found.append(
            (trials / usual["seconds"], trials / plain["seconds"], dense, np.mean(right[-100:]))
        )
    usual, own, dense, right = np.median(found, axis=0)
    print(f"{plain['summary']}, in trials a second: {own:.0f}, and {usual:.0f} as LVis()")
    print(f"  dense NumPy: {dense:.1f}, with {right:.0%} right at last; {own / dense:.0f} times")


def replicas(folder: Path, runs: int) -> None:
    """The seconds at which the mean accuracy crosses the mark, among ever longer trainings."""
    times = []
    for ranks in (1, 2):
        curve = []
        for trials in TRIALS:
            split_off_dev(folder, "fashion-mnist", trials, 4000)
            reports = [
                train(folder, f"learner=LVis(), epochs=1, seed={x}", ranks) for x in range(runs)
            ]
            curve.append(np.mean([(x["test"]["accuracy"], x["seconds"]) for x in reports], axis=0))
            print(
                f"  {ranks} replicas, {trials} trials: {curve[-1][0]:.2%} in {curve[-1][1]:.2f} s"
            )
            if curve[-1][0] >= MARK:
                break
        times.append(np.interp(MARK, *np.transpose(curve[-2:]), right=np.inf))
    print(f"to {MARK:.0%}: {times[0]:.1f} s and {times[1]:.1f} s; {times[0] / times[1]:.2f} times")


def columns(folder: Path, runs: int, trials: int = 480) -> None:
    pixels, labels, _ = eth80()
    chosen = np.random.default_rng(0).permutation(len(pixels))[:trials]
    save_split(folder, pixels, labels, chosen, chosen[:16])
    for it in (512, 200):
        ways = {(1, 0): [], (2, 0): [], (2, 2): []}
        for _ in range(runs):
            for (ranks, delay), rates in ways.items():
                arguments = f"learner={PLAIN.format(2, 128, 12, it)}, parallel=Columns({delay=})"
                report = train(folder, f"{arguments}, epochs=1", ranks)
                rates.append(trials / report["seconds"])
        one, two, late = map(statistics.median, ways.values())
        print(f"{report['summary']}, in trials a second: {one:.1f} on one rank")
        print(
            f"  on two: {two:.1f} ({two / one:.2f}); 2 cycles late: {late:.1f} ({late / one:.2f})"
        )


def main() -> None:
    parts = {"core": one_core, "replicas": replicas, "columns": columns}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    for name, run in parts.items():
        if options.only in (None, name):
            with tempfile.TemporaryDirectory() as folder:
                run(Path(folder), options.runs)


if __name__ == "__main__":
    main()
