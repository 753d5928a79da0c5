import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import sparse
from sklearn import datasets, linear_model, svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from chares.learners.estimators import LinearClassifier, LinearRegressor, training
from chares.native.arrays import Rows


@pytest.fixture
def blobs():
    X, y = datasets.make_classification(300, 8, n_informative=5, n_classes=3, random_state=0)
    return X / 3, np.array(["ash", "elm", "oak"])[y], np.random.default_rng(0).uniform(0, 3, 300)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [LinearClassifier(), LinearClassifier(loss="logistic"), LinearRegressor()],
    ids=repr,
)
@pytest.mark.slow
def test_scikit_learns_checks_pass(estimator):
    outcomes = check_estimator(estimator, on_fail=None)
    assert [
        (each["check_name"], each["exception"]) for each in outcomes if each["status"] == "failed"
    ] == []
    assert sum(each["status"] == "passed" for each in outcomes) > 50


@pytest.mark.parametrize(
    "settings",
    [{}, {"loss": "hinge"}, {"solver": "primal"}, {"penalty": "l1"}, {"loss": "crammer_singer"}],
    ids=repr,
)
def test_weighted_classifiers_match_linear_svc(blobs, settings):
    X, y, weights = blobs
    ours = LinearClassifier(tol=1e-5, intercept_scaling=2, **settings)
    theirs = svm.LinearSVC(tol=1e-6, intercept_scaling=2, max_iter=10**6, random_state=0)
    if settings.get("loss") == "crammer_singer":
        theirs.set_params(multi_class="crammer_singer")
    else:
        theirs.set_params(**{name: value for name, value in settings.items() if name != "solver"})
    ours.fit(sparse.coo_array(X), y, weights)
    theirs.fit(X, y, weights)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=0.03)


def test_class_weights_scale_the_examples_as_in_logistic_regression(blobs):
    X, y, weights = blobs
    common = {"class_weight": "balanced", "tol": 1e-6}
    ours = LinearClassifier(loss="logistic", **common).fit(X, y == "oak", weights)
    theirs = linear_model.LogisticRegression(solver="liblinear", **common).fit(
        X, y == "oak", weights
    )
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-3)


def test_the_regressor_matches_ridge(blobs):
    X, _, weights = blobs
    X, y = X[:, 1:], X[:, 0]
    ours = LinearRegressor(C=0.25, fit_intercept=False, tol=1e-6).fit(X, y, weights)
    theirs = linear_model.Ridge(alpha=2, fit_intercept=False).fit(X, y, weights)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-4)


def test_a_grid_search_over_a_pipeline():
    X, y = datasets.load_wine(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), LinearClassifier())
    search = GridSearchCV(pipeline, {"linearclassifier__C": [1e-9, 0.1]}, cv=3).fit(X, y)
    assert search.best_params_ == {"linearclassifier__C": 0.1}
    assert search.best_score_ > 0.95


def test_ranks_threads_and_row_order_leave_the_model_alone(blobs, capfd, monkeypatch):
    X, y, _ = blobs
    expected = LinearClassifier().fit(X, y).coef_
    with ThreadPoolExecutor(2) as pool:
        fits = list(pool.map(lambda step: LinearClassifier().fit(X[::step], y[::step]), [1, -1]))
    monkeypatch.setattr("chares.learners.linear.in_memory._WORTH_THREADS", 0)
    fits.append(LinearClassifier(n_jobs=2).fit(X, y))
    monkeypatch.setattr(training, "_WORTH_A_JOB", 0)
    for fit in [*fits, LinearClassifier(n_jobs=2).fit(X, y)]:
        assert (fit.coef_ == expected).all()
    assert capfd.readouterr() == ("", "")


def test_poor_models_come_with_warnings(blobs):
    X, y, _ = blobs
    with pytest.warns(ConvergenceWarning, match="stopped short.*max_iter="):
        LinearClassifier(max_iter=1).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="unscaled"):
        LinearClassifier(loss="logistic").fit(X * 1e4, y)
    with warnings.catch_warnings(action="error"):
        LinearClassifier().fit(X, y)


