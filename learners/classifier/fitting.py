"""Trains a classifier's model, or its folds' models, as a group of fits for each stage."""

import math
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import chares
from chares.learners.classifier import validation
from chares.learners.classifier.dealing import (
    Deal,
    write_dev_shard,
    write_shards,
)
from chares.learners.classifier.models import Model, assemble, score_shard
from chares.learners.classifier.settings import ClassifierSettings, settings_named
from chares.learners.classifier.stages import ClassifierStages
from chares.learners.classifier.validation import FoldScorer
from chares.learners.classifier.waves import Waves
from chares.learners.console import count
from chares.learners.data.blocks import Label
from chares.learners.data.lexicon import open_keys, open_numbers
from chares.learners.data.shards import open_shard, write_label_sets
from chares.learners.engine.stages import Build, Stage
from chares.learners.engine.task_pool import TaskPool
from chares.learners.engine.training import CurveFields, StepResult, Training
from chares.learners.linear.learner import PATIENCE, Learner
from chares.learners.linear.model import LinearModel
from chares.learners.linear.sparse_model import pruned
from chares.learners.metrics.scoring import PartialScore
from chares.learners.strategies.fit import CurveMerger, Fit
from chares.learners.strategies.sharded_problems import (
    Assignment,
    DataShape,
    ShardedStrategy,
    SolverStatus,
)
from chares.native.arrays import Floats


@chares.saved_as("chares:DevValidator")
@dataclass(frozen=True)
class DevValidator:
    """Scores the weights of each pass on the development data, for early stopping."""

    name: str
    learner: Learner
    shape: DataShape
    shard: str
    labels: list[Label]
    patience: int

    def score(self, solution: object) -> float:
        recipe = settings_named(self.name)
        model = assemble(self.learner, self.shape, [solution])
        shard, measure = open_shard(chares.directory() / self.shard), recipe.measure
        part = score_shard(model, recipe.scoring, shard, self.labels)
        return measure.as_score(measure.read(recipe.scoring.combine([part])))


