"""The three strategies on half-dense sets of the two sizes in Jindal, Roth and Kale's table 2.

The paper gives only the sizes. Here each row has a random half of the features, with values from
-1 to 1, scaled to unit length. A random hyperplane gives the labels, and 5% of them are flipped.
"""

import statistics
import tempfile
from pathlib import Path

import numpy as np
from harness import train
from sklearn.datasets import dump_svmlight_file

SIZES = [(4_000, 10_000), (8_000, 2_000)]
RUNS = [("Chain", 1), ("Chain", 4), ("Average", 2), ("Average", 4), ("CoCoA", 2), ("CoCoA", 4)]
REPEATS = 5


def write_half_dense(path: Path, examples: int, features: int) -> None:
    random = np.random.default_rng(0)
    rows = random.uniform(-1, 1, (examples, features)) * (random.random((examples, features)) < 0.5)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    labels = np.sign(rows @ random.normal(size=features))
    labels[random.random(examples) < 0.05] *= -1
    dump_svmlight_file(rows.round(6), labels, str(path), zero_based=False)


def main() -> None:
    print(f"Squared hinge, default tolerance, 2 ranks; medians of {REPEATS} alternating runs.\n")
    print("| Examples × features | Strategy | Shards | Passes | Seconds | ms a pass | Objective |")
    print("|---|---|---|---|---|---|---|")
    for examples, features in SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            data = Path(scratch, "half-dense")
            write_half_dense(data, examples, features)
            results = {run: [] for run in RUNS}
            for strategy, shards in RUNS * REPEATS:
                arguments = f"learner=SVM(bias=0), parallel={strategy}(), shards={shards}"
                results[strategy, shards].append(train(Path(scratch), data, arguments)["training"])
            for (strategy, shards), runs in results.items():
                seconds = statistics.median(run["seconds"] for run in runs)
                passes, objective = runs[0]["passes"], runs[0]["objective"]
                print(
                    f"| {examples:,} × {features:,} | {strategy} | {shards} | {passes} "
                    f"| {seconds:.2f} | {1000 * seconds / passes:.0f} | {objective:.1f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
