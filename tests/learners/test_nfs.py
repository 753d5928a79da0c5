"""Every family and command, with each process on an NFS client of its own."""

import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from chares.learners import NaiveBayes, Vectors, discrete, learn

SPEC = """
import os
from chares.learners import *

@discrete
def words(message):
    return message.text.split()[: int(os.environ.get("WORDS", 9))]

rows = read.table("nfs/rows.tsv.gz", columns="label text")
text, images = read.text("nfs/text.txt"), read.images("nfs/images.npy", "nfs/labels.npy")
"""
FAMILIES = {
    "classifier": """
first = learn(using=words, data=rows, dev=rows, learner=Perceptron(), epochs=2)
model = learn(using=[words, first], data=rows, test=rows, cv=2, learner=SVM())
""",
    "other readers": """
listed = [{"label": "ab"[n % 2], "text": f"w{n % 4}"} for n in range(20)]
from_list = learn(using=column("text"), data=listed, learner=SVM(penalty="l1"))
from_archive = learn(using=words, data=read.folders("nfs/texts.zip"), learner=NaiveBayes())
model = learn(data=read.images("nfs/pictures"), learner=Network([Dense(4)]), epochs=1)
""",
    "tagger": """
tokens = read.conll("nfs/tags.conll", columns="form tag")
near = [window(column("form"), -1, 1), history(1)]
model = learn(column("tag"), using=near, data=tokens, test=tokens, learner=AveragedPerceptron())
""",
    "embeddings": """
vectors = learn(data=text, learner=SkipGram(4, min_count=1), epochs=1)
classes = learn(data=vectors, learner=KMeans(2))
model = learn(data=read.edges("nfs/edges.txt"), learner=Node2Vec(4, length=5, walks=2))
""",
    "language": """
rnn = learn(data=text, dev=text, learner=RNNLM(4, 3), epochs=1)
ngram = learn(data=text, learner=KneserNey(3))
model = learn(data=[rnn, ngram], dev=text, test=text, learner=Interpolation())
""",
    "vision": """
network = learn(data=images, dev=images, test=images, learner=Network([Dense(4)]), epochs=2)
model = learn(data=images, test=images, learner=LVis(4, 6), epochs=1)
""",
}


@pytest.fixture
def data(nfs, write):
    lines = [f"{'xy'[n % 2]} w{n % 7} v{n % 5} the end" for n in range(60)]
    rows = "".join(f"{'ab'[n % 2]}\t{line}\n" for n, line in enumerate(lines))
    write(gzip.compress(rows.encode()), "nfs/rows.tsv.gz")
    write("\n".join(lines), "nfs/text.txt")
    write("".join(f"{n % 2} {1 + n % 2}:1 3:{n}\n" for n in range(40)), "nfs/rows.svm")
    write("".join(f"n{n} n{(3 * n + 1) % 20}\n" for n in range(20)), "nfs/edges.txt")
    write("the O\nowl B-N\n\nAna B-P\nsaw O\n\n" * 10, "nfs/tags.conll")
    labels = np.arange(32) % 2
    bars = 200 * (np.indices((8, 8))[labels] == 3).astype(np.uint8)
    np.save(nfs / "images.npy", bars), np.save(nfs / "labels.npy", labels)
    for n in range(8):
        write(lines[n], f"texts/{'ab'[n % 2]}/{n}.txt")
        Image.fromarray(bars[n]).save(write("", f"nfs/pictures/{'ab'[n % 2]}/{n}.png"))
    shutil.make_archive(nfs / "texts", "zip", "texts")


def left_over(folder):
    names = (path.name for path in folder.rglob(".*"))
    return [name for name in names if name.startswith((".nfs", ".chares-temp", ".chares-super"))]


def test_every_family_trains_and_is_then_up_to_date(shell, write, nfs, data):
    parts = (text.replace("model =", f"m{n} =") for n, text in enumerate(FAMILIES.values()))
    write(SPEC + "".join(parts), "spec.py")
    reports = json.loads(shell("chares -n 3 --dir nfs/run train spec.py --json").stdout)
    assert reports["m0"]["test"]["accuracy"] == reports["m2"]["test"]["accuracy"] == 1
    assert len(list(nfs.glob("run/models/*.model"))) == len(reports) == 14
    plans = json.loads(shell("chares --dir nfs/run plan spec.py --json").stdout)
    assert {each["state"] for plan in plans.values() for each in plan["stages"]} == {"up to date"}
    assert left_over(nfs) == []


@pytest.mark.slow
def test_a_changed_feature_is_extracted_again_and_its_model_answers(shell, write, nfs, data):
    write(SPEC + FAMILIES["classifier"], "spec.py")
    run, sizes = "chares -n 2 --dir nfs/run", []
    for words in ("9", "1"):
        done = shell(f"{run} train spec.py --json", WORDS=words)
        sizes.append(json.loads(done.stdout)["first"]["features"])
    assert sizes == [16, 2]
    assert "up to date" in shell(f"{run} train spec.py", WORDS="1").stderr
    scores = shell(f"{run} eval spec.py nfs/rows.tsv.gz --name model --json", WORDS="1")
    assert '"accuracy": 1.0' in scores.stdout
    answers = shell(f"{run} predict spec.py --name model", feed="y\nx\n", WORDS="1")
    assert answers.stdout == "b\na\n"
    assert left_over(nfs) == []


@pytest.mark.slow
def test_bad_input_does_not_remove_a_run_that_another_host_stopped(shell, nfs, data):
    line = "chares word2vec -train nfs/text.txt -output nfs/made -iter 1000000"
    job = shell.start(line)
    next(said for said in job.stderr if said.startswith("epoch"))
    job.terminate()
    shell.finish(job, 75)
    (nfs / "text.txt").unlink()
    shell(line, status=2)
    assert any(nfs.glob(".chares/*/checkpoints/*/manifest"))


def test_a_feature_that_loads_a_model_does_not_depend_on_the_folders_above_it(write, tmp_path):
    stored = Path(__file__).parents[1] / "stored/models-1/vectors.model"
    model = write(stored.read_bytes(), "models/vectors.model")

    @discrete
    def is_known(message):
        return message["text"] in Vectors.load(model).words

    rows = [{"label": word, "text": word} for word in ("owl", "emu")]
    part = learn(using=is_known, data=rows, learner=NaiveBayes(), name="birds")
    part.train()
    [record] = tmp_path.glob("run/cache/birds/extract-*/reads.json")
    assert [x for x in json.loads(record.read_text()) if "/" in x] == [f"the file {model}"]


@pytest.mark.parametrize(
    "command",
    [
        "-n 2 linear train /dev/stdin {}/made",
        pytest.param("-n 1 linear train nfs/rows.svm {}/made", marks=pytest.mark.slow),
        pytest.param("linear train nfs/rows.svm {}/made", marks=pytest.mark.slow),
        pytest.param("-n 2 tag train nfs/tags.conll {}/made", marks=pytest.mark.slow),
        pytest.param("-n 2 word2vec -train nfs/text.txt -output {}/made", marks=pytest.mark.slow),
        pytest.param("word2vec -train nfs/text.txt -output {}/made", marks=pytest.mark.slow),
    ],
)
def test_a_ready_made_command_leaves_only_its_output(shell, nfs, data, command):
    (folder := nfs / "output").mkdir()
    shell(f"chares {command.format(folder)}", feed=(nfs / "rows.svm").read_text())
    assert [each.name for each in folder.iterdir() if "made" not in each.name] == []
    assert (folder / "made").stat().st_size
