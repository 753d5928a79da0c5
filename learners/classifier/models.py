"""Makes a model from a learner's solutions, and scores a model on rows with numbered features."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from chares.learners.classifier.settings import ClassifierSettings
from chares.learners.data.blocks import Block, Label, Labels
from chares.learners.data.lexicon import open_keys, open_numbers
from chares.learners.data.model_file import StoredModel
from chares.learners.data.shards import Shard, rows_in
from chares.learners.data.weighting import Weighting
from chares.learners.linear.learner import Learner
from chares.learners.linear.model import LinearModel
from chares.learners.linear.scorer import Candidates, Scorer
from chares.learners.metrics.classification import match_spellings
from chares.learners.metrics.ranking import RankingScore, are_right, true_labels
from chares.learners.metrics.scoring import Answers, ClassScores, PartialScore, Scoring
from chares.learners.strategies.sharded_problems import DataShape
from chares.native.arrays import Longs, Rows

if TYPE_CHECKING:
    from chares.learners.tagging.model import TaggerModel

Model: TypeAlias = "Scorer | TaggerModel"


def assemble(learner: Learner, shape: DataShape, solutions: Sequence[object]) -> Model:
    """Returns a model with no lexicon, for the rows of shards."""
    if shape.decoder is None:
        return learner.model(list(solutions), shape)
    from chares.learners.tagging.model import TaggerModel

    return TaggerModel.of(learner, solutions, shape)


def with_lexicon(model: Model, lexicon: Path, weighting: Path | None) -> Model:
    places = open_numbers(lexicon)
    if weighting and isinstance(model, Scorer):
        model = dataclasses.replace(model, weighting=Weighting.open(weighting).take(places))
    return model.with_keys(open_keys(lexicon), places)


def revive(stored: StoredModel, recipe: ClassifierSettings) -> Model:
    if stored.kind == "custom model":
        from chares.learners.custom.model import CustomModel

        return CustomModel.revive(stored, {x.title: x.key for x in recipe.custom_learners})
    if stored.kind == "label tree":
        from chares.learners.tree.model import TreeModel

        return TreeModel.revive(stored)
    if stored.kind == "sparse linear model":
        from chares.learners.linear.sparse_model import SparseLinearModel

        return SparseLinearModel.revive(stored)
    if stored.kind == "tagger":
        from chares.learners.tagging.model import TaggerModel

        return TaggerModel.revive(stored)
    return LinearModel.revive(stored)


def score_rows(
    model: Model, scoring: Scoring, rows: Rows, truth: Answers | None, starts: Longs | None
) -> PartialScore:
    assert truth is not None
    if isinstance(model, Scorer):
        found = model.candidates(rows)
        return score_answers(model, scoring, truth, model.choose(*found), None, found)
    assert starts is not None
    return score_answers(model, scoring, truth, model.tag_held_out(rows, starts), starts)


def score_block(model: Model, scoring: Scoring, block: Block) -> PartialScore:
    truth, rows = block.labels or block.targets, model.rows_of(block)
    return score_rows(model, scoring, rows, truth, block.starts)


def score_answers(
    model: Model,
    scoring: Scoring,
    truth: Answers,
    answers: Answers,
    starts: Longs | None,
    found: Candidates | None = None,
) -> PartialScore:
    if isinstance(truth, Labels):
        truth = match_spellings(truth, model.labels, scoring.multiple)
        if not isinstance(model, Scorer) and starts is not None:
            truth = model.written(truth, starts)
    scores, chances = None, None
    if found and (found.among is None or scoring.needs_all_labels):
        scores = found.of_all_labels(len(model.labels))
    if isinstance(model, Scorer) and model.has_probabilities and scores is not None:
        chances = ClassScores(model.labels, model.probabilities(scores))
    part = scoring.partial_score(truth, answers, starts, chances)
    if scoring.depth and found and isinstance(model, Scorer) and isinstance(truth, Labels):
        true = true_labels(truth, model.labels, model.multiple)
        best = np.take_along_axis(found.numbers(), model.ranking(found.scores, scoring.depth), 1)
        ranking = RankingScore.of(are_right(true, best), np.diff(true.offsets), scoring.depth)
        part = dataclasses.replace(part, ranking=ranking)
    needs = scoring.custom.needs if scoring.custom else "answers"
    if needs not in ("scores", "probabilities"):
        return part
    assert scores is not None
    given = chances if needs == "probabilities" else ClassScores(model.labels, scores)
    return dataclasses.replace(part, scored=given)


def score_shard(
    model: Model, scoring: Scoring, shard: Shard, labels: list[Label], units: Longs | None = None
) -> PartialScore:
    """Scores the model on some of a shard's examples or sentences, or by default on all."""
    starts, rows = (shard.starts, slice(None)) if units is None else rows_in(shard.starts, units)
    targets = None if shard.targets is None else shard.targets[rows]
    truth = targets if shard.labels is None else Labels(labels, shard.labels[rows])
    chosen = shard.rows if isinstance(rows, slice) else shard.rows.take(rows)
    return score_rows(model, scoring, chosen, truth, starts)
