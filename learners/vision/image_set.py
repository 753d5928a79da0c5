"""All of an input's images, decoded into one file that every rank maps."""

import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from chares.learners.data.blocks import Labels, sorted_labels
from chares.learners.data.images import DecodedImages
from chares.learners.data.images.shapes import Pixels
from chares.learners.data.store import map_arrays, write_arrays
from chares.native.arrays import Longs
from chares.native.vision import Shape3

_SAMPLE_VALUES = 1 << 21  # The mean and the standard deviation are estimated from this many values.


@dataclass(frozen=True)
class ImageSet:
    pixels: Pixels  # Its shape is [images, height, width, channels].
    labels: Labels | None  # Their values are sorted.

    @staticmethod
    def open(path: Path) -> "ImageSet":
        arrays, (shape, values) = map_arrays(path)
        labels = None if values is None else Labels(values, arrays["labels"])
        return ImageSet(arrays["pixels"].reshape(-1, *shape), labels)

    @property
    def shape(self) -> Shape3:
        _, height, width, channels = self.pixels.shape
        return height, width, channels

    @functools.cached_property
    def is_bounded(self) -> bool:
        """Says whether every value lies between 0 and 1."""
        is_bytes = self.pixels.dtype == np.uint8
        return is_bytes or bool(self.pixels.min() >= 0 and self.pixels.max() <= 1)

    def part(self, start: int, stop: int) -> "ImageSet":
        labels = self.labels and Labels(self.labels.values, self.labels.codes[start:stop])
        return ImageSet(self.pixels[start:stop], labels)

    def standardising(self) -> tuple[float, float]:
        """Returns the gain and offset that give the values a mean of 0 and a variance of 1."""
        sample = self.pixels[:: self.pixels.size // _SAMPLE_VALUES + 1].astype(float)
        sample /= white_level(self.pixels)
        gain = 1 / (float(sample.std()) or 1)
        return gain, -gain * float(sample.mean())

    def bounding(self) -> tuple[float, float]:
        """Returns the gain and offset that bring the values within 0 to 1."""
        if self.is_bounded:
            return 1.0, 0.0
        least = float(self.pixels.min())
        gain = 1 / (float(self.pixels.max()) - least or 1)
        return gain, -gain * least


def white_level(pixels: Pixels) -> int:
    return 255 if pixels.dtype == np.uint8 else 1


def write_subset(path: Path, images: ImageSet, chosen: Longs) -> None:
    """Writes the chosen images with every label's name, so that a fold's model has them all."""
    runs = np.array_split(chosen, len(chosen) * images.pixels[0].size // _SAMPLE_VALUES + 1)
    labels = images.labels
    arrays = {
        "pixels": (images.pixels[run].reshape(-1) for run in runs),
        "labels": labels.codes[chosen] if labels else None,
    }
    write_arrays(path, arrays, [images.shape, labels and labels.values])


def write_part(path: Path, pictures: DecodedImages) -> None:
    labels = None if pictures.labels is None else Labels.of(pictures.labels)
    arrays = {"pixels": pictures.pixels.reshape(-1), "labels": labels.codes if labels else None}
    write_arrays(path, arrays, [pictures.pixels.shape[1:], labels and labels.values])


def join(path: Path, parts: list[Path]) -> None:
    labelled = [labels for part in parts if (labels := ImageSet.open(part).labels)]
    values = sorted_labels(value for each in labelled for value in each.values)
    numbers = {value: code for code, value in enumerate(values)}
    arrays = {
        "pixels": (ImageSet.open(part).pixels.reshape(-1) for part in parts),
        "labels": (each.recoded(numbers) for each in labelled),
    }
    write_arrays(path, arrays, [ImageSet.open(parts[0]).shape, values or None])
