"""Tasks, pending arguments, cancellation, time limits, threads and `chares.exit`."""

import random
import threading
import time
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor

import pytest

import chares


async def fibonacci(n):
    if n < 2:
        return n
    return sum(await chares.gather(*(chares.submit(fibonacci, n - x) for x in (1, 2))))


def fail(message):
    raise KeyError(message)


class Log(chares.Chare):
    def __init__(self):
        self.lines = []

    def add(self, line):
        self.lines.append(line)
        return line

    def read(self):
        return self.lines

    async def slowly(self, value, seconds=1):
        await chares.sleep(seconds)
        return value

    async def forever(self, other=None):
        self.lines.append("began")
        try:
            await (chares.until(lambda: False) if other is None else other.forever())
        finally:
            self.lines.append("ended")


class Peer(Log, chares.Endpoint):
    async def receive(self, peer, seconds):
        try:
            return await chares.wait_for(chares.Channel(self, peer).receive(), seconds)
        except TimeoutError:
            return "late"

    def tell(self, peer, value):
        chares.Channel(self, peer).send(value)


class Member(chares.Endpoint):
    async def step(self, value, seconds=0):
        await chares.sleep(seconds * (self.index == 1))
        return await chares.allreduce(self, chares.SUM, value)

    async def pass_on_total(self):
        total = chares.gather(chares.allreduce(self, chares.SUM, 1))
        return await chares.array_of(self.proxy)[1 - self.index].echo(total)

    def echo(self, value):
        return value


def test_tasks_give_results_and_may_nest(run):
    async def body():
        scale = 3
        simple = [chares.submit(pow, 2, 5), chares.submit(lambda x, by: scale * x + by, 1, by=4)]
        return await chares.gather(*simple, chares.submit(fibonacci, 10))

    assert run(body) == [32, 7, 55]


@pytest.mark.parametrize("seed", range(12))
def test_every_task_runs_once_through_pauses_and_cancellations(seed, run_on):
    dice = random.Random(seed)

    async def body():
        log = chares.create(Log)
        tasks = [chares.submit(tree, log, str(x), dice.randrange(4)) for x in range(20)]
        doomed = [chares.submit(Log.forever, Scratch()) for _ in range(10)]
        for each in doomed:
            await chares.migrate(log, dice.randrange(chares.rank_count()))
            each.cancel()
        await chares.quiescence()
        return len(lines := await log.read()), len(set(lines)), sum(await chares.gather(*tasks))

    ran, distinct, counted = run_on(dice.choice([1, 2, 3, 8, 33]), body, seed)
    assert ran == distinct == counted >= 20


class Scratch:
    def __init__(self):
        self.lines = []


async def tree(log, name, depth):
    await log.add(name)
    children = [chares.submit(tree, log, f"{name}.{x}", depth - 1) for x in "ab"[:depth]]
    return 1 + sum(await chares.gather(*children))


def test_tasks_reach_every_rank(run_on):
    async def body():
        return set(await chares.gather(*(chares.submit(chares.rank) for _ in range(2000))))

    assert run_on(5, body) == set(range(5))


def test_a_tasks_failure_reaches_its_caller_or_else_ends_the_job(run):
    async def body():
        with pytest.raises(KeyError, match="first"):
            await chares.submit(fail, "first")
        chares.submit(fail, "second")

    with pytest.raises(KeyError, match="second"):
        run(body)


def test_tasks_finish_before_a_checkpoint_and_work_after_it(simulate):
    class Main(chares.Chare):
        async def main(self):
            if not hasattr(self, "log"):
                self.log = chares.create(Log)
                for number in range(30):
                    chares.submit(self.log.add, number)
                await chares.checkpoint()
                raise SystemExit
            return sorted(await self.log.read()), await chares.submit(fibonacci, 6)

    with pytest.raises(SystemExit):
        simulate(Main, ranks=3)
    assert simulate(Main, ranks=2) == (list(range(30)), 8)


def test_map_takes_async_functions_lambdas_and_methods(run):
    async def body():
        log = chares.create(Log)
        return [await chares.map(f, range(7)) for f in (fibonacci, lambda x: -x, log.add)]

    assert run(body) == [[0, 1, 1, 2, 3, 5, 8], [0, -1, -2, -3, -4, -5, -6], list(range(7))]


