import collections
import dataclasses
import sys
from typing import NamedTuple

import msgpack
import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra import numpy as npst

from chares.runtime.codec import Payload, UnsendableError, decode, encode


@dataclasses.dataclass(frozen=True, slots=True)
class Point:
    x: object
    y: object = 0


class Pair(NamedTuple):
    left: object
    right: object


atoms = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-(2**80), 2**80),
    st.floats(allow_nan=False),
    st.text(st.characters()),
    st.binary(),
)
hashables = st.recursive(
    atoms, lambda each: st.tuples(each, each) | st.frozensets(each, max_size=1)
)
values = st.recursive(
    hashables,
    lambda each: st.one_of(
        st.lists(each),
        st.dictionaries(hashables, each),
        st.sets(hashables, max_size=1),
        st.builds(Point, each, each),
        st.builds(Pair, each, each),
    ),
    max_leaves=12,
)


@given(values)
def test_values_come_back_equal_and_of_the_same_types(value):
    assert repr(decode(encode(value))) == repr(value)


@given(
    npst.arrays(
        npst.scalar_dtypes() | npst.array_dtypes() | npst.unicode_string_dtypes(),
        npst.array_shapes(min_dims=0, min_side=0, max_side=12),
    ),
    st.sampled_from([lambda a: a, np.transpose, lambda a: np.atleast_1d(a)[::-2]]),
)
def test_arrays_come_back_equal_and_writable(array, view):
    array = view(array)
    copy = decode(encode(array))
    assert (copy.dtype, copy.shape) == (array.dtype, array.shape)
    assert repr(copy.tolist()) == repr(array.tolist())
    assert copy.flags.writeable


@pytest.mark.parametrize("scalar", [np.float64(1.5), np.float32(2), np.int8(3), np.True_, 1 + 2j])
def test_scalars_keep_their_type(scalar):
    assert repr(decode(encode(scalar))) == repr(scalar)


def test_a_large_array_travels_beside_the_envelope_as_a_copy():
    array = np.asfortranarray(np.ones((100, 100)))
    payload = encode({"weights": array})
    array += 1
    assert len(payload.data) < 100
    copy = decode(payload)["weights"]
    assert (copy == 1).all()
    assert copy.flags.f_contiguous


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"a": [1, Point(2, object())]}, r"\['a'\]\[1\]\.y has the type object"),
        (np.array([None, iter("")]), r"\[1\] has the type str_"),
        (collections.Counter({"a": object()}), r"\['a'\] has the type object"),
    ],
)
def test_other_values_are_refused_with_the_way_to_them(value, message):
    with pytest.raises(UnsendableError, match=message):
        encode(value)


def test_a_value_that_contains_itself_is_refused():
    loop = []
    loop.append((loop,))
    with pytest.raises(UnsendableError, match="contains itself"):
        encode(loop)


@pytest.mark.parametrize("name", ["this:Thing", "os:system", "collections:Counter"])
def test_a_message_can_neither_import_nor_call(name):
    forged = msgpack.packb({msgpack.ExtType(5, b""): [name, {}]})
    with pytest.raises((LookupError, TypeError), match=name):
        decode(Payload(forged, []))
    assert "this" not in sys.modules
