"""The SVM's solver beside liblinear-multicore -m 2, on 20 Newsgroups tf-idf and 2 cores."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from harness import data_file, our_objective, peer, train
from liblinear import liblinear
from sklearn.datasets import load_svmlight_file

from chares.native.dispatch import instruction_set


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=9)
    repeats = parser.parse_args().repeats
    data = data_file("libsvm/20news_tfidf.gz")
    rows, labels = load_svmlight_file(str(data), zero_based=False)
    problem = liblinear.problem(labels, rows)

    print(f"Medians of {repeats} alternating runs, on the {instruction_set()} path.\n")
    print(
        "| Loss | Tolerance | LIBLINEAR, s | chares, s | Ratio | Ratio, worst to best | Objective |"
    )
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for loss, tolerance in [("squared_hinge", None), ("hinge", None), ("hinge", 0.001)]:
            learner = f"learner=SVM(bias=0, loss={loss!r}, tolerance={tolerance})"
            theirs, ours = [], []
            for _ in range(repeats):
                theirs.append(peer(problem, rows, labels, loss, "-m 2"))
                time.sleep(0.3)  # until its threads stop spinning
                report = train(Path(scratch), data, learner)
                seconds = report["training"]["seconds"]
                ours.append((seconds, our_objective(report, rows, labels, loss)))
            ratios = sorted(slow[0] / fast[0] for slow, fast in zip(theirs, ours, strict=True))
            slow, bar = map(statistics.median, zip(*theirs, strict=True))
            fast, reached = map(statistics.median, zip(*ours, strict=True))
            print(
                f"| {loss} | {tolerance or 'default'} "
                f"| {slow:.3f} | {fast:.3f} | {slow / fast:.1f}× "
                f"| {ratios[0]:.1f}× to {ratios[-1]:.1f}× | {reached / bar - 1:+.3%} |"
            )
        stored = sum(shard.stat().st_size for shard in Path(scratch).rglob("shard-*"))
        print(f"\nThe shards take {stored / rows.nnz:.2f} bytes a non-zero.")


if __name__ == "__main__":
    main()
