"""Every way of asking a classifier gives the same answer, and it can say why."""

import copy
import json

import pandas as pd
import pytest

from chares import InputError
from chares.learners import (
    SVM,
    SVR,
    LinearSGD,
    NaiveBayes,
    char_ngrams,
    column,
    discrete,
    learn,
    load,
    multilabel,
    nb_weighted,
    ngrams,
    read,
    real,
    scaled,
    tfidf,
    tokens,
)
from chares.learners.commands import evaluate, predict

pytestmark = pytest.mark.usefixtures("no_syncing")

WORDS, SIZE = tokens("text"), real(column("size"))
MIXED = [tfidf(char_ngrams("text", 2, 3)), scaled(SIZE), column("kind") & WORDS, SIZE & WORDS]
ODD_TEXTS = ["", "PLUM's é 字\0 fig", "unheard of", "saw " * 300]


@pytest.fixture
def rows(texts):
    def make(count, classes=3, seed=0):
        found = texts(count, classes, seed)
        for at, row in enumerate(found):
            row["text"] = ODD_TEXTS[at] if seed and at < len(ODD_TEXTS) else row["text"]
            row |= {"size": [0, None, 0.5, 2][at % 4], "kind": "xy"[at % 2]}
            row |= {"tags": [row["label"], row["kind"]], "price": len(row["label"]) + at % 2}
        return found

    return make


def as_jsonl(rows):
    return "".join(json.dumps(each) + "\n" for each in rows)


@pytest.mark.parametrize(
    ("classes", "options"),
    [
        (2, {"using": "text"}),
        (3, {"using": MIXED, "prune": 2}),
        (3, {"using": [nb_weighted(ngrams(WORDS, 1, 2)), WORDS], "learner": NaiveBayes()}),
        (2, {"using": MIXED, "label": multilabel(column("tags")), "learner": LinearSGD()}),
        (2, {"using": ["text", *MIXED], "label": real(column("price")), "learner": SVR()}),
    ],
    ids=["text", "mixed", "bayes", "multi-label", "regression"],
)
@pytest.mark.parametrize("max_bytes", [None, 5000])
def test_one_call_a_batch_the_commands_and_a_loaded_model_agree(
    rows, write, capfd, classes, options, max_bytes
):
    new = rows(30, classes, 1)
    test = read.jsonl(write(as_jsonl(new), "new.jsonl"))
    part = learn(data=rows(90, classes), test=test, **{"learner": SVM()} | options)
    report = part.train()
    part.save("model", max_bytes=max_bytes)
    if max_bytes:
        part.load("model")
    answers, loaded = part.predict(new), load("model")
    assert list(map(part, new)) == list(map(loaded, new)) == loaded.predict(new) == answers
    assert loaded.predict(pd.DataFrame(new)) == answers
    assert copy.deepcopy(loaded).predict(new) == answers
    for row, answer in zip(new[:8], answers, strict=False):  # `explain` goes by way of a block.
        for label, score in (loaded.scores(row) if part.labels else {None: answer}).items():
            total = sum(amount for _, amount in loaded.explain(row, None, label=label))
            assert total == pytest.approx(score, abs=1e-4, rel=1e-5)
    capfd.readouterr()
    predict.main(["model", "new.jsonl", "--json"])
    printed = [next(iter(json.loads(x).values())) for x in capfd.readouterr().out.splitlines()]
    assert printed == (answers if part.labels else pytest.approx(answers, rel=1e-5))
    evaluate.main(["model", "new.jsonl", "--json"])
    figures = json.loads(capfd.readouterr().out)
    if not max_bytes:
        for name in ("accuracy", "log_loss") if part.labels else ("r_squared",):
            assert figures[name] == pytest.approx(getattr(report.test, name), abs=1e-5)


