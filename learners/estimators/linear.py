"""A classifier and a regressor, with the settings of scikit-learn's own linear models."""

import itertools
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

from chares.learners.data.blocks import Label, Labels
from chares.learners.estimators.training import options_for, train
from chares.learners.linear.base import Linear
from chares.learners.linear.learners import SVM, SVR, CrammerSinger, LogisticRegression
from chares.learners.linear.scorer import probabilities
from chares.native.arrays import Doubles, Rows, offsets_of

Samples: TypeAlias = "ArrayLike | sparse.sparray | sparse.spmatrix"

_NEVER = -1e3  # This score has a probability of 0.
# scikit-learn solves more closely than LIBLINEAR's programs, whose defaults the learners match.
_TOLERANCE, _L1_TOLERANCE = 1e-4, 1e-3
_TOLERANCES: dict[tuple[str, str | None], float] = {
    ("squared_tube", "primal"): 1e-5,
    ("hinge", "dual"): 1e-3,
    ("tube", "dual"): 1e-3,
    ("joint_hinge", "dual"): 0.005,
}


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

    def _validated(self, X: Samples, y: Samples, **options: bool) -> tuple[Any, Any]:
        """On a small matrix, scikit-learn's conversions take as long as training."""
        is_plain = _is_plain(X, 2) and _is_plain(y, 1) and len(X) == len(y)  # type: ignore[arg-type]
        options["skip_check_array"] = is_plain
        checked: tuple[Any, Any] = validate_data(self, X, y, accept_sparse="csr", **options)
        return checked

    def _fit(
        self,
        learner: Linear,
        X: Samples,
        labels: Doubles,
        weights: Doubles,
        sets: list[str] | None = None,
    ) -> None:
        if self.tol is None:
            tolerance = _TOLERANCES.get((learner.kernel_loss(), learner.solver), _TOLERANCE)
            is_l1 = learner.penalty == "l1"
            learner = learner.changed(tolerance=_L1_TOLERANCE if is_l1 else tolerance)
        options = options_for(self.n_jobs, self.max_iter, self.random_state)
        fitted = train(learner, _rows(X), self.n_features_in_, labels, weights, options, sets)
        self.coef_, self.intercept_, self.n_iter_, found = fitted
        for warning in found:
            text = warning.replace("epochs=", "max_iter=")
            warnings.warn(text, ConvergenceWarning, stacklevel=3)

    def _scores(self, X: Samples) -> Doubles:
        check_is_fitted(self)
        matrix = validate_data(self, X, accept_sparse="csr", reset=False)
        scores: Doubles = matrix @ self.coef_.T + self.intercept_
        return scores


