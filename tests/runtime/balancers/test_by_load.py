import numpy as np
import pytest
from hypothesis import given, strategies as st

import chares


@st.composite
def loads(draw):
    speeds = np.array(draw(st.lists(st.sampled_from([1, 1, 0.5, 0.1]), min_size=1, max_size=6)))
    seconds = st.integers(0, 1000).map(lambda count: count / 100)
    chares_ = draw(st.lists(st.tuples(seconds, st.integers(0, len(speeds) - 1)), max_size=60))
    work = np.array([work for work, _ in chares_], float)
    ranks = np.array([rank for _, rank in chares_], np.int64)
    fixed = np.array([draw(seconds) for _ in speeds])
    return chares.Loads(work, ranks, np.zeros_like(ranks), np.arange(len(ranks)), speeds, fixed)


@pytest.mark.parametrize("balancer", [chares.greedy, chares.refine])
@given(loads())
def test_a_balancer_is_pure_and_within_one_chare_of_the_ideal(balancer, loads):
    before = loads.ranks.copy()
    ranks = balancer(loads)
    assert np.array_equal(balancer(loads), ranks)
    assert np.array_equal(loads.ranks, before)
    assert np.array_equal(ranks[loads.work == 0], before[loads.work == 0])
    ideal = (loads.work.sum() + loads.fixed.sum()) / loads.speeds.sum()
    bound = max(ideal * 1.01, (loads.fixed / loads.speeds).max())
    assert loads.seconds(ranks).max() <= bound + loads.work.max(initial=0) / loads.speeds.min()


@given(loads())
def test_refining_never_makes_things_worse(loads):
    assert loads.seconds(chares.refine(loads)).max() <= loads.seconds(loads.ranks).max() + 1e-9
