from collections import Counter

import pytest

import chares
from chares.runtime import scheduler
from chares.runtime.job import simulation
from chares.runtime.job.coordinator import ActorProgram
from chares.runtime.transport.modelled import ModelledNetwork
from chares.runtime.transport.network_model import NetworkModel


class Spot(chares.Chare):
    def __init__(self):
        self.log, self.count = [], 0

    def __migrated__(self):
        self.log.append(f"moved to {chares.rank()}")

    def __merge_state__(self, index, state):
        self.count += state["count"]

    def where(self):
        return chares.rank()

    def note(self, word):
        self.log.append(word)
        return self.log

    def add(self, amount):
        self.count += amount
        return self.count

    def stay(self, pinned=True):
        chares.pin(self, pinned)

    def add_directly(self, group):
        chares.local(group).count += 1

    async def wait_for_count(self, count):
        await chares.until(lambda: self.count >= count)

    def host_index(self):
        return chares.host_index()

    def work(self, seconds):
        scheduler.current().aggregator.transport.now += seconds


class Ruled(Spot, placement=lambda index, shape, ranks: 0):
    pass


class CrashError(Exception):
    pass


def test_a_chare_is_created_on_the_chosen_rank(run_on):
    async def body():
        with pytest.raises(ValueError, match="the job has 0 to 4"):
            chares.create_on(5, Spot)
        with pytest.raises(TypeError, match="takes a rank and then a class"):
            chares.create_on(Spot, 1)
        with pytest.raises(TypeError, match="has a placement rule"):
            chares.create_on(1, Ruled)
        return await chares.section(chares.create_on(x, Spot) for x in (3, 3, 0, 4, 1)).where()

    assert run_on(5, body) == [3, 3, 0, 4, 1]


class Sower(chares.Chare):
    async def main(self):
        in_turn = await chares.section(chares.create(Spot) for _ in range(8)).where()
        chares.create_group(Spot)[2].work.send(5.0)
        seeds = []
        for _ in range(40):
            seeds.append(chares.create(Spot))
            await chares.sleep(0.03)
        return in_turn, await chares.section(seeds).where()


def test_single_chares_go_round_the_ranks_but_avoid_a_busy_one(run_directory):
    program = ActorProgram(Sower, (), run_directory)
    in_turn, later = simulation.simulate(program, ModelledNetwork(4, NetworkModel(speed=1000)))
    assert Counter(in_turn) == dict.fromkeys(range(4), 2)
    assert Counter(later)[2] <= 2
    assert min(Counter(later)[rank] for rank in (0, 1, 3)) >= 12


def test_the_hook_runs_on_the_new_rank_before_any_call(run_on):
    async def body():
        spot = chares.create_on(0, Spot)
        await chares.migrate(spot, 2)
        return await spot.note.options(priority=-1e300)("call")

    assert run_on(3, body) == ["moved to 2", "call"]


class Pinning(chares.Chare):
    def __init__(self):
        self.spots, self.has_saved = chares.create_array(Spot, 4), False

    async def main(self):
        if not self.has_saved:
            await self.spots[2:].stay()
            self.has_saved = True
            await chares.checkpoint()
            raise CrashError
        with pytest.raises(ValueError, match=r"Spot\[3\], as it is pinned to rank 1"):
            await chares.migrate(self.spots[3], 0)
        await self.spots[2].stay(False)
        await chares.balance(lambda loads: 1 - loads.ranks, force=True)
        return await self.spots.where()


def test_a_pin_stops_moves_and_survives_a_restart(simulate):
    with pytest.raises(CrashError):
        simulate(Pinning, ranks=3)
    assert simulate(Pinning, ranks=2) == [1, 1, 0, 1]


def test_a_groups_local_element_is_the_object_itself(run_on):
    async def body():
        group = chares.create_group(Spot)
        with pytest.raises(RuntimeError, match=r"await chares\.drain"):
            chares.local(group)
        waiting = group.wait_for_count(2)
        await chares.drain(group)
        await chares.create_array(Spot, 6).add_directly(group)
        await waiting
        with pytest.raises(TypeError, match="a whole group"):
            chares.local(group[0])
        assert isinstance(chares.local(group), Spot)
        return await group.add(0)

    assert run_on(3, body) == [2, 2, 2]


def test_a_host_group_has_an_element_on_each_hosts_first_rank(run_on):
    async def body():
        hosts, ranks = chares.create_host_group(Spot), chares.create_group(Spot)
        assert (len(hosts), await hosts.where()) == (3, [0, 4, 8])
        assert await hosts.where.reduce(chares.SUM) == 12
        assert await ranks.host_index() == [rank // 4 for rank in range(10)]
        with pytest.raises(LookupError, match="has no element on rank 5"):
            await ranks[5].add_directly(hosts)
        await ranks[4].add_directly(hosts)
        return await hosts.add(0)

    assert run_on(10, body) == [0, 1, 0]


class Counting(chares.Chare):
    def __init__(self):
        self.hosts, self.has_saved = chares.create_host_group(Spot), False

    async def main(self):
        if self.has_saved:
            return await self.hosts.add(0)
        await chares.gather(*(each.add(10**at) for at, each in enumerate(self.hosts)))
        self.has_saved = True
        await chares.checkpoint()
        raise CrashError


@pytest.mark.parametrize(("ranks", "counts"), [(12, [1, 10, 100]), (5, [101, 10]), (1, [111])])
def test_a_host_groups_states_follow_the_count_of_hosts(simulate, ranks, counts):
    with pytest.raises(CrashError):
        simulate(Counting, ranks=9)
    assert simulate(Counting, ranks=ranks) == counts