@pytest.mark.parametrize("chunk", [1, 3, 10])
def test_map_raises_the_earliest_failure_of_an_async_function(chunk, run_on):
    async def check(x):
        await chares.sleep((10 - x) / 100)
        return fail(x) if x > 3 else x

    async def body():
        await chares.map(check, range(10), chunk=chunk)

    with pytest.raises(KeyError, match="4"):
        run_on(3, body)


def test_map_neither_drops_items_nor_hides_which_cannot_be_sent(run):
    async def body():
        with pytest.raises(RuntimeError, match="StopIteration"):
            await chares.map(lambda x: next(iter(x)), ["a", "", "b"], chunk=3)
        with pytest.raises(TypeError, match=r"items\[3\]\[0\] of chares.map\(id\) .* type lock"):
            await chares.map(id, [0, 1, 2, [threading.Lock()]], chunk=2)

    run(body)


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


def test_no_item_waits_behind_a_long_one_on_the_callers_rank(shell, write):
    """The caller's first item ends only when every other item has run, so a stall would hang."""
    write(
        """
        import chares, os, time

        def item(number):
            open(f"began-{number}", "w").close()
            deadline = time.monotonic() + 30
            # The other rank's first item waits until the caller's rank is held up.
            while not os.path.exists("blocked") and chares.rank() and time.monotonic() < deadline:
                time.sleep(0.001)
            if chares.rank() == 0 and not os.path.exists("blocked"):
                open("blocked", "w").close()
                while sum(x.startswith("began") for x in os.listdir()) < 200:
                    assert time.monotonic() < deadline
                    time.sleep(0.001)
            return chares.rank()

        class Main(chares.Chare):
            async def main(self):
                print((await chares.map(item, range(200), chunk=1)).count(0))

        chares.run(Main)
        """,
        "app.py",
    )
    assert shell("chares -n 2 run app.py").stdout == "1\n"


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


def test_methods_run_while_a_thread_works():
    class Main(chares.Chare):
        async def main(self):
            event = threading.Event()
            waiting = chares.to_thread(event.wait, 30)
            await chares.create(Log).add(1)
            await chares.sleep(0.3)  # A job that only waits for a thread is not deadlocked.
            threading.Timer(0.3, event.set).start()
            with pytest.raises(KeyError):
                await chares.to_thread(fail, "a")
            many = [chares.to_thread(abs, -x) for x in range(200)]
            return await waiting, await chares.gather(*many)

    assert chares.run(Main) == (True, list(range(200)))


def test_a_concurrent_future_can_be_awaited_and_cancelled(run):
    async def body():
        with ThreadPoolExecutor(1) as pool:
            results = await chares.gather(pool.submit(time.sleep, 0.01), pool.submit(abs, -1))
            results += [x async for _, x in chares.as_completed(pool.submit(abs, -2))]
        with pytest.raises(TimeoutError):
            await chares.wait_for(never := Future(), 0.01)
        return results, never.cancelled()

    assert run(body) == ([None, 1, 2], True)


class Searcher(chares.Chare):
    def search(self, step):
        if (self.index, step) == (3, 20):
            chares.exit({"found": self.index})
        self.proxy.search.send(step + 1)


@pytest.mark.parametrize("ranks", [1, 2, 5])
def test_exit_ends_a_job_that_would_never_end(ranks, run_on, run_directory):
    async def body():
        await chares.checkpoint()
        chares.create_array(Searcher, 4).search.send(0)
        await chares.create(Log).forever()

    assert run_on(ranks, body) == {"found": 3}
    assert not list(run_directory.glob("checkpoints/*"))


def test_exit_threads_and_time_limits_on_real_ranks(shell, write):
    write(
        """
        import chares, time

        class Far(chares.Chare):
            async def nap(self):
                return await chares.to_thread(time.sleep, 0.01)

            def end(self):
                chares.exit("early")

        class Main(chares.Chare):
            async def main(self):
                far = chares.create_group(Far)
                chares.to_thread(time.sleep, 1000)
                await far.nap()
                await chares.balance(force=True)
                try:
                    await chares.wait_for(chares.submit(chares.sleep, 1000), 0.05)
                except TimeoutError as error:
                    print(error)
                far[1].end.send()
                await chares.sleep(1000)

        print(chares.run(Main))
        """,
        "app.py",
    )
    lines = sorted(shell("chares -n 2 run app.py").stdout.splitlines())
    assert lines == ["early", "early", "the task sleep did not finish within 0.05 s"]
