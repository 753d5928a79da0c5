"""Model selection for every family: grids, cross-validation, and held-out models for stacking."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from chares.learners.engine.folds import HELD_OUT_FOLDS, Fold
from chares.learners.engine.pipeline import Pipeline, PlanContext
from chares.learners.engine.recipe import AnyRecipe
from chares.learners.engine.report import CrossValidation, Report, Search, scores_from_json
from chares.learners.engine.run_directory import model_path
from chares.learners.engine.stages import Action, Build, Stage, keep_only, with_prerequisites
from chares.learners.fingerprints.digests import digest
from chares.learners.strategies.strategy import DivergedError


@dataclass(frozen=True)
class Candidate:
    """One point of a grid. A recipe with no grid has one candidate, whose title is empty."""

    title: str
    recipe: AnyRecipe
    pipeline: Pipeline

    @property
    def trial(self) -> Stage:
        """The stage whose result gives its score."""
        stage = self.validate or self.pipeline.evaluate_dev
        assert stage is not None
        return stage

    @functools.cached_property
    def validate(self) -> Stage | None:
        if self.pipeline.validate or not (cv := self.recipe.cv):
            return self.pipeline.validate
        folds = self._trained_without(cv.count or 0, cv.split, self.recipe.seed)

        async def score(build: Build, stage: Stage) -> dict[str, object]:
            partials = [await each.score_held_out(build) for each in folds]
            pooled = self.recipe.total([each for fold in partials for each in fold])
            scores = [dataclasses.asdict(self.recipe.total(fold)) for fold in partials]
            return {"folds": scores, "pooled": dataclasses.asdict(pooled), "converged": True}

        stage = self._after(folds, "cross-validate", score, f"the scores of {len(folds)} folds")
        metric = {"metric=": self.recipe.metric_digest()}
        return dataclasses.replace(stage, ingredients=stage.ingredients | metric)

    @functools.cached_property
    def hold_out(self) -> Stage | None:
        if self.pipeline.hold_out or not self._held_out_folds:
            return self.pipeline.hold_out

        async def note(build: Build, stage: Stage) -> bool:
            self.pipeline.write_held_out(stage.folder)
            return True

        summary = (
            f"a model for each of {HELD_OUT_FOLDS} folds, for the parts above it to learn from"
        )
        return self._after(self._held_out_folds, "hold out", note, summary)

    def divergence(self) -> str | None:
        """Returns the error, if its training or that of one of its folds has diverged."""
        context, pipeline = self.pipeline.context, self.pipeline
        hold_out = self.hold_out if context.is_held_out else None
        goals = pipeline.train, pipeline.completion, self.validate, hold_out
        errors = (context.diverged.get(each.folder) for each in with_prerequisites(goals))
        return next(filter(None, errors), None)

    def fold_models(self) -> list[Path]:
        if self.pipeline.hold_out:
            return sorted(self.pipeline.hold_out.folder.glob("model-*"))
        return [each.model_path for each in self._held_out_folds]

    def fold_scores(self) -> list[float]:
        assert self.validate is not None
        folds = map(scores_from_json, self.validate.result()["folds"])
        return list(map(self.recipe.measure.read, folds))

    def score(self) -> float:
        if not self.validate:
            return self.pipeline.dev_score()
        scores = self.fold_scores()
        return math.fsum(scores) / len(scores)

    @functools.cached_property
    def _held_out_folds(self) -> list[Pipeline]:
        """A learner that takes no `cv=` has no training data of its own to leave out."""
        if self.pipeline.hold_out or "cv" not in self.recipe.arguments(self.recipe.learner):
            return []
        return self._trained_without(HELD_OUT_FOLDS, "content", 0)

    def _trained_without(self, count: int, split: str | None, seed: int) -> list[Pipeline]:
        pipelines = []
        for fold in (Fold(index, count, split, seed) for index in range(count)):
            variant = ", ".join(filter(None, [self.title, str(fold)]))
            context = dataclasses.replace(self.pipeline.context, variant=variant)
            pipelines.append(dataclasses.replace(self.recipe, fold=fold).pipeline(context))
        return pipelines

    def _after(self, folds: list[Pipeline], kind: str, action: Action, summary: str) -> Stage:
        """Its ingredients are the model's own, so that a change to one can be named."""
        train, trains = self.pipeline.train, [each.train for each in folds]
        ingredients = train.ingredients | {"the folds": digest([x.folder.name for x in trains])}
        return self.pipeline.context.stage(
            kind, ingredients, action, summary, trains, train.evidence
        )


