"""Layers that regularise training, and otherwise pass their input on unchanged."""

from dataclasses import dataclass

import numpy as np

from chares.learners.vision.layers.base import BatchUpdate, Layer, LayerOp
from chares.native import vision
from chares.native.arrays import Floats
from chares.native.vision import Shape3

_NEAREST = 1e-4  # A unit's mean is kept at least this far from 0 and 1.


@dataclass(frozen=True)
class Dropout(Layer):
    """Dropout (Srivastava et al., 2014). In training, a `share` of the values are set to 0, and the
    rest are scaled up to keep the mean."""

    share: float = 0.5

    def create_op(self, in_shape: Shape3, batch: int) -> LayerOp:
        return DropoutOp(self, in_shape, batch)


class DropoutOp(LayerOp):
    layer: Dropout

    def forward(self, inputs: Floats, update: BatchUpdate | None) -> Floats:
        if update is None:
            return inputs
        self._key = update.draw_key()
        vision.dropout(self.out, inputs, self.layer.share, self._key)
        return self.out

    def backward(self, errors: Floats, update: BatchUpdate, propagates: bool) -> Floats:
        vision.dropout(errors, errors, self.layer.share, self._key)
        return errors


@dataclass(frozen=True)
class Sparsity(Layer):
    """The penalty of a sparse autoencoder. It adds to the loss `penalty` times the Kullback-Leibler
    divergence between `sparsity` and each sigmoid's mean over the batch."""

    sparsity: float = 0.05
    penalty: float = 3.0

    def create_op(self, in_shape: Shape3, batch: int) -> LayerOp:
        return SparsityOp(self, in_shape, batch)


class SparsityOp(LayerOp):
    layer: Sparsity

    def forward(self, inputs: Floats, update: BatchUpdate | None) -> Floats:
        if update is not None:
            wanted, penalty = self.layer.sparsity, self.layer.penalty
            means = inputs[..., : update.count].mean(axis=-1, keepdims=True)
            means = means.clip(_NEAREST, 1 - _NEAREST)
            on, off = wanted / means, (1 - wanted) / (1 - means)
            divergence = wanted * np.log(on) + (1 - wanted) * np.log(off)
            update.penalty += penalty * update.count * float(divergence.sum())
            self._slopes = penalty * (off - on)
        return inputs

    def backward(self, errors: Floats, update: BatchUpdate, propagates: bool) -> Floats:
        errors += self._slopes
        return errors
