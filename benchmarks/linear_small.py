"""The estimators' whole `fit` beside scikit-learn's, on small data in a warm process."""

import time
import warnings
from statistics import median

import numpy as np
from harness import data_file
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC, LinearSVR
from threadpoolctl import threadpool_limits

from chares.learners.estimators import LinearClassifier, LinearRegressor

SECONDS, FEWEST_ROUNDS = 1, 5
PEERS = {
    "squared_hinge": LinearSVC(random_state=0),
    "hinge": LinearSVC(loss="hinge", random_state=0),
    "logistic": LogisticRegression(solver="liblinear", random_state=0),
    "squared": LinearSVR(loss="squared_epsilon_insensitive", random_state=0),
    "absolute": LinearSVR(random_state=0),
}
CLASSES, NUMBERS = ["squared_hinge", "hinge", "logistic"], ["squared", "absolute"]


def cases() -> list[tuple]:
    rows, labels = datasets.load_svmlight_file(str(data_file("libsvm/a9a.gz")))
    rows.indices, rows.indptr = rows.indices.astype(np.int32), rows.indptr.astype(np.int32)
    return [
        ("digits", datasets.load_digits(return_X_y=True), CLASSES),
        ("breast cancer", datasets.load_breast_cancer(return_X_y=True), CLASSES),
        ("diabetes", datasets.load_diabetes(return_X_y=True), NUMBERS),
        ("diabetes, unscaled", datasets.load_diabetes(return_X_y=True, scaled=False), NUMBERS),
        ("a9a", (rows, labels), CLASSES + NUMBERS),
    ]


def objective(model, X, y, loss: str) -> float:
    """Returns the objective at C = 1, over all the classes, with the intercept in the penalty."""
    models = getattr(model, "estimators_", [model])
    weights = np.vstack([each.coef_ for each in models])
    intercepts = np.hstack([each.intercept_ for each in models])
    scores = (X @ weights.T + intercepts).T
    penalty = (np.square(weights).sum() + np.square(intercepts).sum()) / 2
    if loss in NUMBERS:
        return penalty + (abs(scores - y) ** (2 if loss == "squared" else 1)).sum()
    margins = np.where(y == model.classes_[-len(scores) :, None], scores, -scores)
    if loss == "logistic":
        return penalty + np.logaddexp(0, -margins).sum()
    return penalty + (np.maximum(1 - margins, 0) ** (1 if loss == "hinge" else 2)).sum()


def milliseconds(models: list, X, y) -> list[float]:
    """Fits the models in turn, round after round, and returns the median time of each."""

    def fit(model) -> float:
        began = time.perf_counter()
        model.fit(X, y)
        return 1000 * (time.perf_counter() - began)

    rounds, end = [], time.perf_counter() + SECONDS
    while len(rounds) < FEWEST_ROUNDS or time.perf_counter() < end:
        rounds.append(list(map(fit, models)))
    return list(map(median, zip(*rounds, strict=True)))


def main() -> None:
    warnings.simplefilter("ignore")
    print("| Set | Loss | scikit-learn, ms | chares, ms | Our share of its time | Objective |")
    print("|---|---|---|---|---|---|")
    for name, (X, y), losses in cases():
        for loss in losses:
            ours = (LinearRegressor if loss in NUMBERS else LinearClassifier)(loss=loss)
            peer, others = PEERS[loss], []
            if loss == "logistic":  # The default solver has another objective, so only time counts.
                others = [LogisticRegression()]
                peer = OneVsRestClassifier(peer) if len(np.unique(y)) > 2 else peer
            with threadpool_limits(1):  # Two threads make L-BFGS far slower on data this small.
                fast, *slow = milliseconds([ours, peer, *others], X, y)
            excess = objective(ours, X, y, loss) / objective(peer, X, y, loss) - 1
            figures = f"{min(slow):.3g} | {fast:.3g} | {fast / min(slow):.2f} | {excess:+.4%}"
            print(f"| {name} | {loss} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
