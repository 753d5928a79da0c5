"""Stochastic training, as embeddings, language models and image models all do it: epochs of bounded
steps, with a learning curve, and a stop at the first sign of running away."""

import math
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

import chares
from chares.learners import console
from chares.learners.engine.report import CurvePoint
from chares.learners.engine.training import Figures, StepResult
from chares.learners.strategies.problems import DivergedError, Loss
from chares.native.arrays import Floats

_CHECKED_ROWS = 1 << 16

ProblemT = TypeVar("ProblemT")
GraphT = TypeVar("GraphT")
# Scores the weights as they stand on the development data, and names that figure.
Check = Callable[[], Awaitable[tuple[str, float]]]


@dataclass
class EpochLoop(ABC, Generic[ProblemT, GraphT]):
    """`Live`. The driver keeps it in its checkpoints, and the graph's chares keep the weights."""

    unit: ClassVar[str] = "examples"
    figure: ClassVar[str] = "loss"

    purpose: str  # the folder of the stage that it is for
    title: str  # the kind of that stage
    problem: ProblemT
    graph: GraphT
    epochs: int
    chunks: int  # in an epoch
    points: int = 1  # of the curve, in an epoch
    chunk: int = 0  # the next, counted through all the epochs
    loss: Loss = field(default_factory=Loss)  # since the last point
    latest: float = 0.0  # the mean loss of the last step
    seconds: float = 0.0
    curve: list[CurvePoint] = field(default_factory=list)

    @abstractmethod
    def advice(self) -> str:
        """What to change, if it runs away."""

    @property
    def runaway(self) -> float:
        """A step whose mean loss is not below this has diverged."""
        return math.inf

    @property
    def epoch(self) -> int:
        """Of the last step, from 1."""
        return -(-self.chunk // self.chunks)

    def is_done(self) -> bool:
        return self.chunk == self.chunks * self.epochs

    async def step(self, name: str, check: Check | None = None) -> StepResult:
        first, began = self.chunk, chares.clock()
        due = -(-(first * self.points // self.chunks + 1) * self.chunks // self.points)
        self.chunk, loss = await self.advance(due)
        self.seconds += chares.clock() - began
        self.loss, self.latest = self.loss + loss, self.checked(loss)
        point: Figures = {"epoch": self.chunk / self.chunks, self.figure: self.shown(self.latest)}
        if is_due := self.chunk == due:
            point |= await self.take_stock(check)
        series = f"{name}, {self.title}".removesuffix(", train")
        return StepResult(
            self.amount(self.chunk - first, loss), self.unit, {series: [point]}, is_due
        )

    async def advance(self, end: int) -> tuple[int, Loss]:
        graph: Any = self.graph
        outcome: tuple[int, Loss] = await graph.advance(self.chunk, end)
        return outcome

    async def take_stock(self, check: Check | None) -> Figures:
        """Adds a point to the curve. Returns the figure on the development data, if any."""
        measure, dev = await check() if check else ("", None)
        point = CurvePoint(self.chunk / self.chunks, self.seconds, self.shown(self.loss.mean), dev)
        self.curve.append(point)
        self.loss = Loss()
        figures = f"{self.figure} {point.loss:.5g}"
        if dev is not None:
            figures += f", development {measure} {dev:{'.2%' if measure == 'accuracy' else '.5g'}}"
        epoch = f"{self.title}, epoch {point.epoch:.3g}".removeprefix("train, ")
        console.note(f"{epoch}: {figures}; {point.seconds:.1f} s")
        return {} if dev is None else {f"dev_{measure.replace(' ', '_')}": dev}

    def amount(self, chunks: int, loss: Loss) -> float:
        """Of its `unit`, in a step."""
        return loss.count

    def shown(self, loss: float) -> float:
        """As its `figure`."""
        return loss

    def progress(self) -> tuple[float, str]:
        done = 1 if self.is_done() else self.chunk / (self.chunks * self.epochs)
        return done, f"epoch {self.epoch}, {self.figure} {self.shown(self.latest):.4g}"

    def checked(self, loss: Loss) -> float:
        if not loss.mean < self.runaway:
            raise self._diverged()
        return loss.mean

    def finite(self, table: Floats) -> Floats:
        """A step's loss is taken before its changes, so those of the last have not been seen."""
        parts = np.array_split(table, len(table) // _CHECKED_ROWS + 1)
        if not all(np.isfinite(part).all() for part in parts):
            raise self._diverged()
        return table

    async def discard(self) -> None:
        graph: Any = self.graph
        await graph.discard()

    def _diverged(self) -> DivergedError:
        where = f" of {self.title}" * (self.title != "train")
        return DivergedError(f"training diverged in epoch {self.epoch}{where}; {self.advice()}")
