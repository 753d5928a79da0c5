"""Declare features, data and a learner; chares does the rest. docs/specs.md is the manual."""

from chares.learners import read
from chares.learners.linear.svm import SVM
from chares.learners.spec.classifier import Classifier, learn
from chares.learners.spec.features import column, discrete, ngrams, real
from chares.learners.strategies.chain import Chain
from chares.learners.strategies.merge import Average, CoCoA

__all__ = [
    "SVM",
    "Average",
    "Chain",
    "Classifier",
    "CoCoA",
    "column",
    "discrete",
    "learn",
    "ngrams",
    "read",
    "real",
]
