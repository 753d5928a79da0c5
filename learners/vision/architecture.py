"""A network's architecture, the layout of its weights in one table, and its passes over a batch."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from chares import InputError
from chares.learners.vision.layers.base import BatchUpdate, Layer, LayerOp, Weights
from chares.native.arrays import Floats, aligned_zeros, padded
from chares.native.vision import Shape3, pitch_for

_ROW = 512  # A row of the table holds this many weights.
_MOST_WEIGHTS, _MOST_ACTIVITY, _USUAL_ACTIVITY = 2**30, 2**30, 2**24


@dataclass(frozen=True)
class Architecture:
    shape: Shape3  # This is the shape of one input.
    layers: tuple[Layer, ...]

    @functools.cached_property
    def shapes(self) -> list[Shape3]:
        """The shape of each layer's input, followed by that of the last layer's output."""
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
        """The number of multiplications by weights that one input takes."""
        total = 0
        for arrays, output_shape in zip(self.arrays, self.shapes[1:], strict=True):
            if arrays:
                _, fan_in, _ = next(iter(arrays.values()))
                total += fan_in * math.prod(output_shape)
        return total

    @property
    def table_shape(self) -> tuple[int, int]:
        size = sum(math.prod(_padded(shape)) for each in self.arrays for shape in each.values())
        return max(math.ceil(size / _ROW), 1), _ROW

    def check_size(self, batch: int) -> None:
        activity = padded(batch) * sum(map(math.prod, self.shapes))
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

    def part(self, start: int, stop: int | None = None) -> "Architecture":
        return Architecture(self.shapes[start], self.layers[start:stop])

    def views(self, table: Floats) -> list[Weights]:
        """Returns each layer's weights as views of the table, padded as the kernels need them."""
        rest, found = table.reshape(-1), list[Weights]()
        for arrays in self.arrays:
            found.append({})
            for name, shape in arrays.items():
                stored = _padded(shape)
                size = math.prod(stored)
                found[-1][name] = rest[:size].reshape(stored)
                rest = rest[size:]
        return found

    def unpack(self, table: Floats) -> list[Weights]:
        """Returns each layer's weights as views of the table, without the padding."""
        return [
            {name: views[name][..., : shape[2]] for name, shape in arrays.items()}
            for views, arrays in zip(self.views(table), self.arrays, strict=True)
        ]

    def pack(self, weights: Sequence[Weights]) -> Floats:
        table = aligned_zeros(self.table_shape)
        for views, arrays in zip(self.unpack(table), weights, strict=True):
            for name, view in views.items():
                view[...] = arrays[name]
        return table


class NetworkRunner:
    """Runs an architecture's layers on one table of weights, with buffers for one batch."""

    def __init__(self, architecture: Architecture, table: Floats, batch: int) -> None:
        self.table = table
        self.ops: list[LayerOp] = []
        for at, weights in enumerate(architecture.views(table)):
            op = architecture.layers[at].create_op(architecture.shapes[at], padded(batch))
            op.weights = weights
            self.ops.append(op)
        self._lowest = next((at for at, op in enumerate(self.ops) if op.weights), 0)

    def forward(
        self, inputs: Floats, update: BatchUpdate | None = None, stop: int | None = None
    ) -> Floats:
        for op in self.ops[:stop]:
            inputs = op.forward(inputs, update)
        return inputs

    def backward(self, errors: Floats, update: BatchUpdate) -> None:
        for at in reversed(range(self._lowest, len(self.ops))):
            errors = self.ops[at].backward(errors, update, propagates=at > self._lowest)

    def reverse(self, outputs: Floats) -> Floats:
        for op in reversed(self.ops):
            outputs = op.reverse(outputs)
        return outputs


def _padded(shape: Shape3) -> Shape3:
    return *shape[:2], pitch_for(shape[2])
