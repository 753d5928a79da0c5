"""A model serves with features that do what they did at training, and with no others."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

import chares
from chares.learners.commands import predict
from chares.learners.data import model_file

pytestmark = pytest.mark.usefixtures("no_syncing")

SPEC = """
import functools, logging, os, re, types
from dataclasses import dataclass
from chares.learners import *

@dataclass
class Config:
    lower: bool
    device: str
    trigger: str
    unused: int = 5

CONFIG = Config(True, "cuda", "viagra")
SIZE = 9
STOP = {"the", "zyzzyva"}
LINK = re.compile(r"https?://")
PLACE = "/data/stems"

def stem(word, seen={}):
    return seen.setdefault(word, word[:SIZE])

def lists():
    return open("stop.txt").read().split()

@discrete
def words(row):
    assert row.text is not None
    text = row.text.lower() if CONFIG.lower and CONFIG.device and PLACE else row.text
    stop = lists()
    found = [stem(word) for word in text.split() if word not in STOP and word not in stop]
    found += ["link"] * bool(LINK.search(text)) + ["pill"] * (CONFIG.trigger in text)
    return found + ["long"] * (len(text) > 160) + [os.environ.get("MARK", "")]

topic = learn(using=[words, ngrams(words, 2)], data=read.table("train.tsv", "label text"),
              learner=SVM())
"""
ROW = {"text": "apple pear"}


@pytest.fixture(autouse=True)
def files(write, messages):
    write(messages(60), "train.tsv")
    write("ripe\n", "stop.txt")


@pytest.fixture
def reload(write, load):
    """Trains a spec, and loads its model with another."""

    def after(spec, edited, meanwhile=lambda: None):
        load(write(spec, "spec.py"))["topic"].train()
        meanwhile()
        return load(write(edited, "edited.py"))["topic"].load("run/models/topic.model")

    return after


def edit(spec, *pairs):
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in spec
        spec = spec.replace(old, new)
    return spec


@pytest.mark.parametrize(
    "change",
    [
        ("SIZE", "LONGEST", "found", "kept", "stem", "cut", "CONFIG", "SETTINGS"),
        ("def words(row):", 'def words(row) -> list[str]:\n    """Why."""\n    print("seen", 77)'),
        ("    assert row.text is not None\n", ""),
        ("row.text", 'row["text"]'),
        ("seen.setdefault(word, word[:SIZE])", '"".join(list(word)[0:SIZE])'),
        ("text.split()", r're.findall(r"\S+", text)'),
        ("def stem(word, seen={})", "@functools.cache\ndef stem(word, seen={})"),
        ('"cuda"', '"cpu"'),
        ("unused: int = 5", "unused: int = 6"),
        ("/data/stems", "/served/stems"),
    ],
    ids=lambda change: change[1][:30],
)
def test_an_edit_that_changes_no_output_is_accepted(reload, change):
    assert reload(SPEC, edit(SPEC, *change))(ROW) == "fruit"


@pytest.mark.parametrize(
    "change",
    [
        ("SIZE = 9", "SIZE = 20"),
        ("Config(True", "Config(False"),
        ("text.split()", "text.split()[::-1]"),  # Only the n-grams show this change.
        ("> 160", ">= 160"),
        ("> 160", "> 1600"),
        ("zyzzyva", "aardvark"),
        ("https?", "(https?|gopher)"),
        ("viagra", "cialis"),
        ("@discrete", "@real"),
    ],
    ids=lambda change: change[1][:30],
)
def test_an_edit_that_changes_some_output_is_refused(reload, change):
    spec = SPEC.replace(", ngrams(words, 2)", "") if "@real" in change else SPEC
    with pytest.raises(chares.InputError, match="definition of the feature words; train it again"):
        reload(spec, edit(spec, *change))


def test_so_is_a_change_to_a_file_or_a_variable_that_it_reads(reload, monkeypatch, write):
    for change in (
        lambda: write("word17\nripe", "stop.txt"),
        lambda: monkeypatch.setenv("MARK", "!"),
    ):
        with pytest.raises(chares.InputError, match=r"feature words.*gives other values for"):
            reload(SPEC, SPEC, change)
    with pytest.raises(chares.InputError, match=r"feature words.*raises FileNotFoundError"):
        reload(SPEC, SPEC, Path("stop.txt").unlink)


RARE = """
from chares.learners import *
@discrete
def words(row):
    if row.text[::-1] == row.text.swapcase() != row.text:
        return row.text.lower()
    return row.text.split()
