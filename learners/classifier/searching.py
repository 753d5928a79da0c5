"""Cross-validates one learner after another on the same shards, and keeps no model."""

import dataclasses
import functools
from collections.abc import Callable, Generator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import chares
from chares.learners import console
from chares.learners.classifier import fitting, folding, preparation, reuse
from chares.learners.classifier.fitting import FitGroup
from chares.learners.classifier.plan import ClassifierPlan, plan_classifier
from chares.learners.classifier.preparation import Prepared
from chares.learners.classifier.recipe import ClassifierRecipe
from chares.learners.classifier.report import CrossValidation
from chares.learners.classifier.survey import Survey
from chares.learners.engine.driver import STATE_VERSION, Driver
from chares.learners.engine.hand import working_on
from chares.learners.strategies.problems import Learner
from chares.native.arrays import Floats


@chares.saved_as("chares:Trial")
@dataclass(frozen=True)
class Trial:
    learner: Learner
    cv: CrossValidation
    moved: bool  # whether any fold's solution differs from the one that it started at


# Yields each learner to try, and whether to start from the last one's solutions. It is sent each
# trial. After a restart it is sent them all again, so it must depend on nothing else.
TrialSchedule = Generator[tuple[Learner, bool], Trial, None]


def search(
    name: str,
    recipe: ClassifierRecipe,
    directory: Path,
    course: Callable[[Prepared], TrialSchedule],
    key: str,
) -> list[Trial]:
    """`key` stands for the course, so that another's checkpoint is not resumed."""

    @chares.saved_as("chares:SearchDriver")
    class SearchDriver(Driver):
        def __init__(self) -> None:
            super().__init__()
            self.purpose = ""
            self.trials: list[Trial] = []
            self.solutions: list[Floats] = []

        async def work(self, directory: Path, spool: Path) -> list[Trial]:
            survey = Survey.of(recipe, spool)
            replan = functools.partial(plan_classifier, name, recipe, directory, survey)
            reuse.discard_doubtful(replan, {name: recipe}, {}, spool)
            await preparation.extract(self.crew, replan(), spool)
            prepared = await preparation.prepare(self.crew, plan := replan())
            assert plan.validate is not None
            for doubt in recipe.learner.data_warnings(prepared.shape):
                console.warn(doubt)
            folds = await folding.for_validation(self.crew, plan, prepared, spool)
            if self.purpose != plan.validate.folder.name:
                await self.abandon(name)
                self.purpose, self.trials = plan.validate.folder.name, []
            steps, done = course(prepared), 0
            learner, warm = next(steps)
            with console.progress("cross-validate", 1) as update:
                while True:
                    if done == len(self.trials):
                        tried = dataclasses.replace(recipe, learner=learner)
                        await self.trial(
                            dataclasses.replace(plan, recipe=tried), prepared, folds, warm, update
                        )
                    try:
                        learner, warm = steps.send(self.trials[done])
                    except StopIteration:
                        return self.trials
                    done += 1

        async def trial(
            self,
            plan: ClassifierPlan,
            prepared: Prepared,
            folds: tuple[Path, int],
            warm: bool,
            update: Callable[[float, str], None],
        ) -> None:
            starts = self.solutions if warm else None
            if name not in self.fittings:
                self.fittings[name] = FitGroup.of(plan, prepared, folds)
            await fitting.start(self.crew, [(self.fittings[name], plan, prepared)], starts)
            title = f"trial {len(self.trials) + 1}"
            await self.solve(
                self.fittings[name],
                lambda done, state: update(done, f"{title}, {state}"),
                plan,
                prepared,
                None,
            )
            self.solutions = []
            done, figures = self.fittings.pop(name), recipe.scoring.figures
            parts = await done.validate(self.crew, plan, prepared, self.solutions)
            pooled = figures([part for fold in parts for part in fold])
            converged = all(standing.converged for standing in done.standings)
            cv = CrossValidation.of(recipe.measure, [*map(figures, parts)], pooled, converged, 0.95)
            moved = starts is None or not all(map(np.array_equal, starts, self.solutions))
            self.trials.append(Trial(plan.recipe.learner, cv, moved))

    with working_on({name: recipe}):
        version = f"{STATE_VERSION} {key}"
        trials: list[Trial] = chares.run(SearchDriver, directory=directory, version=version)
    return trials
