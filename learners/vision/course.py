"""One stage of an image model's training."""

from chares import saved_as
from chares.learners.engine.epoch_loop import EpochLoop
from chares.learners.leabra.columns import ColumnTrainer
from chares.learners.strategies.downpour.trainer import DownpourTrainer
from chares.learners.vision.learner import ImageProblem


@saved_as("chares:VisionLoop")
class VisionLoop(EpochLoop[ImageProblem, DownpourTrainer | ColumnTrainer]):
    def advice(self) -> str:
        return f"lower the rate from {self.problem.rate:g}{self.graph.advice()}"
