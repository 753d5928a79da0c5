"""Which stages each kind of edit runs again, and when a model no longer fits its spec."""

import json
import shutil
import sys
from pathlib import Path

import pytest

import chares
from chares.learners.commands import plan
from chares.learners.engine import driver
from chares.learners.engine.part import recipes_of

pytestmark = pytest.mark.usefixtures("no_syncing")

HEAD = """
from pathlib import Path
from chares.learners import *

HERE = Path(__file__).parent
SIZE = 4

def stem(word):
    return word[:SIZE] if word else None

@discrete(files="stop.txt")
def words(row):
    stop = (HERE / "stop.txt").read_text().split()
    return [stem(word) for word in row.text.split() if word not in stop]

def table(name):
    return read.table(f"{name}.tsv", "label text")
"""
SINGLE = f"""{HEAD}
@discrete
def kind(row):
    return row.label

def agreement(truth, predicted):
    return sum(map(str.__eq__, truth, predicted)) / len(truth)

@constraint
def no_sweet_tools(row):
    return implies("sweet" in row.text, topic(row) != "tools")

topic = learn(kind, using=[words], data=table("train"), dev=table("dev"), test=table("test"),
              learner=SVM(C=1), prune=1, seed=0, cv=folds(2), metric=agreement,
              subject_to=no_sweet_tools)
"""
STACKED = f"""{HEAD}
below = learn(using=words, data=table("train"), learner=SVM(C=1), epochs=500)
above = learn(using=[below], data=table("dev"), test=table("test"), learner=SVM(C=2))
"""
PARTNERS = f"""{HEAD}
@constraint
def agree(row):
    return topic(row) == other(row)

other = learn(using=words, data=table("dev"), learner=SVM(C=1))
topic = learn(using=words, data=table("train"), test=table("test"), learner=SVM(C=2),
              subject_to=agree)
"""
EARLY = f"""{HEAD}
topic = learn(using=words, data=table("train"), dev=table("dev"), learner=Perceptron(),
              patience=1, metric=accuracy)
"""
GRID = f"""{HEAD}
length = real(lambda row: len(row.label))
topic = learn(length, using=column("label"), data=table("train"), test=table("test"), cv=2,
              learner=SVR(C=grid(1, 2), epsilon=0))
"""
TAGGER = """
from chares.learners import *

@constraint(neighbours=True)
def no_repeats(before, tag):
    return before != tag or tag == "O"

tagger = learn(column("tag"), using=[column("form"), gazetteer({"city": "cities.txt"}), history(1)],
               data=read.conll("tags.txt", "form tag"), learner=AveragedPerceptron(), epochs=2,
               decode="viterbi", subject_to=no_repeats)
"""
TRAINING = ["train", "calibrate", "evaluate dev", "cross-validate", "evaluate"]
EVERYTHING = ["extract", "extract dev", "extract test", "lexicon", *TRAINING]
ROW = {"text": "apple pear"}


@pytest.fixture(autouse=True)
def files(write, messages):
    for seed, name in enumerate(["train", "dev", "test"]):
        write(messages(30, seed=seed), f"{name}.tsv")
    write("ripe\n", "stop.txt")
    write("Rome\n", "cities.txt")
    write("in O\nRome CITY\n\nto O\nOslo CITY\n", "tags.txt")


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new, 1))


@pytest.fixture
def rebuild(write, load, finished, capsys):
    """Builds a spec and edits a file. Returns what the plan says of each stage that is not up to
    date, and the stages that then run."""

    def foretell(path):
        capsys.readouterr()
        plan.main([str(path), "--json"])
        return [
            (f"{name} {each['stage']}", each["state"])
            for name, part in json.loads(capsys.readouterr().out).items()
            for each in part["stages"]
            if each["state"] != "up to date"
        ]

    def build(path):
        finished.clear()
        driver.build(recipes_of(load(path).values()), chares.directory(path))
        return sorted(f"{stage.home.name} {stage.kind}" for stage in finished)

    def after(spec, *change):
        build(path := write(spec, "spec.py"))
        edit(*change)
        foretold, ran = foretell(path), build(path)
        return sorted(foretold), ran

    return after


