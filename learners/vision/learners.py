"""The learners of networks, RBMs, autoencoders and bases. docs/vision.md is their manual."""

import dataclasses
import itertools
import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

from chares import InputError
from chares.learners.strategies.chunked_problems import DownpourDefaults
from chares.learners.vision import stacking
from chares.learners.vision.architecture import Architecture
from chares.learners.vision.layered import LayeredModel
from chares.learners.vision.layers.base import CheckedSettings, Layer
from chares.learners.vision.layers.basis import Atoms, Topography
from chares.learners.vision.layers.boltzmann import BoltzmannLayer
from chares.learners.vision.layers.regularisers import Dropout, Sparsity
from chares.learners.vision.layers.weighted import Conv, Dense, Softmax, SoftmaxOutput
from chares.learners.vision.learner import ImageLearner, StageSetup
from chares.learners.vision.model import Preprocessing
from chares.learners.vision.problem import NetworkProblem
from chares.learners.vision.stacking import TrainingPlan

# An exchange of weights costs about this many multiplications for each weight, plus an overhead.
# Replicas push seldom enough to keep it to this share of their work.
_EXCHANGE_PRODUCTS, _EXCHANGE_OVERHEAD, _EXCHANGE_SHARE, _LONGEST_INTERVAL = 250, 2e7, 0.1, 16
_ADAGRAD_RATE = 0.01


