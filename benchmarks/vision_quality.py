"""What the ready-made image models reach on the test images, and what topographic ICA finds."""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from harness import chares, data_file
from vision_data import arrays_of, command

from chares.learners import ImageModel

_FINE = 64  # the side to which a filter is padded, for its spectrum


def conv(folder: Path) -> None:
    scores, seconds = command(folder, "conv", "fashion-mnist", True)
    print(f"conv on Fashion-MNIST: accuracy {scores['accuracy']:.2%}, {seconds:.0f} s")


def dbn(folder: Path) -> None:
    scores, seconds = command(folder, "dbn", "mnist", True)
    print(f"dbn on MNIST: errors {1 - scores['accuracy']:.2%}, {seconds:.0f} s")


def autoencoder(folder: Path) -> None:
    scores, seconds = command(folder, "dbn", "mnist", False)
    train, test = (arrays_of("mnist", x)[0].reshape(-1, 784) / 255 for x in ("train", "t10k"))
    axes, test = np.linalg.eigh(np.cov(train.T))[1][:, -30:], test - train.mean(axis=0)
    ours = scores["squared_error"]
    linear = np.square(test - test @ axes @ axes.T).sum(axis=1).mean()
    print(f"30 codes on MNIST: squared error {ours:.2f}, {seconds:.0f} s")
    print(f"30 principal components: {linear:.2f}; the ratio is {ours / linear:.2f}")


def tuning(filters: np.ndarray) -> np.ndarray:
    """For each, the mean of e^2iθ over its spectrum's power. The length is 1 for a single direction
    and 0 for none, and half the angle is the direction."""
    power = np.abs(np.fft.fft2(filters, (_FINE, _FINE))) ** 2
    y, x = np.meshgrid(*[np.fft.fftfreq(_FINE)] * 2, indexing="ij")
    return (power * np.exp(2j * np.arctan2(y, x))).sum(axis=(1, 2)) / power.sum(axis=(1, 2))


def ica(folder: Path, picture: Path | None) -> None:
    images = data_file("images/eth80/eth80-96-images-idx3-ubyte.gz")
    for title, rate in (("untrained", 1e-9), ("trained", 1.0)):
        (folder / "ica.py").write_text(
            "from chares.learners import *\n"
            f"ica = learn(data=read.images({str(images)!r}), learner=TopographicICA({rate=}))\n"
        )
        report = json.loads(chares("-n", 2, "train", folder / "ica.py", "--json").stdout)["ica"]
        model = ImageModel.load(report["model"])
        found = tuning(model.filters()[..., 0]).reshape(12, 12)
        near, far = (
            np.mean(
                [np.abs(np.angle(found / np.roll(found, x, (0, 1)), deg=True)) / 2 for x in steps]
            )
            for steps in ([(0, 1), (1, 0)], [(y, x) for y in range(4, 9) for x in range(4, 9)])
        )
        print(
            f"topographic ICA, {title}: median selectivity {np.median(np.abs(found)):.2f}; "
            f"directions differ by {near:.0f}° between neighbours, and {far:.0f}° between far units"
        )
    if picture:
        model.save_filters(picture)


def main() -> None:
    parts = {"conv": conv, "dbn": dbn, "autoencoder": autoencoder}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=[*parts, "ica"])
    parser.add_argument("--picture", type=Path, help="a PNG to draw the ICA's filters in")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name, run in (parts | {"ica": lambda where: ica(where, options.picture)}).items():
            if options.only in (None, name):
                run(Path(folder))


if __name__ == "__main__":
    main()
