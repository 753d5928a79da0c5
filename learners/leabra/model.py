"""A trained Leabra network, its file, and the pictures of what its units respond to."""

import dataclasses
import functools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from chares import InputError
from chares.learners.data.images import paths_among
from chares.learners.data.images.shapes import Pixels
from chares.learners.data.model_file import StoredModel
from chares.learners.data.outputs import checked_path
from chares.learners.data.row import Example
from chares.learners.leabra import front_end
from chares.learners.leabra.anatomy import Anatomy
from chares.learners.leabra.parts import Area, Gabor
from chares.learners.leabra.trial import SettlingNetwork
from chares.learners.leabra.wiring import Wiring
from chares.learners.vision import pictures
from chares.learners.vision.image_set import white_level
from chares.learners.vision.model import ImageModel
from chares.native import leabra
from chares.native.arrays import Floats, aligned_zeros, padded

_PRODUCTS = 20  # Settling takes as long for each synapse as this many products of a dense layer.


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class LeabraModel(ImageModel):
    gabor: Gabor
    anatomy: Anatomy
    weights: list[Floats]  # Each projection has an array of linear weights.
    expected_activities: Floats  # Each area has one.
    _KIND = "Leabra model"

    def activities(self, images: Example) -> dict[str, Floats]:
        """Returns each area's settled activity, as [images, pool rows, pool columns, units]."""
        pixels, areas = self._pixels(images), self.anatomy.areas
        settled = zip(areas, self._settled(pixels, range(len(areas))), strict=True)
        return {x.name: found.reshape(len(pixels), *x.grid, x.units or 0) for x, found in settled}

    def features(self, images: Example) -> Floats:
        """Returns the activity of the last area before the output, as [images, features]."""
        return self._settled(self._pixels(images), [len(self.anatomy.areas) - 2])[0]

    def filters(self) -> Floats:
        """Returns the edges that excite each unit in the middle pool of the area above V1, with the
        shape [units, height, width, 1]."""
        return _edges(self.gabor, self.anatomy, self.weights)

    def receptive_fields(self, images: Example, area: str) -> Floats:
        """Returns how the images that excite each unit in the area's middle pool differ from the
        mean image, with the shape [units, height, width, channels]."""
        names, pixels = [each.name for each in self.anatomy.areas], self._pixels(images)
        if area not in names:
            raise InputError(f"there is no area {area!r}; the model has {', '.join(names)}")
        if not len(pixels):
            raise InputError("receptive fields need some images")
        at = names.index(area)
        return _triggered_average(self.anatomy.areas[at], pixels, self._settled(pixels, [at])[0])

    def save_receptive_fields(
        self, images: Example, area: str, path: str | os.PathLike[str]
    ) -> None:
        """Draws the receptive fields in a PNG picture, in which grey is zero."""
        target = checked_path(self, path, *paths_among(images))
        pictures.save_filters(target, self.receptive_fields(images, area))

    def _probabilities(self, pixels: Pixels, view: Floats | None) -> Floats:
        found = np.empty((len(pixels), len(self.labels)), np.float32)
        for at, network in enumerate(self._trials(pixels, view)):
            found[at] = network.answers()
        found += 1e-30  # A blank image excites nothing.
        found /= found.sum(axis=1, keepdims=True)
        return found

    def _settled(self, pixels: Pixels, areas: Sequence[int]) -> list[Floats]:
        """Returns the settled activity of each of those areas, as [images, units]."""
        found = [np.empty((len(pixels), self.anatomy.sizes[at]), np.float32) for at in areas]
        for image, network in enumerate(self._trials(pixels)):
            for at, each in zip(areas, found, strict=True):
                each[image] = self._wiring.spans[at].of(network.sheet.activity).ravel()
        return found

    def _trials(self, pixels: Pixels, view: Floats | None = None) -> Iterator[SettlingNetwork]:
        """Yields the network once it has settled on each image. Each call has its own buffers, so
        threads may share the model."""
        v1 = front_end.FrontEnd(self.gabor, pixels, self.preprocessing)
        network = SettlingNetwork(self._wiring, self._enhanced, self.expected_activities)
        for start in range(0, len(pixels), front_end.BATCH):
            chosen = np.arange(start, min(start + front_end.BATCH, len(pixels)))
            views = None if view is None else np.tile(view, (len(chosen), 1, 1))
            for pattern in v1.patterns(chosen, views):
                network.settle(pattern)
                yield network

    @functools.cached_property
    def _wiring(self) -> Wiring:
        return Wiring(self.anatomy)

    @functools.cached_property
    def _enhanced(self) -> Floats:
        weights = self._wiring.linear(self._wiring.pack(self.weights, self.expected_activities))
        leabra.enhance(weights, weights)
        return weights

    def _digested_fields(self) -> dict[str, object]:
        structure = {"_gabor": self.gabor, "_anatomy": self.anatomy}
        return structure | {"_weights": self.weights, "_activities": self.expected_activities}

    def multiplications(self) -> int:
        return _PRODUCTS * self.anatomy.synapses

    def summary(self) -> str:
        areas = []
        for area in self.anatomy.areas:
            pools = f"{area.grid[0]} × {area.grid[1]} × " if area.pool_count > 1 else ""
            areas.append(f"{area.name} {pools}{area.units}")
        sizes = f"{sum(self.anatomy.sizes):,} units and {self.anatomy.synapses:,} synapses"
        return f"{', '.join(areas)}, with {sizes}"

    def to_stored(self) -> StoredModel:
        structure = {"gabor": vars(self.gabor), "anatomy": dataclasses.asdict(self.anatomy)}
        arrays = {f"{at}/weights": each for at, each in enumerate(self.weights)}
        arrays["activities"] = self.expected_activities
        return StoredModel(self._KIND, self._shared_fields() | structure, arrays)

    @classmethod
    def build_from(cls, stored: StoredModel) -> "LeabraModel":
        shape, labels, preprocessing = cls._read_shared_fields(stored)
        with stored.reading("gabor"):
            gabor = Gabor(**stored.field("gabor", dict))
        with stored.reading("anatomy"):
            anatomy = Anatomy.from_json(stored.field("anatomy", dict))
        v1 = gabor.pools(*shape[:2]), front_end.KINDS * front_end.ANGLES
        stored.check((anatomy.areas[0].grid, anatomy.units[0]) == v1, "anatomy")
        stored.check(len(labels) == anatomy.sizes[-1], "labels")
        shapes = enumerate(anatomy.shapes)
        weights = [stored.array(f"{at}/weights", np.float32, *size) for at, size in shapes]
        activities = stored.array("activities", np.float32, len(anatomy.areas))
        stored.check(all(0 <= x.min() <= x.max() <= 1 for x in (*weights, activities)), "weights")
        return cls(
            shape,
            labels,
            preprocessing,
            gabor=gabor,
            anatomy=anatomy,
            weights=weights,
            expected_activities=activities,
        )


