"""Learned parts as features.

Each example has a name of its own and a random label, so a part that reads the name can only
memorise. A hint is right four times in five. A learner that has both must go by the hint, and it
does so only if it has never seen the other part answer from memory.
"""

import random
import shutil
from pathlib import Path

import pytest

import chares
from chares.learners import (
    SVM,
    SVR,
    AveragedPerceptron,
    NaiveBayes,
    column,
    discrete,
    history,
    learn,
    read,
    real,
    window,
)
from chares.learners.commands import plan
from chares.learners.commands.spec_loading import load_spec
from chares.learners.engine import driver
from chares.learners.engine.part import recipes_of

pytestmark = pytest.mark.usefixtures("no_syncing")

NAME, HINT = column("name"), column("hint")
SPEC = """
from chares.learners import *

rows = read.table("rows.tsv", "label name hint")
memory = learn(using=column("name"), data=rows, learner=SVM(10))
hinted = learn(using=column("hint"), data=rows, learner=SVM())
both = learn(using=[hinted, memory], data=rows, learner=SVM())
"""


def rows(start, stop):
    draws = {at: random.Random(at) for at in range(start, stop)}
    labels = {at: draw.choice(["ab", "ba"]) for at, draw in draws.items()}
    return [
        {"label": labels[at][0], "name": f"n{at}", "hint": labels[at][draw.random() < 0.2]}
        for at, draw in draws.items()
    ]


def lines(some):
    return "".join("\t".join(row.values()) + "\n" for row in some)


def sentences(start, stop):
    every = rows(start, stop)
    return [every[at : at + 3] for at in range(0, len(every), 3)]


NEW = rows(1000, 1040)
HINTS = [row["hint"] for row in NEW]


def assert_useless(feature, data):
    above = learn(using=[feature, HINT], data=data, learner=SVM(), cv=2, name="above")
    assert above.train().cv.mean < 0.9
    assert above.predict(NEW) == HINTS


@pytest.fixture
def memory():
    return learn(using=NAME, data=rows(0, 200), learner=SVM(10), name="memory")


def test_a_part_that_was_loaded_does_leak_and_the_report_warns(memory):
    memory.load(memory.train().model)
    report = learn(using=[memory, HINT], data=rows(0, 200), learner=SVM(), cv=2).train()
    assert report.cv.mean == 1
    assert "reads memory as it stands, and not out of fold" in report.warnings[0]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda part: part,
        lambda part: part & HINT,
        lambda part: discrete(lambda row: part(row)),
        lambda part: real(lambda row: part.scores(row)),
        lambda part: discrete(lambda name: part({"name": name}), of="name"),
    ],
    ids=["itself", "joined", "called", "scores", "of a column"],
)
def test_a_part_that_can_only_memorise_looks_useless(memory, wrap):
    assert_useless(wrap(memory), rows(0, 200))
    assert memory.predict(rows(0, 200)) == [row["label"] for row in rows(0, 200)]


def test_also_where_other_files_overlap_in_part_and_in_another_order(memory, write):
    path = write(lines(rows(20, 220)[::-1]))
    assert_useless(memory, read.table(path, "label name hint"))


def test_also_with_copies_of_the_examples():
    data = rows(0, 100) * 3
    assert_useless(learn(using=NAME, data=data, learner=SVM(10), name="memory"), rows(0, 100))


def test_but_many_copies_are_a_pattern_to_learn():
    data = rows(0, 8) * 15
    below = learn(using=NAME, data=data, learner=SVM(10), name="below")
    assert learn(using=below, data=data, test=data, learner=SVM()).train().test.accuracy == 1


def test_also_three_levels_deep(memory):
    middle = learn(using=[memory, NAME], data=rows(0, 200), learner=SVM(10), name="middle")
    assert_useless(middle, rows(0, 200))


def test_also_for_numbers():
    target = real(lambda row: float(row.label == "a"))
    below = learn(target, using=NAME, data=rows(0, 200), learner=SVR(C=10), name="below")
    assert_useless(below, rows(0, 200))


def test_only_the_examples_that_it_trained_on_get_other_answers(memory):
    told = {}

    def listen(row):
        return told.setdefault(row.name, memory.scores(row)["a"])

    learn(using=real(listen), data=rows(180, 220), learner=SVM()).train()
    same = [told[row["name"]] == memory.scores(row)["a"] for row in rows(180, 220)]
    assert same == [False] * 20 + [True] * 20


