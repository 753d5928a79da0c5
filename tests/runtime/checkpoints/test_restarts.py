"""A restart keeps the placement and the groups' states, and an unsavable state is found early."""

import threading

import numpy as np
import pytest

import chares
from chares.runtime.checkpoints.manifest import read_manifest

constructed = []
DEFAULTS = {"rate": 1}


class CrashError(Exception):
    pass


class Count(chares.Chare):
    def __init__(self):
        constructed.append(self.index)
        self.count, self.scaffold = 0, "only at first"

    def add(self):
        self.count += self.index + 1
        vars(self).pop("scaffold", None)

    def tell(self):
        return self.count, hasattr(self, "scaffold")


class Merging(Count):
    def __merge_state__(self, index, state):
        assert state["count"] == index + 1
        self.count += state["count"]


class Locked(Count):
    """A group of which exactly one element cannot be saved."""

    def __init__(self):
        super().__init__()
        self.lock = threading.Lock() if self.index == 1 else None


class Choosy(Locked):
    def __getstate__(self):
        return {"count": self.count}

    def tell(self):
        return self.count, self.lock is not None


class Mapped(Count):
    def __init__(self):
        super().__init__()
        self.table = np.load("table.npy", mmap_mode="r")


class Loading(Count):
    def __init__(self):
        super().__init__()
        self.proxy.load.send()

    def load(self):
        self.count += 10


class Lending(chares.Chare):
    """A group whose constructor hands its objects to something that is not saved."""

    def __init__(self):
        constructed.append(self.index)
        self.weights, self.log, self.current = np.zeros(2), [], DEFAULTS
        self.view = lambda parts=(self.weights, self.log): (parts[0].tolist(), parts[1])

    def __getstate__(self):
        return {name: value for name, value in vars(self).items() if name != "view"}

    def add(self):
        self.weights += 1
        self.log.append(self.index)
        self.current = {"rate": 2}

    def tell(self):
        return *self.view(), self.current, DEFAULTS


class Layered(chares.Chare):
    def __init__(self):
        constructed.append(self.index)
        self.table = np.zeros((2, 2))
        self.rows = list(self.table)

    def add(self):
        self.rows[1] += 1

    def tell(self):
        self.add()
        return self.table.tolist()


class Emptied(Count):
    def add(self):
        vars(self).clear()

    def tell(self):
        return vars(self)


@pytest.fixture
def restarted(simulate):
    """Returns what a group tells, once it has counted on 3 ranks and restarted on `ranks`."""

    def run(cls, ranks):
        class Main(chares.Chare):
            def __init__(self):
                self.group, self.has_counted = chares.create_group(cls), False

            async def main(self):
                if not self.has_counted:
                    await self.group.add()
                    self.has_counted = True
                    await chares.checkpoint()
                    raise CrashError
                return await self.group.tell()

        with pytest.raises(CrashError):
            simulate(Main, ranks=3)
        constructed.clear()
        told = simulate(Main, ranks=ranks)
        assert sorted(constructed) == list(range(ranks))
        return told

    return run


@pytest.mark.parametrize("cls", [Count, Merging])
def test_a_group_keeps_its_states_on_as_many_ranks(restarted, cls):
    assert restarted(cls, 3) == [(1, False), (2, False), (3, False)]


def test_a_group_keeps_what_its_constructor_made_and_its_getstate_left_out(restarted):
    assert restarted(Choosy, 3) == [(1, False), (2, True), (3, False)]


@pytest.mark.parametrize(
    ("cls", "first"),
    [
        (Loading, (11, False)),
        (Lending, ([1, 1], [0], {"rate": 2}, {"rate": 1})),
        (Layered, [[0, 0], [2, 2]]),
        (Emptied, {}),
    ],
)
def test_running_a_groups_constructor_again_does_not_change_its_result(restarted, cls, first):
    assert restarted(cls, 3)[0] == first


@pytest.mark.parametrize("cls", [Locked, Mapped])
def test_a_group_that_cannot_be_saved_is_built_again_whole(restarted, capsys, cls):
    np.save("table.npy", np.ones(3))
    assert restarted(cls, 3) == [(0, True)] * 3
    warning, _ = capsys.readouterr().err.splitlines()
    assert "would start afresh after a restart" in warning


@pytest.mark.parametrize(("ranks", "counts"), [(1, [6]), (2, [4, 2]), (5, [1, 2, 3, 0, 0])])
def test_on_another_count_each_old_state_is_merged_once(restarted, ranks, counts):
    assert [count for count, _ in restarted(Merging, ranks)] == counts