class Plan:
    """All the stages of one part. Until its grid has been tried, the first point stands for it."""

    def __init__(self, recipe: AnyRecipe, context: PlanContext) -> None:
        self.name, self.recipe, self.context = context.name, recipe, context
        recipes = {title: recipe.at(title) for title in recipe.points} or {"": recipe}
        self.candidates = [
            Candidate(title, each, each.pipeline(dataclasses.replace(context, variant=title)))
            for title, each in recipes.items()
        ]
        if context.diverged:
            errors = [each.divergence() for each in self.candidates]
            if all(errors):
                raise DivergedError(f"every point of the grid diverged; {errors[0]}")
            self.candidates = [x for x, y in zip(self.candidates, errors, strict=True) if not y]
        self.trials = [each.trial for each in self.candidates] if recipe.points else []
        self.is_chosen = all(each.is_done() for each in self.trials)
        self.chosen = self.candidates[0]
        if self.trials and self.is_chosen:
            self.chosen = max(
                self.candidates, key=lambda each: recipe.measure.as_score(each.score())
            )
        self.pipeline = self.chosen.pipeline

    @property
    def hold_out(self) -> Stage | None:
        """The stage of its held-out models, if a part above it needs those."""
        return self.chosen.hold_out if self.context.is_held_out else None

    def training_goals(self) -> Sequence[Stage | None]:
        """Returns the stages that can be planned now, apart from the test."""
        return [*self.trials, *(self._own_goals() if self.is_chosen else ())]

    def stages(self) -> list[Stage]:
        """Lists all its stages, in an order in which they can run."""
        pipeline = self.pipeline
        goals = *pipeline.reads, *self.trials, *self._own_goals(), pipeline.evaluate
        return with_prerequisites(goals)

    def possible_stages(self) -> list[Stage]:
        """Lists the stages that it would have whichever point won, and whatever built on it."""
        return with_prerequisites(
            stage
            for each in self.candidates
            for stage in (
                *(each.pipeline.train, each.pipeline.evaluate_dev, each.pipeline.evaluate),
                *(each.pipeline.completion, each.validate, each.hold_out),
            )
        )

    def report(self) -> Report:
        recipe, chosen, measure = self.recipe, self.chosen, None
        cv = search = None
        if recipe.cv and chosen.validate:
            result, measure = chosen.validate.result(), recipe.measure
            pooled = scores_from_json(result["pooled"])
            cv = CrossValidation.of(
                measure, chosen.fold_scores(), pooled, result["converged"], recipe.cv.confidence
            )
            cv = dataclasses.replace(cv, best_of=len(self.candidates))
        if recipe.points:
            scores, measure = {each.title: each.score() for each in self.candidates}, recipe.measure
            where = "cross-validation" if cv else "the development data"
            search = Search(measure.name, measure.is_share, where, scores, chosen.title)
        path = str(model_path(self.context.directory, self.name))
        return self.pipeline.report({"name": self.name, "model": path, "cv": cv, "search": search})

    def remove_outdated(self) -> None:
        """The held-out models stay even if this build had no use for them, since the next may."""
        spare = with_prerequisites([self.chosen.hold_out])
        keep_only(self.pipeline.train.home, self.stages(), spare)
        self.pipeline.tidy([each.pipeline for each in self.candidates])

    def _own_goals(self) -> Sequence[Stage | None]:
        own = self.pipeline.train, self.pipeline.completion, self.pipeline.evaluate_dev
        return *own, self.chosen.validate, self.hold_out
