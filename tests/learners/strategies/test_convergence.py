"""The SVM against LIBLINEAR, by way of scikit-learn, which wraps it."""

import io
import re
import tarfile
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_svmlight_file
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.svm import LinearSVC

from chares.learners import (
    SVM,
    SVR,
    Average,
    Chain,
    CoCoA,
    CrammerSinger,
    LogisticRegression,
    OneClassSVM,
    Sum,
    discrete,
    learn,
    read,
)
from chares.learners.classifier.fitting import FitGroup
from chares.learners.engine import driver
from chares.learners.engine.registry import working_on
from chares.learners.linear.base import class_groups
from chares.learners.linear.model import LinearModel
from chares.runtime.services.load_balancing import LoadBalancingService


def objective(weights, intercepts, rows, labels, loss):
    signs = np.where(labels[:, None] == np.unique(labels)[-weights.shape[1] :], 1, -1)
    slack = np.maximum(0, 1 - signs * (rows @ weights + intercepts))
    penalty = ((weights.astype(float) ** 2).sum() + (intercepts**2).sum()) / 2
    return penalty + (slack if loss == "hinge" else slack**2).sum()


def check_against_liblinear(path, loss, bias, runs):
    rows, labels = load_svmlight_file(str(path))
    rows.indices, rows.indptr = rows.indices.astype(np.int32), rows.indptr.astype(np.int32)
    peer = LinearSVC(loss=loss, fit_intercept=bias, tol=1e-3, max_iter=10**6, random_state=0)
    peer.fit(rows, labels)
    bar = objective(peer.coef_.T, np.asarray(peer.intercept_), rows, labels, loss)
    used = rows[:, np.flatnonzero(abs(rows).sum(axis=0))]
    for parallel, shards in runs:
        learner = SVM(loss=loss, bias=bias, tolerance=5e-4)
        report = learn(
            data=read.libsvm(path), learner=learner, parallel=parallel, shards=shards
        ).train()
        model = LinearModel.load(Path(report.model))
        reached = objective(model.weights, model.intercepts, used, labels, loss)
        assert report.training.converged, (parallel, shards)
        assert reached == pytest.approx(bar, rel=1e-3), (parallel, shards)
        assert report.training.objective == pytest.approx(reached, rel=1e-5)
        assert reached / bar - 1 <= report.training.gap + 1e-6


@pytest.mark.parametrize("loss", ["squared_hinge", "hinge"])
@pytest.mark.parametrize(("classes", "bias"), [(2, False), (3, True), (11, True), (19, False)])
def test_every_strategy_solves_the_stated_problem(clusters, loss, classes, bias):
    runs = [(Chain(), 1), (Chain(), 3), (Average(), 3), (CoCoA(), 3)]
    check_against_liblinear(clusters(classes), loss, bias, runs)


def test_so_do_the_plain_forms_and_more_shards_than_examples(clusters):
    runs = [(strategy(momentum=False), 4) for strategy in (Chain, Average, CoCoA)]
    check_against_liblinear(clusters(2, 12), "hinge", True, [*runs, (Chain(), 15), (CoCoA(), 15)])


@pytest.mark.parametrize(("loss", "average", "cocoa"), [("squared_hinge", 4, 16), ("hinge", 16, 4)])
@pytest.mark.slow
def test_a9a_on_1_4_and_16_shards(real_data, loss, average, cocoa):
    runs = [*((Chain(), n) for n in (1, 4, 16)), (Average(), average), (CoCoA(), cocoa)]
    check_against_liblinear(real_data("libsvm/a9a.gz"), loss, False, runs)


def test_one_shard_takes_up_momentum_when_few_examples_rest(clusters):
    data, learner = read.libsvm(clusters(5, centre=2)), SVR(C=5, solver="dual")
    fast, plain = (
        learn(data=data, learner=learner, parallel=Chain(momentum=momentum)).train().training
        for momentum in (True, False)
    )
    assert fast.passes < plain.passes / 2
    assert fast.objective == pytest.approx(plain.objective, rel=1e-3)


@pytest.mark.slow
def test_20_newsgroups_tfidf(real_data):
    runs = [(Chain(), 1), (Chain(), 16), (Average(), 4), (CoCoA(), 4)]
    check_against_liblinear(real_data("libsvm/20news_tfidf.gz"), "squared_hinge", False, runs)


