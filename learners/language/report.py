"""What a language model's build found, as `train()` returns it and the command prints it."""

from dataclasses import dataclass
from typing import Any

from chares.learners.language.model import Perplexity
from chares.learners.language.rescoring import Rescoring
from chares.learners.report import Shown


@dataclass(frozen=True)
class Point:
    """On an RNN's learning curve."""

    epochs: float
    seconds: float  # of training, without the checks
    training: float  # the perplexity since the last point
    dev: float | None

    def __str__(self) -> str:
        dev = "" if self.dev is None else f", and {self.dev:,.1f} on the development text"
        return (
            f"epoch {self.epochs:.3g}: perplexity {self.training:,.1f}{dev}; {self.seconds:.1f} s"
        )


@dataclass(frozen=True)
class LanguageReport(Shown):
    name: str
    model: str  # the path of its file
    summary: str
    words: int  # in the vocabulary
    tokens: int  # in the training text, with the ends of sentences; 0 for a mixture
    workers: int  # of an RNN
    curve: list[Point]
    weights: list[float]  # of a mixture's models
    dev: list[Perplexity]
    test: list[Perplexity]
    rescoring: list[Rescoring]  # of each n-best list in test=
    warnings: list[str]

    @staticmethod
    def from_json(fields: dict[str, Any]) -> "LanguageReport":
        parts: dict[str, Any] = {x: [Perplexity(**y) for y in fields[x]] for x in ("dev", "test")}
        parts["curve"] = [Point(**each) for each in fields["curve"]]
        parts["rescoring"] = list(map(Rescoring.from_json, fields["rescoring"]))
        return LanguageReport(**fields | parts)

    def __str__(self) -> str:
        scores = map(str, [*self.dev, *self.test, *self.rescoring])
        return "\n".join([f"{self.name}: {self.summary}", *scores, f"model: {self.model}"])
