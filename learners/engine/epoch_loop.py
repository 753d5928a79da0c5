"""Training in epochs, as embeddings, language models and image models all do it.

It keeps a learning curve, stops at the first sign of divergence and, given development data, keeps
the best weights and stops early.
"""

import math
from abc import abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar, Generic, Protocol, TypeVar

import numpy as np

import chares
from chares.learners import console
from chares.learners.engine.report import CurvePoint
from chares.learners.engine.stages import Build, Stage, TrainingAction
from chares.learners.engine.training import CurveFields, StepResult, Training
from chares.learners.engine.training_loop import is_alone
from chares.learners.metrics.scoring import Metric
from chares.learners.strategies.chunked_problems import ChunkTrainer, Loss
from chares.learners.strategies.strategy import DivergedError
from chares.native.arrays import Floats

_CHECKED_ROWS = 1 << 16
_LEAST_PATIENCE = 3


class _HasTable(Protocol):
    @property
    def shape(self) -> tuple[int, int]: ...


ProblemT = TypeVar("ProblemT", bound=_HasTable)
TrainerT = TypeVar("TrainerT", bound=ChunkTrainer)


@dataclass(frozen=True)
class Validation:
    """How to score the weights, as they stand, on the development data."""

    metric: Metric
    score: Callable[[], Awaitable[float]]
    patience: int | None  # This is the spec's, in epochs.
    selects: bool = True  # If not, the score is only recorded.


