"""A classifier and a regressor, with the settings of scikit-learn's own linear models."""

import operator
import warnings
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from chares.learners.data.blocks import Label
from chares.learners.estimators.training import distinct, ranks_for, train
from chares.learners.linear.learners import SVM, SVR, CrammerSinger, Linear, LogisticRegression
from chares.learners.linear.scorer import probabilities
from chares.native.arrays import Doubles, Rows

Samples: TypeAlias = "ArrayLike | sparse.sparray | sparse.spmatrix"

_NEVER = -1e3  # This score has a probability of 0.


class _Linear(BaseEstimator):  # type: ignore[misc]
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _settings(self) -> dict[str, Any]:
        return {
            "C": self.C,
            "bias": self.intercept_scaling if self.fit_intercept else 0,
            "tolerance": self.tol,
        }

    def _fit(self, learner: Linear, X: Samples, labels: Doubles, weights: Doubles) -> None:
        matrix = sparse.csr_array(X, dtype=np.float32, copy=sparse.issparse(X))
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        if not np.isfinite(matrix.data).all():
            raise ValueError("X has a value past ±3.4e38; scale it to about -1 to 1")
        chosen, costs = distinct(_rows(matrix), labels, weights)
        self.coef_, self.intercept_, report = train(
            learner,
            _rows(matrix[chosen]),
            matrix.shape[1],
            labels[chosen],
            None if (costs == 1).all() else costs.astype(np.float32),
            ranks_for(self.n_jobs),
            epochs=self.max_iter,
            seed=_seed(self.random_state),
        )
        self.n_iter_ = report.training.passes
        for warning in report.warnings:
            text = warning.replace("epochs=", "max_iter=")
            warnings.warn(text, ConvergenceWarning, stacklevel=3)

    def _scores(self, X: Samples) -> Doubles:
        check_is_fitted(self)
        matrix = validate_data(self, X, accept_sparse="csr", reset=False)
        scores: Doubles = matrix @ self.coef_.T + self.intercept_
        return scores


class LinearClassifier(ClassifierMixin, _Linear):  # type: ignore[misc]
    """A linear classifier, whose `n_jobs` is its number of ranks.

    `loss` is "squared_hinge", "hinge", "logistic" or "crammer_singer".
    """

    def __init__(
        self,
        C: float = 1.0,
        *,
        loss: str = "squared_hinge",
        penalty: str = "l2",
        solver: str | None = None,
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        class_weight: dict[Label, float] | str | None = None,
        tol: float | None = None,
        max_iter: int | None = None,
        random_state: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.C, self.loss, self.penalty, self.solver = C, loss, penalty, solver
        self.fit_intercept, self.intercept_scaling = fit_intercept, intercept_scaling
        self.class_weight, self.tol, self.max_iter = class_weight, tol, max_iter
        self.random_state, self.n_jobs = random_state, n_jobs

    def fit(self, X: Samples, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        learner = self._learner()
        matrix, targets = validate_data(self, X, y, accept_sparse="csr")
        check_classification_targets(targets)
        weights = _checked_weights(sample_weight, len(targets))
        classes, codes = np.unique(targets, return_inverse=True)
        weighed = weights > 0
        by_class = np.ones(len(classes))
        present = np.unique(codes[weighed])
        by_class[present] = compute_class_weight(
            self.class_weight,
            classes=classes[present],
            y=targets[weighed],
            sample_weight=weights[weighed],
        )
        weights = _checked_weights(weights * by_class[codes], len(targets))
        present = np.unique(codes[weights > 0])
        if len(present) < 2:
            raise ValueError(
                f"a classifier needs two classes or more, and y has one class: {classes[present]}"
            )
        self._fit(learner, matrix, codes.astype(np.float64), weights)
        self.classes_ = classes
        if len(present) < len(classes):  # Such a class keeps its place, and never wins.
            self._add_classes_without_weight(present)
        return self

    def _add_classes_without_weight(self, present: NDArray[np.intp]) -> None:
        coef = np.zeros((len(self.classes_), self.n_features_in_))
        intercepts = np.full(len(self.classes_), _NEVER)
        # Two classes were trained as one row of coefficients, which favours the second.
        signs = np.array([-1, 1] if len(present) == 2 else [1])
        coef[present], intercepts[present] = self.coef_ * signs[:, None], self.intercept_ * signs
        self.coef_, self.intercept_ = coef, intercepts

    def decision_function(self, X: Samples) -> Doubles:
        """Returns a score for each class. With two classes, it is one that favours the second."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Samples) -> NDArray[Any]:
        best = self._by_class(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    @available_if(lambda self: self.loss == "logistic")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Samples) -> Doubles:
        return probabilities(self._by_class(X))

    def _by_class(self, X: Samples) -> Doubles:
        scores = self._scores(X)
        return np.hstack([-scores, scores]) if scores.shape[1] == 1 else scores

    def _learner(self) -> Linear:
        settings = self._settings()
        if self.loss == "crammer_singer":
            if self.penalty != "l2" or self.solver not in (None, "dual"):
                raise ValueError(
                    'the loss "crammer_singer" has only penalty="l2" and solver="dual"'
                )
            return CrammerSinger(**settings)
        settings |= {"penalty": self.penalty, "solver": self.solver}
        if self.loss == "logistic":
            return LogisticRegression(**settings)
        if self.loss in ("squared_hinge", "hinge"):
            return SVM(loss=self.loss, **settings)
        raise ValueError(
            f'loss is "squared_hinge", "hinge", "logistic" or "crammer_singer", not {self.loss!r}'
        )


class LinearRegressor(RegressorMixin, _Linear):  # type: ignore[misc]
    """Linear support vector regression, whose `n_jobs` is its number of ranks.

    `loss` is "squared" or "absolute", and applies to the error beyond `epsilon`.
    """

    def __init__(
        self,
        C: float = 1.0,
        *,
        epsilon: float = 0.0,
        loss: str = "squared",
        solver: str | None = None,
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        tol: float | None = None,
        max_iter: int | None = None,
        random_state: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.C, self.epsilon, self.loss, self.solver = C, epsilon, loss, solver
        self.fit_intercept, self.intercept_scaling = fit_intercept, intercept_scaling
        self.tol, self.max_iter = tol, max_iter
        self.random_state, self.n_jobs = random_state, n_jobs

    def fit(self, X: Samples, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        learner = SVR(epsilon=self.epsilon, loss=self.loss, solver=self.solver, **self._settings())
        matrix, targets = validate_data(self, X, y, accept_sparse="csr", y_numeric=True)
        self._fit(
            learner,
            matrix,
            targets.astype(np.float64),
            _checked_weights(sample_weight, len(targets)),
        )
        self.coef_, self.intercept_ = self.coef_[0], self.intercept_[0]
        return self

    def predict(self, X: Samples) -> Doubles:
        return self._scores(X)


def _seed(state: int | np.random.RandomState | None) -> int:
    if isinstance(state, np.random.RandomState):
        return state.randint(2**31 - 1)
    return operator.index(state or 0)


def _rows(matrix: sparse.csr_array) -> Rows:
    return Rows(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data)


def _checked_weights(given: ArrayLike | None, count: int) -> Doubles:
    if given is None or np.isscalar(given):
        given = np.full(count, 1 if given is None else given)
    weights: Doubles = check_array(
        given, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (count,):
        raise ValueError(f"sample_weight has the shape {weights.shape}, and y has {count} labels")
    if weights.min() < 0 or weights.max() > 1e12:
        raise ValueError("each weight is from 0 to 1e12")
    if not weights.any():
        raise ValueError("every weight is zero; at least one must be a non-zero number")
    return weights
