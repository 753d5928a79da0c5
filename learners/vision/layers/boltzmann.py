"""Restricted Boltzmann machines, by contrastive divergence (Hinton, 2002)."""

import math
from dataclasses import dataclass

import numpy as np

from chares import InputError
from chares.learners.vision.layers.base import BatchUpdate, Weights, flat, pinned_digest_parts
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

    @classmethod
    def stored_name(cls) -> str:
        return "Machine"

    def fingerprint_parts(self) -> list[object]:
        return pinned_digest_parts(self.stored_name(), vars(self))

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
    def __init__(self, layer: BoltzmannLayer, in_shape: Shape3, batch: int) -> None:
        super().__init__(layer, in_shape, batch)
        self._layer = layer
        self._reconstruction = aligned_zeros((*in_shape, batch))
        self._drawn = aligned_zeros(self.out.shape)
        self._negative = aligned_zeros(self.out.shape)

    def learn(self, weights: Weights, inputs: Floats, update: BatchUpdate) -> float:
        """Returns the squared error of the last reconstruction, which only hints at the likelihood.
        Visible units pass on their probabilities, which are less noisy than samples."""
        positive = hidden = self.forward(weights, inputs, update)
        for _ in range(self._layer.steps):
            visible = self.reverse(weights, self._draw(hidden, update))
            hidden = self._negative
            self.fields.affine(hidden, weights["weights"], visible, self.activation)
        self.penalise(weights, update)
        self.step(weights, inputs, positive, update, 1)
        self.step(weights, visible, hidden, update, -1)
        loss = vision.squared_error(self.in_errors, visible, inputs, update.count)
        errors = flat(self.in_errors)
        weights["visible"][0, 0, : len(errors)] -= update.rate * errors[:, : update.count].mean(
            axis=1
        )
        return loss

    def reverse(self, weights: Weights, outputs: Floats) -> Floats:
        self.fields.affine_backward(self._reconstruction, weights["weights"], outputs)
        vision.activate(self._reconstruction, weights["visible"], self._layer.visible)
        return self._reconstruction

    def _draw(self, hidden: Floats, update: BatchUpdate) -> Floats:
        if self.activation == "sigmoid":
            vision.bernoulli(self._drawn, hidden, update.draw_key())
        else:
            random = np.random.default_rng(update.draw_key())
            random.standard_normal(dtype=np.float32, out=self._drawn)
            self._drawn += hidden
        return self._drawn
