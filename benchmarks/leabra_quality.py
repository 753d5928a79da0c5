"""What LVis reaches on Fashion-MNIST's test images, and on unseen objects of ETH-80."""

import argparse
import functools
import tempfile
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from vision_data import command, eth80, save_split, train

JITTER = "shift=4, scale=0.1, rotation=8, votes=7"
# Objects 7 and 8 of each category chose everyone's settings, and so are never tested.
DEVELOPMENT, FOLDS = (7, 8), ((1, 2), (3, 4), (5, 6), (9, 10))
PEERS = [
    [KNeighborsClassifier(k) for k in (1, 3, 5, 9)],
    [LogisticRegression(C=c, max_iter=5000) for c in (0.01, 0.1, 1)],
]


def fashion(folder: Path, epochs: int) -> None:
    scores, seconds = command(folder, "lvis", "fashion-mnist", True, "--epochs", epochs)
    print(f"Fashion-MNIST, {epochs=}: accuracy {scores['accuracy']:.2%}, {seconds:.0f} s")


def objects(folder: Path) -> None:
    pixels, labels, numbers = eth80()
    for reading in ("", JITTER):
        found = []
        for tested in FOLDS:
            save_split(folder, pixels, labels, ~(test := np.isin(numbers, tested)), test)
            found.append(train(folder, "learner=LVis()", reading=reading)["test"]["accuracy"])
        show(f"LVis {reading}", found)


def peers(_: Path) -> None:
    pixels, labels, numbers = eth80()
    rows = pixels.reshape(len(pixels), -1) / np.float32(255)

    def score(peer: KNeighborsClassifier, tested: tuple[int, int], unseen: tuple = ()) -> float:
        test, seen = np.isin(numbers, tested), ~np.isin(numbers, tested + unseen)
        centred = rows - rows[seen].mean(axis=0)  # or the regression is slow to converge
        return peer.fit(centred[seen], labels[seen]).score(centred[test], labels[test])

    for candidates in PEERS:
        best = max(candidates, key=lambda each: score(each, DEVELOPMENT, FOLDS[-1]))
        show(str(best), [score(best, each) for each in FOLDS])


def show(title: str, found: list[float]) -> None:
    print(f"ETH-80, {title}: {np.mean(found):.1%}, of {np.round(found, 3)}", flush=True)


def main() -> None:
    parts = {
        "short": functools.partial(fashion, epochs=1),
        "objects": objects,
        "peers": peers,
        "long": functools.partial(fashion, epochs=16),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    for name, run in parts.items():
        if only in (None, name):
            with tempfile.TemporaryDirectory() as folder:
                run(Path(folder))


if __name__ == "__main__":
    main()
