"""A learner that runs for a set number of passes, under the strategy that the environment names."""

import os

from chares import learners
from chares.learners import SVM, learn, read

model = learn(
    data=read.libsvm(os.environ["CHURN_DATA"]),
    learner=SVM(C=100, loss="hinge", tolerance=1e-7),
    parallel=getattr(learners, os.environ["CHURN_STRATEGY"])(),
    shards=4,
    epochs=int(os.environ["CHURN_PASSES"]),
)
