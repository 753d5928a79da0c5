import functools
import math
import threading

import numpy as np
import pytest

import chares
from chares.runtime import scheduler


class CrashError(Exception):
    pass


crash_at = set()


class Looper(chares.Chare):
    def __init__(self, every_seconds=0):
        self.step, self.ranks, self.every_seconds = 0, [], every_seconds

    async def run(self, steps, heavy=()):
        """Counts in an attribute, as a loop that moves must."""
        while self.step < steps:
            if self.step in crash_at:
                crash_at.clear()
                raise CrashError
            if self.index in heavy:
                scheduler.current().aggregator.transport.network.now += 1
            self.ranks.append(chares.rank())
            self.step += 1
            await chares.at_sync(self, every_seconds=self.every_seconds)
        return self.ranks

    def read(self):
        return self.ranks

    def lock(self):
        self.mutex = threading.Lock()

    async def wait_for_ever(self):
        await chares.until(lambda: self.step < 0)

    def spin(self):
        self.proxy.spin.send()

    async def sync_in_haste(self):
        await chares.at_sync(self, timeout=0.5)


def test_loops_are_balanced_with_no_loop_in_main(run_on):
    async def body():
        return await chares.create_array(Looper, 8, math.inf).run(6, heavy=range(4))

    ranks = run_on(2, body)
    assert all(len(own) == 6 for own in ranks)
    assert [own[0] for own in ranks[:4]] == [0, 0, 0, 0]
    assert sorted(own[-1] for own in ranks[:4]) == [0, 0, 1, 1]


def test_loops_of_different_lengths_and_a_reduction_finish(run):
    async def body():
        loopers = chares.create_array(Looper, 3)
        lengths = await chares.gather(*(each.run(2 * at) for at, each in enumerate(loopers)))
        loopers.run.send(7)
        await chares.quiescence()
        return list(map(len, lengths)), list(map(len, await loopers.read()))

    assert run(body) == ([0, 2, 4], [7, 7, 7])


def test_migrate_takes_a_loop_at_its_next_sync_point(run_on):
    async def body():
        looper = chares.create_on(0, Looper, math.inf)
        running = looper.run(50)
        await chares.migrate(looper, 1)
        return await running

    ranks = run_on(2, body)
    assert (len(ranks), ranks[0], ranks[5]) == (50, 0, 1)


class Starter(chares.Chare):
    def __init__(self, how):
        self.loopers, self.how = chares.create_array(Looper, 4), how
        if how == "sent once":
            self.loopers.run.send(steps=5)
        elif how == "never awaited":
            self.loopers[:].run(5)

    async def main(self):
        if self.how == "awaited":
            await self.loopers.run(5)
        elif self.how == "sent":
            self.loopers.run.send(5)
        await chares.quiescence()
        return await self.loopers.read()


@pytest.mark.parametrize("how", ["awaited", "sent", "sent once", "never awaited"])
def test_a_loop_goes_on_after_a_restart_however_it_was_started(simulate, how):
    crash_at.add(3)
    with pytest.raises(CrashError):
        simulate(Starter, how, ranks=1)
    assert simulate(Starter, how, ranks=4) == [[0, 0, 0, rank, rank] for rank in range(4)]


steps_taken = []


class Mover(chares.Chare):
    def __init__(self):
        self.step, self.seen = 0, []

    def take_step(self):
        if self.step in crash_at:
            crash_at.clear()
            raise CrashError
        self.step += 1
        steps_taken.append(self.step)
        if self.index == 0 and self.step in (1, 3):
            chares.migrate(self.proxy, (chares.rank() + 1) % chares.rank_count())

    async def scale(self, weights):
        weights *= 2
        while self.step < 5:
            self.seen.append(float(weights[0]))
            self.take_step()
            await chares.at_sync(self, every_seconds=0)

    async def sync_first(self):
        while self.step < 6:
            await chares.at_sync(self, every_seconds=0)
            self.take_step()

    async def sync_last(self):
        while self.step < 6:
            self.take_step()
            await chares.at_sync(self, every_seconds=0)

    async def slowly(self):
        while self.step < 8:
            step = self.step
            await chares.sleep(0.5)
            self.seen.append(step)
            self.take_step()
            await chares.at_sync(self, every_seconds=0)

    def read(self):
        return self.seen


@pytest.mark.parametrize("size", [3, 3000])
@pytest.mark.parametrize("crashes", [False, True])
def test_a_loop_starts_again_with_the_arrays_that_were_sent(simulate, size, crashes):
    class Main(chares.Chare):
        def __init__(self):
            self.mover = chares.create(Mover)
            self.mover.scale.send(np.ones(size))

        async def main(self):
            await chares.sleep(100)
            return await self.mover.read()

    if crashes:
        crash_at.add(4)
        with pytest.raises(CrashError):
            simulate(Main)
    assert simulate(Main) == [2.0] * 5


@pytest.mark.parametrize("seed", range(3))
def test_a_loop_that_syncs_first_keeps_in_step_with_its_peers_when_it_moves(run_on, seed):
    steps_taken.clear()
    run_on(3, lambda: chares.create_array(Mover, 2).sync_first(), seed)
    assert steps_taken == [1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6]


def test_loops_that_sync_first_and_last_keep_their_order_through_a_restart(simulate):
    class Main(chares.Chare):
        def __init__(self):
            self.movers = chares.create_array(Mover, 3)

        async def main(self):
            await chares.gather(self.movers[1].sync_first(), self.movers[2].sync_last())

    crash_at.add(3)
    with pytest.raises(CrashError):
        simulate(Main, ranks=1)
    steps_taken.clear()
    simulate(Main, ranks=1)
    # The loop that syncs last stays one step ahead, and never two.
    assert steps_taken == [3, 4, 4, 5, 5, 6, 6]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("delay", [0.2, 1.2, 30])
