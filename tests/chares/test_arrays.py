"""Tests shapes, placement, destruction, shared memory and flow control."""

import gc
import weakref

import numpy as np
import pytest

import chares
from chares.runtime import scheduler


class Tile(chares.Chare):
    def __init__(self, shared=None):
        self.shared, self.count = shared, 0

    def name(self):
        return self.index

    def where(self):
        return chares.rank()

    def one(self):
        self.count += 1
        return 1

    def mark(self):
        self.shared.array[self.index] += 1

    def look(self):
        return self.shared.array.tolist()

    def keep_a_view(self):
        self.view = self.shared.array[1:].view(np.uint8)


class Striped(Tile, placement=lambda index, shape, ranks: index[1] % ranks):
    pass


class Child(Striped):
    pass


class Lost(Tile, placement=lambda index, shape, ranks: ranks):
    pass


def test_elements_of_a_grid_have_tuples_for_indices(run):
    async def body():
        grid = chares.create_array(Tile, (2, 3, 2))
        assert len(grid) == 12
        assert await grid.name() == list(np.ndindex(2, 3, 2))
        assert await grid[1, np.int64(2), -2].name() == (1, 2, 0)
        assert await grid[:, [2, 0], 1].name() == [(0, 2, 1), (0, 0, 1), (1, 2, 1), (1, 0, 1)]
        assert chares.array_of(grid[0, 1, 1]) == grid
        return repr(grid[0, 1, 1]), await chares.create_array(Tile, (2,)).name()

    assert run(body) == ("<proxy to Tile[0, 1, 1]>", [(0,), (1,)])


@pytest.mark.parametrize(
    ("key", "error", "message"),
    [
        (1, IndexError, r"shape \(2, 3\), so it takes 2 indices"),
        ((0, 3), IndexError, "indices 0 to 2, not 3"),
        ((0, [1, -4]), IndexError, "indices 0 to 2, not -4"),
        ((0, 1.0), TypeError, "a whole number, a slice or a list"),
        ((0, np.array([True, False, True])), TypeError, "a whole number, a slice or a list"),
        ((0, [True, False, True]), TypeError, "a whole number, a slice or a list"),
    ],
)
def test_a_bad_index_says_what_would_do(run, key, error, message):
    async def body():
        chares.create_array(Tile, (2, 3))[key]

    with pytest.raises(error, match=message):
        run(body)


def test_a_class_chooses_its_placement_and_its_subclasses_follow(run_on):
    async def body():
        return await chares.create_array(Child, (2, 4)).where()

    assert run_on(3, body) == [0, 1, 2, 0] * 2


def test_a_placement_beyond_the_ranks_is_named(run):
    async def body():
        await chares.create_array(Lost, 2).where()

    with pytest.raises(ValueError, match=r"placement of Lost\[0\] gave \d; it must return"):
        run(body)


@pytest.mark.parametrize(
    "create",
    [chares.create, chares.create_group, lambda cls: chares.create_array(cls, 2)],
    ids=["single", "group", "array"],
)
def test_a_destroyed_chare_is_freed_and_a_later_call_says_so(run, create):
    alive = weakref.WeakSet()

    class Mortal(Tile):
        def __init__(self):
            super().__init__()
            alive.add(self)

    async def body():
        target = create(Mortal)
        last = target.one()
        await chares.destroy(target)
        assert np.all(np.array(await last) == 1)
        gc.collect()
        assert not alive
        with pytest.raises(ReferenceError, match="Mortal was destroyed before the call to one"):
            await target.one()
        return True

    assert run(body)


def test_a_call_without_a_reply_to_a_destroyed_chare_ends_the_job(run):
    async def body():
        tiles = chares.create_array(Tile, 3)
        chares.destroy(tiles)
        tiles[2].one.send()

    with pytest.raises(ReferenceError, match=r"Tile\[2\] was destroyed.*only after its last call"):
        run(body)


def test_broadcasts_pass_over_destroyed_elements(run):
    async def body():
        tiles = chares.create_array(Tile, 5)
        for index in (0, 3):
            chares.destroy(tiles[index])
        outcome = await tiles.name(), await tiles.one.reduce(chares.SUM)
        await chares.gather(*map(chares.destroy, tiles[[1, 2, 4]]))
        with pytest.raises(ReferenceError, match="every element of Tile was destroyed"):
            await tiles.one.reduce(chares.SUM)
        await chares.destroy(tiles)
        return outcome

    assert run(body) == ([None, 1, 2, None, 4], 3)


def test_each_host_has_one_copy_of_a_shared_array(run_on):
    async def body():
        shared = await chares.create_shared(6, np.int16, fill=np.arange(6) * 10)
        tiles = chares.create_group(Tile, shared)
        await tiles.mark()
        views = await tiles.look()
        await chares.destroy(shared)
        with pytest.raises(ReferenceError, match="shared array was destroyed"):
            await tiles[5].look()
        return views

    assert run_on(6, body) == [[1, 11, 21, 31, 40, 50]] * 4 + [[0, 10, 20, 30, 41, 51]] * 2


