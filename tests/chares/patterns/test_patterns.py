import math

import numpy as np
import pytest

import chares


@chares.reducer
def bracket(left, right):
    return f"({left} {right})"


class Peer(chares.Endpoint):
    flag = False

    def name(self):
        return str(self.index)

    def raise_flag(self):
        self.flag = True

    async def await_flag(self):
        await chares.until(lambda: self.flag)
        return self.flag

    async def after(self, seconds):
        await chares.sleep(seconds)
        return 1 / seconds

    def speak(self, other, name, values):
        for value in values:
            chares.Channel(self, other, name=name).send(value)

    async def listen(self, other, name, count):
        channel = chares.Channel(self, other, name=name)
        return [await channel.receive() for _ in range(count)]

    async def agree(self, among=None):
        shape = await chares.allreduce(self, bracket, str(self.index), among=among)
        return shape, (await chares.allreduce(self, chares.SUM, np.ones(2), among=among)).tolist()

    async def total(self, value, among=None):
        return await chares.allreduce(self, chares.SUM, value, among=among), value

    async def total_later(self, seconds, value, among=None):
        await chares.sleep(seconds[self.index])
        return (await self.total(value, among))[0]

    async def agree_unless(self, culprit):
        if self.index == culprit:
            raise KeyError("not me")
        await self.agree()


def test_a_slice_broadcasts_and_reduces_as_an_array_does(run):
    async def body():
        peers = chares.create_array(Peer, 12)
        peers[8:10].raise_flag.send()
        assert await peers[[9, 8]].await_flag() == [True, True]
        assert await peers[::-4][1:].name() == ["7", "3"]
        assert await peers[5:5].name() == []
        whole = await chares.create_array(Peer, 11).name.reduce(bracket)
        assert await peers[:11].name.reduce(bracket) == whole
        with pytest.raises(AttributeError, match="did you mean name"):
            peers[1:3].nmae()
        return await peers[1::5].name.reduce(bracket)

    assert run(body) == "((1 6) 11)"


@pytest.mark.parametrize("size", [1, 2, 7, 12])
def test_allreduce_gives_every_element_the_bits_of_reduce(run, size):
    async def body():
        peers = chares.create_array(Peer, size)
        return await peers.agree(), await peers.name.reduce(bracket)

    results, shape = run(body)
    assert results == [(shape, [size, size])] * size


def test_allreduce_works_over_the_rows_of_a_grid_at_once(run):
    async def body():
        grid = chares.create_array(Peer, (2, 2))
        return await chares.gather(*(grid[row, :].agree(grid[row, :]) for row in range(2)))

    assert run(body) == [[(f"(({row}, 0) ({row}, 1))", [2, 2])] * 2 for row in range(2)]


@pytest.mark.parametrize("seed", range(4))
def test_overlapping_allreduces_keep_apart(run_on, seed):
    async def body():
        peers = chares.create_array(Peer, 5)
        await peers.total(0)
        await chares.migrate(peers[1], 2)
        rounds = [peers.total_later([0, 1, 2, 0, 1], value) for value in (1, 10, 100)]
        # The first element starts this round last, and the second starts it first.
        pair = peers[:2].total_later([3, 0], 1000, peers[:2])
        return await chares.gather(*rounds, pair)

    assert run_on(3, body, seed) == [[5] * 5, [50] * 5, [500] * 5, [2000] * 2]


def test_allreduce_leaves_its_argument_alone(run):
    async def body():
        return await chares.create_array(Peer, 4).total({"n": 1})

    assert run(body) == [({"n": 4}, {"n": 1})] * 4


def test_receivers_on_one_channel_are_served_in_their_order(run):
    async def body():
        first, second = chares.create_array(Peer, 2)
        early = second.listen(first, "", 1)
        second.channel_put.send(first, "", "a")
        late = second.listen(first, "", 1)
        second.channel_put.send(first, "", "b")
        return await chares.gather(early, late)

    assert run(body) == [["a"], ["b"]]


