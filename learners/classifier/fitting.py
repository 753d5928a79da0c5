"""The fits of one stage of a classifier, and the starting of many such at the same time."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import chares
from chares.learners.classifier.assembling import Model, assemble, score_shard
from chares.learners.classifier.plan import ClassifierPlan
from chares.learners.classifier.preparation import Prepared, deal, deal_dev, shard_paths
from chares.learners.classifier.recipe import ClassifierRecipe
from chares.learners.data.blocks import Label
from chares.learners.data.shards import open_shard
from chares.learners.engine.hand import recipes
from chares.learners.engine.task_pool import TaskPool
from chares.learners.engine.training import Figures, StepResult
from chares.learners.metrics.scoring import PartialScore
from chares.learners.strategies.curves import CurveMerger
from chares.learners.strategies.fit import Fit
from chares.learners.strategies.problems import (
    Assignment,
    DataShape,
    Learner,
    SolverStatus,
    Strategy,
)
from chares.native.arrays import Floats

_PATIENCE = 300  # passes, after which a learner's successor takes over


@chares.saved_as("chares:DevValidator")
@dataclass(frozen=True)
class DevValidator:
    name: str
    learner: Learner
    shape: DataShape
    shard: str
    labels: list[Label]
    patience: int

    def merit(self, solution: Any) -> float:
        recipe = recipes[self.name]
        assert isinstance(recipe, ClassifierRecipe)
        model = assemble(self.learner, self.shape, [solution])
        shard, measure = open_shard(chares.directory() / self.shard), recipe.measure
        part = score_shard(model, recipe.scoring, shard, self.labels)
        return measure.merit(measure.read(recipe.scoring.figures([part])))


@chares.saved_as("chares:FitGroup")
@dataclass
class FitGroup:
    """The driver keeps one of these in its checkpoints. It holds no weights: the fits do."""

    shards: int
    folds: int  # or 0, for one model of all the data
    # Paths are relative, so that a run's directory can be moved between a stop and the resume.
    folds_file: str | None
    fits: list[Any] = field(default_factory=list)
    strategy: str = ""
    criterion: str = ""
    tolerance: float = 1.0
    most_passes: int = 1
    earlier_passes: int = 0  # before a successor took over
    standings: list[SolverStatus] = field(default_factory=list)
    trails: CurveMerger = field(default_factory=CurveMerger)
    evidence: str = ""  # a digest of that of its stage; checkpoints of format 1 lack it

    @staticmethod
    def of(plan: ClassifierPlan, prepared: Prepared, folds: tuple[Path, int] | None) -> "FitGroup":
        recipe, shape = plan.recipe, prepared.shape
        problems = len(recipe.learner.problems(shape))
        strategy = recipe.parallel or recipe.learner.default_strategy(shape)
        shards = recipe.shards or strategy.default_shards(shape, chares.rank_count(), problems)
        if folds is None:
            return FitGroup(shards, 0, None)
        return FitGroup(shards, folds[1], str(folds[0].relative_to(plan.directory)))

    async def step(
        self, plan: ClassifierPlan, prepared: Prepared, series: str | None
    ) -> StepResult:
        recipe, before = plan.recipe, sum(each.passes for each in self.standings)
        left = recipe.most_passes - self.earlier_passes
        is_free = not (recipe.parallel or self.earlier_passes) and left > _PATIENCE
        successor = recipe.learner.successor() if is_free else None
        most = _PATIENCE if successor else left
        answers = await chares.gather(*(fit.step(most) for fit in self.fits))
        self.standings, news = map(list, zip(*answers, strict=True))
        merged = self.trails.merge(news, self.standings)
        points = [self._point(recipe, *each) for each in merged.items()]
        # A pass is over all the classes, and most of the examples of a fold.
        passes = (sum(each.passes for each in self.standings) - before) / len(self.fits)
        examples = passes * prepared.shape.examples * max(self.folds - 1, 1)
        if successor and self.is_done() and not all(each.converged for each in self.standings):
            starts = []
            for fold in range(self.folds or 1):
                starts += successor.divide((await self.solutions(fold))[0], prepared.shape)
            self.earlier_passes = _PATIENCE
            await _create([self._assign(plan, prepared, successor, None)], starts)
        return StepResult(examples, "examples", {series: points} if series else {}, is_notable=True)

    async def discard(self) -> None:
        await chares.gather(*(fit.discard() for fit in self.fits))
        await chares.gather(*map(chares.destroy, self.fits))

    def is_done(self) -> bool:
        return all(standing.stopped for standing in self.standings)

    def progress(self) -> tuple[float, str]:
        """The gap falls about geometrically, so the fraction done goes by its logarithm."""
        passes = max(standing.passes for standing in self.standings)
        loss = self._loss(self.standings)
        if not self.tolerance:
            return passes / self.most_passes, f"pass {passes:,}, loss {loss:.3g}"
        gap = max(standing.gap for standing in self.standings)
        done = math.log(min(max(gap, self.tolerance), 1)) / math.log(min(self.tolerance, 0.999))
        measured = f", loss {loss:.4g}" * math.isfinite(loss)
        return max(done, 0), f"pass {passes:,}{measured}, gap {gap:.1e}"

    async def solutions(self, fold: int = 0) -> tuple[list[Floats], list[SolverStatus]]:
        """Takes the weights of one fold's problems away from their fits, which then end."""
        size = len(self.standings) // (self.folds or 1)
        members = slice(fold * size, (fold + 1) * size)
        weights = await chares.gather(*(fit.finish() for fit in self.fits[members]))
        await chares.gather(*map(chares.destroy, self.fits[members]))
        return weights, self.standings[members]

    async def validate(
        self,
        crew: TaskPool,
        plan: ClassifierPlan,
        prepared: Prepared,
        keep: list[Floats] | None = None,
    ) -> list[list[PartialScore]]:
        """Scores each fold's model on what it held out. Its solutions are added to `keep`."""
        # It cannot stop here, once solutions have been taken from the fits.
        shards = await deal(crew, prepared, self.shards, by_columns=False, title=None)
        parts, labels = [], list(prepared.shape.labels)
        for fold in range(self.folds):
            solutions, _ = await self.solutions(fold)
            model: Model = assemble(plan.recipe.learner, prepared.shape, solutions)
            held = str(plan.directory / str(self.folds_file)), fold
            tasks = [(plan.name, model, labels, str(shard), *held) for shard in shards]
            parts.append(await crew.share_out("score_fold", tasks))
            if keep is not None:
                keep += solutions
        return parts

    def _loss(self, standings: list[SolverStatus]) -> float:
        return sum(each.objective for each in standings) / (self.folds or 1)

    def _point(
        self, recipe: ClassifierRecipe, passes: int, standings: list[SolverStatus]
    ) -> Figures:
        point: Figures = {"pass": self.earlier_passes + passes, "loss": self._loss(standings)}
        if self.tolerance:
            point["gap"] = max(each.gap for each in standings)
        if (merit := standings[0].merit) is not None:
            point[f"dev_{recipe.measure.name}"] = recipe.measure.merit(merit)  # its own inverse
        return point

    def _assign(
        self, plan: ClassifierPlan, prepared: Prepared, learner: Learner, judge: DevValidator | None
    ) -> "_Work":
        recipe, shape, problems = plan.recipe, prepared.shape, learner.problems(prepared.shape)
        strategy = recipe.parallel or learner.default_strategy(shape)
        shards = shard_paths(prepared, self.shards, learner.traits.by_columns)
        paths = [str(shard.relative_to(plan.directory)) for shard in shards]
        decodes = getattr(learner, "is_structured", False) or learner.traits.by_columns
        history = None if decodes else shape.decoder
        held = (
            [(self.folds_file, fold) for fold in range(self.folds)] if self.folds_file else [None]
        )
        assignments = [
            Assignment(problem, paths, recipe.seed, fold, history, judge, shape.scaling)
            for fold in held
            for problem in problems
        ]
        self.strategy, self.criterion = type(strategy).__name__, learner.traits.criterion
        self.tolerance = min(problem.tolerance for problem in problems)
        self.most_passes, self.standings = recipe.most_passes, [SolverStatus()] * len(assignments)
        self.trails = CurveMerger()
        return _Work(self, strategy, assignments)


