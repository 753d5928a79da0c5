"""A trained Leabra network, and its file."""

import dataclasses
import functools
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chares import InputError
from chares.learners.data.images import paths_among
from chares.learners.data.model_file import StoredModel
from chares.learners.data.outputs import checked_path
from chares.learners.leabra import fields, front
from chares.learners.leabra.anatomy import Anatomy
from chares.learners.leabra.cortex import Cortex
from chares.learners.leabra.parts import Gabor
from chares.learners.leabra.wiring import Wiring
from chares.learners.vision import pictures
from chares.learners.vision.model import ImageModel
from chares.native import leabra
from chares.native.arrays import Floats, aligned_zeros

_PRODUCTS = 20  # of a dense layer, in the time that settling takes for each synapse


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class LeabraModel(ImageModel):
    _gabor: Gabor
    _anatomy: Anatomy
    _weights: list[Floats] = field(default_factory=list)  # linear, for each tract
    _activities: Floats  # that each area is expected to have
    _KIND = "Leabra model"

    def activities(self, images: Any) -> dict[str, Floats]:
        """Each area's, once it has settled: [images, rows of pools, columns of pools, units]."""
        pixels, areas = self._pixels(images), self._anatomy.areas
        found = dict(
            zip(
                (each.name for each in areas), self._settled(pixels, range(len(areas))), strict=True
            )
        )
        return {x.name: found[x.name].reshape(len(pixels), *x.grid, x.units or 0) for x in areas}

    def features(self, images: Any) -> Floats:
        """[images, features]: the activity of the last area before the output."""
        return self._settled(self._pixels(images), [len(self._anatomy.areas) - 2])[0]

    def filters(self) -> Floats:
        """[units, height, width, 1]: the edges that excite each unit of a middle pool above V1."""
        return fields.edges(self._gabor, self._anatomy, self._weights)

    def receptive_fields(self, images: Any, area: str) -> Floats:
        """[units, height, width, channels], for the area's middle pool: how the images that each
        unit answers to differ from the mean image."""
        names, pixels = [each.name for each in self._anatomy.areas], self._pixels(images)
        if area not in names:
            raise InputError(f"there is no area {area!r}; the model has {', '.join(names)}")
        if not len(pixels):
            raise InputError("receptive fields need some images")
        at = names.index(area)
        return fields.triggered(self._anatomy.areas[at], pixels, self._settled(pixels, [at])[0])

    def save_receptive_fields(self, images: Any, area: str, path: str | os.PathLike[str]) -> None:
        """As a PNG picture, in which grey is zero."""
        target = checked_path(self, path, *paths_among(images))
        pictures.save_filters(target, self.receptive_fields(images, area))

    def _chances(self, pixels: NDArray[Any], view: Floats | None) -> Floats:
        found = np.empty((len(pixels), len(self.labels)), np.float32)
        for at, cortex in enumerate(self._trials(pixels, view)):
            found[at] = cortex.answers()
        found += 1e-30  # for a blank image, which excites nothing
        found /= found.sum(axis=1, keepdims=True)
        return found

    def _settled(self, pixels: NDArray[Any], areas: Any) -> list[Floats]:
        """[images, units] for each of those."""
        found = [np.empty((len(pixels), self._anatomy.sizes[at]), np.float32) for at in areas]
        for image, cortex in enumerate(self._trials(pixels)):
            for at, each in zip(areas, found, strict=True):
                each[image] = self._wiring.spans[at].of(cortex.sheet.activity).ravel()
        return found

    def _trials(self, pixels: NDArray[Any], view: Floats | None = None) -> Iterator[Cortex]:
        """The buffers are its own, so threads may share the model."""
        eye, cortex = self._front(pixels), Cortex(self._wiring, self._enhanced, self._activities)
        for start in range(0, len(pixels), front.BATCH):
            chosen = np.arange(start, min(start + front.BATCH, len(pixels)))
            for pattern in eye.patterns(
                chosen, None if view is None else np.tile(view, (len(chosen), 1, 1))
            ):
                cortex.settle(pattern)
                yield cortex

    def _front(self, pixels: NDArray[Any]) -> front.Front:
        return front.Front(self._gabor, np.ascontiguousarray(pixels), self._gain, self._offset)

    @functools.cached_property
    def _wiring(self) -> Wiring:
        return Wiring(self._anatomy)

    @functools.cached_property
    def _enhanced(self) -> Floats:
        weights = self._wiring.linear(self._table(self._wiring))
        leabra.enhance(weights, weights)
        return weights

    def _table(self, wiring: Wiring) -> Floats:
        wiring.pack(table := aligned_zeros(wiring.table_shape), self._weights, self._activities)
        return table

    def _with_tables(self, tables: list[Floats]) -> "LeabraModel":
        """One for each column. Adding up replicas' changes keeps a value only near its bounds."""
        weights = [np.empty_like(each) for each in self._weights]
        for column, table in enumerate(tables):
            (wiring := Wiring(self._anatomy, column, len(tables))).unpack(table.clip(0, 1), weights)
        return dataclasses.replace(
            self, _weights=weights, _activities=wiring.activities(table).clip(0, 1)
        )

    def _products(self) -> int:
        return _PRODUCTS * self._anatomy.synapses

    def _summary(self) -> str:
        areas = [
            f"{x.name} {f'{x.grid[0]} × {x.grid[1]} × ' * (x.pool_count > 1)}{x.units}"
            for x in self._anatomy.areas
        ]
        sizes = f"{sum(self._anatomy.sizes):,} units and {self._anatomy.synapses:,} synapses"
        return f"{', '.join(areas)}, with {sizes}"

    def to_stored(self) -> StoredModel:
        described = self._shared_fields() | {
            "gabor": vars(self._gabor),
            "anatomy": self._anatomy.as_json(),
        }
        arrays = {f"{at}/weights": each for at, each in enumerate(self._weights)}
        return StoredModel(self._KIND, described, arrays | {"activities": self._activities})

    @classmethod
    def build_from(cls, stored: StoredModel) -> "LeabraModel":
        shared = cls._read_shared_fields(stored)
        with stored.reading("gabor"):
            gabor = Gabor(**stored.field("gabor", dict))
        with stored.reading("anatomy"):
            anatomy = Anatomy.from_json(stored.field("anatomy", dict))
        v1 = gabor.pools(*shared["shape"][:2]), front.KINDS * front.ANGLES
        stored.check((anatomy.areas[0].grid, anatomy.units[0]) == v1, "anatomy")
        stored.check(len(shared["labels"]) == anatomy.sizes[-1], "labels")
        shapes = enumerate(anatomy.shapes)
        weights = [stored.array(f"{at}/weights", np.float32, *shape) for at, shape in shapes]
        activities = stored.array("activities", np.float32, len(anatomy.areas))
        stored.check(all(0 <= x.min() <= x.max() <= 1 for x in (*weights, activities)), "weights")
        return cls(
            **shared, _gabor=gabor, _anatomy=anatomy, _weights=weights, _activities=activities
        )