class LinearClassifier(ClassifierMixin, _Linear):  # type: ignore[misc]
    """A linear classifier, which trains on up to `n_jobs` cores.

    `loss` is "squared_hinge", "hinge", "logistic" or "crammer_singer". If `y` is a matrix of 0 and
    1, each of its columns is a label, and an example may have any number of them.
    """

    multilabel_ = False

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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: Samples, y: Samples, sample_weight: ArrayLike | None = None) -> Self:
        learner = self._learner()
        shape = getattr(y, "shape", None) or np.asarray(y).shape
        self.multilabel_, self._is_sparse = len(shape) == 2 and shape[1] > 1, sparse.issparse(y)
        if self.multilabel_:
            return self._fit_labels(learner, X, y, sample_weight)
        matrix, targets = self._validated(X, y)
        if targets.dtype.kind != "i" or len(np.unique(targets)) > len(targets) // 2:
            check_classification_targets(targets)  # It has nothing to say about other labels.
        weights = _checked_weights(sample_weight, len(targets))
        classes, codes = np.unique(targets, return_inverse=True)
        if self.class_weight is not None:
            weighed, by_class = weights > 0, np.ones(len(classes))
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

    def _fit_labels(
        self, learner: Linear, X: Samples, y: Samples, sample_weight: ArrayLike | None
    ) -> Self:
        matrix, indicator = self._validated(X, y, multi_output=True)
        marks = _rows(indicator) if indicator.dtype.kind in "biuf" else None
        if marks is None or not np.all(marks.values == 1):
            raise ValueError("a y of several columns is multi-label, and holds only 0 and 1")
        weights = _checked_weights(sample_weight, len(marks))
        present = np.unique(marks.ids[np.repeat(weights > 0, np.diff(marks.offsets))])
        if not len(present):
            raise ValueError("no example in y has a label")
        ids, ends = marks.ids.tolist(), itertools.pairwise(marks.offsets.tolist())
        sets = Labels.of([str(ids[start:stop]) for start, stop in ends])
        names = sorted(map(str, sets.values))
        codes = sets.recoded({name: at for at, name in enumerate(names)}).astype(np.float64)
        self._fit(learner.changed(class_weights=self.class_weight), matrix, codes, weights, names)
        self.classes_ = np.arange(indicator.shape[1])
        if len(present) < len(self.classes_):
            self._add_classes_without_weight(present)
        return self

    def _add_classes_without_weight(self, present: NDArray[np.integer]) -> None:
        coef = np.zeros((len(self.classes_), self.n_features_in_))
        intercepts = np.full(len(self.classes_), _NEVER)
        # Two classes were trained as one row of coefficients, which favours the second.
        signs = np.array([-1, 1] if len(present) > len(self.coef_) else [1])
        coef[present], intercepts[present] = self.coef_ * signs[:, None], self.intercept_ * signs
        self.coef_, self.intercept_ = coef, intercepts

    def decision_function(self, X: Samples) -> Doubles:
        """Returns a score for each class. With two classes, it is one that favours the second."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Samples) -> Any:
        """Returns each example's class or, if it is multi-label, a matrix like the `y` of `fit`."""
        check_is_fitted(self)
        if self.multilabel_:
            marks = (self._scores(X) > 0).astype(np.int64)
            return sparse.csr_array(marks) if self._is_sparse else marks
        best = self._by_class(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    @available_if(lambda self: self.loss == "logistic")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Samples) -> Doubles:
        scores = self._by_class(X)
        return np.exp(-np.logaddexp(0, -scores)) if self.multilabel_ else probabilities(scores)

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
    """Linear support vector regression, which trains on up to `n_jobs` cores.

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
        matrix, targets = self._validated(X, y, y_numeric=True)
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


def _is_plain(given: object, dimensions: int) -> bool:
    """Says whether it is an array of finite numbers, which needs no conversion."""
    if type(given) is not np.ndarray or given.ndim != dimensions or not given.size:
        return False
    return given.dtype.kind in "fi" and bool(np.isfinite(given).all())


def _rows(X: Any) -> Rows:
    """Returns the non-zeros in single precision."""
    with np.errstate(over="ignore"):
        if sparse.issparse(X):
            matrix = sparse.csr_array(X, dtype=np.float32)
            if not (matrix.has_canonical_format and matrix.data.all()):
                matrix = matrix.copy()
                matrix.sum_duplicates()
                matrix.eliminate_zeros()
            offsets, ids, values = matrix.indptr, matrix.indices, matrix.data
        else:
            table = X.astype(np.float32, order="C", copy=False)
            present = table != 0
            ids = np.tile(np.arange(X.shape[1], dtype=np.int32), (len(X), 1))[present]
            offsets, values = offsets_of(present.sum(axis=1)), table[present]
    if not np.isfinite(values).all():
        raise ValueError("X has a value past ±3.4e38; scale it to about -1 to 1")
    packed = np.ascontiguousarray
    return Rows(packed(offsets, np.int64), packed(ids, np.int32), packed(values))


def _checked_weights(given: ArrayLike | None, count: int) -> Doubles:
    if given is None:
        return np.ones(count)
    if np.isscalar(given):
        given = np.full(count, given)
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
