"""The stages of a classifier, and what goes into each."""

import dataclasses
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from chares.learners.classifier.recipe import ClassifierRecipe
from chares.learners.classifier.survey import TITLES, Ingredients, Survey, joined
from chares.learners.custom.learner import Custom
from chares.learners.data.blocks import Magnitudes
from chares.learners.data.store import read_json, write_json
from chares.learners.data.targets import Scaling, Targets
from chares.learners.engine.recipe import ROLES
from chares.learners.engine.stages import Built, Plan, Stage, make_stage, settings_of
from chares.learners.fingerprints.digests import digest
from chares.learners.metrics.scoring import Figures, figures_from_json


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
    custom = survey.metric if recipe.scoring.custom else {}
    extracts = {
        role: stage("extract" if role == "data" else f"extract {role}", code, each)
        for role, each in survey.data.items()
    }

    examples = {
        role: {f"the examples of {TITLES[role]}": _checksum(x)} for role, x in extracts.items()
    }
    targets = _targets(extracts["data"]) if recipe.task == "regression" else Targets()
    grouping = {x: y for x, y in {name: survey, **(above or {})}.items() if y.groups}
    groups = joined(sorted({item for each in grouping.values() for item in each.groups.items()}))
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
        validate = evaluate = None
        if recipe.cv:
            validate = after("cross-validate", scored("data", "groups="), survey.folds, custom)
        if test:
            evaluate = after("evaluate", scored("test", "a constraint"), test, custom, obeyed)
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
            validate=validate,
            hold_out=after("hold out", {"the groups": code_of_groups} if groups else {}, groups),
            evaluate=evaluate,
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
