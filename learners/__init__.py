"""Declare features, data and a learner; chares does the rest. docs/specs.md is the manual."""

from chares.learners import read
from chares.learners.linear.learners import SVM, SVR, CrammerSinger, LogisticRegression, OneClassSVM
from chares.learners.spec.classifier import Classifier, learn
from chares.learners.spec.features import column, discrete, ngrams, real
from chares.learners.strategies.chain import Chain
from chares.learners.strategies.merge import Average, CoCoA
from chares.learners.strategies.sum import Sum

__all__ = [
    "SVM",
    "SVR",
    "Average",
    "Chain",
    "Classifier",
    "CoCoA",
    "CrammerSinger",
    "LogisticRegression",
    "OneClassSVM",
    "Sum",
    "column",
    "discrete",
    "learn",
    "ngrams",
    "read",
    "real",
]
