"""Declare features, data and a learner; chares does the rest. docs/specs.md is the manual."""

from chares.learners import read
from chares.learners.embedding.declared import Embedding
from chares.learners.embedding.feature import embed
from chares.learners.embedding.learners import CBOW, Node2Vec, SkipGram
from chares.learners.embedding.vectors import Vectors
from chares.learners.linear.learners import SVM, SVR, CrammerSinger, LogisticRegression, OneClassSVM
from chares.learners.spec.classifier import Classifier
from chares.learners.spec.features import column, discrete, ngrams, real
from chares.learners.spec.learn import learn
from chares.learners.strategies.chain import Chain
from chares.learners.strategies.hogwild import Hogwild
from chares.learners.strategies.merge import Average, CoCoA
from chares.learners.strategies.sum import Sum

__all__ = [
    "CBOW",
    "SVM",
    "SVR",
    "Average",
    "Chain",
    "Classifier",
    "CoCoA",
    "CrammerSinger",
    "Embedding",
    "Hogwild",
    "LogisticRegression",
    "Node2Vec",
    "OneClassSVM",
    "SkipGram",
    "Sum",
    "Vectors",
    "column",
    "discrete",
    "embed",
    "learn",
    "ngrams",
    "read",
    "real",
]
