"""A tiny part of each kind, and what each is asked. The models beside it must always load with it.

Nothing here may change. `python spec.py` wrote the models and their answers, in model format 1.
"""

import json
import random
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from chares import learners as L
from chares.learners import column, discrete, history, learn, read, real, window

HERE = Path(__file__).parent
TOPICS = {"fruit": ["plum", "fig", "ripe"], "tools": ["saw", "nail", "sharp"], "é": ["wren", "owl"]}
TEXTS = ["ripe plum", "sharp new saw", "owl and fig"]
WORDS = ["Ana", "saw", "the", "New", "York", "owl"]
PIXELS = (np.arange(2 * 8 * 8).reshape(2, 8, 8) * 37 % 256).astype(np.uint8)


def messages():
    draw = random.Random(0)
    for label in [*TOPICS] * 20:
        text = " ".join(draw.choices([*TOPICS[label], "and"], k=4))
        yield {"label": label, "text": text, "size": len(text) / 20, "tags": text.split()[:2]}


def sentences():
    names = ["Ana/B-PER", "New/B-LOC York/I-LOC", "Oslo/B-LOC", "the/O owl/O"]
    lines = (f"{one} saw/O {other}" for one in names for other in names)
    return [[tuple(token.split("/")) for token in line.split()] for line in lines]


def pictures(**options):
    labels, (y, x) = np.arange(64) % 2, np.indices((8, 8))
    bars = np.stack([y, x])[labels] == (np.arange(64) // 8)[:, None, None]
    noise = np.random.default_rng(0).integers(50, size=bars.shape)
    return read.images((200 * bars + noise).astype(np.uint8), ["flat", "upright"] * 32, **options)


@discrete
def words(message):
    yield from message["text"].split()


@real
def length(message):
    return len(message["text"]) / 20


@discrete(of="form")
def word_class(form):
    return clusters(form.lower())


@L.constraint
def birds_are_small(message):
    return L.implies(linear(message) == "é", ~multilabel(message).has("sharp"))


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


rows, text = list(messages()), read.text("text.txt")
vectors = learn(data=text, learner=L.SkipGram(4, min_count=1, sample=0), epochs=20)
clusters = learn(data=vectors, learner=L.KMeans(2, 3))
multilabel = learn(L.multilabel(column("tags")), using=words, data=rows, learner=L.LinearSGD())
linear = learn(
    using=[L.ngrams(words, 2), words & length, L.embed(words, vectors)],
    data=rows,
    learner=L.LogisticRegression(),
    subject_to=birds_are_small,
)
regression = learn(real(column("size")), using=[words, multilabel], data=rows, learner=L.SVR())
custom = learn(using=words, data=rows, learner=Means())
tagger = learn(
    column("tag"),
    using=[
        window(column("form"), -1, 1),
        history(1) & history(2),
        word_class,
        L.gazetteer({"city": ["New York"]}),
    ],
    data=read.sentences(sentences(), columns="form tag"),
    learner=L.AveragedPerceptron(),
    subject_to=L.valid_bio,
)
rnn = learn(data=text, learner=L.RNNLM(4, 3))
ngram = learn(data=text, learner=L.KneserNey(3))
mixture = learn(data=[rnn, ngram], dev=text, learner=L.Interpolation())
layers = [
    L.Conv(2, 3, pad=1),
    L.ContrastNorm(3),
    L.MaxPool(),
    L.Local(2, 2, "tanh"),
    L.L2Pool(2, 1),
]
network = learn(
    data=pictures(shift=1, rotation=5, votes=3),
    learner=L.Network([*layers, L.Dropout(0.1), L.Dense(4, "elu")]),
)
machines = learn(data=pictures(), learner=L.DeepBelief([L.RBM(4), L.RBM(2, "linear")]))
autoencoder = learn(data=pictures(), learner=L.SparseAutoencoder(3))
atoms = learn(data=pictures(), learner=L.SparseCoding(4, patch=4, penalty=0.1))
ica = learn(data=pictures(), learner=L.TopographicICA(2, neighbourhood=1, patch=4))
leabra = learn(data=pictures(), learner=L.LVis(4, 6), epochs=1)


def of_messages(part):
    return [[part({"text": each}), part.scores({"text": each})] for each in TEXTS]


def of_language(part):
    return [part.model.scores(TEXTS).tolist(), part.model.next_word("ripe").tolist()]


def of_labelled(part):
    return [part.predict(PIXELS), part.model.probabilities(PIXELS).tolist()]


def of_unlabelled(part):
    return [part.model.features(PIXELS).tolist(), part.model.reconstruct(PIXELS)[1, 3].tolist()]


ASKED = {
    vectors: lambda part: [part.vectors.words, part("fig").tolist(), part.vectors.nearest("owl")],
    clusters: lambda part: [part(word) for word in ("fig", "owl", "new")],
    multilabel: of_messages,
    linear: lambda part: [of_messages(part), part.probabilities({"text": "fig"}), part.heaviest(1)],
    regression: lambda part: [part({"text": each}) for each in TEXTS],
    custom: of_messages,
    tagger: lambda part: [part(WORDS), part.scores(WORDS), part.heaviest(1)],
    **dict.fromkeys([rnn, ngram, mixture], of_language),
    **dict.fromkeys([network, leabra], of_labelled),
    **dict.fromkeys([machines, autoencoder, atoms, ica], of_unlabelled),
}

if __name__ == "__main__":
    Path("text.txt").write_text("".join(each["text"] + "\n" for each in rows))
    for part in ASKED:
        part.train()
        part.save(HERE / f"{part.name}.model")
    answers = (f"{json.dumps(part.name)}: {json.dumps(ask(part))}" for part, ask in ASKED.items())
    (HERE / "answers.json").write_text("{" + ",\n".join(answers) + "}\n")
    with tempfile.NamedTemporaryFile("w") as file:
        for sentence in sentences():
            print(*map(" ".join, sentence), "", sep="\n", file=file, flush=True)
        command = "-m", "chares", "tag", "train", file.name, HERE / "command.model"
        subprocess.run([sys.executable, *command], check=True)
