import numpy as np
import pytest

from chares.learners import read


@pytest.fixture
def bars():
    """Noisy images of 8 × 8, each with one bar at a random place. The label is its direction."""

    def make(count=256, seed=0):
        random = np.random.default_rng(seed)
        labels, (y, x) = random.integers(3, size=count), np.indices((8, 8))
        lines = np.stack([y, x, (y + x) % 8])[labels] == random.integers(8, size=(count, 1, 1))
        pixels = 200 * lines + random.integers(50, size=lines.shape)
        return pixels.astype(np.uint8), [["flat", "upright", "slanted"][at] for at in labels]

    return make


@pytest.fixture
def images(bars):
    return lambda count=256, seed=0, **options: read.images(*bars(count, seed), **options)
