"""Balances stencils by their measured traffic, through the whole runtime in the simulator."""

import math
from collections import Counter

import numpy as np
import pytest

import chares
from chares.runtime.balancers import groups, hierarchy
from chares.runtime.balancers.leader import Leader
from chares.runtime.job.coordinator import ActorProgram
from chares.runtime.job.simulation import simulate as simulate_on
from chares.runtime.services import load_balancing
from chares.runtime.transport.modelled import ModelledNetwork
from chares.runtime.transport.network_model import NetworkModel


def seconds_of(x, y, side, skew):
    return 0.1 * (1 + skew * math.exp(-(math.hypot(x / side - 0.3, y / side - 0.3) ** 2) / 0.04))


def neighbours(x, y, side):
    near = (x - 1, y), (x + 1, y), (x, y - 1), (x, y + 1)
    return [each for each in near if min(each) >= 0 and max(each) < side]


class Tile(chares.Chare):
    heard = 0

    def step(self, tiles, side, size):
        for place in neighbours(*self.index, side):
            tiles[place].hear.send(bytes(size))

    def hear(self, edge):
        self.heard += 1

    def declare(self, side, skew, scale):
        chares.set_load(self, scale * seconds_of(*self.index, side, skew))

    def where(self):
        return self.index, (chares.rank(), self.heard)


class Strewn(Tile, placement=lambda index, shape, ranks: sum(index) % ranks):
    pass


class Stencil(chares.Chare):
    """Takes a step before each balance. Returns the moves, the longest time and the cut."""

    def __init__(self, side, balancers, options):
        self.side, self.balancers = side, balancers
        usual = {"skew": 7, "size": 100, "scale": 1, "force": False, "kind": "blocks"}
        self.options = usual | options

    async def main(self):
        side, options, moved = self.side, self.options, []
        if options["kind"] == "sparse":
            tiles = chares.create_array(Tile, None)
            for place in np.ndindex(side, side):
                chares.insert(tiles, place)
        else:
            tiles = chares.create_array(
                Strewn if options["kind"] == "strewn" else Tile, (side, side)
            )
        for name in self.balancers:
            await tiles.step.reduce(chares.ANY, tiles, side, options["size"])
            await chares.quiescence()
            await tiles.declare.reduce(chares.ANY, side, options["skew"], options["scale"])
            moved.append(await chares.balance(BALANCERS[name], force=options["force"]))
        places = list(np.ndindex(side, side))
        found = dict(await chares.gather(*(tiles[place].where() for place in places)))
        pairs = [(place, other) for place in places for other in neighbours(*place, side)]
        assert sum(heard for _, heard in found.values()) == len(pairs) * len(self.balancers)
        seconds = [seconds_of(*place, side, options["skew"]) for place in places]
        longest = np.bincount([found[place][0] for place in places], seconds).max()
        return moved, longest, np.mean([found[a][0] != found[b][0] for a, b in pairs])


seen = []


def spy(loads):
    seen.append(loads)
    return loads.ranks


BALANCERS = {each.__name__: each for each in (chares.greedy, chares.partition, chares.refine, spy)}


@pytest.fixture
def stencil(simulate):
    def run(ranks, side, *balancers, seed=0, **options):
        return simulate(Stencil, side, balancers, options, ranks=ranks, seed=seed)

    return run


@pytest.fixture
def small_groups(monkeypatch):
    """Makes a job of a few ranks plan as a large one does."""
    monkeypatch.setattr(load_balancing, "MOST_CENTRAL_RANKS", 1)
    monkeypatch.setattr(groups, "_GROUP_RANKS", 3)
    monkeypatch.setattr(hierarchy, "_CLUSTERS", 1)


def test_on_64_ranks_it_is_within_5_percent_of_greedy_with_a_third_of_the_bytes(stencil):
    _, greedy_seconds, greedy_cut = stencil(64, 32, "greedy")
    _, seconds, cut = stencil(64, 32, "partition")
    assert seconds <= 1.05 * greedy_seconds
    assert cut <= greedy_cut / 3


