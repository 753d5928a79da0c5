"""The digests of a classifier's code and data, from which its stages are planned."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chares.learners.classifier.settings import ClassifierSettings, settings_named
from chares.learners.classifier.signature import contents_of, signature_of
from chares.learners.engine.pipeline import ROLE_TITLES, ROLES, PlanContext
from chares.learners.engine.stages import Ingredients
from chares.learners.fingerprints.definition import Definition, definition_for_caching
from chares.learners.fingerprints.digests import dependencies_of, digest
from chares.learners.fingerprints.packages import as_in_format_1


@dataclass(frozen=True)
class Survey:
    """The digests of a recipe's code and data. Features can change what they refer to, so these
    are taken before any has run."""

    signature: dict[str, Any]
    code: Ingredients
    data: dict[str, Ingredients]  # by role
    neighbours: Ingredients
    constraints: Ingredients
    metric: Ingredients
    folds: Ingredients
    learners: Ingredients  # a user's own, by their keys
    groups: Ingredients
    # These are evidence, and are not in the names of folders.
    definitions: dict[str, Definition]  # of the features and the label, by title
    other_code: Ingredients  # by title
    learner_code: Ingredients  # by the keys of the user's own learners

    @staticmethod
    def of(recipe: ClassifierSettings, spool: Path, is_format_1: bool = False) -> "Survey":
        """`is_format_1` is for going on from a checkpoint whose stages that format named."""
        features, own, cv = recipe.features_and_label(), recipe.custom_learners, recipe.cv
        definitions = {title: definition_for_caching(each) for title, each in features.items()}
        other = {x: definition_for_caching(y).digest for x, y in recipe.other_code().items()}
        learner_code = {each.key: definition_for_caching(each.sweep).digest for each in own}
        with as_in_format_1(is_format_1):
            code = {title: digest(each) for title, each in features.items()}
            # Their models may come out the same from features that treat this data differently.
            code |= _files_of(features.values()) | _code_of(recipe.upstream())
            rules = joined((f"the constraint {x.name}", digest(x)) for x in recipe.constraints)
            folds, groups = {"cv=": digest([cv.count, cv.split, cv.groups])} if cv else {}, {}
            if cv and cv.groups:
                folds |= (files := _files_of([cv.groups]))
                groups = {f"the groups by {cv.groups.name}": digest([cv.groups, files])}
            return Survey(
                signature=signature_of(recipe),
                code=code,
                data={x: _data(recipe, x, spool) for x in ROLES if getattr(recipe, x)},
                neighbours={"subject_to=": digest(recipe.neighbours)} if recipe.neighbours else {},
                constraints=rules | _files_of(recipe.constraints) | _code_of(recipe.partners()),
                metric={"metric=": recipe.metric_digest()},
                folds=folds,
                learners={each.key: digest(each.sweep) for each in own},
                groups=groups,
                definitions=definitions,
                other_code=other,
                learner_code=learner_code,
            )


def _data(recipe: ClassifierSettings, role: str, spool: Path) -> Ingredients:
    kind = [recipe.task, recipe.labelling(role), recipe.learns_spans]
    return {
        ROLE_TITLES[role]: getattr(recipe, role).fingerprint(spool),
        f"the kind of label in {ROLE_TITLES[role]}": repr(kind),
    }


def survey_of(name: str, context: PlanContext) -> Survey:
    """Returns the survey of a classifier in this build, with all the points of its grid."""

    def take() -> Survey:
        return Survey.of(settings_named(name), context.spool, context.is_format_1)

    return context.once(("survey", name), take)


def _files_of(declared: Iterable[Any]) -> Ingredients:
    return joined(
        (f"the file {file}", contents_of(file)) for file in dependencies_of(declared).files
    )


def _code_of(parts: list[Any]) -> Ingredients:
    """The features of those that are classifiers, and of the classifiers below them."""
    found, below = [], {part.identity: part for part in parts}
    for part in (waiting := list(parts)):
        if isinstance(recipe := getattr(part, "recipe", None), ClassifierSettings):
            code = digest([recipe.features, _files_of(recipe.features.values())])
            found.append((f"a feature of {part.name}", code))
            new = {each.identity: each for each in recipe.upstream() if each.identity not in below}
            below |= new
            waiting += new.values()
    return joined(found)


def joined(digests: Iterable[tuple[str, str]]) -> Ingredients:
    """Names can repeat, as those of lambdas do."""
    joined: Ingredients = {}
    for name, each in digests:
        joined[name] = joined.get(name, "") + each
    return joined