def test_a_call_that_main_makes_late_still_replaces_the_saved_loop(simulate, delay, seed):
    class Main(chares.Chare):
        def __init__(self):
            self.movers = chares.create_array(Mover, 2)

        async def main(self):
            await chares.sleep(delay)
            self.movers.slowly.send()
            await chares.sleep(100)
            return await self.movers.read()

    crash_at.add(2)
    with pytest.raises(CrashError):
        simulate(Main, seed=seed)
    assert simulate(Main, ranks=2, seed=seed) == [list(range(8))] * 2


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("ending", ["destroyed", "moved and cancelled"])
def test_the_job_goes_quiet_after_its_last_loop_is_closed_at_a_sync(run_on, ending, seed):
    async def body():
        looper = chares.create_on(0, Looper, math.inf)
        if ending == "destroyed":
            looper.run.send(10**9)
            await chares.destroy(looper)
        else:
            running = looper.run(10**9)
            await chares.migrate(looper, 1)
            running.cancel()
        await chares.quiescence(timeout=5)
        return "quiet"

    assert run_on(2, body, seed) == "quiet"


def test_a_state_that_cannot_be_saved_is_an_error_at_the_first_sync(run):
    async def body():
        looper = chares.create(Looper, 3600)
        looper.lock.send()
        await looper.run(2)

    with pytest.raises(TypeError, match=r"the state.*mutex.* of Looper"):
        run(body)


def test_another_suspended_coroutine_prevents_a_save_and_is_named_once(run_on, capfd):
    async def body():
        other = chares.create(Looper)
        other.wait_for_ever.send()
        await chares.create(Looper).run(3)
        chares.destroy(other)

    run_on(2, body)
    warning = "at_sync cannot save a checkpoint while Looper.wait_for_ever on rank"
    assert capfd.readouterr().err.count(warning) == 1


def test_a_job_that_is_never_quiet_times_out(run_on):
    async def body():
        chares.create(Looper).spin.send()
        await chares.create(Looper).sync_in_haste()

    with pytest.raises(TimeoutError, match=r"(?s)at_sync has timed out.*Looper\.spin"):
        run_on(2, body)


def logged(method):
    @functools.wraps(method)
    async def wrapper(self):
        await method(self)

    return wrapper


class Shapes(chares.Chare):
    step = 0

    async def first_in_the_loop(self):
        while self.step < 2:
            await chares.at_sync(self)
            self.step += 1

    async def now_and_then(self, steps=4):
        if self.step == 0:
            self.total = 0
        scale = 2 * steps
        while self.step < steps:
            parts = [scale * each for each in range(3)]
            for part in parts:
                self.total += part
            self.step += 1
            if self.step % 2 == 0:
                await chares.at_sync(
                    self,
                )

    @logged
    async def decorated(self):
        await chares.at_sync(self)

    async def for_loop(self):
        for _ in range(2):
            await chares.at_sync(self)

    async def counter(self):
        step = 0
        while step < 2:
            step += 1
            await chares.at_sync(self)

    async def countdown(self, left=2):
        while left:
            left = left - 1
            await chares.at_sync(self)

    async def history(self):
        seen = []
        while self.step < 2:
            self.step += 1
            seen.append(self.step)
            await chares.at_sync(self)

    async def reset(self):
        self.step = 0
        while self.step < 2:
            self.step += 1
            await chares.at_sync(self)

    async def relative(self):
        end = self.step + 2
        while self.step < end:
            self.step += 1
            await chares.at_sync(self)

    async def in_the_middle(self):
        while self.step < 2:
            self.last = self.step
            await chares.at_sync(self)
            self.step += 1

    async def after_work(self):
        self.step += 1
        await chares.at_sync(self)

    async def with_cleanup(self):
        try:
            await chares.at_sync(self)
        finally:
            self.step += 1

    async def through_a_helper(self):
        await self.first_in_the_loop()

    async def in_a_gather(self):
        await chares.gather(self.first_in_the_loop())


@pytest.mark.parametrize("method", ["first_in_the_loop", "now_and_then", "decorated"])
def test_a_method_that_can_start_again_is_accepted(run_on, method):
    assert run_on(1, lambda: getattr(chares.create(Shapes), method)()) is None


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("for_loop", "cannot be in a for loop"),
        ("counter", "the local step would lose"),
        ("countdown", "the local left would lose"),
        ("history", "the local seen would lose"),
        ("reset", r"line \d+ cannot use self.step"),
        ("relative", r"line \d+ cannot use self.step"),
        ("in_the_middle", "first or last in its loop"),
        ("after_work", "must be in a while loop, or be its first statement"),
        ("with_cleanup", "a try that has a finally"),
        ("through_a_helper", "not through first_in_the_loop"),
        ("in_a_gather", "must call at_sync itself"),
    ],
)
def test_a_method_that_would_repeat_or_lose_work_is_refused_on_one_rank(run_on, method, message):
    with pytest.raises(TypeError, match=f"Shapes.{method} starts again after at_sync.*{message}"):
        run_on(1, lambda: getattr(chares.create(Shapes), method)())


def test_a_group_cannot_sync(run_on):
    with pytest.raises(TypeError, match="groups never move"):
        run_on(2, lambda: chares.create_group(Shapes).first_in_the_loop())
