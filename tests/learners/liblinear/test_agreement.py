"""Every solver against liblinear-official: the objective, and each reading the other's model."""

import gzip
import shutil
from pathlib import Path

import numpy as np
import pytest
from liblinear import liblinearutil as peer
from sklearn.datasets import load_svmlight_file

from chares.learners import Average, CoCoA, learn, read
from chares.learners.commands import linear_train
from chares.learners.engine import driver
from chares.learners.engine.registry import working_on
from chares.learners.liblinear import model_text
from chares.learners.liblinear.solvers import SOLVERS
from chares.learners.linear.model import LinearModel

CLASSIFIERS, REGRESSORS = [0, 1, 2, 3, 4, 5, 6, 7], [11, 12, 13]
# The large sets take one bias each. OTHER_FLAGS has many classes with a bias, for every solver.
SETS = {"heart_scale": [-1, 1], "a9a.gz": [1], "dna.scale.gz": [-1], "rcv1_sample.gz": [-1]}
CASES = [(name, f"-s {s} -B {B}") for name in SETS for s in CLASSIFIERS for B in SETS[name]]
CASES += [("housing_scale", f"-s {s} -B {B}") for s in REGRESSORS for B in (-1, 1)]
CASES += [(name, "-s 21") for name in [*SETS, "housing_scale"]]
CASES = [pytest.param(*case, marks=[pytest.mark.slow] * ("gz" in case[0])) for case in CASES]
OTHER_FLAGS = [
    *(f"-s {s} -B 1 -R" for s in (0, 2, 5, 6)),
    *(f"-s {s} -c 0.3 -B 2.5 -w1 4 -w2 0.5" for s in CLASSIFIERS),
    *(f"-s {s} -c 3 -p 0.4 -B 0.5" for s in REGRESSORS),
    "-s 11 -B 1 -R",
    "-s 1 -B 0",
    "-s 21 -n 0.7",
]


def objective(model, line, labels, rows):
    given = linear_train.parse([*line.split(), "data"])
    solver, cost = given.s, given.c or 1
    columns = 1 if model.nr_class == 2 and solver != 4 else model.nr_class
    weights = np.ctypeslib.as_array(model.w, (model.nr_feature + (given.B >= 0), columns))
    scores = rows @ weights[: model.nr_feature] + max(given.B, 0) * weights[-1]
    penalised = weights[:-1] if given.R else weights
    penalty = np.abs(penalised).sum() if solver in (5, 6) else (penalised**2).sum() / 2
    if solver == 21:
        return penalty - given.n * len(labels) * model.rho + np.maximum(0, model.rho - scores).sum()
    if solver in REGRESSORS:
        excess = np.maximum(np.abs(scores[:, 0] - labels) - (given.p or 0.1), 0)
        return penalty + cost * (excess if solver == 13 else excess**2).sum()
    is_own = labels[:, None] == np.array(model.get_labels()[:columns])
    own_cost = cost * np.array([dict(given.w or []).get(label, 1) for label in labels])
    if solver == 4:
        return penalty + own_cost @ ((scores + ~is_own).max(axis=1) - scores[is_own])
    margins = np.where(is_own, scores, -scores)
    losses = np.maximum(0, 1 - margins) ** (1 if solver == 3 else 2)
    losses = np.logaddexp(0, -margins) if solver in (0, 6, 7) else losses
    return penalty + (np.where(is_own | (columns == 1), own_cost[:, None], cost) * losses).sum()


def tight(line):
    """Adds a tolerance that just reaches 0.1% of the optimum, as the last digits come slowly."""
    slow = dict.fromkeys(["1", "3", "4", "7", "12", "13", "21"], 0.01)
    slow |= dict.fromkeys(["5", "6"], 0.0007 if Path("data").stat().st_size > 2e6 else 0.0001)
    return f"{line} -e {slow.get(line.split()[1], 0.0001)}"


def best_of_peer(line, labels, rows):
    """Returns an upper bound on the optimum, as some of LIBLINEAR's solvers stop early."""
    is_slow = line.split()[1] in ("5", "6") and len(labels) > 30_000
    model = peer.train(labels, rows, f"-q {line} -e {0.001 if is_slow else 0.0001}")
    return model, objective(model, line, labels, rows)


