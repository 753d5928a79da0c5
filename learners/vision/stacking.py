"""Builds each stage's initial model, by stacking new layers on the model of the stage before."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from chares import InputError
from chares.learners.data.images import Jitter
from chares.learners.vision import views
from chares.learners.vision.architecture import Architecture, NetworkRunner
from chares.learners.vision.image_set import ImageSet
from chares.learners.vision.layered import LayeredModel
from chares.learners.vision.layers.base import Layer, Weights, flat
from chares.learners.vision.layers.basis import Basis, Whiten, whitening
from chares.learners.vision.layers.boltzmann import BoltzmannLayer
from chares.learners.vision.layers.weighted import Dense, Output
from chares.learners.vision.model import Preprocessing
from chares.native.arrays import Floats, aligned_zeros

# The last layer's output is compared with the labels or with the inputs. With "own", that layer
# alone is trained, by a rule of its own.
Goal = Literal["labels", "inputs", "own"]
_SAMPLE, _LEAST_MEAN = 1024, 0.01
_WHITENING_BATCH, _WHITENING_BATCHES, _MOST_WHITENED = 2048, 32, 4096


@dataclass(frozen=True)
class TrainingPlan:
    model: LayeredModel
    frozen: int  # This many of the first layers are not trained.
    goal: Goal
    rate: float


def empty_model(images: ImageSet, patch: int | None) -> LayeredModel:
    if patch and patch > min(images.shape[:2]):
        height, width, _ = images.shape
        raise InputError(f"patch={patch} does not fit images of {height} × {width}")
    gain, offset = (1.0, 0.0) if images.is_bounded else images.standardising()
    return LayeredModel(images.shape, preprocessing=Preprocessing(gain, offset), patch=patch)


def with_layers(
    below: LayeredModel, layers: Sequence[Layer], random: np.random.Generator
) -> LayeredModel:
    """Adds layers with random weights. The last of them gives the model's features."""
    architecture = Architecture(below.architecture.shapes[-1], tuple(layers))
    architecture.check_size(1)
    pairs = zip(layers, architecture.shapes, strict=False)
    weights = [layer.initial_weights(shape, random) for layer, shape in pairs]
    return _extended(below, layers, weights)


def with_dense_rbms(model: LayeredModel) -> LayeredModel:
    """Replaces each RBM by a dense layer with the same weights, for fine-tuning."""
    layers = [
        Dense(x.units, x.activation) if isinstance(x, BoltzmannLayer) else x for x in model.layers
    ]
    weights = [{x: y for x, y in each.items() if x != "visible"} for each in model.weights]
    return dataclasses.replace(model, layers=tuple(layers), weights=tuple(weights))


def with_decoder(
    encoder: LayeredModel, images: ImageSet, random: np.random.Generator
) -> LayeredModel:
    """Adds a decoder that mirrors the encoder. The mirror of an RBM starts as its transpose."""
    model, shapes = with_dense_rbms(encoder), encoder.architecture.shapes
    weighted = [at for at, each in enumerate(encoder.weights) if each]
    for at in reversed(weighted):
        kind = Output if at == weighted[0] else Dense
        own = encoder.weights[at]
        mirror = kind(math.prod(shapes[at]), activation_under(encoder, at, images))
        if "visible" in own:
            transposed = np.vstack([own["weights"][0, :-1].T, own["visible"][0]])
            model = _extended(model, [mirror], [{"weights": transposed[None]}])
        else:
            model = with_layers(model, [mirror], random)
            if kind is Output:
                bare = dataclasses.replace(encoder, layers=(), weights=(), code_depth=0)
                biases = mean_biases(bare, images, mirror.activation)
                model.weights[-1]["weights"][0, -1] = biases
    return dataclasses.replace(model, code_depth=encoder.code_depth)


def mean_biases(below: LayeredModel, images: ImageSet, activation: str) -> Floats:
    """Returns the biases with which a layer gives the mean of `below`'s output on zero input."""
    sample = images.pixels[:: len(images.pixels) // _SAMPLE + 1]
    size = math.prod(below.architecture.shapes[-1])
    means: Floats = below.apply(sample, NetworkRunner.forward, size).mean(axis=0)
    if activation != "sigmoid":
        return means
    means = means.clip(_LEAST_MEAN, 1 - _LEAST_MEAN)
    logits: Floats = np.log(means / (1 - means))
    return logits


def activation_under(model: LayeredModel, at: int, images: ImageSet) -> str:
    """Returns the activation whose range fits the input of the layer numbered `at`."""
    if below := [each.activation for each in model.layers[:at] if isinstance(each, Dense)]:
        return below[-1]
    is_unscaled = model.preprocessing.gain == 1 and model.preprocessing.offset == 0
    return "sigmoid" if images.is_bounded and is_unscaled else "linear"


def with_whitening(
    below: LayeredModel, images: ImageSet, most: int, random: np.random.Generator
) -> LayeredModel:
    """Adds a layer that gives at most `most` principal components, fitted on a sample."""
    shape = below.architecture.shape
    if (size := math.prod(shape)) > _MOST_WHITENED:
        raise InputError(
            f"whitening takes at most {_MOST_WHITENED:,} values, and not {size:,}; pass a smaller "
            "patch=, or size= to read.images"
        )
    gallery = below.preprocessing.gallery(images.pixels)
    shown = aligned_zeros((*shape, _WHITENING_BATCH))
    count = _WHITENING_BATCH * _WHITENING_BATCHES
    means, products = np.zeros(size), np.zeros((size, size))
    for chosen in np.arange(count).reshape(-1, _WHITENING_BATCH) * len(images.pixels) // count:
        transforms = views.jittered(Jitter(), images.shape, len(chosen), random, below.patch)
        gallery.load_batch(shown, chosen, transforms)
        inputs = flat(shown).astype(float)
        means += inputs.sum(axis=1) / count
        products += inputs @ inputs.T / count
    units, weights = whitening(means, products, most)
    if not units:
        raise InputError(
            "the images differ in nothing but brightness, so there is nothing to learn"
        )
    return _extended(below, [Whiten(units)], [weights])


def with_table(initial: LayeredModel, frozen: int, table: Floats) -> LayeredModel:
    """Returns the model with the trained weights. A basis is constrained once more, since adding
    up the replicas' updates keeps it only near its constraint."""
    architecture = initial.architecture.part(frozen)
    weights = [{x: y.copy() for x, y in each.items()} for each in architecture.unpack(table)]
    if isinstance(top := architecture.layers[-1], Basis):
        top.constrain(weights[-1]["basis"][0])
    return dataclasses.replace(initial, weights=(*initial.weights[:frozen], *weights))


def _extended(below: LayeredModel, layers: Sequence[Layer], weights: list[Weights]) -> LayeredModel:
    whole = *below.layers, *layers
    return dataclasses.replace(
        below, layers=whole, weights=(*below.weights, *weights), code_depth=len(whole)
    )
