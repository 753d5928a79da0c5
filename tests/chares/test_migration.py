import threading

import numpy as np
import pytest

import chares
from chares.runtime import scheduler
from chares.runtime.transport.seeded import SeededTransport


def spend(seconds):
    scheduler.current().aggregator.transport.network.now += seconds


class Walker(chares.Chare):
    def __init__(self, ballast=0):
        self.log, self.ballast = [], np.zeros(ballast, np.uint8)

    def note(self, word=None):
        self.log.append((word, chares.rank()))
        return self.log

    def where(self):
        return chares.rank()

    def work(self, seconds):
        spend(seconds[self.index])

    async def linger(self):
        self.note("before")
        await chares.sleep(1)
        self.note("after")

    async def leave(self, wait):
        moving = chares.migrate(self.proxy, 3)
        if wait:
            await moving

    def lock(self):
        self.mutex = threading.Lock()


class Fragile(Walker):
    def __setstate__(self, state):
        raise OSError("cannot reopen")


def test_a_chare_moves_with_its_state_and_its_calls(run_on):
    async def body():
        walker = chares.create_array(Walker, 4)[0]
        for rank in (2, 2, 0, 3):
            moved = chares.migrate(walker, rank)
            walker.note.send("early")
            await moved
            await walker.note(rank)
        return await walker.note()

    log = run_on(4, body)
    assert [word for word, _ in log[:-1:2]] == ["early"] * 4
    assert log[1::2] == [(2, 2), (2, 2), (0, 0), (3, 3)]


def test_a_chare_stays_until_its_async_method_returns(run_on):
    async def body():
        walker = chares.create_array(Walker, 1)[0]
        walker.linger.send()
        await chares.drain(walker)
        await chares.migrate(walker, 1)
        return await walker.note("moved")

    assert run_on(2, body) == [("before", 0), ("after", 0), ("moved", 1)]


@pytest.mark.parametrize("seed", range(3))
def test_the_moves_of_a_chare_happen_in_the_order_asked(run_on, seed):
    async def body():
        walker = chares.create_array(Walker, 1)[0]
        walker.linger.send()
        await chares.gather(*(chares.migrate(walker, rank) for rank in (1, 2, 0)))
        return await walker.where()

    assert run_on(3, body, seed) == 0


def test_a_chare_that_is_never_free_times_out_and_the_job_goes_on(run_on):
    async def body():
        walker = chares.create_array(Walker, 2)[1]

        async def pester(delay):
            await chares.sleep(delay)
            for _ in range(4):
                await walker.linger()

        pestering = chares.gather(pester(0), pester(0.5))
        await chares.sleep(0.7)
        with pytest.raises(TimeoutError, match=r"migrate Walker\[1\].*running Walker\[1\].linger"):
            await chares.migrate(walker, 0, timeout=2)
        await pestering
        return await walker.where()

    assert run_on(2, body) == 1


@pytest.mark.parametrize("seed", range(4))
def test_a_later_destroy_calls_off_a_move_and_an_earlier_one_refuses_it(run_on, seed):
    async def body():
        walkers, single = chares.create_array(Walker, 4), chares.create(Walker)
        walkers[2].linger.send()
        for walker in (walkers[0], walkers[2], single):
            chares.migrate(walker, 3)
        walkers[1].leave.send(wait=False)
        await chares.gather(chares.destroy(walkers), chares.destroy(single))
        for rank in (0, 1):
            with pytest.raises(ReferenceError, match="was destroyed"):
                await chares.migrate(walkers[0], rank)

    run_on(4, body, seed)


def test_the_table_of_moves_forgets_destroyed_chares(run_on):
    async def body():
        walkers = [chares.create(Walker) for _ in range(4)]
        for walker in walkers:
            await chares.migrate(walker, 1 - await walker.where())
            await chares.destroy(walker)
        for walker in walkers:
            with pytest.raises(ReferenceError, match="Walker was destroyed"):
                await walker.where()
        return len(scheduler.current().placement.moved)

    assert run_on(2, body) == 1  # The last entry stays until the next move.


def test_a_chare_can_start_its_own_move_but_not_await_it(run_on):
    async def body():
        walkers = chares.create_array(Walker, 2)
        await walkers[0].leave(wait=False)
        with pytest.raises(RuntimeError, match=r"Walker\[1\] cannot await its own migration"):
            await walkers[1].leave(wait=True)
        await chares.quiescence()
        return await walkers.where()

    assert run_on(4, body) == [3, 3]