@given(st.lists(st.tuples(*[st.integers(0, 2)] * 5), min_size=1))
def test_equal_examples_and_only_those_are_merged(table):
    table = np.array(table, float)
    matrix, labels, weights = sparse.csr_array(table[:, :3], dtype="f4"), *table[:, 3:].T.copy()
    rows = Rows(matrix.indptr.astype(np.int64), matrix.indices, matrix.data)
    chosen, totals = training.distinct(rows, labels, weights)
    expected = {}
    for *example, weight in table[weights > 0].tolist():
        expected[*example] = expected.get((*example,), 0) + weight
    assert sorted(zip(map(tuple, table[chosen, :4].tolist()), totals, strict=True)) == sorted(
        expected.items()
    )


@pytest.mark.parametrize("classes", [3, 4])
def test_a_class_with_no_weight_keeps_its_place(classes):
    X, y = np.tile(np.eye(classes), (2, 1)), np.tile(np.arange(classes), 2)
    model = LinearClassifier(loss="logistic", class_weight={0: 0}).fit(X, y)
    assert model.classes_.tolist() == [*range(classes)]
    assert (model.predict(X) == y).tolist() == (y > 0).tolist()
    assert not model.predict_proba(X)[:, 0].any()


def test_a_class_for_each_distinct_row_and_a_random_state_object():
    X, y = np.repeat(np.eye(120), 2, axis=0), np.repeat(np.arange(120), 2)
    assert LinearClassifier(random_state=np.random.RandomState(0)).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize(("loss", "scale", "shift"), [("absolute", 1e4, 0), ("squared", 1, 1e4)])
def test_unscaled_targets_come_with_a_warning(blobs, loss, scale, shift):
    with pytest.warns(ConvergenceWarning, match="the labels look unscaled"):
        LinearRegressor(loss=loss).fit(blobs[0], blobs[0][:, 0] * scale + shift)


def objective(model, X, y, loss):
    """Returns the objective at C = 1, with the intercept in the penalty."""
    scores = (X @ np.atleast_2d(model.coef_).T + model.intercept_).T
    penalty = (np.square(model.coef_).sum() + np.square(model.intercept_).sum()) / 2
    if loss in ("squared", "absolute"):
        return penalty + (abs(scores - y) ** (1 + (loss == "squared"))).sum()
    margins = np.where(y == model.classes_[-len(scores) :, None], scores, -scores)
    losses = np.maximum(1 - margins, 0) ** (1 + (loss == "squared_hinge"))
    return penalty + (np.logaddexp(0, -margins) if loss == "logistic" else losses).sum()


@pytest.mark.filterwarnings("ignore:.*(unscaled|Liblinear)")
@pytest.mark.parametrize(
    ("name", "loss"),
    [
        *((x, y) for x in ("digits", "breast_cancer") for y in ("squared_hinge", "hinge")),
        ("breast_cancer", "logistic"),
        ("diabetes", "squared"),
        ("diabetes", "absolute"),
    ],
)
def test_unscaled_data_converges_by_default_to_no_worse_than_scikit_learns(name, loss):
    is_regression = name == "diabetes"
    options = {"scaled": False} if is_regression else {}
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True, **options)
    ours = (LinearRegressor if is_regression else LinearClassifier)(loss=loss).fit(X, y)
    theirs = {
        "logistic": linear_model.LogisticRegression(solver="liblinear"),
        "squared": svm.LinearSVR(loss="squared_epsilon_insensitive"),
        "absolute": svm.LinearSVR(),
    }.get(loss, svm.LinearSVC(loss=loss))
    theirs.set_params(random_state=0).fit(X, y)
    assert objective(ours, X, y, loss) <= objective(theirs, X, y, loss)


def test_the_matrix_may_have_any_layout_and_is_left_alone(blobs):
    X, y = np.round(blobs[0] * 4), blobs[1]
    expected = LinearClassifier().fit(X, y).coef_
    rows = sparse.csr_array(X.astype(np.float32))
    # This one has each entry twice, and a stored zero.
    entries = np.append(np.repeat(rows.data / 2, 2), 0), np.append(np.repeat(rows.indices, 2), 0)
    doubled = sparse.csr_array((*entries, np.append(2 * rows.indptr[:-1], 2 * rows.nnz + 1)))
    for each in np.asfortranarray(X), X.astype(np.int8), X.tolist(), rows, doubled:
        assert (LinearClassifier().fit(each, y).coef_ == expected).all()
    assert doubled.nnz == 2 * rows.nnz + 1
    with pytest.raises(ValueError, match=r"past ±3\.4e38"):
        LinearClassifier().fit(X * 1e40, y)


