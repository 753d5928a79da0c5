import numpy as np
import pytest

from chares.native import linear
from chares.native.arrays import Rows


@pytest.mark.parametrize("dtype", [np.int64, np.uint8, np.float32, np.float16, ">i4"])
def test_an_array_of_another_type_never_reaches_a_kernel(dtype):
    wrong = np.zeros(16, dtype)
    with pytest.raises(TypeError):
        linear.shuffle(wrong, 0, 0, 0)
    with pytest.raises(TypeError):
        linear.squared_norms(Rows(np.array([0, 16]), wrong, None))
