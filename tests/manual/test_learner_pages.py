"""Every block of Python or shell in the learners' pages and the README, on tiny made-up files."""

import contextlib
import gzip
import json
import random
import struct
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from chares.learners import Vectors
from chares.learners.engine.part import Part

ROOT = Path(__file__).parents[2]

MESSAGES = "spam\tFree entry! Txt WIN\nham\tSee you at six\n" * 10
COLUMNS = "Dogs NNS B-NP\nbark VBP B-VP\n\nThe DT B-NP\nking NN I-NP\nsees VBZ B-VP\n\n" * 10
LIBSVM = "+1 3:1 11:0.5\n-1 4:1 11:0.5\n" * 10
WORDS = ["king", "man", "woman", "dogs", "bark", *(f"word{number}" for number in range(30))]
TEXT = "".join(" ".join(random.Random(n).choices(WORDS, k=8)) + "\n" for n in range(100))
EDGES = "source,target\n" + "".join(f"{n},{(n + 1) % 9}\n" for n in range(9))
LABELS = np.arange(32, dtype=np.uint8) % 2
HALVES = (250 * (np.indices((28, 28))[LABELS] < 14)).astype(np.uint8)


@pytest.fixture
def python(tmp_path):
    """Runs blocks one after another, as one file, and trains all that they declare."""

    def run(*pieces):
        names = {"__file__": str(tmp_path / "page.py"), "__name__": "page"}
        for piece in pieces:
            exec(piece, names)
        for part in [each for each in names.values() if isinstance(each, Part)]:
            if not part.is_loaded:
                part.train()
        return names

    return run


