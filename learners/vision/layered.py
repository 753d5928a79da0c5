"""A trained chain of layers, and its file."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import NoneType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chares.learners.data.model_file import StoredModel
from chares.learners.vision import pictures, views
from chares.learners.vision.circuit import Circuit, Design
from chares.learners.vision.layers import KINDS, REVERSIBLE
from chares.learners.vision.layers.base import Layer, Weights, flat
from chares.learners.vision.model import ImageModel
from chares.native.arrays import Floats, Longs, aligned_zeros
from chares.native.nets import Gallery, whole_vectors

_BATCH = 64


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class LayeredModel(ImageModel):
    _patch: int | None = None  # the side of the squares that it sees in place of whole images
    _layers: tuple[Layer, ...] = ()
    _weights: tuple[Weights, ...] = ()
    _code: int = 0  # so many layers give its features; the rest classify or decode
    _KIND = "layered image model"

    def features(self, images: Any) -> Floats:
        """[images, features]. A model of patches gives their codes' mean size in each quarter."""
        pixels, design = self._pixels(images), self._design

        def encode(circuit: Circuit, shown: Floats) -> Floats:
            made = circuit.forward(shown, stop=self._code)
            return circuit.works[self._code - 1].code(made) if self._code else made

        size = math.prod(design.shapes[self._code])
        if self._patch is None:
            return self._apply(pixels, encode, size)
        corners = views.corners(self.shape, self._patch)
        halves = [_halves(count) for count in corners.shape[:2]]
        shares = np.einsum("ay,bx->abyx", *halves).reshape(-1, corners.size // 2)
        found = np.empty((len(pixels), len(shares), size), np.float32)
        for some, codes in self._by_patches(pixels, encode, size):
            found[some] = np.einsum("qp,ipk->iqk", shares, np.abs(codes))
        return found.reshape(len(pixels), len(shares) * size)

    def _reconstruct(self, pixels: NDArray[Any]) -> Floats:
        if self.labels:
            return super()._reconstruct(pixels)
        size = math.prod(self._design.shape)

        def decode(circuit: Circuit, shown: Floats) -> Floats:
            made = circuit.forward(shown)
            return circuit.reverse(made) if self._code == len(self._layers) else made

        if (patch := self._patch) is None:
            found = self._apply(pixels, decode, size).reshape(pixels.shape)
        else:
            found, layers = np.zeros(pixels.shape, np.float32), np.zeros(self.shape, np.float32)
            corners = views.corners(self.shape, patch).reshape(-1, 2)
            squares = [np.s_[..., y : y + patch, x : x + patch, :] for y, x in corners]
            for some, parts in self._by_patches(pixels, decode, size):
                for at, square in enumerate(squares):
                    found[some][square] += parts[:, at].reshape(-1, *self._design.shape)
            for square in squares:
                layers[square] += 1
            found /= layers
        return (found - np.float32(self._offset)) / np.float32(self._gain)

    def filters(self) -> Floats:
        return pictures.filters(self._design, self._weights)

    def _products(self) -> int:
        return self._design.products

    def _summary(self) -> str:
        design, patches = self._design, f" in patches of {self._patch}" * bool(self._patch)
        uses = zip(design.shapes, (True, *design.arrays), strict=True)
        sizes = [" × ".join(map(str, x if x[0] * x[1] > 1 else x[2:])) for x, has in uses if has]
        return f"{' → '.join(sizes)}{patches}, with {design.weights:,} weights"

    @functools.cached_property
    def _design(self) -> Design:
        patch = self._patch
        return Design((patch, patch, self.shape[2]) if patch else self.shape, self._layers)

    @functools.cached_property
    def _table(self) -> Floats:
        return self._design.pack(self._weights)

    def _chances(self, pixels: NDArray[Any], view: Floats | None) -> Floats:
        looks = None if view is None else view[None]
        return self._apply(pixels, Circuit.forward, len(self.labels), looks)

    def _by_patches(
        self, pixels: NDArray[Any], work: Callable[[Circuit, Floats], Floats], size: int
    ) -> Iterator[tuple[slice, Floats]]:
        """For a few images at a time, [images, patches, size]."""
        looks = views.from_corners(views.corners(self.shape, self._patch or 1).reshape(-1, 2))
        for start in range(0, len(pixels), step := 64 * _BATCH // len(looks) + 1):
            some = np.s_[start : start + step]
            yield some, self._apply(pixels[some], work, size, looks).reshape(-1, len(looks), size)

    def _apply(
        self,
        pixels: NDArray[Any],
        work: Callable[[Circuit, Floats], Floats],
        size: int,
        looks: Floats | None = None,
    ) -> Floats:
        """A row for each view of each image. The buffers are its own, so threads may share it."""
        each = 1 if looks is None else len(looks)
        found = np.empty((len(pixels) * each, size), np.float32)
        batch = whole_vectors(min(max(len(found), 1), self._design.largest_batch(_BATCH)))
        gallery = Gallery(np.ascontiguousarray(pixels), self._gain, self._offset)
        circuit = Circuit(self._design, self._table, batch)
        shown = aligned_zeros((*self._design.shape, batch))
        for start in range(0, len(found), batch):
            rows: Longs = np.arange(start, min(start + batch, len(found)))
            gallery.present(shown, rows // each, None if looks is None else looks[rows % each])
            found[start : start + batch] = flat(work(circuit, shown))[:, : len(rows)].T
        return found

    def _ends_fit(self) -> bool:
        """Whether its layers give a score for each label, or else can give their input back."""
        first, last = (math.prod(self._design.shapes[at]) for at in (0, -1))
        if self.labels:
            return last == len(self.labels) and self._patch is None
        if self._code < len(self._layers):
            return last == first
        return all(isinstance(each, REVERSIBLE) for each in self._layers)

    def to_stored(self) -> StoredModel:
        fields = self._shared_fields() | {"patch": self._patch, "code": self._code}
        fields["layers"] = [{"kind": type(each).__name__} | vars(each) for each in self._layers]
        arrays = {f"{at}/{x}": y for at, each in enumerate(self._weights) for x, y in each.items()}
        return StoredModel(self._KIND, fields, arrays)

    @classmethod
    def build_from(cls, stored: StoredModel) -> "LayeredModel":
        shared = cls._read_shared_fields(stored)
        patch, code = stored.field("patch", int, NoneType), stored.field("code", int)
        stored.check(patch is None or 0 < patch <= min(shared["shape"][:2]), "patch")
        with stored.reading("layers"):
            made = tuple(KINDS[x["kind"]](**_without_kind(x)) for x in stored.items("layers", dict))
            model = cls(**shared, _patch=patch, _code=code, _layers=made)
            model._design.check_size(1)
        stored.check(0 <= code <= len(made) and any(model._design.arrays), "code")
        stored.check(model._ends_fit(), "layers")
        weights = tuple(
            {name: stored.array(f"{at}/{name}", np.float32, *shape) for name, shape in each.items()}
            for at, each in enumerate(model._design.arrays)
        )
        return dataclasses.replace(model, _weights=weights)


def _halves(count: int) -> Floats:
    """The weight of each of so many places in the mean of each half. A middle one is in both."""
    places = np.arange(count)
    inside = np.stack([2 * places < count, 2 * places >= count - 1][: min(count, 2)])
    shares: Floats = (inside / inside.sum(axis=1, keepdims=True)).astype(np.float32)
    return shares


def _without_kind(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name != "kind"}
