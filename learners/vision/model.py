"""What every trained image model offers."""

import dataclasses
import math
import os
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from chares import InputError
from chares.learners.data import model_file
from chares.learners.data.blocks import Label
from chares.learners.data.images import Jitter, Scale, as_pixels, paths_among
from chares.learners.data.images.model_input import SCALE_FIELD, scale_in
from chares.learners.data.model_file import StoredModel
from chares.learners.data.outputs import checked_path
from chares.learners.fingerprints.upstream import Upstream
from chares.learners.settings import check_numbers, whole_number
from chares.learners.vision import pictures, views
from chares.native.arrays import Floats
from chares.native.nets import Shape3

MOST_SHOWN, _MOST_VOTES = 100, 1000
_JITTERS = {"shift": (0, 4096), "scale": (0, 0.9), "rotation": (0, 180)}
_ROUNDING = 1e-6
_PLAIN = "labels", "_gain", "_offset", "_votes"


@dataclass(frozen=True, repr=False, eq=False)
class ImageModel(Upstream, ABC):
    """Its methods take an array of images, or a sequence of arrays, Pillow images or paths."""

    shape: Shape3
    labels: list[Label] = field(default_factory=list)
    _gain: float = 1.0
    _offset: float = 0.0
    _jitter: Jitter = field(default_factory=Jitter)
    _votes: int = 1
    _scale: Scale | None = None
    _KIND: ClassVar[str] = "model of images"  # as a subclass's files name it

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        return cls.revive(model_file.read(model_file.located(path)))

    def save(self, path: str | os.PathLike[str]) -> None:
        model_file.save(self, self.to_stored(), checked_path(self, path))

    def predict(self, images: Any, *, votes: int | None = None) -> list[Label]:
        return [self.labels[at] for at in self.probabilities(images, votes=votes).argmax(axis=1)]

    def probabilities(self, images: Any, *, votes: int | None = None) -> Floats:
        """[images, labels]: the mean over so many presentations, all but the first jittered."""
        return self._vote(self._pixels(images), votes, self._jitter)

    @abstractmethod
    def features(self, images: Any) -> Floats:
        """[images, features]."""

    def reconstruct(self, images: Any) -> Floats:
        """[images, height, width, channels], from their codes. Bytes come back as 0 to 1."""
        return self._reconstruct(self._pixels(images))

    @abstractmethod
    def filters(self) -> Floats:
        """[units, height, width, channels]: the pattern that each of the first units stands for."""

    def save_filters(self, path: str | os.PathLike[str]) -> None:
        """As a PNG picture, in which grey is zero."""
        pictures.save_filters(checked_path(self, path), self.filters())

    def save_reconstructions(self, images: Any, path: str | os.PathLike[str]) -> None:
        """As a PNG picture of the first 100, with each row above its reconstructions."""
        target = checked_path(self, path, *paths_among(images))
        some = images[:MOST_SHOWN] if isinstance(images, list | tuple) else images
        pixels = self._pixels(some)[:MOST_SHOWN]
        pictures.save_pairs(target, pixels, self._reconstruct(pixels))

    def __getstate__(self) -> dict[str, Any]:
        """Without what it has cached, which may be the kernels' own."""
        return {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}

    def __repr__(self) -> str:
        return f"<image model of {self._summary()}>"

    @abstractmethod
    def _summary(self) -> str: ...

    @abstractmethod
    def _products(self) -> int:
        """The multiplications that an image costs, or their like."""

    @abstractmethod
    def _chances(self, pixels: NDArray[Any], view: Floats | None) -> Floats:
        """[images, labels], from one presentation."""

    @property
    def _reading_scale(self) -> Scale | None:
        """A model of format 1 stores none, but its gain and offset can show that it has one."""
        spread, centre = 1 / self._gain, -self._offset / self._gain
        is_within_0_to_1 = spread <= 1 and -_ROUNDING <= centre <= 1 + _ROUNDING
        return self._scale or (None if is_within_0_to_1 else "small")

    def _pixels(self, images: Any) -> NDArray[Any]:
        return as_pixels(images, self.shape, self._reading_scale)

    def _reconstruct(self, pixels: NDArray[Any]) -> Floats:
        raise InputError("this model classifies, so it has no reconstructions")

    def _vote(self, pixels: NDArray[Any], votes: int | None, jitter: Jitter) -> Floats:
        if not self.labels:
            raise InputError("this model learned without labels, so it gives features and no label")
        votes = whole_number("votes", self._votes if votes is None else votes, 1, _MOST_VOTES)
        check_votes(votes, jitter)
        total = self._chances(pixels, None)
        # The same for every image, so that an answer does not depend on the others asked with it.
        for view in views.jittered(jitter, self.shape, votes - 1, np.random.default_rng(0)):
            total += self._chances(pixels, view)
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

    def _shared_fields(self) -> dict[str, Any]:
        fields = {name.lstrip("_"): getattr(self, name) for name in _PLAIN}
        fields |= {SCALE_FIELD: self._scale} if self._scale else {}
        return fields | {"shape": self.shape, "jitter": vars(self._jitter)}

    @classmethod
    def _read_shared_fields(cls, stored: StoredModel) -> dict[str, Any]:
        shape, jitter = stored.items("shape", int), stored.field("jitter", dict)
        stored.check(len(shape) == 3 and min(shape) > 0 and math.prod(shape) <= 2**24, "shape")
        with stored.reading("jitter"):
            check_numbers(jitter := Jitter(**jitter), {}, _JITTERS)
        gain, offset = (stored.field(name, int, float) for name in ("gain", "offset"))
        stored.check(0 < abs(gain) < 1e38 and abs(offset) < 1e38, "gain")
        votes = stored.field("votes", int)
        stored.check(votes == 1 or (1 < votes <= _MOST_VOTES and jitter), "votes")
        plain = dict(zip(_PLAIN, (stored.labels(), gain, offset, votes), strict=True))
        return plain | {"shape": tuple(shape), "_jitter": jitter, "_scale": scale_in(stored)}


def check_votes(votes: int, jitter: Jitter) -> None:
    if votes > 1 and not jitter:
        raise InputError(
            f"{votes} votes would all see the same image; train with a shift, a scale or a rotation"
        )
