"""The ways in which one stage's model becomes the start of the next."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from chares import InputError
from chares.learners.data.images import Jitter
from chares.learners.vision import views
from chares.learners.vision.circuit import Circuit, Design
from chares.learners.vision.image_set import ImageSet
from chares.learners.vision.layered import LayeredModel
from chares.learners.vision.layers.base import Layer, Weights, flat
from chares.learners.vision.layers.basis import Basis
from chares.learners.vision.layers.boltzmann import Machine
from chares.learners.vision.layers.weighted import Dense, Output
from chares.learners.vision.layers.whitening import Whiten, whitening
from chares.native.arrays import Floats, aligned_zeros
from chares.native.nets import Gallery

# What the last layer's output is compared with; or its "own" rule, which trains that layer alone.
Goal = Literal["labels", "inputs", "own"]
_SAMPLE, _LEAST_MEAN = 1024, 0.01
_WHITENING_BATCH, _WHITENING_BATCHES, _MOST_WHITENED = 2048, 32, 4096


@dataclass(frozen=True)
class Draft:
    model: LayeredModel
    frozen: int  # so many of its first layers stay as they are
    goal: Goal
    rate: float


def blank(album: ImageSet, patch: int | None) -> LayeredModel:
    if patch and patch > min(album.shape[:2]):
        height, width, _ = album.shape
        raise InputError(f"patch={patch} does not fit images of {height} × {width}")
    gain, offset = (1.0, 0.0) if album.is_bounded else album.standardising()
    return LayeredModel(album.shape, _patch=patch, _gain=gain, _offset=offset)


def topped(
    below: LayeredModel, layers: Sequence[Layer], random: np.random.Generator
) -> LayeredModel:
    """With more layers, the last of which gives its code."""
    design = Design(below._design.shapes[-1], tuple(layers))
    design.check_size(1)
    pairs = zip(layers, design.shapes, strict=False)
    return _extended(below, layers, [layer.first_weights(shape, random) for layer, shape in pairs])


def loosened(model: LayeredModel) -> LayeredModel:
    """With its machines as plain layers."""
    layers = [Dense(x.units, x.activation) if isinstance(x, Machine) else x for x in model._layers]
    weights = [{x: y for x, y in each.items() if x != "visible"} for each in model._weights]
    return dataclasses.replace(model, _layers=tuple(layers), _weights=tuple(weights))


def unfolded(encoder: LayeredModel, album: ImageSet, random: np.random.Generator) -> LayeredModel:
    """With a decoder, in which each machine starts as its own transpose."""
    model, shapes = loosened(encoder), encoder._design.shapes
    weighted = [at for at, each in enumerate(encoder._weights) if each]
    for at in reversed(weighted):
        kind, own = Output if at == weighted[0] else Dense, encoder._weights[at]
        mirror = kind(math.prod(shapes[at]), activation_under(encoder, at, album))
        if "visible" in own:
            turned = np.vstack([own["weights"][0, :-1].T, own["visible"][0]])
            model = _extended(model, [mirror], [{"weights": turned[None]}])
        else:
            model = topped(model, [mirror], random)
            if kind is Output:
                bare = dataclasses.replace(encoder, _layers=(), _weights=(), _code=0)
                model._weights[-1]["weights"][0, -1] = resting_biases(
                    bare, album, mirror.activation
                )
    return dataclasses.replace(model, _code=encoder._code)


def resting_biases(below: LayeredModel, album: ImageSet, activation: str) -> Floats:
    """Those with which idle units give the mean of its output, so that no weight has to."""
    sample, size = (
        album.pixels[:: len(album.pixels) // _SAMPLE + 1],
        math.prod(below._design.shapes[-1]),
    )
    means: Floats = below._apply(sample, Circuit.forward, size).mean(axis=0)
    if activation != "sigmoid":
        return means
    means = means.clip(_LEAST_MEAN, 1 - _LEAST_MEAN)
    logits: Floats = np.log(means / (1 - means))
    return logits


def activation_under(model: LayeredModel, at: int, album: ImageSet) -> str:
    """The one that can give what that layer takes."""
    below = [each.activation for each in model._layers[:at] if isinstance(each, Dense)]
    is_bounded = album.is_bounded and (model._gain, model._offset) == (1, 0)
    return below[-1] if below else "sigmoid" if is_bounded else "linear"


def whitened(
    below: LayeredModel, album: ImageSet, most: int, random: np.random.Generator
) -> LayeredModel:
    """With at most so many principal components of a sample of its inputs."""
    shape = below._design.shape
    if (size := math.prod(shape)) > _MOST_WHITENED:
        raise InputError(
            f"whitening takes at most {_MOST_WHITENED:,} values, and not {size:,}; pass a smaller "
            "patch=, or size= to read.images"
        )
    gallery = Gallery(album.pixels, below._gain, below._offset)
    shown, count = aligned_zeros((*shape, _WHITENING_BATCH)), _WHITENING_BATCH * _WHITENING_BATCHES
    means, products = np.zeros(size), np.zeros((size, size))
    for chosen in np.arange(count).reshape(-1, _WHITENING_BATCH) * len(album.pixels) // count:
        looks = views.jittered(Jitter(), album.shape, len(chosen), random, below._patch)
        gallery.present(shown, chosen, looks)
        inputs = flat(shown).astype(float)
        means += inputs.sum(axis=1) / count
        products += inputs @ inputs.T / count
    units, weights = whitening(means, products, most)
    if not units:
        raise InputError(
            "the images differ in nothing but brightness, so there is nothing to learn"
        )
    return _extended(below, [Whiten(units)], [weights])


def trained(first: LayeredModel, frozen: int, table: Floats) -> LayeredModel:
    """With the table's weights. Adding up pushes keeps a basis only near its constraint."""
    design = first._design.part(frozen)
    weights = [{x: y.copy() for x, y in each.items()} for each in design.unpack(table)]
    if isinstance(top := design.layers[-1], Basis):
        top.constrain(weights[-1]["basis"][0])
    return dataclasses.replace(first, _weights=(*first._weights[:frozen], *weights))


def _extended(below: LayeredModel, layers: Sequence[Layer], weights: list[Weights]) -> LayeredModel:
    whole = *below._layers, *layers
    return dataclasses.replace(
        below, _layers=whole, _weights=(*below._weights, *weights), _code=len(whole)
    )
