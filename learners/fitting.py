"""A classifier's fits, for the model itself and for every fold, which all run at the same time."""

import dataclasses
import math
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import chares
from chares.learners.crew import Crew
from chares.learners.data.lexicon import open_keys
from chares.learners.linear.model import LinearModel
from chares.learners.metrics.confusion import Scores
from chares.learners.preparation import Prepared, begin
from chares.learners.protocols import Assignment
from chares.learners.report import CrossValidation, Training
from chares.learners.spec.plan import Plan, Stage
from chares.learners.strategies.fit import Fit, Standing


@dataclass
class Fitting:
    """The driver keeps one of these in its checkpoints. It holds no weights: the fits do."""

    stages: list[str]  # the folders of the stages that it is for
    shards: int
    folds: list[int | None]  # None stands for the model itself
    fits: Any
    tolerance: float
    standings: list[Standing]

    @staticmethod
    def start(plan: Plan, prepared: Prepared, shards: list[Path]) -> "Fitting":
        recipe = plan.recipe
        folds: list[int | None] = []
        for stage in unfinished(plan):
            begin(plan, stage)
            folds += [None] if stage is plan.train else range(recipe.cv or 0)
        # Relative, so that a run's directory can be moved between a stop and the resume.
        paths = [str(shard.relative_to(plan.directory)) for shard in shards]
        assignments = [
            Assignment(
                problem, paths, recipe.seed, None if fold is None else (fold, recipe.cv or 0)
            )
            for fold in folds
            for problem in recipe.learner.problems(prepared.shape)
        ]
        graphs = list(recipe.parallel.create(assignments))
        tolerances = [each.problem.tolerance for each in assignments]
        fits = chares.create_array(Fit, len(graphs), graphs, tolerances)
        stages = [stage.folder.name for stage in unfinished(plan)]
        return Fitting(
            stages, len(shards), folds, fits, min(tolerances), [Standing()] * len(graphs)
        )

    def serves(self, plan: Plan) -> bool:
        return {stage.folder.name for stage in unfinished(plan)} <= set(self.stages)

    def is_done(self) -> bool:
        return all(standing.stopped for standing in self.standings)

    def progress(self) -> tuple[float, str]:
        """The gap falls about geometrically, so the fraction done goes by its logarithm."""
        gap = max(standing.gap for standing in self.standings)
        passes = max(standing.passes for standing in self.standings)
        done = math.log(min(max(gap, self.tolerance), 1)) / math.log(min(self.tolerance, 0.999))
        return done, f"pass {passes:,}, gap {gap:.1e}"

    async def solutions(self, fold: int | None) -> tuple[list[Any], list[Standing]]:
        """Takes the weights of one fold's problems away from their fits."""
        size = len(self.standings) // len(self.folds)
        members = range(self.folds.index(fold) * size, (self.folds.index(fold) + 1) * size)
        weights = await chares.gather(*(self.fits[member].finish() for member in members))
        return weights, [self.standings[member] for member in members]


def unfinished(plan: Plan) -> list[Stage]:
    return [stage for stage in (plan.train, plan.validate) if stage and stage.result() is None]


async def finish_training(plan: Plan, prepared: Prepared, fitting: Fitting, began: float) -> None:
    solutions, standings = await fitting.solutions(None)
    model = _assemble(plan, prepared, solutions)
    training = Training(
        strategy=type(plan.recipe.parallel).__name__,
        shards=fitting.shards,
        passes=max(standing.passes for standing in standings),
        objective=sum(standing.objective for standing in standings),
        gap=max(*(standing.gap for standing in standings), 0.0),
        converged=all(standing.converged for standing in standings),
        seconds=time.perf_counter() - began,
    )
    model.save(plan.train.begin() / "model")
    plan.train.finish(dataclasses.asdict(training))


async def finish_validation(
    crew: Crew, plan: Plan, prepared: Prepared, fitting: Fitting, shards: list[Path]
) -> None:
    assert plan.validate is not None
    folds = [fold for fold in fitting.folds if fold is not None]
    accuracies, converged = [], True
    for fold in folds:
        solutions, standings = await fitting.solutions(fold)
        converged &= all(standing.converged for standing in standings)
        path = plan.validate.begin() / f"model-{fold}"
        _assemble(plan, prepared, solutions).save(path)
        tasks = [(str(path), str(shard), fold, len(folds)) for shard in shards]
        confusions = await crew.share_out("score_fold", tasks)
        path.unlink()
        if not any(confusions):
            raise chares.InputError(
                f"fold {fold + 1} of {len(folds)} is empty, as the data has too few qid groups; "
                "lower cv="
            )
        accuracies.append(Scores.of(confusions).accuracy)
    plan.validate.finish(dataclasses.asdict(CrossValidation.of(accuracies, converged)))


def _assemble(plan: Plan, prepared: Prepared, solutions: list[Any]) -> LinearModel:
    weights, intercepts = plan.recipe.learner.assemble(solutions)
    labels = prepared.extracted.labels
    return LinearModel(labels, open_keys(prepared.lexicon), weights, intercepts, plan.signature)
