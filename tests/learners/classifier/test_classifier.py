"""`learn` and its result, used from Python on one rank."""

import json
import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

from chares import InputError
from chares.learners import SVM, CoCoA, column, discrete, learn, read, real
from chares.learners.data import model_file
from chares.learners.linear.model import LinearModel


@discrete
def words(message):
    return message.text.split()


@pytest.fixture
def topics(write, messages):
    data = write(messages(300, classes=3), "train.tsv")

    def declare(**changes):
        arguments = {"using": words, "data": read.table(data, "label text"), "learner": SVM()}
        return learn(**arguments | changes)

    return declare


def test_a_trained_classifier_takes_dicts_objects_and_frames(topics):
    topic = topics()
    assert topic.train().classes == 3
    assert topic.labels == ["birds", "fruit", "tools"]
    assert topic({"text": "ripe plum unheard-of"}) == "fruit"
    assert topic(SimpleNamespace(text="owl wing")) == "birds"
    assert topic.predict(pd.DataFrame({"Text": ["saw nail", "fig pear"]})) == ["tools", "fruit"]
    assert topic.predict([]) == []
    scores = topic.scores({"text": "saw nail"})
    assert scores["tools"] > 0 > max(scores["birds"], scores["fruit"])


def test_many_threads_get_the_answers_of_one(topics, messages):
    topics().train()
    topic = topics()  # Whichever threads call it first will load it.
    examples = [{"text": line} for line in messages(400, classes=3, seed=5).splitlines()]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(topic.scores, examples)) == [topic.scores(each) for each in examples]


def test_labels_keep_their_type_and_the_intercept_is_learned():
    frame = pd.DataFrame({"size": np.linspace(0, 2, 60)}).assign(big=lambda f: f["size"] > 1.5)
    big = learn(column("big"), using=real(column("size")), data=read.table(frame), learner=SVM(9))
    big.train()
    assert repr(big.predict([{"size": 1.2}, {"size": "1.8"}])) == "[False, True]"


def test_libsvm_needs_no_features_and_ignores_new_indices(write):
    data = read.libsvm(write("+1 0:1\n-1 5:1\n1 0:2 9:1\n-1\n"))
    sign = learn(data=data, test=read.libsvm(write("1 0:1 77:9\n3 5:1\n")), learner=SVM())
    report = sign.train()
    assert (report.features, report.nonzeros, report.test.accuracy) == (3, 4, 0.5)
    assert [(each.label, each.examples) for each in report.test.labels] == [(-1, 0), (1, 1), (3, 1)]
    assert sign.predict([{0: 1, 123: 5}, {"features": {5: 1}}]) == [1, -1]


def test_pruning_counts_examples_and_not_occurrences(write):
    data = read.table(write("a\tx x x y\nb\ty z\nb\tz y\n"), "label text")
    counts = [
        learn(using=words, data=data, learner=SVM(), prune=n).train().features for n in (1, 2, 3)
    ]
    assert counts == [3, 2, 1]


def test_cross_validation_never_sees_the_held_out_examples(write):
    """Each example has a word of its own and a random label, so only a leak can do well."""
    labels = np.random.default_rng(0).integers(0, 2, 400)
    data = read.table(write("".join(f"{y}\tw{at}\n" for at, y in enumerate(labels))), "label text")
    report = learn(using=words, data=data, test=data, learner=SVM(), cv=4, shards=3).train()
    assert report.test.accuracy == 1
    assert len(report.cv.folds) == 4
    assert report.cv.mean < 0.6


def test_folds_keep_a_qid_together(write):
    labels = np.random.default_rng(0).integers(0, 2, 200)
    lines = "".join(f"{y} qid:{at} {at}:1\n" * 5 for at, y in enumerate(labels))
    assert learn(data=read.libsvm(write(lines)), learner=SVM(), cv=5).train().cv.mean < 0.65


FITS = ["train", "calibrate", "cross-validate"]


@pytest.mark.parametrize(
    ("change", "reruns"),
    [
        ({}, {}),
        ({"cv": 4}, {"cross-validate": "cv= changed"}),
        ({"learner": SVM(2)}, dict.fromkeys(FITS, "learner= changed")),
        ({"prune": 2}, dict.fromkeys(["lexicon", *FITS], "prune= changed")),
        (
            {"using": [words, column("text")]},
            dict.fromkeys(["extract", "lexicon", *FITS], "the feature text is new"),
        ),
    ],
)
def test_only_the_stages_affected_run_again_and_say_why(topics, capsys, change, reruns):
    topics(cv=3).train()
    capsys.readouterr()
    topics(**{"cv": 3} | change).train()
    said = capsys.readouterr().err
    lines = [line.removeprefix("label: ") for line in said.splitlines() if "afresh" in line]
    assert dict(line.split(" starts afresh: ") for line in lines) == reruns
    assert ("up to date" in said) == (not reruns)


def test_changed_data_is_noticed_and_old_caches_go(topics, tmp_path, run_directory):
    assert topics().train().examples == 300
    with (tmp_path / "train.tsv").open("a") as file:
        file.write("fruit\tone more\n")
    assert topics().train().examples == 301
    assert len(list(run_directory.glob("cache/label/extract-*"))) == 1


