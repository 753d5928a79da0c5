"""The default strategy beside each of the others, on every set of the linear benchmarks."""

import argparse
import shutil
import tempfile
import time
from pathlib import Path
from statistics import median

import linear_data
import linear_scale
import svm_strategies
from harness import data_file, train

# Newton's method has only one strategy, and the other dual solvers share this one's.
LEARNERS = {
    1: "SVM(bias=0)",
    5: "SVM(bias=0, penalty='l1')",
    6: "LogisticRegression(bias=0, penalty='l1')",
}
STRATEGIES = ["Chain", "Average", "CoCoA", "Sum"]
DENSE = {f"dense-{examples}": (examples, features) for examples, features in svm_strategies.SIZES}
SETS = ["a9a", "news", "chunks", "ngrams", "phrases", *DENSE, "zipf-20", "zipf-200"]


def file_of(name: str) -> Path:
    if name == "a9a":
        return data_file("libsvm/a9a.gz")
    if name.startswith("zipf-"):
        return linear_scale.generated(int(name.removeprefix("zipf-")))
    if name not in DENSE:
        return linear_data.load(name)[0]
    if not (path := linear_data.HOME / name).exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        svm_strategies.write_half_dense(path, *DENSE[name])
    return path


def run(data: Path, learner: str, strategy: str | None) -> tuple[float, dict]:
    """Times `chares -n 2 train` from the file to the model, with nothing cached."""
    folder, parallel = Path(tempfile.mkdtemp()), strategy and f"{strategy}()"
    try:
        began = time.perf_counter()
        report = train(folder, data, f"learner={learner}, parallel={parallel}")
        return time.perf_counter() - began, report["training"]
    finally:
        shutil.rmtree(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--solvers", nargs="+", type=int, choices=LEARNERS, default=[1, 6])
    parser.add_argument("--strategies", nargs="+", choices=STRATEGIES, default=STRATEGIES)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print(
        f"Seconds in all, and of training alone; medians of {options.repeats} alternating runs.\n"
    )
    print(f"| Set | `-s` | Default | {' | '.join(STRATEGIES)} | Default over quickest |")
    print("|---" * (4 + len(STRATEGIES)) + "|")
    for name in options.sets:
        linear_scale.preload(data := file_of(name))
        for solver in options.solvers:
            first = run(data, LEARNERS[solver], None)
            default = first[1]["strategy"]
            others = [x for x in options.strategies if x != default and (x != "Sum" or solver != 1)]
            runs = {default: [first]} | {each: [] for each in others}
            for each in ([None, *others] * options.repeats)[1:]:
                runs[each or default].append(run(data, LEARNERS[solver], each))
            whole = {x: median(seconds for seconds, _ in y) for x, y in runs.items()}
            alone = {x: median(training["seconds"] for _, training in y) for x, y in runs.items()}
            cells = [f"{whole[x]:.2f} ({alone[x]:.2f})" if x in runs else "" for x in STRATEGIES]
            excess = whole[default] / min(whole.values()) - 1
            print(
                f"| {name} | {solver} | {default} | {' | '.join(cells)} | {excess:+.0%} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
