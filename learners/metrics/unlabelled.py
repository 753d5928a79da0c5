"""The scores of models that need no labels: perplexity, and the error of a reconstruction."""

from collections.abc import Sequence
from dataclasses import dataclass

from chares import InputError, saved_as
from chares.learners.console import Shown, count
from chares.learners.metrics.scoring import Metric


@saved_as("chares:Perplexity")
@dataclass(frozen=True)
class Perplexity(Shown):
    name: str
    perplexity: float
    log10: float  # This is the logarithm of the probability of the tokens that count.
    tokens: int  # These are the tokens that count, with the ends of sentences.
    unknown: int
    counts_unknown: bool

    @staticmethod
    def of(
        name: str, log10: float, tokens: int, unknown: int, counts_unknown: bool
    ) -> "Perplexity":
        perplexity = 10 ** min(-log10 / max(tokens, 1), 300)
        return Perplexity(name, perplexity, log10, tokens, unknown, counts_unknown)

    @staticmethod
    def total(name: str, parts: Sequence["Perplexity"]) -> "Perplexity":
        if not (tokens := sum(each.tokens for each in parts)):
            raise InputError(f"{name} has no sentences")
        log10, unknown = sum(each.log10 for each in parts), sum(each.unknown for each in parts)
        return Perplexity.of(name, log10, tokens, unknown, parts[0].counts_unknown)

    def __str__(self) -> str:
        line = f"{self.name}: perplexity {self.perplexity:,.2f} over {count(self.tokens, 'token')}"
        if not self.unknown:
            return line
        treatment = "scored as <unk>" if self.counts_unknown else "left out"
        return f"{line}; {count(self.unknown, 'unknown word')} {treatment}"


@dataclass(frozen=True)
class ReconstructionError:
    examples: int
    squared_error: float  # It is the mean for an image, summed over its pixels.

    def __str__(self) -> str:
        images = count(self.examples, "image")
        return f"squared error {self.squared_error:.4g} an image, on {images}"


perplexity = Metric("perplexity", lambda scores: scores.perplexity, True, False)
squared_error = Metric("squared error", lambda scores: scores.squared_error, True, False)
