"""Calls and tasks that are given the futures of others."""

import pytest

import chares

from .callees import Log, Member, Peer, fail


@pytest.mark.parametrize("kind", [Log, Peer])
@pytest.mark.parametrize("seed", range(4))
def test_a_pending_argument_is_replaced_and_later_calls_wait_behind_it(kind, seed, run_on):
    async def body():
        source, logs = chares.create(Log), chares.create_array(kind, 3)
        pending, extra = source.slowly("a"), ["b"]
        first = logs[0].add([pending, extra])
        extra.append("too late")
        logs[0].add.send("c")
        assert await chares.wait_for(logs[1].add("free"), 0.5) == "free"
        logs.add.send(line=chares.submit(str.upper, pending))
        logs[2].add.send("d")
        lines = logs.read()
        await chares.destroy(logs)
        return await first, await lines

    first, lines = run_on(3, body, seed)
    assert first == ["a", ["b"]]
    assert lines == [[first, "c", "A"], ["free", "A"], ["A", "d"]]


def test_the_failure_of_a_pending_argument_is_that_of_the_call(run):
    async def body():
        log = chares.create(Log)
        with pytest.raises(KeyError, match="cause"):
            await log.add([chares.submit(fail, "cause"), chares.submit(fail, "other")])
        with pytest.raises(KeyError, match="cause"):
            await chares.submit(len, chares.submit(fail, "cause"))
        return await log.add(1), await log.read()

    assert run(body) == (1, [1])


def test_a_pending_argument_is_copied_before_the_caller_can_change_it(run):
    async def body():
        log = chares.create(Log)
        for _ in range(2):
            items = chares.submit(list, "a")
            calls = [log.add(items), chares.submit(list, items)]
            (await items).append("b")
            calls.append(log.add(items))
            (await items).append("c")
            assert await chares.gather(*calls) == [["a"], ["a"], ["a", "b"]]

    run(body)


def test_a_tasks_call_does_not_wait_behind_that_of_another_task(run):
    async def outer(log):
        return await log.add(chares.submit(log.add, 1))

    async def body():
        return await chares.submit(outer, chares.create(Log))

    assert run(body) == 1


def test_an_allreduce_does_not_wait_behind_a_call_that_needs_its_result(run):
    async def body():
        return await chares.create_array(Member, 2).pass_on_total()

    assert run(body) == [[2], [2]]