topic = learn(using=words, data=read.table("train.tsv", "label text"), learner=SVM())
"""
OBJECTS = """
from chares.learners import *
class Message:
    def __init__(self, line):
        self.label, self._text = line.split("\\t")
    def tokens(self):
        return self._text.split()
@discrete
def words(message):
    return [token.lower() for token in message.tokens()]
topic = learn(using=words, data=list(map(Message, open("train.tsv"))), learner=SVM())
"""


@pytest.mark.parametrize(
    ("spec", "reason"), [(RARE, r"reaches .*edited.py, line 6"), (OBJECTS, "cannot exercise it")]
)
def test_where_no_probe_goes_the_definition_decides(reload, spec, reason):
    renamed = spec.replace("row", "each").replace("token.", "w.").replace("token in", "w in")
    assert reload(spec, renamed).labels == ["fruit", "tools"]
    with pytest.raises(chares.InputError, match=reason):
        reload(spec, edit(spec, ".lower()", ".upper()"))


REAL = """
import math, os
from chares.learners import *
@real
def sizes(row):
    scale = float(os.environ.get("SCALE", 1))
    return {"large": 1e4 + row.count, "small": scale * math.tanh(row.point[0] + row.meta["x"])}
rows = [{"label": at % 2, "count": at, "point": [at / 9, 1.0], "meta": {"x": at % 2 / 3}}
        for at in range(9)]
topic = learn(using=sizes, data=rows, learner=Perceptron())
"""


def test_real_values_may_be_rounded_differently_but_not_changed(reload, monkeypatch):
    assert reload(REAL, REAL, lambda: monkeypatch.setenv("SCALE", "1.000001")).labels == [0, 1]
    with pytest.raises(chares.InputError, match="feature sizes"):
        reload(REAL, REAL, lambda: monkeypatch.setenv("SCALE", "1.1"))


TAGGER = """
import os
from chares.learners import *
def size(): return int(os.environ.get("SIZE", 2))
own = {}
sentences = [[("Ana", "N", "PER"), ("naps", "V", "O")]] * 3
topic = learn(column("tag"), using=[window(own, -1, 1), history(1)], learner=Perceptron(),
              data=read.sentences(sentences, columns="form pos tag"))
"""


@pytest.mark.parametrize(
    "feature",
    [
        "discrete(lambda token: token.form[: size()])",
        'discrete(lambda form: form[: size()], of="form")',
        'discrete(lambda line: [x.form[: size()] for x in line], over="sentence")',
        'real(lambda z: [size() * len(x) for y in z for x in y], over="document", of="form")',
    ],
)
def test_a_taggers_features_are_probed_with_sentences(reload, monkeypatch, feature):
    spec = TAGGER.format(feature)
    assert reload(spec, spec.replace("size", "length")).labels == ["O", "PER"]
    with pytest.raises(chares.InputError, match="feature <lambda>"):
        reload(spec, spec, lambda: monkeypatch.setenv("SIZE", "3"))


def test_a_change_to_the_scores_of_ones_own_learner_is_refused(reload):
    spec = RARE.replace("SVM()", "Means()").replace(
        "@discrete",
        """import numpy as np
class Means(Sweep):
    def first_weights(self, features, outputs, random): return {"w": np.zeros((features, outputs))}
    def scores(self, weights, x): return x @ weights["w"]
    def sweep(self, weights, batch):
        weights["w"] += batch.x.T @ batch.y
        return 0.0
