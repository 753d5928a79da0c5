import tracemalloc

import numpy as np
import pytest

import chares
from chares.runtime import scheduler


@chares.reducer
def bracket(left, right):
    return f"({left} {right})"


class Member(chares.Chare):
    def __init__(self, name=""):
        self.name, self.log = f"{name}{self.index}", []

    def say(self, word=None):
        self.log.append(word)
        return self.name

    def read(self):
        return self.log

    def double(self, values):
        values *= 2
        return values

    def refuse(self):
        if self.index == 2:
            raise KeyError(self.name)

    async def wait(self):
        try:
            await chares.sleep(1000)
        finally:
            self.log.append("closed")


class Voter(Member, chares.Endpoint):
    pass


def test_any_chares_are_called_and_reduced_in_their_order(run):
    async def body():
        cells, boxes = chares.create_array(Voter, 3, "cell"), chares.create_array(Member, None)
        box, one = chares.insert(boxes, "k", "box "), chares.create(Member, "one")
        mixed = chares.section([box, cells[::-2], one, chares.create_group(Member)[0], cells[2]])
        assert len(chares.section([cells, one])) == 4
        return await mixed.say(), await mixed.say.reduce(bracket), await mixed[:0].say()

    names, shape, none = run(body)
    assert names == ["box k", "cell2", "cell0", "one0", "0", "cell2"]
    assert shape == "(((box k cell2) (cell0 one0)) (0 cell2))"
    assert none == []


def test_a_call_is_one_message_to_each_rank_and_one_back(run_on):
    async def body():
        cells, aggregator = chares.create_array(Member, 4000), scheduler.current().aggregator
        await chares.drain(cells)
        before = aggregator.sent, aggregator.received
        assert len(await cells[::2].say()) == 2000
        return aggregator.sent - before[0], aggregator.received - before[1]

    assert run_on(4, body) == (3, 3)


def test_members_share_a_large_argument_and_their_results_are_combined_at_once(run):
    async def body():
        cells, values = chares.create_array(Member, 200), np.ones(1 << 17)
        await chares.drain(cells)
        tracemalloc.start()
        total = await cells[:].double.reduce(chares.SUM, values)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return set(total), peak / values.nbytes

    totals, copies = run(body)
    assert totals == {400}
    assert copies < 60


def test_it_keeps_its_order_with_other_calls_and_waits_for_a_future(run):
    async def body():
        cells = chares.create_array(Member, 4)
        cells[1].say.send(1)
        cells[1:].say.send(chares.create(Member, "late").say())
        cells[1].say.send(3)
        cells[:2].say.send(4)
        cells.say.send(5)
        return await cells[1].read()

    assert run(body) == [1, "late0", 3, 4, 5]


def test_a_failure_or_a_destroyed_member_reaches_the_caller(run):
    async def body():
        cells = chares.create_array(Member, 4)
        with pytest.raises(KeyError, match="2"):
            await cells[1:].refuse.reduce(bracket)
        chares.destroy(cells[3])
        with pytest.raises(ReferenceError, match=r"Member\[3\] was destroyed"):
            await cells[1:].say()
        with pytest.raises(AttributeError, match="did you mean say"):
            cells[1:].sya()
        with pytest.raises(TypeError, match="section takes a proxy"):
            chares.section([cells[0], 1])

    run(body)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_cancelling_closes_every_members_method(run, is_sparse):
    async def body():
        boxes = chares.create_array(Member, None)
        members = chares.section(chares.insert(boxes, key) for key in range(5))
        with pytest.raises(TimeoutError):
            await chares.wait_for((boxes if is_sparse else members).wait(), 0.05)
        return await members.read()

    assert run(body) == [["closed"]] * 5


def test_a_section_and_its_method_can_be_sent(run):
    async def body():
        cells, keeper = chares.create_array(Member, 3), chares.create(Member)
        keeper.say.send([cells[1:], cells[:2].say.options(priority=2)])
        [[section, method]] = await keeper.read()
        return await section.say(), await method()

    assert run(body) == (["1", "2"], ["0", "1"])