@pytest.fixture(autouse=True)
def files(write, tmp_path):
    for contents, names in {
        MESSAGES: "train.tsv test.tsv",
        TEXT: "text.txt books.txt ptb/ptb.train.txt ptb/ptb.valid.txt ptb/ptb.test.txt",
        EDGES: "graph.csv",
        "Dogs NNS\nbark VBP\n": "new.txt",
        idx(HALVES): "train-images.gz train-images-idx3-ubyte.gz t10k-images-idx3-ubyte.gz",
        idx(LABELS): "train-labels.gz train-labels-idx1-ubyte.gz t10k-labels-idx1-ubyte.gz",
    }.items():
        for name in names.split():
            write(contents, name)
    for name in ("new-images.npy", "unlabelled.npy"):
        np.save(name, HALVES[:2])
    for number, label in enumerate(["top", "left"] * 4):
        (folder := tmp_path / "photos" / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(HALVES[number]).save(folder / f"{number}.png")


def idx(array):
    head = struct.pack(f">2xBB{array.ndim}I", 8, array.ndim, *array.shape)
    return gzip.compress(head + array.tobytes())


def example(name):
    return (ROOT / "docs" / "examples" / name).read_text()


def test_tutorial(blocks, sh, shell, write, tmp_path):
    languages = "sh", "sh", "python", "sh", "sh", "sh", "python"
    _, collect, spec, train, ask, save, server = blocks("tutorial.md", *languages)
    sh(collect.replace("docs/", f"'{ROOT}'/docs/"))
    write(spec, "tutorial/spec.py")
    write(server, "tutorial/serve.py")
    assert "asyncio" in sh(f"cd tutorial\n{train}{ask}").stdout.splitlines()[-1]
    assert "learner=LogisticRegression(C=" in sh(f"cd tutorial\n{save}").stdout
    for name in "train.csv", "test.csv":
        (tmp_path / "tutorial" / name).unlink()
    job = shell.start("python serve.py 0", cwd=tmp_path / "tutorial")
    connection = HTTPConnection("127.0.0.1", int(job.stdout.readline().split()[-1]))
    with contextlib.closing(connection):
        connection.request("POST", "/", "Parse the XML document")
        assert json.load(connection.getresponse())["package"] == "xml"
    job.kill()
    job.communicate()


def test_readme(blocks, sh, write):
    languages = "sh", "sh", "python", "sh", "sh", "sh"
    making, text, spec, using, others, seeing = blocks("../README.md", *languages)
    assert sh(text).stdout.endswith("\nspam\n")
    assert "collect_docstrings.py" in sh(f"cd '{ROOT}'\n{making}", MAKEFLAGS="n").stdout
    write(spec, "spec.py")
    assert sh(using).stdout.endswith("\nspam\n")

    for contents, name in [(LIBSVM, "train.svm"), (COLUMNS, "train.conll"), (TEXT, "valid.txt")]:
        write(contents, name)
    sh(others)
    assert {each.name for each in Path().glob("*.model")} == {
        f"{name}.model" for name in ("spam", "linear", "words", "rnn", "tagger", "image")
    }
    assert [len(Vectors.load(name)) for name in ("words.txt", "nodes.txt")] == [len(WORDS), 9]

    write(example("particles.py").replace("24_000", "2_400"), "docs/examples/particles.py")
    assert Path(sh(seeing).stdout.splitlines()[-1]).is_file()


def test_specs(blocks, python):
    [spec] = blocks("specs.md", "python")
    assert spec in example("spam.py")
    assert python(spec)["spam"]({"text": "at six"}) == "ham"


def test_text(blocks, python, sh):
    commands, spec, batched, shipping = blocks("text.md", "sh", *["python"] * 3)
    assert "\nspam\n" in sh(commands).stdout
    assert batched in example("encoder.py")
    Path("tickets").mkdir()
    rows = [("fire", "It is on fire", "Printer", 3), ("login", "My password fails", "Help", 40)]
    table = pd.DataFrame(rows * 10, columns=["label", "text", "title", "age"])
    table.to_parquet("tickets/1.parquet")
    assert python(spec, shipping)["model"].predict(table.head(2)) == ["fire", "login"]


def test_answers(blocks, python, write):
    write(MESSAGES, "dev.tsv"), write(MESSAGES + "eggs\tBoil for six minutes\n" * 5, "new.tsv")
    newer = python(*blocks("answers.md", "python", "python"))["newer"]
    assert newer.predict(["Boil for six minutes", "Free entry! Txt WIN"]) == ["eggs", "spam"]


def test_many_labels(blocks, python, sh, write):
    spec, commands = blocks("many-labels.md", "python", "sh")
    for name in "train.svm", "test.svm":
        write("1,2 3:1 11:0.5\n2,5 4:1 11:0.5\n" * 10, name)
    assert python(spec)["tags"]({3: 0.8, 11: 0.6}) == [1, 2]
    write(
        "__label__bread __label__yeast Why does it rise?\n__label__tea Green?\n" * 9,
        "questions.txt",
    )
    assert {*sh(commands).stdout.splitlines()[-2].split(" ")[:2]} == {"bread", "yeast"}


def test_from_scikit_learn(blocks, python):
    assert python(*blocks("from-scikit-learn.md", "python"))["model"]("at six") == "ham"


def test_from_fasttext(blocks, sh, write):
    commands, calls = blocks("from-fasttext.md", "sh", "python")
    for name in "train.txt", "test.txt":
        write("__label__baking Why does bread rise?\n__label__tea Green or black?\n" * 10, name)
    assert "baking\ntea\n" in sh(commands).stdout
    names = {}
    exec(calls, names)
    assert names["model"]("bread") == "baking"


def test_data(blocks, python, write):
    write(LIBSVM, "a9a")
    write("price;place\n1,5;café\n".encode("cp1252"), "export.csv")
    names = python(*blocks("data.md", *["python"] * 5))
    assert (names["sales"].sheet, names["tickets"].selects) == ("2026", True)
    assert names["model"]({3: 1}) == 1
    assert names["prices"].decimal == ","


def test_linear(blocks, python):
    names = python(*blocks("linear.md", "python"))
    assert names["model"].score(names["X"], names["y"]) > 0.6


def test_from_liblinear(blocks, python, sh, write):
    commands, *pieces = blocks("from-liblinear.md", "sh", "python", "python")
    write(LIBSVM, "train.txt"), write(LIBSVM, "test.txt")
    write(gzip.compress(LIBSVM.encode()), "big.txt.gz")
    assert "Accuracy = 100% (20/20)" in sh(commands.replace("-n 16", "-n 2")).stdout
    assert python(*pieces)["report"].test.accuracy == 1


def test_selection(blocks, python):
    report = python(*blocks("selection.md", "python"))["spam"].train()
    assert (report.cv.metric, len(report.search.scores)) == ("macro F1", 3)


def test_constraints(blocks, python, write):
    write("name,kind\n" + "Ana,person\nAcme,company\n" * 5, "mentions.csv")
    rows = "Ana,of,Acme,works for\nAcme,and,Ana,none\n"
    write("left,between,right,relation\n" + rows * 5, "pairs.csv")
    relation = python(*blocks("constraints.md", "python"))["relation"]
    assert relation({"left": "Ana", "between": "of", "right": "Acme"}) == "works for"
    assert relation({"left": "Acme", "between": "of", "right": "Ana"}) == "none"


def test_adding_a_learner(blocks, sh, write):
    spec, command = blocks("adding-a-learner.md", "python", "sh")
    assert spec in example("hidden.py")
    write(spec, "spec.py")
    assert "100.00%" in sh(command).stdout


def test_tagging(blocks, python, sh, write):
    first, commands, *rest = blocks("tagging.md", "python", "sh", "python", "python")
    write(COLUMNS, "train.txt")
    names = python(first, *rest)
    assert names["chunk"](["Dogs", "bark"]) == ["B-NP", "B-VP"]
    assert names["informed"](["The", "king"]) == ["DT", "NN"]
    assert names["strict"](["The"]) != ["DT"]
    assert sh(commands).stdout.endswith("Dogs NNS B-NP\nbark VBP B-VP\n")


def test_entities(blocks, python, sh, write, capsys):
    commands, spec = blocks("entities.md", "sh", "python")
    names = [("Ada Lovelace", "London"), ("Grace", "New York"), ("Alan Turing", "Leeds")]
    records = [
        {"text": text, "label": [[0, len(who), "PER"], [text.index(at), len(text) - 1, "LOC"]]}
        for who, at in names * 5
        for text in [f"{who} was born in {at}."]
    ]
    write("".join(json.dumps(each) + "\n" for each in records), "annotations.jsonl")
    spans = json.loads(sh(commands).stdout.splitlines()[-1])["spans"]
    assert [(each["start"], each["end"]) for each in spans] == [(0, 12), (25, 31)]
    python(spec)
    found = [line.rpartition(" ")[0] for line in capsys.readouterr().out.splitlines()]
    assert found == ["Ada Lovelace PER", "London LOC"]


def test_embeddings(blocks, python, sh, write):
    kinds = "sh", "python", "python", "sh", "python", "python"
    commands, spec, use, on_gpu, *features = blocks("embeddings.md", *kinds)
    write("king\tman\t7\nking\tbark\t1\nman\twoman\t8\n", "wordsim353.tsv")
    write(": people\nman king woman dogs\n", "questions-words.txt")
    names = python(spec, use, *(each.replace("64, 512", "4, 8") for each in features))
    assert names["spam"]({"text": "at six"}) == "ham"
    assert [each.partition("/")[2] for each in names["classes"]("king")] == ["4", "8"]
    sh(commands)
    assert [Vectors.load(name).dimension for name in ("vectors.txt", "nodes.txt")] == [128, 128]

    _, command = on_gpu.splitlines()
    refusal = sh(command, status=2, CUDA_VISIBLE_DEVICES="").stderr
    assert "CuPy" in refusal or "GPU" in refusal


def test_from_gensim(blocks, python):
    words = python(*blocks("from-gensim.md", "python", "python"))["words"]
    assert (Vectors.load("vectors.bin").array == words.vectors.array).all()


def test_language(blocks, python, sh, write):
    *pieces, commands = blocks("language.md", "python", "python", "sh")
    for part in ("dev", "test"):
        write("a\t1\t-1\tKING BARK\na\t2\t-2\tKING MAN\n", f"{part}.nbest.tsv")
        write("a KING MAN\n", f"{part}.ref.txt")
    names = python(*pieces)
    assert names["both"].train().test[0].perplexity < len(WORDS)
    assert names["lm"].train().rescoring[0].errors.oracle == 0

    for name in ("train.txt", "valid.txt", "test.txt"):
        write(TEXT, name)
    write("1 king bark\n1 king man\n", "lists.txt")
    assert "PPL net:" in sh(commands).stdout
    assert np.loadtxt("scores.txt").shape == (2,)


def test_ngrams(blocks, python, sh, write):
    commands, spec, keep, *uses = blocks("ngrams.md", "sh", "python", "sh", "python", "python")
    write(TEXT, "train.txt")
    write(f"{(usual := TEXT.splitlines()[0])}\nqq zz qq zz qq\n", "test.txt")
    assert sh(commands).stdout.splitlines()[-1].split("\t")[1:3] == ["6", "5"]
    assert sh(keep.replace("500", "50")).stdout == usual + "\n"
    names = python(spec, *uses)
    small = names["LanguageModel"].load("small.model")
    assert small.score(usual) == pytest.approx(names["model"].score(usual), abs=0.1)


def test_vision(blocks, python, sh):
    first, commands, *rest = blocks("vision.md", "python", "sh", "python", "python")
    names = python(first, *rest)
    assert names["net"].predict(HALVES[:2]) == [0, 1]
    assert names["svm"]({"image": HALVES[1]}) == 1
    assert names["codes"](HALVES[0]).shape == (30,)
    assert sh(commands).stdout.endswith("\n0\n1\n")


def test_leabra(blocks, python, sh):
    commands, *pieces = blocks("leabra.md", "sh", "python", "python")
    names = python(*pieces)
    assert set(names["own"].model.activities(HALVES[:1])) == {"V1", "V4", "IT", "Output"}
    assert set(sh(commands).stdout.splitlines()[-2:]) <= {"0", "1"}


def test_downpour(blocks, python):
    net = python(*blocks("downpour.md", "python"))["net"]
    assert net.predict(HALVES[:2]) == ["top", "left"]
