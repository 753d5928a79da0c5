# This is the export list. Each name is imported when it is first used.
from . import read as read
from .classifier import Classifier as Classifier
from .constraints.declared import constraint as constraint
from .constraints.logic import (
    at_least as at_least,
    at_most as at_most,
    exists as exists,
    for_all as for_all,
    implies as implies,
)
from .custom.sweep import Batch as Batch, Sweep as Sweep
from .declaration import learn as learn
from .embedding import Clusters as Clusters, Embedding as Embedding, KMeans as KMeans
from .embedding.feature import embed as embed
from .embedding.learners import CBOW as CBOW, Node2Vec as Node2Vec, SkipGram as SkipGram
from .embedding.vectors import Vectors as Vectors
from .engine.folds import folds as folds
from .features.decorators import discrete as discrete, real as real
from .features.feature import column as column, ngrams as ngrams
from .features.fitted import nb_weighted as nb_weighted, scaled as scaled, tfidf as tfidf
from .features.label_sets import multilabel as multilabel
from .features.text import char_ngrams as char_ngrams, tokens as tokens
from .grids import grid as grid
from .language import Language as Language
from .language.learners import RNNLM as RNNLM, Interpolation as Interpolation
from .language.model import LanguageModel as LanguageModel
from .language.ngram_learner import KneserNey as KneserNey
from .leabra.learners import Leabra as Leabra, LVis as LVis
from .leabra.model import LeabraModel as LeabraModel
from .leabra.parts import Area as Area, Gabor as Gabor, Pathway as Pathway
from .linear.learners import (
    SVM as SVM,
    SVR as SVR,
    CrammerSinger as CrammerSinger,
    LogisticRegression as LogisticRegression,
    OneClassSVM as OneClassSVM,
)
from .loading import load as load
from .metrics.custom import custom_metric as custom_metric
from .metrics.scoring import (
    accuracy as accuracy,
    log_loss as log_loss,
    macro_f1 as macro_f1,
    mean_absolute_error as mean_absolute_error,
    mean_squared_error as mean_squared_error,
    micro_f1 as micro_f1,
    ndcg_at as ndcg_at,
    precision_at as precision_at,
    roc_auc as roc_auc,
    span_f1 as span_f1,
)
from .online.learners import (
    AveragedPerceptron as AveragedPerceptron,
    LinearSGD as LinearSGD,
    NaiveBayes as NaiveBayes,
    PassiveAggressive as PassiveAggressive,
    Perceptron as Perceptron,
    Winnow as Winnow,
)
from .strategies.chain import Chain as Chain
from .strategies.columns import Columns as Columns
from .strategies.downpour import Downpour as Downpour
from .strategies.hogwild import Hogwild as Hogwild
from .strategies.merge_weights import Average as Average, CoCoA as CoCoA
from .strategies.nodes import Nodes as Nodes
from .strategies.sis_sgd import SisSGD as SisSGD
from .strategies.sum_gradients import Sum as Sum
from .tagging.crf import CRF as CRF
from .tagging.decoding import (
    InfeasibleError as InfeasibleError,
    beam as beam,
    valid_bio as valid_bio,
)
from .tagging.features import history as history, offset as offset, window as window
from .tagging.gazetteer import gazetteer as gazetteer
from .tagging.spelling import (
    word_case as word_case,
    word_lower as word_lower,
    word_prefix as word_prefix,
    word_shape as word_shape,
    word_suffix as word_suffix,
)
from .tree.learner import LabelTree as LabelTree
from .vision import Vision as Vision
from .vision.feature import pixels as pixels
from .vision.layers.pooling import (
    ContrastNorm as ContrastNorm,
    L2Pool as L2Pool,
    MaxPool as MaxPool,
)
from .vision.layers.regularisers import Dropout as Dropout, Sparsity as Sparsity
from .vision.layers.weighted import Conv as Conv, Dense as Dense, Local as Local, Softmax as Softmax
from .vision.learners import (
    RBM as RBM,
    Autoencoder as Autoencoder,
    DeepBelief as DeepBelief,
    Network as Network,
    SparseAutoencoder as SparseAutoencoder,
    SparseCoding as SparseCoding,
    TopographicICA as TopographicICA,
)
from .vision.model import ImageModel as ImageModel

__all__: list[str]
