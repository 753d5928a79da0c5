"""The base class of trained image models, and how they prepare their input."""

import dataclasses
import math
import os
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from chares import InputError
from chares.learners.data import model_file
from chares.learners.data.blocks import Label
from chares.learners.data.images import Jitter, Scale, as_pixels, paths_among
from chares.learners.data.images.model_input import SCALE_FIELD, scale_in
from chares.learners.data.images.shapes import Pixels
from chares.learners.data.model_file import StoredModel
from chares.learners.data.outputs import checked_path
from chares.learners.data.row import Example
from chares.learners.features.upstream import Upstream
from chares.learners.settings import check_numbers, whole_number
from chares.learners.vision import pictures, views
from chares.learners.vision.layers.base import pinned_digest_parts
from chares.native.arrays import Floats
from chares.native.vision import ImageArray, Shape3

MOST_SHOWN, _MOST_VOTES = 100, 1000
_JITTERS = {"shift": (0, 4096), "scale": (0, 0.9), "rotation": (0, 180)}
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Preprocessing:
    """Says how a model reads, normalises and augments the images that it is given."""

    gain: float = 1.0
    offset: float = 0.0
    jitter: Jitter = field(default_factory=Jitter)
    votes: int = 1
    scale: Scale | None = None

    @property
    def reading_scale(self) -> Scale | None:
        """A model of format 1 stores no scale, but its gain and offset can show that it has one."""
        spread, centre = 1 / self.gain, -self.offset / self.gain
        is_within_0_to_1 = spread <= 1 and -_ROUNDING <= centre <= 1 + _ROUNDING
        return self.scale or (None if is_within_0_to_1 else "small")

    def pixels(self, images: Example, shape: Shape3) -> Pixels:
        return as_pixels(images, shape, self.reading_scale)

    def gallery(self, pixels: Pixels) -> ImageArray:
        return ImageArray(np.ascontiguousarray(pixels), self.gain, self.offset)


