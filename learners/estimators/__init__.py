"""The linear learners as scikit-learn estimators. docs/linear.md is the manual."""

from importlib.util import find_spec

if find_spec("sklearn") is None:
    raise ModuleNotFoundError("the estimators need scikit-learn; pip install scikit-learn")

from chares.learners.estimators.linear import LinearClassifier, LinearRegressor

__all__ = ["LinearClassifier", "LinearRegressor"]
