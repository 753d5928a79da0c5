"""`chares linear train` from file to model, beside LIBLINEAR's parsing and solving."""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

import linear_data
from harness import chares, data_file
from linear_peers import multicore, objective, objective_in, solve


def timed(action, *arguments, **options) -> float:
    began = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - began


def parsing(program: str | None, data: Path, scratch: Path) -> float:
    """Times parsing alone, with a bad last line that ends the program once the rest is parsed."""
    if program is None:  # The Python package has no parser in C.
        return 0
    spoilt = scratch / "spoilt"
    spoilt.write_bytes(data.read_bytes() + b"end\n")
    return timed(subprocess.run, [program, spoilt, scratch / "unused"], capture_output=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--train", metavar="PATH", help="LIBLINEAR's program, to time its parser")
    options = parser.parse_args()
    data, rows, labels = linear_data.load("chunks")
    problem = multicore().problem(labels, rows)
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, "model")
        small = [
            timed(chares, "linear", "train", data_file("libsvm/heart_scale"), model)
            for _ in range(9)
        ]
        print(f"heart_scale: {median(small):.2f} s, from {min(small):.2f} to {max(small):.2f}")
        slow, fast = [], []
        for _ in range(options.repeats):
            seconds, theirs = solve(multicore(), problem, "-s 1 -m 2")
            slow.append(seconds + parsing(options.train, data, Path(scratch)))
            fast.append(timed(chares, "linear", "train", "-s", 1, data, model))
        excess = objective_in(model, rows, labels) / objective(theirs, rows, labels) - 1
    where = "parser and solver" if options.train else "solver alone"
    print(
        f"chunks, -s 1: {median(fast):.2f} s, and {median(slow):.2f} s in the peer's {where}: "
        f"{median(slow) / median(fast):.1f}×, at an objective of {excess:+.3%}"
    )


if __name__ == "__main__":
    main()
