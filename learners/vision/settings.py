"""The checked arguments of `learn` for an image model, and the model's report."""

from collections.abc import Sequence
from dataclasses import dataclass

from chares import InputError
from chares.learners.console import count
from chares.learners.data.images import Images
from chares.learners.data.source import Input
from chares.learners.engine.pipeline import ROLES
from chares.learners.engine.recipe import Recipe
from chares.learners.engine.report import CurvePoint, Report, kept_epoch
from chares.learners.features.upstream import Upstream
from chares.learners.metrics.classification import Scores
from chares.learners.metrics.scoring import Metric, Scoring, accuracy, span_f1
from chares.learners.metrics.unlabelled import ReconstructionError, squared_error
from chares.learners.strategies import check_strategy
from chares.learners.strategies.chunked_problems import ColumnTraffic, DownpourTraffic
from chares.learners.strategies.columns import Columns
from chares.learners.strategies.downpour import Downpour
from chares.learners.vision import application
from chares.learners.vision.application import PartialImageScore
from chares.learners.vision.learner import ImageLearner
from chares.learners.vision.learners import RBM, DeepBelief
from chares.learners.vision.model import ImageModel, check_votes

_EPOCHS = 10


@dataclass(frozen=True, kw_only=True)
class VisionSettings(Recipe[ImageModel]):
    data: Images
    dev: Images | None
    test: Images | None
    learner: ImageLearner
    parallel: Downpour | Columns
    start: Upstream | None  # These RBMs go under the learner's layers.

    def __post_init__(self) -> None:
        super().__post_init__()
        self.refuse_grouped_folds()
        check_strategy(self.parallel, self.learner.kind, type(self.learner).__name__)
        if isinstance(self.metric, Metric) and (self.metric.is_error or self.metric is span_f1):
            raise InputError(f"metric={self.metric} is not for the labels of images")
        if self.cv and self.cv.split == "stratified" and not self.classifies:
            raise InputError("a model that learns without labels cannot have stratified folds")
        if any(self.at(title).classifies != self.classifies for title in self.points):
            raise InputError(
                "the learners of a grid must all classify, or all learn without labels"
            )
        if self.start is not None and not self.learner.stacks:
            raise InputError(
                f"{type(self.learner).__name__} starts from the images, so takes no start="
            )
        if self.shards and isinstance(self.parallel, Columns):
            raise InputError("shards= counts replicas; to count columns, write Columns(count)")
        for each in self.sources().values():
            check_votes(each.votes, each.jitter or self.data.jitter)

    @property
    def classifies(self) -> bool:
        return self.learner.classifies

    @property
    def effort(self) -> float:
        return self.models_to_train * sum(map(self.epochs_of, self.learners()))

    def learners(self) -> list[ImageLearner]:
        """Returns the learner of each stage of training."""
        rbms = list(self.learner.rbms())
        return rbms if isinstance(self.learner, DeepBelief) else [*rbms, self.learner]

    def epochs_of(self, learner: ImageLearner) -> int:
        own = learner.epochs if isinstance(learner, RBM) else None
        return own or self.epochs or _EPOCHS

    def sources(self) -> dict[str, Images]:
        return {role: getattr(self, role) for role in ROLES if getattr(self, role)}

    def inputs(self) -> list[Input]:
        return list(self.sources().values())

    def upstream(self) -> list[Upstream]:
        return [] if self.start is None else [self.start]

    @property
    def default_metric(self) -> Metric:
        return accuracy if self.classifies else squared_error

    @property
    def scoring(self) -> Scoring:
        return Scoring(custom=self.custom_metric, ranks=self.measure.needs_probabilities)

    def total(self, partial_scores: Sequence[PartialImageScore]) -> application.ImageScores:
        return application.total(partial_scores, self.scoring)

    @property
    def has_latent_features(self) -> bool:
        return self.classifies

    def overfits(self, is_called: bool) -> bool:
        """A model that saw no labels can betray an image only by how well it reconstructs it."""
        return self.classifies or is_called


@dataclass(frozen=True)
class StageTraining:
    stage: str
    curve: list[CurvePoint]
    traffic: DownpourTraffic | ColumnTraffic

    def __str__(self) -> str:
        last = self.curve[-1]
        effort = f"{count(len(self.curve), 'epoch')} in {last.seconds:.1f} s"
        return f"{self.stage}: {effort}, loss {last.loss:.4g}; {self.traffic}"


@dataclass(frozen=True, kw_only=True)
class VisionReport(Report):
    images: int
    summary: str
    curve: list[CurvePoint]  # This is the last stage's.
    kept: float | None = None  # This epoch did best on the development data.
    stages: list[StageTraining]
    dev: Scores | ReconstructionError | None
    test: Scores | ReconstructionError | None

    def training_lines(self) -> list[str]:
        *earlier, last = map(str, self.stages)
        sizes = f"{count(self.images, 'image')}; {self.summary}"
        return [sizes, *earlier, last + kept_epoch(self.kept, self.curve)]

    def held_out_scores(self) -> tuple[object, object]:
        return self.dev, self.test
