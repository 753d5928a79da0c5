"""Features and trained parts in processes other than the one that declared them."""

import copy
import functools
import pickle  # noqa: TID251
import threading

import pytest

import chares
from chares.learners import (
    SVM,
    Dense,
    KneserNey,
    Network,
    SkipGram,
    column,
    constraint,
    discrete,
    embed,
    implies,
    learn,
    read,
)
from chares.learners.classifier import fresh_processes

pytestmark = pytest.mark.usefixtures("no_syncing", "real_fresh_processes")

SPEC = """
import random
from chares.learners import *
IDS = {{}}
VOCABULARY = {{word: at for at, word in enumerate(set(open("train.tsv").read().split()))}}
SOME = list(VOCABULARY)[:50]
@discrete
def words(row):
    return {}
topic = learn(using=words, data=read.table("train.tsv", "label text"), learner=SVM())
if __name__ == "__main__":
    open("runs", "a").write("ran")
    topic.train()
"""
HASHED = "[hash(word) % 999 for word in row.text.split()]"
NUMBERED = "[IDS.setdefault(word, len(IDS)) for word in row.text.split()]"
ROW = {"text": "apple pear"}
SIZE = 4
STOP = {"a", "b"}


@pytest.fixture(autouse=True)
def files(write, messages, monkeypatch):
    write(messages(60), "train.tsv")
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)


@pytest.mark.parametrize(
    ("command", "result"),
    [
        ("python", HASHED),
        ("python", NUMBERED),
        ("chares train", "[VOCABULARY[word] for word in row.text.split()]"),
        ("chares train", "[word for word in row.text.split() if word in SOME]"),
        ("chares -n 2 train", "[word for word in row.text.split() if random.random() < 0.9]"),
    ],
)
def test_a_feature_that_depends_on_its_process_is_refused(shell, write, tmp_path, command, result):
    write(SPEC.format(result), "spec.py")
    said = shell(f"{command} spec.py", status=2).stderr
    assert "the feature words gives the same example other values in another process" in said
    assert not list(tmp_path.glob(".chares/spec/cache/*/*/block-*"))
    assert command != "python" or (tmp_path / "runs").read_text() == "ran"


def test_a_second_try_in_the_same_process_is_refused_too():
    ids = {}
    words = discrete(lambda row: [ids.setdefault(x, len(ids)) for x in row.text.split()])
    topic = learn(using=words, data=read.table("train.tsv", "label text"), learner=SVM())
    for _ in range(2):
        with pytest.raises(chares.InputError, match="other values in another process"):
            topic.train()


@pytest.mark.parametrize(
    ("result", "variables"),
    [("list(set(row.text.split()))", {}), (HASHED, {"PYTHONHASHSEED": "5"})],
)
def test_an_order_that_does_not_matter_or_a_fixed_seed_is_accepted(shell, write, result, variables):
    spec = (
        SPEC.format(result) + "open('train.tsv', 'r+').write('')\nimport os; os.utime('train.tsv')"
    )
    write(spec, "spec.py")
    assert "cannot be tried" not in shell("chares train spec.py", **variables).stderr
    assert shell("chares predict spec.py", feed="apple pear", **variables).stdout == "fruit\n"


def test_a_feature_that_cannot_travel_is_trained_with_a_note(capfd):
    lock = threading.Lock()
    words = discrete(lambda row: lock and row.text.split())
    topic = learn(using=words, data=read.table("train.tsv", "label text"), learner=SVM())
    topic.train()
    assert "cannot be tried in another process (cannot pickle" in capfd.readouterr().err
    assert topic(ROW) == "fruit"


def test_a_feature_that_plainly_depends_on_its_argument_alone_starts_no_process(monkeypatch):
    monkeypatch.setattr(fresh_processes, "check_features", None)
    words = discrete(lambda row: [x[:SIZE] for x in row.text.split() if x not in STOP])
    topic = learn(using=words, data=read.table("train.tsv", "label text"), learner=SVM())
    assert topic.train().examples == 60


