"""`learn`, which declares a learned part of any family."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import chares
from chares.learners.engine import spec_import
from chares.learners.engine.folds import Folds, folds
from chares.learners.engine.part import AnyPart, Part
from chares.learners.engine.recipe import AnyRecipe, Origin
from chares.learners.fingerprints import packages
from chares.learners.grids import Grid, points_of
from chares.learners.metrics.custom import CustomMetric, custom_metric
from chares.learners.metrics.scoring import Metric

if TYPE_CHECKING:
    from chares.learners.classifier import Classifier
    from chares.learners.custom.sweep import Sweep
    from chares.learners.embedding import Clusters, Embedding, KMeans
    from chares.learners.embedding.learners import EmbeddingLearner
    from chares.learners.features.feature import Feature
    from chares.learners.language import Language
    from chares.learners.language.learners import LanguageLearner
    from chares.learners.linear.learner import Learner
    from chares.learners.tagging.decoding import Beam
    from chares.learners.vision import Vision
    from chares.learners.vision.learner import ImageLearner

# A family that lacks one of these arguments lets it pass if it has this value.
_UNSET: dict[str, object] = {"prune": 1, "patience": 3, "subject_to": ()}
_UNSET |= {"calibrate": True, "tune_thresholds": False}


# These overloads only tell a type checker which part a built-in learner gives.
@overload
def learn(
    label: Feature | None = ..., *, learner: Learner | Sweep, **rest: object
) -> Classifier: ...
@overload
def learn(*, learner: EmbeddingLearner, **rest: object) -> Embedding: ...
@overload
def learn(*, learner: KMeans, **rest: object) -> Clusters: ...
@overload
def learn(*, learner: LanguageLearner, **rest: object) -> Language: ...
@overload
def learn(*, learner: ImageLearner, **rest: object) -> Vision: ...
def learn(  # type: ignore[misc]
    label: Feature | None = None,
    *,
    using: object = None,
    data: object,
    learner: object,
    test: object = None,
    dev: object = None,
    prune: int = 1,
    cv: int | Folds | None = None,
    metric: Callable[..., float] | None = None,
    patience: int | None = None,
    decode: str | Beam | None = None,
    subject_to: object = (),
    start: object = None,
    weight: Feature | None = None,
    calibrate: bool = True,
    tune_thresholds: bool = False,
    min_weight: float | None = None,
    parallel: object = None,
    shards: int | None = None,
    epochs: int | None = None,
    seed: int = 0,
    name: str | None = None,
) -> AnyPart:
    """Declares a learned part. Nothing is read until `train()` or `chares train`.

    `label` defaults to the field of that name, and `using` to the indices of LIBSVM data.
    `prune` is the fewest training examples that a feature must occur in. `epochs` limits the
    passes over the data. Given `dev`, training stops `patience` epochs after its best score there,
    and keeps that model. A classifier can `start` from a saved one, an embedding from earlier
    vectors, and an image network from RBMs. `weight` gives each example's importance. A
    linear model drops its weights below `min_weight`. `name` defaults to the variable that the
    result is assigned to. See docs/specs.md.
    """
    home = sys._getframe(1).f_globals
    packages.register_spec(home.get("__file__"))
    file = Path(home.get("__file__", "interactive")).absolute()
    if name is not None and not re.fullmatch(r"\w[\w.-]*", name):
        raise chares.InputError(
            f"name= names files, so it takes letters, digits, _ . -: not {name!r}"
        )
    given = {"label": label, "using": using, "dev": dev, "test": test, "start": start}
    given |= {"prune": prune, "cv": cv, "metric": metric, "patience": patience, "decode": decode}
    given |= {"subject_to": subject_to, "parallel": parallel, "shards": shards, "epochs": epochs}
    given |= {"weight": weight, "calibrate": calibrate, "tune_thresholds": tune_thresholds}
    given["min_weight"] = min_weight
    learners = learner.points if isinstance(learner, Grid) else (learner,)
    part_type, recipe_type = _family_of(learners)
    given = _taken(given, recipe_type, learners) | {"data": data, "learner": learner, "seed": seed}
    fields = _with_grid(recipe_type.convert(_with_selection(given), file.parent), recipe_type)
    origin = Origin(file, home.get("__package__"), is_imported=spec_import.current is not None)
    recipe = recipe_type(**fields, origin=origin)
    recipe.refuse_incomparable_points()
    return part_type(recipe, name, home)


def _family_of(learners: Iterable[object]) -> tuple[type[AnyPart], type[AnyRecipe]]:
    """Importing a learner registers its family. An unknown learner is taken for a classifier."""
    found = set()
    for learner in learners:
        if isinstance(learner, type):
            raise TypeError(f"learner= takes an object such as {learner.__name__}(), not its class")
        bases = (each for each in type(learner).__mro__ if each in Part.families)
        found.add(Part.families[base] if (base := next(bases, None)) else None)
    if len(found) > 1:
        raise TypeError("the learners of a grid must all make the same kind of model")
    if family := found.pop():
        return family
    from chares.learners.classifier import Classifier, ClassifierRecipe

    return Classifier, ClassifierRecipe


def _taken(
    given: dict[str, object], recipe_type: type[AnyRecipe], learners: Iterable[object]
) -> dict[str, object]:
    """Returns the arguments that the learners take. It is an error to give any other."""
    for learner in learners:
        taken = recipe_type.arguments(learner)
        for name, value in given.items():
            unset = _UNSET.get(name)
            if not (name in taken or value is None or (type(value), value) == (type(unset), unset)):
                title = "label" if name == "label" else f"{name}="
                raise TypeError(f"{type(learner).__name__} takes no {title}")
        given = {name: value for name, value in given.items() if name in taken}
    return given


def _with_selection(given: dict[str, Any]) -> dict[str, object]:
    """Converts the short forms of `cv=` and `metric=`."""
    cv, metric = given.get("cv"), given.get("metric")
    if not isinstance(cv, Folds | Grid | None):
        given = given | {"cv": folds(cv)}
    if not isinstance(metric, Metric | CustomMetric | Grid | None):
        if not callable(metric):
            raise TypeError(f"metric= takes a function, such as macro_f1, not {metric!r}")
        given = given | {"metric": custom_metric(metric)}
    return given


def _with_grid(fields: dict[str, Any], recipe_type: type[AnyRecipe]) -> dict[str, Any]:
    """Lists the grid's points, and puts the settings of the first in the place of each grid."""
    tunable = {name: fields[name] for name in recipe_type.tunable if name in fields}
    if any(isinstance(value, Grid) for name, value in fields.items() if name not in tunable):
        *most, last = (f"{name}=" for name in recipe_type.tunable)
        raise TypeError(f"a grid goes in a learner's settings, or in {', '.join(most)} or {last}")
    points = {}
    for settings, titles in points_of(tunable):
        words = (
            title if name == "learner" else f"{name}={title}" for name, title in titles.items()
        )
        points[", ".join(words)] = settings
    return fields | next(iter(points.values())) | {"points": {} if "" in points else points}