def test_a_state_that_cannot_be_sent_is_named_and_stays(run_on, capsys):
    async def body():
        walkers = chares.create_array(Walker, 2)
        await walkers.lock()
        with pytest.raises(TypeError, match=r"state\['mutex'\] of Walker\[0\].*__getstate__"):
            await chares.migrate(walkers[0], 1)
        for _ in range(2):
            assert await chares.balance(lambda loads: 1 - loads.ranks, force=True) == 0
        return await walkers.where()

    assert run_on(2, body) == [0, 1]
    assert capsys.readouterr().err.count("not moving this class: the state['mutex']") == 1


def holder_of(views):
    class Holder(Walker):
        def __init__(self):
            self.first, *self.rest = views(np.zeros((4, 6)))

    return chares.create_array(Holder, 1)[0]


@pytest.mark.parametrize(
    "views",
    [
        lambda grid: (grid, grid[1:-1]),
        lambda grid: (grid, grid),
        lambda grid: (grid[::-1, 2], grid[:, 3], grid[3, :3]),
        lambda grid: (grid.T, np.frombuffer(grid.data, np.uint8)[5:6]),
    ],
)
def test_arrays_that_overlap_still_do_after_moves_and_a_restart(simulate, views):
    class Holder(chares.Chare):
        def __init__(self):
            self.views = views(np.arange(24.0).reshape(4, 6))

        def bump(self):
            for view in self.views:
                view += 1
            return [view.tolist() for view in self.views]

    class Main(chares.Chare):
        async def main(self):
            if hasattr(self, "holder"):
                return await self.holder.bump()
            self.holder = chares.create(Holder)
            for rank in range(3):
                await chares.migrate(self.holder, rank)
                await self.holder.bump()
            await chares.checkpoint()
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        simulate(Main)
    unmoved = Holder()
    assert simulate(Main, ranks=2) == [unmoved.bump() for _ in range(4)][-1]


@pytest.mark.parametrize(
    "views",
    [
        lambda grid: grid,
        lambda grid: grid.T,
        lambda grid: (grid, grid[:0], grid[0, 0], np.broadcast_to(grid, (2, 4, 6))),
    ],
    ids=["rows", "columns", "empty or read-only"],
)
def test_views_that_cannot_change_each_other_move(run_on, views):
    async def body():
        await chares.migrate(holder := holder_of(views), 1)
        return await holder.where()

    assert run_on(2, body) == 1


def test_a_chare_that_cannot_land_ends_the_job(run_on):
    async def body():
        await chares.migrate(chares.create_array(Fragile, 1)[0], 1)

    with pytest.raises(OSError, match="cannot reopen"):
        run_on(2, body)


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda walkers: chares.migrate(walkers[0], 2), ValueError, "the job has 0 to 1"),
        (lambda walkers: chares.migrate(walkers, 1), TypeError, "pick an element"),
        (lambda walkers: chares.migrate(walkers[:1], 1), TypeError, "one by one"),
        (lambda _: chares.migrate(chares.create_group(Walker)[0], 1), ValueError, "keep their"),
        (lambda _: chares.balance("greedy"), TypeError, "such as chares.greedy"),
        (lambda _: chares.balance(lambda _: [0], force=True), ValueError, "each of the 2 chares"),
        (lambda _: chares.balance(lambda _: [0, 2], force=True), ValueError, "from 0 to 1"),
        (lambda _: chares.balance(lambda _: 1 / 0, force=True), ZeroDivisionError, "zero"),
    ],
)
def test_a_mistake_says_what_to_change_and_the_job_goes_on(run_on, mistake, error, message):
    async def body():
        walkers = chares.create_array(Walker, 2)
        await chares.quiescence()
        with pytest.raises(error, match=message):
            await mistake(walkers)
        return await walkers.where()

    assert run_on(2, body) == [0, 1]


def balanced(run_on, seconds, ranks=2, ballast=0, rounds=1, **options):
    """Returns how many chares each balance moved, and each rank's seconds in the end."""

    async def body():
        walkers, moved = chares.create_array(Walker, len(seconds), ballast), []
        for _ in range(rounds):
            await walkers.work(seconds)
            moved.append(await chares.balance(**options))
        return moved, np.bincount(await walkers.where(), seconds, ranks).tolist()

    return run_on(ranks, body)


