"""The checked arguments that `learn` is given for a classifier."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeGuard, TypeVar, cast

from chares import InputError
from chares.learners.data.blocks import Labelling
from chares.learners.data.model_file import StoredModel
from chares.learners.data.row import plain_name
from chares.learners.data.sentences import SentenceSource
from chares.learners.data.source import Input, Source
from chares.learners.engine.recipe import DeclaredPart, Recipe
from chares.learners.engine.registry import recipes
from chares.learners.features.feature import Column, Feature, Function, as_feature, unique_names
from chares.learners.features.fitted import NbWeighted, TextDefault
from chares.learners.features.label_sets import Multilabel
from chares.learners.features.upstream import Upstream
from chares.learners.fingerprints.definition import definition_for_serving
from chares.learners.fingerprints.digests import dependencies_of, digest
from chares.learners.linear.learner import Learner
from chares.learners.metrics import scoring
from chares.learners.metrics.custom import CustomMetric
from chares.learners.metrics.scoring import Metric, Scoring
from chares.learners.settings import real_number, whole_number
from chares.learners.strategies import check_strategy
from chares.learners.strategies.sharded_problems import ShardedStrategy, TaskKind
from chares.learners.strategies.strategy import ProblemKind

if TYPE_CHECKING:
    from chares.learners.classifier.continuing import Start
    from chares.learners.constraints.declared import Constraint
    from chares.learners.custom.learner import Custom
    from chares.learners.data.images import Images
    from chares.learners.data.images.model_input import ImageInput
    from chares.learners.tagging.decoding import Beam, Neighbours

_EPOCHS_WITH_DEV = 50
_EFFORT_OF_A_CRF = 4
_USUAL_DEPTH = 5  # Multi-label scores include precision and nDCG up to this k.

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class ClassifierSettings(Recipe[Any]):
    """The stages and the model depend on this half of `ClassifierRecipe`, which adds them."""

    tunable = "learner", "epochs", "prune", "decode"

    label: Feature
    features: dict[str, Feature]
    data: Source
    dev: Source | None = None
    test: Source | None = None
    learner: Learner
    parallel: ShardedStrategy | None = None
    prune: int = 1
    patience: int = 3
    weight: Feature | None = None
    start: "Start | None" = None
    calibrate: bool = True
    tune_thresholds: bool = False
    min_weight: float | None = None
    # If so, large data is calibrated on a few examples that the model does without.
    may_set_aside: bool = False
    decode: "str | Beam | None" = None
    # The first are solved as an integer program, and the second go into a tagger's decoder.
    constraints: "list[Constraint]" = field(default_factory=list)
    neighbours: "list[Neighbours]" = field(default_factory=list)

    def __post_init__(self) -> None:
        if not isinstance(self.learner, Learner):
            raise TypeError(f"learner= takes an object such as SVM(), not {self.learner!r}")
        super().__post_init__()
        vars(self)["prune"] = whole_number("prune=", self.prune, 0, 2**63 - 1)
        self._check_learner()
        self._check_features()
        self._check_options()
        if any(self.at(title).task != self.task for title in self.points):
            raise InputError("the learners of a grid must all classify, or all predict numbers")

    @property
    def effort(self) -> float:
        if self.learner.traits.is_random_field:
            return _EFFORT_OF_A_CRF * self.models_to_train
        return self.models_to_train if self.points or self.is_tagger else 1

    @property
    def is_tagger(self) -> bool:
        return isinstance(self.data, SentenceSource)

    @property
    def learns_spans(self) -> bool:
        return any(each.is_valid_bio for each in self.neighbours)

    @property
    def task(self) -> TaskKind:
        if isinstance(self.label, Multilabel):
            return "multilabel"
        traits = self.learner.traits
        return "regression" if self.label.is_real and traits.more_tasks else traits.task

    @property
    def stops_early(self) -> bool:
        traits = self.learner.traits
        return bool(self.dev) and traits.criterion == "loss" and traits.epochs > 1

    @property
    def gives_labels(self) -> bool:
        """Whether it has learned labels to give to single examples."""
        return self.task in ("classification", "multilabel") and not self.is_tagger

    @property
    def calibrates(self) -> bool:
        return self.calibrate and self.gives_labels and not self.is_tree

    @property
    def is_tree(self) -> bool:
        """Whether it learns a label tree, which calibrates itself as it trains."""
        return self.learner.traits.kind is ProblemKind.TREE

    @property
    def needs_probabilities(self) -> bool:
        if isinstance(self.metric, CustomMetric):
            return self.metric.needs == "probabilities"
        return self.measure.needs_probabilities

    @property
    def has_fitted_features(self) -> bool:
        return any(each.is_fitted for each in self.features.values())

    @property
    def most_passes(self) -> int:
        return self.epochs or (_EPOCHS_WITH_DEV if self.stops_early else self.learner.traits.epochs)

    @property
    def scoring(self) -> Scoring:
        multiple, custom = self.task == "multilabel", self.custom_metric
        depth = max(_USUAL_DEPTH * multiple, self.ranking_depth)
        needs_all = self.needs_probabilities or bool(custom and custom.needs != "answers")
        return Scoring(multiple, custom, self.metric is scoring.roc_auc, depth, needs_all)

    @property
    def ranking_depth(self) -> int:
        return self.metric.depth if isinstance(self.metric, Metric) else 0

    @property
    def default_metric(self) -> Metric:
        usual = {"regression": scoring.mean_squared_error, "multilabel": scoring.micro_f1}
        return scoring.span_f1 if self.learns_spans else usual.get(self.task, scoring.accuracy)

    @property
    def custom_learners(self) -> "list[Custom]":
        learners = [self.learner, *(each["learner"] for each in self.points.values())]
        return [each for each in learners if is_custom(each)]

    def inputs(self) -> list[Input]:
        return [each for each in (self.data, self.dev, self.test) if each]

    def upstream(self) -> list[Upstream]:
        return dependencies_of(self.features_and_label().values()).parts

    def partners(self) -> list[Upstream]:
        return [
            each
            for each in dependencies_of(self.constraints).parts
            if each.identity is not self.origin
        ]

    def features_and_label(self) -> dict[str, Feature]:
        """Returns all that extraction runs, under titles such as "the feature words"."""
        titled = {f"the feature {name}": each for name, each in self.features.items()}
        weight = {"the weight": self.weight} if self.weight else {}
        return titled | {"the label": self.label} | weight

    def image_input(self, model: StoredModel) -> "ImageInput | None":
        """Returns the shape and scale at which a model reads images, if it reads any."""
        if not self.data.has_images:
            return None
        from chares.learners.data.images.model_input import ImageInput

        return ImageInput.of_model(model)

    def as_read_by(self, model: StoredModel, source: Source) -> Source:
        """Makes a source give its images at the shape and scale that the model was trained on."""
        if source.has_images and (images := self.image_input(model)):
            return images.reading(cast("Images", source))
        return source

    def needs_held_out(self, below: DeclaredPart, is_held_out: bool) -> bool:
        is_called = any(below is each for each in self.called_parts())
        if below.recipe.has_latent_features and not is_called:
            return bool(self.cv) or is_held_out
        return below.recipe.overfits(is_called)

    def overfits(self, is_called: bool) -> bool:
        return True

    def user_functions(self) -> list[Feature]:
        features = self.features_and_label().values()
        return list(dict.fromkeys(x for y in features for x in user_functions_in(y)))

    def other_code(self) -> dict[str, object]:
        groups = self.cv.groups if self.cv else None
        code = {
            "the learner's code": [each.sweep for each in self.custom_learners],
            "metric=": self.scoring.custom and self.scoring.custom.function,
            "subject_to=": [each.allows for each in self.neighbours if not each.is_valid_bio],
            "a constraint": [[each.function, each.by] for each in self.constraints],
            "groups=": groups if groups and user_functions_in(groups) else None,
        }
        return {title: each for title, each in code.items() if each}

    def declaration(self) -> dict[str, str]:
        """Leaves out the features, as a model is checked against them whenever it is opened."""
        settings = {f"{name}=": repr(getattr(self, name)) for name in ("prune", "decode")}
        label = definition_for_serving(self.label)
        # Without its source, a function has no digest that every process agrees on.
        settings["the label"] = label.digest if label.has_source else self.label.name
        settings["subject_to="] = repr([each.is_valid_bio for each in self.neighbours])
        options = {"weight=": self.weight and self.weight.name, "start=": bool(self.start)}
        options |= {"tune_thresholds=": self.tune_thresholds, "calibrate=": not self.calibrate}
        options["min_weight="] = self.min_weight is not None and repr(self.min_weight)
        settings |= {name: str(value) for name, value in options.items() if value}
        return super().declaration() | settings | {"the grid": digest(list(self.points))}

    def settings(self) -> dict[str, object]:
        pruning = {} if self.min_weight is None else {"min_weight": repr(self.min_weight)}
        return super().settings() | pruning

    def features_and_constraints(self) -> list[object]:
        return [*self.features_and_label().values(), *self.constraints]

    def batches(self, pieces: list[T]) -> list[list[T]]:
        """Groups pieces into batches that can be answered apart. A `by=` group may span pieces."""
        return [pieces] if any(x.by for x in self.constraints) else [[each] for each in pieces]

    def labelling(self, role: str) -> Labelling:
        """Says how the labels of the `data`, the `dev` or the `test` are read."""
        if self.task == "detection" and role == "data" and not self.cv:
            return None
        return "numbers" if self.task == "regression" else "classes"

    def _check_learner(self) -> None:
        traits, name = self.learner.traits, type(self.learner).__name__
        if traits.is_custom and self.is_tagger:
            raise InputError(f"{self.learner} is a Sweep, which takes examples and not sentences")
        if self.is_tree and self.is_tagger:
            raise InputError(f"{name} takes examples and not sentences")
        if traits.is_random_field and not self.is_tagger:
            raise InputError(
                f"{name} needs sentences, from read.conll, read.sentences or read.spans"
            )
        if traits.is_random_field and isinstance(self.epochs, int) and self.epochs < 3:
            raise InputError(f"{name} needs at least 3 epochs, since the first two find its start")
        if self.parallel is not None:
            check_strategy(self.parallel, traits.kind, self.learner, traits.more_kinds)
        if self.task == "regression" and self.task not in (traits.task, *traits.more_tasks):
            raise InputError(
                f"{name} cannot predict a real label; use PassiveAggressive, LinearSGD or SVR"
            )
        if self.task == "multilabel" and traits.task not in ("classification", "multilabel"):
            raise InputError(f"{name} cannot give several labels; use a classifier such as SVM()")
        if self.task != "classification" and self.is_tagger:
            raise InputError("a tagger gives each token one label, and not a number or a set")
        if self.task == "regression" and (self.constraints or self.neighbours):
            raise InputError("subject_to= constrains labels, and this predicts a number")
        if isinstance(self.metric, Metric) and self.metric.is_error != (self.task == "regression"):
            kind = "numbers" if self.metric.is_error else "labels"
            raise InputError(f"metric={self.metric} is for {kind}, and this predicts none")
        needs = self.metric.needs if isinstance(self.metric, CustomMetric) else "answers"
        needs = "scores" if self.ranking_depth else needs
        if (needs := "probabilities" if self.needs_probabilities else needs) != "answers":
            start = f"the metric {self.measure.name} needs {needs}"
            if self.is_tagger or self.task == "regression":
                raise InputError(f"{start}, which only a classifier of examples gives")
            if self.tune_thresholds and not (self.ranking_depth and self.task == "multilabel"):
                raise InputError(f"{start}, which tune_thresholds= does not change; use macro_f1")
            is_calibrated = self.calibrates and not self.stops_early
            if self.needs_probabilities and not (traits.logistic or is_calibrated):
                why = "when it stops early" if self.calibrates else "unless it is calibrated"
                raise InputError(f"{start}, and {name} gives none {why}; use a logistic loss")

    def _check_options(self) -> None:
        traits, learner = self.learner.traits, self.learner
        for name in ("calibrate", "tune_thresholds"):
            if not isinstance(getattr(self, name), bool):
                raise TypeError(f"{name}= is True or False, not {getattr(self, name)!r}")
        if self.tune_thresholds and not self.gives_labels:
            raise InputError("tune_thresholds= needs a classifier of examples")
        if self.min_weight is not None:
            vars(self)["min_weight"] = real_number("min_weight=", self.min_weight, 0, 1e12)
            if self.is_tagger or self.is_tree or traits.is_custom or traits.counts_sparsely:
                own = ", but has a setting of that name" if self.is_tree else ""
                name = "a tagger" if self.is_tagger else type(learner).__name__
                raise InputError(f"{name} takes no min_weight= in learn{own}")
        if self.weight and (self.is_tagger or not traits.takes_weights):
            raise InputError(f"{'a tagger' if self.is_tagger else learner} takes no weight=")
        if self.start and (self.is_tagger or not traits.can_start):
            raise InputError(f"{'a tagger' if self.is_tagger else learner} takes no start=")
        for each in self.features.values():
            if each.is_fitted and self.is_tagger:
                raise InputError(f"{each.name} is for a classifier of examples, and not a tagger")
            if isinstance(each, NbWeighted) and self.task != "classification":
                raise InputError(f"{each.name} needs one label for each example; use tfidf")

    def _check_features(self) -> None:
        if self.decode is not None:
            from chares.learners.tagging.decoding import check_decode

            check_decode(self.decode)
        inner = [each for feature in self.features.values() for each in feature.within()]
        for label in (plain_name(x.name) for x in self.label.within() if isinstance(x, Column)):
            if any(isinstance(each, Column) and plain_name(each.name) == label for each in inner):
                raise InputError(f"{self.label.name} is the label, so it cannot also be a feature")
        if any(isinstance(each, SentenceSource) != self.is_tagger for each in self.inputs()):
            raise InputError("data=, dev= and test= must all read sentences, or none of them")
        if self.is_tagger:
            self._check_tagger(inner)
        elif name := self._needing_sentences(inner):
            raise InputError(f"{name} needs sentences, from read.conll or read.sentences")

    def _needing_sentences(self, inner: list[Feature]) -> str | None:
        """Names the first feature or setting that only a tagger can have."""
        for each in inner:
            if each.needs_sentences:
                return each.name
        if self.decode:
            return "decode="
        if self.metric is scoring.span_f1:
            return "span_f1"
        return "a constraint on neighbours" if self.neighbours else None

    def _check_tagger(self, inner: list[Feature]) -> None:
        from chares.learners.tagging.features import History, templates_for

        templates_for(self.features.values())
        has_history = any(isinstance(each, History) for each in inner)
        if has_history and self.learner.traits.by_columns:
            raise InputError('history cannot be learned under penalty="l1"')
        lag = max((each.lag for each in inner if isinstance(each, History)), default=1)
        if lag > 1 and self.learner.traits.is_random_field:
            raise InputError(f"a CRF reads only the tag before, so it cannot use history({lag})")
        if self.constraints and (has_history or self.neighbours):
            raise InputError(
                f"{self.constraints[0].name} would be solved over each token's own scores, which "
                "history and constraints on neighbours make wrong; use @constraint(neighbours=True)"
            )
        if self.cv and self.cv.split == "stratified":
            raise InputError("a sentence has many labels, so its folds cannot be stratified")
        if any(each.by for each in self.constraints):
            raise InputError("a tagger's constraint takes one sentence, so it has no by=")


def settings_named(name: str) -> ClassifierSettings:
    """Finds, on any rank, a classifier of the build that is running."""
    recipe = recipes[name]
    assert isinstance(recipe, ClassifierSettings)
    return recipe


def is_custom(learner: Learner) -> "TypeGuard[Custom]":
    return learner.traits.is_custom


def user_functions_in(feature: Feature) -> list[Function]:
    """Returns the user's own functions in a feature, without looking inside those."""
    if isinstance(feature, Function):
        return [feature] if feature.is_users else []
    inner = (each for each in feature.definition() if isinstance(each, Feature))
    return [found for each in inner for found in user_functions_in(each)]


def named_features(using: object, is_tagger: bool = False) -> dict[str, Feature]:
    """Returns the features of `using=`, which may be nested lists, by their unique names."""
    if not (named := unique_names(_flatten(using, is_tagger))):
        raise InputError("using= needs at least one feature")
    return named


def _flatten(using: object, is_tagger: bool) -> Iterator[Feature]:
    if isinstance(using, list | tuple):
        for each in using:
            yield from _flatten(each, is_tagger)
    elif isinstance(using, str) and is_tagger:
        from chares.learners.tagging.spelling import usual_features

        yield from usual_features(using)
    elif isinstance(using, str):
        yield TextDefault(using)
    else:
        yield as_feature(using, "each item of using=", may_be_fitted=True)