@pytest.fixture
def tagged():
    X, Y = datasets.make_multilabel_classification(120, n_classes=6, random_state=0)
    return X / 10, Y


@pytest.mark.parametrize(
    "settings",
    [{}, {"loss": "logistic"}, {"loss": "hinge"}, {"penalty": "l1"}, {"class_weight": "balanced"}],
    ids=repr,
)
def test_each_column_of_an_indicator_is_learned_as_it_would_be_alone(tagged, settings):
    X, Y = (np.vstack([each, each[:30]]) for each in tagged)
    model = LinearClassifier(tol=1e-5, **settings).fit(X, Y)
    alone = [LinearClassifier(tol=1e-5, **settings).fit(X, column) for column in Y.T]
    scores = np.array([each.decision_function(X) for each in alone]).T
    np.testing.assert_allclose(model.decision_function(X), scores, atol=0.03)
    assert (model.predict(X) == (model.decision_function(X) > 0)).all()
    if settings.get("loss") == "logistic":
        chances = np.array([each.predict_proba(X)[:, 1] for each in alone]).T
        np.testing.assert_allclose(model.predict_proba(X), chances, atol=0.01)


@pytest.mark.parametrize("used", [[1], [0, 2], [0, 1, 3]])
def test_a_sparse_indicator_gets_sparse_answers_and_keeps_its_empty_columns(tagged, used):
    X, Y = tagged[0], tagged[1][:, :4] * np.isin(np.arange(4), used)
    model = LinearClassifier(C=10).fit(sparse.csr_array(X), sparse.csr_array(Y))
    answers = model.predict(X).toarray()
    assert (answers == LinearClassifier(C=10).fit(X[::-1], Y[::-1]).predict(X)).all()
    assert np.flatnonzero(answers.any(axis=0)).tolist() == used
    assert (answers == Y).mean() > 0.85
    assert model.fit(X, Y[:, used[0]]).predict(X).shape == (120,)


@pytest.mark.parametrize(("factor", "message"), [(2, "only 0 and 1"), (0, "no example in y")])
def test_a_matrix_that_marks_no_labels_is_refused(tagged, factor, message):
    with pytest.raises(ValueError, match=message):
        LinearClassifier().fit(tagged[0], tagged[1] * factor)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(40))
def test_the_default_tolerance_is_reached_on_small_and_well_scaled_data(seed):
    random = np.random.default_rng(seed)
    X = random.normal(random.choice([0, 3]), size=(random.choice([20, 100]), 5))
    scores = X @ random.normal(size=(5, 7)) + random.normal(size=(len(X), 7))
    labels, cost = np.append([0, 1], scores.argmax(axis=1)[2:]), random.choice([1, 100])
    for loss in "logistic", "squared_hinge", "hinge":
        assert LinearClassifier(cost, loss=loss).fit(X, labels).n_iter_ < 10_000


def test_the_order_of_the_rows_does_not_change_a_balanced_model_of_several_labels(tagged):
    (X, Y), weights = tagged, np.arange(120) % 3
    forwards = LinearClassifier(class_weight="balanced").fit(X, Y, weights)
    backwards = LinearClassifier(class_weight="balanced").fit(X[::-1], Y[::-1], weights[::-1])
    assert (forwards.coef_ == backwards.coef_).all()


def test_the_default_tolerance_of_the_l1_penalty_reaches_scikit_learns_objective():
    X, y = datasets.load_digits(return_X_y=True)

    def objective(model):
        misses = np.maximum(1 - model.fit(X, y % 2).decision_function(X) * (y % 2 * 2 - 1), 0)
        return np.abs(np.append(model.coef_, model.intercept_)).sum() + (misses**2).sum()

    theirs = objective(svm.LinearSVC(penalty="l1", max_iter=10_000, random_state=0))
    assert objective(LinearClassifier(penalty="l1")) < 1.002 * theirs
