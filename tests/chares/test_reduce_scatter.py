"""An allreduce of large arrays is split among the members, and still acts as any other does."""

import random

import numpy as np
import pytest

import chares
from chares import reduce_scatter
from chares.runtime import scheduler
from chares.runtime.allreduce_state import allreduce_state_of

REDUCERS = [chares.SUM, chares.PRODUCT, chares.MIN, chares.MAX]


@pytest.fixture(autouse=True)
def small_segments(monkeypatch):
    monkeypatch.setattr(reduce_scatter, "LEAST_BYTES", 8192)
    monkeypatch.setattr(reduce_scatter, "_SEGMENT_BYTES", 4096)


def numbers(index, shape=(20_001,), dtype="f8", order="C"):
    values = np.random.default_rng(index).normal(1, 3, shape)
    return np.asarray(values.astype(dtype), order=order)


class Member(chares.Endpoint):
    def own(self, *layout):
        return numbers(self.index, *layout)

    async def combine(self, reducer, *layout):
        value = self.own(*layout)
        calls = [chares.allreduce(self, reducer, value) for _ in range(2)]
        first, second = await chares.gather(*calls)
        kept = first.copy("K")
        first[...] = 0  # No other member may see this.
        assert np.array_equal(value, self.own(*layout))
        assert not allreduce_state_of(self).messages
        return kept, second

    async def add(self, values, errors="ignore"):
        if values[self.index] is None:
            raise ValueError("no value")
        try:
            with np.errstate(over=errors):
                return await chares.allreduce(self, chares.SUM, values[self.index])
        except (ValueError, FloatingPointError) as error:
            return type(error).__name__

    async def count_bytes(self):
        transport, sent = scheduler.current().aggregator.transport, []
        send = transport.send
        transport.send = lambda rank, frame: (sent.extend(map(len, frame[1])), send(rank, frame))
        await chares.allreduce(self, chares.SUM, np.ones(1 << 14))
        return sum(sent)


@pytest.mark.parametrize("seed", range(40))
def test_every_member_gets_the_bits_of_a_reduction(run_on, seed):
    dice = random.Random(seed)
    size, reducer = dice.choice([1, 2, 3, 4, 5, 7, 8, 13]), dice.choice(REDUCERS)
    shape = dice.choice([(4096,), (20_001,), (101, 77)])
    layout = shape, dice.choice(["f8", "f4", "i8", "i4", "c16"]), dice.choice("CF")
    gone = dice.sample(range(size), dice.randrange(size) // 2)

    async def body():
        members = chares.create_array(Member, size)
        for index in gone:
            chares.destroy(members[index])
        return await members.own.reduce(reducer, *layout), await members.combine(reducer, *layout)

    expected, results = run_on(dice.choice([1, 2, 5]), body, seed)
    found = [each for pair in filter(None, results) for each in pair]
    assert len(found) == 2 * (size - len(gone))
    for each in found:
        assert (each.dtype, each.strides) == (expected.dtype, expected.strides)
        assert each.tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    "other", [0, numbers(9, dtype="f4"), numbers(9, (1,)), numbers(9, (2, 20_001))]
)
@pytest.mark.parametrize("position", range(3))
def test_values_of_different_kinds_are_still_combined(run, position, other):
    values = [numbers(1), numbers(2)]
    values.insert(position, other)

    async def body():
        return await chares.create_array(Member, 3).add(values)

    for each in run(body):
        assert np.array_equal(each, values[0] + values[1] + values[2])


@pytest.mark.parametrize("culprit", range(5))
def test_a_failure_reaches_every_member_and_spoils_no_later_round(run, culprit):
    values = [numbers(index) for index in range(5)]
    huge = [each.copy() for each in values]
    huge[culprit][culprit * 5000] = huge[culprit - 1][culprit * 5000] = 1e308

    async def body():
        members = chares.create_array(Member, 5)
        assert await members.add(huge, "raise") == ["FloatingPointError"] * 5
        with pytest.raises(ValueError, match="no value"):
            await members.add([None if at == culprit else values[at] for at in range(5)])
        return await members.add(values)

    for each in run(body):
        assert np.array_equal(each, (values[0] + values[1]) + (values[2] + values[3]) + values[4])


def test_no_rank_sends_more_than_twice_the_array(run_on):
    async def body():
        return await chares.create_group(Member).count_bytes()

    assert run_on(8, body) == [2 * 8 * (1 << 14) * 7 // 8] * 8


def test_over_mpi_results_land_in_place_whatever_else_is_in_flight(shell, write):
    program = """
        import numpy as np
        import chares

        class Member(chares.Endpoint):
            async def add(self):
                values = [np.arange(size) * (self.index + 1.0) for size in (300_001, 1 << 20)]
                for peer in chares.array_of(self.proxy):
                    peer.hear.send(values[0])
                calls = [chares.allreduce(self, chares.SUM, each) for each in values]
                totals = await chares.gather(*calls)
                return all(np.array_equal(each, np.arange(len(each)) * 15) for each in totals)

            def hear(self, values):
                assert np.array_equal(values, np.arange(len(values)) * values[1])

        class Main(chares.Chare):
            async def main(self):
                members = chares.create_array(Member, 5)
                print([await members.add.reduce(chares.ALL) for _ in range(3)])

        chares.run(Main)
    """
    write(program, "app.py")
    assert shell("chares -n 3 run app.py").stdout == "[True, True, True]\n"
