"""The built-in reducers lose no fact, in whatever order their values come."""

import functools
import math

import numpy as np
import pytest
from hypothesis import given, strategies as st

import chares

NAN = float("nan")


class Holder(chares.Endpoint):
    def give(self, values):
        return values[self.index]

    async def share(self, name, values):
        return await chares.allreduce(self, getattr(chares, name), values[self.index])


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("SUM", [np.True_, np.True_, np.False_, True, np.True_], "4"),
        ("SUM", [np.array([True, False])] * 5, "[5 0]"),
        ("SUM", [{"n": (np.True_, 1)}] * 3, "{'n': (np.int64(3), 3)}"),
        ("SUM", [np.array([200, 1], np.uint8)] * 3, "[600   3]"),
        ("SUM", [np.int32(2**30)] * 4, str(2**32)),
        ("PRODUCT", [np.int8(100)] * 3, "1000000"),
        ("PRODUCT", [np.array([True, False]), np.array([True, True])], "[ True False]"),
        *(("MAX", [NAN if at == x else 1.0 for at in range(4)], "nan") for x in range(4)),
        *(("MIN", [np.float32(NAN if at == x else 1) for at in range(3)], "nan") for x in range(3)),
        ("MIN", [(0.5, 0), (NAN, 1), (0.1, 2), (NAN, 3)], "(nan, 1)"),
        ("MAX", [np.array([1, NAN]), np.array([NAN, 2]), np.array([3.0, 3])], "[nan nan]"),
    ],
)
def test_every_kind_of_reduction_keeps_the_facts(run, name, values, expected):
    async def body():
        holders, reducer = chares.create_array(Holder, len(values)), getattr(chares, name)
        reduced = holders.give.reduce(reducer, values), holders[:].give.reduce(reducer, values)
        return [*await chares.gather(*reduced), *await holders.share(name, values)]

    assert set(map(str, run(body))) == {expected}


def test_a_sum_that_fits_keeps_its_dtype():
    assert chares.SUM(np.array([1, 2], np.int16), np.array([3, 4], np.int16)).dtype == np.int16


@given(st.lists(st.tuples(st.floats(), st.integers(0, 3), st.text(max_size=1)), min_size=1))
def test_min_and_max_choose_as_python_does_unless_there_is_a_nan(rows):
    for reducer, builtin in [(chares.MIN, min), (chares.MAX, max)]:
        expected = next((row for row in rows if math.isnan(row[0])), None) or builtin(rows)
        assert repr(functools.reduce(reducer, rows)[0]) == repr(expected[0])
        assert math.isnan(expected[0]) or functools.reduce(reducer, rows) == expected