LEARNER = """
import time
import numpy as np
from chares.learners import *
STARTED = time.time()
class Means(Sweep):
    def __init__(self, rate): self.rate = rate
    def first_weights(self, rows, outputs, random): return {{"w": np.zeros((rows, outputs))}}
    def scores(self, weights, x): return x @ weights["w"]
    def sweep(self, weights, batch):
        weights["w"] += self.rate * batch.x.T @ batch.y
        return time.time() - STARTED
rows = [{{"label": each, "x": each}} for each in "ab" * 20]
topic = learn(using=column("x"), data=rows, test=rows, learner=Means({}), shards=2, cv=2, epochs=1)
"""


def test_ranks_may_differ_in_a_learners_globals_but_not_in_its_settings(shell, write):
    write(LEARNER.format(1), "spec.py")
    assert "accuracy 100.00%" in shell("chares -n 2 train spec.py").stdout
    write(LEARNER.format("STARTED"), "spec.py")
    said = shell("chares -n 2 train spec.py", status=2).stderr
    assert "give it the same settings on every rank" in said


POOL = """
import functools, multiprocessing
from chares.learners import *

@functools.cache
def stem(word):
    return word[:4]

if __name__ == "__main__":
    rows = (dict(zip(["label", "text"], line.split("\\t"))) for line in open("train.tsv"))
    words = discrete(lambda row: map(stem, row.text.split()))
    below = learn(using=words, data=rows, learner=SVM())
    topic = learn(using=[words, discrete(lambda row: below(row))], data=rows, learner=SVM())
    topic.train()
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(*pool.map(topic, [{"text": "apple pear"}, {"text": "saw drill"}]))
            print(*pool.map(topic.predict, [[{"text": "nail"}]]))
"""


def test_a_trained_part_can_be_handed_to_a_pool(shell, write):
    write(POOL, "pool.py")
    assert shell("python pool.py").stdout == "fruit tools\n['tools']\n" * 2


def test_every_family_and_its_model_can_be_pickled_without_its_data(bars, monkeypatch):
    text, (pixels, labels) = read.text("train.tsv"), bars(32)
    vectors = learn(data=text, learner=SkipGram(4, min_count=1, sample=0), epochs=1)
    language = learn(data=text, learner=KneserNey(2))
    network = learn(data=read.images(pixels, labels), learner=Network([Dense(3)]), epochs=1)
    rows = [{"label": x, "text": x, "note": "private"} for x in ("apple", "saw")]
    other = learn(using=column("text"), data=rows, learner=SVM(), name="other")
    rule = constraint(lambda row: implies(other(row) == "saw", topic(row) == "apple"))
    topic = learn(using=embed(column("text"), vectors), data=rows, learner=SVM(), subject_to=rule)
    questions = {
        topic: [lambda x: x({"text": "saw"}), lambda x: x.scores({"text": "apple"})],
        vectors: [lambda x: x("apple").tolist()],
        language: [lambda x: x("apple pear")],
        network: [lambda x: x.probabilities(pixels[0])],
    }
    for part in questions:
        part.train()
    questions[vectors.vectors] = [lambda x: x["apple"].tolist()]
    questions[language.model] = [lambda x: x.score("apple pear")]
    questions[network.model] = [lambda x: x.probabilities(pixels).tolist()]
    expected = {part: [ask(part) for ask in asked] for part, asked in questions.items()}
    pickles = {part: pickle.dumps(part) for part in questions}
    monkeypatch.setenv("CHARES_DIR", "elsewhere")
    for part, asked in questions.items():
        assert [ask(pickle.loads(pickles[part])) for ask in asked] == expected[part]
    assert b"private" not in pickles[topic]
    assert pixels.tobytes() not in pickles[network]
    assert copy.copy(topic).train().examples == 2


def test_pickling_an_untrained_part_says_to_train_it():
    topic = learn(using=column("text"), data=[], learner=SVM(), name="topic")
    with pytest.raises(chares.InputError, match="topic is not trained"):
        pickle.dumps(functools.partial(topic))
