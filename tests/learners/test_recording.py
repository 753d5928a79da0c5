"""Every family shows its rate and loss, and records its curves and scores."""

import json
import re

import pytest
from hypothesis import given, strategies as st

from chares.cli.report.run_history import read_history
from chares.learners import RNNLM, SVM, AveragedPerceptron, Dense, Network, SkipGram, learn, read
from chares.learners.commands import inspect
from chares.learners.strategies.fit import CurveMerger, record_status
from chares.learners.strategies.sharded_problems import SolverStatus


@pytest.fixture
def declare(clusters, images, messages, write):
    def make(family):
        rows, text = read.libsvm(clusters(3)), read.text(write(messages(300)))
        arguments = {
            "SVM": {"data": rows, "test": rows, "learner": SVM()},
            "online": {"data": rows, "dev": rows, "learner": AveragedPerceptron(), "epochs": 3},
            "vectors": {"data": text, "learner": SkipGram(dimension=16), "epochs": 3},
            "RNN": {"data": text, "dev": text, "learner": RNNLM(hidden=16), "epochs": 3},
            "images": {
                "data": images(),
                "dev": images(),
                "learner": Network([Dense(8)]),
                "epochs": 3,
            },
        }
        return learn(name="part", **arguments[family])

    return make


@pytest.mark.parametrize(
    ("family", "figures"),
    [
        ("SVM", "loss gap examples_per_second"),
        ("online", "loss dev_accuracy examples_per_second"),
        ("vectors", "loss words_per_second"),
        ("RNN", "perplexity dev_perplexity words_per_second"),
        ("images", "loss dev_accuracy examples_per_second"),
    ],
)
def test_a_family_shows_and_records_its_training(
    declare, build, run_directory, capsys, family, figures
):
    report = build(declare(family))
    shown = r"train: done, .* (loss|perplexity) [\d.]+, .*[\d.]+[kM]? (words|examples)/s\n"
    assert re.search(shown, capsys.readouterr().err)
    curve = read_history(run_directory).series["part"]
    last = report.training.passes if family == "SVM" else 3
    assert set(range(1, min(last, 32) + 1)) <= set(curve.rows)
    assert set(curve.rows[last]) == set(figures.split())
    assert all(each > 0 for each in curve.rows[last].values())
    if family in ("SVM", "online"):
        assert curve.rows[last]["loss"] == pytest.approx(report.training.objective)

    described = inspect.describe(run_directory / "models/part.model")
    assert json.loads(json.dumps(described))["arrays"]
    assert f"kind        {described['kind']}" in inspect.lines(described)


def test_scores_are_recorded_for_each_label(declare, build, run_directory):
    report = build(declare("SVM"))
    series = read_history(run_directory).series
    assert series["part: scores"].rows["test data"]["accuracy"] == report.test.accuracy
    rows = series["part: labels, on the test data"].rows
    assert {x: y["f1"] for x, y in rows.items()} == {str(x.label): x.f1 for x in report.test.labels}


@given(st.lists(st.tuples(st.integers(1, 300), st.integers(1, 90)), min_size=1, max_size=4))
def test_fits_at_any_paces_give_one_curve(fits):
    trails, latest, curve = CurveMerger(), [SolverStatus() for _ in fits], []
    while not all(each.stopped for each in latest):
        news = [{} for _ in fits]
        for status, points, (last, pace) in zip(latest, news, fits, strict=True):
            for _ in range(min(pace, last - status.passes)):
                status.passes += 1
                status.stopped = status.passes == last
                record_status(points, status)
        merged = trails.merge(news, latest)
        curve += merged
        for passes, standings in merged.items():
            assert [x.passes for x in standings] == [min(passes, last) for last, _ in fits]
    assert curve == sorted(set(curve))
    assert curve[-1] == max(fits)[0]
    assert curve[:32] == list(range(1, min(curve[-1], 32) + 1))
