"""Tiny parts and commands that `runs-1` lacks. Beside this is a stopped run of each.

Nothing here may change. `python spec.py` wrote the runs under Python 3.11, in checkpoint format 1.
Those in `WITH_CACHE` keep their whole directory, and the others only a checkpoint.
"""

import importlib
import itertools
import os
import random
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from chares import learners as L
from chares.learners import column, discrete, learn, read, real

draw = random.Random(0)
rows = [{"a": "pqrs"[int(4 * draw.random())], "b": "tuv"[int(3 * draw.random())]} for _ in "." * 90]
for row in rows:
    row["size"] = round((row["a"] < "r") + (row["b"] == "t") + 1.3 * draw.random(), 2)
    row["label"] = "xyz"[int(row["size"]) % 3]
    row["text"] = " ".join(draw.choices([row["a"] + "One", row["b"] + "Two", "and"], k=4))
sentences = [rows[at : at + 5] for at in range(0, 90, 5)]

FILES = {
    "text.txt": "".join(" ".join(x["a"] + x["label"] for x in y) + "\n" for y in sentences) * 4,
    "edges.txt": "".join(f"n{at} n{(at * step + 1) % 20}\n" for at in range(20) for step in (1, 3)),
    "tags.conll": "".join("".join(f"{x['a']} {x['label']}\n" for x in y) + "\n" for y in sentences),
    "rows.tsv": "".join(f"{x['label']}\t{x['text']}\n" for x in rows),
    "rows.svm": "".join(
        f"{'xyz'.index(x['label'])} {1 + 'pqrs'.index(x['a'])}:1 {5 + 'tuv'.index(x['b'])}:1\n"
        for x in rows
    ),
}


def write_inputs():
    for name, contents in FILES.items():
        Path(name).write_text(contents)
    labels, (y, x) = np.arange(64) % 2, np.indices((8, 8))
    bars = np.stack([y, x])[labels] == (np.arange(64) // 8)[:, None, None]
    np.save("images.npy", (200 * bars).astype(np.uint8))
    np.save("labels.npy", labels)


@dataclass(frozen=True)
class Means(L.Sweep):
    rate: float = 0.01

    def first_weights(self, features, outputs, random):
        return {"table": np.zeros((features, outputs))}

    def sweep(self, weights, batch):
        errors = self.scores(weights, batch.x) - batch.y
        weights["table"] -= self.rate * (batch.x.T @ errors)
        return np.square(errors).sum()

    def scores(self, weights, x):
        return x @ weights["table"]


LONGEST = 3
STOP_WORDS = {"and": 1, "the": 2}


def stem(word):
    return word.lower()[:LONGEST]


@discrete
def words(message):
    return [stem(word) for word in message.text.split() if word not in STOP_WORDS]


table = {"using": [column("a"), column("b")], "data": rows, "shards": 2}
messages = read.table("rows.tsv", columns="label text")

sweep = learn(**table, learner=Means())
one_class = learn(**table, learner=L.OneClassSVM(0.3))
svr = learn(real(column("size")), **table, learner=L.SVR())
bayes = learn(**table, learner=L.NaiveBayes())
node2vec = learn(data=read.edges("edges.txt"), learner=L.Node2Vec(4, walks=2, length=8), epochs=5)
poured_rnn = learn(
    data=read.text("text.txt"),
    learner=L.RNNLM(4),
    parallel=L.Downpour(synchronous=True),
    shards=2,
    epochs=5,
)
feature = learn(using=[words, L.ngrams(words, 2)], data=messages, learner=L.SVM(), shards=2)
lower = learn(using=words, data=messages, learner=L.NaiveBayes())
stacked = learn(using=[words, lower], data=messages, test=messages, learner=L.SVM(), shards=2)

PARTS = [sweep, one_class, svr, bayes, node2vec, poured_rnn, feature, stacked]
COMMANDS = {
    "linear_command": "linear train -s 0 -c 100 -e 0.0001 rows.svm out",
    "search_command": "linear train -C rows.svm",
    "word2vec_command": "word2vec -train text.txt -output out -size 4 -sample 0",
    "node2vec_command": "node2vec --input edges.txt --output out --dimensions 4 --iter 5",
    "rnnlm_command": "rnnlm -train text.txt -rnnlm out -hidden 4 --epochs 5",
    "tag_command": "tag train tags.conll out --epochs 6",
    "vision_command": "vision train --images images.npy --labels labels.npy out --model conv",
}
WITH_CACHE = ["stacked"]
# Each is stopped after this many steps. Naive Bayes takes one, and the search is in its 3rd trial.
STEPS = {"bayes": 1, "stacked": 3, "search_command": 8}


def run(name):
    if name not in COMMANDS:
        return globals()[name].train()
    command, *arguments = COMMANDS[name].split()
    return importlib.import_module(f"chares.learners.commands.{command}").main(arguments)


if __name__ == "__main__":
    import chares
    from chares.learners.strategies import fit

    async def checkpoint_and_stop(**options):
        await checkpoint(**options)
        if options.get("every_seconds") != 60 and next(steps) == STEPS.get(name, 2):
            raise InterruptedError

    checkpoint, chares.checkpoint, fit._STEP_WORK = chares.checkpoint, checkpoint_and_stop, 1
    write_inputs()
    for name in [*(part.name for part in PARTS), *COMMANDS]:
        os.environ.update(CHARES_DIR=name, CHARES_CHECKPOINT_EVERY="0")
        steps, kept = itertools.count(1), Path(__file__).with_name(name)
        try:
            run(name)
        except InterruptedError:
            newest = max(Path(name, "checkpoints").iterdir(), key=lambda each: int(each.name))
            shutil.copytree(newest, kept / "checkpoints" / "2")
            if name in WITH_CACHE:
                shutil.copytree(Path(name, "cache"), kept / "cache")
