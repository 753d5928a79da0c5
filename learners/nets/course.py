"""One stage of an image model's training."""

from chares.learners.course import Course
from chares.learners.leabra.columns import Colonnade
from chares.learners.nets.viewer import Exercise
from chares.learners.strategies.downpour.pour import Pour


class VisionCourse(Course[Exercise, Pour | Colonnade]):
    def advice(self) -> str:
        return f"lower the rate from {self.problem.rate:g}{self.graph.advice()}"
