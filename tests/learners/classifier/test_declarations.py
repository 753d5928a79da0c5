"""A part answers with the model in its run's directory only if that was trained for it."""

import pytest

import chares
from chares.learners import SVM, KneserNey, Perceptron, column, discrete, grid, learn, read

pytestmark = pytest.mark.usefixtures("no_syncing")

ROWS = [{"label": x, "other": y, "text": x} for x, y in ["ab", "ba"] * 3]


def declare(label=None, **changes):
    return learn(label, **{"using": column("text"), "data": ROWS, "learner": SVM()} | changes)


def is_label(wanted):
    return discrete(lambda row: row.label == wanted)


@pytest.mark.parametrize(
    ("first", "second", "differs"),
    [
        ({}, {"data": [row | {"label": row["other"]} for row in ROWS]}, "data="),
        ({}, {"learner": Perceptron()}, "learner="),
        ({}, {"learner": SVM(C=grid(1, 2)), "cv": 2}, "the grid"),
        ({"name": "one"}, {"name": "one", "label": column("other")}, "the label"),
        ({"label": is_label("a")}, {"label": is_label("b")}, "the label"),
    ],
)
def test_another_declaration_of_the_same_name_does_not_get_its_model(first, second, differs):
    path = declare(**first).train().model
    answer = declare(**first)({"text": "a"})
    with pytest.raises(chares.InputError, match=f"another declaration .* in which {differs} diff"):
        declare(**second)({"text": "a"})
    assert declare(**second).load(path)({"text": "a"}) == answer
    declare(**second).train()
    with pytest.raises(chares.InputError, match="another declaration"):
        declare(**first)({"text": "a"})


def test_nor_in_another_family_or_from_another_file(write):
    english, german = write("the cat\n", "en/text"), write("die Katze\n", "de/text")
    learn(data=read.text(english), learner=KneserNey(2)).train()
    with pytest.raises(chares.InputError, match="data= differs"):
        learn(data=read.text(german), learner=KneserNey(2))("die Katze")
    english.unlink()
    assert learn(data=read.text(english), learner=KneserNey(2))("the cat") < 0


def test_what_only_scores_a_model_or_spreads_its_training_is_no_other_declaration():
    declare().train()
    assert declare(test=ROWS, cv=2, shards=2)({"text": "a"}) == "a"
