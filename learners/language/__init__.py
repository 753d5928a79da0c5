"""The family of language models: recurrent networks, n-grams, and mixtures of those."""

from chares.learners.language import ngram, toolkit  # noqa: F401 (`revive` must know their models.)
from chares.learners.language.recipe import Language

__all__ = ["Language"]
