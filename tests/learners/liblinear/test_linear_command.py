"""`chares linear`: its flags, files and messages."""

import gzip
import json
import math
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xxhash
from liblinear import liblinearutil as peer

from chares.learners.classifier.fitting import FitGroup
from chares.learners.linear.base import Linear

TINY = "-1 1:1 3:0.5\n+1 2:1\n-1 1:2\n1 2:0.5 5:1\n"


def test_the_default_model_is_in_the_working_folder_and_nothing_else_is_left(linear, write):
    write(TINY, "folder/tiny.txt")
    assert linear("train -q folder/tiny.txt") == ("", "")
    assert sorted(os.listdir()) == ["folder", "tiny.txt.model"]
    header, weights = Path("tiny.txt.model").read_text().split("w\n")
    assert (
        header == "solver_type L2R_L2LOSS_SVC_DUAL\nnr_class 2\nlabel 1 -1\nnr_feature 5\nbias -1\n"
    )
    assert np.sign(np.loadtxt(weights.splitlines())).tolist() == [-1, 1, -1, 0, 1]
    assert linear("predict folder/tiny.txt tiny.txt.model out").out == "Accuracy = 100% (4/4)\n"
    assert Path("out").read_text() == "-1\n1\n-1\n1\n"


def test_a_supervised_job_writes_the_same_model_and_tidies_up(shell, linear, clusters):
    clusters(6).rename("data")
    linear("train -s 0 data here")
    shell("chares -n 2 linear train -s 0 data there")
    assert (
        shell(
            "chares -n 2 linear train -q -s 0 - /dev/stdout", feed=Path("data").read_text()
        ).stdout
        == Path("here").read_text()
        == Path("there").read_text()
    )
    assert sorted(os.listdir()) == ["data", "here", "there"]


@pytest.mark.parametrize("flags", ["-s 1", "-s 0 -B 1", "-s 4"])
def test_a_model_of_indices_from_0_says_so_itself(linear, write, flags):
    write("1 0:1\n2 1:1\n3 2:1\n", "zero"), write("2 1:1\n3 2:1\n", "without")
    assert "start from 0" in linear(f"train {flags} zero model").err
    assert sorted(os.listdir()) == ["model", "without", "zero"]
    text = Path("model").read_bytes()
    write(gzip.compress(text.replace(b"\n", b"\r\n") + b"\r\n"), "served/model.gz")
    for model in ("model", "served/model.gz"):
        assert linear(f"predict zero {model} out").out == "Accuracy = 100% (3/3)\n"
        linear(f"predict without {model} out")
        assert Path("out").read_text() == "2\n3\n"
    theirs = peer.load_model("model")
    assert peer.predict([], [{1: 1}, {2: 1}, {3: 1}], theirs, "-q")[0] == [1, 2, 3]


def test_indices_from_0_are_refused_by_a_model_of_indices_from_1(linear, write):
    write("1 0:1\n2 1:1\n", "zero"), write("1 1:1\n2 2:1\n", "one"), write("kept", "out")
    linear("train one model")
    assert "start from 0" in linear("predict zero model out", status=2).err
    assert Path("out").read_text() == "kept"


def test_the_first_releases_side_file_still_marks_its_model_alone(linear, write):
    header = "solver_type L2R_L2LOSS_SVC_DUAL\nnr_class 2\nlabel 1 2\nnr_feature 2\nbias -1\nw\n"
    text = write((header + "0.5 \n-0.5 \n").encode(), "model").read_bytes()
    write(xxhash.xxh3_64_hexdigest(b"".join(text.split())) + "\n", "model.zero-based")
    write("2 1:1\n", "data"), write("1 1:1\n2 2:1\n", "one")
    assert linear("predict data model out").out == "Accuracy = 100% (1/1)\n"
    assert "also an input" in linear("predict data model model.zero-based", status=2).err
    linear("train one model")
    assert linear("predict one model out").out == "Accuracy = 100% (2/2)\n"


@pytest.mark.parametrize(
    ("line", "message"),
    [("bias 1", "the field 'bias' twice"), ("gamma 0.5", "the unknown field 'gamma'")],
)
def test_no_line_of_a_models_header_is_passed_over(linear, write, line, message):
    write(TINY, "data")
    linear("train data model")
    write(Path("model").read_text().replace("w\n", f"{line}\nw\n"), "model")
    assert message in linear("predict data model out", status=2).err


