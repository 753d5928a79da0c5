"""Makes a model of a learner's solutions, and scores a model on rows that are numbered for it."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from chares.learners.classifier.settings import ClassifierSettings
from chares.learners.custom import model as custom
from chares.learners.custom.learner import Custom
from chares.learners.data.blocks import Block, Label, Labels
from chares.learners.data.lexicon import open_keys, open_numbers
from chares.learners.data.model_file import StoredModel
from chares.learners.data.shards import Shard, rows_in
from chares.learners.data.targets import Scaling
from chares.learners.linear.learner import Learner
from chares.learners.linear.model import LinearModel
from chares.learners.linear.scorer import Scorer
from chares.learners.metrics.classification import match_spellings
from chares.learners.metrics.scoring import Answers, ClassScores, PartialScore, Scoring
from chares.learners.strategies.sharded_problems import DataShape
from chares.learners.tagging import model as tagging
from chares.learners.tagging.decoding import checked_tags
from chares.learners.tagging.model import TaggerModel
from chares.native.arrays import Floats, Longs, Rows
from chares.native.lexicon import Keys
from chares.native.online.table import Table

Model = Scorer | TaggerModel


def assemble(learner: Learner, shape: DataShape, solutions: list[Any]) -> Model:
    """A model of the shards' rows, which has no lexicon, as their features are numbered already."""
    if isinstance(learner, Custom):
        return learner.model(solutions[0], shape)
    labels: list[Any] = [-1, 1] if shape.task == "detection" else shape.classes
    if shape.decoder and isinstance(solutions[0], Table):
        return TaggerModel(labels, Keys.of([]), solutions[0], shape.decoder, shape.scheme)
    weights, intercepts = learner.assemble(solutions, shape)
    if shape.decoder:
        dense = np.vstack([weights, intercepts])
        table = Table.of(np.hstack([-dense, dense]) if dense.shape[1] == 1 else dense)
        return TaggerModel(labels, Keys.of([]), table, shape.decoder, shape.scheme)
    if (scaling := shape.scaling) != Scaling():
        weights = weights * np.float32(scaling.scale)
        intercepts = intercepts * np.float32(scaling.scale) + np.float32(scaling.offset)
    return LinearModel(
        labels=labels,
        lexicon=Keys.of([]),
        logistic=learner.traits.logistic and bool(labels),
        multiple=shape.task == "multilabel",
        weights=weights,
        intercepts=intercepts,
    )


def with_lexicon(model: Model, lexicon: Path) -> Model:
    return model.with_keys(open_keys(lexicon), open_numbers(lexicon))


def revive(stored: StoredModel, recipe: ClassifierSettings) -> Model:
    if stored.kind == custom.KIND:
        return custom.CustomModel.revive(stored, {x.title: x.key for x in recipe.custom_learners})
    return (TaggerModel if stored.kind == tagging.KIND else LinearModel).revive(stored)


def score_rows(
    model: Model, scoring: Scoring, rows: Rows, truth: Answers | None, starts: Longs | None
) -> PartialScore:
    assert truth is not None
    if isinstance(model, Scorer):
        scores = model.scores(rows)
        return score_answers(model, scoring, truth, model.choose(scores), None, scores)
    assert starts is not None
    codes = checked_tags(model.decode(rows, starts), lambda token: "a held-out sentence")
    tags = model.written(Labels(model.labels, codes), starts)
    return score_answers(model, scoring, truth, tags, starts)


def score_block(model: Model, scoring: Scoring, block: Block) -> PartialScore:
    truth, rows = block.labels or block.targets, model.rows_of(block)
    return score_rows(model, scoring, rows, truth, block.starts)


def score_answers(
    model: Model,
    scoring: Scoring,
    truth: Answers,
    answers: Answers,
    starts: Longs | None,
    scores: Floats | None = None,
) -> PartialScore:
    if isinstance(truth, Labels):
        truth = match_spellings(truth, model.labels, scoring.multiple)
        if isinstance(model, TaggerModel) and starts is not None:
            truth = model.written(truth, starts)
    part, needs = (
        scoring.partial_score(truth, answers, starts),
        scoring.custom and scoring.custom.needs,
    )
    if needs not in ("scores", "probabilities"):
        return part
    assert isinstance(model, Scorer)
    assert scores is not None
    given = model.chances(scores) if needs == "probabilities" else scores
    return dataclasses.replace(part, scored=ClassScores(model.labels, given))


def score_shard(
    model: Model, scoring: Scoring, shard: Shard, labels: list[Label], units: Longs | None = None
) -> PartialScore:
    """On some of its examples or sentences, or else on all."""
    starts, rows = (shard.starts, slice(None)) if units is None else rows_in(shard.starts, units)
    targets = None if shard.targets is None else shard.targets[rows]
    truth = targets if shard.labels is None else Labels(labels, shard.labels[rows])
    chosen = shard.rows if isinstance(rows, slice) else shard.rows.take(rows)
    return score_rows(model, scoring, chosen, truth, starts)
