"""Time to an accuracy on Fashion-MNIST beside PyTorch, and an RBM's speed beside scikit-learn's.

Each side trains for 2, 3, … epochs under each of its settings, with a rate that falls to zero,
until it reaches the mark on the development data. Its quickest such run is then repeated with other
seeds.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.special import expit
from sklearn.neural_network import BernoulliRBM
from vision_data import NETWORKS, split_off_dev, train

from chares.learners import ImageModel

MARKS, MOST_EPOCHS = {"MLP": 0.89, "LeNet-5": 0.895}, 10
# Rule, rate and batch: the best three of several, by their accuracy and time over two epochs.
PEER = {
    "MLP": ["momentum,0.05,128", "adam,0.002,128", "adam,0.004,256"],
    "LeNet-5": ["momentum,0.05,128", "adam,0.01,128", "adam,0.02,256"],
}


def quickest(runs: dict[str, Callable[[int, int], dict]], mark: float, seeds: int) -> float:
    best = {"seconds": float("inf")}
    for title, run in runs.items():
        pace = 0.0
        for epochs in range(2, MOST_EPOCHS + 1):
            if pace * epochs > best["seconds"]:
                break
            pace = (found := run(epochs, 0))["seconds"] / epochs
            print(
                f"  {title}, {epochs} epochs: {found['accuracy']:.2%} in {found['seconds']:.1f} s"
            )
            if found["accuracy"] >= mark:
                best = min(
                    best, found | {"title": title, "epochs": epochs}, key=lambda x: x["seconds"]
                )
                break
    if "title" not in best:
        return best["seconds"]
    repeats = [best, *(runs[best["title"]](best["epochs"], seed) for seed in range(1, seeds))]
    accuracy, seconds = (statistics.median(x[y] for x in repeats) for y in ("accuracy", "seconds"))
    print(f"  best is {best['title']}, {best['epochs']} epochs: {accuracy:.2%} in {seconds:.1f} s")
    return seconds


def networks(folder: Path, python: str, seeds: int) -> None:
    def ours(epochs: int, seed: int) -> dict:
        report = train(folder, f"learner=Network({NETWORKS[name]}), {epochs=}, {seed=}")
        return {"accuracy": report["test"]["accuracy"], "seconds": report["seconds"]}

    def theirs(settings: str) -> Callable[[int, int], dict]:
        script = Path(__file__).with_name("vision_torch.py")
        return lambda epochs, seed: json.loads(
            subprocess.check_output([python, script, folder, f"{name},{settings},{epochs},{seed}"])
        )

    for name, mark in MARKS.items():
        print(f"{name}, to {mark:.1%}")
        own = quickest({"chares": ours}, mark, seeds)
        peer = quickest({f"PyTorch {each}": theirs(each) for each in PEER[name]}, mark, seeds)
        print(f"  {peer / own:.1f} times sooner")


def rbms(folder: Path, runs: int, epochs: int = 2) -> None:
    images, dev = (
        np.load(folder / f"{x}-x.npy").reshape(-1, 784) / np.float32(255) for x in ("train", "dev")
    )
    print(
        f"RBM of 500, {epochs} epochs: images a second, and the squared error of a reconstruction"
    )
    for batch in (64, 256):
        own, peer = [], []
        for seed in range(runs):
            report = train(folder, f"learner=RBM(500, {batch=}), {epochs=}, {seed=}")
            made = ImageModel.load(report["model"]).reconstruct(dev).reshape(dev.shape)
            own.append(
                (epochs * len(images) / report["seconds"], np.square(made - dev).sum(1).mean())
            )
            began = time.perf_counter()
            rbm = BernoulliRBM(
                500, learning_rate=0.05, batch_size=batch, n_iter=epochs, random_state=seed
            )
            rate = epochs * len(images) / (rbm.fit(images) and time.perf_counter() - began)
            made = expit(rbm.transform(dev) @ rbm.components_ + rbm.intercept_visible_)
            peer.append((rate, np.square(made - dev).sum(1).mean()))
        (ours, error), (theirs, other) = (np.median(each, axis=0) for each in (own, peer))
        print(
            f"  batch {batch}: {ours:,.0f} ({error:.1f}), "
            f"scikit-learn {theirs:,.0f} ({other:.1f}): {ours / theirs:.1f} times"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch", default=sys.executable, help="a Python that has PyTorch")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        split_off_dev(folder := Path(name), "fashion-mnist")
        networks(folder, options.torch, options.runs)
        rbms(folder, options.runs)


if __name__ == "__main__":
    main()
