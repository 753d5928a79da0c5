"""What the image benchmarks share: the data sets, and training a spec as a user would."""

import gzip
import json
import shutil
import sys
import time
from pathlib import Path

import numpy as np
from harness import chares, data_file

DEBIAN = Path("/usr/share/datasets/fashion-mnist")
NETWORKS = {
    "MLP": "[Dense(500), Dense(500)]",
    "LeNet-5": "[Conv(6, 5, pad=2), MaxPool(2), Conv(16, 5), MaxPool(2), Dense(120), Dense(84)]",
}


def files_of(name: str, part: str) -> tuple[Path, Path]:
    """The images and labels of "mnist" or "fashion-mnist", in its "train" or "t10k" part."""
    folder = DEBIAN if name == "fashion-mnist" and DEBIAN.is_dir() else data_file(f"images/{name}")
    if not folder.is_dir():
        sys.exit(f"there is no {folder}; Debian's dataset-fashion-mnist has Fashion-MNIST")
    return folder / f"{part}-images-idx3-ubyte.gz", folder / f"{part}-labels-idx1-ubyte.gz"


def arrays_of(name: str, part: str) -> tuple[np.ndarray, np.ndarray]:
    images, labels = (gzip.decompress(each.read_bytes()) for each in files_of(name, part))
    pixels = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28, 28)
    return pixels, np.frombuffer(labels, np.uint8, offset=8)


def eth80() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The images, their categories, and the number of each one's object within its category."""
    images = gzip.decompress(data_file("images/eth80/eth80-96-images-idx3-ubyte.gz").read_bytes())
    labels, numbers = np.loadtxt(
        data_file("images/eth80/eth80-info.tsv"), int, skiprows=1, usecols=(1, 3)
    ).T
    for label in set(labels):  # the cars' own numbers have gaps
        numbers[labels == label] = np.unique(numbers[labels == label], return_inverse=True)[1] + 1
    return np.frombuffer(images, np.uint8, offset=16).reshape(-1, 96, 96), labels, numbers


def save_split(folder: Path, pixels: np.ndarray, labels: np.ndarray, *parts: object) -> None:
    for role, chosen in zip(("train", "dev"), parts, strict=True):
        np.save(folder / f"{role}-x", pixels[chosen])
        np.save(folder / f"{role}-y", labels[chosen])


def split_off_dev(folder: Path, name: str, trained: int = 50_000, tested: int = 10_000) -> None:
    """The last of the training images are the development data."""
    save_split(folder, *arrays_of(name, "train"), np.s_[:trained], np.s_[-tested:])


def command(
    folder: Path, model: str, data: str, has_labels: bool, *more: object
) -> tuple[dict, float]:
    """The test scores, and the seconds of the whole command."""
    (images, labels), (test, truth) = (files_of(data, part) for part in ("train", "t10k"))
    flags = [
        "--images",
        images,
        "--test",
        test,
        *["--labels", labels, "--test-labels", truth] * has_labels,
        *more,
    ]
    began = time.perf_counter()
    done = chares("-n", 2, "vision", "train", "--model", model, *flags, "--json", folder / "model")
    return json.loads(done.stdout)["test"], time.perf_counter() - began


def train(
    folder: Path, arguments: str, ranks: int = 2, preamble: str = "", reading: str = ""
) -> dict:
    """On the split in the folder, from scratch. The report gains `seconds`, of training alone."""
    (folder / "spec.py").write_text(
        f"from chares.learners import *\n{preamble}\n"
        f"data = read.images('train-x.npy', 'train-y.npy', {reading})\n"
        "dev = read.images('dev-x.npy', 'dev-y.npy')\n"
        f"model = learn(data=data, test=dev, {arguments})\n"
    )
    for trained in folder.glob(".chares/spec/cache/model/*train-*/"):
        shutil.rmtree(trained)
    report = json.loads(chares("-n", ranks, "train", folder / "spec.py", "--json").stdout)["model"]
    return report | {"seconds": sum(each["curve"][-1]["seconds"] for each in report["stages"])}