@pytest.mark.parametrize("in_groups", [False, True])
def test_even_loads_are_moved_once_for_heavy_traffic_and_never_for_light(
    stencil, request, in_groups
):
    if in_groups:
        request.getfixturevalue("small_groups")
    options = {"skew": 0, "scale": 0.01, "kind": "strewn"}
    assert stencil(6, 12, *["partition"] * 3, size=1000, **options)[0] == [0, 0, 0]
    assert stencil(6, 12, "refine", size=200_000, **options)[0] == [0]
    moved, longest, cut = stencil(6, 12, *["partition"] * 3, size=200_000, **options)
    assert moved[0] > 0
    assert moved[1:] == [0, 0]
    assert cut < 0.2
    assert longest <= 1.05 * 2.4


def test_after_a_plan_that_can_save_nothing_the_next_balances_make_none(stencil, monkeypatch):
    plans, plan = [], load_balancing.LoadBalancingService.plan
    monkeypatch.setattr(
        load_balancing.LoadBalancingService, "plan", lambda *args: plans.append(1) or plan(*args)
    )
    moved, _, _ = stencil(2, 4, *["partition"] * 4, skew=0, scale=0.01, size=4_000_000)
    assert (moved, len(plans)) == ([0] * 4, 1)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["blocks", "sparse"])
@pytest.mark.parametrize("balancer", ["partition", "refine"])
def test_groups_balance_in_any_order_of_messages(stencil, small_groups, balancer, kind, seed):
    _, best, greedy_cut = stencil(13, 16, "greedy", kind=kind)
    moved, longest, cut = stencil(13, 16, balancer, balancer, kind=kind, seed=seed)
    assert moved[0] > 0 == moved[1]
    assert longest <= 1.06 * best
    assert balancer == "refine" or cut < greedy_cut / 3


def test_a_users_balancer_gets_the_whole_job_even_where_groups_plan(stencil, small_groups):
    stencil(9, 6, "spy", force=True, size=1000)
    loads = seen.pop()
    pairs = {(6 * x + y, 6 * a + b) for x, y in np.ndindex(6, 6) for a, b in neighbours(x, y, 6)}
    assert sorted(zip(loads.senders, loads.receivers, strict=True)) == sorted(pairs)
    assert all(1000 < size < 1200 for size in loads.bytes)
    assert loads.hosts.tolist() == [0, 0, 0, 0, 1, 1, 1, 1, 2]


def test_a_leader_that_fails_fails_the_balance_and_the_job_goes_on(
    simulate, small_groups, monkeypatch
):
    take_round = Leader.take_round

    def fail_once(self, announced):
        if (self.number, self.rounds_taken) == (1, 3):
            monkeypatch.setattr(Leader, "take_round", take_round)
            raise MemoryError
        return take_round(self, announced)

    class Main(chares.Chare):
        async def main(self):
            tiles = chares.create_array(Tile, (8, 8))
            await tiles.declare(8, 7, 1)
            with pytest.raises(MemoryError):
                await chares.balance()
            return await chares.balance()

    monkeypatch.setattr(Leader, "take_round", fail_once)
    assert simulate(Main, ranks=9) > 0


def size_of(value):
    if isinstance(value, dict | tuple | list):
        return sum(map(size_of, value.items() if isinstance(value, dict) else value))
    return value.nbytes if isinstance(value, np.ndarray) else 8


@pytest.mark.parametrize("growth", [4, pytest.param(9, marks=pytest.mark.slow)])
@pytest.mark.parametrize("balancer", ["partition", "refine"])
def test_no_leaders_input_grows_as_the_job_does(run_directory, monkeypatch, balancer, growth):
    """It counts all that a leader is given, with 8 chares a rank, from 128 ranks up to 1,152."""
    given = Counter()

    def counting(method):
        def count(*args):
            given[chares.rank()] += size_of(args[-2:] if method is initialise else args[-1])
            return method(*args)

        return count

    initialise = Leader.__init__
    for name in ("__init__", "receive", "take_round"):
        monkeypatch.setattr(Leader, name, counting(getattr(Leader, name)))
    monkeypatch.setattr(load_balancing, "combined", None)  # This gathers the whole job.
    largest = []
    for ranks, side in [(128, 32), (128 * growth, 32 * math.isqrt(growth))]:
        given.clear()
        program = ActorProgram(Stencil, (side, [balancer], {"skew": 2}), run_directory, "test")
        moved, _, _ = simulate_on(program, ModelledNetwork(ranks, NetworkModel()))
        assert moved[0] > 0
        largest.append(max(given.values()))
    assert largest[1] < math.sqrt(growth) * largest[0]
