"""Folds of an image set, and a model that hands each image to the model that never saw it."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from chares import InputError
from chares.learners.data.blocks import Label
from chares.learners.data.images.shapes import Pixels
from chares.learners.data.row import Example
from chares.learners.data.store import map_arrays, write_arrays
from chares.learners.engine.folds import (
    HELD_OUT_FOLDS,
    Fold,
    content_hashes,
    positions_in,
    stratified,
)
from chares.learners.features.upstream import current_fields
from chares.learners.vision.image_set import ImageSet
from chares.learners.vision.model import ImageModel
from chares.native.arrays import Floats, Longs

if TYPE_CHECKING:
    from scipy.spatial import KDTree

_Question = Callable[[ImageModel, Example], Floats]

_IMAGES_AT_ONCE, _FREQUENCIES = 1024, 8
# An image whose signature is this near a training image's may be a copy of it. A wrong match costs
# little, since a fold's model can answer for any new image.
_COPY_DISTANCE = 0.3


def folds_of(images: ImageSet, fold: Fold) -> Longs:
    if fold.is_by_content:
        return _hashes(images.pixels) % HELD_OUT_FOLDS
    if fold.split == "stratified" and images.labels:
        fold.check_size(len(images.pixels), "images")
        return stratified(fold.count, images.labels.codes.astype(np.int64))
    return fold.by_position(len(images.pixels), "spread", "images")


def write_seen(folder: Path, images: ImageSet) -> None:
    hashes, firsts = np.unique(_hashes(images.pixels), return_index=True)
    starts = range(0, len(firsts), _IMAGES_AT_ONCE)
    parts = [_signatures(images.pixels[firsts[at : at + _IMAGES_AT_ONCE]]) for at in starts]
    write_arrays(folder / "seen", {"hashes": hashes, "signatures": np.concatenate(parts)})


def _signatures(pixels: Pixels) -> Floats:
    """Returns each image's lowest spatial frequencies, as a perceptual hash takes them.

    They have unit length and no constant term, so resizing, brightness and contrast hardly count.
    """
    from scipy.fft import dctn

    spectra = dctn(pixels.mean(axis=3, dtype=np.float32), axes=(1, 2), norm="ortho")
    lowest: Floats = spectra[:, :_FREQUENCIES, :_FREQUENCIES].reshape(len(pixels), -1)
    lowest[:, 0] = 0
    lowest /= np.linalg.norm(lowest, axis=1, keepdims=True).clip(min=1e-6)
    return lowest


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
        seen = map_arrays(folder / "seen")[0]
        self._seen, self._signatures = seen["hashes"], seen["signatures"]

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
        pixels = self._whole.preprocessing.pixels(images, self._whole.shape)
        hashes = _hashes(pixels)
        places = positions_in(self._seen, hashes)
        if (is_new := places < 0).any():
            own = self._place_of_example()
            places[is_new] = own if own >= 0 else self._places_of_originals(pixels[is_new])
        otherwise = hashes % HELD_OUT_FOLDS if routes_new else HELD_OUT_FOLDS
        return np.where(places < 0, otherwise, self._seen[places] % HELD_OUT_FOLDS)

    def _place_of_example(self) -> int:
        """Finds the current example's image among those seen, as a feature may have cropped it."""
        for field in current_fields():
            if isinstance(field, np.ndarray) and field.ndim in (2, 3):
                with suppress(InputError):  # The field may hold something other than an image.
                    pixels = self._whole.preprocessing.pixels([field], self._whole.shape)
                    [place] = positions_in(self._seen, _hashes(pixels))
                    return int(place if place >= 0 else self._places_of_originals(pixels)[0])
        return -1

    def _places_of_originals(self, pixels: Pixels) -> Longs:
        """Finds the training image of which each may be a resized or rescaled copy, or else -1."""
        _, nearest = self._tree.query(_signatures(pixels), distance_upper_bound=_COPY_DISTANCE)
        return np.where(nearest < len(self._seen), nearest, -1)

    @functools.cached_property
    def _tree(self) -> "KDTree":
        from scipy.spatial import KDTree

        return KDTree(self._signatures.reshape(len(self._seen), -1))

    def _routed(self, images: Example, ask: _Question, routes_new: bool = False) -> Floats:
        if isinstance(images, Iterator):  # Each model reads them again.
            images = list(images)
        folds, models = self._folds_of(images, routes_new), [*self._folds, self._whole]
        first, *others = np.unique(folds).tolist() or [HELD_OUT_FOLDS]
        answers = ask(models[first], images)
        for fold in others:
            answers[folds == fold] = ask(models[fold], images)[folds == fold]
        return answers
