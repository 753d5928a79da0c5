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
PEERS = {
    "nearest neighbours": [KNeighborsClassifier(k) for k in (1, 3, 5, 9)],
    "logistic regression": [LogisticRegression(C=c, max_iter=500) for c in (0.01, 0.1, 1)],
}


def fashion(folder: Path, epochs: int) -> None:
    scores, seconds = command(folder, "lvis", "fashion-mnist", True, "--epochs", epochs)
    print(f"Fashion-MNIST, {epochs=}: accuracy {scores['accuracy']:.2%}, {seconds:.0f} s")


def objects(folder: Path) -> None:
    pixels, labels, numbers = eth80()
    rows = pixels.reshape(len(pixels), -1) / np.float32(255)

    def theirs(peer: KNeighborsClassifier, tested: tuple[int, int], unseen: tuple = ()) -> float:
        test, seen = np.isin(numbers, tested), ~np.isin(numbers, tested + unseen)
        return peer.fit(rows[seen], labels[seen]).score(rows[test], labels[test])

    def ours(reading: str, tested: tuple[int, int]) -> float:
        save_split(folder, pixels, labels, ~(test := np.isin(numbers, tested)), test)
        return train(folder, "learner=LVis()", reading=reading)["test"]["accuracy"]

    scorers = {
        "LVis": functools.partial(ours, ""),
        f"LVis, {JITTER}": functools.partial(ours, JITTER),
    }
    for title, peers in PEERS.items():
        best = max(peers, key=lambda each: theirs(each, DEVELOPMENT, FOLDS[-1]))
        scorers[f"{title}, {best}"] = functools.partial(theirs, best)
    for title, score in scorers.items():
        found = 100 * np.array([score(each) for each in FOLDS])
        print(f"ETH-80, {title}: {found.mean():.1f}%, of {found.round(1)}", flush=True)


def main() -> None:
    parts = {
        "short": functools.partial(fashion, epochs=1),
        "objects": objects,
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
