"""What an image model's build found."""

from dataclasses import dataclass

from chares.learners.console import count
from chares.learners.engine.report import CurvePoint, Report, score_lines
from chares.learners.leabra.columns import ColumnTraffic
from chares.learners.strategies.downpour.trainer import DownpourTraffic
from chares.learners.vision.scoring import Marks


@dataclass(frozen=True)
class StageTraining:
    stage: str
    curve: list[CurvePoint]
    traffic: DownpourTraffic | ColumnTraffic

    def __str__(self) -> str:
        last = self.curve[-1]
        effort = f"{count(len(self.curve), 'epoch')} in {last.seconds:.1f} s"
        return f"{self.stage}: {effort}, loss {last.loss:.4g}; {self.traffic}"


@dataclass(frozen=True, kw_only=True)
class VisionReport(Report):
    images: int
    summary: str
    curve: list[CurvePoint]  # of the last stage
    stages: list[StageTraining]
    dev: Marks | None
    test: Marks | None

    def _lines(self) -> list[str]:
        sizes = f"{count(self.images, 'image')}; {self.summary}"
        return [sizes, *map(str, self.stages), *score_lines(self.dev, self.test)]
