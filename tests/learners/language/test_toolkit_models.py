"""The files here are written in the format of the RNNLM toolkit, with random weights."""

import dataclasses
import gzip
import math
import re

import numpy as np
import pytest

import chares
from chares.learners import LanguageModel
from chares.learners.commands import rnnlm

WORDS, CLASSES = ["</s>", "the", "<s>", "café", "end"], [0, 1, 1, 2, 2]
HIDDEN, CLASS_SIZE = 3, 4  # The last class has no words.


@dataclasses.dataclass
class Network:
    independent: bool = False
    compressed: int = 0
    binary: bool = False
    words: tuple = tuple(WORDS)

    def matrices(self):
        shapes = [(1, HIDDEN), (HIDDEN, len(WORDS) + HIDDEN), (self.compressed, HIDDEN)]
        shapes.append((len(WORDS) + CLASS_SIZE, self.compressed or HIDDEN))
        random = np.random.default_rng(0)
        return [random.normal(size=each).round(4) for each in shapes]

    def file(self):
        header = {
            "version": 10,
            "file format": int(self.binary),
            "training data file": "C:/texts/train",
            "hidden layer size": HIDDEN,
            "compression layer size": self.compressed,
            "direct connections": 0,
            "vocabulary size": len(WORDS),
            "class size": CLASS_SIZE,
            "independent sentences mode": int(self.independent),
        }
        text = "".join(f"{name}: {value}\n" for name, value in header.items()) + "\n\nVocabulary:\n"
        for at, (word, own) in enumerate(zip(self.words, CLASSES, strict=True)):
            text += f"{at:6}\t{9:10}\t{word}\t{own}\n"
        if self.binary:
            return text.encode() + b"".join(x.astype("<f4").tobytes() for x in self.matrices())
        titles = "Hidden layer activation", "Weights 0->1", "Weights 1->c", "Weights c->2"
        for title, matrix in zip(titles, self.matrices(), strict=True):
            text += f"\n{title}:\n" + "".join(f"{x:.4f}\n" for x in matrix.flat)
        return (text + "\nDirect connections:\n").encode()

    def probabilities(self, tokens):
        """Yields that of each token of a running text, or None for a word that it lacks."""

        def exp(x):
            whole, part = np.divmod(x / math.log(2) - 0.057305, 1)
            return 2**whole * (1 + part)

        def softmax(x):
            return exp(x - x.max()) / exp(x - x.max()).sum()

        [state], lower, compression, outputs = self.matrices()
        for before, word in zip(["</s>", *tokens], tokens, strict=False):
            if self.independent and before == "</s>":
                state = np.ones(HIDDEN)
            top = state = 1 / (1 + exp(-lower @ [*(x == before for x in self.words), *state]))
            if self.compressed:
                top = 1 / (1 + exp(-compression @ state))
            if word not in self.words:
                yield None
                continue
            scores, own = outputs @ top, CLASSES[at := self.words.index(word)]
            within = softmax(scores[: len(WORDS)][np.equal(CLASSES, own)])
            yield softmax(scores[len(WORDS) :])[own] * within[at - CLASSES.index(own)]


NETWORKS = [
    Network(),
    Network(independent=True, binary=True),
    Network(compressed=2, words=(*WORDS[:4], "<unk>")),
    Network(independent=True, compressed=2, binary=True),
]


@pytest.mark.parametrize("network", NETWORKS)
def test_the_command_gives_the_toolkits_probabilities(write, capsys, network):
    write(network.file(), "model"), write("the new café\n\n<s> end <unk> </s>\n", "text")
    tokens = ["the", "new", "café", "</s>", "</s>", "<s>", "end", "<unk>", "</s>", "</s>"]
    rnnlm.main(["-rnnlm", "model", "-test", "text", "-debug", "2"])
    rows = [each.split() for each in capsys.readouterr().out.split("\n\n")[0].splitlines()[2:]]
    known = {word: str(at) for at, word in enumerate(network.words)}
    assert [(x, z) for x, _, z in rows] == [
        (known[x], x) if x in known else ("-1", "OOV") for x in tokens
    ]
    expected = [each or 0 for each in network.probabilities(tokens)]
    assert [float(each[1]) for each in rows] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("network", NETWORKS)
def test_it_is_a_language_model_like_any_other(write, network):
    model = LanguageModel.load(write(gzip.compress(network.file()), "model.gz"))
    the, _, end = network.probabilities(["the", "new", "</s>"])
    assert model.scores(["café", "the new"], unknown=0)[1] == pytest.approx(
        math.log10(the * end), 1e-4
    )
    assert model.next_word()[model.words.index("the")] == pytest.approx(the, rel=1e-4)
    assert model.next_word("the new")[0] == pytest.approx(end, rel=1e-4)
    unknown = math.log10(the * model.next_word("the")[1] * end)
    assert model.score("the new") == pytest.approx(unknown, rel=1e-4)
    model.save("saved")
    lines = ["the café"] * 3000  # These fill more than one block of states.
    found = LanguageModel.load("saved").perplexity(lines)
    expected = np.log10(list(network.probabilities(["the", "café", "</s>"] * 3000))).sum()
    assert found.log10 == pytest.approx(expected, rel=1e-5)


def test_saved_arrays_that_do_not_fit_are_refused(write, tmp_path):
    stored = LanguageModel.load(write(Network(compressed=2).file())).to_stored()
    for name, array in stored.arrays.items():
        dataclasses.replace(stored, arrays={**stored.arrays, name: array[1:]}).save(tmp_path / "x")
        with pytest.raises(chares.InputError, match="damaged"):
            LanguageModel.load(tmp_path / "x")


@pytest.mark.parametrize(
    ("pattern", "replacement", "message"),
    [
        (b"version: 10", b"version: 7", "version 7 of the RNNLM toolkit's format"),
        (b"connections: 0", b"connections: 2000000", r"direct connections \(the toolkit's -direct"),
        (b"size: 3", b"size: three", "expected `hidden layer size:` and a number"),
        (b"size: 3", b"size: 4", "call for 76 weights, and it has 54"),
        (b"size: 5", b"size: 6", "line 19: expected the number 5, a count, a word and a class"),
        (b"\tend", b"\tthe", "line 17: expected </s> as the first word, and no word twice"),
        (b"end\t2", b"end\t0", "line 17: the class 0 is out of order"),
        (b"\xc3\xa9", b"\xe9", "line 16: the word is not utf-8; name its encoding"),
        (rb"0\.1257", b"0,1257", "line 20: expected a weight, not '0,1257'"),
        (rb"0\.1257", b"-nan", "weights that are not finite"),
        (rb"(?s)Vocab.*", b"", "is cut short"),
        (rb"(?s)Weights c.*", b"", "damaged or cut short"),
    ],
)
def test_what_cannot_be_read_is_named(write, pattern, replacement, message):
    with pytest.raises(chares.InputError, match=message):
        LanguageModel.load(write(re.sub(pattern, replacement, Network().file(), count=1)))


def test_its_words_may_have_another_encoding(write):
    path = write(Network(binary=True).file().replace("é".encode(), b"\xe9", 1))
    assert "café" in LanguageModel.load(path, encoding="latin-1")
