"""What an image model's build found, as `train()` returns it and the command prints it."""

from dataclasses import dataclass
from typing import Any

from chares.learners.leabra.columns import Crossings
from chares.learners.nets.marking import Marks, marks_from_json
from chares.learners.report import Shown, count
from chares.learners.strategies.downpour import Traffic


@dataclass(frozen=True)
class Epoch:
    loss: float  # of an example, as it was trained on
    seconds: float  # without the check
    dev: float | None  # the accuracy or, without labels, the squared error


@dataclass(frozen=True)
class Training:
    stage: str
    epochs: list[Epoch]
    traffic: Traffic | Crossings

    @staticmethod
    def from_json(fields: dict[str, Any]) -> "Training":
        epochs = [Epoch(**each) for each in fields["epochs"]]
        kind = Crossings if "columns" in fields["traffic"] else Traffic
        return Training(fields["stage"], epochs, kind(**fields["traffic"]))

    def __str__(self) -> str:
        effort = (
            f"{count(len(self.epochs), 'epoch')} in {sum(x.seconds for x in self.epochs):.1f} s"
        )
        return f"{self.stage}: {effort}, loss {self.epochs[-1].loss:.4g}; {self.traffic}"


@dataclass(frozen=True)
class VisionReport(Shown):
    name: str
    model: str  # the path of its file
    images: int
    summary: str
    stages: list[Training]
    dev: Marks | None
    test: Marks | None
    warnings: list[str]

    @staticmethod
    def from_json(fields: dict[str, Any]) -> "VisionReport":
        parts: dict[str, Any] = {
            x: fields[x] and marks_from_json(fields[x]) for x in ("dev", "test")
        }
        parts["stages"] = list(map(Training.from_json, fields["stages"]))
        return VisionReport(**fields | parts)

    def __str__(self) -> str:
        lines = [
            f"{self.name}: {count(self.images, 'image')}; {self.summary}",
            *map(str, self.stages),
        ]
        for title, marks in (("development", self.dev), ("test", self.test)):
            lines += ["", f"On the {title} data:", str(marks)] if marks else []
        return "\n".join([*lines, *[""] * bool(self.dev or self.test), f"model: {self.model}"])
