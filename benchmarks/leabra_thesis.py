"""The experiments of chapter 4 of Legel's thesis: accuracy against delay, replicas and warm start.

Each is run on the LED task of docs/examples/leds.py, and with LVis on some of Fashion-MNIST.
"""

import argparse
import runpy
import statistics
import tempfile
from pathlib import Path

import numpy as np
from vision_data import save_split, split_off_dev, train

EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "docs/examples/leds.py"))
LEARNERS = {
    "leds": repr(EXAMPLE["NETWORK"]).replace("delay=0", "delay={}"),
    "fashion": "LVis(delay={})",
}
# The delay of every synapse, and the rest of `learn`'s arguments.
RUNS = [
    (0, "shards=1"),
    *(
        (0, f"shards={x}, parallel=Downpour(warm_start={y})")
        for x in (2, 4, 8, 16)
        for y in (0, 0.2)
    ),
    *((delay, "shards=2") for delay in range(1, 6)),
    *((0, f"parallel=Columns(2, delay={delay})") for delay in range(6)),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2)
    runs = parser.parse_args().runs
    with tempfile.TemporaryDirectory() as name:
        for each in LEARNERS:
            Path(name, each).mkdir()
        parts = zip(EXAMPLE["draw"](5000, 0), EXAMPLE["draw"](2000, 1), strict=True)
        save_split(Path(name, "leds"), *map(np.concatenate, parts), np.s_[:5000], np.s_[5000:])
        split_off_dev(Path(name, "fashion"), "fashion-mnist", 4000, 2000)
        for delay, rest in RUNS:
            print(f"{delay=}, {rest}".ljust(56), end="")
            for data, learner in LEARNERS.items():
                arguments = f"learner={learner.format(delay)}, {rest}, epochs=1"
                reports = [train(Path(name, data), f"{arguments}, seed={x}") for x in range(runs)]
                found = [100 * each["test"]["accuracy"] for each in reports]
                print(f"  {data} {statistics.mean(found):.1f} ± {np.ptp(found) / 2:.1f}", end="")
            print(flush=True)


if __name__ == "__main__":
    main()