def test_prediction_takes_unseen_indices_no_labels_and_a_model_saved_on_windows(linear, write):
    write(TINY, "data")
    linear("train -B 1 data model")
    write(b"\xef\xbb\xbf" + Path("model").read_bytes().replace(b"\n", b"\r\n"), "model")
    write("1:1 6:1000 99:5\n2:1 6:-1000\n", "test")
    assert "no labels" in linear("predict test model out").err
    assert Path("out").read_text() == "-1\n1\n"


@pytest.mark.parametrize("solver", [1, 2, 5, 11, 21])
def test_cross_validation_prints_liblinears_lines_and_writes_no_model(linear, clusters, solver):
    clusters(2, centre=solver == 21).rename("data")
    printed = linear(f"train -q -s {solver} -v 4 data").out
    theirs = peer.train(*peer.svm_read_problem("data"), f"-q -s {solver} -v 4")
    if solver == 11:
        shape = r"Cross Validation Mean squared error = (.+)\n"
        shape += r"Cross Validation Squared correlation coefficient = .+\n"
    else:
        shape = r"Cross Validation Accuracy = (.+)%\n"
    assert float(re.fullmatch(shape, printed)[1]) == pytest.approx(theirs, rel=0.12)
    assert os.listdir() == ["data"]


def test_the_search_for_c_doubles_until_the_solutions_stand_still(linear, write):
    rows = np.random.default_rng(0).normal(size=(200, 3))
    write("".join(f"{int(a + c > 0)} 1:{a:.3f} 2:{b:.3f}\n" for a, b, c in rows), "data")
    labels, rows = peer.svm_read_problem("data", return_scipy=True)
    printed = linear("train -C data")
    first, *trials, last = printed.out.splitlines()
    assert first == "Doing parameter search with 5-fold cross validation."
    powers, rates = np.array(
        [re.fullmatch(r"log2c=(.{7})\trate=(.+)", t).groups() for t in trials], float
    ).T
    assert powers[0] == math.floor(-math.log2(2 * len(labels) * rows.power(2).sum(axis=1).max()))
    assert set(np.diff(powers)) == {1}
    assert powers[-1] < 10
    assert last == f"Best C = {2 ** powers[rates.argmax()]:g}  CV accuracy = {rates.max():g}%"
    assert "-s 2" in printed.err


def test_the_search_in_regression_covers_p_and_survives_restarts(linear, write, monkeypatch):
    x = np.random.default_rng(0).normal(size=(2, 40))
    write("".join(f"{3 * a + b / 2:.3f} 1:{a:.3f}\n" for a, b in x.T), "data")
    line = "train --json -s 11 -C -c 0.25 -p 0.7 -v 2 data"
    found = json.loads(linear(line, before="--checkpoint-every 60").out)
    spacing = np.abs(3 * x[0] + x[1] / 2).max() / 20
    assert sorted({trial["p"] for trial in found["trials"]}) == pytest.approx(
        np.arange(0, 0.7, spacing), abs=1e-3
    )
    assert found["best"]["error"] == min(trial["error"] for trial in found["trials"]) < 0.5

    steps, progress = [], FitGroup.progress

    def dying(fitting):
        steps.append(None)
        if len(steps) == 5:
            raise InterruptedError
        return progress(fitting)

    monkeypatch.setattr(FitGroup, "progress", dying)
    linear(line, status=1, before="--checkpoint-every 0")
    resumed = linear(line)
    assert "Resuming from checkpoint" in resumed.err
    assert json.loads(resumed.out) == found


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train -s 8 data", "argument -s: invalid choice"),
        ("train -c 0 data", "-c: expected a number above 0, not '0'"),
        ("train -c nan data", "-c: expected a number above 0"),
        ("train -c 1e20 data", "C is a number from 1e-12 to 1e+12"),
        ("train -e -1e-3 data", "-e: expected a number above 0, not '-1e-3'"),
        ("train -s 11 -p -1 data", "-p: expected a number of at least 0"),
        ("train -n 2 data", "for ranks, write chares -n"),
        ("train -v 1 data", "expected 2 to 1000 folds"),
        ("train -v 9 data", "9 folds are too many for 4 examples"),
        ("train -w1 data", "a weight of at least 0, as in -w1 5"),
        ("train -s 0 -R data", "-R needs -B 1"),
        ("train -B 1 -R data", "-R works with -s 0, 2, 5, 6 or 11, not -s 1"),
        ("train -s 1 -C data", "-C searches with -s 0, 2 or 11"),
        ("train -s 21 -B 1 data", "-s 21 takes no -B"),
        ("train nothing", "nothing: no such file"),
        ("train data data", "data is also an input"),
        ("train data nowhere/model", "there is no folder nowhere"),
        ("train lone model", "every example in lone has the label 1"),
        ("train real model", "real, line 2: a class is a whole number"),
        ("predict -b 1 data model out", "-b 1 needs logistic regression"),
        ("predict data model model", "model is also an input"),
        (
            "predict data data out",
            "data is not a whole LIBLINEAR model: it has no solver_type line",
        ),
        ("predict data cut out", "it should have 5 weights, not 4"),
        ("predict model model out", "model, line 1: expected a number as the label"),
    ],
)
def test_bad_input_is_named_and_nothing_is_lost(linear, write, line, message):
    write(TINY, "data"), write("1 1:1\n1 2:1\n", "lone"), write("1 1:1\n2.5 2:1\n", "real")
    linear("train data model")
    write(Path("model").read_text().rsplit("\n", 2)[0], "cut")
    before = {name: Path(name).read_bytes() for name in os.listdir()}
    assert message in linear(line, status=2).err
    assert {name: Path(name).read_bytes() for name in os.listdir()} == before


