"""What every layer offers. Activity is an array of [height, width, channels, batch]."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import xxhash

from chares import InputError
from chares.learners.grids import GridAware
from chares.learners.settings import check_numbers
from chares.native.arrays import Floats, aligned_zeros
from chares.native.nets import ACTIVATIONS, Shape3

Weights = dict[str, Floats]  # of one layer, by name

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


class Settings(GridAware):
    """A subclass is a frozen dataclass, whose fields are checked by their names."""

    def __post_init__(self) -> None:
        check_numbers(self, _WHOLE, _REAL)
        if (activation := getattr(self, "activation", "linear")) not in list(ACTIVATIONS):
            kind, names = type(self).__name__, ", ".join(ACTIVATIONS)
            raise InputError(f"{kind}'s activation is one of {names}; not {activation!r}")


@dataclass
class Turn:
    """One batch of training."""

    count: int  # of its images that are real
    rate: float  # for the gradient of their mean loss
    key: int
    l1: float = 0.0
    l2: float = 0.0
    decorrelates: bool = False  # the inputs of dense layers
    penalty: float = 0.0  # that layers add to the images' summed loss

    def draw_key(self) -> int:
        self.key = xxhash.xxh3_64_intdigest(self.key.to_bytes(8))
        return self.key


class Layer(Settings, ABC):
    def output(self, given: Shape3) -> Shape3:
        return given

    def arrays(self, given: Shape3) -> dict[str, Shape3]:
        """The shapes of its weights."""
        return {}

    def first_weights(self, given: Shape3, random: np.random.Generator) -> Weights:
        return {name: np.zeros(shape, np.float32) for name, shape in self.arrays(given).items()}

    @abstractmethod
    def work(self, given: Shape3, batch: int) -> "Work": ...


class Work(ABC):
    """A layer with room for a batch. What it returns is valid until it is next called.

    Its weights have their last axes padded, to `pitch_for` their lengths.
    """

    def __init__(self, layer: Layer, given: Shape3, batch: int) -> None:
        self.shape, self.batch = given, batch
        self.out = aligned_zeros((*layer.output(given), batch))
        self._in_errors: Floats | None = None

    @abstractmethod
    def forward(self, weights: Weights, given: Floats, turn: Turn | None) -> Floats:
        """There is a `turn` only in training."""

    def backward(self, weights: Weights, errors: Floats, turn: Turn, passes_on: bool) -> Floats:
        """Takes a step down the gradient. If it `passes_on`, it returns its input's errors."""
        raise NotImplementedError

    def learn(self, weights: Weights, given: Floats, turn: Turn) -> float:
        """Of a layer that learns by a rule of its own. Returns the images' summed loss."""
        raise NotImplementedError

    def reverse(self, weights: Weights, made: Floats) -> Floats:
        """Of such a layer: the input that its output stands for."""
        raise NotImplementedError

    def code(self, made: Floats) -> Floats:
        """Its output, as features for another learner."""
        return made

    @property
    def in_errors(self) -> Floats:
        if self._in_errors is None:
            self._in_errors = aligned_zeros((*self.shape, self.batch))
        return self._in_errors


def places(layer: Layer, given: Shape3, size: int, stride: int, pad: int = 0) -> tuple[int, int]:
    """The rows and columns of windows that fit."""
    if size > min(given[:2]) + 2 * pad:
        raise InputError(
            f"{layer} does not fit its input, which is {given[0]} × {given[1]}; use a smaller "
            "size, fewer layers or larger images"
        )
    rows, columns = ((each + 2 * pad - size) // stride + 1 for each in given[:2])
    return rows, columns


def flat(activity: Floats) -> Floats:
    """As [units, batch]."""
    return activity.reshape(math.prod(activity.shape[:-1]), -1)
