"""What a trained classifier makes of pieces of its test data, read straight from the source."""

import bisect
from dataclasses import dataclass
from typing import Any

import numpy as np

from chares.learners.classifier import assembling
from chares.learners.classifier.predictor import Predictor
from chares.learners.data.blocks import Labels
from chares.learners.data.sentences import NoColumnError, Sentences, SentenceSource
from chares.learners.data.source import Source
from chares.learners.features.feature import Column, Feature, FeatureError
from chares.learners.features.label_sets import as_set
from chares.learners.linear.scorer import Scorer
from chares.learners.metrics.scoring import PartialScore
from chares.native.arrays import Floats, offsets_of


@dataclass(frozen=True)
class Answered:
    answers: list[Any]  # one an example or a sentence
    scores: Floats | None  # before any constraint; a tagger has none


def answer(predictor: Predictor, pieces: list[Any]) -> Answered:
    source = _source(predictor)
    if isinstance(source, SentenceSource):
        return Answered([x for y in pieces for x in _tags(predictor, source.sentences(y))], None)
    assert isinstance(predictor.model, Scorer)
    blocks = (predictor.featuriser.of_piece(source, piece, None) for piece in pieces)
    scores = np.concatenate([predictor.block_scores(block) for block in blocks])
    if not predictor.recipe.constraints:
        return Answered(predictor.model.answers(scores), scores)
    found = [list(source.examples(piece)) for piece in pieces]
    firsts = offsets_of(list(map(len, found))).tolist()

    def place(at: int) -> str:
        number = bisect.bisect(firsts, at) - 1
        return source.place(pieces[number], found[number][at - firsts[number]][0])

    return Answered(predictor.answers([x for each in found for _, x in each], place), scores)


def score(predictor: Predictor, pieces: list[Any]) -> PartialScore:
    recipe, source = predictor.recipe, _source(predictor)
    blocks = [predictor.featuriser.of_piece(source, piece, "test") for piece in pieces]
    if not recipe.constraints:
        return assembling.score_block(predictor.model, recipe.scoring, *blocks)
    truth = Labels.of(
        [label for block in blocks if block.labels for label in block.labels.listed()]
    )
    answered = answer(predictor, pieces)
    answers = answered.answers
    if recipe.is_tagger:
        answers = [tag for tags in answers for tag in tags]
    chosen = Labels.of(list(map(as_set, answers)) if recipe.task == "multilabel" else answers)
    return assembling.score_answers(
        predictor.model, recipe.scoring, truth, chosen, blocks[0].starts, answered.scores
    )


def groups_in(source: Source, feature: Feature, number: int, piece: Any) -> Labels:
    """The group of each example or sentence in a piece of the training data."""
    if isinstance(source, SentenceSource) and isinstance(feature, Column):
        sentences = source.sentences(piece)
        try:
            sentences.column(feature.name)
        except NoColumnError:
            if feature.name != "document":
                raise
            sizes = np.diff(sentences.documents)
            return Labels.of([f"{number}/{at}" for at in np.repeat(np.arange(len(sizes)), sizes)])
    groups = []
    for position, example in source.examples(piece):
        try:
            groups.append(feature.as_label(example))
        except FeatureError as error:
            error.args = (f"{source.place(piece, position)}: for its fold, {error}",)
            raise
    return Labels.of(groups)


def _source(predictor: Predictor) -> Source:
    assert predictor.recipe.test is not None
    return predictor.recipe.test


def _tags(predictor: Predictor, sentences: Sentences) -> list[Any]:
    if not predictor.recipe.constraints:
        return sentences.cut(predictor.tag(sentences).listed())
    lines = [line for document in sentences.tokens for line in document]
    return predictor.answers(lines, lambda at: sentences.place(int(sentences.starts[at])))