def test_a_group_that_cannot_merge_says_that_it_starts_afresh(restarted, capsys):
    assert restarted(Count, 2) == [(0, True)] * 2
    assert "the group Count starts afresh, as it was saved on 3 ranks" in capsys.readouterr().err


class Place(chares.Chare):
    def where(self):
        return chares.rank()

    def hoard(self, is_holding=True):
        self.things = [threading.Lock()] if is_holding else []

    async def borrow(self):
        self.hoard()
        await chares.create(Place).where()
        self.hoard(False)


@pytest.mark.parametrize(("ranks", "expected"), [(3, [2, 2, None, 0, 1, 1]), (2, [0] * 2)])
def test_a_restart_keeps_the_placement_on_as_many_ranks(simulate, ranks, expected):
    class Main(chares.Chare):
        def __init__(self):
            self.cells, self.single = chares.create_array(Place, 6), chares.create(Place)
            self.restarts = 0

        async def main(self):
            if not self.restarts:
                for cell, rank in zip(self.cells, [2, 2, 0, 0, 1, 1], strict=True):
                    await chares.migrate(cell, rank)
                await chares.destroy(self.cells[2])
                await chares.migrate(self.single, (await self.single.where() + 1) % 3)
                self.home = await self.single.where()
            self.restarts += 1
            if self.restarts < 3:
                await chares.checkpoint()
                raise CrashError
            assert ranks != 3 or await self.single.where() == self.home
            return await self.cells.where()

    for seed in range(2):
        with pytest.raises(CrashError):
            simulate(Main, ranks=3, seed=seed)
    assert simulate(Main, ranks=ranks)[: len(expected)] == expected


@pytest.mark.parametrize("made_at", [0, 5])
def test_an_unsavable_state_is_reported_at_the_first_chance(simulate, made_at):
    steps = []

    class Main(chares.Chare):
        async def main(self):
            for step in range(10):
                steps.append(step)
                if step == made_at:
                    chares.create_array(Place, 3)[2].hoard.send()
                await chares.checkpoint(every_seconds=3600)

    with pytest.raises(TypeError, match=r"state\['things'\]\[0\] of Place\[2\] has the type lock"):
        simulate(Main)
    assert steps[-1] == made_at


def test_a_state_that_is_unsavable_only_during_a_call_is_no_error(simulate):
    class Main(chares.Chare):
        async def main(self):
            chares.create_array(Place, 3).borrow.send()
            await chares.checkpoint(every_seconds=3600)
            return "done"

    assert simulate(Main) == "done"


def test_the_first_chance_writes_nothing_unless_a_save_is_due(simulate, run_directory):
    class Main(chares.Chare):
        async def main(self):
            chares.create_array(Place, 3), chares.create_group(Locked)
            await chares.checkpoint(every_seconds=3600)
            return (run_directory / "checkpoints").exists()

    assert simulate(Main) is False


def test_a_state_that_becomes_unsavable_later_is_found_long_before_the_save(simulate):
    steps = []

    class Main(chares.Chare):
        async def main(self):
            places = chares.create_array(Place, 3)
            for step in range(100):
                steps.append(step)
                await chares.gather(places[2].hoard(step >= 5), chares.sleep(10))
                await chares.checkpoint(every_seconds=3600)

    with pytest.raises(TypeError, match="has the type lock"):
        simulate(Main)
    assert steps[-1] < 10


def test_a_class_that_a_restart_would_not_find_is_refused(shell, write):
    program = """
        import collections
        import chares

        class Main(chares.Chare):
            async def main(self):
                self.row = collections.namedtuple("Row", "a")(1)
                await chares.checkpoint(every_seconds=3600)

        chares.run(Main)
    """
    write(program, "app.py")
    said = shell("chares -n 1 run app.py", status=1).stderr
    assert "a restart would not find the class __main__:Row" in said


def test_a_checkpoint_has_no_byte_that_its_checksums_miss(simulate, run_directory):
    class Main(chares.Chare):
        async def main(self):
            for cls in (Count, Locked, Place):
                chares.create_group(cls)
            await chares.checkpoint()
            raise CrashError

    with pytest.raises(CrashError):
        simulate(Main)
    manifest = read_manifest(folder := run_directory / "checkpoints" / "1")
    listed = sum(chunk.size for chunk in (*manifest.chunks, *manifest.group_states))
    assert listed == sum(part.stat().st_size for part in folder.glob("part-*"))
    assert [chunk.collection.label() for chunk in manifest.group_states] == ["Count"] * 3
