"""Tests for faults that Charm++ has had, by their numbers in charmplusplus/charm."""

import numpy as np
import pytest

import chares

pytestmark = pytest.mark.parametrize("seed", range(6))


class Counter(chares.Chare):
    count = 0

    def add(self):
        self.count += 1
        return self.count

    def add_and_leave(self):
        chares.migrate(self.proxy, (chares.rank() + 1) % chares.rank_count())
        return self.add()

    async def last_is_late(self):
        if self.index == 6:
            await chares.sleep(5)
        return 10**self.index

    def pass_on(self, hops):
        self.add()
        if hops:
            for _ in range(3):  # The first leaves at once, and the rest wait in a batch.
                chares.array_of(self.proxy)[(self.index + 1) % 7].pass_on.send(hops - 1)

    def where(self):
        return chares.rank()


def rotate(loads):
    return (loads.ranks + 1) % len(loads.speeds)


@pytest.fixture
def with_counters(simulate, seed):
    def run(body, ranks=4):
        class Main(chares.Chare):
            def __init__(self):
                self.counters = chares.create_array(Counter, 7)

            async def main(self):
                return await body(self.counters)

        return simulate(Main, ranks=ranks, seed=seed)

    return run


def test_3605_methods_run_once_under_balancing(with_counters):
    async def body(counters):
        balances = []
        for step in range(14):
            counters.add.send()
            counters[step % 7].add.send()
            balances.append(chares.balance(rotate, force=True))
            await chares.sleep(step % 3 / 100)
        return sum(await chares.gather(*balances)), await counters.add()

    assert with_counters(body) == (14 * 7, [17] * 7)


def test_3939_a_reduction_outlives_the_moves_of_those_that_gave_to_it(with_counters):
    async def body(counters):
        sums = [await counters.add_and_leave.reduce(chares.SUM) for _ in range(3)]
        await chares.quiescence()
        late = counters.last_is_late.reduce(chares.SUM)
        await chares.drain(counters)
        return sums, await chares.balance(rotate, force=True), await late

    assert with_counters(body) == ([7, 14, 21], 6, 1111111)


def test_665_a_slice_reduces_while_its_elements_move(with_counters):
    async def body(counters):
        part = counters[1::2]
        sums = [await part.add_and_leave.reduce(chares.SUM) for _ in range(4)]
        return sums, await counters.add()

    assert with_counters(body) == ([3, 6, 9, 12], [1, 5, 1, 5, 1, 5, 1])


def test_1658_calls_in_a_batch_put_off_quiescence(with_counters):
    async def body(counters):
        counters[0].pass_on.send(4)
        await chares.quiescence()
        return await counters.add()

    assert with_counters(body, ranks=7) == [2, 4, 10, 28, 82, 1, 1]


def test_983_a_restart_on_fewer_ranks_finds_chares_that_had_moved_beyond_them(with_counters):
    async def before(counters):
        await counters.add()
        await chares.balance(lambda loads: np.full(7, 5), force=True)
        assert await counters.where() == [5] * 7
        await chares.checkpoint()
        raise ConnectionError

    async def after(counters):
        return await counters.add(), await counters.where()

    with pytest.raises(ConnectionError):
        with_counters(before, ranks=6)
    assert with_counters(after, ranks=2) == ([2] * 7, [0, 0, 0, 0, 1, 1, 1])