@discrete""",
    )
    assert reload(spec, spec)(ROW) == "fruit"
    with pytest.raises(chares.InputError, match=r"scores\(\) gave other scores"):
        reload(spec, edit(spec, "return x @", "return -x @"))


def test_a_built_in_feature_is_checked_under_any_python(write, load):
    spec = RARE.replace("using=words", 'using=column("text")').replace(
        'read.table("train.tsv", "label text")', "[{'label': x, 'text': x} for x in (1, 2)]"
    )
    stored = model_file.read(Path(load(write(spec, "spec.py"))["topic"].train().model))
    stored.fields["signature"]["python"] = "another"
    stored.save(Path("model"))
    edited = write(edit(spec, 'column("text")', 'real(column("text"))'), "edited.py")
    with pytest.raises(chares.InputError, match="definition of the feature text"):
        load(edited)["topic"].load("model")


def test_a_model_holds_no_example_and_no_constant(write, load):
    rows = [
        {"label": at % 2, "text": f"alpha beta{at % 2}", "note": f"private{at}", f"key{at}": 1}
        for at in range(9)
    ]
    spec = f"""
        from chares.learners import *
        TOKEN = "hunter2"
        words = discrete(lambda row: row.text.split() if TOKEN and row.note else [])
        topic = learn(using=words, data={rows}, learner=SVM())
    """
    contents = Path(load(write(spec, "spec.py"))["topic"].train().model).read_bytes()
    assert b"probes" in contents
    assert [x for x in (b'alpha beta0"', b"private", b"key3", b"hunter2") if x in contents] == []


def test_a_spec_that_pip_has_installed_serves_its_model(write, shell):
    write("def cut(word): return word[:4]", "project/stems.py")
    spec = """
        import stems
        from chares.learners import *
        data = read.table("train.tsv", "label text")
        words = discrete(lambda row: map(stems.cut, row.text.split()))
        below = learn(using=words, data=data, learner=SVM())
        topic = learn(using=discrete(lambda row: below(row)), data=data, learner=SVM())
    """
    write(spec, "project/topics/spec.py")
    shell("chares --dir run train project/topics/spec.py", PYTHONPATH="project")
    site = Path("env/site-packages")
    shutil.move("project", site)
    write("topics/spec.py,,\nstems.py,,\n", site / "topics-1.0.dist-info/RECORD")
    write(
        f"from topics.spec import topic; print(topic.load('run/models/topic.model')({ROW}))", "a.py"
    )
    assert shell("python -O a.py", PYTHONPATH=str(site)).stdout == "fruit\n"
    write("def cut(word): return word[:-1]", site / "stems.py")
    assert (
        "feature <lambda> in below" in shell("python a.py", status=1, PYTHONPATH=str(site)).stderr
    )


def test_a_definition_is_the_same_under_every_python_here(write, shell):
    """`syntax` and `bytecode` need only the standard library, so any interpreter can run them."""
    folder = Path(sys.modules["chares.learners.fingerprints.syntax"].__file__).parent
    for name in ("syntax", "bytecode"):
        write((folder / f"{name}.py").read_text(), f"bare/chares/learners/fingerprints/{name}.py")
    program = """
        import hashlib
        from chares.learners.fingerprints.syntax import body_of
        def feature(row, *rest, seen={}, **more):
            size: int = 3
            pairs = {w[:size]: f"{w!r:>{size}} x{len(w):d}" for w in row.text.split() if w[::-1]}
            try:
                with open(row.path) as file:
                    seen[row] = [y for x in file for y in x if not y in {"a", -1}]
            except (OSError, ValueError) as error:
                raise KeyError(error)
            yield from map(lambda x: x * 2 ** -3, sorted(pairs, key=lambda x: x[1:]))
        body = body_of(feature)
        print(body.has_source, sorted(body.mutated), hashlib.sha1(body.text.encode()).hexdigest())
    """
    write(program, "bare/a.py")
    # Models store digests of this text, so it is pinned as well.
    pythons = [sys.executable, *filter(None, os.environ.get("CHARES_PYTHONS", "").split(":"))]
    printed = {shell(f"{python} -S bare/a.py").stdout for python in pythons}
    assert printed == {"True ['seen'] 6da207692487091a794cc29b63437086160ea8c8\n"}


def test_a_damaged_record_of_probes_is_refused_as_damage(write, load):
    topic = load(write(RARE, "spec.py"))["topic"]
    stored = model_file.read(Path(topic.train().model))
    sound = json.dumps(stored.fields["probes"])
    for name in ("layout", "texts", "numbers", "features", "scores"):
        stored.fields["probes"] = json.loads(sound) | {name: [[]]}
        stored.save(Path("model"))
        with pytest.raises(chares.InputError, match="is damaged"):
            topic.load("model")


BY_ID = """
import json, os
from chares.learners import *
MEMO = {{}}
{}
rows = [{{"label": at % 2, "{field}": {value}, "text": f"w{{at % 2}} x"}} for at in range(30)]
topic = learn(using=discrete(words), data=rows, learner=SVM())
"""
IN_MEMORY = "def words(row): return MEMO.setdefault(row.{field}, row.text.split())"
ON_DISK = """
def words(row):
    if not os.path.exists(name := "%s.json" % row.{field}):
        with open(name, "w") as file: json.dump(row.text.split(), file)
    return json.load(open(name))