@pytest.mark.slow
def test_20_newsgroups_raw_text_scores_as_linear_svc_does(real_data, tmp_path):
    archive = tmp_path / "a-fifth.tar.gz"
    splits = {"20news-bydate-train": ([], []), "20news-bydate-test": ([], [])}
    with (
        tarfile.open(real_data("textcat/20news-bydate.tar.gz")) as whole,
        tarfile.open(archive, "w:gz", compresslevel=1) as part,
    ):
        for number, member in enumerate(whole):
            if not member.isfile():
                part.addfile(member)
            elif number % 5 == 0:
                contents = whole.extractfile(member).read()
                part.addfile(member, io.BytesIO(contents))
                split, group, _ = member.name.split("/")
                splits[split][0].append(contents.decode("latin-1"))
                splits[split][1].append(group)

    def tokens(text):
        return re.findall(r"[a-z0-9]{2,}", text.lower())

    report = learn(
        using=discrete(lambda message: tokens(message.text)),
        data=read.folders(archive / "20news-bydate-train", encoding="latin-1"),
        test=read.folders(archive / "20news-bydate-test", encoding="latin-1"),
        learner=SVM(C=0.01),
        prune=2,
    ).train()

    (texts, groups), (test_texts, test_groups) = splits.values()
    vectorizer = CountVectorizer(analyzer=tokens, binary=True, min_df=2)
    peer = LinearSVC(C=0.01, random_state=0).fit(vectorizer.fit_transform(texts), groups)
    assert report.features == len(vectorizer.vocabulary_)
    accuracy = peer.score(vectorizer.transform(test_texts), test_groups)
    assert report.test.accuracy == pytest.approx(accuracy, abs=0.005)


@pytest.mark.parametrize(
    ("learner", "parallel", "shards"),
    [
        *((SVM(), each, 3) for each in (Chain(), Average(), CoCoA())),
        (SVM(), None, 1),
        (SVM(solver="primal"), None, 1),
        (LogisticRegression(), None, 4),
        (LogisticRegression(30, penalty="l1", tolerance=1e-5), None, 1),
        (SVM(penalty="l1"), CoCoA(), 3),
        (SVM(penalty="l1"), Sum(), 3),
        (CrammerSinger(tolerance=0.05), None, 2),
        (SVR(C=2, solver="dual", tolerance=1e-5), None, 2),  # which hands over to Newton's method
        (SVM(30), None, 2),  # which starts with Newton's method
        (SVM(30, loss="hinge"), None, 2),  # which takes the interior point
        (SVR(C=2, loss="absolute"), None, 1),  # which takes up momentum
        (OneClassSVM(0.9), None, 2),
    ],
)
@pytest.mark.slow
def test_the_bits_survive_restarts_on_any_ranks(
    build_by_restarts, clusters, monkeypatch, learner, parallel, shards
):
    monkeypatch.setattr(
        "chares.learners.classifier.fitting.PATIENCE", 20 if learner.task == "regression" else 300
    )
    monkeypatch.setattr("chares.learners.strategies.fit._STEP_WORK", 100_000)
    monkeypatch.setattr("chares.learners.linear.objective._SLICE_WORK", 700)
    data = read.libsvm(clusters(6))
    classifier = learn(data=data, learner=learner, parallel=parallel, shards=shards, cv=2)
    expected = classifier.train()
    bits = Path(expected.model).read_bytes()
    report, restarts = build_by_restarts(classifier, FitGroup)
    assert restarts >= 2
    assert Path(report.model).read_bytes() == bits
    assert report.cv == expected.cv


@pytest.mark.parametrize("parallel", [Chain(), CoCoA()], ids=repr)
def test_the_bits_survive_balancing(simulate, clusters, monkeypatch, parallel):
    monkeypatch.setattr("chares.learners.strategies.fit._STEP_WORK", 100_000)
    classifier = learn(data=read.libsvm(clusters(6)), learner=SVM(), parallel=parallel, shards=3)
    bits = Path(classifier.train().model).read_bytes()

    moved, balance = [], LoadBalancingService.balance

    async def rotate(self, balancer, force):
        moved.append(await balance(self, lambda loads: (loads.ranks + 1) % 3, True))

    monkeypatch.setattr(LoadBalancingService, "balance", rotate)
    monkeypatch.setenv("CHARES_BALANCE_EVERY", "0")
    monkeypatch.setenv("CHARES_START", "fresh")
    with working_on({classifier.name: classifier.recipe}):
        [report] = simulate(driver.Driver, ranks=3).values()
    assert sum(moved) >= 3
    assert Path(report.model).read_bytes() == bits


@pytest.mark.parametrize("classes", range(3, 70))
def test_class_groups_cover_the_classes_in_even_shares(classes):
    groups = class_groups(classes)
    assert [k for first, size in groups for k in range(first, first + size)] == [*range(classes)]
    sizes = [size for _, size in groups]
    assert max(sizes) <= min(16, min(sizes) + 1)
