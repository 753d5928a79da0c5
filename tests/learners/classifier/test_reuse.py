"""The cache is reused only for the same features and the same input."""

import contextlib
import gzip
import json
import os
import shutil
import sqlite3
import sys
from pathlib import Path

import numpy as np
import pytest

import chares
from chares.learners import SVM, Dense, KneserNey, Network, SkipGram, column, discrete, learn, read
from chares.learners.classifier.fitting import FitGroup
from chares.learners.commands import plan, train
from chares.learners.engine import task_pool

pytestmark = pytest.mark.usefixtures("no_syncing")

# `size()` is the letters that are kept of a word. The word RARE is in one example, past the sample.
SPEC = """
import functools, os, sqlite3, types
import config
from chares.learners import *
{}
@discrete
def words(row):
    return [word[: size()] if word == "RAREWORD" else word for word in row.text.split()]
topic = learn(using=words, data=read.table("train.tsv", "label text"), learner=SVM())
"""


@pytest.fixture(autouse=True)
def files(write, messages, monkeypatch):
    write(messages(2100) + "fruit\tRAREWORD\n", "train.tsv")
    write("SIZE = 7", "config.py")
    write("7", "size.txt")
    write("", "sizes/7")
    monkeypatch.setenv("SIZE", "7")


def rare_word(part):
    part.train()
    return next(x for x, _ in part.heaviest(999)["fruit"] if "RA" in x).removeprefix("words = ")


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("def size(): return int(os.environ['SIZE'])", "the feature words"),
        ("def size(): return int(os.getenv('size'.upper()))", "the environment variable SIZE"),
        ("@functools.cache\ndef size(): return int(open('size.txt').read())", "the contents of"),
        ("def size(): return int(open('size' + '.txt').read())", "the file size.txt"),
        ("def size(): return int(open('size' + '.txt', 'r+').read())", "the contents of size.txt"),
        (
            "@functools.cache\ndef size(): return int(open('size.txt').read())\nsize()",
            "the contents of",
        ),
        ("def size(): return int(os.listdir('sizes')[0])", "the folder sizes"),
        ("size = (lambda module: lambda: module.SIZE)(config)", "the feature words"),
        ("def size(): return getattr(config, 'size'.upper())", "the feature words"),
        ("def size(): return size.letters\nsize.letters = 7", "the feature words"),
        ("N = 7\ndef size():\n global N\n N = N or 1\n return N", "the feature words"),
        (
            "RULES = dict.fromkeys(sorted('27', reverse=config.SIZE > 2))\n"
            "def size(): return int(next(iter(RULES)))",
            "the feature words",
        ),
        (
            "class Cut:\n def __init__(self, f): functools.update_wrapper(self, f); self.n = 7\n"
            " def __call__(self): return self.n\nsize = Cut(len)",
            "the feature words",
        ),
    ],
    ids=lambda each: each[:40],
)
def test_a_change_that_shows_in_one_example_is_noticed(write, load, capsys, code, reason):
    path = write(SPEC.format(code), "spec.py")
    assert rare_word(load(path)["topic"]) == "RAREWOR"
    write(SPEC.format(code.replace("= 7", "= 2")), "spec.py")
    write("SIZE = 2", "config.py")
    write("2", "size.txt")
    os.rename("sizes/7", "sizes/2")
    os.environ["SIZE"] = "2"
    load(path)
    capsys.readouterr()
    plan.main([str(path), "--json"])
    states = [each["state"] for each in json.loads(capsys.readouterr().out)["topic"]["stages"]]
    assert states[0].startswith(f"will run: {reason} ")
    assert states[1:] == ["may run after extract, if that gives other examples"] * 3
    assert rare_word(load(path)["topic"]) == "RA"


def test_a_change_that_only_the_outputs_show_is_noticed(write, load, monkeypatch):
    spec = SPEC.format("size = types.size").replace('== "RAREWORD"', "")
    monkeypatch.setattr("types.size", iter(lambda: 9, 0).__next__, raising=False)
    before = load(path := write(spec, "spec.py"))["topic"].train()
    monkeypatch.setattr("types.size", iter(lambda: 2, 0).__next__)
    assert load(path)["topic"].train().features < before.features / 4