@pytest.mark.parametrize("seed", range(6))
def test_a_shared_array_outlives_earlier_calls_that_a_pause_holds_or_moves(run_on, seed):
    class Reader(chares.Chare):
        def read(self, shared):
            return int(shared.array.sum())

    async def body():
        readers = chares.create_array(Reader, 4)
        for step in range(20):
            shared = await chares.create_shared(2, fill=1)
            moves = [chares.balance(lambda at: (at.ranks + 1) % 3, force=True) for _ in range(2)]
            for _ in range(step % 10):  # This reaches ever later stages of the pause.
                await chares.sleep(0)
            sums = chares.gather(readers.read(shared), chares.create(Reader).read(shared))
            await chares.gather(chares.destroy(shared), *moves)
            assert await sums == [[2] * 4, 2]

    run_on(3, body, seed)


def test_a_view_of_shared_memory_is_never_moved_as_a_private_copy(run_on):
    async def body():
        tile = chares.create_array(Tile, 1, await chares.create_shared(3))[0]
        await chares.migrate(tile, 1)
        await tile.keep_a_view()
        await chares.migrate(tile, 0)

    with pytest.raises(TypeError, match=r"\['view'\] of Tile\[0\] is a view of a shared array"):
        run_on(2, body)


def test_a_restart_keeps_shapes_placements_shared_arrays_and_the_destroyed(simulate):
    class Main(chares.Chare):
        tiles = None

        async def main(self):
            if self.tiles is None:
                self.tiles = chares.create_array(
                    Tile, 3, await chares.create_shared(3, int, fill=7)
                )
                self.grid, self.gone = chares.create_array(Striped, (1, 4)), chares.create(Tile)
                self.tiles[0].mark.send()
                await chares.gather(chares.destroy(self.tiles[1]), chares.destroy(self.gone))
                await chares.checkpoint()
                raise ConnectionError
            with pytest.raises(ReferenceError, match="was destroyed"):
                await self.gone.one()
            return await self.tiles.look(), await self.grid.where(), await self.grid[0, 3].name()

    with pytest.raises(ConnectionError):
        simulate(Main, ranks=2)
    assert simulate(Main, ranks=7) == ([[8, 7, 7], None, [8, 7, 7]], [0, 1, 2, 3], (0, 3))


def test_drain_keeps_a_receivers_queue_short(run_on):
    class Slow(chares.Chare):
        longest = 0

        def take(self):
            here = scheduler.current()
            here.aggregator.transport.network.now += 0.01
            self.longest = max(self.longest, len(here.queue))
            return self.longest

    def flood(window):
        async def body():
            slow = chares.create_group(Slow)[1]
            for count in range(1, 400):
                slow.take.send()
                if count % window == 0:
                    await chares.drain(slow)
            return await slow.take()

        return run_on(2, body)

    assert flood(10) <= 11
    assert flood(1000) > 100


class Lingerer(chares.Endpoint):
    async def total(self):
        return await chares.allreduce(self, chares.SUM, 1)

    async def nap(self, seconds):
        await chares.sleep(seconds)
        return seconds

    async def tick(self, witness):
        try:
            while True:
                await chares.gather(chares.sleep(1e6), self.nap(1e6), chares.until(lambda: False))
        finally:
            witness.note.send()

    async def watch_a_failure(self, other):
        await other.nap("soon")

    def note(self):
        self.notes = getattr(self, "notes", 0) + 1
        return self.notes


def test_destroy_lets_the_methods_that_owe_a_reply_return(run):
    async def body():
        array = chares.create_array(Lingerer, 5)
        totals = array.total()
        chares.destroy(array)
        return await totals

    assert run(body) == [5] * 5


def test_destroy_cancels_the_methods_that_were_sent(run):
    async def body():
        array, witness = chares.create_array(Lingerer, 3), chares.create(Lingerer)
        array.tick.send(witness)
        await chares.destroy(array)
        await chares.quiescence()
        return await witness.note()

    assert run(body) == 4


def test_destroy_waits_for_a_bounded_time_and_not_for_later_calls(run_on):
    async def body():
        array = chares.create_array(Lingerer, 1)
        first = array[0].nap(3)
        with pytest.raises(
            TimeoutError, match=r"destroy Lingerer\[0\].*running Lingerer\[0\].nap;"
        ):
            await chares.destroy(array, timeout=1)
        chares.destroy(array)
        with pytest.raises(ReferenceError, match="destroyed before nap returned"):
            await array[0].nap(1e6)
        return await first

    assert run_on(2, body) == 3


def test_a_failure_that_a_cancelled_method_awaited_ends_the_job(run_on):
    async def body():
        watcher = chares.create_array(Lingerer, 1)[0]
        watcher.watch_a_failure.send(chares.create_array(Lingerer, 1)[0])
        chares.destroy(watcher)

    with pytest.raises(TypeError):
        run_on(1, body)
