"""Each coroutine has its own context variables, and `until` neither misses nor wastes a test."""

import contextvars

import numpy as np
import pytest

import chares

who = contextvars.ContextVar("who", default=None)
closed = []


class Cell(chares.Chare):
    def __init__(self):
        self.items, self.is_open, self.tests, self.turn = [], False, 0, 0

    async def sign(self):
        found = who.get()
        who.set(self.index)
        with np.errstate(divide="raise"):
            await chares.sleep(0.001 * (3 - self.index))
            inner = np.geterr()["divide"]
        return found, who.get(), inner

    def peek(self):
        return who.get(), np.geterr()["divide"]

    async def doze(self):
        token = who.set("dozing")
        try:
            await chares.sleep(1000)
        finally:
            closed.append(who.get())
            who.reset(token)

    async def wait_as(self, name):
        who.set(name)
        await chares.until(lambda: who.get() in self.items)

    def put(self, item):
        self.items.append(item)

    async def take(self):
        await chares.until(lambda: self._counted(self.items))
        return self.items.pop(0)

    def set(self, is_open):
        self.is_open = is_open

    async def pass_gate(self):
        await chares.until(lambda: self._counted(self.is_open))

    async def alternate(self, own):
        while not self.is_open:
            self.turn = 1 - own
            await chares.until(lambda: self.turn == own or self.is_open)

    def pulse(self):
        self.is_open = True
        self.proxy.set.send(False)

    async def wait_for_item(self, item):
        await chares.until(lambda: self._counted(item in self.items), key=item)

    def announce(self, item):
        self.items.append(item)
        chares.notify(item)

    def count(self):
        return self.tests

    def _counted(self, value):
        self.tests += 1
        return value


def test_context_variables_stay_with_their_coroutine(run):
    usual = np.geterr()["divide"]

    async def body():
        cells = chares.create_array(Cell, 3)
        who.set("main")
        signed, peeked = await chares.gather(cells.sign(), cells.peek())
        return signed, peeked, who.get()

    signed = [(None, index, "raise") for index in range(3)]
    assert run(body) == (signed, [(None, usual)] * 3, "main")
    assert (who.get(), np.geterr()["divide"]) == (None, usual)


def test_a_gathered_coroutine_starts_with_a_copy(run):
    async def child(name):
        found = who.get()
        who.set(name)
        await chares.sleep(0)
        return found, who.get()

    async def body():
        who.set("parent")
        return await chares.gather(child("a"), child("b")), who.get()

    assert run(body) == ([("parent", "a"), ("parent", "b")], "parent")


def test_a_condition_and_a_cancelled_coroutine_see_their_own_context(run):
    async def body():
        cell = chares.create(Cell)
        cell.doze.send()
        await chares.gather(cell.wait_as("a"), cell.wait_as("b"), cell.put("b"), cell.put("a"))
        await chares.destroy(cell)

    closed.clear()
    run(body)
    assert closed == ["dozing"]


def test_waiters_cost_tests_in_proportion_to_their_number():
    class Main(chares.Chare):
        async def main(self):
            gate, queue = chares.create(Cell), chares.create(Cell)
            passes = [gate.pass_gate() for _ in range(1000)]
            await chares.gather(*passes, gate.set(True))
            takes = [queue.take() for _ in range(1000)]
            await chares.drain(queue)
            for number in range(1000):
                queue.put.send(number)
            return await chares.gather(*takes), await gate.count(), await queue.count()

    taken, *tests = chares.run(Main)
    assert taken == list(range(1000))
    assert max(tests) <= 5000


@pytest.mark.parametrize("seed", range(6))
def test_a_condition_that_holds_until_its_cause_is_answered_is_never_missed(run_on, seed):
    async def body():
        gate = chares.create_group(Cell)[1]
        for _ in range(20):
            passes = [gate.pass_gate() for _ in range(3)]
            gate.put.send("something else")
            await gate.set(True)
            await gate.set(False)
            await chares.gather(*passes)
        return "done"

    assert run_on(2, body, seed) == "done"


def test_two_coroutines_that_wake_each_other_let_calls_in(run):
    async def body():
        cell = chares.create(Cell)
        both = chares.gather(cell.alternate(0), cell.alternate(1))
        await chares.sleep(0.01)
        await cell.set(True)
        return await both

    assert run(body) == [None, None]


def test_a_condition_is_tested_before_the_calls_that_its_cause_made(run):
    async def body():
        gate = chares.create(Cell)
        return await chares.gather(gate.pass_gate(), gate.pulse())

    assert run(body) == [None, None]


def test_a_waiter_with_a_key_is_tested_only_when_that_is_notified(run):
    async def body():
        table = chares.create(Cell)
        waits = [table.wait_for_item(item) for item in range(200)]
        for item in reversed(range(200)):
            await table.announce(item)
        await chares.gather(*waits)
        return await table.count()

    assert run(body) == 3 * 200  # It is tested at the start, in a pass, and on waking.