@pytest.mark.parametrize("balancer", [chares.refine, chares.greedy])
def test_one_balance_evens_out_a_skewed_load_and_the_next_moves_nothing(run_on, balancer):
    moved, seconds = balanced(run_on, [0.9] * 20 + [0.1] * 20, rounds=2, balancer=balancer)
    assert max(seconds) < 10.3
    assert moved[1] == 0
    assert moved[0] <= 10 or balancer is chares.greedy


class Forecaster(Walker):
    def forecast(self, seconds):
        chares.set_load(self, seconds[self.index])


def test_a_declared_load_takes_the_place_of_the_measured_one(run_on):
    async def body():
        walkers = chares.create_array(Forecaster, 4, 0)
        await walkers.work([0, 0, 5, 5])
        await walkers.forecast([3, 3, 0, 0])
        with pytest.raises(ValueError, match="finite number of seconds"):
            await walkers[0].forecast([float("nan")])
        with pytest.raises(TypeError, match="the chare itself"):
            chares.set_load(walkers[0], 1)
        await chares.balance()
        return await walkers.where()

    first, second, *rest = run_on(2, body)
    assert (first + second, rest) == (1, [1, 1])


def test_a_balance_that_would_not_pay_moves_nothing(run_on):
    assert balanced(run_on, [1.04] * 40 + [1.0] * 40)[0] == [0]
    assert balanced(run_on, [9.0, 0.0, 0.0, 0.0])[0] == [0]
    assert balanced(run_on, [1.04] * 40 + [0.96] * 40, force=True)[0] == [1]


def test_a_costly_move_waits_until_the_loss_has_added_up(run_on):
    seconds = [0.02, 0.02, 0, 0]
    assert balanced(run_on, seconds)[0] == [1]
    moved, _ = balanced(run_on, seconds, ballast=40_000_000, rounds=3)
    assert moved == [0, 0, 1]


def test_a_rank_with_half_a_core_is_given_less(run_on, monkeypatch):
    monkeypatch.setattr(SeededTransport, "speed", lambda self: (1, 1 / (1 + self.rank)))
    (moved,), _ = balanced(run_on, [1.0] * 15 + [2.0] * 15)
    assert moved == 5


def test_ranks_take_the_speed_of_the_fastest_core_of_their_host(run_on, monkeypatch):
    rates, seen = [8, 5, 8, 8, 4, 3], []  # Each host has four ranks.
    monkeypatch.setattr(SeededTransport, "speed", lambda self: (rates[self.rank], 1))

    def spy(loads):
        seen.extend(loads.speeds)
        return loads.ranks

    balanced(run_on, [1.0] * 6, ranks=6, balancer=spy, force=True)
    assert seen == [1, 1, 1, 1, 0.5, 0.5]


@pytest.mark.parametrize("every", ["0", "2"])
def test_a_run_can_balance_with_no_call_in_the_program(run_on, monkeypatch, every):
    async def body():
        walkers = chares.create_array(Walker, 8)
        for _ in range(6):
            await walkers.work([0.5] * 4 + [0] * 4)
        return (await walkers.where())[:4]

    assert run_on(2, body) == [0] * 4
    monkeypatch.setenv("CHARES_BALANCE_EVERY", every)
    assert sorted(run_on(2, body)) == [0, 0, 1, 1]


class Caller(Walker):
    def fail(self):
        raise KeyError("failed")

    def call(self):
        self.reply = self.same = self.proxy.fail()

    def call_and_gather(self):
        self.part = self.proxy.fail()
        self.reply = chares.gather(self.part)

    async def catch(self):
        with pytest.raises(KeyError):
            await self.reply


@pytest.mark.parametrize(
    "steps",
    ["call catch move move", "call move catch move catch", "call_and_gather move catch move"],
)
def test_a_failure_that_is_caught_stays_caught_across_moves(run_on, steps):
    async def body():
        caller = chares.create_array(Caller, 1)[0]
        for step in steps.split():
            if step == "move":
                await chares.migrate(caller, 1 - await caller.where())
            else:
                await getattr(caller, step)()

    run_on(2, body)


def test_a_failure_that_is_never_caught_ends_the_job_after_a_move(run_on):
    async def body():
        caller = chares.create_array(Caller, 1)[0]
        await caller.call()
        await chares.migrate(caller, 1)

    with pytest.raises(KeyError, match="failed"):
        run_on(2, body)
