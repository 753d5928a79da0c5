"""The family of language models: recurrent networks, n-grams, and mixtures of those."""

from chares.learners.language.ngram import NgramModel
from chares.learners.language.recipe import Language

__all__ = ["Language", "NgramModel"]
