"""pandas, polars and Arrow tables are all read alike."""

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from chares import InputError
from chares.learners import SVM, column, learn, read
from chares.learners.data import frame

from ...formats import spool

COLUMNS = {"label": ["a", "b", "a"], "Full Text": ["x", "y", None], "x": [0.5, 1.0, float("nan")]}
ROWS = [
    {"label": "a", "Full Text": "x", "x": 0.5},
    {"label": "b", "Full Text": "y", "x": 1.0},
    {"label": "a", "Full Text": None, "x": None},
]


@pytest.fixture(params=[pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
def table(request, monkeypatch):
    monkeypatch.setattr(frame, "_PIECE_ROWS", 2)
    return request.param(COLUMNS)


def test_rows_keep_their_types_and_their_fingerprint(table, fields, places):
    source = read.table(table)
    assert repr(fields(source)) == repr(ROWS)
    assert places(source)[-1] == "the DataFrame, row 2"
    assert source.size() > 0
    assert source.fingerprint(spool()) == read.table(pd.DataFrame(COLUMNS)).fingerprint(spool())


def test_columns_are_renamed_or_refused(table, fields):
    assert fields(read.table(table, "p q r"))[0] == {"p": "a", "q": "x", "r": 0.5}
    with pytest.raises(InputError, match="columns= names"):
        read.table(table, "p q")


def test_it_is_taken_as_data_and_as_examples(table):
    (kind := learn(using=column("full_text"), data=table, learner=SVM(C=100))).train()
    assert kind.predict(table) == COLUMNS["label"]


def test_a_lazy_frame_must_be_collected():
    with pytest.raises(TypeError, match=r"\.collect\(\)"):
        read.table(pl.LazyFrame(COLUMNS))
