"""The layered learners of images, as a spec declares them. docs/vision.md is their manual."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from chares import InputError
from chares.learners.vision import growing
from chares.learners.vision.grower import LayeredLearner
from chares.learners.vision.growing import Draft
from chares.learners.vision.image_set import ImageSet
from chares.learners.vision.layered import LayeredModel
from chares.learners.vision.layers.base import Layer
from chares.learners.vision.layers.boltzmann import Machine
from chares.learners.vision.layers.coding import Atoms
from chares.learners.vision.layers.dropout import Dropout
from chares.learners.vision.layers.sparsity import Sparsity
from chares.learners.vision.layers.topography import Topography
from chares.learners.vision.layers.weighted import Choice, Conv, Dense, Softmax


@dataclass(frozen=True)
class RBM(LayeredLearner):
    """A restricted Boltzmann machine, by contrastive divergence over so many `steps`. Its hidden
    units are binary or, with the activation "linear", Gaussian. Among a learner's layers, it is
    pre-trained for its own `epochs`, or else for the spec's."""

    units: int = 500
    activation: str = "sigmoid"
    _: KW_ONLY
    steps: int = 1
    rate: float | None = None
    batch: int = 64
    l1: float = 0.0
    l2: float = 1e-4
    epochs: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.activation not in ("sigmoid", "linear"):
            raise InputError(f"RBM's activation is 'sigmoid' or 'linear', not {self.activation!r}")

    def grow(self, below: LayeredModel, album: ImageSet, random: np.random.Generator) -> Draft:
        visible = growing.activation_under(below, len(below._layers), album)
        model = growing.topped(
            below, [Machine(self.units, self.activation, visible, self.steps)], random
        )
        model._weights[-1]["visible"][0, 0] = growing.resting_biases(below, album, visible)
        usual = 0.005 if "linear" in (visible, self.activation) else 0.3
        return Draft(model, len(below._layers), "own", self.rate or usual)


class Layered(LayeredLearner):
    layers: Sequence[Any]
    kinds: ClassVar[tuple[type, ...]]

    def __post_init__(self) -> None:
        super().__post_init__()
        name = type(self).__name__
        if not isinstance(self.layers, list | tuple):
            raise TypeError(f"{name} takes a list of layers, not {self.layers!r}")
        vars(self)["layers"] = tuple(self.layers)
        for layer in self.layers:
            if not self.takes(layer):
                kinds = ", ".join(each.__name__ for each in self.kinds)
                raise TypeError(
                    f"{name} takes {kinds.replace('Layer', 'Dense(…) and such')}; not {layer!r}"
                )
        if any(isinstance(each, RBM) for each in self.layers[len(self.machines()) :]):
            raise InputError("an RBM learns from the images or another RBM, so those come first")
        for before, layer in zip((None, *self.layers), self.layers, strict=False):
            if isinstance(layer, Sparsity) and getattr(before, "activation", "") != "sigmoid":
                raise InputError("Sparsity follows a layer whose activation is 'sigmoid'")

    def takes(self, layer: object) -> bool:
        return type(layer) in self.kinds

    def machines(self) -> list[RBM]:
        others = (at for at, each in enumerate(self.layers) if not isinstance(each, RBM))
        return list(self.layers[: next(others, None)])

    @property
    def own_layers(self) -> list[Layer]:
        return list(self.layers[len(self.machines()) :])


@dataclass(frozen=True)
class DeepBelief(Layered):
    """RBMs, each trained on the one before, with no fine-tuning."""

    layers: Sequence[RBM]
    kinds = (RBM,)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.layers:
            raise InputError("DeepBelief needs at least one RBM")

    def grow(self, below: LayeredModel, album: ImageSet, random: np.random.Generator) -> Draft:
        raise NotImplementedError("its machines are all that it trains")