class LayeredLearner(ImageLearner, CheckedSettings):
    """A learner that adds its own layers to the model below it, and says how to train them."""

    batch: int

    @abstractmethod
    def build(self, below: LayeredModel, setup: StageSetup) -> TrainingPlan: ...

    def begin_stage(self, setup: StageSetup) -> tuple[LayeredModel, NetworkProblem]:
        images = setup.images
        below = setup.below or stacking.empty_model(images, getattr(self, "patch", None))
        plan = self.build(below, setup)
        plan.model.architecture.check_size(self.batch)
        trainable, patch = plan.model.architecture.part(plan.frozen), below.patch
        patches = math.prod(size // patch for size in images.shape[:2]) if patch else 1
        return plan.model, NetworkProblem(
            **setup.problem_fields(),
            frozen=plan.frozen,
            goal=plan.goal,
            shape=trainable.table_shape,
            examples=len(images.pixels) * patches,
            batch=self.batch,
            rate=plan.rate,
            l1=getattr(self, "l1", 0.0),
            l2=getattr(self, "l2", 0.0),
            decorrelates=getattr(self, "decorrelate", False),
            defaults=self._downpour_defaults(trainable),
        )

    def _downpour_defaults(self, trainable: Architecture) -> DownpourDefaults:
        exchange = _EXCHANGE_PRODUCTS * trainable.weights + _EXCHANGE_OVERHEAD
        interval = math.ceil(exchange / _EXCHANGE_SHARE / (3 * trainable.products * self.batch))
        return DownpourDefaults(min(interval, _LONGEST_INTERVAL), _ADAGRAD_RATE, is_reported=True)


@dataclass(frozen=True)
class RBM(LayeredLearner):
    """A restricted Boltzmann machine, trained by contrastive divergence with `steps` Gibbs steps.

    Its hidden units are binary or, with the activation "linear", Gaussian. Among another learner's
    layers, it is pre-trained for its own `epochs`, or else for the spec's.
    """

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

    def build(self, below: LayeredModel, setup: StageSetup) -> TrainingPlan:
        visible = stacking.activation_under(below, len(below.layers), setup.images)
        layer = BoltzmannLayer(self.units, self.activation, visible, self.steps)
        model = stacking.with_layers(below, [layer], setup.random)
        model.weights[-1]["visible"][0, 0] = stacking.mean_biases(below, setup.images, visible)
        usual = 0.005 if "linear" in (visible, self.activation) else 0.3
        return TrainingPlan(model, len(below.layers), "own", self.rate or usual)


class LayerListLearner(LayeredLearner):
    """The base of learners that are declared as a list of layers."""

    layers: Sequence[Layer | RBM]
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
        if not all(isinstance(each, RBM) for each in self.layers[: len(self.rbms())]):
            raise InputError("an RBM learns from the images or another RBM, so those come first")
        for before, layer in itertools.pairwise([None, *self.layers]):
            if isinstance(layer, Sparsity) and getattr(before, "activation", "") != "sigmoid":
                raise InputError("Sparsity follows a layer whose activation is 'sigmoid'")

    def takes(self, layer: object) -> bool:
        return type(layer) in self.kinds

    def rbms(self) -> list[RBM]:
        return [each for each in self.layers if isinstance(each, RBM)]

    @property
    def own_layers(self) -> list[Layer]:
        return [each for each in self.layers if isinstance(each, Layer)]


@dataclass(frozen=True)
class DeepBelief(LayerListLearner):
    """A deep belief network: each RBM is trained on the one before, with no fine-tuning."""

    layers: Sequence[RBM]
    kinds = (RBM,)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.layers:
            raise InputError("DeepBelief needs at least one RBM")

    def build(self, below: LayeredModel, setup: StageSetup) -> TrainingPlan:
        raise NotImplementedError("its RBMs are all that it trains")


@dataclass(frozen=True)
class Network(LayerListLearner):
    """A classifier that is trained by back-propagation. Its last layer is a `Softmax`."""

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

    def build(self, below: LayeredModel, setup: StageSetup) -> TrainingPlan:
        labels = setup.images.labels
        assert labels is not None
        if not below.layers:
            below = dataclasses.replace(
                below, preprocessing=Preprocessing(*setup.images.standardising())
            )
        hidden = [each for each in self.own_layers if not isinstance(each, Softmax)]
        model = stacking.with_layers(stacking.with_dense_rbms(below), hidden, setup.random)
        top = stacking.with_layers(model, [SoftmaxOutput(len(labels.values))], setup.random)
        top = dataclasses.replace(top, labels=labels.values, code_depth=model.code_depth)
        return TrainingPlan(top, 0, "labels", self.rate or _usual_rate(model.layers))


def _usual_rate(layers: Sequence[Layer]) -> float:
    """Returns the default learning rate. It is lower for convolutions, whose gradients add up over
    their positions, and higher for sigmoids, whose derivative is at most a quarter."""
    if any(isinstance(each, Conv) for each in layers):
        return 0.12
    return 2.0 if {x.activation for x in layers if isinstance(x, Dense)} == {"sigmoid"} else 0.25


@dataclass(frozen=True)
class Autoencoder(LayerListLearner):
    """An autoencoder. Its layers are the encoder, and their mirror image is the decoder."""

    layers: Sequence[Dense | RBM | Dropout | Sparsity]
    _: KW_ONLY
    rate: float | None = None
    batch: int = 64
    l1: float = 0.0
    l2: float = 0.0
    decorrelate: bool = True
    kinds = RBM, Dense, Dropout, Sparsity

    def build(self, below: LayeredModel, setup: StageSetup) -> TrainingPlan:
        encoder = stacking.with_layers(below, self.own_layers, setup.random)
        if not any(encoder.weights):
            raise InputError("Autoencoder needs a Dense layer or an RBM, to give its code")
        usual = 0.03 if below.layers else 0.01
        model = stacking.with_decoder(encoder, setup.images, setup.random)
        return TrainingPlan(model, 0, "inputs", self.rate or usual)


@dataclass(frozen=True)
class SparseAutoencoder(LayeredLearner):
    """An autoencoder with one layer of sigmoids, each held near a mean activation of `sparsity`."""

    units: int = 200
    _: KW_ONLY
    sparsity: float = 0.05
    penalty: float = 3.0
    rate: float = 0.1
    batch: int = 128
    l1: float = 0.0
    l2: float = 1e-3
    stacks = False

    def build(self, below: LayeredModel, setup: StageSetup) -> TrainingPlan:
        layers = [Dense(self.units, "sigmoid"), Sparsity(self.sparsity, self.penalty)]
        encoder = stacking.with_layers(below, layers, setup.random)
        encoder.weights[0]["weights"] *= 0.1  # Larger initial noise would outlast training.
        model = stacking.with_decoder(encoder, setup.images, setup.random)
        return TrainingPlan(model, 0, "inputs", self.rate)


@dataclass(frozen=True)
class SparseCoding(LayeredLearner):
    """Learns `units` atoms, a few of which add up to each whitened input."""

    units: int = 256
    _: KW_ONLY
    penalty: float = 1.0
    steps: int = 20  # Finding a code takes this many iterations.
    patch: int | None = None
    rate: float = 2.0
    batch: int = 128
    stacks = False

    def build(self, below: LayeredModel, setup: StageSetup) -> TrainingPlan:
        whitened = stacking.with_whitening(
            below, setup.images, math.ceil(self.units / 2), setup.random
        )
        layer = Atoms(self.units, self.penalty, self.steps)
        return TrainingPlan(
            stacking.with_layers(whitened, [layer], setup.random), 1, "own", self.rate
        )


@dataclass(frozen=True)
class TopographicICA(LayeredLearner):
    """Learns filters on a `grid` × `grid` torus, pooled over squares of side `neighbourhood`."""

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

    def build(self, below: LayeredModel, setup: StageSetup) -> TrainingPlan:
        whitened = stacking.with_whitening(below, setup.images, self.grid**2, setup.random)
        layer = Topography(self.grid, self.neighbourhood)
        return TrainingPlan(
            stacking.with_layers(whitened, [layer], setup.random), 1, "own", self.rate
        )
