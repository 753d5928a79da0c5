"""What the reports of all the families have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from chares import saved_as
from chares.learners.console import Shown


@dataclass(frozen=True, kw_only=True)
class Report(Shown, ABC):
    """What a build found, as `train()` returns it and the command prints it."""

    name: str
    model: str  # the path of its file
    warnings: list[str]

    @abstractmethod
    def _lines(self) -> list[str]:
        """The first says what it learned from."""

    def __str__(self) -> str:
        return "\n".join([f"{self.name}: " + "\n".join(self._lines()), f"model: {self.model}"])


@saved_as("chares:CurvePoint")
@dataclass(frozen=True)
class CurvePoint:
    """On a learning curve."""

    epoch: float
    seconds: float  # of training so far, without the checks
    loss: float  # the mean since the last point; of a language model, the perplexity
    dev: float | None  # the figure on the development data


def score_lines(dev: object, test: object) -> list[str]:
    lines = []
    for title, figures in (("development", dev), ("test", test)):
        lines += ["", f"On the {title} data:", str(figures)] if figures else []
    return lines + [""] * bool(lines)
