import random

import pytest


@pytest.fixture
def examples():
    """Makes examples with a `label`, a set of `tags` and a `size`, which their `words` reveal."""

    def make(count, seed=0, noise=0.0):
        draw, made = random.Random(seed), []
        for _ in range(count):
            label, tags = draw.choice("abc"), sorted(draw.sample("xyz", draw.randrange(3)))
            words = [f"{each}{draw.randrange(2)}" for each in [label, *tags]]
            words += [f"filler{number}" for number in draw.sample(range(30), 2)]
            size = len(tags) / 2 - (label == "a")
            label = draw.choice("abc") if draw.random() < noise else label
            made.append({"words": words, "label": label, "tags": tags, "size": size})
        return made

    return make
