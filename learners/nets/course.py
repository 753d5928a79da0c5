"""One stage of an image model's training: epochs of bounded steps."""

import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import chares
from chares.learners import console
from chares.learners.leabra.columns import Colonnade
from chares.learners.metrics.confusion import Scores
from chares.learners.nets.marking import Marks
from chares.learners.nets.report import Epoch
from chares.learners.nets.viewer import Exercise
from chares.learners.protocols import DivergedError, Loss
from chares.learners.stepper import Point, Stride
from chares.learners.strategies.downpour import Pour


@dataclass
class Course:
    """`Live`. The driver keeps it in its checkpoints, and its chares keep the weights."""

    purpose: str  # the folder of the stage that it is for
    title: str
    problem: Exercise
    pour: Pour | Colonnade
    chunk: int = 0  # the next, counted through all the epochs
    loss: Loss = field(default_factory=Loss)  # of this epoch so far
    seconds: float = 0.0
    epochs: list[Epoch] = field(default_factory=list)

    def is_done(self) -> bool:
        return len(self.epochs) == self.problem.epochs

    async def step(self, name: str, check: Callable[[], Awaitable[Marks]] | None) -> Stride:
        number, began = len(self.epochs) + 1, chares.clock()
        self.chunk, loss = await self.pour.advance(self.chunk, number * self.problem.chunks)
        self.loss, self.seconds = self.loss + loss, self.seconds + chares.clock() - began
        if not math.isfinite(loss.total):
            raise self.diverged(f"epoch {number}")
        point: Point = {"epoch": self.chunk / self.problem.chunks, "loss": loss.mean}
        if is_due := self.chunk >= number * self.problem.chunks:
            point |= self._end_epoch(await check() if check else None)
        series = f"{name}, {self.title}".removesuffix(", train")
        return Stride(loss.count, "examples", {series: [point]}, is_notable=is_due)

    def _end_epoch(self, marks: Marks | None) -> Point:
        number, dev, said, point = len(self.epochs) + 1, None, "", Point()
        if isinstance(marks, Scores):
            dev = point["dev_accuracy"] = marks.accuracy
            said = f", development accuracy {dev:.2%}"
        elif marks:
            dev = point["dev_squared_error"] = marks.squared_error
            said = f", development error {dev:.4g}"
        self.epochs.append(Epoch(self.loss.mean, self.seconds, dev))
        figures = f"loss {self.loss.mean:.4g}{said}; {self.seconds:.1f} s"
        console.note(f"{self.title}, ".removeprefix("train, ") + f"epoch {number}: {figures}")
        self.loss, self.seconds = Loss(), 0.0
        return point

    def progress(self) -> tuple[float, str]:
        loss = self.loss.mean if self.loss.count else self.epochs[-1].loss
        epoch = -(-self.chunk // self.problem.chunks)
        return (
            self.chunk / self.problem.chunks / self.problem.epochs,
            f"epoch {epoch}, loss {loss:.4g}",
        )

    def advice(self) -> str:
        return f"lower the rate from {self.problem.rate:g}{self.pour.advice()}"

    def diverged(self, when: str) -> DivergedError:
        where = f" of {self.title}" * (self.title != "train")
        return DivergedError(f"training diverged in {when}{where}; {self.advice()}")

    async def discard(self) -> None:
        await self.pour.discard()
