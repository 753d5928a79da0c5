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
# From scikit-learn 1.8, `l1_ratio` takes the place of `penalty`.
L1 = {"penalty": "l1"} if LogisticRegression().l1_ratio is None else {"l1_ratio": 1}
PEERS = {
    "squared_hinge": LinearSVC(random_state=0),
    "hinge": LinearSVC(loss="hinge", random_state=0),
    "logistic": LogisticRegression(solver="liblinear", random_state=0),
    "squared": LinearSVR(loss="squared_epsilon_insensitive", random_state=0),
    "absolute": LinearSVR(random_state=0),
    "squared_hinge, L1": LinearSVC(penalty="l1", random_state=0),
    "logistic, L1": LogisticRegression(solver="liblinear", random_state=0, **L1),
}
CLASSES = ["squared_hinge", "hinge", "logistic", "squared_hinge, L1", "logistic, L1"]
NUMBERS = ["squared", "absolute"]


def cases() -> list[tuple]:
    rows, labels = datasets.load_svmlight_file(str(data_file("libsvm/a9a.gz")))
    rows.indices, rows.indptr = rows.indices.astype(np.int32), rows.indptr.astype(np.int32)
    return [
        ("digits", datasets.load_digits(return_X_y=True), CLASSES),
        ("breast cancer", datasets.load_breast_cancer(return_X_y=True), CLASSES),
        ("wine", datasets.load_wine(return_X_y=True), CLASSES[-2:]),
        ("diabetes", datasets.load_diabetes(return_X_y=True), NUMBERS),
        ("diabetes, unscaled", datasets.load_diabetes(return_X_y=True, scaled=False), NUMBERS),
        ("a9a", (rows, labels), CLASSES + NUMBERS),
    ]


def objective(model, X, y, loss: str, is_l1: bool) -> float:
    """Returns the objective at C = 1, over all the classes, with the intercept in the penalty."""
    models = getattr(model, "estimators_", [model])
    weights = np.vstack([each.coef_ for each in models])
    intercepts = np.hstack([each.intercept_ for each in models])
    scores = (X @ weights.T + intercepts).T
    penalised = np.append(weights, intercepts)
    penalty = abs(penalised).sum() if is_l1 else np.square(penalised).sum() / 2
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
        for case in losses:
            loss, is_l1 = case.removesuffix(", L1"), case.endswith(", L1")
            ours = (LinearRegressor if loss in NUMBERS else LinearClassifier)(loss=loss)
            ours = ours.set_params(penalty="l1") if is_l1 else ours
            # The default solver has another objective, so only its time counts.
            peer, others = PEERS[case], [LogisticRegression()] if case == "logistic" else []
            if loss == "logistic" and len(np.unique(y)) > 2:
                peer = OneVsRestClassifier(peer)
            with threadpool_limits(1):  # Two threads make L-BFGS far slower on data this small.
                fast, *slow = milliseconds([ours, peer, *others], X, y)
            excess = objective(ours, X, y, loss, is_l1) / objective(peer, X, y, loss, is_l1) - 1
            figures = f"{min(slow):.3g} | {fast:.3g} | {fast / min(slow):.2f} | {excess:+.4%}"
            print(f"| {name} | {case} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
