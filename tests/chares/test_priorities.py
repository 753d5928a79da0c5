import math
import random

import numpy as np
import pytest

import chares


class Log(chares.Chare):
    def __init__(self):
        self.words = []

    def add(self, word):
        self.words.append(word)
        return word

    def add_all(self, target, calls):
        for priority, word in calls:
            target.add.options(priority=priority).send(word)

    def read(self):
        return self.words

    async def sleep(self):
        await chares.sleep(1000)

    def look(self, shared):
        return float(shared.array[0])


@pytest.mark.parametrize("seed", range(4))
def test_waiting_calls_run_by_priority_and_then_in_the_order_sent(run, seed):
    dice = random.Random(seed)
    calls = [(dice.choice([-2, -0.5, 0, 1, np.float32(1.5), 1 << 70]), n) for n in range(60)]

    async def body():
        log = chares.create(Log)
        log.add_all.send(log, calls)
        await chares.quiescence()
        return await log.read()

    assert run(body) == [word for _, word in sorted(calls, key=lambda call: call[0])]


def test_broadcasts_sections_and_replies_take_a_priority(run_on):
    async def body():
        logs = chares.create_array(Log, 2)
        await chares.drain(logs)
        calls = [
            logs.add.options(priority=3).reduce(chares.SUM, 3),
            logs[:].add.options(priority=2)(2),
            logs[0].add(0),
            logs.add.options(priority=-1)(-1),
        ]
        return await chares.gather(*calls), await logs[0].read()

    assert run_on(1, body) == ([6, [2, 2], 0, [-1, -1]], [-1, 0, 2, 3])


@pytest.mark.parametrize("shape", ["element", "array", "section"])
def test_drain_and_destroy_follow_the_calls_of_every_priority(run, shape):
    async def body():
        logs = chares.create_array(Log, 4)
        target = {"element": logs[3], "array": logs, "section": logs[2:]}[shape]
        target.add.options(priority=9).send("drained")
        await chares.drain(logs[3])
        assert await logs[3].read.options(priority=-1)() == ["drained"]
        last = target.add.options(priority=9)("last")
        chares.destroy(logs)
        return await last

    assert "last" in run(body)


def test_a_shared_array_outlives_a_call_of_a_late_priority(run):
    async def body():
        shared = await chares.create_shared(1, fill=7)
        looks = chares.create_group(Log).look.options(priority=5)(shared)
        chares.destroy(shared)
        return set(await looks)

    assert run(body) == {7}


def test_a_call_with_a_priority_can_be_cancelled(run):
    async def body():
        logs = chares.create_array(Log, 4)
        for target in logs[0], logs, logs[1:]:
            assert target.sleep.options(priority=4)().cancel()
        logs[0].add.options(priority=4)("cancelled").cancel()
        await chares.checkpoint()  # It would name any coroutine that was left suspended.
        return await logs[0].read()

    assert run(body) == []


def test_a_method_keeps_its_priority_when_it_is_sent(run):
    async def body():
        log = chares.create(Log)
        late = log.add.options(priority=2)
        return await log.add(late) == late != log.add

    assert run(body)


@pytest.mark.parametrize("priority", ["high", None, True, math.nan, math.inf])
def test_a_priority_is_a_finite_number(run_on, priority):
    async def body():
        chares.create(Log).add.options(priority=priority)

    with pytest.raises((TypeError, ValueError), match="a priority"):
        run_on(1, body)


class Spinner(chares.Chare):
    def spin(self, turns):
        if turns:
            self.proxy.spin.send(turns - 1)


@pytest.mark.parametrize("seed", range(3))
def test_destroying_a_sparse_array_follows_a_broadcast_on_busy_ranks_with_no_element(run_on, seed):
    async def body():
        logs = chares.create_array(Log, None)
        chares.insert(logs, 0)
        chares.create_group(Spinner).spin.send(3000)
        added = logs.add.options(priority=5)("last")
        await chares.destroy(logs)
        return await added

    assert run_on(3, body, seed) == {0: "last"}
