"""Applies a trained image model to pieces of a source, and scores it.

A model that classifies is scored by its labels, and any other by its reconstructions.
"""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from chares import InputError, temporary_directory
from chares.learners.data.blocks import Labels
from chares.learners.data.images import Images
from chares.learners.data.images.reader import ImagePiece
from chares.learners.data.images.shapes import Pixels
from chares.learners.engine.applying import Evaluation, Prediction, Printout
from chares.learners.metrics.classification import Scores, match_spellings, printable
from chares.learners.metrics.scoring import ClassScores, PartialScore, Scoring
from chares.learners.metrics.unlabelled import ReconstructionError
from chares.learners.settings import whole_number
from chares.learners.strategies.chunked_problems import Loss
from chares.learners.vision.image_set import white_level
from chares.learners.vision.model import MOST_SHOWN, ImageModel
from chares.native.arrays import Floats

ImageScores = Scores | ReconstructionError
PartialImageScore = PartialScore | Loss
# This many multiplications take about as long as a linear classifier spends on a byte.
_PRODUCTS_A_BYTE = 1000


def check_labelled(source: Images) -> None:
    if not source.has_labels():
        raise InputError(
            f"{source} has no labels; name their file too, or put the images in a folder a class"
        )


def vote(model: ImageModel, source: Images, pixels: Pixels) -> Floats:
    """Returns class probabilities. The source's votes and jitter, if it has any, are used."""
    votes = source.votes if source.votes > 1 else None
    return model.vote(pixels, votes, source.jitter or model.preprocessing.jitter)


def score(
    model: ImageModel, source: Images, pixels: Pixels, truth: Labels | None, scoring: Scoring
) -> PartialImageScore:
    if not (model.labels and truth):
        errors = model.reconstruct_pixels(pixels) - pixels / white_level(pixels)
        return Loss(float(np.square(errors).sum()), len(pixels))
    probabilities = vote(model, source, pixels)
    answers = Labels(model.labels, probabilities.argmax(axis=1).astype(np.int32))
    given = ClassScores(model.labels, probabilities) if scoring.ranks else None
    part = scoring.partial_score(match_spellings(truth, model.labels), answers, None, given)
    if scoring.custom and scoring.custom.needs != "answers":
        return dataclasses.replace(part, scored=ClassScores(model.labels, probabilities))
    return part


def total(parts: Sequence[PartialImageScore], scoring: Scoring) -> ImageScores:
    if losses := [each for each in parts if isinstance(each, Loss)]:
        loss = sum(losses, Loss())
        return ReconstructionError(loss.count, loss.mean)
    scores = scoring.combine([each for each in parts if not isinstance(each, Loss)])
    assert isinstance(scores, Scores)
    return scores


def first_images(model: ImageModel, source: Images) -> Pixels:
    """Returns the pixels of as many images as a picture shows."""
    source, parts = _as_read_by(model, source.for_prediction()), []
    with temporary_directory() as spool:
        for piece in source.split(spool):
            parts.append(source.load(piece).pixels)
            if sum(map(len, parts)) >= MOST_SHOWN:
                break
    return np.concatenate(parts)[:MOST_SHOWN]


def _as_read_by(model: ImageModel, source: Images) -> Images:
    return source.shaped(model.shape).scaled(model.preprocessing.reading_scale)


def _effort(model: ImageModel) -> float:
    return max(model.multiplications() / np.prod(model.shape).item() / _PRODUCTS_A_BYTE, 1.0)


class ImageEvaluation(Evaluation[ImagePiece, PartialImageScore]):
    def __init__(
        self, model: ImageModel, source: Images, scoring: Scoring, shows_confusion: bool = False
    ) -> None:
        self._model, self._scoring, self._shows_confusion = model, scoring, shows_confusion
        self._source = _as_read_by(model, source if model.labels else source.for_prediction())
        self.inputs, self.effort = [source], _effort(model)

    def pieces(self, spool: Path) -> list[ImagePiece]:
        if self._model.labels:
            check_labelled(self._source)
        return self._source.split(spool)

    def apply(self, piece: ImagePiece) -> PartialImageScore:
        images = self._source.load(piece)
        truth = Labels.of(images.labels) if images.labels else None
        return score(self._model, self._source, images.pixels, truth, self._scoring)

    def summarise(self, scores: list[PartialImageScore]) -> Printout:
        whole = total(scores, self._scoring)
        texts = [str(whole)]
        if self._shows_confusion and isinstance(whole, Scores):
            texts.append(whole.confusion_table())
        return dataclasses.asdict(whole), "\n\n".join(texts)


class ImagePrediction(Prediction[ImagePiece]):
    def __init__(
        self,
        model: ImageModel,
        source: Images,
        as_json: bool,
        shows_names: bool,
        top: int | None = None,
    ) -> None:
        self._top = None if top is None else whole_number("--top", top, 1, 2**63 - 1)
        self._model, self._as_json, self._shows_names = model, as_json, shows_names
        self._source = _as_read_by(model, source.for_prediction())
        self.inputs, self.effort = [source], _effort(model)

    def pieces(self, spool: Path) -> list[ImagePiece]:
        return self._source.split(spool)

    def apply(self, piece: ImagePiece) -> str:
        images, labels, lines = self._source.load(piece), self._model.labels, []
        for at, probabilities in enumerate(vote(self._model, self._source, images.pixels)):
            name = images.names[at] if images.names else None
            order = np.argsort(-probabilities, kind="stable")[: self._top or 1]
            best = [labels[each] for each in order]
            if self._as_json:
                table = dict(zip(labels, probabilities.tolist(), strict=True))
                table = {each: table[each] for each in best} if self._top else table
                label = best if self._top else best[0]
                named = {"name": name} if name else {}
                lines.append(json.dumps({**named, "label": label, "probabilities": table}))
            else:
                shown = " ".join(map(str, best))
                cells = [name, shown] if name and self._shows_names else [shown]
                lines.append("\t".join(map(printable, cells)))
        return "".join(f"{line}\n" for line in lines)