@dataclass(frozen=True, repr=False, eq=False)
class ImageModel(Upstream, ABC):
    """A trained image model. Methods take an array of images, or a sequence of arrays, Pillow
    images or paths."""

    shape: Shape3
    labels: list[Label] = field(default_factory=list)
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    _KIND: ClassVar[str] = "model of images"  # A subclass's files record this.

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        return cls.revive(model_file.read(model_file.located(path)))

    def save(self, path: str | os.PathLike[str]) -> None:
        model_file.save(self, self.to_stored(), checked_path(self, path))

    def predict(self, images: Example, *, votes: int | None = None) -> list[Label]:
        return [self.labels[at] for at in self.probabilities(images, votes=votes).argmax(axis=1)]

    def probabilities(self, images: Example, *, votes: int | None = None) -> Floats:
        """Returns an array of [images, labels]. It is the mean over `votes` views of each image,
        of which all but the first are jittered."""
        return self.vote(self._pixels(images), votes, self.preprocessing.jitter)

    @abstractmethod
    def features(self, images: Example) -> Floats:
        """Returns an array of [images, features]."""

    def reconstruct(self, images: Example) -> Floats:
        """Returns the images as decoded from their codes, with the shape [images, height, width,
        channels]. Bytes come back as numbers from 0 to 1."""
        return self.reconstruct_pixels(self._pixels(images))

    @abstractmethod
    def filters(self) -> Floats:
        """Returns the pattern of each unit of the first layer: [units, height, width, channels]."""

    def save_filters(self, path: str | os.PathLike[str]) -> None:
        """Draws the filters in a PNG picture, in which grey is zero."""
        pictures.save_filters(checked_path(self, path), self.filters())

    def save_reconstructions(self, images: Example, path: str | os.PathLike[str]) -> None:
        """Draws the first 100 images in a PNG picture, with each row above its reconstructions."""
        target = checked_path(self, path, *paths_among(images))
        some = images[:MOST_SHOWN] if isinstance(images, list | tuple) else images
        pixels = self._pixels(some)[:MOST_SHOWN]
        pictures.save_pairs(target, pixels, self.reconstruct_pixels(pixels))

    def __getstate__(self) -> dict[str, object]:
        """Cached values are left out, since they may belong to the kernels."""
        return {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}

    def fingerprint_parts(self) -> list[object]:
        state = {f"_{name}": value for name, value in vars(self.preprocessing).items()}
        state |= {"shape": self.shape, "labels": self.labels} | self._digested_fields()
        return pinned_digest_parts(type(self).__name__, state)

    @abstractmethod
    def _digested_fields(self) -> dict[str, object]:
        """Returns a subclass's fields, under the names that recorded digests have for them."""

    def __repr__(self) -> str:
        return f"<image model of {self.summary()}>"

    @abstractmethod
    def summary(self) -> str: ...

    @abstractmethod
    def multiplications(self) -> int:
        """Returns the number of multiplications that an image takes, or their equivalent."""

    @abstractmethod
    def _probabilities(self, pixels: Pixels, view: Floats | None) -> Floats:
        """Returns the probabilities from one view of each image, as [images, labels]."""

    def _pixels(self, images: Example) -> Pixels:
        return self.preprocessing.pixels(images, self.shape)

    def reconstruct_pixels(self, pixels: Pixels) -> Floats:
        raise InputError("this model classifies, so it has no reconstructions")

    def vote(self, pixels: Pixels, votes: int | None, jitter: Jitter) -> Floats:
        if not self.labels:
            raise InputError("this model learned without labels, so it gives features and no label")
        if votes is None:
            votes = self.preprocessing.votes
        votes = whole_number("votes", votes, 1, _MOST_VOTES)
        check_votes(votes, jitter)
        total = self._probabilities(pixels, None)
        # Every image gets the same views, so an answer does not depend on the rest of the batch.
        for view in views.jittered(jitter, self.shape, votes - 1, np.random.default_rng(0)):
            total += self._probabilities(pixels, view)
        return total / np.float32(votes)

    @abstractmethod
    def to_stored(self) -> StoredModel: ...

    @classmethod
    @abstractmethod
    def build_from(cls, stored: StoredModel) -> Self: ...

    @classmethod
    def revive(cls, stored: StoredModel) -> Self:
        for kind in (cls, *cls.__subclasses__()):
            if stored.kind == kind._KIND and kind is not ImageModel:
                return model_file.keeping_provenance(kind.build_from(stored), stored)
        raise InputError(f"{stored.path} holds a {stored.kind}, not a {cls._KIND}")

    def _shared_fields(self) -> dict[str, object]:
        own = self.preprocessing
        fields = {"labels": self.labels, "gain": own.gain, "offset": own.offset, "votes": own.votes}
        scale = {SCALE_FIELD: own.scale} if own.scale else {}
        return {**fields, **scale, "shape": self.shape, "jitter": vars(own.jitter)}

    @staticmethod
    def _read_shared_fields(stored: StoredModel) -> tuple[Shape3, list[Label], Preprocessing]:
        shape, jitter = stored.items("shape", int), stored.field("jitter", dict)
        stored.check(len(shape) == 3 and min(shape) > 0 and math.prod(shape) <= 2**24, "shape")
        with stored.reading("jitter"):
            check_numbers(jitter := Jitter(**jitter), {}, _JITTERS)
        gain, offset = (stored.field(name, int, float) for name in ("gain", "offset"))
        stored.check(0 < abs(gain) < 1e38 and abs(offset) < 1e38, "gain")
        votes = stored.field("votes", int)
        stored.check(votes == 1 or (1 < votes <= _MOST_VOTES and jitter), "votes")
        height, width, channels = shape
        preprocessing = Preprocessing(gain, offset, jitter, votes, scale_in(stored))
        return (height, width, channels), stored.labels(), preprocessing


def with_preprocessing(model: ImageModel, **changes: Any) -> ImageModel:
    preprocessing = dataclasses.replace(model.preprocessing, **changes)
    return dataclasses.replace(model, preprocessing=preprocessing)


def check_votes(votes: int, jitter: Jitter) -> None:
    if votes > 1 and not jitter:
        raise InputError(
            f"{votes} votes would all see the same image; train with a shift, a scale or a rotation"
        )
