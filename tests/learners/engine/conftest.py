import random

import numpy as np
import pytest

from chares.learners import read


@pytest.fixture
def noise():
    """Images and labels that have nothing to do with each other."""

    def make(count, seed):
        draw = np.random.default_rng(seed)
        pixels = draw.integers(256, size=(count, 12, 12), dtype=np.uint8)
        return read.images(pixels, draw.integers(2, size=count).tolist())

    return make


@pytest.fixture
def babble():
    """Lines of random words, each of which a model can only know by heart."""

    def make(count, seed):
        draw = random.Random(seed)
        return [" ".join(f"w{draw.randrange(40)}" for _ in range(8)) for _ in range(count)]

    return make
