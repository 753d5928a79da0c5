"""A classifier and a regressor, with the settings of scikit-learn's own linear models."""

import operator
import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from chares.learners.estimators.training import distinct, ranks_for, train
from chares.learners.linear.learners import SVM, SVR, CrammerSinger, LogisticRegression
from chares.learners.linear.model import probabilities
from chares.native.arrays import Doubles, Rows

_NEVER = -1e3  # a score with a probability of 0


class _Linear(BaseEstimator):  # type: ignore[misc]
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _settings(self) -> dict[str, Any]:
        return {
            "C": self.C,
            "bias": self.intercept_scaling * self.fit_intercept,
            "tolerance": self.tol,
        }

    def _fit(self, learner: Any, X: Any, labels: Doubles, weights: Doubles) -> None:
        matrix = sparse.csr_array(X, dtype=np.float32, copy=sparse.issparse(X))
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        if not np.isfinite(matrix.data).all():
            raise ValueError("X has a value past ±3.4e38; scale it to about -1 to 1")
        chosen, costs = distinct(_rows(matrix), labels, weights)
        self.coef_, self.intercept_, report = train(
            learner,
            _rows(matrix[chosen]),
            X.shape[1],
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

    def _scores(self, X: Any) -> Any:
        check_is_fitted(self)
        return (
            validate_data(self, X, accept_sparse="csr", reset=False) @ self.coef_.T
            + self.intercept_
        )


class LinearClassifier(ClassifierMixin, _Linear):  # type: ignore[misc]
    """`loss` is "squared_hinge", "hinge", "logistic" or "crammer_singer". `n_jobs` is the ranks."""

    def __init__(
        self,
        C: float = 1.0,
        *,
        loss: str = "squared_hinge",
        penalty: str = "l2",
        solver: str | None = None,
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        class_weight: dict[Any, float] | str | None = None,
        tol: float | None = None,
        max_iter: int | None = None,
        random_state: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.C, self.loss, self.penalty, self.solver = C, loss, penalty, solver
        self.fit_intercept, self.intercept_scaling = fit_intercept, intercept_scaling
        self.class_weight, self.tol, self.max_iter = class_weight, tol, max_iter
        self.random_state, self.n_jobs = random_state, n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        learner = self._learner()
        X, y = validate_data(self, X, y, accept_sparse="csr")
        check_classification_targets(y)
        weights = _checked_weights(sample_weight, len(y))
        classes, codes = np.unique(y, return_inverse=True)
        weighed = weights > 0
        by_class = np.ones(len(classes))
        present = np.unique(codes[weighed])
        by_class[present] = compute_class_weight(
            self.class_weight,
            classes=classes[present],
            y=y[weighed],
            sample_weight=weights[weighed],
        )
        weights = _checked_weights(weights * by_class[codes], len(y))
        present = np.unique(codes[weights > 0])
        if len(present) < 2:
            raise ValueError(
                f"a classifier needs two classes or more, and y has one class: {classes[present]}"
            )
        self._fit(learner, X, codes.astype(np.float64), weights)
        self.classes_ = classes
        if len(present) < len(classes):  # a class with no weight keeps its place, and never wins
            signs = [[-1], [1]] if len(present) == 2 else 1
            coef, intercepts = np.zeros((len(classes), X.shape[1])), np.full(len(classes), _NEVER)
            coef[present], intercepts[present] = (
                self.coef_ * signs,
                self.intercept_ * np.ravel(signs),
            )
            self.coef_, self.intercept_ = coef, intercepts
        return self

    def decision_function(self, X: Any) -> Doubles:
        """A score for each class; with two, one in favour of the second."""
        scores: Doubles = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> NDArray[Any]:
        best = self._by_class(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    @available_if(lambda self: self.loss == "logistic")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Doubles:
        return probabilities(self._by_class(X))

    def _by_class(self, X: Any) -> Doubles:
        scores: Doubles = self._scores(X)
        return np.hstack([-scores, scores]) if scores.shape[1] == 1 else scores

    def _learner(self) -> Any:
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
    """`loss` is "squared" or "absolute", of the error past `epsilon`. `n_jobs` is the ranks."""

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
        self.tol, self.max_iter, self.random_state, self.n_jobs = (
            tol,
            max_iter,
            random_state,
            n_jobs,
        )

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        learner = SVR(epsilon=self.epsilon, loss=self.loss, solver=self.solver, **self._settings())
        X, y = validate_data(self, X, y, accept_sparse="csr", y_numeric=True)
        self._fit(learner, X, y.astype(np.float64), _checked_weights(sample_weight, len(y)))
        self.coef_, self.intercept_ = self.coef_[0], self.intercept_[0]
        return self

    def predict(self, X: Any) -> Doubles:
        scores: Doubles = self._scores(X)
        return scores


def _seed(state: Any) -> int:
    if isinstance(state, np.random.RandomState):
        return state.randint(2**31 - 1)
    return operator.index(state or 0)


def _rows(matrix: Any) -> Rows:
    return Rows(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data)


def _checked_weights(given: Any, count: int) -> Doubles:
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
