"""An RNN's training, in which a chunk is a round, and the rates may halve."""

import math
from dataclasses import dataclass

from chares import saved_as
from chares.learners.engine.epoch_loop import Check, EpochLoop
from chares.learners.engine.training import Figures
from chares.learners.language.problem import RnnProblem
from chares.learners.strategies.downpour.samples import DownpourSampleTrainer
from chares.learners.strategies.problems import Loss
from chares.learners.strategies.sis_sgd import SisTrainer


@saved_as("chares:RnnLoop")
@dataclass
class RnnLoop(EpochLoop[RnnProblem, SisTrainer | DownpourSampleTrainer]):
    unit = "words"
    figure = "perplexity"

    scale: float = 1.0  # of the rates; it is below 1 once they have begun to halve
    best: float = math.inf  # the least loss on the development text, at the end of an epoch
    is_settled: bool = False

    @property
    def runaway(self) -> float:
        return self.problem.runaway

    def is_done(self) -> bool:
        return self.is_settled or super().is_done()

    async def advance(self, end: int) -> tuple[int, Loss]:
        epoch, first = divmod(self.chunk, self.chunks)
        before = self.chunk - first
        stop, loss = await self.graph.advance(epoch, first, end - before, self.scale)
        return before + stop, loss

    async def take_stock(self, check: Check | None) -> Figures:
        """Its workers hold the development text, so it needs no `check`."""
        return await super().take_stock(self._judge if self.problem.dev else None)

    def shown(self, loss: float) -> float:
        return math.exp(loss)

    def advice(self) -> str:
        return f"lower the rate from {self.problem.learner.rate:g}{self.graph.advice()}"

    async def _judge(self) -> tuple[str, float]:
        dev = self.checked(await self.graph.judge())
        if self.problem.learner.schedule == "halving" and not self.chunk % self.chunks:
            await self._halve(dev)
        return self.figure, self.shown(dev)

    async def _halve(self, dev: float) -> None:
        """The toolkit's rule: halve after each epoch from the first that gains too little, and stop
        at the second. An epoch that loses is undone."""
        has_stalled = dev * self.problem.learner.min_improvement > self.best
        await (self.graph.keep() if dev <= self.best else self.graph.revert())
        self.best, self.is_settled = min(dev, self.best), has_stalled and self.scale < 1
        if has_stalled or self.scale < 1:
            self.scale /= 2
