"""A recipe: the checked arguments of `learn`, and all that the engine asks of a family."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeVar, cast

from chares import InputError
from chares.learners.data.model_file import StoredModel
from chares.learners.data.source import Input
from chares.learners.engine.applying import Evaluation, Prediction, Request
from chares.learners.engine.folds import Fold, Folds
from chares.learners.engine.pipeline import ROLES, Built, Pipeline, PlanContext
from chares.learners.engine.report import AnyScores, Report
from chares.learners.features.feature import Feature
from chares.learners.features.upstream import LearnedPart, Models, Upstream
from chares.learners.fingerprints.digests import dependencies_of, digest
from chares.learners.metrics.custom import CustomMetric
from chares.learners.metrics.scoring import Metric
from chares.learners.settings import whole_number

_LIMITS = {"shards": (1, 65_536), "epochs": (1, 2**63 - 1), "patience": (1, 2**63 - 1)}

ModelT = TypeVar("ModelT")
InputT = TypeVar("InputT", bound=Input)


@dataclass(eq=False)
class Origin:
    """Identifies a part, whatever its name, and says where it was declared."""

    file: Path = Path("interactive")
    package: str | None = None
    is_imported: bool = False  # If so, it is in a spec, which several processes can import.


@dataclass(frozen=True, kw_only=True)
class Recipe(ABC, Generic[ModelT]):
    """A family is one subclass of this. With a grid, its settings are those of the first point."""

    report_type: ClassVar[type[Report]]
    # A grid can be given for these arguments, or within their own settings.
    tunable: ClassVar[tuple[str, ...]] = "learner", "epochs"
    # These settings of a learner decide what it is scored on, so a grid's points must share them.
    fixed_in_grid: ClassVar[tuple[str, ...]] = ()
    default_patience: ClassVar[int | None] = None

    learner: object
    parallel: object = None
    shards: int | None = None
    epochs: int | None = None
    seed: int = 0
    cv: Folds | None = None
    metric: Metric | CustomMetric | None = None
    patience: int | None = None
    # The settings of each point of the grid, by its title.
    points: dict[str, dict[str, Any]] = field(default_factory=dict)
    fold: Fold | None = None  # The engine sets this to have a model trained without that fold.
    origin: Origin = field(default_factory=Origin)  # Changed copies keep that of their part.

    def __post_init__(self) -> None:
        vars(self)["seed"] = whole_number("seed=", self.seed, 0, 2**63 - 1)
        for name, (low, high) in _LIMITS.items():
            if (value := getattr(self, name)) is not None:
                vars(self)[name] = whole_number(f"{name}=", value, low, high)
        if isinstance(self.metric, CustomMetric) and (self.points or self.stops_early):
            vars(self)["metric"] = dataclasses.replace(self.metric, chooses=True)
        if self.points and not (self.cv or self.has_dev):
            ways = " or ".join(f"{x}=" for x in ("cv", "dev") if x in self.arguments(self.learner))
            if not ways:
                raise InputError(f"{type(self.learner).__name__} has no score to choose by")
            raise InputError(f"a grid needs {ways} to choose by; test= is never used for that")

    # A family says how it is declared.

    @classmethod
    @abstractmethod
    def arguments(cls, learner: Any) -> set[str]:
        """Returns the arguments of `learn` that it takes, beside `data`, `learner` and `seed`."""

    @classmethod
    @abstractmethod
    def convert(cls, given: dict[str, Any], folder: Path) -> dict[str, Any]:
        """Checks the arguments of `learn`, and returns its fields. `folder` is the spec's."""

    @abstractmethod
    def inputs(self) -> list[Input]:
        """Returns every source that it reads, starting with the training data."""

    def upstream(self) -> list[Upstream]:
        """Returns the parts and loaded models that it builds on."""
        return []

    def partners(self) -> list[Upstream]:
        """Returns the other parts that its constraints ask."""
        return []

    @property
    def effort(self) -> float:
        """Roughly the work on a byte of its input, beside that of a linear classifier."""
        return 1

    # It says how its model is built and opened.

    @abstractmethod
    def pipeline(self, context: PlanContext) -> Pipeline:
        """Returns its stages. The engine deals with the grid, and calls this for each point."""

    @abstractmethod
    def revive(self, stored: StoredModel) -> ModelT:
        """Makes its model from the contents of a file. That has `save` and `to_stored`."""

    # It says how it is scored, if it takes `cv=`, `dev=` or `metric=`.

    @property
    def default_metric(self) -> Metric:
        raise NotImplementedError

    def total(self, partial_scores: Sequence[Any]) -> AnyScores:
        """Adds up what its pipeline's `score_held_out` returned."""
        raise NotImplementedError

    # It says how it answers for its own training data, when it is another part's feature.

    def needs_held_out(self, below: "DeclaredPart", is_held_out: bool) -> bool:
        """Says whether a part below must answer it from models that never saw the example."""
        return False

    def overfits(self, is_called: bool) -> bool:
        """Says whether its answers betray its training data, so that they must be held out.

        `is_called` is true if the user's own functions use the part, and could ask it anything.
        """
        return False

    @property
    def has_latent_features(self) -> bool:
        """Whether it gives features, such as hidden units, that differ in meaning between folds.

        A model that serves must learn from the whole model's, so only validation holds those out.
        """
        return False

    def called_parts(self) -> list[Upstream]:
        """Returns the parts below it that the user's own functions call."""
        return list(dependencies_of(self.user_functions()).parts)

    def held_out_model(
        self, stored: StoredModel, built: Built, below: Models, latent: bool
    ) -> ModelT:
        """Returns a model that hands each example to the fold's model that never saw it.

        Its latent features come from those models too if `latent`, and else from the whole one.
        """
        return self.revive(stored)

    # It says how `chares eval` and `chares predict` apply it.

    def evaluation(self, model: ModelT, request: Request) -> Evaluation[Any, Any]:
        raise InputError(f"{request.name} has no scores")

    def prediction(self, model: ModelT, request: Request) -> Prediction[Any]:
        raise InputError(f"{request.name} predicts nothing; call it from Python")

    # It says what code of the user's it runs.

    def features_and_constraints(self) -> list[Any]:
        return []

    def user_functions(self) -> list[Feature]:
        """Returns those of its features that run the user's own functions."""
        return []

    def other_code(self) -> dict[str, object]:
        """Returns the user's code that it runs, apart from features, under titles."""
        return {"metric=": self.custom_metric.function} if self.custom_metric else {}

    # The rest is the same for every family.

    @property
    def has_dev(self) -> bool:
        return bool(getattr(self, "dev", None))

    @property
    def stops_early(self) -> bool:
        return self.has_dev

    @property
    def custom_metric(self) -> CustomMetric | None:
        return self.metric if isinstance(self.metric, CustomMetric) else None

    @property
    def measure(self) -> Metric:
        """The figure by which it is judged."""
        if not isinstance(self.metric, CustomMetric):
            return self.metric or self.default_metric
        return Metric(
            self.metric.name,
            lambda figures: next(iter(figures.custom.values())),
            is_share=False,
            lower_is_better=bool(self.metric.lower_is_better),
        )

    @property
    def models_to_train(self) -> int:
        folds = (self.cv.count or 5) if self.cv else 0
        return max(len(self.points), 1) * (1 + folds)

    def metric_digest(self) -> str:
        if (custom := self.custom_metric) is None:
            return digest([repr(self.measure), "metric"])
        custom.check_what_it_is_given()
        parts: list[object] = [custom.function, custom.name]
        if custom.needs != "answers" or custom.lower_is_better:
            parts += [custom.needs, custom.lower_is_better]
        return digest(parts)

    def early_stopping(self, dev_fingerprint: str) -> dict[str, str]:
        """Returns what decides the epoch that is kept, as the evidence of a stage."""
        if not self.stops_early:
            return {}
        stopping = {"metric=": self.metric_digest(), "patience=": repr(self.patience)}
        return stopping | {"the development data": dev_fingerprint}

    def refuse_incomparable_points(self) -> None:
        learners = [each["learner"] for each in self.points.values()]
        for name in self.fixed_in_grid:
            if len({getattr(each, name, None) for each in learners}) > 1:
                raise InputError(
                    f"the points of a grid cannot differ in {name}=, since they would be scored on "
                    "different items, and the easiest would win; give it one value"
                )

    def refuse_grouped_folds(self) -> None:
        if self.cv and self.cv.groups:
            name = type(self.learner).__name__
            raise InputError(
                f"groups= and by= read an example's fields, and {name}'s data has none"
            )

    def at(self, title: str) -> Self:
        """Returns the recipe of one point of its grid."""
        return dataclasses.replace(self, **self.points[title], points={})

    def settings(self) -> dict[str, object]:
        """Returns what a model's file records of how it was trained."""
        names = ["learner", "parallel", *self.tunable, "seed"]
        names += ["metric", "patience"] if self.stops_early else []
        values = {name: getattr(self, name) for name in names}
        if self.stops_early:
            values["metric"] = self.measure.name
        plain = int | str
        return {
            x: y if isinstance(y, plain) else repr(y) for x, y in values.items() if y is not None
        }

    def declaration(self) -> dict[str, str]:
        """Returns what tells its model from that of another part of the same name.

        It reads no file, and is the same after the spec's folder has moved.
        """
        data, folder = getattr(self, "data", None), str(self.origin.file.parent)
        source = data.definition() if isinstance(data, Input) else ""
        source = source.replace(f"{folder}/", "").replace(folder, "")
        settings = {f"{name}=": repr(getattr(self, name)) for name in ("learner", "epochs", "seed")}
        if self.points:
            settings["the grid"] = digest(list(self.points))
        below = [each.title for each in self.upstream()]
        return {"data=": digest(source), **settings, "the parts below it": digest(below)}

    def definition(self) -> str:
        """Returns a digest by which another process knows this recipe. It reads no file."""
        definitions = []
        for recipe in self.with_related(lambda each: each.upstream()):
            settings = [
                repr(value) if name in ("learner", "parallel", "points") else value
                for name, value in vars(recipe).items()
                if name not in (*ROLES, "origin")
            ]
            definitions.append([[each.definition() for each in recipe.inputs()], settings])
        return digest(definitions, named=False)

    def all_inputs(self) -> Iterator[Input | Path]:
        """Yields all that it and the parts that it needs are made from. No output may be one."""
        for recipe in self.with_related(lambda each: each.upstream() + each.partners()):
            yield recipe.origin.file
            yield from recipe.inputs()
            yield from dependencies_of(recipe.features_and_constraints()).files

    def with_related(self, related: Callable[["AnyRecipe"], list[Upstream]]) -> list["AnyRecipe"]:
        """Lists it, the recipes of its related parts, those of theirs, and so on."""
        found: list[AnyRecipe] = [self]
        for recipe in found:
            for part in related(recipe):
                is_new = all(part.identity is not seen.origin for seen in found)
                if is_new and isinstance(part, DeclaredPart):
                    found.append(part.recipe)
        return found


AnyRecipe = Recipe[Any]
Recipes = Mapping[str, AnyRecipe]


class DeclaredPart(LearnedPart):
    """What the engine sees of the object that `learn` returns."""

    recipe: AnyRecipe

    @property
    def name(self) -> str:
        raise NotImplementedError

    def state_without_model(self) -> dict[str, object]:
        """Returns its attributes, for pickling."""
        raise NotImplementedError


def checked_input(
    source: object, kind: Callable[..., InputT], argument: str, example: str, folder: Path
) -> InputT:
    """Returns the reader, which looks for a relative path in the spec's folder first."""
    if not isinstance(source, cast(type, kind)):
        found = type(source).__name__
        raise TypeError(f"{argument}= takes a reader, such as {example}, not a {found}")
    return cast(InputT, source).beside(folder)
