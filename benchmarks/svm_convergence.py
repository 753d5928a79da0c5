"""Every strategy at 1, 4 and 16 shards, against LIBLINEAR's objective at a tight tolerance."""

import argparse
import tempfile
from pathlib import Path

from harness import data_file, train
from linear_peers import objective, official, solve
from sklearn.datasets import load_svmlight_file

SHARDS = (1, 4, 16)
TOLERANCE = 0.0005


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=["a9a", "20news_tfidf"])
    names = parser.parse_args().sets
    print(f"Passes at tolerance={TOLERANCE}, and the objective against LIBLINEAR's at -e 0.0001.\n")
    print("| Data | Loss | Strategy | " + " | ".join(f"shards={n}" for n in SHARDS) + " |")
    print("|---" * (3 + len(SHARDS)) + "|")
    for name in names:
        data = data_file(f"libsvm/{name}.gz")
        rows, labels = load_svmlight_file(str(data), zero_based=False)
        problem = official.problem(labels, rows)
        with tempfile.TemporaryDirectory() as scratch:
            for loss, solver in [("squared_hinge", 1), ("hinge", 3)]:
                bar = objective(solve(official, problem, f"-s {solver} -e 0.0001")[1], rows, labels)
                learner = f"learner=SVM(bias=0, loss={loss!r}, tolerance={TOLERANCE})"
                for strategy in ("Chain", "Average", "CoCoA"):
                    cells = []
                    for shards in SHARDS:
                        arguments = f"{learner}, parallel={strategy}(), shards={shards}"
                        report = train(Path(scratch), data, arguments)
                        training = report["training"]
                        excess = training["objective"] / bar - 1
                        short = "" if training["converged"] else ", stopped short"
                        cells.append(f"{training['passes']:,}; {excess:+.3%}{short}")
                    print(f"| {name} | {loss} | {strategy} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
