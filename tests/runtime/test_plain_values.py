"""Values that bypass the codec arrive as they would through it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra import numpy as arrays

import chares
from chares.runtime import plain_values
from chares.runtime.codec import decode, encode

DTYPES = (
    arrays.boolean_dtypes()
    | arrays.integer_dtypes()
    | arrays.floating_dtypes()
    | arrays.complex_number_dtypes()
    | arrays.datetime64_dtypes()
)
SHAPES = arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4)


def facts(array):
    strides = array.strides if array.size > 1 and 1 not in array.shape else None
    return array.dtype, array.shape, strides, array.tobytes(), array.flags.writeable


@given(arrays.arrays(DTYPES, SHAPES))
def test_an_array_is_what_the_codec_gives(array):
    for view in array, array.T, *([array[::2], array[::-1]] if array.ndim else []):
        staying, leaving = (plain_values.plain_copies((view,), each) for each in (False, True))
        assert (staying is None) == (leaving is None)
        if staying is not None:
            forwarded = plain_values.pack_array(staying[0])
            arrived = [plain_values.unpack_array(each.data) for each in (leaving[0], forwarded)]
            for each in staying[0], *arrived:
                assert facts(each) == facts(decode(encode(view)))
                assert each.flags.aligned
                assert not np.shares_memory(each, array)


@pytest.mark.parametrize(
    "value", [[1], (1, [2]), ((1, np.ones(2)),), np.ones(1000), np.ones((2, 2), order="F")]
)
def test_any_other_value_is_left_to_the_codec(value):
    assert plain_values.plain_copies((0, value), True) is None


class Keeper(chares.Chare):
    def keep(self, key, array):
        self.key, self.array, self.row = key, array, array[1]

    def change(self):
        self.row += 1
        return self.array.tolist()


def test_a_small_array_that_has_arrived_can_be_moved_and_saved_with_its_views(simulate):
    class Main(chares.Chare):
        async def main(self):
            keeper = chares.create_on(1, Keeper)
            keeper.keep.send((1, "a"), np.zeros((2, 2)))
            await chares.migrate(keeper, 2)
            await chares.checkpoint()
            return await keeper.change()

    assert simulate(Main) == [[0, 0], [1, 1]]
