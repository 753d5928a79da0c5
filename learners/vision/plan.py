"""What `learn` is told about an image model, and the stages that follow from it."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chares import InputError
from chares.learners.data.images import Images
from chares.learners.data.source import Input
from chares.learners.engine.recipe import ROLES, Recipe
from chares.learners.engine.stages import Built, Plan, Stage, make_stage, settings_of
from chares.learners.leabra.columns import Columns
from chares.learners.strategies.downpour import Downpour
from chares.learners.vision.learner import ImageLearner
from chares.learners.vision.learners import RBM, DeepBelief
from chares.learners.vision.model import check_votes

_EPOCHS = 10
# The first release's caches hold development and test images that were each scaled by themselves.
_SCALING = {"the scaling of images": "as in training"}


@dataclass(frozen=True, kw_only=True)
class VisionRecipe(Recipe):
    data: Images
    dev: Images | None
    test: Images | None
    learner: ImageLearner
    parallel: Downpour | Columns
    start: Any  # machines that go under the learner's layers

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.start is not None and not self.learner.stacks:
            raise InputError(
                f"{type(self.learner).__name__} starts from the images, so takes no start="
            )
        if self.shards and isinstance(self.parallel, Columns):
            raise InputError("shards= counts replicas; to count columns, write Columns(count)")
        for each in self.sources().values():
            check_votes(each.votes, each.jitter or self.data.jitter)

    @property
    def classifies(self) -> bool:
        return self.learner.classifies

    @property
    def effort(self) -> float:
        return sum(map(self.epochs_of, self.learners()))

    def learners(self) -> list[ImageLearner]:
        """One for each stage of training."""
        return [
            *self.learner.machines(),
            *([] if isinstance(self.learner, DeepBelief) else [self.learner]),
        ]

    def epochs_of(self, learner: ImageLearner) -> int:
        return (learner.epochs if isinstance(learner, RBM) else None) or self.epochs or _EPOCHS

    def sources(self) -> dict[str, Images]:
        return {role: getattr(self, role) for role in ROLES if getattr(self, role)}

    def inputs(self) -> list[Input]:
        return list(self.sources().values())

    def upstream(self) -> list[Any]:
        return [] if self.start is None else [self.start]


@dataclass(frozen=True, kw_only=True)
class VisionPlan(Plan):
    recipe: VisionRecipe
    reads: dict[str, Stage]  # each role's album
    pretrain: list[Stage]
    built: dict[str, Built]

    def stages(self) -> list[Stage]:
        last = [self.evaluate] if self.evaluate else []
        return [*self.reads.values(), *self.pretrain, self.train, *last]

    def album(self, role: str) -> Path:
        return self.reads[role].folder / "album"


def plan_vision(
    name: str,
    recipe: VisionRecipe,
    directory: Path,
    spool: Path,
    upstream: dict[str, str],
    built: dict[str, Built],
) -> VisionPlan:
    stage, sources = functools.partial(make_stage, directory, name), recipe.sources()
    digests = {x: {_TITLES[x]: each.fingerprint(spool)} for x, each in sources.items()}
    data = digests["data"] | upstream
    reads = {"data": stage("read", data)}
    reads |= {x: stage(f"read {x}", data, digests[x], _SCALING) for x in sources if x != "data"}
    training = data | settings_of(recipe, "parallel", "shards", "seed")
    training |= {"the jitter": repr(recipe.data.jitter)}
    stages, learners = [], recipe.learners()
    for number, learner in enumerate(learners, 1):
        title = "learner=" if number == len(learners) else f"RBM {number}"
        epochs = "epochs=" if number == len(learners) else f"the epochs of RBM {number}"
        training = training | {title: repr(learner), epochs: str(recipe.epochs_of(learner))}
        stages.append(stage(f"pre-train {number}", training))
    train = stage("train", training := training | {"votes=": str(recipe.data.votes)})
    tests = {
        key: f"{value} {sources[role].votes} {sources[role].jitter}"
        for role in sources.keys() - {"data"}
        for key, value in digests[role].items()
    }
    return VisionPlan(
        name=name,
        directory=directory,
        recipe=recipe,
        reads=reads,
        pretrain=stages[:-1],
        train=train,
        evaluate=stage("evaluate", training, dict(sorted(tests.items())), _SCALING)
        if tests
        else None,
        built=built,
    )


_TITLES = {"data": "the data", "dev": "the development data", "test": "the test data"}
