"""The stages of a classifier, and what goes into each."""

import dataclasses
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chares.learners.metrics.scoring import Figures, figures_from_json
from chares.learners.spec.fingerprint import digest, reach
from chares.learners.spec.plan import Built, Plan, Stage, make_stage, settings_of
from chares.learners.spec.recipe import ROLES, ClassifierRecipe
from chares.learners.spec.signature import contents_of, signature_of

Ingredients = dict[str, str]
_DATA = {"data": "the data", "dev": "the development data", "test": "the test data"}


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

    @staticmethod
    def of(recipe: ClassifierRecipe, spool: Path) -> "Survey":
        code = {f"the feature {name}": digest(each) for name, each in recipe.features.items()}
        code["the label"] = digest(recipe.label)
        for file in reach([recipe.features, recipe.label]).files:
            code[f"the file {file}"] = code.get(f"the file {file}", "") + contents_of(file)
        data = {
            role: {
                _DATA[role]: getattr(recipe, role).fingerprint(spool),
                f"the kind of label in {_DATA[role]}": repr(
                    [recipe.task, recipe.labelling(role), recipe.learns_spans]
                ),
            }
            for role in ROLES
            if getattr(recipe, role)
        }
        cv, measure = recipe.cv, recipe.marking.custom or repr(recipe.measure)
        return Survey(
            signature_of(recipe),
            code,
            data,
            {"subject_to=": digest(recipe.neighbours)} if recipe.neighbours else {},
            {f"the constraint {each.name}": digest(each) for each in recipe.constraints},
            {"metric=": digest([measure, recipe.marking.custom_name])},
            {"cv=": digest([cv.count, cv.split, cv.groups])} if cv else {},
        )


@dataclass(frozen=True, kw_only=True)
class ClassifierPlan(Plan):
    """With a grid, it is one point's: the best once all have been tried, or else the first."""

    recipe: ClassifierRecipe
    survey: Survey
    built: Mapping[str, Built]
    extracts: dict[str, Stage]  # by role
    lexicon: Stage
    evaluate_dev: Stage | None
    validate: Stage | None
    hold_out: Stage
    is_upstream: bool  # of another classifier, which needs its answers out of fold
    point: str = ""
    rivals: tuple["ClassifierPlan", ...] = ()  # the plans of all the points

    @property
    def extract(self) -> Stage:
        return self.extracts["data"]

    def trial(self) -> list[Stage]:
        """What it takes to score a point of the grid."""
        if self.validate:
            return [self.validate]
        return [self.train, self.evaluate_dev] if self.evaluate_dev else []

    def trial_score(self) -> float | None:
        if (result := self.trial()[-1].result()) is None:
            return None
        found = result["folds"] if self.validate else [result]
        figures: list[Figures] = list(map(figures_from_json, found))
        return sum(map(self.recipe.measure.read, figures)) / len(figures)

    def is_chosen(self) -> bool:
        return all(each.trial()[-1].result() is not None for each in self.rivals)

    def stages(self) -> list[Stage]:
        trials = [stage for each in self.rivals for stage in (each.lexicon, *each.trial())]
        own = [self.lexicon, self.train, self.evaluate_dev, self.validate]
        own += [self.hold_out if self.is_upstream else None, self.evaluate]
        every = [*self.extracts.values(), *trials, *own]
        return list({each.folder: each for each in every if each}.values())

    def worth_keeping(self) -> list[Stage]:
        return [*self.stages(), self.hold_out]


def plan_classifier(
    name: str,
    recipe: ClassifierRecipe,
    directory: Path,
    survey: Survey,
    upstream: Ingredients | None = None,
    partners: Ingredients | None = None,
    built: Mapping[str, Built] | None = None,
    is_upstream: bool = False,
) -> ClassifierPlan:
    stage, code = functools.partial(make_stage, directory, name), survey.code | (upstream or {})
    data, dev, test = map(survey.data.get, ROLES)
    assert data is not None
    custom = survey.metric if recipe.marking.custom else {}
    extracts = {
        role: stage("extract" if role == "data" else f"extract {role}", code, each)
        for role, each in survey.data.items()
    }

    def plan(recipe: ClassifierRecipe, point: str) -> ClassifierPlan:
        prune = settings_of(recipe, "prune")
        trained = code | data | prune | survey.neighbours
        trained |= settings_of(recipe, "learner", "parallel", "shards", "epochs", "seed", "decode")
        if recipe.stops_early and dev:
            trained |= dev | survey.metric | settings_of(recipe, "patience")

        def after(kind: str, *more: Ingredients) -> Stage:
            return dataclasses.replace(stage(kind, trained, *more), point=point)

        obeyed = survey.constraints | (partners or {})
        return ClassifierPlan(
            name=name,
            directory=directory,
            recipe=recipe,
            survey=survey,
            built=built or {},
            extracts=extracts,
            lexicon=stage("lexicon", code, data, prune),
            train=after("train"),
            evaluate_dev=after("evaluate dev", dev, custom) if dev else None,
            validate=after("cross-validate", survey.folds, custom) if recipe.cv else None,
            hold_out=after("hold out"),
            evaluate=after("evaluate", test, custom, obeyed) if test else None,
            is_upstream=is_upstream,
            point=point,
        )

    if not recipe.points:
        return plan(recipe, "")
    rivals = tuple(plan(recipe.at(title), title) for title in recipe.points)
    scores = [each.trial_score() for each in rivals]
    merits = [recipe.measure.merit(each) for each in scores if each is not None]
    best = merits.index(max(merits)) if len(merits) == len(rivals) else 0
    return dataclasses.replace(rivals[best], rivals=rivals)
