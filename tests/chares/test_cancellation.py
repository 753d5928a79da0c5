"""Cancelled calls, and time limits."""

from concurrent.futures import CancelledError

import pytest

import chares

from .callees import Log, Member, Peer, fail, fibonacci


@pytest.mark.parametrize("kind", [Log, Peer])
def test_cancelling_neither_waits_behind_a_pending_argument_nor_leaves_a_call_there(kind, run_on):
    async def body():
        log, other = chares.create(kind), chares.create(Log)
        running, never = log.forever(), other.forever()
        waiting = [log.add(never), log.add("behind"), chares.submit(len, never)]
        await chares.sleep(1)
        running.cancel()
        await chares.quiescence()
        assert await chares.submit(log.read) == ["began", "ended"]
        for each in waiting:
            each.cancel()
        lines = await log.read()
        never.cancel()
        return lines

    assert run_on(3, body) == ["began", "ended"]


@pytest.mark.parametrize("how", ["a time limit", "a failed argument", "a cancelled wait"])
@pytest.mark.parametrize("seed", range(4))
def test_a_member_that_never_joins_an_allreduce_spoils_no_later_one(how, seed, run_on):
    async def body():
        members, values = chares.create_array(Member, 3), [1, 1, 1]
        if how != "a time limit":
            values[1] = chares.submit(fail, "a") if "failed" in how else chares.sleep(5)
        calls = [each.step(value, 5) for each, value in zip(members, values, strict=True)]
        with pytest.raises(KeyError if "failed" in how else TimeoutError):
            await chares.wait_for(chares.gather(*calls), 1)
        return await members.step(100)

    assert run_on(3, body, seed) == [300] * 3


def test_what_depends_on_a_cancelled_future_need_not_be_awaited(run_on):
    async def body():
        log = chares.create(Log)
        calls = [log.slowly(x, x) for x in (5, 1, 9)]
        chares.submit(abs, calls[0])
        async for _, first in chares.as_completed(*calls):
            for each in calls:
                each.cancel()
            return first

    assert run_on(3, body) == 1


def test_a_shared_call_is_cancelled_with_the_last_that_awaits_it(run_on):
    async def body():
        log = chares.create(Log)
        shared = log.forever()
        waiters = [chares.gather(chares.wait_for(shared, x)) for x in (100, None, 100)]
        seen = []
        for each in waiters:
            await chares.sleep(1)
            each.cancel()
            seen.append(len(await log.read()))
        return seen

    assert run_on(3, body) == [1, 1, 2]


def test_a_cancelled_call_that_is_still_queued_does_not_run():
    class Main(chares.Chare):
        async def main(self):
            log = chares.create(Log)
            calls = [log.add(1), log.add(2), chares.submit(log.add, 3), log.add(log.add(4))]
            assert [each.cancel() for each in calls[1:]] == [True] * 3
            with pytest.raises(CancelledError, match=r"Log\.add was cancelled"):
                await calls[1]
            await chares.quiescence()
            return await log.read(), calls[0].cancel(), await calls[0]

    assert chares.run(Main) == ([1, 4], False, 1)


@pytest.mark.parametrize("kind", [Log, Peer])
@pytest.mark.parametrize("seed", range(4))
def test_a_time_limit_cancels_the_method_and_what_it_awaits(kind, seed, run_on):
    async def body():
        outer, inner = chares.create_array(kind, 2), chares.create(kind)
        for call in (outer[1].forever(inner), outer.forever()):
            with pytest.raises(TimeoutError, match=r"forever did not finish within 2 s"):
                await chares.wait_for(call, 2)
        await chares.checkpoint()  # It would refuse if any method were still suspended.
        return sorted(await outer[1].read()), await inner.read()

    assert run_on(3, body, seed) == (["began"] * 2 + ["ended"] * 2, ["began", "ended"])


def test_a_time_limit_that_is_met_leaves_nothing_to_wait_for(run):
    async def body():
        log = chares.create(Log)
        with pytest.raises(KeyError):
            await chares.wait_for(chares.submit(fail, "a"), 1000)
        return [
            await chares.wait_for(x, 1000) for x in (log.add(1), log.slowly(2, 0), fibonacci(4))
        ]

    assert run(body) == [1, 2, 3]


def test_cancelling_spares_a_result_that_another_awaits_and_the_runtimes_own_work(run_on):
    async def body():
        log = chares.create(Log)
        shared = log.slowly("value", 5)

        async def use():
            return await shared

        patient = chares.gather(use())
        with pytest.raises(TimeoutError):
            await chares.wait_for(use(), 1)
        chares.balance(force=True).cancel()
        chares.destroy(other := chares.create(Log)).cancel()
        await chares.quiescence()
        with pytest.raises(ReferenceError):
            await other.read()
        return await patient

    assert run_on(3, body) == ["value"]


def test_a_receive_that_timed_out_loses_no_value(run_on):
    async def body():
        left, right = chares.create_array(Peer, 2)
        first = await left.receive(right, 1)
        await right.tell(left, "value")
        return first, await left.receive(right, 1)

    assert run_on(2, body) == ("late", "value")


def test_a_chare_that_has_moved_can_cancel_a_call_that_it_made_before(run_on):
    class Caller(chares.Chare):
        def begin(self, log):
            self.call = log.forever()

        def end(self):
            return self.call.cancel()

    async def body():
        caller, log = chares.create(Caller), chares.create(Log)
        await caller.begin(log)
        for rank in (0, 1, 2):
            await chares.migrate(caller, rank)
        assert await caller.end()
        await chares.quiescence()
        return await log.read()

    assert run_on(3, body) == ["began", "ended"]