def test_values_of_any_bytes_are_found_again_by_one_call_and_by_a_block():
    values = ["", "\0", "a\0", "a\0\0", "\udc80", "\x1f", *("p" * 5000 + x for x in "ab")]
    rows = [{"label": at, "value": [each]} for at, each in enumerate(values)] * 2
    part = learn(using=discrete(lambda row: row.value), data=rows, test=rows, learner=SVM(9))
    assert part.train().test.accuracy == 1
    assert list(map(part, rows)) == part.predict(rows) == [each["label"] for each in rows]


@pytest.fixture
def topic(write, messages):
    data, test = (read.table(write(messages(150, 3, x), f"{x}.tsv"), "label text") for x in (0, 1))
    topic = learn(using="text", data=data, test=test, learner=SVM())
    topic.train()
    return topic


def test_a_model_of_one_text_takes_the_text_itself_and_ranks_its_labels(topic):
    chances = topic.probabilities({"Text": "ripe plum owl"})
    assert topic("ripe plum owl") == "fruit"
    assert topic.predict(["owl", "saw"]) == ["birds", "tools"]
    assert topic.top("ripe plum owl", 2) == [(x, chances[x]) for x in ("fruit", "birds")]
    assert len(topic.top("", 99)) == 3
    assert topic.predict_probabilities([]) == []
    with pytest.raises(TypeError, match="takes many examples"):
        topic.predict_probabilities("owl")
    with pytest.raises(InputError, match="no field 'text'"):
        topic({"body": "owl"})


def test_an_explanation_names_the_features_that_matter_most(topic):
    found = topic.explain("Plum unheard-of word7", 2)
    assert found[0][0] == "text = plum"
    assert found[0][1] > abs(found[1][1])
    assert dict(topic.explain("plum", label="tools"))["text = plum"] < 0
    assert [name for name, _ in topic.explain("")] == ["the intercept"]
    assert all(name.startswith("text = ") for name, _ in topic.heaviest(3)["birds"])
    with pytest.raises(InputError, match="no label 'cars'"):
        topic.explain("plum", label="cars")


def test_mistakes_are_the_wrong_answers_with_the_surest_first(topic, texts, capfd):
    rows, found = texts(150, 3, 1), topic.mistakes()
    wrong = {
        f"line {at}": (row["text"], row["label"], *topic.top(row, 1)[0])
        for at, row in enumerate(rows, 1)
        if topic(row) != row["label"]
    }
    assert wrong
    listed = {
        x.place.split(", ")[1]: (x.example.text, x.label, x.answer, x.probability) for x in found
    }
    assert listed == wrong
    assert [x.probability for x in found] == sorted((x[3] for x in wrong.values()), reverse=True)
    assert [each.answer for each in topic.mistakes(rows)] == [each.answer for each in found]
    topic.save("model")
    pd.DataFrame(rows).to_parquet("rows.parquet")
    for data in ("1.tsv", "rows.parquet"):
        capfd.readouterr()
        evaluate.main(["model", data, "--mistakes", "2", "--json"])
        printed = json.loads(capfd.readouterr().out)["mistakes"]
        assert [each["example"] for each in printed] == [x.example.text for x in found[:2]]
    with pytest.raises(TypeError, match="no test="):
        load("model").mistakes()


def test_a_mistake_of_several_labels_lists_them_all(rows):
    label, data = multilabel(column("tags")), rows(60)
    part = learn(label, using=[column("label"), column("kind")], data=data, learner=LinearSGD())
    part.train()
    [mistake] = part.mistakes([data[0], data[1] | {"tags": ["new"]}, data[2]])
    assert (mistake.label, mistake.answer) == (["new"], sorted(data[1]["tags"]))


def test_a_number_has_no_probabilities_and_no_mistakes(rows):
    part = learn(real(column("price")), using="text", data=rows(20), learner=SVR())
    part.train()
    with pytest.raises(TypeError, match="not a classifier of labelled examples"):
        part.top("plum")
    with pytest.raises(InputError, match="only a classifier of labelled examples"):
        part.mistakes(rows(3))