@pytest.mark.parametrize(
    ("flags", "scale", "warning"),
    [
        ("-s 0", 1e3, "the features look unscaled"),
        ("-s 2", 1e-5, "the features look unscaled"),
        pytest.param(
            "-s 4 -c 1e6",
            3,
            "stopped short of its tolerance after 10,000 passes",
            marks=pytest.mark.slow,
        ),
        ("-s 6 -c 1e-4", 1, "every weight is 0"),
        ("-w7 2", 1, "the label 7 is given a weight, but no example has it"),
        ("-s 21", 1, "surround the origin"),
    ],
)
def test_a_poor_model_comes_with_a_warning_even_when_quiet(linear, write, flags, scale, warning):
    rows = np.random.default_rng(0).normal(size=(60, 2)) * scale
    write("".join(f"{n % 2} 1:{a} 2:{b}\n" for n, (a, b) in enumerate(rows)), "data")
    assert re.search(f"^warning: .*{warning}", linear(f"train -q {flags} data").err, re.M)


@pytest.mark.parametrize(("dual", "primal"), [(1, 2), (7, 0), (12, 11)])
@pytest.mark.parametrize("is_foreseen", [True, False])
@pytest.mark.parametrize("before", ["", "--dir kept"])
def test_a_slow_dual_hands_over_to_newtons_method(
    linear, write, monkeypatch, dual, primal, is_foreseen, before
):
    if not is_foreseen:
        monkeypatch.setattr(Linear, "first_solver", lambda self, *_: self)
    rows = np.random.default_rng(0).normal(3, size=(60, 2))
    write("".join(f"{n % 2} 1:{a} 2:{b}\n" for n, (a, b) in enumerate(rows)), "data")
    ours, best = (
        json.loads(linear(f"train --json -c 1e5 -s {flags} data", before=before).out)["training"]
        for flags in (dual, f"{primal} -e 1e-7")
    )
    assert (ours["strategy"], ours["converged"]) == ("Sum", True)
    assert (ours["passes"] < 300) == is_foreseen
    assert ours["objective"] == pytest.approx(best["objective"], rel=1e-3)


def test_only_streams_are_appended_to(linear, write, tmp_path):
    write(TINY, "data")
    for _ in range(2):
        linear(f"train -m 2 data /dev/..{tmp_path}/model")
    with open("log", "w") as log:
        print("before", file=log, flush=True)
        linear(f"train data /dev/fd/{log.fileno()}")
    assert Path("log").read_text() == "before\n" + Path("model").read_text()


def test_standard_streams_may_be_sockets():
    ours, theirs = socket.socketpair()
    with ours:
        ours.sendall(b"1 1:1\n-1 2:1\n"), ours.shutdown(socket.SHUT_WR)
        command = [sys.executable, "-P", "-m", "chares", "linear", "train", "-", "/dev/stdout"]
        with theirs:
            subprocess.run(command, stdin=theirs, stdout=theirs, check=True, timeout=60)
        with ours.makefile() as printed:
            assert "nr_feature 2" in printed.read()


def test_each_line_of_a_test_file_gets_a_prediction(linear, write):
    write(TINY, "data"), write("1 2:1\n\n-1 1:1\n1 2:1\n\n", "test")
    linear("train data model")
    assert linear("predict test model out").out == "Accuracy = 100% (3/3)\n"
    assert Path("out").read_text() == "1\n-1\n-1\n1\n"
