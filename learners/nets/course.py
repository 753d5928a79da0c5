"""One stage of an image model's training: epochs of bounded steps."""

import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from chares.learners import console
from chares.learners.leabra.columns import Colonnade
from chares.learners.metrics.confusion import Scores
from chares.learners.nets.marking import Marks
from chares.learners.nets.report import Epoch
from chares.learners.nets.viewer import Exercise
from chares.learners.protocols import DivergedError, Loss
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

    async def step(self, check: Callable[[], Awaitable[Marks]] | None) -> None:
        number, began = len(self.epochs) + 1, time.perf_counter()
        self.chunk, loss = await self.pour.advance(self.chunk, number * self.problem.chunks)
        self.loss, self.seconds = self.loss + loss, self.seconds + time.perf_counter() - began
        if not math.isfinite(loss.total):
            raise self.diverged(f"epoch {number}")
        if self.chunk < number * self.problem.chunks:
            return
        marks, dev, said = await check() if check else None, None, ""
        if isinstance(marks, Scores):
            dev, said = marks.accuracy, f", development accuracy {marks.accuracy:.2%}"
        elif marks:
            dev, said = marks.squared_error, f", development error {marks.squared_error:.4g}"
        self.epochs.append(Epoch(self.loss.mean, self.seconds, dev))
        figures = f"loss {self.loss.mean:.4g}{said}; {self.seconds:.1f} s"
        console.note(f"{self.title}, ".removeprefix("train, ") + f"epoch {number}: {figures}")
        self.loss, self.seconds = Loss(), 0.0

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
