"""An RNN's training: epochs of bounded steps, checked on the development text."""

import math
from dataclasses import dataclass, field

import chares
from chares.learners import console
from chares.learners.language.problem import Recurrence
from chares.learners.language.report import Point
from chares.learners.protocols import DivergedError, Loss
from chares.learners.stepper import Stride
from chares.learners.strategies.downpour.samples import Samples
from chares.learners.strategies.sis import Team


@dataclass
class Course:
    """`Live`. The driver keeps it in its checkpoints, and the team keeps the weights."""

    purpose: str  # the folder of the stage that it is for
    problem: Recurrence
    team: Team | Samples
    epoch: int = 0
    round: int = 0  # the next, within the epoch
    loss: Loss = field(default_factory=Loss)  # since the last point
    latest: float = math.inf  # the mean loss of the last step
    seconds: float = 0.0
    curve: list[Point] = field(default_factory=list)
    scale: float = 1.0  # of the rates; it is below 1 once they have begun to halve
    best: float = math.inf  # the least loss on the development text, at the end of an epoch
    is_settled: bool = False

    def is_done(self) -> bool:
        return self.is_settled or self.epoch == self.problem.epochs

    async def step(self, name: str) -> Stride:
        rounds, checks, began = self.team.rounds, self.problem.learner.checks, chares.clock()
        due = -(-(self.round * checks // rounds + 1) * rounds // checks)
        self.round, loss = await self.team.advance(self.epoch, self.round, due, self.scale)
        self.seconds += chares.clock() - began
        self.loss, self.latest = self.loss + loss, loss.mean
        perplexity, is_due = math.exp(self._check(loss)), self.round >= due
        point = {"epoch": self.epoch + self.round / rounds, "perplexity": perplexity}
        if is_due and (dev := await self._take_stock(due)) is not None:
            point["dev_perplexity"] = dev
        return Stride(loss.count, "words", {name: [{**point}]}, is_notable=is_due)

    async def _take_stock(self, due: int) -> float | None:
        """Returns the perplexity of the development text."""
        rounds = self.team.rounds
        dev = self._check(await self.team.judge()) if self.problem.dev else None
        figures = math.exp(self.loss.mean), None if dev is None else math.exp(dev)
        self.curve.append(Point(self.epoch + due / rounds, self.seconds, *figures))
        console.note(str(self.curve[-1]))
        self.loss = Loss()
        if due == rounds:
            self.epoch, self.round = self.epoch + 1, 0
            if dev is not None and self.problem.learner.schedule == "halving":
                await self._halve(dev)
        return self.curve[-1].dev

    def progress(self) -> tuple[float, str]:
        done = (self.epoch + self.round / self.team.rounds) / self.problem.epochs
        epoch = self.epoch + bool(self.round)
        return (
            1 if self.is_done() else done,
            f"epoch {epoch}, perplexity {math.exp(self.latest):,.0f}",
        )

    def advice(self) -> str:
        return f"lower the rate from {self.problem.learner.rate:g}{self.team.advice()}"

    async def discard(self) -> None:
        await self.team.discard()

    def _check(self, loss: Loss) -> float:
        if not loss.mean <= self.problem.runaway:
            raise DivergedError(f"training diverged in epoch {self.epoch + 1}; {self.advice()}")
        return loss.mean

    async def _halve(self, dev: float) -> None:
        """The toolkit's rule: halve after each epoch from the first that gains too little, and stop
        at the second. An epoch that loses is undone."""
        has_stalled = dev * self.problem.learner.min_improvement > self.best
        await (self.team.keep() if dev <= self.best else self.team.revert())
        self.best, self.is_settled = min(dev, self.best), has_stalled and self.scale < 1
        if has_stalled or self.scale < 1:
            self.scale /= 2
