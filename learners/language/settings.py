"""The checked arguments of `learn` for a language model, and the model's report."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from chares import InputError
from chares.learners.data.source import Input
from chares.learners.data.text import Text
from chares.learners.engine.recipe import DeclaredPart, Recipe
from chares.learners.engine.report import CurvePoint, Report, kept_epoch
from chares.learners.features.upstream import Upstream
from chares.learners.language.learners import RNNLM, Interpolation
from chares.learners.language.model import LanguageModel
from chares.learners.language.nbest import NBest, NBestLists
from chares.learners.language.ngram_learner import KneserNey
from chares.learners.language.rescoring import Rescoring
from chares.learners.metrics.scoring import Metric
from chares.learners.metrics.unlabelled import Perplexity, perplexity
from chares.learners.strategies import check_strategy
from chares.learners.strategies.downpour import Downpour
from chares.learners.strategies.sis_sgd import SisSGD
from chares.learners.strategies.strategy import ProblemKind

_EPOCHS = {"linear": 4, "halving": 50}


@dataclass(frozen=True, kw_only=True)
class LanguageSettings(Recipe[LanguageModel]):
    data: Text | Sequence[Upstream]  # A sequence holds the models to interpolate.
    dev: list[Text | NBest]
    test: list[Text | NBest]
    learner: RNNLM | KneserNey | Interpolation
    parallel: SisSGD | Downpour | None = None

    def __post_init__(self) -> None:
        if len({isinstance(each["learner"], Interpolation) for each in self.points.values()}) > 1:
            raise InputError("Interpolation's data= are models, so it cannot share a grid")
        super().__post_init__()
        self.refuse_grouped_folds()
        if self.parallel is not None:
            check_strategy(self.parallel, ProblemKind.SAMPLE, type(self.learner).__name__)
        if self.cv and self.cv.split == "stratified":
            raise InputError("text has no labels, so its folds cannot be stratified")
        if isinstance(self.learner, Interpolation) and not texts(self.dev):
            raise InputError("Interpolation needs dev=read.text(…), to tune its weights on")
        if getattr(self.learner, "schedule", "") == "halving" and not texts(self.dev):
            raise InputError("schedule='halving' needs dev=read.text(…), to say when to halve")
        if lists(self.test) and not lists(self.dev):
            raise InputError("n-best lists in test= need others in dev=, to tune the weights on")
        if not all(each.references for each in lists(self.dev)):
            raise InputError("n-best lists in dev= need their references")

    @property
    def most_epochs(self) -> int:
        return self.epochs or _EPOCHS[getattr(self.learner, "schedule", "linear")]

    @property
    def effort(self) -> float:
        per_model = self.most_epochs * 3 if isinstance(self.learner, RNNLM) else 0.5
        return self.models_to_train * per_model

    @property
    def keeps_context(self) -> bool:
        """Says whether the model may remember earlier sentences of a running text."""
        learner = self.learner
        return not (isinstance(learner, KneserNey) or getattr(learner, "independent", False))

    @property
    def has_dev(self) -> bool:
        return bool(texts(self.dev))

    @property
    def stops_early(self) -> bool:
        return self.has_dev and isinstance(self.learner, RNNLM)

    @property
    def default_metric(self) -> Metric:
        return perplexity

    def total(self, partial_scores: Sequence[Perplexity]) -> Perplexity:
        return Perplexity.total("the held-out text", partial_scores)

    def overfits(self, is_called: bool) -> bool:
        return True

    def needs_held_out(self, below: DeclaredPart, is_held_out: bool) -> bool:
        """A mixture is held out by mixing held-out models."""
        return is_held_out

    def text_at(self, path: str) -> Text:
        """Returns a reader of a path that the user typed, with the encoding of the spec's text."""
        own = (each for each in (*self.test, self.data, *self.dev) if isinstance(each, Text))
        return next(own).at(path)

    def load_lists(self, spool: Path) -> tuple[list[NBestLists], list[NBestLists]]:
        """Returns the n-best lists of its development data, and those of its test data."""
        dev, test = ([x.load(spool) for x in lists(each)] for each in (self.dev, self.test))
        return dev, test

    def inputs(self) -> list[Input]:
        data = [self.data] if isinstance(self.data, Text) else []
        return [*data, *self.dev, *self.test]

    def upstream(self) -> list[Upstream]:
        return [] if isinstance(self.data, Text) else list(self.data)


def texts(inputs: list[Text | NBest]) -> list[Text]:
    return [each for each in inputs if isinstance(each, Text)]


def lists(inputs: list[Text | NBest]) -> list[NBest]:
    return [each for each in inputs if isinstance(each, NBest)]


@dataclass(frozen=True, kw_only=True)
class LanguageReport(Report):
    summary: str
    words: int  # This many are in the vocabulary.
    tokens: int = 0  # It counts the training text, with the ends of sentences. A mixture has none.
    replicas: int = 0  # Only an RNN has any.
    curve: list[CurvePoint] = field(default_factory=list)
    kept: float | None = None  # This epoch did best on the development text.
    weights: list[float] = field(default_factory=list)  # These are for a mixture's models.
    dev: list[Perplexity] = field(default_factory=list)
    test: list[Perplexity] = field(default_factory=list)
    rescoring: list[Rescoring] = field(default_factory=list)  # Each n-best list in test= has one.

    def training_lines(self) -> list[str]:
        return [self.summary + kept_epoch(self.kept, self.curve)]

    def held_out_scores(self) -> tuple[object, object]:
        return self.dev, [*self.test, *self.rescoring]
