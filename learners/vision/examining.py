"""Applies a finished image model to a source, a piece at a time, in this process."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chares.learners.data.blocks import Label, Labels
from chares.learners.data.images import Images, Pictures
from chares.learners.data.source import own_spool
from chares.learners.vision import scoring
from chares.learners.vision.model import MOST_SHOWN, ImageModel
from chares.learners.vision.scoring import Marks


def pictures_for(model: ImageModel, source: Images) -> Iterator[Pictures]:
    source = source.shaped(model.shape).scaled(model._reading_scale)
    with own_spool() as spool:
        yield from map(source.load, source.split(spool))


def first_images(model: ImageModel, source: Images) -> NDArray[Any]:
    """Returns the pixels of as many images as a picture shows."""
    parts = []
    for each in pictures_for(model, source.for_prediction()):
        parts.append(each.pixels)
        if sum(map(len, parts)) >= MOST_SHOWN:
            break
    return np.concatenate(parts)[:MOST_SHOWN]


def score(model: ImageModel, source: Images) -> Marks:
    if model.labels:
        scoring.check_labelled(source)
    else:
        source = source.for_prediction()
    parts = [
        scoring.mark(model, source, each.pixels, Labels.of(each.labels) if each.labels else None)
        for each in pictures_for(model, source)
    ]
    return scoring.total(parts)


def answers(
    model: ImageModel, source: Images
) -> Iterator[tuple[str | None, Label, dict[Label, float]]]:
    """For each image: its file's name if it has one, its label, and each label's probability."""
    for each in pictures_for(model, source.for_prediction()):
        for at, chances in enumerate(scoring.vote(model, source, each.pixels)):
            table = dict(zip(model.labels, chances.tolist(), strict=True))
            yield each.names[at] if each.names else None, model.labels[chances.argmax()], table
