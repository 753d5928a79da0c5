"""Folds and grids."""

import collections
import statistics
from pathlib import Path

import numpy as np
import pytest
import scipy.stats

import chares
from chares.learners import (
    SVM,
    SVR,
    AveragedPerceptron,
    LinearSGD,
    LogisticRegression,
    NaiveBayes,
    beam,
    column,
    discrete,
    folds,
    grid,
    history,
    learn,
    read,
    real,
)
from chares.learners.classifier.fitting import FitGroup
from chares.learners.data.shards import open_folds
from chares.learners.engine import driver
from chares.learners.engine.part import recipes_of
from chares.learners.engine.registry import working_on
from chares.learners.strategies.fit import Fit

pytestmark = pytest.mark.usefixtures("no_syncing")

ROWS = [
    {"label": "aaaabbc"[at % 7], "text": f"w{at % 5}", "author": at // 4, "fold": "zxy"[at % 3]}
    for at in range(24)
]
words = discrete(lambda row: row.text.split())


@pytest.fixture
def dealt(run_directory):
    """The fold of each example."""

    def deal(cv, data=ROWS, **settings):
        report = learn(data=data, cv=cv, **{"using": words, "learner": SVM()} | settings).train()
        [path] = run_directory.glob("cache/*/extract-*/folds-*")
        found = open_folds(path)
        assert set(found) == set(range(len(report.cv.folds)))
        return found

    return deal


@pytest.fixture
def topics(write, messages):
    data, dev = (read.table(write(messages(60, 3, seed)), "label text") for seed in (0, 1))

    def declare(by="cv", **settings):
        chooser = {"cv": {"cv": 2}, "dev": {"dev": dev}, None: {}}[by]
        return learn(using=words, data=data, **{"learner": SVM()} | chooser | settings)

    return declare


def test_each_split_deals_as_it_says(dealt):
    assert dealt(folds(3, "sequential")).tolist() == [0] * 8 + [1] * 8 + [2] * 8
    assert dealt(folds(3, "kth")).tolist() == [0, 1, 2] * 8
    assert dealt(folds(by="fold")).tolist() == [2, 0, 1] * 8
    runs = dealt(3).reshape(8, 3)
    assert (np.sort(runs) == [0, 1, 2]).all()
    assert len(set(runs[:, 0])) > 1


def test_a_random_split_is_even_and_goes_by_the_seed(dealt):
    first, other, again = (dealt(folds(3, "random"), seed=seed).tolist() for seed in (0, 1, 0))
    assert first == again != other
    assert np.bincount(first).tolist() == [8, 8, 8]


@pytest.mark.parametrize("count", [3, 4, 6])
def test_stratified_folds_have_their_share_of_every_label(dealt, count):
    found, labels = dealt(folds(count, "stratified")), np.array([row["label"] for row in ROWS])
    for label in "abc":
        assert np.ptp(np.bincount(found[labels == label], minlength=count)) <= 1


def test_stratified_folds_have_their_share_of_every_size_of_number(dealt):
    found = dealt(folds(4, "stratified"), label=real(lambda row: -row.author), learner=SVR())
    assert (np.sort(found.reshape(6, 4)) == [0, 1, 2, 3]).all()


@pytest.mark.parametrize("split", [None, "sequential", "kth", "random"])
def test_a_group_stays_together(dealt, split):
    found = dealt(folds(3, split, groups="author"))
    assert not np.ptp(found.reshape(6, 4), axis=1).any()
    assert np.bincount(found).tolist() == [8, 8, 8]


def test_sentences_and_documents_stay_whole(dealt, write):
    text = "".join("-DOCSTART- O\n\n" + "a X\nb Y\n\n" * size for size in (1, 3, 2, 2))
    tagger = {"data": read.conll(write(text), "form label"), "using": column("form")}
    assert dealt(2, **tagger).tolist() == [0, 0, 0, 0, 1, 1, 1, 1]
    assert dealt(folds(2, "kth", groups="document"), **tagger).tolist() == [0, 1, 1, 1, 0, 0, 1, 1]


def test_the_groups_of_sentences_can_be_a_column(dealt, write):
    text = "".join(f"a X {author}\nb Y {author}\n\n" for author in "pqqp")
    tagger = {"data": read.conll(write(text), "form label author"), "using": column("form")}
    assert dealt(folds(by="author"), **tagger).tolist() == [0, 1, 1, 0]


def test_a_fold_scores_as_a_model_of_the_other_folds_does(messages):
    lines = [line.split("\t") for line in messages(60, 3).splitlines()]
    data = [{"label": label, "text": text} for label, text in lines]
    settings = {"using": words, "learner": SVM(0.1, tolerance=1e-6)}
    report = learn(data=data, cv=folds(3, "kth"), shards=2, **settings).train()
    for fold, score in enumerate(report.cv.folds):
        rest = [row for at, row in enumerate(data) if at % 3 != fold]
        assert learn(data=rest, test=data[fold::3], **settings).train().test.accuracy == score


@pytest.mark.parametrize("confidence", [0.6, 0.95])
def test_the_interval_is_students(confidence):
    cv = folds(6, confidence=confidence)
    found = learn(real(column("author")), using=words, data=ROWS, learner=SVR(), cv=cv).train().cv
    mean, error = statistics.fmean(found.folds), scipy.stats.sem(found.folds)
    assert found.interval == pytest.approx(scipy.stats.t.interval(confidence, 5, mean, error))


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        (lambda: 25, "25 folds are too many for 24 examples"),
        (lambda: folds(7, groups="author"), "7 folds are too many for 6 values of author"),
        (lambda: folds(by=discrete(lambda row: 1)), "by= needs 2 to 1,000 values"),
        (lambda: folds(2, groups="writer"), "item 0: for its fold, .*writer"),
        (lambda: folds(by=learn(using=words, data=ROWS, learner=SVM())), "can read only the data"),
        (lambda: folds(grid(2, 3)), r"a whole number .* not grid\(2, 3\)"),
        (lambda: folds(2, "shuffled"), "a split is 'spread' or"),
        (lambda: folds(2, by="fold"), "takes no count"),
        (lambda: folds(2, "stratified", groups="author"), "both stratified and grouped"),
    ],
)
def test_folds_that_cannot_be_dealt_are_refused(dealt, cv, message):
    with pytest.raises(chares.InputError, match=message):
        dealt(cv())


