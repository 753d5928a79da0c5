import numpy as np
import pytest

from chares.native.arrays import Rows, offsets_of


@pytest.fixture
def random_rows():
    """Rows of every length from 0 to full, so that each loop's tail runs."""

    def make(seed, ones=False, shape=(150, 70)):
        random = np.random.default_rng(seed)
        present = random.random(shape) < np.linspace(0, 1, shape[0])[:, None]
        dense = (present * (1 if ones else random.normal(size=shape))).astype(np.float32)
        ids = np.nonzero(present)[1].astype(np.int32)
        return dense, Rows(offsets_of(present.sum(axis=1)), ids, None if ones else dense[present])

    return make