def expect(outcome, name, stages, reason):
    stages = sorted(f"{name} {stage}" for stage in stages)
    assert outcome == ([(stage, f"will run: {reason}") for stage in stages], stages)


@pytest.mark.parametrize(
    ("file", "old", "new", "stages", "reason"),
    [
        ("spec.py", "row.text.split", "row.text.lower().split", EVERYTHING, "the feature words"),
        ("spec.py", "word[:SIZE]", "word[-SIZE:]", EVERYTHING, "the feature words"),
        ("spec.py", "SIZE = 4", "SIZE = 5", EVERYTHING, "the feature words"),
        ("spec.py", "row.label", "row.label.lower()", EVERYTHING, "the label"),
        ("stop.txt", "ripe", "saw", EVERYTHING, "the file stop.txt"),
        ("train.tsv", "\t", "\tnew ", ["extract", "lexicon", *TRAINING], "the data"),
        ("test.tsv", "\t", "\tnew ", ["extract test", "evaluate"], "the test data"),
        ("spec.py", "prune=1", "prune=2", ["lexicon", *TRAINING], "prune="),
        ("spec.py", "C=1", "C=2", TRAINING, "learner="),
        ("spec.py", "seed=0", "seed=1", TRAINING, "seed="),
        ("spec.py", "folds(2)", "folds(2, 'kth')", ["cross-validate"], "cv="),
        ("spec.py", "/ len(truth)", "- len(truth)", TRAINING[2:], "metric="),
        ("spec.py", '"sweet"', '"juice"', ["evaluate"], "the constraint no_sweet_tools"),
    ],
)
def test_an_edit_runs_the_stages_it_affects(rebuild, file, old, new, stages, reason):
    expect(rebuild(SINGLE, file, old, new), "topic", stages, f"{reason} changed")


def test_new_development_data_calibrates_again_and_trains_nothing(rebuild):
    foretold, ran = rebuild(SINGLE, "dev.tsv", "\t", "\tnew ")
    stages = [f"topic {each}" for each in ("extract dev", "calibrate", "evaluate dev")]
    assert dict(foretold) == {
        **dict.fromkeys(stages, "will run: the development data changed"),
        "topic evaluate": "will run: the calibration changed",
    }
    assert ran == sorted(dict(foretold))


def test_without_calibration_new_development_data_is_only_scored(rebuild):
    outcome = rebuild(SINGLE.replace("seed=0", "calibrate=False"), "dev.tsv", "\t", "\tnew ")
    expect(outcome, "topic", ["extract dev", "evaluate dev"], "the development data changed")


@pytest.mark.parametrize(
    ("spec", "old", "new"),
    [
        (SINGLE, "def stem(word):", 'UNUSED = 1\ndef stem(word):\n    """Why."""\n\n    # How.'),
        (SINGLE, "folds(2)", "folds(2, confidence=0.9)"),
        (GRID, "cv=2", "cv=2, metric=mean_absolute_error"),
        (STACKED, "SVM(C=1)", "SVM()"),
    ],
    ids=["comments", "confidence", "built-in metric", "default"],
)
def test_an_edit_that_changes_no_result_runs_nothing(rebuild, spec, old, new):
    assert rebuild(spec, "spec.py", old, new) == ([], [])


@pytest.mark.parametrize(
    ("file", "old", "new", "stages", "reason"),
    [
        ("dev.tsv", "\t", "\tnew ", ["extract dev"], "the development data"),
        ("spec.py", "=accuracy", "=macro_f1", [], "metric="),
        ("spec.py", "patience=1", "patience=2", [], "patience="),
    ],
)
def test_what_stops_training_early_is_part_of_it(rebuild, file, old, new, stages, reason):
    stages = [*stages, "train", "calibrate", "evaluate dev"]
    expect(rebuild(EARLY, file, old, new), "topic", stages, f"{reason} changed")


