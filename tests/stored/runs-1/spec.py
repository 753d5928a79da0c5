"""A tiny part for each solver and strategy. Beside it is a checkpoint from each one's training.

Nothing here may change. `python spec.py` wrote them, in checkpoint format 1. No feature is a
function, whose fingerprint would depend on the version of Python.
"""

import itertools
import os
import random
import shutil
from pathlib import Path

import numpy as np

from chares import learners as L
from chares.learners import column, history, learn, read

draw = random.Random(0)
rows = [{"a": "pqrs"[int(4 * draw.random())], "b": "tuv"[int(3 * draw.random())]} for _ in "." * 90]
for row in rows:
    row["label"] = "xyz"[int((row["a"] < "r") + (row["b"] == "t") + 1.3 * draw.random()) % 3]
sentences = [rows[at : at + 5] for at in range(0, 90, 5)]
TEXT = "".join(" ".join(x["a"] + x["label"] for x in each) + "\n" for each in sentences) * 4

labels, (y, x) = np.arange(64) % 2, np.indices((8, 8))
bars = np.stack([y, x])[labels] == (np.arange(64) // 8)[:, None, None]
pictures, text = read.images((200 * bars).astype(np.uint8), labels), read.text("text.txt")
table = {"using": [column("a"), column("b")], "data": rows, "shards": 2}
in_step = {"parallel": L.Downpour(synchronous=True, momentum=0.5), "epochs": 4}

chain = learn(**table, learner=L.SVM())
cocoa = learn(**table, learner=L.CrammerSinger(), parallel=L.CoCoA())
newton = learn(**table, learner=L.LogisticRegression(100, tolerance=1e-3))
lasso = learn(**table, learner=L.SVM(penalty="l1", tolerance=1e-3))
average = learn(**table, learner=L.LinearSGD(), parallel=L.Average(), dev=rows, patience=9)
poured = learn(**table, learner=L.LinearSGD(), **in_step)
tagger = learn(
    using=[column("a"), history(1)], data=read.sentences(sentences), learner=L.AveragedPerceptron()
)
hogwild = learn(data=text, learner=L.SkipGram(4, sample=0))
rounds = learn(
    data=text, learner=L.CBOW(4, sample=0), parallel=L.Hogwild(deterministic=True), shards=2
)
rnn = learn(data=text, learner=L.RNNLM(4), shards=2)
network = learn(data=pictures, learner=L.Network([L.Dense(3)], batch=16), shards=2, **in_step)
leabra = learn(data=pictures, learner=L.LVis(2, 2), epochs=3)
columns = learn(data=pictures, learner=L.LVis(2, 2), parallel=L.Columns(2), epochs=3)

PARTS = [chain, cocoa, newton, lasso, average, poured, tagger]
PARTS += [hogwild, rounds, rnn, network, leabra, columns]

if __name__ == "__main__":
    from chares.learners import stepper
    from chares.learners.strategies import fit

    def stop_at_the_third_step(*_):
        if next(steps) == 3:
            raise InterruptedError

    stepper._record, fit._STEP_WORK = stop_at_the_third_step, 1
    Path("text.txt").write_text(TEXT)
    for part in PARTS:
        os.environ.update(CHARES_DIR=part.name, CHARES_CHECKPOINT_EVERY="0")
        steps = itertools.count(1)
        try:
            part.train()
        except InterruptedError:
            shutil.copytree(f"{part.name}/checkpoints/2", Path(__file__).with_name(part.name))
