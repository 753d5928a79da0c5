"""What the image benchmarks share: the data sets, and training a spec as a user would."""

import gzip
import json
import shutil
import sys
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


def split_off_dev(folder: Path, name: str) -> None:
    """The last 10,000 training images are the development data."""
    for kind, array in zip("xy", arrays_of(name, "train"), strict=True):
        np.save(folder / f"train-{kind}", array[:-10_000])
        np.save(folder / f"dev-{kind}", array[-10_000:])


def train(folder: Path, arguments: str, ranks: int = 2, preamble: str = "") -> dict:
    """On the split in the folder, from scratch. The report gains `seconds`, of training alone."""
    (folder / "spec.py").write_text(
        f"from chares.learners import *\n{preamble}\n"
        'data, dev = (read.images(f"{x}-x.npy", f"{x}-y.npy") for x in ("train", "dev"))\n'
        f"model = learn(data=data, test=dev, {arguments})\n"
    )
    for trained in folder.glob(".chares/spec/cache/model/*train-*/"):
        shutil.rmtree(trained)
    report = json.loads(chares("-n", ranks, "train", folder / "spec.py", "--json").stdout)["model"]
    return report | {"seconds": sum(x["seconds"] for y in report["stages"] for x in y["epochs"])}
