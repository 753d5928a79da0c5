"""An embedding's training."""

import math

from chares import saved_as
from chares.learners.embedding.problem import Word2VecProblem
from chares.learners.engine.epoch_loop import EpochLoop
from chares.learners.strategies.problems import Loss, StreamGraph

# Vectors of zeros lose log 2 on each pair. A step that loses so many times that is running away.
_RUNAWAY = 3


@saved_as("chares:EmbeddingLoop")
class EmbeddingLoop(EpochLoop[Word2VecProblem, StreamGraph]):
    unit = "words"

    @property
    def blind_loss(self) -> float:
        return (1 + self.problem.learner.negatives) * math.log(2)

    @property
    def runaway(self) -> float:
        return _RUNAWAY * self.blind_loss

    @property
    def tokens(self) -> int:
        return len(self.problem.corpus) - self.problem.corpus.lines

    def amount(self, chunks: int, loss: Loss) -> float:
        return self.tokens * chunks / self.chunks

    def advice(self) -> str:
        learner, other = (
            self.problem.learner,
            ", or share negatives less widely with a smaller batch",
        )
        return f"lower the rate from {learner.rate:g}{other * (learner.kernel == 'batches')}"
