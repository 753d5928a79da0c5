"""A run of layers: its shapes, its weights as one table, and its passes over a batch."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from chares import InputError
from chares.learners.vision.layers.base import Layer, Turn, Weights
from chares.native.arrays import Floats, aligned_zeros
from chares.native.nets import Shape3, pitch_for, whole_vectors

_ROW = 512  # weights in a row of the table
_MOST_WEIGHTS, _MOST_ACTIVITY, _USUAL_ACTIVITY = 2**30, 2**30, 2**24


@dataclass(frozen=True)
class Design:
    shape: Shape3  # of its input
    layers: tuple[Layer, ...]

    @functools.cached_property
    def shapes(self) -> list[Shape3]:
        """Of each layer's input, and of the last one's output."""
        shapes = [self.shape]
        for layer in self.layers:
            shapes.append(layer.output(shapes[-1]))
        return shapes

    @functools.cached_property
    def arrays(self) -> list[dict[str, Shape3]]:
        return [layer.arrays(shape) for layer, shape in zip(self.layers, self.shapes, strict=False)]

    @property
    def weights(self) -> int:
        return sum(math.prod(shape) for each in self.arrays for shape in each.values())

    @property
    def products(self) -> int:
        """The multiplications by weights that one input takes."""
        uses = zip(self.arrays, self.shapes[1:], strict=True)
        firsts = ((next(iter(arrays.values())), made) for arrays, made in uses if arrays)
        return sum(shape[1] * math.prod(made) for shape, made in firsts)

    @property
    def table_shape(self) -> tuple[int, int]:
        size = sum(math.prod(_padded(shape)) for each in self.arrays for shape in each.values())
        return max(-(-size // _ROW), 1), _ROW

    def check_size(self, batch: int) -> None:
        activity = whole_vectors(batch) * sum(map(math.prod, self.shapes))
        if math.prod(self.table_shape) > _MOST_WEIGHTS:
            raise InputError(
                f"the network has {self.weights:,} weights, which with padding is past the limit "
                "of 2^30; pool before a dense layer, or pass size= to read.images"
            )
        if activity > _MOST_ACTIVITY:
            raise InputError(
                f"a batch of {batch} takes {activity:,} values, which is past the limit of 2^30; "
                "use a smaller batch, or pass size= to read.images"
            )

    def largest_batch(self, most: int) -> int:
        return min(most, _USUAL_ACTIVITY // sum(map(math.prod, self.shapes)) + 1)

    def part(self, start: int, stop: int | None = None) -> "Design":
        return Design(self.shapes[start], self.layers[start:stop])

    def views(self, table: Floats) -> list[Weights]:
        """Padded, as the layers work on them."""
        rest, found = table.reshape(-1), list[Weights]()
        for arrays in self.arrays:
            found.append({})
            for name, shape in arrays.items():
                size = math.prod(padded := _padded(shape))
                found[-1][name], rest = rest[:size].reshape(padded), rest[size:]
        return found

    def unpack(self, table: Floats) -> list[Weights]:
        """Views, without the padding."""
        return [
            {name: views[name][..., : shape[2]] for name, shape in arrays.items()}
            for views, arrays in zip(self.views(table), self.arrays, strict=True)
        ]

    def pack(self, weights: Sequence[Weights]) -> Floats:
        table = aligned_zeros(self.table_shape)
        for views, given in zip(self.unpack(table), weights, strict=True):
            for name, view in views.items():
                view[...] = given[name]
        return table


class Circuit:
    """A design at work on one table, with room for a batch."""

    def __init__(self, design: Design, table: Floats, batch: int) -> None:
        batch, pairs = whole_vectors(batch), zip(design.layers, design.shapes, strict=False)
        self.table, self.weights = table, design.views(table)
        self.works = [layer.work(shape, batch) for layer, shape in pairs]
        self._lowest = next((at for at, each in enumerate(self.weights) if each), 0)

    def forward(self, given: Floats, turn: Turn | None = None, stop: int | None = None) -> Floats:
        for work, weights in zip(self.works[:stop], self.weights, strict=False):
            given = work.forward(weights, given, turn)
        return given

    def backward(self, errors: Floats, turn: Turn) -> None:
        for at in reversed(range(self._lowest, len(self.works))):
            errors = self.works[at].backward(self.weights[at], errors, turn, at > self._lowest)

    def reverse(self, made: Floats) -> Floats:
        for work, weights in zip(self.works[::-1], self.weights[::-1], strict=True):
            made = work.reverse(weights, made)
        return made


def _padded(shape: Shape3) -> Shape3:
    return *shape[:2], pitch_for(shape[2])