def test_a_qid_is_not_split_by_stratifying(dealt, write):
    data = read.libsvm(write("1 qid:1 1:1\n0 qid:1 2:1\n1 qid:2 1:1\n0 qid:2 2:1\n"))
    with pytest.raises(chares.InputError, match=r"each qid in .* is a group"):
        dealt(folds(2, "stratified"), data, using=None)


@pytest.mark.parametrize("by", ["cv", "dev"])
@pytest.mark.parametrize(
    ("setting", "values", "others"),
    [
        ("learner", [SVM(1e-6), LogisticRegression(), NaiveBayes()], {}),
        ("epochs", [1, 4], {"learner": LinearSGD()}),
        ("prune", [1, 3], {}),
    ],
)
def test_a_grid_gives_the_scores_and_the_model_of_its_points_alone(
    topics, by, setting, values, others
):
    report = topics(by, **{setting: grid(values)}, **others).train()
    alone = [
        topics(by, name=f"point{at}", **{setting: each}, **others).train()
        for at, each in enumerate(values)
    ]
    scores = [each.cv.mean if by == "cv" else each.dev.accuracy for each in alone]
    assert list(report.search.scores.values()) == pytest.approx(scores)
    best = scores.index(max(scores))
    assert report.search.best == list(report.search.scores)[best]
    assert Path(report.model).read_bytes() == Path(alone[best].model).read_bytes()


def test_a_grid_over_the_search_of_a_tagger():
    """Only the last word tells the first one's tag."""
    data = read.sentences([[("a", x.upper()), (x, x.upper())] for x in "xy" * 6], "form label")
    using, decode = [column("form"), history(1)], grid("greedy", beam(2), "viterbi")
    tagger = learn(using=using, data=data, dev=data, learner=AveragedPerceptron(), decode=decode)
    scores = tagger.train().search.scores
    assert scores["decode='greedy'"] < scores["decode='viterbi'"] == 1
    assert tagger.predict([["a", "x"], ["a", "y"]]) == [["X", "X"], ["Y", "Y"]]


def test_the_least_error_wins():
    data = [{"label": at % 5, "text": f"w{at % 5}"} for at in range(30)]
    report = learn(using=words, data=data, learner=SVR(C=grid(1e-3, 9, 0.1)), cv=2).train()
    assert report.search.best == "SVR(C=9)"


