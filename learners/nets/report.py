"""What an image model's build found."""

from dataclasses import dataclass

from chares.learners.leabra.columns import Crossings
from chares.learners.nets.marking import Marks
from chares.learners.report import Point, Report, count, score_lines
from chares.learners.strategies.downpour.pour import Traffic


@dataclass(frozen=True)
class Training:
    stage: str
    curve: list[Point]
    traffic: Traffic | Crossings

    def __str__(self) -> str:
        last = self.curve[-1]
        effort = f"{count(len(self.curve), 'epoch')} in {last.seconds:.1f} s"
        return f"{self.stage}: {effort}, loss {last.loss:.4g}; {self.traffic}"


@dataclass(frozen=True, kw_only=True)
class VisionReport(Report):
    images: int
    summary: str
    curve: list[Point]  # of the last stage
    stages: list[Training]
    dev: Marks | None
    test: Marks | None

    def _lines(self) -> list[str]:
        sizes = f"{count(self.images, 'image')}; {self.summary}"
        return [sizes, *map(str, self.stages), *score_lines(self.dev, self.test)]