def test_an_upgraded_package_is_noticed_and_is_not_taken_for_the_users(write, load, monkeypatch):
    def install(version, size):
        shutil.rmtree("libraries", ignore_errors=True)
        code = f"import time\nBEGAN = time.time()\ndef size(): return BEGAN and {size}"
        write(code, "libraries/sizer.py")
        write("sizer.py,,", f"libraries/sizer-{version}.dist-info/RECORD")
        write(f"Name: sizer\nVersion: {version}", f"libraries/sizer-{version}.dist-info/METADATA")
        os.utime("libraries", (version, version))

    install(1, 7)
    sys.path.insert(0, str(Path("libraries").absolute()))
    path = write(SPEC.format("from sizer import size"), "spec.py")
    assert rare_word(load(path)["topic"]) == "RAREWOR"
    monkeypatch.setattr(FitGroup, "of", None)  # Now nothing can be trained.
    assert rare_word(load(path)["topic"]) == "RAREWOR"
    monkeypatch.undo()
    monkeypatch.chdir(path.parent)
    monkeypatch.setenv("CHARES_DIR", "run")
    monkeypatch.syspath_prepend(Path("libraries").absolute())
    install(2, 2)
    assert rare_word(load(path)["topic"]) == "RA"


def test_a_change_that_gives_the_same_examples_trains_nothing(write, load, finished):
    spec = SPEC.format("def size(): return int(open('size.txt').read())")
    load(path := write(spec.replace('== "RAREWORD"', "< 'a' or 1"), "spec.py"))["topic"].train()
    write("8", "size.txt")
    load(path)["topic"].train()
    write("9", "size.txt")  # No word is longer than 8.
    finished.clear()
    assert load(path)["topic"].train()
    assert [stage.kind for stage in finished] == ["extract"]
    assert load(path)["topic"]({"text": "apple pear"}) == "fruit"


def test_a_log_that_a_feature_writes_is_no_change(write, load, finished):
    code = "def size():\n print(1, file=open('log', 'a'))\n return len(open('log').read()) and 7"
    load(path := write(SPEC.format(code), "spec.py"))["topic"].train()
    finished.clear()
    load(path)["topic"].train()
    assert not finished


def test_a_database_counts_unless_it_is_the_features_own_cache(write, load, finished):
    def run(*statements):
        with contextlib.closing(sqlite3.connect("sizes.db", isolation_level=None)) as database:
            list(map(database.execute, statements))

    run("create table sizes(size)", "insert into sizes values (7)", "create table seen(size)")
    code = """DB = sqlite3.connect("sizes" + ".db", isolation_level=None)
def size(): return DB.execute("select * from sizes").fetchone()[0]"""
    path = write(SPEC.format(code), "spec.py")
    assert rare_word(load(path)["topic"]) == "RAREWOR"
    run("update sizes set size = 2")
    assert rare_word(load(path)["topic"]) == "RA"
    write(
        SPEC.format(code.replace("return", 'return DB.execute("insert into seen values (1)") and')),
        "spec.py",
    )
    load(path)["topic"].train()
    run("insert into seen values (2)")
    finished.clear()
    load(path)["topic"].train()
    assert not finished


def test_a_file_that_a_metric_or_the_groups_read_counts(write, load):
    spec = """
        from chares.learners import *
        def size(): return int(open("size.txt").read())
        group = discrete(lambda row: len(row.text) % int(open("groups.txt").read()))
        topic = learn(using=column("text"), data=read.table("train.tsv", "label text"),
                      learner=NaiveBayes(), cv=folds(by=group), metric=lambda *answers: size())
    """
    write("3", "groups.txt")
    assert load(path := write(spec, "spec.py"))["topic"].train().cv.folds == [7, 7, 7]
    write("2", "size.txt")
    assert load(path)["topic"].train().cv.folds == [2, 2, 2]
    write("2", "groups.txt")
    assert load(path)["topic"].train().cv.folds == [2, 2]


