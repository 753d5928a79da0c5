"""Tests the programming model, on one real rank and on several simulated ones."""

import asyncio
import copy
import traceback

import numpy as np
import pytest

import chares


class Box(chares.Chare):
    def __init__(self, contents=None):
        self.contents, self.born_at, self.log = contents, self.index, []

    def get(self):
        return self.contents

    def put(self, contents):
        self.contents = contents

    def pick(self, values):
        return values[self.born_at]

    def place(self):
        return self.proxy, chares.rank(), chares.rank_count()

    def fail(self, bad=None):
        if bad is None or self.index in bad:
            raise KeyError(f"box {self.index}")
        return 0

    def lock(self):
        return [object()]

    async def slowly(self, name, seconds):
        self.log.append(f"{name} starts")
        await chares.sleep(seconds)
        self.log.append(f"{name} ends")
        return self.log

    async def relay(self, other):
        return await other.fail()

    async def wait_for_itself(self):
        self.reply = self.proxy.wait_for_reply()
        await self.reply

    async def wait_for_reply(self):
        await self.reply

    def chatter(self):
        self.proxy.chatter.send()

    def renumber(self):
        self.index = 5


def test_singles_arrays_and_groups(run):
    async def body():
        one, many = chares.create(Box, contents=2**70), chares.create_array(Box, 6, "x")
        assert await one.get() == 2**70
        many[-1].put.send("y")
        assert await many.get() == [*"xxxxxy"]
        assert await many.pick("abcdef") == [*"abcdef"]
        assert (await many[2].place())[0] == many[2] != many[3]
        group, count = chares.create_group(Box), chares.rank_count()
        assert await group.place() == [(group[rank], rank, count) for rank in range(count)]
        places = await chares.gather(*(chares.create(Box).place() for _ in range(count)))
        assert sorted(rank for _, rank, _ in places) == list(range(count))
        return len(many)

    assert run(body) == 6


def test_arguments_and_results_are_values(run):
    async def body():
        boxes, contents = chares.create_array(Box, 4), {"list": [1], "array": np.zeros(999)}
        boxes.put.send(contents)
        boxes[0].put.send(contents=contents)
        for _ in range(2):
            contents["list"].append(2)
            contents["array"] += 1
            contents = await boxes[0].get()
        return [(each["list"], each["array"].sum()) for each in await boxes.get()]

    assert run(body) == [([1], 0)] * 4


def test_async_methods_interleave_only_at_await(run):
    async def body():
        box = chares.create(Box)
        return (await chares.gather(box.slowly("a", 0.2), box.slowly("b", 0)))[0]

    assert run(body) == ["a starts", "b starts", "b ends", "a ends"]


@pytest.mark.parametrize(
    ("reducer", "values", "expected"),
    [
        (chares.SUM, [1, 2, 3.5], 6.5),
        (chares.SUM, [(1, [2]), (3, [4]), (5, [6])], (9, [12])),
        (chares.SUM, [{"a": 1}, {"b": 1}, {"a": 2}], {"a": 3, "b": 1}),
        (chares.PRODUCT, [2, 3, 4], 24),
        (chares.MIN, [(2, "a"), (1, "c"), (1, "d")], (1, "c")),
        (chares.MAX, [np.array([1, 5]), np.array([3, 2]), np.array([0, 0])], np.array([3, 5])),
        (chares.ALL, [True, True, False], False),
        (chares.ANY, [False, False, True], True),
    ],
)
def test_built_in_reducers(run, reducer, values, expected):
    async def body():
        return await chares.create_array(Box, 3).pick.reduce(reducer, values)

    assert repr(run(body)) == repr(expected)


def test_gather_takes_coroutines_and_nothing(run):
    async def double(box):
        return 2 * await box.get()

    async def body():
        box = chares.create(Box, 21)
        return await chares.gather(double(box), box.get(), chares.gather())

    assert run(body) == [42, 21, []]


def test_calls_still_outstanding_run_after_main(run):
    ran = []

    class Late(chares.Chare):
        async def go(self, more):
            await chares.sleep(0.01)
            ran.append(more)
            if more:
                chares.create(Late).go.send(more - 1)

    async def body():
        chares.create(Late).go(2)

    run(body)
    assert ran == [2, 1, 0]