@chares.saved_as("chares:FitGroup")
@dataclass
class FitGroup(Training):
    """The fits of one stage. The driver saves this in its checkpoints, and they hold the
    weights."""

    shards: int
    folds: int  # It is 0 for one model of all the data.
    # Paths are relative, so that a run's directory can be moved between a stop and the resume.
    folds_file: str | None
    fits: list[Any] = field(default_factory=list)
    strategy: str = ""
    criterion: str = ""
    tolerance: float = 1.0
    most_passes: int = 1
    earlier_passes: int = 0  # These were made before the fallback solver took over.
    statuses: list[SolverStatus] = field(default_factory=list)
    curves: CurveMerger = field(default_factory=CurveMerger)
    folder: str | None = None  # If each fold has shards of its own, they are here.
    pass_limit: int | None = None  # It may be lower than `epochs=`.
    waves: Waves | None = None

    @staticmethod
    def of(stages: ClassifierStages, stage: Stage, folds: tuple[Path, int] | None) -> "FitGroup":
        recipe, shape, directory = stages.recipe, stages.shape, stages.context.directory
        problems = len(recipe.learner.problems(shape))
        strategy = recipe.parallel or recipe.learner.default_strategy(shape)
        given = recipe.shards or (None if recipe.parallel else recipe.learner.default_shards(shape))
        shards = given or strategy.default_shards(shape, chares.rank_count(), problems)
        if folds is None:
            return FitGroup(shards, 0, None)
        folder = str(stage.folder.relative_to(directory)) if recipe.has_fitted_features else None
        return FitGroup(shards, folds[1], str(folds[0].relative_to(directory)), folder=folder)

    def deals(self, stages: ClassifierStages) -> list[Deal]:
        """Names the files of each fold, or those of the one model."""
        if self.folder is None:
            return [Deal(stages)] * (self.folds or 1)
        paths = [stages.context.directory / str(each) for each in (self.folder, self.folds_file)]
        return [Deal(stages, (paths[0], paths[1], fold)) for fold in range(self.folds)]

    def by_columns(self, stages: ClassifierStages) -> bool:
        """Says whether its shards hold columns. Restored fits keep the strategy that they had."""
        learner = stages.recipe.learner
        strategy = stages.recipe.parallel or learner.default_strategy(stages.shape)
        return learner.traits.by_columns and (self.strategy or type(strategy).__name__) != "Sum"

    async def step(self, stages: ClassifierStages) -> StepResult:
        recipe, before = stages.recipe, sum(each.passes for each in self.statuses)
        left = min(recipe.most_passes, self.pass_limit or recipe.most_passes) - self.earlier_passes
        is_free = not recipe.parallel and self.strategy != "Sum" and left > PATIENCE
        fallback = recipe.learner.fallback() if is_free else None
        most = PATIENCE if fallback else left
        answers = await chares.gather(*(fit.step(most) for fit in self.fits))
        self.statuses, news = map(list, zip(*answers, strict=True))
        if recipe.is_tree:  # It has no learning curve, since each node is trained only once.
            nodes = sum(each.passes for each in self.statuses) - before
            return StepResult(nodes, "nodes", [], is_notable=False)
        merged = self.curves.merge(news, self.statuses)
        points = [self._point(recipe, *each) for each in merged.items()]
        # A pass is over all the classes, and most of the examples of a fold.
        passes = (sum(each.passes for each in self.statuses) - before) / len(self.fits)
        examples = passes * stages.shape.examples * max(self.folds - 1, 1)
        if fallback and self.is_done() and not self.has_converged:
            starts, shape = [], self._shape(stages)
            for fold in range(self.folds or 1):
                starts += fallback.split_solutions(await self.solutions(fold), shape)
            self.earlier_passes = PATIENCE
            await _create([self.assign(stages, fallback, None)], starts)
        elif self.waves and self.is_done() and not self.waves.is_last:
            for fold in range(self.folds or 1):
                self.waves.keep(stages, fold, await self.solutions(fold))
            self.waves.statuses = self.final_statuses()
            self.waves.finished += 1
            self.earlier_passes = 0
            await _create([self.assign(stages, _first_solver(stages), None)], None)
        return StepResult(examples, "examples", [] if self.waves else points, is_notable=True)

    async def discard(self) -> None:
        await chares.gather(*(fit.discard() for fit in self.fits))
        await chares.gather(*map(chares.destroy, self.fits))

    @property
    def has_converged(self) -> bool:
        return all(status.converged for status in self.statuses)

    def is_done(self) -> bool:
        """Between steps, its fits have all stopped only if no wave or fallback is to follow."""
        return all(status.stopped for status in self.statuses)

    def final_statuses(self) -> list[SolverStatus]:
        """Returns the status of every problem, with all its passes counted."""
        own = [replace(x, passes=x.passes + self.earlier_passes) for x in self.statuses]
        return [*(self.waves.statuses if self.waves else ()), *own]

    def progress(self) -> tuple[float, str]:
        done, state = self._progress_of_fits()
        return self.waves.progress(done) if self.waves else (done, state)

    def _progress_of_fits(self) -> tuple[float, str]:
        """Estimates the fraction done from the logarithm of the gap, which falls geometrically."""
        passes = max(status.passes for status in self.statuses)
        if self.criterion == "nodes":
            done = 1 - max(status.gap for status in self.statuses)
            return done, f"{count(passes, 'node')}" if passes else "clustering the labels"
        loss = self._loss(self.statuses)
        if not self.tolerance:
            return passes / self.most_passes, f"pass {passes:,}, loss {loss:.3g}"
        gap = max(status.gap for status in self.statuses)
        done = math.log(min(max(gap, self.tolerance), 1)) / math.log(min(self.tolerance, 0.999))
        measured = f", loss {loss:.4g}" if math.isfinite(loss) else ""
        return max(done, 0), f"pass {passes:,}{measured}, gap {gap:.1e}"

    async def solutions(self, fold: int = 0) -> list[Floats]:
        """Takes the weights of one fold's problems away from their fits, which then end."""
        size = len(self.statuses) // (self.folds or 1)
        members = slice(fold * size, (fold + 1) * size)
        weights: list[Floats] = await chares.gather(*(fit.finish() for fit in self.fits[members]))
        await chares.gather(*map(chares.destroy, self.fits[members]))
        return weights

    async def model(
        self, stages: ClassifierStages, fold: int, keep: list[Floats] | None = None
    ) -> Model:
        """Takes one fold's model, which has no lexicon. Its solutions are added to `keep`."""
        solutions = await self.solutions(fold)
        if keep is not None:
            keep += solutions
        if self.waves:
            self.waves.keep(stages, fold, solutions)
            return self.waves.model(stages, fold)
        model = assemble(stages.recipe.learner, stages.shape, solutions)
        return pruned(model, stages.recipe.min_weight) if isinstance(model, LinearModel) else model

    def _shape(self, stages: ClassifierStages) -> DataShape:
        return self.waves.shape(stages.shape) if self.waves else stages.shape

    async def fold_scorers(
        self, pool: TaskPool, stages: ClassifierStages, keep: list[Floats] | None = None
    ) -> AsyncIterator[FoldScorer]:
        """Takes each fold's model from its fits in turn. Its solutions are added to `keep`."""
        deals = self.deals(stages)
        # It cannot stop here, once solutions have been taken from the fits.
        await write_shards(pool, [(deal, self.shards, False) for deal in deals], None)
        for fold, deal in enumerate(deals):
            model = await self.model(stages, fold, keep)
            held = stages.context.directory / str(self.folds_file), fold
            yield FoldScorer(pool, stages, model, deal.shards(self.shards, False), *held)

    async def validate(
        self, pool: TaskPool, stages: ClassifierStages, keep: list[Floats] | None = None
    ) -> list[list[PartialScore]]:
        """Scores each fold's model on what it held out."""
        return await validation.partial_scores(stages, self.fold_scorers(pool, stages, keep))

    def _loss(self, statuses: list[SolverStatus]) -> float:
        return sum(each.objective for each in statuses) / (self.folds or 1)

    def _point(
        self, recipe: ClassifierSettings, passes: int, statuses: list[SolverStatus]
    ) -> CurveFields:
        point: CurveFields = {"pass": self.earlier_passes + passes, "loss": self._loss(statuses)}
        if self.tolerance:
            point["gap"] = max(each.gap for each in statuses)
        if (score := statuses[0].dev_score) is not None:
            # `as_score` is its own inverse.
            point[f"dev_{recipe.measure.name}"] = recipe.measure.as_score(score)
        return point

    def assign(
        self, stages: ClassifierStages, learner: Learner, validator: DevValidator | None
    ) -> "_GroupAssignments":
        recipe, shape = stages.recipe, self._shape(stages)
        strategy = recipe.parallel or learner.default_strategy(shape)
        problems = learner.problems_under(strategy, shape)
        shards = (each.shards(self.shards, self.by_columns(stages)) for each in self.deals(stages))
        paths = [[str(x.relative_to(stages.context.directory)) for x in each] for each in shards]
        decodes = learner.traits.is_structured or learner.traits.by_columns
        history = None if decodes else shape.decoder
        sets_path = stages.label_sets_path
        sets = str(sets_path.relative_to(stages.context.directory)) if sets_path else None
        held: list[tuple[str, int] | None] = [None]
        if self.folds_file:
            held = [(self.folds_file, fold) for fold in range(self.folds)]
        assignments = [
            Assignment(problem, own, recipe.seed, fold, history, validator, shape.scaling, sets)
            for own, fold in zip(paths, held, strict=True)
            for problem in problems
        ]
        self.strategy, self.criterion = type(strategy).__name__, learner.traits.criterion
        self.tolerance = min(problem.tolerance for problem in problems)
        self.most_passes, self.statuses = recipe.most_passes, [SolverStatus()] * len(assignments)
        self.curves = CurveMerger()
        return _GroupAssignments(self, strategy, assignments)


