"""One row of a DataFrame is the same example as it is in the whole, however it is taken out."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from chares.learners import SVM, AveragedPerceptron, column, discrete, learn, read, real
from chares.learners.data.row import as_example

FRAME = pd.DataFrame(
    {
        "Label": ["a", "b", "a", "b"] * 3,
        "Age": [0.5, np.nan, 1.5, 2.0] * 3,
        "Kids": pd.array([1, 2, pd.NA, 0] * 3, "Int64"),
        "City": ["Ulm", None, "Rome", np.nan] * 3,
        "Seen": pd.to_datetime(["2026-01-05", None, None, "2026-02-01"] * 3),
    }
)
FORMS = {
    "iloc": lambda frame: [frame.iloc[at] for at in range(len(frame))],
    "itertuples": lambda frame: list(frame.itertuples()),
    "records": lambda frame: frame.to_dict("records"),
    "dicts of rows": lambda frame: [row.to_dict() for _, row in frame.iterrows()],
}


@discrete
def unknown(person):
    return [name for name in ("age", "kids", "city", "seen") if person[name] is None]


def declare(data):
    month = discrete(of="seen")(lambda day: day.month)
    using = [real(column("age")), real(column("KIDS")), column("city"), month, unknown]
    return learn(using=using, data=data, learner=SVM(), name="model")


@pytest.mark.parametrize("form", FORMS)
def test_rows_train_and_are_answered_as_the_frame_is(form):
    whole, rows = declare(FRAME), FORMS[form](FRAME)
    whole.train()
    expected = [whole.scores(row) for row in FRAME.astype(object).to_dict("records")]
    assert [whole.scores(row) for row in rows] == expected
    assert [whole(row) for row in rows] == whole.predict(rows) == whole.predict(FRAME)
    (by_rows := declare(rows)).train()
    assert [by_rows.scores(row) for row in rows] == expected


def test_a_tuple_stays_a_tuple():
    class Person(NamedTuple):
        age: float

    assert as_example(Person(np.nan)) == Person(None)
    _, label, age, *_ = row = as_example(list(FRAME.itertuples())[1])
    assert (label, age, row[1], row.Label, row["label"]) == ("b", None, "b", "b", "b")


@pytest.mark.parametrize("missing", [np.nan, np.float32("nan"), pd.NA, pd.NaT], ids=str)
def test_a_missing_field_of_any_object_gives_nothing(missing):
    @dataclass
    class Person:
        age: float

    assert real(column("age")).evaluate(Person(missing), {}) == ([], [])
    assert discrete(lambda person: person.age).evaluate(Person(missing), {}) == ([], None)


def test_nan_in_json_lines_is_missing(write):
    source = read.jsonl(write(json.dumps({"age": np.nan})))
    [piece] = source.split(Path("spool"))
    assert [row.age for _, row in source.examples(piece)] == [None]


def test_a_sentence_from_a_frame_has_none_for_what_is_missing():
    sentence = pd.DataFrame({"form": ["a", np.nan, "b"], "tag": ["x", "y", "x"]})
    lower = discrete(of="form")(str.lower)
    data = read.sentences([sentence] * 3)
    tagger = learn(column("tag"), using=lower, data=data, learner=AveragedPerceptron())
    tagger.train()
    for form in (sentence, sentence["form"], list(sentence.itertuples())):
        assert tagger(form) == ["x", "y", "x"]