def test_an_exception_reaches_the_awaiter_with_every_remote_frame(run):
    async def body():
        boxes = chares.create_array(Box, 8)
        with pytest.raises(KeyError, match="box 7") as caught:
            await boxes[3].relay(boxes[7])
        with pytest.raises(KeyError, match="box 2"):
            await boxes.fail.reduce(chares.SUM, {6, 2})
        early = boxes[0].fail()
        await chares.quiescence()
        with pytest.raises(KeyError, match="box 0"):
            await early
        return "".join(traceback.format_exception(caught.value))

    trace = run(body)
    for expected in ("Box[7].fail on rank", "Box[3].relay on rank", 'raise KeyError(f"box'):
        assert expected in trace


kept = []


@pytest.mark.parametrize(
    "neglect",
    [
        lambda boxes: boxes[3].fail.send(),
        lambda boxes: boxes.fail.send({3}),
        lambda boxes: boxes[3].fail(),
        lambda boxes: kept.append(boxes[3].fail()),
        lambda boxes: boxes.fail.reduce(chares.SUM, {3}),
    ],
)
def test_an_exception_that_nobody_awaits_ends_the_job(run, neglect):
    async def body():
        neglect(chares.create_array(Box, 4))

    with pytest.raises(KeyError, match="box 3"):
        run(body)


def test_a_constructor_that_raises_ends_the_job(run):
    async def body():
        await chares.create_array(Box, 4, 1, 2).get()

    with pytest.raises(TypeError, match="positional arguments"):
        run(body)


@pytest.mark.parametrize("awaited", [True, False])
def test_a_deadlock_says_who_waits_for_what(run, awaited):
    async def body():
        call = chares.create_array(Box, 4)[2].wait_for_itself()
        if awaited:
            await call

    with pytest.raises(chares.DeadlockError) as caught:
        run(body)
    assert caught.match(r"Box\[2\].wait_for_itself on rank \d waits for Box\[2\].wait_for_reply")
    assert ("Main.main on rank 0 waits for" in str(caught.value)) == awaited


def test_quiescence_that_never_comes_names_what_is_running(run):
    async def body():
        chares.create_array(Box, 4)[3].chatter.send()
        await chares.quiescence(timeout=0.05)

    with pytest.raises(TimeoutError, match=r"is running Box\[3\].chatter"):
        run(body)


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (
            lambda b: b[0].put([1, object()]),
            TypeError,
            r"argument contents\[1\] of Box\[0\].put has",
        ),
        (lambda b: b.put.send(contents=object()), TypeError, "argument contents of Box.put"),
        (lambda b: chares.create(Box, object()), TypeError, "argument contents of Box.__init__"),
        (lambda b: b[1].lock(), TypeError, r"the result\[0\] of Box\[1\].lock"),
        (lambda b: b.gett(), AttributeError, "Box has no method gett; did you mean get"),
        (lambda b: b[0].contents, AttributeError, "methods, not attributes"),
        (lambda b: b[4], IndexError, "indices 0 to 3, not 4"),
        (lambda b: b[0][0], TypeError, "is one chare"),
        (lambda b: b[0].renumber(), AttributeError, "index"),
        (lambda b: b.get.reduce(sum), TypeError, "@chares.reducer"),
        (lambda b: b.get.reduce(chares.SUM), TypeError, "NoneType"),
        (lambda b: b[0].get.reduce(chares.SUM), TypeError, "needs an array or group"),
        (lambda b: chares.gather([]), TypeError, r"gather\(\*calls\)"),
        (lambda b: asyncio.sleep(0), TypeError, "not asyncio"),
        (lambda b: chares.create(int), TypeError, "subclass of chares.Chare"),
        (lambda b: chares.create_array(Box, 0), ValueError, "at least 1"),
    ],
)
def test_mistakes_say_what_to_change(run, mistake, error, message):
    async def body():
        with pytest.raises(error, match=message):
            await mistake(chares.create_array(Box, 4))
        return "went on"

    assert run(body) == "went on"


def test_a_forgotten_await_is_pointed_out(run):
    async def body():
        return 1 + chares.create(Box, 1).get()

    with pytest.raises(TypeError, match="put `await` before it"):
        run(body)


def test_a_proxy_has_only_the_users_methods(run):
    async def body():
        return [name for name in dir(chares.create(Box)) if not name.startswith("_")]

    assert run(body) == sorted(name for name in vars(Box) if not name.startswith("_"))


def test_chares_need_a_job():
    with pytest.raises(RuntimeError, match=r"chares\.run"):
        chares.create(Box)


def test_a_proxy_can_be_copied_but_not_assigned_to(run):
    async def body():
        box = chares.create(Box)
        with pytest.raises(AttributeError, match="cannot set value"):
            box.value = 1
        return copy.copy(box) == copy.deepcopy([box])[0] == box

    assert run(body)
