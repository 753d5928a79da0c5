"""Registers what scikit-learn's fitted estimators are made of, so that tasks can return them."""

import sys
from typing import Any

from chares.runtime.codec import own_code
from chares.values import register

# By module, these are the classes that travel by their state, with their subclasses.
_PLAIN = {
    "scipy.interpolate": "BSpline",
    "scipy.interpolate._bsplines": "_BSpline",
    "sklearn.base": "BaseEstimator",
    "sklearn.calibration": "_CalibratedClassifier",
    "sklearn.cluster._birch": "_CFNode _CFSubcluster",
    "sklearn.cluster._bisect_k_means": "_BisectingTree",
    "sklearn.ensemble._hist_gradient_boosting.predictor": "TreePredictor",
    "sklearn.gaussian_process.kernels": "Kernel",
    "sklearn.metrics._scorer": "_BaseScorer _MultimetricScorer _PassthroughScorer",
    "sklearn.model_selection._split": "BaseCrossValidator BaseShuffleSplit _RepeatedSplits",
    "sklearn.neural_network._stochastic_optimizers": "BaseOptimizer",
    "sklearn.tree._tree": "Tree",
    "sklearn.utils._bunch": "Bunch",
    "sklearn._loss.link": "BaseLink Interval",
    "sklearn._loss.loss": "BaseLoss",
}
# The `__reduce__` of these compiled classes may call a function, which the codec never does.
_COMPILED = {
    "sklearn.linear_model._sgd_fast": "Classification Regression",
    "sklearn.metrics._dist_metrics": "DistanceMetric",
    "sklearn.neighbors._ball_tree": "BallTree",
    "sklearn.neighbors._kd_tree": "KDTree",
    "sklearn._loss._loss": "CyLossFunction CyHalfMultinomialLoss",
}


def register_imported_classes() -> None:
    for table, functions in (_PLAIN, ()), (_COMPILED, (_parts_of, _made_from)):
        for module, names in table.items():
            for name in names.split():
                cls = getattr(sys.modules.get(module), name, None)
                if cls is not None and cls not in own_code.registered:
                    register(cls, *functions)


def _parts_of(value: Any) -> list[Any]:
    """Returns its class, the constructor's arguments if that is to be called, and its state."""
    padded: list[Any] = [*value.__reduce__(), None]
    make, arguments, state = padded[:3]
    if make is type(value):
        return [make, arguments, state]
    # Cython's own `__reduce__` gives a state of plain values as the last of three arguments.
    return [type(value), None, arguments[2] if state is None else state]


def _made_from(parts: list[Any]) -> object:
    cls, arguments, state = parts
    registration = own_code.registration_of(cls)
    if registration is None or registration.decode is not _made_from:
        raise ValueError(f"{cls.__name__} is not one of scikit-learn's compiled classes")
    value = cls.__new__(cls) if arguments is None else cls(*arguments)
    if state is not None:
        value.__setstate__(state)
    return value
