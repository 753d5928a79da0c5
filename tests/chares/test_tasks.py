"""`submit` and `map`."""

import random
import threading

import pytest

import chares

from .callees import Log, fail, fibonacci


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
