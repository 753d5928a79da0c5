"""A classifier's fits, for the model itself and for every fold, which all run at the same time."""

import math
from dataclasses import dataclass, field
from typing import Any

import chares
from chares.learners.crew import Crew
from chares.learners.linear.model import LinearModel
from chares.learners.metrics.scoring import figures_of
from chares.learners.preparation import Prepared, deal, shard_paths
from chares.learners.protocols import Assignment, Learner, Shape, Standing
from chares.learners.report import CrossValidation
from chares.learners.spec.plan import ClassifierPlan
from chares.learners.strategies.fit import Fit
from chares.native.arrays import Floats
from chares.native.lexicon import Keys

_MOST_PASSES = 10_000
_PATIENCE = 300  # passes, after which a learner's successor takes over


@dataclass
class Fitting:
    """The driver keeps one of these in its checkpoints. It holds no weights: the fits do."""

    purpose: list[str]  # the folders of the stages that it is for
    shards: int
    folds: list[int | None]  # None stands for the model itself
    fits: Any = None
    strategy: str = ""
    criterion: str = ""
    tolerance: float = 1.0
    earlier_passes: int = 0  # before a successor took over
    standings: list[Standing] = field(default_factory=list)

    @staticmethod
    def of(
        plan: ClassifierPlan, prepared: Prepared, purpose: list[str], folds: list[int | None]
    ) -> "Fitting":
        recipe, shape = plan.recipe, prepared.shape
        problems = len(recipe.learner.problems(shape))
        strategy = recipe.parallel or recipe.learner.default_strategy(shape)
        shards = recipe.shards or strategy.default_shards(shape, chares.rank_count(), problems)
        return Fitting(purpose, shards, folds)

    async def start(
        self,
        crew: Crew,
        plan: ClassifierPlan,
        prepared: Prepared,
        starts: list[Floats] | None = None,
    ) -> None:
        """After a restart, it only deals the shards that are missing."""
        await deal(crew, prepared, self.shards, plan.recipe.learner.traits.by_columns)
        if self.fits is None:
            await self._create(plan, prepared, plan.recipe.learner, starts)

    async def step(self, plan: ClassifierPlan, prepared: Prepared) -> None:
        recipe = plan.recipe
        left = (recipe.epochs or _MOST_PASSES) - self.earlier_passes
        is_free = not (recipe.parallel or self.earlier_passes) and left > _PATIENCE
        successor = recipe.learner.successor() if is_free else None
        self.standings = await self.fits.step(_PATIENCE if successor else left)
        if successor and self.is_done() and not all(each.converged for each in self.standings):
            starts = []
            for fold in self.folds:
                starts += successor.divide((await self.solutions(fold))[0], prepared.shape)
            self.earlier_passes = _PATIENCE
            await self._create(plan, prepared, successor, starts)

    async def discard(self) -> None:
        if self.fits is not None:
            await self.fits.discard()

    def is_done(self) -> bool:
        return all(standing.stopped for standing in self.standings)

    def progress(self) -> tuple[float, str]:
        """The gap falls about geometrically, so the fraction done goes by its logarithm."""
        gap = max(standing.gap for standing in self.standings)
        passes = max(standing.passes for standing in self.standings)
        done = math.log(min(max(gap, self.tolerance), 1)) / math.log(min(self.tolerance, 0.999))
        return max(done, 0), f"pass {passes:,}, gap {gap:.1e}"

    async def solutions(self, fold: int | None) -> tuple[list[Floats], list[Standing]]:
        """Takes the weights of one fold's problems away from their fits."""
        size = len(self.standings) // len(self.folds)
        members = range(self.folds.index(fold) * size, (self.folds.index(fold) + 1) * size)
        weights = await chares.gather(*(self.fits[member].finish() for member in members))
        return weights, [self.standings[member] for member in members]

    async def validate(
        self, crew: Crew, plan: ClassifierPlan, prepared: Prepared, keep: list[Floats] | None = None
    ) -> CrossValidation:
        """Scores each fold's model on what it held out. Its solutions are added to `keep`."""
        folds = [fold for fold in self.folds if fold is not None]
        # It cannot stop here: the model's own solutions may have been taken from the fits.
        shards = await deal(crew, prepared, self.shards, by_columns=False, title=None)
        parts, converged = [], True
        for fold in folds:
            solutions, standings = await self.solutions(fold)
            converged &= all(standing.converged for standing in standings)
            model = assemble(plan.recipe.learner, prepared.shape, solutions)
            labels = list(prepared.shape.labels)
            tasks = [(model, labels, str(shard), fold, len(folds)) for shard in shards]
            parts.append(await crew.share_out("score_fold", tasks))
            if not any(parts[-1]):
                raise chares.InputError(
                    f"fold {fold + 1} of {len(folds)} is empty, as the data has too few qid "
                    "groups; use fewer folds"
                )
            if keep is not None:
                keep += solutions
        pooled = figures_of([part for fold_parts in parts for part in fold_parts])
        return CrossValidation.of(list(map(figures_of, parts)), pooled, converged)

    async def _create(
        self,
        plan: ClassifierPlan,
        prepared: Prepared,
        learner: Learner,
        starts: list[Floats] | None,
    ) -> None:
        recipe, problems = plan.recipe, learner.problems(prepared.shape)
        strategy = recipe.parallel or learner.default_strategy(prepared.shape)
        # Relative, so that a run's directory can be moved between a stop and the resume.
        shards = shard_paths(prepared, self.shards, learner.traits.by_columns)
        paths = [str(shard.relative_to(plan.directory)) for shard in shards]
        assignments = [
            Assignment(
                problem, paths, recipe.seed, None if fold is None else (fold, recipe.cv or 0)
            )
            for fold in self.folds
            for problem in problems
        ]
        graphs = list(await strategy.create(assignments, starts))
        self.fits = chares.create_array(Fit, len(graphs), graphs)
        self.strategy, self.criterion = type(strategy).__name__, learner.traits.criterion
        self.tolerance = min(problem.tolerance for problem in problems)
        self.standings = [Standing()] * len(graphs)


def assemble(learner: Learner, shape: Shape, solutions: list[Floats]) -> LinearModel:
    """A model of the shards' rows, which has no lexicon, as their features are numbered already."""
    traits = learner.traits
    weights, intercepts = learner.assemble(solutions, shape)
    labels: list[Any] = [-1, 1] if traits.task == "detection" else list(shape.labels)
    return LinearModel(labels, Keys.of([]), weights, intercepts, {}, traits.logistic)