def test_an_exception_is_reported_in_place_of_the_deadlock_that_it_causes(run):
    async def body():
        await chares.create_array(Peer, 5).agree_unless(3)

    with pytest.raises(KeyError, match="not me"):
        run(body)


@pytest.mark.parametrize("seed", range(3))
def test_channels_keep_their_order_and_their_contents_across_a_move(run_on, seed):
    async def body():
        first, second = chares.create_array(Peer, 2)
        await first.speak(second, "a", [0, 1])
        await chares.gather(chares.migrate(second, 1), first.speak(second, "b", "xy"))
        heard = second.listen(first, "a", 4), second.listen(first, "b", 2)
        await chares.migrate(first, 2)
        first.speak.send(second, "a", [None, 3])
        return await chares.gather(*heard)

    assert run_on(3, body, seed) == [[0, 1, None, 3], ["x", "y"]]


@pytest.mark.parametrize(
    ("wait", "message"),
    [
        (lambda a, b: a.listen(b, "halo", 1), r"value from <proxy to Peer\[1\]> on .* 'halo'"),
        (lambda a, b: a.await_flag(), r"await_flag .* the condition at test_patterns.py, line"),
    ],
)
def test_a_deadlock_names_the_channel_or_the_condition(run_on, wait, message):
    async def body():
        await wait(*chares.create_array(Peer, 2))

    with pytest.raises(chares.DeadlockError, match=message):
        run_on(2, body)


def test_results_come_as_they_finish(run_on):
    async def body():
        calls = map(chares.create(Peer).after, [4, 1, 2])
        seen = [each async for each in chares.as_completed(*calls)]
        with pytest.raises(ZeroDivisionError):
            await anext(chares.as_completed(chares.create(Peer).after(0)))
        return seen

    assert run_on(3, body) == [(1, 1), (2, 0.5), (0, 0.25)]


@pytest.mark.parametrize("seconds", [0, 2])
def test_a_failure_that_as_completed_never_reaches_ends_the_job(run_on, seconds):
    async def fail():
        await chares.sleep(seconds)
        raise KeyError("lost")

    async def body():
        async for _ in chares.as_completed(chares.gather(), fail()):
            await chares.sleep(1)
            break

    with pytest.raises(KeyError, match="lost"):
        run_on(2, body)


def test_a_mistake_with_a_pattern_says_what_to_change(run):
    async def body():
        with pytest.raises(TypeError, match=r"write as_completed\(\*calls\)"):
            await anext(chares.as_completed([]))
        with pytest.raises(TypeError, match=r"is flat.*index the array itself"):
            chares.create_array(Peer, (2, 2))[:, :][0, 1]

    run(body)


def power(base, exponent):
    return base**exponent, chares.rank()


@pytest.mark.parametrize("chunk", [None, 1, 7, 1000])
def test_map_keeps_the_order(run, chunk):
    async def body():
        return await chares.map(power, range(100), iter([2] * 100), chunk=chunk)

    assert [value for value, _ in run(body)] == [number**2 for number in range(100)]


def test_map_uses_every_rank_and_any_function_that_has_a_name(run_on):
    async def body():
        assert await chares.map(abs, []) == []
        for function in (abs, math.sqrt, np.sqrt, np.sum, int):
            assert await chares.map(function, [1.0, 0.0]) == [1, 0]
        assert await chares.map(str.upper, "ab") == ["A", "B"]
        return {rank for _, rank in await chares.map(power, range(50), range(50))}

    assert run_on(4, body) == {0, 1, 2, 3}


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (("".join, [1]), TypeError, "the function of a task, join, has the type"),
        ((int, ["1", "x", "y"]), ValueError, "'x'"),
        ((int, [object()]), TypeError, "cannot be sent"),
    ],
)
def test_map_raises_the_first_items_failure(run, arguments, error, message):
    async def body():
        await chares.map(*arguments)

    with pytest.raises(error, match=message):
        run(body)