"""


@pytest.mark.parametrize(
    ("code", "field", "value"),
    [(IN_MEMORY, "id", "at"), (IN_MEMORY, "doc", "str(at % 2 + 90)"), (ON_DISK, "row", "at + 900")],
)
def test_probes_take_no_id_that_a_feature_remembers_examples_by(reload, code, field, value):
    spec = BY_ID.format(code.format(field=field), field=field, value=value)
    topic, kind = reload(spec, spec), str if "str" in value else int
    asked = [{field: kind(at), "text": f"w{at % 2} x"} for at in range(20)]
    assert topic.predict(asked) == [0, 1] * 10


DRIFTING = """
import collections, sys, types
from chares.learners import *
KNOWN = collections.defaultdict(int, apple=1)
COUNTS, LAZY = {{"calls": 0}}, types.SimpleNamespace(words=None)
def count(table, word): table[word] = table.get(word, 0) + 1
@discrete
def words(row):
    {}
    return row.text.split()
topic = learn(using=words, data=read.table("train.tsv", "label text"), learner=SVM())
"""


@pytest.mark.parametrize(
    "statement",
    [
        "sum(KNOWN[word] for word in row.text.split())",
        "count(COUNTS, row.text)",
        "LAZY.words or setattr(LAZY, 'words', open('stop.txt').read().split())",
        "row.text or sys.exit('there is no text')",
    ],
)
def test_what_a_feature_does_to_its_own_values_is_no_change(write, load, statement):
    topic = load(path := write(DRIFTING.format(statement), "spec.py"))["topic"]
    for _ in range(2):
        model = topic.train().model
        assert topic({"text": "a new apple"}) == topic.load(model)(ROW) == "fruit"
    assert load(path)["topic"](ROW) == "fruit"


@pytest.mark.parametrize(
    "table",
    ["pandas.Series(1, open('rare.txt').read().split())", "open('rare.txt').read().split()"],
    ids=["held", "read"],
)
def test_a_table_that_no_probe_reaches_must_stay_as_it_was(reload, write, table):
    lookup = (
        f"TABLE = {table}\ndef table(): return TABLE"
        if "pandas" in table
        else f"def table(): return {table}"
    )
    spec = f"""import pandas\nfrom chares.learners import *\n{lookup}
flag = discrete(lambda row: row.text in table())
topic = learn(using=flag, data=[dict(label=x, text=x) for x in ("qx", "zq")], learner=SVM())"""
    write("qx", "rare.txt")
    assert reload(spec, spec)({"text": "qx"}) == "qx"
    with pytest.raises(chares.InputError, match="feature <lambda>"):
        reload(spec, spec, lambda: write("zq", "rare.txt"))


def test_nor_does_the_command_when_it_asks_which_fields_are_read(write, load, capfd):
    write("label,id,text\n" + "".join(f"{x % 2},{x + 90},w{x % 2}\n" for x in range(9)), "ids.csv")
    spec = BY_ID.format(IN_MEMORY.format(field="id"), field="id", value="at")
    load(path := write(spec.replace("data=rows", 'data=read.table("ids.csv")'), "spec.py"))[
        "topic"
    ].train()
    capfd.readouterr()
    predict.main([str(path), str(write("id,text\n1,w1\n1000,w0\n2,w1\n", "new.csv"))])
    assert capfd.readouterr().out == "1\n0\n1\n"