def test_a_run_that_stops_short_says_so(topics, capsys):
    report = topics(parallel=CoCoA(), shards=4, epochs=2).train()
    assert (report.training.converged, report.training.passes) == (False, 2)
    assert "stopped short of its tolerance after 2 passes" in capsys.readouterr().err
    assert "STOPPED SHORT" in str(report)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("", "has no examples"),
        ("a\tx\na\ty\n", "every example in .* has the label 'a'"),
        ("a\tx\n\ty\n", "line 2: the label .label. is missing"),
        ("a\t\nb\t\n", "nothing to learn from"),
        ("".join(f"text {n}\tham\n" for n in range(200)), "check that the label reads the right"),
    ],
    ids=range(5),
)
def test_data_that_cannot_be_learned_from_is_refused(topics, write, lines, message):
    with pytest.raises(InputError, match=message):
        topics(data=read.table(write(lines), "label text")).train()


def test_a_header_taken_for_an_example_is_pointed_out(topics, write, messages, capsys):
    topics(data=read.table(write("v1\tv2\n" + messages(50) + "Total\t50"), "label text")).train()
    assert (
        "'v1' or 'Total'; check its spelling and case; if that row is a header"
        in capsys.readouterr().err
    )


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda declare: declare(label="text"), r"write column\('text'\)"),
        (lambda declare: declare(using=[len]), "use @discrete or @real"),
        (lambda declare: declare(data="train.tsv"), r"read\.table"),
        (lambda declare: declare(learner=SVM), r"such as SVM\(\)"),
        (lambda declare: declare(cv=1), "cv= takes a whole number from 2"),
        (lambda declare: declare(shards=0), "shards= takes"),
        (lambda declare: declare(name="../up"), "name="),
        (lambda declare: SVM(C=0), "SVM's C is a number"),
        (lambda declare: SVM(loss="l1"), "'squared_hinge' or 'hinge'"),
        (lambda declare: declare()({"text": "x"}), "label is not trained"),
        (lambda declare: declare().predict({"text": "x"}), "many examples"),
    ],
)
def test_mistakes_say_what_to_change(topics, mistake, message):
    with pytest.raises((InputError, TypeError), match=message):
        mistake(topics)


@pytest.fixture
def saved(topics, tmp_path):
    topic = topics()
    topic.train()
    topic.save(tmp_path / "new" / "topic.model")
    return tmp_path / "new" / "topic.model"


def test_a_saved_model_is_the_built_one_byte_for_byte(topics, saved):
    assert saved.read_bytes() == Path(topics().train().model).read_bytes()


def test_load_looks_beside_the_file_that_calls_it(topics, saved, write):
    script = write("found = topic.load('topic.model').labels", "new/serve.py")
    found = runpy.run_path(str(script), {"topic": topics()})["found"]
    assert list(found) == ["birds", "fruit", "tools"]


def test_a_model_refuses_other_features(topics, saved):
    with pytest.raises(InputError, match=r"features \[words\], but the spec has \[text\]"):
        topics(using=column("text")).load(saved)

    @discrete
    def words(message):
        return message.text.upper().split()

    with pytest.raises(InputError, match="another definition of the feature words"):
        topics(using=words).load(saved)


def test_any_damage_to_a_model_is_refused_or_harmless(topics, saved, write):
    whole, example = saved.read_bytes(), {"text": "fig saw owl"}
    expected = topics().load(saved).scores(example)
    refused = 0
    for at in [*range(0, 700, 3), *range(700, len(whole), 199)]:
        for data in (whole[:at], whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :]):
            try:
                assert topics().load(write(data, "damaged")).scores(example) == expected
            except InputError as error:
                refused += "damaged" in str(error)
    assert refused > 500


def test_a_well_signed_model_with_unsound_arrays_is_refused(saved):
    stored = model_file.read(saved)
    stored.arrays["weights"] = stored.arrays["weights"][1:]
    stored.save(saved)
    with pytest.raises(InputError, match="weights is missing from it, or does not fit"):
        LinearModel.load(saved)


def test_a_newer_model_format_is_refused_by_number(topics, saved):
    safetensors.numpy.save_file({}, saved, {"chares": json.dumps({"version": 99})})
    with pytest.raises(InputError, match="model format 99"):
        topics().load(saved)


@pytest.mark.parametrize("labels", [("0", "1"), ("False", "True"), ("0.0", "1.0")])
def test_a_frame_and_its_file_agree_on_labels_and_empty_cells(write, labels):
    path = write("label,age,town\n" + "{},-1,\n{},,x\n".format(*labels) * 9, "people.csv")
    sources = read.table(pd.read_csv(path)), read.table(path)
    for data, test in (sources, sources[::-1]):
        using = [real(column("age")), column("town")]
        report = learn(using=using, data=data, test=test, learner=SVM()).train()
        assert (report.features, report.test.accuracy, len(report.test.labels)) == (2, 1, 2)
