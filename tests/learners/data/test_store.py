"""The files of arrays that ranks map."""

import numpy as np
import psutil
import pytest

from chares.learners.data.store import map_arrays, release_pages, write_arrays


@pytest.mark.parametrize("size", [10, 1 << 20], ids=["read", "mapped"])
def test_released_pages_leave_the_process_and_the_array_stays_valid(tmp_path, size):
    def resident():
        maps = psutil.Process().memory_maps()
        return sum(each.rss for each in maps if each.path == str(tmp_path / "arrays"))

    write_arrays(tmp_path / "arrays", {"ids": np.arange(size)})
    ids = map_arrays(tmp_path / "arrays")[0]["ids"]
    assert ids.sum() == size * (size - 1) // 2
    assert (resident() >= ids.nbytes) == (size > 10)
    release_pages(ids)
    assert resident() == 0
    assert np.array_equal(ids, np.arange(size))
