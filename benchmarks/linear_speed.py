"""Every solver beside LIBLINEAR on 2 cores, each at its defaults."""

import argparse
import json
import re
import tempfile
from pathlib import Path
from statistics import median

import linear_data
from harness import chares, forget_training
from linear_peers import multicore, objective, objective_in, official, solve

from chares.native.dispatch import instruction_set

SETS = ["news", "chunks", "ngrams", "phrases"]
BESIDE_MULTICORE = [1, 3, 0, 2]
BESIDE_OFFICIAL = [4, 5, 6, 7, 11, 12, 13, 21]


def ours(folder: Path, data: Path, flags: str) -> tuple[float, int]:
    """Returns the seconds and passes. LIBLINEAR's L1 time includes a transpose, so ours does."""
    forget_training(folder)
    for columns in folder.rglob("columns-*"):
        columns.unlink()
    arguments = "linear", "train", "--json", *flags.split(), data, folder / "model"
    done = chares("-n", 2, "--dir", folder, *arguments)
    training = json.loads(done.stdout)["training"]
    dealt = re.search(r"deal: done, ([\d.]+) s", done.stderr)
    transposing = float(dealt[1]) if any(folder.rglob("columns-*")) else 0
    return training["seconds"] + transposing, training["passes"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument(
        "--solvers", nargs="+", type=int, default=BESIDE_MULTICORE + BESIDE_OFFICIAL
    )
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--ours", default="", metavar="FLAGS", help="more flags, for chares alone")
    options = parser.parse_args()

    print(f"Medians of {options.repeats} alternating runs, on the {instruction_set()} path.\n")
    print("| Data | `-s` | LIBLINEAR, s | chares, s | Passes | Ratio | Worst to best | Objective |")
    print("|---|---|---|---|---|---|---|---|")
    for name in options.sets:
        data, rows, labels = linear_data.load(name)
        problems = {}
        with tempfile.TemporaryDirectory() as scratch:
            for solver in options.solvers:
                build, threads = (multicore(), "-m 2") if solver < 4 else (official, "")
                if build not in problems:
                    problems = {build: build.problem(labels, rows)}
                slow, fast, bars = [], [], []
                for _ in range(options.repeats):
                    seconds, model = solve(build, problems[build], f"-s {solver} {threads}")
                    slow.append(seconds)
                    bars.append(objective(model, rows, labels))
                    seconds, passes = ours(Path(scratch), data, f"-s {solver} {options.ours}")
                    fast.append(seconds)
                reached, bar = objective_in(Path(scratch, "model"), rows, labels), median(bars)
                ratios = sorted(one / other for one, other in zip(slow, fast, strict=True))
                print(
                    f"| {name} | {solver} | {median(slow):.2f} | {median(fast):.2f} | {passes} "
                    f"| {median(slow) / median(fast):.1f}× | {ratios[0]:.1f} to {ratios[-1]:.1f} "
                    f"| {(reached - bar) / abs(bar):+.3%} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
