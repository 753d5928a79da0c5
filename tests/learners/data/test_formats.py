"""A path that a user types gets the reader that its file needs."""

import gzip
import json
import shutil

import pandas as pd
import pytest

from chares import InputError
from chares.learners import SVM, discrete, learn, read
from chares.learners.data.formats import source_for

ROWS = [{"label": "a", "text": "café x"}, {"label": "b", "text": "y"}]
LINES = "__label__a café x\n__label__b y\n"


@pytest.fixture
def files(write, tmp_path):
    table = pd.DataFrame(ROWS)
    table.to_parquet("t.parquet"), table.to_excel("t.xlsx", index=False)
    table.to_csv("t.csv", index=False), table.to_csv("t.tsv", sep="\t", index=False, header=False)
    write((tmp_path / "t.parquet").read_bytes(), "parts/0.parquet")
    shutil.copy("t.parquet", "no suffix"), shutil.copy("t.xlsx", "book")
    write("\n".join(map(json.dumps, ROWS)), "t.jsonl")
    write(LINES, "t.txt"), write(gzip.compress(f"\ufeff{LINES}".encode()), "t.gz")
    write("café x", "mail/a/1"), write("y", "mail/b/1")
    shutil.make_archive("mail", "gztar", "mail"), shutil.make_archive("all", "zip", ".", "mail")


def test_every_format_is_recognised(files, fields):
    paths = "t.parquet,no suffix,parts,parts/*,t.xlsx,book,t.csv,t.tsv,t.jsonl,t.txt,t.gz,t.tx?"
    for path in f"{paths},mail,mail.tar.gz,all.zip/mail".split(","):
        found = fields(source_for(path, columns="label text"))
        assert [{name: row[name] for name in ("label", "text")} for row in found] == ROWS, path


def test_an_encoding_is_used_and_a_pipe_is_left_unread(write, pipe, fields):
    assert fields(source_for(str(write(LINES.encode("utf-16"))), encoding="utf-16")) == ROWS
    assert fields(source_for(pipe("label,text\na,café x\nb,y\n".encode()))) == ROWS


def test_the_reader_explains_a_missing_file(fields):
    with pytest.raises(InputError, match=r"^nowhere: no such file"):
        fields(source_for("nowhere"))


@pytest.mark.parametrize(
    "data",
    [
        read.table("t.tsv", "label text", delimiter="\t"),
        read.table("t.xlsx"),
        read.parquet("t.parquet", "label text"),
        read.fasttext("t.txt"),
        read.jsonl("t.jsonl"),
        read.folders("mail"),
        ROWS,
    ],
    ids=lambda each: type(each).__name__,
)
def test_any_spec_of_rows_is_applied_to_parquet_and_workbooks(files, applied, data):
    words = discrete(lambda row: row.text.split())
    (kind := learn(using=words, data=data, learner=SVM())).train()
    new = pd.DataFrame({"id": [1, 2, 3], "Text": ["y", "x, y, café x", "y"]})
    new.to_parquet("new.parquet"), new.to_excel("new.xlsx", index=False)
    for suffix in "parquet", "xlsx":
        assert applied(kind, "evaluation", f"t.{suffix}")["accuracy"] == 1
        assert applied(kind, "prediction", f"new.{suffix}") == "b\na\nb\n"


def test_features_of_a_text_table_get_text_from_parquet(write, applied):
    data = read.table(write("label,code\na,1\nb,\n"))
    (kind := learn(using=discrete(lambda x: [x.code.zfill(2)]), data=data, learner=SVM())).train()
    pd.DataFrame({"code": [None, 1]}).to_parquet("new.parquet")
    assert applied(kind, "prediction", "new.parquet") == "b\na\n"
