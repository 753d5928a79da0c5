"""python-crfsuite's perceptron and L-BFGS, on the features of the examples and of `chares tag`.

As a program, it trains: tagger_peer.py TASK TRAINING_FILE MODEL [C1 C2 ITERATIONS].
It imports nothing of chares.
"""

import functools
import itertools
import re
import sys

import pycrfsuite

LETTERS = "abcdefghijklmnopqrstuvwxyz"
KINDS = str.maketrans(LETTERS + LETTERS.upper() + "0123456789", "x" * 26 + "X" * 26 + "0" * 10)
REPEATS = re.compile(r"(.)(?=\1)")
LABELS = {
    "pos": 1,
    "chunk": 2,
    "entity": 3,
    "command": 2,
    "words": 1,
}  # Each task learns this column.


def sentences_in(path: str) -> list[list[list[str]]]:
    with open(path, encoding="utf-8") as file:
        rows = (line.split() for line in file if not line.startswith("-DOCSTART-"))
        return [list(tokens) for is_token, tokens in itertools.groupby(rows, bool) if is_token]


@functools.cache
def shape(form: str) -> str:
    return REPEATS.sub("", form.translate(KINDS))


@functools.cache
def any_shape(form: str) -> str:
    kinds = (
        "X" if x.isupper() else "x" if x.islower() else "0" if x.isdigit() else x for x in form
    )
    return "".join(kind for kind, _ in itertools.groupby(kinds))


@functools.cache
def affixes(form: str, longest_suffix: int) -> list[str]:
    word = form.lower()
    prefixes = [f"p={word[:size]}" for size in range(1, 5)]
    suffixes = [f"s={word[-size:]}" for size in range(1, longest_suffix + 1)]
    return list(dict.fromkeys(["bias", f"form={form}", *prefixes, *suffixes]))


def padded(values: list[str]) -> list[str]:
    return ["<s>", "<s>", *values, "</s>", "</s>"]


def spelling(sentence: list[list[str]], shape=shape, longest_suffix: int = 5) -> list[list[str]]:
    w = padded([token[0].lower() for token in sentence])
    s = padded([shape(token[0]) for token in sentence])
    return [
        [
            *affixes(token[0], longest_suffix),
            *(f"w-2={w[i - 2]}", f"w-1={w[i - 1]}", f"w={w[i]}", f"w1={w[i + 1]}"),
            *(f"w2={w[i + 2]}", f"w-1w={w[i - 1]} {w[i]}", f"ww1={w[i]} {w[i + 1]}"),
            *(f"h-1={s[i - 1]}", f"h={s[i]}", f"h1={s[i + 1]}"),
            *(f"e-1={w[i - 1][-3:]}", f"e={w[i][-3:]}", f"e1={w[i + 1][-3:]}"),
        ]
        for i, token in enumerate(sentence, 2)
    ]


def tags_around(t: list[str], i: int) -> list[str]:
    return [
        *(f"t-2={t[i - 2]}", f"t-1={t[i - 1]}", f"t={t[i]}", f"t1={t[i + 1]}", f"t2={t[i + 2]}"),
        *(f"b-2={t[i - 2]} {t[i - 1]}", f"b-1={t[i - 1]} {t[i]}", f"b={t[i]} {t[i + 1]}"),
        *(f"b1={t[i + 1]} {t[i + 2]}", f"r-1={t[i - 1]} {t[i]} {t[i + 1]}"),
    ]


def chunking(sentence: list[list[str]]) -> list[list[str]]:
    w, t = padded([x[0].lower() for x in sentence]), padded([x[1] for x in sentence])
    return [
        [
            *("bias", f"e={w[i][-3:]}", f"h={shape(token[0])}", *tags_around(t, i)),
            *(f"w-2={w[i - 2]}", f"w-1={w[i - 1]}", f"w={w[i]}", f"w1={w[i + 1]}"),
            *(f"w2={w[i + 2]}", f"w-1w={w[i - 1]} {w[i]}", f"ww1={w[i]} {w[i + 1]}"),
            *(f"r-2={t[i - 2]} {t[i - 1]} {t[i]}", f"r={t[i]} {t[i + 1]} {t[i + 2]}"),
            *(f"wt-1={w[i]} {t[i - 1]}", f"wt1={w[i]} {t[i + 1]}"),
            *(f"tw-1={t[i]} {w[i - 1]}", f"tw1={t[i]} {w[i + 1]}"),
        ]
        for i, token in enumerate(sentence, 2)
    ]


def from_words(sentence: list[list[str]]) -> list[list[str]]:
    s = padded([any_shape(x[0]) for x in sentence])
    return [
        [*own, f"hhh={s[i - 1]} {s[i]} {s[i + 1]}"]
        for i, own in enumerate(spelling(sentence, any_shape, 4), 2)
    ]


def as_the_command(sentence: list[list[str]]) -> list[list[str]]:
    t = padded([x[1] for x in sentence])
    return [[*own, *tags_around(t, i)] for i, own in enumerate(from_words(sentence), 2)]


FEATURES = {"pos": spelling, "chunk": chunking, "entity": spelling}
FEATURES |= {"command": as_the_command, "words": from_words}


def train(task: str, data: str, model: str, *lbfgs: str) -> None:
    trainer = pycrfsuite.Trainer("lbfgs" if lbfgs else "ap", verbose=False)
    settings = dict(zip(("c1", "c2", "max_iterations"), lbfgs, strict=False))
    trainer.set_params(settings or {"max_iterations": 10, "epsilon": 0})
    trainer.set_params({"feature.possible_transitions": True})
    for sentence in sentences_in(data):
        trainer.append(FEATURES[task](sentence), [token[LABELS[task]] for token in sentence])
    trainer.train(model)


def tagger_for(task: str, model: str):
    for each in (shape, any_shape, affixes):
        each.cache_clear()
    tagger = pycrfsuite.Tagger()
    tagger.open(model)
    return lambda sentence: tagger.tag(FEATURES[task](sentence))


if __name__ == "__main__":
    train(*sys.argv[1:])
