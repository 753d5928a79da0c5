"""Runs the trials of `-v` or `-C` as a job, with warm starts."""

import dataclasses
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np

import chares
from chares.learners import console
from chares.learners.classifier import fitting, folding
from chares.learners.classifier.fitting import FitGroup
from chares.learners.classifier.settings import ClassifierSettings
from chares.learners.classifier.stages import ClassifierStages
from chares.learners.data.blocks import open_block
from chares.learners.engine import driver, training_loop
from chares.learners.engine.planner import Planner
from chares.learners.engine.report import CrossValidation
from chares.learners.engine.stages import Build
from chares.learners.liblinear.cost_schedule import Schedule
from chares.learners.linear.base import Linear
from chares.learners.linear.learner import Learner
from chares.native.arrays import Doubles, Floats


@chares.saved_as("chares:Trial")
@dataclass(frozen=True)
class Trial:
    learner: Learner
    cv: CrossValidation
    moved: bool  # It says whether any fold's solution differs from its warm start.


def search(
    name: str,
    recipe: ClassifierSettings,
    directory: Path,
    schedule: Schedule,
    key: str,
) -> list[Trial]:
    """Cross-validates one learner after another on the same shards, and keeps no model.

    `key` stands for the schedule, so that another schedule's checkpoint is not resumed.
    """

    @chares.saved_as("chares:SearchDriver")
    class SearchDriver(driver.Driver):
        def __init__(self) -> None:
            super().__init__()
            self.purpose = ""
            self.trials: list[Trial] = []
            self.solutions: list[Floats] = []

        async def work(self, build: Build, planner: Planner) -> list[Trial]:
            def replan() -> ClassifierStages:
                return cast(ClassifierStages, planner.plan(name).pipeline)

            await driver.read_inputs(build, planner, [name])
            await driver.run_stages(build, lambda: [replan().lexicon])
            stages = replan()
            assert stages.validate is not None
            for warning in recipe.learner.data_warnings(stages.shape):
                build.warn(warning)
            folds = await folding.for_validation(build, stages)
            if self.purpose != stages.validate.folder.name:
                await training_loop.discard_outdated(build, [name], [])
                self.purpose, self.trials = stages.validate.folder.name, []
            steps = schedule(stages.shape, lambda: _targets(stages))
            settings, is_warm = next(steps)
            with console.progress("cross-validate", 1) as update:
                for done in itertools.count():
                    if done == len(self.trials):
                        learner = cast(Linear, recipe.learner).changed(**settings)
                        stages.recipe = dataclasses.replace(recipe, learner=learner)
                        await self.trial(build, stages, folds, is_warm, update)
                    try:
                        settings, is_warm = steps.send(self.trials[done].moved)
                    except StopIteration:
                        break
            return self.trials

        async def trial(
            self,
            build: Build,
            stages: ClassifierStages,
            folds: tuple[Path, int],
            is_warm: bool,
            update: Callable[[float, str], None],
        ) -> None:
            starts, title = self.solutions if is_warm else None, f"trial {len(self.trials) + 1}"
            if name not in self.trainings:
                self.trainings[name] = FitGroup.of(stages, stages.train, folds)
            group = cast(FitGroup, self.trainings[name])
            await fitting.start(build, [(group, stages)], starts)
            await training_loop.step_until_one_is_done(
                [(group, lambda: group.step(stages), None)],
                lambda done, state: update(done, f"{title}, {state}"),
            )
            del self.trainings[name]
            self.solutions, total, measure = [], recipe.scoring.combine, recipe.measure
            parts = await group.validate(self.pool, stages, self.solutions)
            pooled = total([part for fold in parts for part in fold])
            scores = [measure.read(total(fold)) for fold in parts]
            cv = CrossValidation.of(measure, scores, pooled, group.has_converged, 0.95)
            moved = starts is None or not all(map(np.array_equal, starts, self.solutions))
            self.trials.append(Trial(stages.recipe.learner, cv, moved))

    version = f"{driver.STATE_VERSION} {key}"
    trials: list[Trial] = driver.build({name: recipe}, directory, True, SearchDriver, version)
    return trials


def _targets(stages: ClassifierStages) -> Doubles:
    blocks = (open_block(Path(path)) for path in stages.extracted.blocks)
    return np.concatenate([each.targets for each in blocks if each.targets is not None])
