"""Folds of an image set, and a model that hands each image to the model that never saw it."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from chares.learners.data.blocks import Label
from chares.learners.data.images.shapes import Pixels
from chares.learners.data.row import Example
from chares.learners.data.store import map_arrays, write_arrays
from chares.learners.engine.folds import HELD_OUT_FOLDS, Fold, content_hashes, stratified
from chares.learners.vision.image_set import ImageSet
from chares.learners.vision.model import ImageModel
from chares.native.arrays import Floats, Longs

_Question = Callable[[ImageModel, Example], Floats]


def folds_of(images: ImageSet, fold: Fold) -> Longs:
    if fold.is_by_content:
        return _hashes(images.pixels) % HELD_OUT_FOLDS
    if fold.split == "stratified" and images.labels:
        fold.check_size(len(images.pixels), "images")
        return stratified(fold.count, images.labels.codes.astype(np.int64))
    return fold.by_position(len(images.pixels), "spread", "images")


def write_seen(folder: Path, images: ImageSet) -> None:
    write_arrays(folder / "seen", {"hashes": np.unique(_hashes(images.pixels))})


def _hashes(pixels: Pixels) -> Longs:
    """An image has one hash, whether it comes as bytes or as numbers from 0 to 1."""
    scale = 1 if pixels.dtype == np.uint8 else 255
    return content_hashes(
        np.rint(image * np.float32(scale)).astype(np.int32).tobytes() for image in pixels
    )


class HeldOutImageModel:
    """Stands in for the `whole` model while the features of a part above it run."""

    def __init__(
        self, whole: ImageModel, folds: Sequence[ImageModel], folder: Path, latent: bool
    ) -> None:
        self._whole, self._folds = whole, folds
        self._routes_features = latent and bool(whole.labels)  # Without labels, they betray none.
        self._seen = map_arrays(folder / "seen")[0]["hashes"]

    def __getattr__(self, name: str) -> object:
        return getattr(self._whole, name)

    def predict(self, images: Example, *, votes: int | None = None) -> list[Label]:
        best = self.probabilities(images, votes=votes).argmax(axis=1)
        return [self._whole.labels[at] for at in best]

    def probabilities(self, images: Example, *, votes: int | None = None) -> Floats:
        return self._routed(images, lambda model, some: model.probabilities(some, votes=votes))

    def features(self, images: Example) -> Floats:
        if not self._routes_features:
            return self._whole.features(images)
        return self._routed(images, lambda model, some: model.features(some))

    def features_by_fold(self, images: Example) -> Floats:
        """Gives each fold's features columns of their own, after those of the whole model.

        A hidden unit of one network says nothing of the same unit in another, so a classifier
        needs separate coefficients for each.
        """
        features = self.features(images)
        if not self._routes_features:
            return features
        blocks = np.zeros((len(features), HELD_OUT_FOLDS + 1, features.shape[1]), np.float32)
        blocks[np.arange(len(features)), (self._folds_of(images) + 1) % blocks.shape[1]] = features
        return blocks.reshape(len(features), -1)

    def reconstruct(self, images: Example) -> Floats:
        """Unseen images go to a fold's model too. Otherwise, with a model for each class, only an
        image's own class would be trained on less data."""
        return self._routed(images, ImageModel.reconstruct, routes_new=True)

    def _folds_of(self, images: Example, routes_new: bool = False) -> Longs:
        """Returns the fold of each image. The number after the last stands for the whole model."""
        hashes = _hashes(self._whole.preprocessing.pixels(images, self._whole.shape))
        folds = hashes % HELD_OUT_FOLDS
        if not routes_new:
            nearest = self._seen.searchsorted(hashes).clip(max=len(self._seen) - 1)
            folds[self._seen[nearest] != hashes] = HELD_OUT_FOLDS
        return folds

    def _routed(self, images: Example, ask: _Question, routes_new: bool = False) -> Floats:
        if isinstance(images, Iterator):  # Each model reads them again.
            images = list(images)
        folds, models = self._folds_of(images, routes_new), [*self._folds, self._whole]
        first, *others = np.unique(folds).tolist() or [HELD_OUT_FOLDS]
        answers = ask(models[first], images)
        for fold in others:
            answers[folds == fold] = ask(models[fold], images)[folds == fold]
        return answers
