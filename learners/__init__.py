"""Declare features, data and a learner; chares does the rest. docs/specs.md is the manual."""

from chares.learners import read
from chares.learners.classifier.declared import Classifier
from chares.learners.constraints.declared import constraint
from chares.learners.constraints.logic import at_least, at_most, exists, for_all, implies
from chares.learners.custom.sweep import Batch, Sweep
from chares.learners.data.folds import folds
from chares.learners.declaration import learn
from chares.learners.embedding.clustering import KMeans
from chares.learners.embedding.clusters import Clusters
from chares.learners.embedding.declared import Embedding
from chares.learners.embedding.feature import embed
from chares.learners.embedding.learners import CBOW, Node2Vec, SkipGram
from chares.learners.embedding.vectors import Vectors
from chares.learners.features.feature import column, discrete, ngrams, real
from chares.learners.features.label_sets import multilabel
from chares.learners.grids import grid
from chares.learners.language.declared import Language
from chares.learners.language.learners import RNNLM, Interpolation, KneserNey
from chares.learners.language.model import LanguageModel
from chares.learners.leabra.columns import Columns
from chares.learners.leabra.learners import Leabra, LVis
from chares.learners.leabra.model import LeabraModel
from chares.learners.leabra.parts import Area, Gabor, Pathway
from chares.learners.linear.learners import SVM, SVR, CrammerSinger, LogisticRegression, OneClassSVM
from chares.learners.metrics.custom import custom_metric
from chares.learners.metrics.scoring import (
    accuracy,
    macro_f1,
    mean_absolute_error,
    mean_squared_error,
    micro_f1,
    span_f1,
)
from chares.learners.online.learners import (
    AveragedPerceptron,
    LinearSGD,
    NaiveBayes,
    PassiveAggressive,
    Perceptron,
    Winnow,
)
from chares.learners.strategies.chain import Chain
from chares.learners.strategies.downpour import Downpour
from chares.learners.strategies.hogwild import Hogwild
from chares.learners.strategies.merge import Average, CoCoA
from chares.learners.strategies.sis_sgd import SisSGD
from chares.learners.strategies.sum import Sum
from chares.learners.tagging.decoding import InfeasibleError, beam, valid_bio
from chares.learners.tagging.features import history, offset, window
from chares.learners.tagging.gazetteer import gazetteer
from chares.learners.vision.declared import Vision
from chares.learners.vision.feature import pixels
from chares.learners.vision.layers.contrast import ContrastNorm
from chares.learners.vision.layers.dropout import Dropout
from chares.learners.vision.layers.pooling import L2Pool, MaxPool
from chares.learners.vision.layers.sparsity import Sparsity
from chares.learners.vision.layers.weighted import Conv, Dense, Local, Softmax
from chares.learners.vision.learners import (
    RBM,
    Autoencoder,
    DeepBelief,
    Network,
    SparseAutoencoder,
    SparseCoding,
    TopographicICA,
)
from chares.learners.vision.model import ImageModel

__all__ = [
    "CBOW",
    "RBM",
    "RNNLM",
    "SVM",
    "SVR",
    "Area",
    "Autoencoder",
    "Average",
    "AveragedPerceptron",
    "Batch",
    "Chain",
    "Classifier",
    "Clusters",
    "CoCoA",
    "Columns",
    "ContrastNorm",
    "Conv",
    "CrammerSinger",
    "DeepBelief",
    "Dense",
    "Downpour",
    "Dropout",
    "Embedding",
    "Gabor",
    "Hogwild",
    "ImageModel",
    "InfeasibleError",
    "Interpolation",
    "KMeans",
    "KneserNey",
    "L2Pool",
    "LVis",
    "Language",
    "LanguageModel",
    "Leabra",
    "LeabraModel",
    "LinearSGD",
    "Local",
    "LogisticRegression",
    "MaxPool",
    "NaiveBayes",
    "Network",
    "Node2Vec",
    "OneClassSVM",
    "PassiveAggressive",
    "Pathway",
    "Perceptron",
    "SisSGD",
    "SkipGram",
    "Softmax",
    "SparseAutoencoder",
    "SparseCoding",
    "Sparsity",
    "Sum",
    "Sweep",
    "TopographicICA",
    "Vectors",
    "Vision",
    "Winnow",
    "accuracy",
    "at_least",
    "at_most",
    "beam",
    "column",
    "constraint",
    "custom_metric",
    "discrete",
    "embed",
    "exists",
    "folds",
    "for_all",
    "gazetteer",
    "grid",
    "history",
    "implies",
    "learn",
    "macro_f1",
    "mean_absolute_error",
    "mean_squared_error",
    "micro_f1",
    "multilabel",
    "ngrams",
    "offset",
    "pixels",
    "read",
    "real",
    "span_f1",
    "valid_bio",
    "window",
]
