"""What `learn` is told about a classifier, checked."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from chares import InputError
from chares.learners.classifier.outputs import user_features
from chares.learners.constraints.declared import Constraint
from chares.learners.custom.learner import Custom
from chares.learners.data.blocks import Labelling
from chares.learners.data.row import plain_name
from chares.learners.data.sentences import SentenceSource
from chares.learners.data.source import Input, Source
from chares.learners.engine.model_store import recipes
from chares.learners.engine.recipe import DeclaredPart, Recipe
from chares.learners.features.feature import Column, Feature, as_feature, unique_names
from chares.learners.features.label_sets import Multilabel
from chares.learners.features.upstream import Upstream
from chares.learners.fingerprints.definition import definition_for_serving
from chares.learners.fingerprints.digests import dependencies_of, digest
from chares.learners.linear.learner import Learner
from chares.learners.metrics import scoring
from chares.learners.metrics.custom import CustomMetric
from chares.learners.metrics.scoring import Metric, Scoring
from chares.learners.settings import whole_number
from chares.learners.strategies import check_strategy
from chares.learners.strategies.sharded_problems import ShardedStrategy, TaskKind
from chares.learners.tagging.decoding import Beam, Neighbours, checked_decode, valid_bio
from chares.learners.tagging.features import History
from chares.learners.tagging.templates import lay_out

_EPOCHS_WITH_DEV = 50


@dataclass(frozen=True, kw_only=True)
class ClassifierSettings(Recipe[Any]):
    """The stages and the model depend on this half of `ClassifierRecipe`, which adds them."""

    tunable = "learner", "epochs", "prune", "decode"

    label: Feature
    features: dict[str, Feature]
    data: Source
    dev: Source | None
    test: Source | None
    learner: Learner
    parallel: ShardedStrategy | None
    prune: int
    patience: int
    decode: str | Beam | None
    subject_to: tuple[Constraint | Neighbours, ...]

    def __post_init__(self) -> None:
        if not isinstance(self.learner, Learner):
            raise TypeError(f"learner= takes an object such as SVM(), not {self.learner!r}")
        super().__post_init__()
        vars(self)["prune"] = whole_number("prune=", self.prune, 0, 2**63 - 1)
        self._check_learner()
        self._check_features()
        if any(self.at(title).task != self.task for title in self.points):
            raise InputError("the learners of a grid must all classify, or all predict numbers")

    @property
    def effort(self) -> float:
        return self.models_to_train if self.points or self.is_tagger else 1

    @property
    def is_tagger(self) -> bool:
        return isinstance(self.data, SentenceSource)

    @property
    def learns_spans(self) -> bool:
        return valid_bio in self.subject_to

    @property
    def constraints(self) -> list[Constraint]:
        """Those for the integer program."""
        return [each for each in self.subject_to if isinstance(each, Constraint)]

    @property
    def neighbours(self) -> list[Neighbours]:
        return [each for each in self.subject_to if isinstance(each, Neighbours)]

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
    def most_passes(self) -> int:
        return self.epochs or (_EPOCHS_WITH_DEV if self.stops_early else self.learner.traits.epochs)

    @property
    def scoring(self) -> Scoring:
        return Scoring(self.task == "multilabel", self.custom_metric)

    @property
    def default_metric(self) -> Metric:
        usual = {"regression": scoring.mean_squared_error, "multilabel": scoring.micro_f1}
        return scoring.span_f1 if self.learns_spans else usual.get(self.task, scoring.accuracy)

    @property
    def custom_learners(self) -> list[Custom]:
        learners = [self.learner, *(each["learner"] for each in self.points.values())]
        return [each for each in learners if isinstance(each, Custom)]

    def inputs(self) -> list[Input]:
        return [each for each in (self.data, self.dev, self.test) if each]

    def upstream(self) -> list[Upstream]:
        return dependencies_of([*self.features.values(), self.label]).parts

    def partners(self) -> list[Upstream]:
        return [
            each
            for each in dependencies_of(self.constraints).parts
            if each.identity is not self.origin
        ]

    def features_and_label(self) -> dict[str, Feature]:
        """Returns all that extraction runs, under titles such as "the feature words"."""
        titled = {f"the feature {name}": each for name, each in self.features.items()}
        return titled | {"the label": self.label}

    def has_user_features(self, label: bool = True) -> bool:
        features = [*self.features.values(), *[self.label] * label]
        return any(user_features(each, self.is_tagger) for each in features)

    def needs_held_out(self, below: DeclaredPart, is_held_out: bool) -> bool:
        is_called = any(below is each for each in self.called_parts())
        if below.recipe.has_latent_features and not is_called:
            return bool(self.cv) or is_held_out
        return below.recipe.overfits(is_called)

    def overfits(self, is_called: bool) -> bool:
        return True

    def user_functions(self) -> list[Feature]:
        features = self.features_and_label().values()
        return list(dict.fromkeys(x.function for y in features for x in user_features(y, False)))

    def other_code(self) -> dict[str, object]:
        groups = self.cv.groups if self.cv else None
        code = {
            "the learner's code": [each.sweep for each in self.custom_learners],
            "metric=": self.scoring.custom and self.scoring.custom.function,
            "subject_to=": [each.allows for each in self.neighbours if each != valid_bio],
            "a constraint": [[each.function, each.by] for each in self.constraints],
            "groups=": groups if groups and user_features(groups, self.is_tagger) else None,
        }
        return {title: each for title, each in code.items() if each}

    def declaration(self) -> dict[str, str]:
        """The features are left out, as a model is checked against them whenever it is opened."""
        settings = {f"{name}=": repr(getattr(self, name)) for name in ("prune", "decode")}
        label = definition_for_serving(self.label)
        # Without its source, a function has no digest that every process agrees on.
        settings["the label"] = label.digest if label.has_source else self.label.name
        settings["subject_to="] = repr([each == valid_bio for each in self.neighbours])
        return super().declaration() | settings | {"the grid": digest(list(self.points))}

    def features_and_constraints(self) -> list[Any]:
        return [self.label, *self.features.values(), *self.constraints]

    def batches(self, pieces: list[Any]) -> list[list[Any]]:
        """Runs of pieces that can be answered apart. A constraint's groups may span any."""
        return [pieces] if any(x.by for x in self.constraints) else [[each] for each in pieces]

    def labelling(self, role: str) -> Labelling:
        """How the labels of the `data`, the `dev` or the `test` are read."""
        if self.task == "detection" and role == "data" and not self.cv:
            return None
        return "numbers" if self.task == "regression" else "classes"

    def _check_learner(self) -> None:
        traits, name = self.learner.traits, type(self.learner).__name__
        is_online, is_custom = traits.criterion == "loss", isinstance(self.learner, Custom)
        if is_custom and self.is_tagger:
            raise InputError(f"{self.learner} is a Sweep, which takes examples and not sentences")
        if self.parallel is not None:
            check_strategy(self.parallel, traits.kind, self.learner)
        if self.task == "regression" and self.task not in (traits.task, *traits.more_tasks):
            raise InputError(
                f"{name} cannot predict a real label; use PassiveAggressive, LinearSGD or SVR"
            )
        if self.task == "multilabel" and not is_online:
            raise InputError(f"{name} gives one label; for several use an online learner")
        if self.task != "classification" and self.is_tagger:
            raise InputError("a tagger gives each token one label, and not a number or a set")
        if self.task == "regression" and self.subject_to:
            raise InputError("subject_to= constrains labels, and this predicts a number")
        if isinstance(self.metric, Metric) and self.metric.is_error != (self.task == "regression"):
            kind = "numbers" if self.metric.is_error else "labels"
            raise InputError(f"metric={self.metric} is for {kind}, and this predicts none")
        if isinstance(self.metric, CustomMetric) and (needs := self.metric.needs) != "answers":
            start = f"the metric {self.metric.name} needs {needs}"
            if self.is_tagger or self.task == "regression":
                raise InputError(f"{start}, which only a classifier of examples gives")
            if needs == "probabilities" and not traits.logistic:
                raise InputError(f"{start}, and {name} gives none; use LogisticRegression")

    def _check_features(self) -> None:
        checked_decode(self.decode)
        inner = [each for feature in self.features.values() for each in feature.within()]
        for label in (plain_name(x.name) for x in self.label.within() if isinstance(x, Column)):
            if any(isinstance(each, Column) and plain_name(each.name) == label for each in inner):
                raise InputError(f"{self.label.name} is the label, so it cannot also be a feature")
        if any(isinstance(each, SentenceSource) != self.is_tagger for each in self.inputs()):
            raise InputError("data=, dev= and test= must all read sentences, or none of them")
        if not self.is_tagger:
            needy = [each.name for each in inner if each.needs_sentences]
            needy += ["decode="] * bool(self.decode) + ["span_f1"] * (
                self.metric is scoring.span_f1
            )
            if needy := needy + ["a constraint on neighbours"] * bool(self.neighbours):
                raise InputError(f"{needy[0]} needs sentences, from read.conll or read.sentences")
            return
        lay_out(self.features.values())
        has_history = any(isinstance(each, History) for each in inner)
        if has_history and self.learner.traits.by_columns:
            raise InputError('history cannot be learned under penalty="l1"')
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


def named_features(using: object) -> dict[str, Feature]:
    """Flattens nested lists."""
    if not (named := unique_names(_flatten(using))):
        raise InputError("using= needs at least one feature")
    return named


def _flatten(using: object) -> Iterator[Feature]:
    if isinstance(using, list | tuple):
        for each in using:
            yield from _flatten(each)
    else:
        yield as_feature(using, "each item of using=")
