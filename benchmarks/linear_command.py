"""`chares linear train` beside LIBLINEAR's `train`, as whole commands from file to model."""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import linear_data
from harness import CHARES, data_file
from linear_peers import objective_in

OURS = [*CHARES, "linear", "train"]


def seconds(*command: object) -> float:
    began = time.perf_counter()
    subprocess.run(list(map(str, command)), capture_output=True, check=True)
    return time.perf_counter() - began


def compare(peer: str, name: str, solver: int, repeats: int, folder: Path) -> None:
    data, rows, labels = linear_data.load(name)
    theirs, ours = folder / "theirs", folder / "ours"
    rounds = [
        (seconds(peer, "-s", solver, data, theirs), seconds(*OURS, "-s", solver, data, ours))
        for _ in range(repeats)
    ]
    slow, fast = map(median, zip(*rounds, strict=True))
    excess = objective_in(ours, rows, labels) / objective_in(theirs, rows, labels) - 1
    figures = f"{slow:.2f} | {fast:.2f} | {slow / fast:.1f}× | {excess:+.3%}"
    print(f"| {name} | {solver} | {figures} |", flush=True)


def search(peer: str, folder: Path) -> None:
    """Times `-C`, less the start-up, which is taken to be the time of training one tiny model."""
    data, taken = data_file("libsvm/housing_scale"), []
    for _ in range(15):
        taken.append(
            [
                seconds(*program, "-s", 11, *flags, data, folder / "model")
                for program in ([peer], OURS)
                for flags in (["-q", "-C"], ["-q"])
            ]
        )
    whole, start, our_whole, our_start = map(median, zip(*taken, strict=True))
    print(
        f"\n-s 11 -C housing_scale: {our_whole:.2f} s, of which {our_start:.2f} is start-up; "
        f"LIBLINEAR {whole:.2f} and {start:.3f}; the search takes "
        f"{(our_whole - our_start) / (whole - start):.2f} times as long"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="*", default=["news", "chunks"])
    parser.add_argument("--solvers", nargs="+", type=int, default=[1, 0])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--train", default="liblinear-train", help="LIBLINEAR's program")
    parser.add_argument("--no-search", action="store_true", help="do not time -C")
    options = parser.parse_args()
    if shutil.which(options.train) is None:
        sys.exit(f"there is no {options.train}; install liblinear-tools, or pass --train")
    print(
        "| Set | `-s` | LIBLINEAR, s | chares, s | Ratio | Objective |\n|---|---|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as scratch:
        seconds(*OURS, data_file("libsvm/heart_scale"), Path(scratch, "model"))  # Writes bytecode.
        for name in options.sets:
            for solver in options.solvers:
                compare(options.train, name, solver, options.repeats, Path(scratch))
        if not options.no_search:
            search(options.train, Path(scratch))


if __name__ == "__main__":
    main()
