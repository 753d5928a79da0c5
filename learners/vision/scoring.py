"""Scores an image model: by its labels or, if it has none, by its reconstructions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chares import InputError
from chares.learners.console import count
from chares.learners.data.blocks import Labels
from chares.learners.data.images import Images
from chares.learners.metrics.confusion import Confusion, Scores, confusion, respelt
from chares.learners.strategies.problems import Loss
from chares.learners.vision.model import ImageModel
from chares.native.arrays import Floats


@dataclass(frozen=True)
class ReconstructionError:
    examples: int
    squared_error: float  # of a reconstruction, summed over its pixels

    def __str__(self) -> str:
        return (
            f"squared error {self.squared_error:.4g} an image, on {count(self.examples, 'image')}"
        )


Marks = Scores | ReconstructionError


def check_labelled(source: Images) -> None:
    if not source.has_labels():
        raise InputError(
            f"{source} has no labels; name their file too, or put the images in a folder a class"
        )


def vote(model: ImageModel, source: Images, pixels: NDArray[Any]) -> Floats:
    """The source's own votes and jitter stand in for the model's, if it has any."""
    votes = source.votes if source.votes > 1 else None
    return model._vote(pixels, votes, source.jitter or model._jitter)


def mark(
    model: ImageModel, source: Images, pixels: NDArray[Any], truth: Labels | None
) -> Confusion | Loss:
    if model.labels and truth:
        found = Labels(model.labels, vote(model, source, pixels).argmax(axis=1).astype(np.int32))
        return confusion(respelt(truth, model.labels), found)
    errors = model._reconstruct(pixels) - pixels / (255 if pixels.dtype == np.uint8 else 1)
    return Loss(float(np.square(errors).sum()), len(pixels))


def total(parts: Sequence[Any]) -> Marks:
    if not isinstance(parts[0], Loss):
        return Scores.of(parts)
    loss = sum(parts, Loss())
    return ReconstructionError(loss.count, loss.mean)
