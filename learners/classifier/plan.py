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
from chares.learners.data.blocks import Magnitudes
from chares.learners.data.store import read_json, write_json
from chares.learners.data.targets import Scaling, Targets
from chares.learners.metrics.scoring import Figures, figures_from_json
from chares.learners.spec.definition import Definition, definition_for_caching
from chares.learners.spec.fingerprint import digest, reach
from chares.learners.spec.packages import as_in_format_1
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
    groups: Ingredients
    # These are evidence, and are not in the names of folders.
    definitions: dict[str, Definition]  # of the features and the label, by title
    other_code: Ingredients  # by title
    learner_code: Ingredients  # by the keys of the user's own learners

    @staticmethod
    def of(recipe: ClassifierRecipe, spool: Path, is_format_1: bool = False) -> "Survey":
        """`is_format_1` is for going on from a checkpoint whose stages that format named."""
        definitions = {x: definition_for_caching(y) for x, y in recipe.features_and_label().items()}
        other = {x: definition_for_caching(y).digest for x, y in recipe.other_code().items()}
        learners = {x.key: definition_for_caching(x.sweep).digest for x in recipe.custom_learners}
        with as_in_format_1(is_format_1):
            return Survey._of(recipe, spool, definitions, other, learners)

    @staticmethod
    def _of(recipe: ClassifierRecipe, spool: Path, *evidence: Any) -> "Survey":
        code = {title: digest(each) for title, each in recipe.features_and_label().items()}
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
        cv, folds, groups = recipe.cv, {}, {}
        if cv:
            folds = {"cv=": digest([cv.count, cv.split, cv.groups])}
        if cv and cv.groups:
            folds |= _files_of([cv.groups])
            groups = {
                f"the groups by {cv.groups.name}": digest([cv.groups, _files_of([cv.groups])])
            }
        return Survey(
            signature_of(recipe),
            code,
            data,
            {"subject_to=": digest(recipe.neighbours)} if recipe.neighbours else {},
            rules | _files_of(recipe.constraints) | _code_of(recipe.partners()),
            {"metric=": _metric_digest(recipe)},
            folds,
            {each.key: digest(each.sweep) for each in recipe.custom_learners},
            groups,
            *evidence,
        )


def _metric_digest(recipe: ClassifierRecipe) -> str:
    if (custom := recipe.marking.custom) is None:
        return digest([repr(recipe.measure), "metric"])
    custom.check_what_it_is_given()
    is_plain = custom.needs == "answers" and not custom.lower_is_better
    return digest(
        [custom.function, custom.name, *[custom.needs, custom.lower_is_better] * (not is_plain)]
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
    # The parts whose groups= must stay together in those folds: itself, and those above it.
    grouped_by: tuple[str, ...]
    scaling: Scaling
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


def store_checksum(extraction: Stage, checksum: str) -> None:
    write_json(extraction.folder / "checksum.json", checksum)


def _checksum(extraction: Stage) -> str:
    return read_json(extraction.folder / "checksum.json") or "not extracted"


def _targets(extraction: Stage) -> Targets:
    """Until they are known, they are taken to be of a size that changes no default."""
    if (result := extraction.result()) is None:
        return Targets()
    _, rows, _, _, magnitudes, *_ = result
    return Targets.of(Magnitudes(*magnitudes), rows)


def plan_classifier(
    name: str,
    recipe: ClassifierRecipe,
    directory: Path,
    survey: Survey,
    upstream: Ingredients | None = None,
    partners: Ingredients | None = None,
    built: Mapping[str, Built] | None = None,
    is_upstream: bool = False,
    above: Mapping[str, Survey] | None = None,
) -> ClassifierPlan:
    """`above` are the surveys of the classifiers that build on it, at any remove."""
    stage, code = functools.partial(make_stage, directory, name), survey.code | (upstream or {})
    data, dev, test = map(survey.data.get, ROLES)
    assert data is not None
    custom = survey.metric if recipe.marking.custom else {}
    extracts = {
        role: stage("extract" if role == "data" else f"extract {role}", code, each)
        for role, each in survey.data.items()
    }

    examples = {
        role: {f"the examples of {_DATA[role]}": _checksum(x)} for role, x in extracts.items()
    }
    targets = _targets(extracts["data"]) if recipe.task == "regression" else Targets()
    grouping = {x: y for x, y in {name: survey, **(above or {})}.items() if y.groups}
    groups = _joined(sorted({item for each in grouping.values() for item in each.groups.items()}))
    code_of_groups = digest(
        sorted({each.other_code.get("groups=", "") for each in grouping.values()})
    )

    def code_of(*titles: str) -> Ingredients:
        return {title: survey.other_code[title] for title in titles if title in survey.other_code}

    def plan(recipe: ClassifierRecipe, point: str) -> ClassifierPlan:
        learner, scaling = recipe.learner.for_targets(targets)
        if learner is not recipe.learner:
            recipe = dataclasses.replace(recipe, learner=learner)
        prune = settings_of(recipe, "prune")
        pruning = f"prune={recipe.prune}" if point else ""
        trained = code | data | prune | survey.neighbours
        trained |= settings_of(recipe, "learner", "parallel", "shards", "epochs", "seed", "decode")
        trained |= {"the scaling of the targets": repr(scaling)} if scaling != Scaling() else {}
        learned = examples["data"] | code_of("subject_to=")
        if isinstance(recipe.learner, Custom):
            trained["the learner's code"] = survey.learners[recipe.learner.key]
            learned["the learner's code"] = survey.learner_code[recipe.learner.key]
        if recipe.stops_early and dev:
            trained |= dev | survey.metric | settings_of(recipe, "patience")
            learned |= examples["dev"] | code_of("metric=")

        def after(kind: str, evidence: Ingredients, *more: Ingredients) -> Stage:
            made = stage(kind, trained, *more)
            return dataclasses.replace(made, point=point, evidence=learned | evidence)

        def scored(role: str, *titles: str) -> Ingredients:
            return examples[role] | code_of("metric=", *titles)

        lexicon = stage("lexicon", code, data, prune)
        lexicon = dataclasses.replace(lexicon, point=pruning, evidence=examples["data"])
        obeyed = survey.constraints | (partners or {})
        return ClassifierPlan(
            name=name,
            directory=directory,
            recipe=recipe,
            survey=survey,
            built=built or {},
            extracts=extracts,
            lexicon=lexicon,
            train=after("train", {}),
            evaluate_dev=after("evaluate dev", scored("dev"), dev, custom) if dev else None,
            validate=after("cross-validate", scored("data", "groups="), survey.folds, custom)
            if recipe.cv
            else None,
            hold_out=after("hold out", {"the groups": code_of_groups} if groups else {}, groups),
            evaluate=after("evaluate", scored("test", "a constraint"), test, custom, obeyed)
            if test
            else None,
            is_upstream=is_upstream,
            scaling=scaling,
            grouped_by=tuple(grouping),
            point=point,
        )

    if not recipe.points:
        return plan(recipe, "")
    rivals = tuple(plan(recipe.at(title), title) for title in recipe.points)
    scores = [each.trial_score() for each in rivals]
    merits = [recipe.measure.merit(each) for each in scores if each is not None]
    best = merits.index(max(merits)) if len(merits) == len(rivals) else 0
    return dataclasses.replace(rivals[best], rivals=rivals)