@dataclass(frozen=True)
class _Work:
    fitting: FitGroup
    strategy: Strategy
    assignments: list[Assignment]


async def start(
    crew: TaskPool,
    jobs: Sequence[tuple[FitGroup, ClassifierPlan, Prepared]],
    starts: list[Floats] | None = None,
) -> None:
    """After a restart, it only deals the shards that are missing. `starts` are for a lone job."""
    judges: list[DevValidator | None] = []
    for fitting, plan, prepared in jobs:
        recipe, judge = plan.recipe, None
        await deal(crew, prepared, fitting.shards, recipe.learner.traits.by_columns)
        if recipe.stops_early:
            path, labels = await deal_dev(crew, plan, prepared)
            dev = str(path.relative_to(plan.directory)), labels, recipe.patience
            judge = DevValidator(plan.name, recipe.learner, prepared.shape, *dev)
        judges.append(judge)
    # Made as one array, fits of one shard spread over the ranks. Apart, each would start on rank 0.
    alike: dict[object, list[_Work]] = defaultdict(list)
    for (fitting, plan, prepared), judge in zip(jobs, judges, strict=True):
        if not fitting.fits:
            work = fitting._assign(plan, prepared, plan.recipe.learner, judge)
            alike[work.strategy if fitting.shards == 1 else id(fitting)].append(work)
    for works in alike.values():
        await _create(works, starts)


async def _create(works: list[_Work], starts: list[Floats] | None) -> None:
    assignments = [each for work in works for each in work.assignments]
    # An array lies on the ranks in blocks, and each rank is to have a share of every work.
    ranks = chares.rank_count() if works[1:] else 1
    order = sorted(range(len(assignments)), key=lambda at: at % ranks)
    graphs = list(await works[0].strategy.create([assignments[at] for at in order], starts))
    fits = dict(zip(order, chares.create_array(Fit, len(graphs), graphs), strict=True))
    waiting = (fits[at] for at in range(len(fits)))
    for work in works:
        work.fitting.fits = [next(waiting) for _ in work.assignments]
