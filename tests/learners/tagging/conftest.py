import random

import pytest

WORDS = {
    "DT": ["the", "a"],
    "JJ": ["old", "small", "red"],
    "NN": ["dog", "cat", "boat", "duck", "saw"],
    "VB": ["likes", "finds", "duck", "saw"],
}


@pytest.fixture
def sentences():
    """Tuples of word, part of speech and chunk. Two words are both nouns and verbs."""

    def make(count, seed=0):
        draw = random.Random(seed)

        def phrase():
            tags = ["DT"] + ["JJ"] * draw.randrange(3) + ["NN"]
            return [(tag, "I-NP" if at else "B-NP") for at, tag in enumerate(tags)]

        lines = (
            [*phrase(), ("VB", "B-VP"), *(x for _ in range(draw.randrange(3)) for x in phrase())]
            for _ in range(count)
        )
        return [
            [(draw.choice(WORDS[tag]), tag, chunk) for tag, chunk in line] + [(".", ".", "O")]
            for line in lines
        ]

    return make


@pytest.fixture
def column_file(write):
    def make(sentences, name=None):
        text = "\n".join("".join(" ".join(x) + "\n" for x in each) for each in sentences)
        return write(text, name) if name else write(text)

    return make