def _edges(gabor: Gabor, anatomy: Anatomy, weights: Sequence[Floats]) -> Floats:
    """Returns the sum of V1's filters, each weighted by how much a unit favours one polarity."""
    number, projection = next((at, x) for at, x in enumerate(anatomy.projections) if x.sender == 0)
    own = np.flatnonzero(projection.blocks[:, 1] == _middle(anatomy.areas[projection.receiver]))
    linear = weights[number][own]
    used = aligned_zeros((padded(linear.size),))
    used[: linear.size] = linear.ravel()
    leabra.enhance(used, used)
    kinds = used[: linear.size].reshape(len(own), front_end.KINDS, front_end.ANGLES, -1)
    patches = np.einsum("bau,ayx->buyx", kinds[:, 3] - kinds[:, 4], front_end.filters(gabor.size))
    places = np.stack(np.divmod(projection.blocks[own, 0], anatomy.areas[0].grid[1]), axis=1)
    corners = 2 * gabor.stride * (places - places.min(axis=0))
    found = np.zeros((linear.shape[2], *(corners.max(axis=0) + gabor.size), 1), np.float32)
    for (y, x), patch in zip(corners, patches, strict=True):
        found[:, y : y + gabor.size, x : x + gabor.size, 0] += patch
    return found


def _triggered_average(area: Area, pixels: Pixels, activities: Floats) -> Floats:
    """Returns the mean of the images weighted by each unit's activity, minus their plain mean."""
    own = activities.reshape(len(pixels), area.pool_count, -1)[:, _middle(area)]
    totals = own.sum(axis=0)
    shares = (own / np.maximum(totals, 1e-30) - 1 / len(pixels)) * (totals > 0.1)
    found: Floats = np.einsum("iu,iyxc->uyxc", shares, pixels)
    return found / np.float32(white_level(pixels))


def _middle(area: Area) -> int:
    rows, columns = area.grid
    return rows // 2 * columns + columns // 2