def check_objective(path, line, labels, rows, bar):
    reached = objective(peer.load_model(str(path)), line, labels, rows)
    assert (reached - bar) / abs(bar) < 1e-3
    return reached


def on_three_ranks(simulate, line, parallel=None):
    given = linear_train.parse([*tight(line).split(), "data"])
    learner = linear_train.learner_for(given)
    declared = learn(data=read.libsvm("data"), learner=learner, shards=3, parallel=parallel)
    with working_on({"model": declared.recipe}):
        report = simulate(driver.Driver, ranks=3)["model"]
    assert report.training.converged
    model = LinearModel.load(Path(report.model))
    model_text.write(Path("sharded"), model, SOLVERS[given.s], given.B, report.labels)
    return report.training.objective


def check_predictions(linear, path, labels, rows):
    model = peer.load_model(path)
    chances = int(model.is_probability_model())
    predicted, (accuracy, error, _), values = peer.predict(labels, rows, model, f"-q -b {chances}")
    printed = linear(f"predict -b {chances} some {path} out").out
    lines = Path("out").read_text().splitlines()
    if chances:
        assert lines.pop(0).split() == ["labels", *map(str, model.get_labels())]
        found = np.loadtxt(lines)
        assert found[:, 0].tolist() == predicted
        np.testing.assert_allclose(found[:, 1:], values, rtol=1e-5, atol=1e-15)
    else:
        assert lines == [f"{value:.17g}" for value in predicted]
    if model.is_regression_model():
        assert printed.startswith(f"Mean squared error = {error:g} (regression)\nSquared corr")
    else:
        right = round(accuracy * len(labels) / 100)
        assert printed == f"Accuracy = {accuracy:g}% ({right}/{len(labels)})\n"


def check_everything(linear, simulate, line):
    rows, labels = load_svmlight_file("data", zero_based=False)
    theirs, bar = best_of_peer(line, labels, rows)
    peer.save_model("theirs", theirs)
    assert "stopped short" not in linear(f"train {tight(line)} data ours").err
    check_objective("ours", line, labels, rows, bar)
    reported = on_three_ranks(simulate, line)
    assert check_objective("sharded", line, labels, rows, bar) == pytest.approx(reported, rel=1e-4)

    our_header, their_header = (
        [
            each
            for each in Path(name).read_text().partition("\nw\n")[0].split("\n")
            if each[:3] != "rho"
        ]
        for name in ("ours", "theirs")
    )
    assert our_header == their_header
    Path("some").write_text("".join(Path("data").read_text().splitlines(keepends=True)[:1000]))
    for name in ("ours", "theirs"):
        check_predictions(linear, name, labels[:1000], rows[:1000])


@pytest.mark.parametrize(("name", "line"), CASES)
def test_real_data(real_data, linear, simulate, name, line):
    path = real_data(f"libsvm/{name}")
    with (
        (gzip.open if name.endswith(".gz") else open)(path, "rb") as source,
        open("data", "wb") as copy,
    ):
        shutil.copyfileobj(source, copy)
    check_everything(linear, simulate, line)


@pytest.mark.parametrize("classes", [2, 6])
@pytest.mark.parametrize("line", OTHER_FLAGS)
@pytest.mark.slow
def test_the_other_flags(clusters, linear, simulate, line, classes):
    lines = clusters(classes, centre=line.startswith("-s 21")).read_text().splitlines(keepends=True)
    Path("data").write_text("".join(np.random.default_rng(classes + 1).permutation(lines)))
    check_everything(linear, simulate, line)


@pytest.mark.parametrize("strategy", [Average(), CoCoA()], ids=repr)
@pytest.mark.parametrize("solver", [4, 5, 6, 7, 12, 13, 21])
def test_every_sweeping_solver_merges(clusters, simulate, solver, strategy):
    clusters(19 if solver == 4 else 3, centre=solver == 21).rename("data")
    rows, labels = load_svmlight_file("data", zero_based=False)
    line = f"-s {solver}" + " -B 1" * (solver != 21)
    on_three_ranks(simulate, line, strategy)
    check_objective("sharded", line, labels, rows, best_of_peer(line, labels, rows)[1])
