import random
from pathlib import Path

import pytest

TOPICS = {
    "fruit": ["apple", "pear", "plum", "fig", "ripe", "sweet", "juice"],
    "tools": ["saw", "drill", "hammer", "nail", "sharp", "steel", "grip"],
    "birds": ["wren", "crow", "owl", "nest", "wing", "beak", "song"],
    "boats": ["sail", "mast", "keel", "deck", "port", "tide", "knot"],
    "music": ["note", "chord", "song", "drum", "tune", "band", "sharp"],
}
FILLER = [f"word{number}" for number in range(200)]


@pytest.fixture
def messages():
    """Labelled lines of made-up text, with enough noise that no model is perfect."""

    def make(count, classes=2, seed=0):
        draw, labels = random.Random(seed), list(TOPICS)[:classes]
        lines = []
        for _ in range(count):
            label = draw.choice(labels)
            topic = TOPICS[label if draw.random() < 0.95 else draw.choice(labels)]
            words = draw.choices(topic, k=3) + draw.choices(FILLER, k=5)
            lines.append(f"{label}\t{' '.join(draw.sample(words, len(words)))}\n")
        return "".join(lines)

    return make


@pytest.fixture
def spam_spec(write, messages):
    """The example spec, with data beside it."""
    write(messages(400), "train.tsv")
    write(messages(100, seed=1), "test.tsv")
    example = Path(__file__).parents[2] / "docs" / "examples" / "spam.py"
    return write(example.read_text(), "spec.py")