def test_every_combination_is_tried_and_equal_points_train_once(topics, finished):
    report = topics(learner=grid(SVM(), SVM(C=grid(np.array([1, 2])))), prune=grid(1, 2)).train()
    titles = [f"SVM({cost}), prune={prune}" for cost in ("", "C=1", "C=2") for prune in (1, 2)]
    assert list(report.search.scores) == titles
    counts = collections.Counter(stage.kind for stage in finished)
    assert counts == {"extract": 1, "lexicon": 2, "cross-validate": 4, "train": 1, "calibrate": 1}


def test_a_grid_needs_values_and_something_to_choose_by(topics):
    with pytest.raises(chares.InputError, match="needs cv= or dev="):
        topics(None, prune=grid(1, 2))
    with pytest.raises(chares.InputError, match="at least one value"):
        grid([])
    with pytest.raises(chares.InputError, match="limit of 1,000 points"):
        topics(prune=grid(range(40)), epochs=grid(range(1, 40)))


def test_nothing_is_left_of_earlier_grids_and_folds(topics, run_directory):
    def files(name):
        home = run_directory / "cache" / name
        return {path.relative_to(home) for path in home.rglob("*")}

    settings = {"by": "dev", "learner": LinearSGD(), "epochs": 2}
    topics(name="used", cv=3, prune=grid(1, 2, 3), **settings).train()
    for name in ("used", "new"):
        topics(name=name, cv=2, prune=grid(2, 4), **settings).train()
    assert files("used") == files("new")


@pytest.mark.parametrize("by", ["cv", "dev"])
def test_a_search_that_is_killed_resumes_on_any_ranks(topics, simulate, monkeypatch, finished, by):
    monkeypatch.setattr("chares.learners.strategies.fit._STEP_WORK", 1)
    monkeypatch.setattr("chares.learners.engine.training_loop._STAGES_AT_ONCE", 3)
    monkeypatch.setenv("CHARES_CHECKPOINT_EVERY", "0")
    below = topics(by, learner=LinearSGD(), epochs=grid(1, 2, 4), prune=grid(1, 2), shards=2)
    above = learn(using=below, data=below.recipe.data, learner=LinearSGD(), epochs=2, name="top")
    recipes = recipes_of([below, above])
    expected = driver.build(recipes, chares.directory(__file__))
    bits = {name: Path(report.model).read_bytes() for name, report in expected.items()}
    stages = sorted(stage.folder for stage in finished)

    # Every job dies at its second step, so it gets on only by way of its checkpoints.
    steps, step = [], FitGroup.step

    async def dying(fitting, *context):
        steps.append(fitting)
        if sum(each is fitting for each in steps) == 2:
            raise InterruptedError
        return await step(fitting, *context)

    finished.clear()
    monkeypatch.setattr(FitGroup, "step", dying)
    monkeypatch.setenv("CHARES_START", "fresh")
    with working_on(recipes):
        for attempt in range(30):
            try:
                reports = simulate(driver.Driver, ranks=[2, 4, 1, 3][attempt % 4], seed=attempt)
                break
            except InterruptedError:
                monkeypatch.delenv("CHARES_START", raising=False)
    assert 4 <= attempt < 29
    assert sorted(stage.folder for stage in finished) == stages
    assert {name: Path(report.model).read_bytes() for name, report in reports.items()} == bits
    assert reports[below.name].search == expected[below.name].search


@pytest.mark.parametrize(
    ("parts", "fits"),
    [
        ([{"by": None, "calibrate": False}] * 3, 3),
        ([{"by": None}], 6),
        ([{"cv": 5, "calibrate": False}], 6),
        ([{"by": "dev", "learner": SVM(C=grid(1, 2, 3))}], 3),
        ([{"learner": SVM(C=grid(1, 2, 3))}], 6),
    ],
    ids=["parts", "calibration", "folds", "points", "points and folds"],
)
def test_independent_fits_step_together_and_share_the_ranks(
    topics, simulate, monkeypatch, finished, parts, fits
):
    places, step = {}, Fit.step

    async def watched(fit, most_passes):
        if finished[-1].kind == "lexicon":  # so no fit has ended
            places[id(fit)] = chares.rank()
        return await step(fit, most_passes)

    monkeypatch.setattr(Fit, "step", watched)
    with working_on(recipes_of(topics(name=f"part{at}", **x) for at, x in enumerate(parts))):
        simulate(driver.Driver, ranks=3)
    assert sorted(places.values()) == sorted([0, 1, 2] * (fits // 3))
