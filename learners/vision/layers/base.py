"""The base classes of layers. Activations are arrays of [height, width, channels, batch]."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import xxhash

from chares import InputError
from chares.learners.grids import GridAware
from chares.learners.settings import check_numbers
from chares.native.arrays import Floats, aligned_zeros
from chares.native.vision import ACTIVATIONS, Shape3

Weights = dict[str, Floats]  # It holds one layer's arrays, by name.

_WHOLE = {
    "units": (1, 2**20),
    "filters": (1, 2**16),
    "size": (1, 4096),
    "stride": (1, 4096),
    "pad": (0, 4096),
    "steps": (1, 10_000),
    "batch": (1, 4096),
    "epochs": (1, 2**31),
    "patch": (2, 4096),
    "grid": (2, 64),
    "neighbourhood": (1, 63),
}
_REAL = {
    "rate": (1e-9, 1e3),
    "l1": (0, 1e3),
    "l2": (0, 1e3),
    "share": (0, 0.95),
    "least": (1e-6, 1e6),
    "sparsity": (1e-4, 0.9999),
    "penalty": (0, 1e6),
}
_STORED_NAMES = {"BoltzmannLayer": "Machine", "SoftmaxOutput": "Choice"}


class CheckedSettings(GridAware):
    """The base of frozen dataclasses whose fields are checked against limits, by their names."""

    def __post_init__(self) -> None:
        check_numbers(self, _WHOLE, _REAL)
        if (activation := getattr(self, "activation", "linear")) not in list(ACTIVATIONS):
            kind, names = type(self).__name__, ", ".join(ACTIVATIONS)
            raise InputError(f"{kind}'s activation is one of {names}; not {activation!r}")


@dataclass
class BatchUpdate:
    """The settings of the gradient step on one batch."""

    count: int  # This many of the batch's images are real, and the rest are padding.
    rate: float  # This is the learning rate, for the gradient of their mean loss.
    key: int  # This seeds the random draws.
    l1: float = 0.0
    l2: float = 0.0
    decorrelates: bool = False  # If set, the inputs of dense layers are decorrelated.
    penalty: float = 0.0  # Layers add their regularisation terms to this.

    def draw_key(self) -> int:
        self.key = xxhash.xxh3_64_intdigest(self.key.to_bytes(8))
        return self.key


class Layer(CheckedSettings, ABC):
    @classmethod
    def stored_name(cls) -> str:
        """Returns the name by which model files know this kind of layer."""
        return _STORED_NAMES.get(cls.__name__, cls.__name__)

    def fingerprint_parts(self) -> list[object]:
        return pinned_digest_parts(self.stored_name(), vars(self))

    def output(self, in_shape: Shape3) -> Shape3:
        return in_shape

    def arrays(self, in_shape: Shape3) -> dict[str, Shape3]:
        """Returns the shapes of the layer's arrays of weights, by name."""
        return {}

    def initial_weights(self, in_shape: Shape3, random: np.random.Generator) -> Weights:
        return {name: np.zeros(shape, np.float32) for name, shape in self.arrays(in_shape).items()}

    @abstractmethod
    def create_op(self, in_shape: Shape3, batch: int) -> "LayerOp": ...


class LayerOp(ABC):
    """A layer with buffers for one batch. What a method returns is valid until its next call.

    The last axis of each array of weights is padded to `pitch_for` its length.
    """

    def __init__(self, layer: Layer, in_shape: Shape3, batch: int) -> None:
        self.layer, self.shape, self.batch = layer, in_shape, batch
        self.weights: Weights = {}  # The runner sets these to views of its table.
        self.out = aligned_zeros((*layer.output(in_shape), batch))
        self._in_errors: Floats | None = None

    @abstractmethod
    def forward(self, inputs: Floats, update: BatchUpdate | None) -> Floats:
        """Returns the layer's output. There is an `update` only in training."""

    def backward(self, errors: Floats, update: BatchUpdate, propagates: bool) -> Floats:
        """Takes a gradient step, and returns the errors of the input if it `propagates` them."""
        raise NotImplementedError

    def learn(self, inputs: Floats, update: BatchUpdate) -> float:
        """Trains a layer that has a learning rule of its own, and returns the summed loss."""
        raise NotImplementedError

    def reverse(self, outputs: Floats) -> Floats:
        """Reconstructs the input from the output, in a layer that has its own learning rule."""
        raise NotImplementedError

    def code(self, outputs: Floats) -> Floats:
        """Converts the layer's output to the features that another learner gets."""
        return outputs

    @property
    def in_errors(self) -> Floats:
        if self._in_errors is None:
            self._in_errors = aligned_zeros((*self.shape, self.batch))
        return self._in_errors


def count_windows(
    layer: Layer, in_shape: Shape3, size: int, stride: int, pad: int = 0
) -> tuple[int, int]:
    """Returns how many rows and columns of windows fit in the input."""
    if size > min(in_shape[:2]) + 2 * pad:
        raise InputError(
            f"{layer} does not fit its input, which is {in_shape[0]} × {in_shape[1]}; use a "
            "smaller size, fewer layers or larger images"
        )
    rows, columns = ((each + 2 * pad - size) // stride + 1 for each in in_shape[:2])
    return rows, columns


def flat(activity: Floats) -> Floats:
    """Returns a view of the activations with the shape [units, batch]."""
    return activity.reshape(math.prod(activity.shape[:-1]), -1)


def pinned_digest_parts(class_name: str, state: dict[str, object]) -> list[object]:
    """Returns `fingerprint_parts` that digest as a plain object of that class and state would.

    Checkpoints record the digests of loaded models, so those cannot follow a change of names.
    """
    stand_in = type(class_name, (), {})
    return [stand_in, [(stand_in,), state or None, [], []]]
