import functools

import pytest

from . import matrices


@pytest.fixture
def fit(simulate, tmp_path, no_syncing):
    return functools.partial(matrices.fit, simulate, tmp_path)
