"""The stages of a classifier, and what goes into each."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chares.learners.classifier.recipe import ClassifierRecipe
from chares.learners.classifier.signature import contents_of, signature_of
from chares.learners.custom.learner import Custom
from chares.learners.metrics.scoring import Figures, figures_from_json
from chares.learners.spec.fingerprint import digest, reach
from chares.learners.spec.plan import Built, Plan, Stage, make_stage, settings_of
from chares.learners.spec.recipe import ROLES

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
    learners: Ingredients  # a user's own, by their keys

    @staticmethod
    def of(recipe: ClassifierRecipe, spool: Path) -> "Survey":
        code = {f"the feature {name}": digest(each) for name, each in recipe.features.items()}
        code["the label"] = digest(recipe.label)
        code |= _files_of([*recipe.features.values(), recipe.label])
        # Their models may come out the same from features that treat this data differently.
        code |= _code_of(recipe.upstream())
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
        rules = _joined((f"the constraint {x.name}", digest(x)) for x in recipe.constraints)
        cv, folds = recipe.cv, {}
        if cv:
            folds = {"cv=": digest([cv.count, cv.split, cv.groups])}
            folds |= _files_of([cv.groups] if cv.groups else [])
        measure = recipe.marking.custom or repr(recipe.measure)
        return Survey(
            signature_of(recipe),
            code,
            data,
            {"subject_to=": digest(recipe.neighbours)} if recipe.neighbours else {},
            rules | _files_of(recipe.constraints) | _code_of(recipe.partners()),
            {"metric=": digest([measure, recipe.marking.custom_name])},
            folds,
            {each.key: digest(each.sweep) for each in recipe.custom_learners},
        )


def _files_of(declared: Iterable[Any]) -> Ingredients:
    return _joined((f"the file {file}", contents_of(file)) for file in reach(declared).files)


def _code_of(parts: list[Any]) -> Ingredients:
    """The features of those that are classifiers, and of the classifiers below them."""
    found, below = [], {part._key: part for part in parts}
    for part in (waiting := list(parts)):
        if isinstance(recipe := getattr(part, "_recipe", None), ClassifierRecipe):
            code = digest([recipe.features, _files_of(recipe.features.values())])
            found.append((f"a feature of {part.name}", code))
            new = {each._key: each for each in recipe.upstream() if each._key not in below}
            below |= new
            waiting += new.values()
    return _joined(found)


def _joined(digests: Iterable[tuple[str, str]]) -> Ingredients:
    """Names can repeat, as those of lambdas do."""
    joined: Ingredients = {}
    for name, each in digests:
        joined[name] = joined.get(name, "") + each
    return joined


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

    @property
    def folds_file(self) -> Path:
        """All the points of a grid share it."""
        return self.extract.folder / f"folds-{digest([self.survey.folds, self.recipe.seed])}"

    @property
    def dev_shard(self) -> Path:
        return self.extracts["dev"].folder / f"for-{self.lexicon.folder.name}"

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

    def remove_outdated(self) -> None:
        super().remove_outdated()
        shared = set(self.extract.folder.glob("folds-*")) - {self.folds_file}
        if "dev" in self.extracts:
            shards = {each.dev_shard for each in (self, *self.rivals)}
            shared |= set(self.extracts["dev"].folder.glob("for-*")) - shards
        for path in shared:
            path.unlink()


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
        pruning = f"prune={recipe.prune}" if point else ""
        trained = code | data | prune | survey.neighbours
        trained |= settings_of(recipe, "learner", "parallel", "shards", "epochs", "seed", "decode")
        if isinstance(recipe.learner, Custom):
            trained["the learner's code"] = survey.learners[recipe.learner.key]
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
            lexicon=dataclasses.replace(stage("lexicon", code, data, prune), point=pruning),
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
