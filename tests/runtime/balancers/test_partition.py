"""Tests `chares.partition` and the planning in groups, as pure functions."""

import dataclasses
import sys

import numpy as np
import pytest
from hypothesis import given, strategies as st

import chares
from chares.runtime.balancers import groups
from chares.runtime.balancers.groups import Group, groups_of
from chares.runtime.balancers.hierarchy import plan_partition, plan_refine
from chares.runtime.balancers.shares import EVERYONE, Share

SKEWS = {
    "even": lambda x, y: np.ones_like(x),
    "bump": lambda x, y: 1 + 7 * np.exp(-(np.hypot(x - 0.3, y - 0.3) ** 2) / 0.04),
    "disc": lambda x, y: np.where(np.hypot(x - 0.3, y - 0.3) < 0.25, 10.0, 1.0),
}


def stencil(ranks, side, skew="even", *, scattered=False, host_ranks=32):
    dice, count = np.random.default_rng(0), side * side
    places = np.arange(count)
    grid = places.reshape(side, side)
    ends = np.r_[grid[:, 1:].flat, grid[1:].flat], np.r_[grid[:, :-1].flat, grid[:-1].flat]
    return chares.Loads(
        work=SKEWS[skew](places % side / side, places // side / side)
        * dice.uniform(1, 1.02, count),
        ranks=dice.integers(0, ranks, count) if scattered else places * ranks // count,
        arrays=np.zeros_like(places),
        indices=places,
        speeds=np.ones(ranks),
        fixed=np.zeros(ranks),
        senders=np.concatenate(ends),
        receivers=np.concatenate(ends[::-1]),
        bytes=np.full(2 * len(ends[0]), 1000.0),
        hosts=np.arange(ranks) // host_ranks,
    )


def crossing(loads, places):
    """Returns the share of the bytes that pass between different places."""
    return loads.bytes[places[loads.senders] != places[loads.receivers]].sum() / loads.bytes.sum()


def longest(loads, ranks):
    return loads.seconds(ranks).max()


@st.composite
def any_loads(draw, most_ranks=9):
    """These include no work, no edges, loops, repeated edges, huge figures and too few chares."""
    speeds = draw(st.lists(st.sampled_from([1, 1, 0.5, 0.1]), min_size=1, max_size=most_ranks))
    scale = draw(st.sampled_from([1e-9, 0.01, 1e15]))
    seconds = st.sampled_from([0, 0, 1, 1, 2, 3, 7, 30, 1000]).map(lambda each: each * scale)
    rank = st.integers(0, len(speeds) - 1)
    count = draw(st.integers(0, 80))
    edge = st.tuples(*[st.integers(0, max(count - 1, 0))] * 2, st.sampled_from([0, 1, 64, 2**62]))
    edges = np.array(draw(st.lists(edge, max_size=3 * count)), np.int64).reshape(-1, 3)
    fixed = draw(st.sampled_from([seconds, st.just(0), st.sampled_from([0.0, 5.0])]))
    fields = [
        np.array([draw(seconds) for _ in range(count)], float),
        np.array([draw(rank) for _ in range(count)], np.int64),
        np.zeros(count, np.int64),
        np.arange(count),
        np.array(speeds, float),
        np.array([draw(fixed) for _ in speeds], float),
        *edges.T[:2],
        edges[:, 2].astype(float),
        np.array([draw(st.integers(0, 2)) for _ in speeds]),
    ]
    for field in fields:
        field.flags.writeable = False
    return chares.Loads(*fields)


@given(any_loads())
def test_a_partition_is_repeatable_silent_and_nearly_as_even_as_greedy(capfd, loads):
    ranks = chares.partition(loads)
    assert np.array_equal(chares.partition(loads), ranks)
    assert ranks.shape == loads.ranks.shape
    assert set(ranks) <= set(range(len(loads.speeds)))
    if loads.bytes[loads.senders != loads.receivers].any():
        assert longest(loads, ranks) <= 1.05 * longest(loads, chares.greedy(loads))
    else:
        assert np.array_equal(ranks, chares.refine(loads))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("skew", SKEWS)
def test_a_stencil_is_cut_into_patches_that_then_stay(skew):
    loads = stencil(16, 24, skew, scattered=True)
    ranks = chares.partition(loads)
    assert crossing(loads, ranks) < 0.18  # Square patches would cut 0.13.
    assert np.array_equal(chares.partition(dataclasses.replace(loads, ranks=ranks)), ranks)


def test_slow_and_busy_ranks_get_less():
    speeds, fixed = np.array([1, 0.5, 1, 1]), np.array([0, 0, 100.0, 1000])
    loads = dataclasses.replace(stencil(4, 20, scattered=True), speeds=speeds, fixed=fixed)
    ranks = chares.partition(loads)
    assert np.bincount(ranks, minlength=4) == pytest.approx([200, 100, 100, 0], abs=6)
    assert crossing(loads, ranks) < 0.08


def test_patches_that_talk_share_a_host_even_if_its_ranks_are_not_adjacent():
    loads = dataclasses.replace(stencil(16, 32, scattered=True), hosts=np.arange(16) % 4)
    assert crossing(loads, loads.hosts[chares.partition(loads)]) < 0.045  # Quarters cut 0.032.


@pytest.mark.parametrize("host_ranks", [1, 4, 16])
def test_fresh_parts_go_to_the_ranks_that_have_most_of_them(host_ranks):
    loads = stencil(16, 32, scattered=True, host_ranks=host_ranks)
    ranks = 15 - chares.partition(loads)
    strays = np.arange(0, len(ranks), 7)
    ranks[strays] = np.random.default_rng(0).permutation(ranks[strays])
    assert (
        0
        < np.sum(chares.partition(dataclasses.replace(loads, ranks=ranks)) != ranks)
        <= len(strays)
    )


def test_a_small_drift_is_repaired_with_few_moves():
    loads = stencil(16, 32)
    y, x = np.divmod(loads.indices, 32)
    ranks = y // 8 * 4 + x // 8
    loads = dataclasses.replace(loads, ranks=ranks, work=np.where(ranks == 5, 1.2, 1))
    repaired = chares.partition(loads)
    assert 0 < np.sum(repaired != ranks) <= 16
    assert crossing(loads, repaired) < 1.1 * crossing(loads, ranks)


def test_without_metis_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pymetis", None)
    with pytest.raises(ImportError, match="pip install pymetis"):
        chares.partition(stencil(2, 4))


def planned_in_groups(plan, loads):
    """Runs every leader's rounds in lockstep, and returns the new ranks."""
    of_rank = groups_of(loads.hosts)
    holders = of_rank[loads.ranks]
    names = np.random.default_rng(0).integers(0, 2**62, len(holders))
    leaders = []
    for number in range(of_rank.max() + 1):
        members, own = of_rank == number, np.flatnonzero(holders == number)
        edges = holders[loads.senders] == number
        receivers = loads.receivers[edges]
        share = Share(
            *(each[own] for each in (names, loads.work, loads.ranks, loads.ranks)),
            np.arange(len(own)),
            np.searchsorted(own, loads.senders[edges]),
            names[receivers],
            holders[receivers],
            loads.bytes[edges],
        )
        of_members = (each[members] for each in (loads.speeds, loads.fixed, loads.hosts))
        leaders.append(plan(Group(number, of_rank, *of_members), share))

    inboxes, results = [None] * len(leaders), []
    while not results:
        sent = []
        for leader, inbox in zip(leaders, inboxes, strict=True):
            try:
                sent.append(leader.send(inbox))
            except StopIteration as stop:
                results.append(stop.value)
        inboxes = [
            {
                at: each[to]
                for at, each in enumerate(sent)
                for to in (number, EVERYONE)
                if to in each
            }
            for number in range(len(leaders))
        ]
    assert len(results) == len(leaders)
    ranks = np.empty_like(loads.ranks)
    for number, result in enumerate(results):
        ranks[holders == number] = result.ranks
    for number, result in enumerate(results):
        assert result.seconds == pytest.approx(loads.seconds(ranks)[of_rank == number])
    local_bytes = loads.bytes[ranks[loads.senders] == ranks[loads.receivers]].sum()
    assert sum(result.local_bytes for result in results) == pytest.approx(local_bytes)
    return ranks


@pytest.mark.parametrize("plan", [plan_partition, plan_refine])
@given(any_loads(most_ranks=16))
def test_groups_agree_on_a_plan_for_any_loads(capfd, monkeypatch, plan, loads):
    monkeypatch.setattr(groups, "_GROUP_RANKS", 2)
    ranks = planned_in_groups(plan, loads)
    assert np.array_equal(planned_in_groups(plan, loads), ranks)
    allowed = 1 if plan is plan_refine else 1.1
    assert longest(loads, ranks) <= allowed * longest(loads, loads.ranks)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(("skew", "scattered"), [("even", True), ("bump", False), ("disc", True)])
def test_groups_partition_nearly_as_well_as_one_rank_and_then_only_repair(skew, scattered):
    loads = stencil(256, 64, skew, scattered=scattered)
    ranks = planned_in_groups(plan_partition, loads)
    assert longest(loads, ranks) <= 1.06 * longest(loads, chares.greedy(loads))
    assert crossing(loads, ranks) <= 1.2 * crossing(loads, chares.partition(loads))
    again = planned_in_groups(plan_partition, dataclasses.replace(loads, ranks=ranks))
    assert np.array_equal(again, ranks) or longest(loads, again) < longest(loads, ranks)
    assert np.mean(again != ranks) < 0.05


@pytest.mark.parametrize("side", [23, 32, 64])
@pytest.mark.parametrize("scattered", [False, True])
@pytest.mark.parametrize("skew", SKEWS)
def test_groups_refine_nearly_as_well_as_one_rank(skew, scattered, side):
    loads = stencil(256, side, skew, scattered=scattered)
    ranks, central = planned_in_groups(plan_refine, loads), chares.refine(loads)
    assert longest(loads, ranks) <= 1.04 * longest(loads, central)
    assert np.mean(ranks != loads.ranks) <= np.mean(central != loads.ranks) + 0.06


@given(st.integers(65, 5000), st.integers(1, 200))
def test_groups_are_of_like_size_and_keep_small_hosts_whole(ranks, host_ranks):
    hosts = np.random.default_rng(0).permutation(np.arange(ranks) // host_ranks)
    of_rank, usual = groups_of(hosts), max(32, ranks**0.5)
    assert usual / 3 <= np.bincount(of_rank).min() <= np.bincount(of_rank).max() <= 1.75 * usual
    if host_ranks <= 16:
        assert len(set(zip(hosts, of_rank, strict=True))) == hosts.max() + 1
