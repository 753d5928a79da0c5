import random

import pytest


@pytest.fixture
def topics():
    """Made-up text in which each line keeps to one of four topics, of 15 words each."""

    def make(lines=1500, letters="abcd", seed=0):
        draw = random.Random(seed)
        chosen = (draw.choice(letters) for _ in range(lines))
        return "".join(
            " ".join(f"{letter}{int(15 * draw.random() ** 2)}" for _ in range(12)) + "\n"
            for letter in chosen
        )

    return make


@pytest.fixture
def purity():
    """The share of each word's five nearest that are of its own topic."""

    def measure(vectors):
        near = [(word, other) for word in vectors for other, _ in vectors.nearest(word, 5)]
        return sum(word[0] == other[0] for word, other in near) / len(near)

    return measure