@pytest.mark.parametrize(
    ("file", "old", "new", "stages", "reason"),
    [
        ("cities.txt", "Rome", "Oslo", ["extract", "lexicon"], "a list of gazetteer(city)"),
        ("spec.py", '"viterbi"', "beam(2)", [], "decode="),
        ("spec.py", "epochs=2", "epochs=3", [], "epochs="),
        ("spec.py", 'tag == "O"', "tag is not None", [], "subject_to="),
    ],
)
def test_the_edits_of_a_tagger(rebuild, file, old, new, stages, reason):
    expect(rebuild(TAGGER, file, old, new), "tagger", [*stages, "train"], f"{reason} changed")


STAGES = "calibrate", "evaluate", "extract", "extract test", "lexicon", "train"
ABOVE = [f"above {each}" for each in STAGES]
BELOW = ["below calibrate", "below hold out", "below train"]


@pytest.mark.parametrize(
    ("old", "new", "reason", "reruns"),
    [("C=1", "C=0.1", "learner=", ABOVE), ("epochs=500", "epochs=600", "epochs=", [])],
)
def test_a_part_runs_again_only_if_the_model_below_differs(rebuild, old, new, reason, reruns):
    foretold, ran = rebuild(STACKED, "spec.py", old, new)
    assert dict(foretold) == {
        **dict.fromkeys(ABOVE, "may run after below, if that gives another model"),
        **dict.fromkeys(BELOW, f"will run: {reason} changed"),
    }
    assert ran == reruns + BELOW


def test_a_feature_below_counts_even_if_its_model_stays_the_same(rebuild, run_directory):
    """It may still treat the data of the part above differently."""
    spec = STACKED.replace("SIZE = 4", "import types; RULES = types.SimpleNamespace(longest=30)")
    spec = spec.replace("word[:SIZE]", "word[: RULES.longest]")
    foretold, ran = rebuild(spec, "spec.py", "longest=30", "longest=20")
    assert dict(foretold)["above train"] == "will run after below: a feature of below changed"
    assert ran == [stage for stage, _ in foretold]


def test_an_edit_above_leaves_the_part_below(rebuild):
    outcome = rebuild(STACKED, "spec.py", "C=2", "C=3")
    expect(outcome, "above", ["train", "calibrate", "evaluate"], "learner= changed")


def test_a_model_that_a_constraint_asks_affects_only_the_evaluation(rebuild):
    foretold, ran = rebuild(PARTNERS, "spec.py", "C=1", "C=3")
    assert dict(foretold) == {
        **dict.fromkeys(["other train", "other calibrate"], "will run: learner= changed"),
        "topic evaluate": "may run after other, if that gives another model",
    }
    assert ran == ["other calibrate", "other train", "topic evaluate"]


def test_constraints_of_one_name_all_count(rebuild):
    rules = "[constraint(lambda row: 1 < 2), constraint(lambda row: True)]"
    outcome = rebuild(PARTNERS.replace("=agree", f"={rules}"), "spec.py", "1 < 2", "1 < 3")
    expect(outcome, "topic", ["evaluate"], "the constraint <lambda> changed")


def test_a_file_that_decides_the_folds_counts(rebuild):
    groups = "folds(2, groups=discrete(lambda row: row.text, files='cities.txt'))"
    outcome = rebuild(SINGLE.replace("folds(2)", groups), "cities.txt", "Rome", "Oslo")
    expect(outcome, "topic", ["cross-validate"], "the file cities.txt changed")


@pytest.mark.parametrize(
    ("value", "reruns"), [("0.5", []), ("9", ["topic evaluate", "topic train"])]
)
def test_a_new_grid_value_trains_its_own_point_and_the_model_if_it_wins(rebuild, value, reruns):
    foretold, ran = rebuild(GRID, "spec.py", "1, 2", f"1, 2, {value}")
    perhaps = "may run after the grid, if it gives another model"
    assert foretold == [
        ("topic cross-validate", "will run: never built"),
        ("topic evaluate", perhaps),
        ("topic train", perhaps),
    ]
    assert ran == ["topic cross-validate", *reruns]