@pytest.mark.parametrize("kind", ["tagger", "called", "two taggers", "classifier"])
def test_a_tagger_learns_from_answers_out_of_fold(kind):
    def tagger(name, using, data, **more):
        source = read.sentences(data, columns="label name hint")
        return learn(using=using, data=source, learner=AveragedPerceptron(), name=name, **more)

    memory = tagger("memory", [window(NAME, -1, 1), history(1)], sentences(0, 300))
    below = {
        "tagger": window(memory, -1, 0),
        "called": discrete(lambda sentence: memory(sentence), over="sentence"),
        "two taggers": tagger("middle", [memory, NAME], sentences(0, 300)),
        "classifier": learn(using=NAME, data=rows(0, 300), learner=SVM(10), name="tokens"),
    }[kind]
    report = tagger("above", [below, HINT], sentences(15, 315)[::-1], cv=2).train()
    assert 0.65 < report.cv.mean < 0.87


@pytest.mark.parametrize("learner", [SVM(), AveragedPerceptron(), NaiveBayes()], ids=type)
@pytest.mark.parametrize("names", ["xy", "xyxy", "xx"])
def test_fewer_examples_than_folds(learner, names):
    data = [
        {"label": "ab"[at % 2], "name": name, "hint": "ab"[at % 2]} for at, name in enumerate(names)
    ]
    below = learn(using=NAME, data=data, learner=learner, name="below")
    above = learn(using=[below, real(lambda row: {row.hint: 9})], data=data, learner=SVM())
    above.train()
    assert above.predict(data[:2]) == ["a", "b"]


def test_one_sentence_is_enough():
    data = read.sentences([[("a", "x"), ("b", "y")]], columns="label name")
    below = learn(using=NAME, data=data, learner=AveragedPerceptron(), name="below")
    above = learn(using=[below, NAME], data=data, learner=AveragedPerceptron())
    above.train()
    assert above(["x", "y"]) == ["a", "b"]


@pytest.fixture
def spec(write):
    write(lines(rows(0, 100)), "rows.tsv")
    return write(SPEC, "spec.py")


def test_one_file_serves_with_no_data_or_run_directory(spec, load, run_directory, write):
    both = load(spec)["both"]
    both.train()
    both.save("both.model")
    shutil.rmtree(run_directory)
    Path("rows.tsv").unlink()
    for text in (SPEC, SPEC.replace("[hinted, memory]", "[memory, hinted]")):
        served = load(write(text, "spec.py"))["both"].load("both.model")
        assert [*map(served.scores, NEW)] == [*map(both.scores, NEW)]
    assert not run_directory.exists()


def test_a_part_keeps_the_model_below_that_it_learned_from(spec, load, write):
    parts = load(spec)
    parts["both"].train()
    write(lines({**row, "hint": "ab"[row["hint"] == "a"]} for row in rows(0, 100)), "rows.tsv")
    parts["hinted"].load(parts["hinted"].train().model)
    assert parts["hinted"](NEW[0]) != HINTS[0]
    assert parts["both"].predict(NEW) == load(spec)["both"].predict(NEW) == HINTS


def test_a_name_builds_that_part_and_those_below_it(spec, load, finished):
    trainings = "train", "hold out"

    def build(name):
        finished.clear()
        driver.build(recipes_of(load(spec, name).values()), chares.directory(spec))
        return {(stage.home.name, stage.kind) for stage in finished if stage.kind in trainings}

    assert build("memory") == {("memory", "train")}
    assert build("both") == {
        *(("hinted", "train"), ("hinted", "hold out"), ("memory", "hold out"), ("both", "train"))
    }
    assert build("memory") == build(None) == set()


def test_a_part_of_another_spec_is_used_as_it_stands(spec, load, write, monkeypatch, finished):
    monkeypatch.delenv("CHARES_DIR")
    other = write(
        """
        from chares.learners import *
        from spec import hinted, rows
        above = learn(using=hinted, data=rows, learner=SVM())
        """,
        "other.py",
    )
    with pytest.raises(chares.InputError, match=r"hinted is not trained.*chares train spec\.py"):
        load(other)["above"].train()
    for cost in ("", "C=2"):
        load(write(SPEC.replace("SVM()", f"SVM({cost})"), "spec.py"))["hinted"].train()
        finished.clear()
        [above] = load(other).values()
        assert "reads hinted as it stands" in above.train().warnings[0]
        assert sorted((x.home.name, x.kind) for x in finished) == [
            ("above", kind) for kind in ("calibrate", "extract", "lexicon", "train")
        ]
        assert above.predict(NEW) == HINTS


@pytest.mark.parametrize(
    ("asked", "circle"), [("both", "both → memory → both"), ("memory", "memory → memory")]
)
def test_a_cycle_is_reported(spec, load, write, asked, circle):
    write(SPEC.replace('column("name")', f"discrete(lambda row: {asked}(row))"), "spec.py")
    with pytest.raises(chares.InputError, match="features of each other"):
        load(spec)["both"].train()
    with pytest.raises(chares.InputError, match=f"features of each other: {circle}"):
        plan.main([str(spec)])
    with pytest.raises(chares.InputError, match=r"--name|not trained"):
        load_spec(spec, None).load_part(None)
