"""LIBLINEAR's twelve solvers, by number and by name, as learners."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from chares.learners.linear.learners import SVM, SVR, CrammerSinger, LogisticRegression, OneClassSVM
from chares.learners.linear.solving import Linear


@dataclass(frozen=True)
class LiblinearSolver:
    name: str  # in a model file
    summary: str
    make: Callable[..., Linear]
    epsilon: float  # the default of -e

    @functools.cached_property
    def plain(self) -> Linear:
        return self.make()


SOLVERS = {
    0: LiblinearSolver("L2R_LR", "logistic regression, primal", LogisticRegression, 0.01),
    1: LiblinearSolver("L2R_L2LOSS_SVC_DUAL", "SVM, squared hinge, dual", SVM, 0.1),
    2: LiblinearSolver(
        "L2R_L2LOSS_SVC", "SVM, squared hinge, primal", partial(SVM, solver="primal"), 0.01
    ),
    3: LiblinearSolver("L2R_L1LOSS_SVC_DUAL", "SVM, hinge, dual", partial(SVM, loss="hinge"), 0.1),
    4: LiblinearSolver("MCSVM_CS", "Crammer and Singer's multi-class SVM", CrammerSinger, 0.1),
    5: LiblinearSolver(
        "L1R_L2LOSS_SVC", "SVM, squared hinge, L1 penalty", partial(SVM, penalty="l1"), 0.01
    ),
    6: LiblinearSolver(
        "L1R_LR", "logistic regression, L1 penalty", partial(LogisticRegression, penalty="l1"), 0.01
    ),
    7: LiblinearSolver(
        "L2R_LR_DUAL", "logistic regression, dual", partial(LogisticRegression, solver="dual"), 0.1
    ),
    11: LiblinearSolver("L2R_L2LOSS_SVR", "regression, squared loss, primal", SVR, 0.0001),
    12: LiblinearSolver(
        "L2R_L2LOSS_SVR_DUAL", "regression, squared loss, dual", partial(SVR, solver="dual"), 0.1
    ),
    13: LiblinearSolver(
        "L2R_L1LOSS_SVR_DUAL", "regression, absolute loss, dual", partial(SVR, loss="absolute"), 0.1
    ),
    21: LiblinearSolver("ONECLASS_SVM", "one-class SVM", OneClassSVM, 0.01),
}