def test_a_long_list_of_reasons_is_cut_short(rebuild):
    more = "C=3), prune=2, seed=1, epochs=90, shards=2"
    foretold, _ = rebuild(STACKED, "spec.py", "C=2)", more)
    reason = "will run: prune= changed, learner= changed, shards= changed, and 2 more changes"
    assert dict(foretold)["above train"] == reason


def test_a_build_that_failed_is_no_part_of_the_reason(rebuild, write, load):
    load(write(EARLY, "spec.py"))["topic"].train()
    with pytest.raises(chares.InputError, match="ZeroDivisionError"):
        load(write(EARLY.replace("[:SIZE]", "[: 1 // 0]"), "spec.py"))["topic"].train()
    outcome = rebuild(EARLY, "dev.tsv", "\t", "\tnew ")
    stages = ["extract dev", "train", "calibrate", "evaluate dev"]
    expect(outcome, "topic", stages, "the development data changed")


@pytest.mark.parametrize("name", ["below", "above"])
def test_calling_a_model_whose_features_have_changed_is_an_error(write, load, name):
    load(path := write(STACKED, "spec.py"))["above"].train()
    whose = " in below" * (name == "above")
    edit("stop.txt", "ripe", "saw")
    with pytest.raises(chares.InputError, match=f"trained with another stop.txt{whose}; train"):
        load(path)[name](ROW)
    edit("stop.txt", "saw", "ripe")
    assert load(path)[name](ROW) == "fruit"
    edit("spec.py", "SIZE = 4", "SIZE = 5")
    with pytest.raises(chares.InputError, match=f"definition of the feature words{whose}; train"):
        load(path)[name](ROW)


MEMOS = """
import collections, functools, os
from chares.learners import *

HERE = os.path.dirname(__file__)
PLACES = [os.path.join(HERE, "stop.txt")]
MEMO, GROUPS, SEEDED = {}, collections.defaultdict(list), {"figs": "fig"}
TABLE = None

def load():
    global TABLE
    TABLE = dict.fromkeys(PLACES)

class Stemmer:
    shared = {}
    def __init__(self):
        self.known = {}
    def stem(self, word):
        self.known[word] = self.shared[word] = word[:4]
        return self.known[word]

STEMMER = Stemmer()

def counter():
    calls = 0
    def count():
        nonlocal calls
        calls += 1
    return count, lambda: calls

count, counted = counter()

@functools.cache
def plain(word, *, seen={}):
    return seen.setdefault(word, word.lower())

@discrete
def words(row):
    if TABLE is None and HERE and not counted():
        load()
    count()
    for word in row.text.split():
        GROUPS[len(word)].append(word)
        MEMO[word] = SEEDED.get(word) or STEMMER.stem(plain(word))
        yield MEMO[word]

topic = learn(using=words, data=read.table("train.tsv", "label text"), learner=SVM())
"""


def test_what_a_feature_keeps_as_it_runs_is_no_change(write, load, finished):
    topic = load(path := write(MEMOS, "spec.py"))["topic"]
    topic.train()
    finished.clear()
    assert topic(ROW) == "fruit"
    topic.train()
    load(path)["topic"].train()
    assert not finished


def test_a_memo_that_a_helper_is_handed_gives_no_false_error(write, load):
    spec = f"{EARLY}\nMEMO = {{}}\ndef stem(word): return dict.setdefault(MEMO, word, word)"
    topic = load(path := write(spec, "spec.py"))["topic"]
    topic.train()
    assert sys.modules["spec"].MEMO
    assert topic(ROW) == load(path)["topic"](ROW) == "fruit"


def test_a_spec_that_has_moved_still_answers_in_a_new_process(write, load, shell, monkeypatch):
    monkeypatch.delenv("CHARES_DIR")
    shutil.copy("train.tsv", write(MEMOS, "here/spec.py").parent)
    load(Path("here/spec.py"))["topic"].train()
    moved = Path("here").rename("over there (2), @home")
    assert load(moved / "spec.py")["topic"](ROW) == "fruit"
    write(f"from spec import topic; print(topic({ROW}))", f"{moved}/ask.py")
    assert shell("python ask.py", cwd=moved).stdout == "fruit\n"