@dataclass
class EpochLoop(Training, Generic[ProblemT, TrainerT]):
    unit: ClassVar[str] = "examples"
    loss_name: ClassVar[str] = "loss"

    problem: ProblemT
    trainer: TrainerT
    epochs: int
    chunks: int  # This is how many an epoch has.
    points: int = 1  # This is how many the curve gets in an epoch.
    chunk: int = 0  # This is the next to train on, counted through all the epochs.
    loss: Loss = field(default_factory=Loss)  # It has been summed since the curve's last point.
    latest: float = 0.0  # This is the mean loss of the last step.
    seconds: float = 0.0
    curve: list[CurvePoint] = field(default_factory=list)
    # These are for early stopping. A higher score is better.
    best_score: float = -math.inf
    best_tables: list[Floats] | None = None  # With None, the trainer's own are the best.
    kept: float | None = None  # This is the epoch that those are from.
    improved: float = 0.0  # This is the last epoch that beat all before it.
    has_stopped: bool = False

    @abstractmethod
    def advice(self) -> str:
        """Says what to change if training diverges."""

    @property
    def divergent_loss(self) -> float:
        """A step whose mean loss is not below this has diverged."""
        return math.inf

    @property
    def epoch(self) -> int:
        """The epoch of the last step, counted from 1."""
        return math.ceil(self.chunk / self.chunks)

    def is_done(self) -> bool:
        return self.has_stopped or self.chunk == self.chunks * self.epochs

    def progress(self) -> tuple[float, str]:
        done = 1 if self.is_done() else self.chunk / (self.chunks * self.epochs)
        return done, f"epoch {self.epoch}, {self.loss_name} {self.shown(self.latest):.4g}"

    async def step(self, title: str, validation: Validation | None) -> StepResult:
        """Trains up to the curve's next point at most. `title` starts its lines in the log."""
        first, began = self.chunk, chares.clock()
        next_point = first * self.points // self.chunks + 1
        due = (next_point * self.chunks + self.points - 1) // self.points  # It is rounded up.
        self.chunk, loss = await self.advance(due)
        self.seconds += chares.clock() - began
        self.loss, self.latest = self.loss + loss, self.checked(loss)
        point: CurveFields = {"epoch": self.chunk / self.chunks}
        point[self.loss_name] = self.shown(self.latest)
        if self.chunk == due:
            point |= await self._add_point(title, validation)
        return StepResult(
            self.amount(self.chunk - first, loss), self.unit, [point], self.chunk == due
        )

    async def advance(self, end: int) -> tuple[int, Loss]:
        return await self.trainer.advance(self.chunk, end)

    def amount(self, chunks: int, loss: Loss) -> float:
        """Returns how many of its `unit` a step got through."""
        return loss.count

    def shown(self, loss: float) -> float:
        """Converts a mean loss to the figure that `loss_name` names."""
        return loss

    def checked(self, loss: Loss) -> float:
        if not loss.mean < self.divergent_loss:
            raise self._divergence()
        return loss.mean

    async def tables(self) -> list[Floats]:
        """Returns the weights as they stand.

        A step's loss is taken before its changes, so those of the last step are checked here.
        """
        tables = await self.trainer.tables()
        for table in tables:
            parts = np.array_split(table, len(table) // _CHECKED_ROWS + 1)
            if not all(np.isfinite(part).all() for part in parts):
                raise self._divergence()
        return tables

    async def final_tables(self) -> list[Floats]:
        return self.best_tables or await self.tables()

    async def discard(self) -> None:
        await self.trainer.discard()

    async def _add_point(self, title: str, validation: Validation | None) -> CurveFields:
        """Adds a point to the curve. Returns its score on the development data, if it has one."""
        dev = await validation.score() if validation else None
        point = CurvePoint(self.chunk / self.chunks, self.seconds, self.shown(self.loss.mean), dev)
        self.curve.append(point)
        self.loss = Loss()
        line = f"{title}epoch {point.epoch:.3g}: {self.loss_name} {point.loss:.5g}"
        fields: CurveFields = {}
        if validation and dev is not None:
            metric = validation.metric
            line += f", development {metric.name} {dev:{'.2%' if metric.is_share else '.5g'}}"
            fields = {f"dev_{metric.name.replace(' ', '_')}": dev}
            if validation.selects:
                await self._keep_if_best(point.epoch, metric.as_score(dev), validation.patience)
        console.note(f"{line}; {point.seconds:.1f} s")
        return fields

    async def _keep_if_best(self, epoch: float, score: float, patience: int | None) -> None:
        """Keeps the weights if their score is the best so far, and decides whether to stop.

        These learners gain most as their learning rate falls, late in training. So the later of two
        equal scores wins, and by default only a long run of worse ones stops them.
        """
        if score > self.best_score:
            self.improved = epoch
        if score >= self.best_score:
            self.best_score, self.kept, self.best_tables = score, epoch, None
            if not self.is_done():
                self.best_tables = [table.copy() for table in await self.tables()]
        if patience:
            self.has_stopped = epoch - self.improved >= patience
        else:
            self.has_stopped = epoch - (self.kept or 0) >= max(self.epochs / 2, _LEAST_PATIENCE)

    def _divergence(self) -> DivergedError:
        return DivergedError(f"training diverged in epoch {self.epoch}; {self.advice()}")


LoopT = TypeVar("LoopT", bound=EpochLoop[Any, Any])


class EpochAction(TrainingAction[LoopT]):
    """A subclass creates the loop, and makes a model of its tables."""

    def validation(self, build: Build, stage: Stage, loop: LoopT) -> Validation | None:
        return None

    @abstractmethod
    async def write_model(self, build: Build, stage: Stage, loop: LoopT) -> dict[str, object]:
        """Saves a model of the loop's `final_tables`, and returns what its family reports."""

    def memory(self, training: LoopT) -> float:
        return 4 * math.prod(training.problem.shape)

    async def step(self, build: Build, stage: Stage, training: LoopT) -> StepResult:
        title = "" if is_alone(stage) else f"{stage.series}, "
        return await training.step(title, self.validation(build, stage, training))

    async def finish(self, build: Build, stage: Stage, training: LoopT) -> object:
        result = await self.write_model(build, stage, training)
        result["curve"], result["kept"] = list(map(asdict, training.curve)), training.kept
        result["replicas"] = await training.trainer.replicas()
        await training.discard()
        return result