@dataclass(frozen=True)
class Network(Layered):
    """A classifier, by back-propagation through its layers and a last `Softmax`."""

    layers: Sequence[Layer | RBM]
    _: KW_ONLY
    rate: float | None = None
    batch: int = 64
    l1: float = 0.0
    l2: float = 0.0
    decorrelate: bool = True
    kinds = RBM, Layer
    classifies = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if any(isinstance(each, Softmax) for each in self.layers[:-1]):
            raise InputError("Softmax() is a network's last layer")

    def takes(self, layer: object) -> bool:
        return isinstance(layer, self.kinds)

    def grow(self, below: LayeredModel, album: ImageSet, random: np.random.Generator) -> Draft:
        assert album.labels is not None
        if not below._layers:
            gain, offset = album.standardising()
            below = dataclasses.replace(below, _gain=gain, _offset=offset)
        hidden = [each for each in self.own_layers if not isinstance(each, Softmax)]
        model = growing.topped(growing.loosened(below), hidden, random)
        top = growing.topped(model, [Choice(len(album.labels.values))], random)
        top = dataclasses.replace(top, labels=album.labels.values, _code=model._code)
        return Draft(top, 0, "labels", self.rate or _usual_rate(model._layers))


def _usual_rate(layers: Sequence[Layer]) -> float:
    """A filter's step adds up over its places, and a sigmoid passes back at most a quarter."""
    if any(isinstance(each, Conv) for each in layers):
        return 0.12
    return 2.0 if {x.activation for x in layers if isinstance(x, Dense)} == {"sigmoid"} else 0.25


@dataclass(frozen=True)
class Autoencoder(Layered):
    """Its layers lead to the code, and their mirror image leads back. RBMs are unfolded."""

    layers: Sequence[Dense | RBM | Dropout | Sparsity]
    _: KW_ONLY
    rate: float | None = None
    batch: int = 64
    l1: float = 0.0
    l2: float = 0.0
    decorrelate: bool = True
    kinds = RBM, Dense, Dropout, Sparsity

    def grow(self, below: LayeredModel, album: ImageSet, random: np.random.Generator) -> Draft:
        encoder = growing.topped(below, self.own_layers, random)
        if not any(encoder._weights):
            raise InputError("Autoencoder needs a Dense layer or an RBM, to give its code")
        usual = 0.03 if below._layers else 0.01
        return Draft(growing.unfolded(encoder, album, random), 0, "inputs", self.rate or usual)


@dataclass(frozen=True)
class SparseAutoencoder(LayeredLearner):
    """One layer of sigmoids, each of which is held near a mean of `sparsity`."""

    units: int = 200
    _: KW_ONLY
    sparsity: float = 0.05
    penalty: float = 3.0
    rate: float = 0.1
    batch: int = 128
    l1: float = 0.0
    l2: float = 1e-3
    stacks = False

    def grow(self, below: LayeredModel, album: ImageSet, random: np.random.Generator) -> Draft:
        layers = [Dense(self.units, "sigmoid"), Sparsity(self.sparsity, self.penalty)]
        encoder = growing.topped(below, layers, random)
        encoder._weights[0]["weights"] *= 0.1  # or their first noise would outlast training
        return Draft(growing.unfolded(encoder, album, random), 0, "inputs", self.rate)


@dataclass(frozen=True)
class SparseCoding(LayeredLearner):
    """So many atoms, a few of which add up to each whitened input. A code takes `steps` to find."""

    units: int = 256
    _: KW_ONLY
    penalty: float = 1.0
    steps: int = 20
    patch: int | None = None
    rate: float = 2.0
    batch: int = 128
    stacks = False

    def grow(self, below: LayeredModel, album: ImageSet, random: np.random.Generator) -> Draft:
        whitened = growing.whitened(below, album, math.ceil(self.units / 2), random)
        model = growing.topped(whitened, [Atoms(self.units, self.penalty, self.steps)], random)
        return Draft(model, 1, "own", self.rate)


@dataclass(frozen=True)
class TopographicICA(LayeredLearner):
    """Filters on a torus of `grid` × `grid`, pooled over squares of `neighbourhood` a side."""

    grid: int = 12
    _: KW_ONLY
    neighbourhood: int = 3
    patch: int | None = 16
    rate: float = 1.0
    batch: int = 256
    stacks = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.neighbourhood >= self.grid:
            raise InputError("TopographicICA's neighbourhood must be smaller than its grid")

    def grow(self, below: LayeredModel, album: ImageSet, random: np.random.Generator) -> Draft:
        whitened = growing.whitened(below, album, self.grid**2, random)
        model = growing.topped(whitened, [Topography(self.grid, self.neighbourhood)], random)
        return Draft(model, 1, "own", self.rate)
