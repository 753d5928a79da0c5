"""A trained sequence of layers, and the form in which its file stores it."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import NoneType

import numpy as np

from chares.learners.data.images.shapes import Pixels
from chares.learners.data.model_file import StoredModel
from chares.learners.data.row import Example
from chares.learners.vision import pictures, views
from chares.learners.vision.architecture import Architecture, NetworkRunner
from chares.learners.vision.layers import KINDS, REVERSIBLE
from chares.learners.vision.layers.base import Layer, Weights, flat
from chares.learners.vision.model import ImageModel
from chares.native.arrays import Floats, Longs, aligned_zeros, padded

_BATCH = 64

_Pass = Callable[[NetworkRunner, Floats], Floats]


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class LayeredModel(ImageModel):
    patch: int | None = None  # If set, the model sees squares of this size, and not whole images.
    layers: tuple[Layer, ...] = ()
    weights: tuple[Weights, ...] = ()
    code_depth: int = 0  # This many layers give the features. The rest classify or decode.
    _KIND = "layered image model"

    def features(self, images: Example) -> Floats:
        """Returns an array of [images, features].

        A model of patches gives the mean absolute code of the patches in each quarter of an image.
        """
        pixels, architecture = self._pixels(images), self.architecture

        def encode(runner: NetworkRunner, shown: Floats) -> Floats:
            outputs = runner.forward(shown, stop=self.code_depth)
            return runner.ops[self.code_depth - 1].code(outputs) if self.code_depth else outputs

        size = math.prod(architecture.shapes[self.code_depth])
        if self.patch is None:
            return self.apply(pixels, encode, size)
        corners = views.corners(self.shape, self.patch)
        halves = [_halves(count) for count in corners.shape[:2]]
        shares = np.einsum("ay,bx->abyx", *halves).reshape(-1, corners.size // 2)
        found = np.empty((len(pixels), len(shares), size), np.float32)
        for some, codes in self._by_patches(pixels, encode, size):
            found[some] = np.einsum("qp,ipk->iqk", shares, np.abs(codes))
        return found.reshape(len(pixels), len(shares) * size)

    def reconstruct_pixels(self, pixels: Pixels) -> Floats:
        if self.labels:
            return super().reconstruct_pixels(pixels)
        size = math.prod(self.architecture.shape)

        def decode(runner: NetworkRunner, shown: Floats) -> Floats:
            outputs = runner.forward(shown)
            return runner.reverse(outputs) if self.code_depth == len(self.layers) else outputs

        if (patch := self.patch) is None:
            found = self.apply(pixels, decode, size).reshape(pixels.shape)
        else:
            found, overlaps = np.zeros(pixels.shape, np.float32), np.zeros(self.shape, np.float32)
            corners = views.corners(self.shape, patch).reshape(-1, 2)
            squares = [np.s_[..., y : y + patch, x : x + patch, :] for y, x in corners]
            for some, parts in self._by_patches(pixels, decode, size):
                for at, square in enumerate(squares):
                    found[some][square] += parts[:, at].reshape(-1, *self.architecture.shape)
            for square in squares:
                overlaps[square] += 1
            found /= overlaps
        gain, offset = self.preprocessing.gain, self.preprocessing.offset
        return (found - np.float32(offset)) / np.float32(gain)

    def filters(self) -> Floats:
        return pictures.filters(self.architecture, self.weights)

    def multiplications(self) -> int:
        return self.architecture.products

    def summary(self) -> str:
        architecture, sizes = self.architecture, []
        for at, shape in enumerate(architecture.shapes):
            if at == 0 or architecture.arrays[at - 1]:  # Layers without weights are left out.
                is_flat = shape[:2] == (1, 1)
                sizes.append(str(shape[2]) if is_flat else " × ".join(map(str, shape)))
        patches = f" in patches of {self.patch}" if self.patch else ""
        return f"{' → '.join(sizes)}{patches}, with {architecture.weights:,} weights"

    @functools.cached_property
    def architecture(self) -> Architecture:
        patch = self.patch
        return Architecture((patch, patch, self.shape[2]) if patch else self.shape, self.layers)

    @functools.cached_property
    def _table(self) -> Floats:
        return self.architecture.pack(self.weights)

    def _probabilities(self, pixels: Pixels, view: Floats | None) -> Floats:
        transforms = None if view is None else view[None]
        return self.apply(pixels, NetworkRunner.forward, len(self.labels), transforms)

    def _by_patches(self, pixels: Pixels, run: _Pass, size: int) -> Iterator[tuple[slice, Floats]]:
        """Yields a few images at a time: their slice, and outputs of [images, patches, size]."""
        transforms = views.from_corners(views.corners(self.shape, self.patch or 1).reshape(-1, 2))
        step = 64 * _BATCH // len(transforms) + 1
        for start in range(0, len(pixels), step):
            some = np.s_[start : start + step]
            outputs = self.apply(pixels[some], run, size, transforms)
            yield some, outputs.reshape(-1, len(transforms), size)

    def apply(
        self, pixels: Pixels, run: _Pass, size: int, transforms: Floats | None = None
    ) -> Floats:
        """Returns a row for each view of each image. Each call has its own buffers, so threads may
        share the model."""
        each = 1 if transforms is None else len(transforms)
        found = np.empty((len(pixels) * each, size), np.float32)
        batch = padded(min(max(len(found), 1), self.architecture.largest_batch(_BATCH)))
        gallery = self.preprocessing.gallery(pixels)
        runner = NetworkRunner(self.architecture, self._table, batch)
        shown = aligned_zeros((*self.architecture.shape, batch))
        for start in range(0, len(found), batch):
            rows: Longs = np.arange(start, min(start + batch, len(found)))
            chosen = None if transforms is None else transforms[rows % each]
            gallery.load_batch(shown, rows // each, chosen)
            found[start : start + batch] = flat(run(runner, shown))[:, : len(rows)].T
        return found

    def _ends_fit(self) -> bool:
        """Says whether the layers give a score for each label, or can reconstruct the input."""
        first, last = (math.prod(self.architecture.shapes[at]) for at in (0, -1))
        if self.labels:
            return last == len(self.labels) and self.patch is None
        if self.code_depth < len(self.layers):
            return last == first
        return all(isinstance(each, REVERSIBLE) for each in self.layers)

    def to_stored(self) -> StoredModel:
        fields = self._shared_fields() | {"patch": self.patch, "code": self.code_depth}
        fields["layers"] = [{"kind": each.stored_name()} | vars(each) for each in self.layers]
        arrays = {f"{at}/{x}": y for at, each in enumerate(self.weights) for x, y in each.items()}
        return StoredModel(self._KIND, fields, arrays)

    @classmethod
    def build_from(cls, stored: StoredModel) -> "LayeredModel":
        bare = cls(*cls._read_shared_fields(stored))
        patch, code = stored.field("patch", int, NoneType), stored.field("code", int)
        stored.check(patch is None or 0 < patch <= min(bare.shape[:2]), "patch")
        with stored.reading("layers"):
            described = map(dict, stored.items("layers", dict))
            layers = tuple(KINDS[fields.pop("kind")](**fields) for fields in described)
            model = dataclasses.replace(bare, patch=patch, code_depth=code, layers=layers)
            model.architecture.check_size(1)
        stored.check(0 <= code <= len(layers) and any(model.architecture.arrays), "code")
        stored.check(model._ends_fit(), "layers")
        weights = tuple(
            {name: stored.array(f"{at}/{name}", np.float32, *shape) for name, shape in each.items()}
            for at, each in enumerate(model.architecture.arrays)
        )
        return dataclasses.replace(model, weights=weights)

    def _digested_fields(self) -> dict[str, object]:
        layers = {"_layers": self.layers, "_weights": self.weights}
        return layers | {"_patch": self.patch, "_code": self.code_depth}


def _halves(count: int) -> Floats:
    """Returns the weight of each position in the mean of each half. A middle one is in both."""
    places = np.arange(count)
    halves = [2 * places < count, 2 * places >= count - 1]
    inside = np.stack(halves if count > 1 else halves[:1])
    shares: Floats = (inside / inside.sum(axis=1, keepdims=True)).astype(np.float32)
    return shares