@pytest.mark.parametrize("keeps_cache", [True, False])
def test_a_stopped_fit_does_not_go_on_with_other_examples(write, load, monkeypatch, keeps_cache):
    spec = SPEC.format("def size(): return int(os.environ['SIZE'])").replace('== "RAREWORD"', "")
    path, calls, progress = write(spec, "spec.py"), iter([True, True]), FitGroup.progress
    with monkeypatch.context() as patch:
        patch.setenv("CHARES_CHECKPOINT_EVERY", "0")
        patch.setattr("chares.learners.strategies.fit._STEP_WORK", 1)
        patch.setattr(FitGroup, "progress", lambda x: progress(x) if next(calls, 0) else 1 / 0)
        with pytest.raises(ZeroDivisionError):
            load(path)["topic"].train()
    if not keeps_cache:
        shutil.rmtree("run/cache")
    monkeypatch.setenv("SIZE", "2")
    resumed = Path(load(path)["topic"].train().model).read_bytes()
    monkeypatch.setenv("CHARES_DIR", "undisturbed")
    assert Path(load(path)["topic"].train().model).read_bytes() == resumed


def words_part(path):
    return learn(data=read.text(path), learner=SkipGram(4, min_count=1, sample=0), epochs=1)


PARTS = {
    "classifier": lambda x: learn(
        using=column("text"), data=read.table(x, "label text"), learner=SVM()
    ),
    "embedding": words_part,
    "language": lambda x: learn(data=read.text(x), learner=KneserNey(2)),
    "vision": lambda x: learn(
        data=read.images(x, [0, 1] * 4), learner=Network([Dense(2)]), epochs=1
    ),
}


@pytest.mark.parametrize("ending", ["stays", "is put back", "is put back after a kill"])
@pytest.mark.parametrize("family", PARTS)
def test_input_that_is_replaced_while_it_is_read_is_not_cached(family, ending, monkeypatch):
    def put(number):
        with open("input", "wb") as file:
            if family == "vision":
                np.save(file, np.arange(8 * 16, dtype=np.uint8).reshape(8, 4, 4) * number)
            else:
                file.write(b"a\tword%d x\nb\ty z\n" % number * 5)

    async def with_other_input(self, *arguments):
        monkeypatch.setattr(task_pool.TaskPool, "map", plain)
        put(2)
        results = await plain(self, *arguments)
        if ending != "stays":
            put(1)
        if "kill" in ending:
            raise KeyboardInterrupt
        return results

    put(1)
    plain = task_pool.TaskPool.map
    monkeypatch.setattr(task_pool.TaskPool, "map", with_other_input)
    expected = KeyboardInterrupt if "kill" in ending else chares.InputError
    with pytest.raises(expected, match=None if "kill" in ending else "input changed while it was"):
        PARTS[family]("input").train()
    put(1)
    later = Path(PARTS[family]("input").train().model).read_bytes()
    monkeypatch.setenv("CHARES_DIR", "undisturbed")
    assert Path(PARTS[family]("input").train().model).read_bytes() == later


def test_an_up_to_date_build_does_not_unpack_its_input_for_the_sample(monkeypatch):
    Path("train.gz").write_bytes(gzip.compress(Path("train.tsv").read_bytes()))
    source = read.table("train.gz", "label text")
    topic = learn(using=discrete(lambda row: row.text.split()), data=source, learner=SVM())
    before = topic.train()
    monkeypatch.setattr(type(source), "split", None)
    assert topic.train() == before


def caches():
    return sorted(
        str(each.relative_to("run/cache")).rpartition("-")[0]
        for each in Path("run/cache").glob("*/*/")
    )


def test_the_cache_of_a_renamed_part_is_removed_and_its_model_stays(write, load):
    spec = SPEC.format("size = lambda: 2")
    load(write(spec.replace("topic", "other"), "other.py"))["other"].train()
    for name in ("first", "second"):
        train.main([str(write(spec.replace("topic", name), "spec.py"))])
        write("mine", f"run/cache/{name}/notes.txt")
    assert {each.partition("/")[0] for each in caches()} == {"other", "second"}
    assert Path("run/cache/first/notes.txt").exists()
    assert Path("run/models/first.model").exists()


def test_failed_builds_do_not_pile_up(write, load, finished):
    load(path := write(SPEC.format("size = lambda: 2"), "spec.py"))["topic"].train()
    for size in (3, 4, 5):
        with pytest.raises(chares.InputError):
            load(write(SPEC.format(f"size = lambda: {size} // 0"), "spec.py"))["topic"].train()
    assert caches() == [
        f"topic/{x}" for x in ("calibrate", "extract", "extract", "lexicon", "train")
    ]
    finished.clear()
    load(write(SPEC.format("size = lambda: 2"), path.name))["topic"].train()
    assert (len(caches()), finished) == (4, [])
