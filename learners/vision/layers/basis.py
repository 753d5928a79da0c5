"""What sparse coding and topographic ICA share: a matrix with a column for each unit."""

import math
from abc import abstractmethod

import numpy as np

from chares.learners.vision.layers.base import Layer, Weights, Work, flat
from chares.native.arrays import Floats
from chares.native.nets import Shape3


class Basis(Layer):
    def arrays(self, given: Shape3) -> dict[str, Shape3]:
        return {"basis": (1, math.prod(given), self.output(given)[2])}

    def first_weights(self, given: Shape3, random: np.random.Generator) -> Weights:
        basis = random.standard_normal(self.arrays(given)["basis"], np.float32)
        self.constrain(basis[0])
        return {"basis": basis}

    @abstractmethod
    def constrain(self, basis: Floats) -> None:
        """In place and exactly, however far off it is."""


class Projecting(Work):
    def basis(self, weights: Weights) -> Floats:
        return weights["basis"][0, :, : self.out.shape[2]]

    def reverse(self, weights: Weights, made: Floats) -> Floats:
        return (self.basis(weights) @ flat(made)).reshape(*self.shape, -1)
