"""LIBLINEAR's twelve solvers, by number and by name, as learners."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from chares.learners.linear.base import Linear
from chares.learners.linear.learners import SVM, SVR, CrammerSinger, LogisticRegression, OneClassSVM


class LiblinearSolver(NamedTuple):
    name: str  # This is its name in a model file.
    summary: str
    make: Callable[..., Linear]
    epsilon: float  # This is the default of -e.

    @property
    def plain(self) -> Linear:
        """The learner with its default settings."""
        return self.make()


MOST_COST = {"classification": 2.0**10, "regression": 2.0**20}  # The search of -C ends here.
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