class _GroupAssignments(NamedTuple):
    group: FitGroup
    strategy: ShardedStrategy
    assignments: list[Assignment]


async def start(
    build: Build,
    groups: Sequence[tuple[FitGroup, ClassifierStages]],
    starts: list[Floats] | None = None,
) -> None:
    """Writes any missing shards, and creates the fits that a checkpoint has not restored.

    `starts` are the warm starts of a single group.
    """
    wanted = [
        (deal, group.shards, group.by_columns(stages))
        for group, stages in groups
        for deal in group.deals(stages)
    ]
    await write_shards(build.pool, wanted, "deal")
    validators: list[DevValidator | None] = []
    for _, stages in groups:
        recipe, validator, path = stages.recipe, None, stages.lexicon_path
        if recipe.start and not stages.start_path.exists():
            lexicon = open_keys(path), open_numbers(path)
            recipe.start.write_weights(stages.start_path, *lexicon, stages.shape)
        if (sets := stages.label_sets_path) and stages.shape.label_sets and not sets.exists():
            write_label_sets(sets, stages.shape.label_sets)
        if recipe.stops_early:
            shard, labels = await write_dev_shard(build.pool, Deal(stages))
            dev = build.relative(shard), labels, recipe.patience
            validator = DevValidator(stages.name, recipe.learner, stages.shape, *dev)
        validators.append(validator)
    # Fits of one shard are made as one array, so that they spread over the ranks. Made apart, each
    # would start on rank 0.
    alike: dict[object, list[_GroupAssignments]] = defaultdict(list)
    for (group, stages), validator in zip(groups, validators, strict=True):
        if not group.fits:
            work = group.assign(stages, _first_solver(stages), validator)
            alike[work.strategy if group.shards == 1 else id(group)].append(work)
    for batches in alike.values():
        await _create(batches, starts)


def _first_solver(stages: ClassifierStages) -> Learner:
    recipe, learner = stages.recipe, stages.recipe.learner
    return learner if recipe.parallel else learner.first_solver(stages.shape, recipe.most_passes)


async def _create(batches: list[_GroupAssignments], starts: list[Floats] | None) -> None:
    assignments = [each for work in batches for each in work.assignments]
    # An array is placed on the ranks in blocks, and each rank should get a share of every group.
    ranks = chares.rank_count() if len(batches) > 1 else 1
    order = sorted(range(len(assignments)), key=lambda at: at % ranks)
    solvers = list(await batches[0].strategy.start([assignments[at] for at in order], None))
    await chares.gather(*(x.warm_start(y) for x, y in zip(solvers, starts or (), strict=False)))
    fits = dict(zip(order, chares.create_array(Fit, len(solvers), solvers), strict=True))
    waiting = (fits[at] for at in range(len(fits)))
    for work in batches:
        work.group.fits = [next(waiting) for _ in work.assignments]
