"""Restricted Boltzmann machines, by contrastive divergence (Hinton, 2002)."""

import math
from dataclasses import dataclass

import numpy as np

from chares import InputError
from chares.learners.vision.layers.base import Turn, Weights, flat
from chares.learners.vision.layers.weighted import Dense, Weighing
from chares.native import nets
from chares.native.arrays import Floats, aligned_zeros
from chares.native.nets import Shape3


@dataclass(frozen=True)
class Machine(Dense):
    """On either side, a sigmoid stands for binary units, and "linear" for Gaussian ones of
    variance 1."""

    visible: str = "sigmoid"
    steps: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if not {self.activation, self.visible} <= {"sigmoid", "linear"}:
            raise InputError("an RBM's units are 'sigmoid' or 'linear'")

    def arrays(self, given: Shape3) -> dict[str, Shape3]:
        return super().arrays(given) | {"visible": (1, 1, math.prod(given))}

    def spread(self, inputs: int) -> float:
        return 1 / math.sqrt(inputs)

    def work(self, given: Shape3, batch: int) -> Weighing:
        return Sampling(self, given, batch)


class Sampling(Weighing):
    def __init__(self, layer: Machine, given: Shape3, batch: int) -> None:
        super().__init__(layer, given, batch)
        self._layer = layer
        self._dream = aligned_zeros((*given, batch))
        self._drawn, self._dreamt = (aligned_zeros(self.out.shape) for _ in range(2))

    def learn(self, weights: Weights, given: Floats, turn: Turn) -> float:
        """The loss is the squared error of the last reconstruction, which only hints at the
        likelihood. Visible units pass on their chances, which are less noisy than draws."""
        seen = hidden = self.forward(weights, given, turn)
        for _ in range(self._layer.steps):
            dream, hidden = self.reverse(weights, self._draw(hidden, turn)), self._dreamt
            self.fields.weigh(hidden, weights["weights"], dream, self.activation)
        self.penalise(weights, turn)
        self.step(weights, given, seen, turn, 1)
        self.step(weights, dream, hidden, turn, -1)
        loss, errors = nets.compare(self.in_errors, dream, given, turn.count), flat(self.in_errors)
        weights["visible"][0, 0, : len(errors)] -= turn.rate * errors[:, : turn.count].mean(axis=1)
        return loss

    def reverse(self, weights: Weights, made: Floats) -> Floats:
        self.fields.weigh_back(self._dream, weights["weights"], made)
        nets.activate(self._dream, weights["visible"], self._layer.visible)
        return self._dream

    def _draw(self, hidden: Floats, turn: Turn) -> Floats:
        if self.activation == "sigmoid":
            nets.draw_bits(self._drawn, hidden, turn.draw_key())
        else:
            np.random.default_rng(turn.draw_key()).standard_normal(
                dtype=np.float32, out=self._drawn
            )
            self._drawn += hidden
        return self._drawn
