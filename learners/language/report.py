"""What a language model's build found."""

from dataclasses import dataclass, field

from chares.learners.engine.report import CurvePoint, Report
from chares.learners.language.model import Perplexity
from chares.learners.language.rescoring import Rescoring


@dataclass(frozen=True, kw_only=True)
class LanguageReport(Report):
    summary: str
    words: int  # in the vocabulary
    tokens: int = 0  # in the training text, with the ends of sentences; a mixture has none
    replicas: int = 0  # of an RNN
    curve: list[CurvePoint] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)  # of a mixture's models
    dev: list[Perplexity] = field(default_factory=list)
    test: list[Perplexity] = field(default_factory=list)
    rescoring: list[Rescoring] = field(default_factory=list)  # of each n-best list in test=

    def _lines(self) -> list[str]:
        return [self.summary, *map(str, [*self.dev, *self.test, *self.rescoring])]
