"""Restricted Boltzmann machines, by contrastive divergence (Hinton, 2002)."""

import math
from dataclasses import dataclass

import numpy as np

from chares import InputError
from chares.learners.vision.layers.base import BatchUpdate, flat
from chares.learners.vision.layers.weighted import Dense, WeightedOp
from chares.native import vision
from chares.native.arrays import Floats, aligned_zeros
from chares.native.vision import Shape3


@dataclass(frozen=True)
class BoltzmannLayer(Dense):
    """An RBM as a layer. On either side, "sigmoid" stands for binary units, and "linear" for
    Gaussian units of variance 1."""

    visible: str = "sigmoid"
    steps: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if not {self.activation, self.visible} <= {"sigmoid", "linear"}:
            raise InputError("an RBM's units are 'sigmoid' or 'linear'")

    def arrays(self, in_shape: Shape3) -> dict[str, Shape3]:
        return super().arrays(in_shape) | {"visible": (1, 1, math.prod(in_shape))}

    def initial_std(self, inputs: int) -> float:
        return 1 / math.sqrt(inputs)

    def create_op(self, in_shape: Shape3, batch: int) -> WeightedOp:
        return BoltzmannOp(self, in_shape, batch)


class BoltzmannOp(WeightedOp):
    layer: BoltzmannLayer

    def __init__(self, layer: BoltzmannLayer, in_shape: Shape3, batch: int) -> None:
        super().__init__(layer, in_shape, batch)
        self._reconstruction = aligned_zeros((*in_shape, batch))
        self._drawn = aligned_zeros(self.out.shape)
        self._negative = aligned_zeros(self.out.shape)

    def learn(self, inputs: Floats, update: BatchUpdate) -> float:
        """Returns the squared error of the last reconstruction, which only hints at the likelihood.
        Visible units pass on their probabilities, which are less noisy than samples."""
        positive = hidden = self.forward(inputs, update)
        for _ in range(self.layer.steps):
            visible = self.reverse(self._draw(hidden, update))
            hidden = self._negative
            self.geometry.affine(hidden, self.weights["weights"], visible, self.activation)
        self.penalise(update)
        self.step(inputs, positive, update, 1)
        self.step(visible, hidden, update, -1)
        loss = vision.squared_error(self.in_errors, visible, inputs, update.count)
        errors = flat(self.in_errors)[:, : update.count].mean(axis=1)
        self.weights["visible"][0, 0, : len(errors)] -= update.rate * errors
        return loss

    def reverse(self, outputs: Floats) -> Floats:
        self.geometry.affine_backward(self._reconstruction, self.weights["weights"], outputs)
        vision.activate(self._reconstruction, self.weights["visible"], self.layer.visible)
        return self._reconstruction

    def _draw(self, hidden: Floats, update: BatchUpdate) -> Floats:
        if self.activation == "sigmoid":
            vision.bernoulli(self._drawn, hidden, update.draw_key())
        else:
            random = np.random.default_rng(update.draw_key())
            random.standard_normal(dtype=np.float32, out=self._drawn)
            self._drawn += hidden
        return self._drawn
