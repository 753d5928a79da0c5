"""An embedding's training: epochs of bounded steps, each with its true loss."""

import math
from dataclasses import dataclass, field

import chares
from chares.learners import console
from chares.learners.embedding.problem import Word2Vec
from chares.learners.protocols import DivergedError, Loss, StreamGraph
from chares.learners.stepper import Point, Stride

# Vectors of zeros lose log 2 on each pair. A step that loses so many times that is running away.
_RUNAWAY = 3


@dataclass
class Descent:
    """`Live`. The driver keeps it in its checkpoints, and the graph's chares keep the table."""

    purpose: str  # the folder of the stage that it is for
    problem: Word2Vec
    graph: StreamGraph
    chunk: int = 0  # the next, counted through all the epochs
    losses: list[Loss] = field(default_factory=list)  # for each epoch that has begun
    seconds: list[float] = field(default_factory=list)

    @property
    def blind_loss(self) -> float:
        return (1 + self.problem.learner.negatives) * math.log(2)

    def is_done(self) -> bool:
        return self.chunk == self.problem.chunks * self.problem.epochs

    async def step(self, name: str) -> Stride:
        first, epoch, began = self.chunk, self.chunk // self.problem.chunks, chares.clock()
        end = (epoch + 1) * self.problem.chunks
        self.chunk, loss = await self.graph.advance(self.chunk, end)
        if epoch == len(self.losses):
            self.losses.append(Loss())
            self.seconds.append(0.0)
        self.losses[epoch] += loss
        self.seconds[epoch] += chares.clock() - began
        if not loss.mean <= _RUNAWAY * self.blind_loss:
            raise DivergedError(f"training diverged in epoch {epoch + 1}; {self.advice()}")
        if self.chunk == end:
            mean, seconds = self.losses[epoch].mean, self.seconds[epoch]
            console.note(f"epoch {epoch + 1}: loss {mean:.4f}, {seconds:.1f} s")
        corpus, chunks = self.problem.corpus, self.problem.chunks
        words = (len(corpus) - corpus.lines) * (self.chunk - first) / chunks
        point: Point = {"epoch": self.chunk / chunks, "loss": loss.mean}
        return Stride(words, "words", {name: [point]}, is_notable=self.chunk == end)

    def advice(self) -> str:
        learner = self.problem.learner
        other = ", or share negatives less widely with a smaller batch" * (
            learner.kernel == "batches"
        )
        return f"lower the rate from {learner.rate:g}{other}"

    def progress(self) -> tuple[float, str]:
        done = self.chunk / (self.problem.chunks * self.problem.epochs)
        return done, f"epoch {len(self.losses)}, loss {self.losses[-1].mean:.4f}"

    async def discard(self) -> None:
        await self.graph.discard()
