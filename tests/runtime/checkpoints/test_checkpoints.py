import dataclasses
import errno
import os
import threading

import numpy as np
import pytest

import chares
from chares.cli import inspect
from chares.runtime import class_names, codec
from chares.runtime.checkpoints import program_identity
from chares.runtime.run_directory.directory import RunDirectory

crash_at = set()
constructed = []


class CrashError(Exception):
    pass


class Cell(chares.Chare):
    __slots__ = ("steps",)

    def __init__(self):
        self.values, self.steps = np.full(700, self.index + 0.1), 0

    def grow(self):
        self.values, self.steps = np.sin(self.values) + self.steps, self.steps + 1
        return self.values.sum()


class Counter(chares.Chare):
    def __init__(self):
        self.lock, self.count = threading.Lock(), 0

    def __getstate__(self):
        return self.count

    def __setstate__(self, count):
        self.lock, self.count = threading.Lock(), count

    def add(self):
        with self.lock:
            self.count += 1
        return self.count


class Local(chares.Chare):
    def __init__(self, word):
        self.word, self.lock = word, threading.Lock()

    def where(self):
        return self.word, self.index, chares.rank()


class Main(chares.Chare):
    def __init__(self):
        constructed.append(self)
        self.cells, self.locals = chares.create_array(Cell, 11), chares.create_group(Local, "hi")
        self.counters, self.totals = [], []

    async def main(self):
        while len(self.totals) < 6:
            self.totals.append(await self.cells.grow.reduce(chares.SUM))
            self.counters.append(chares.create(Counter))
            for counter in self.counters:
                counter.add.send()
            if len(self.totals) in crash_at:
                crash_at.remove(len(self.totals))
                raise CrashError
            await chares.checkpoint()
        places = [("hi", rank, rank) for rank in range(chares.rank_count())]
        assert await self.locals.where() == places
        return self.totals, await chares.gather(*(counter.add() for counter in self.counters))


@pytest.fixture
def crashed(simulate, run_directory):
    """Leaves the checkpoints of a job that saved twice on 3 ranks and then failed."""
    crash_at.add(3)
    with pytest.raises(CrashError):
        simulate(Main)
    constructed.clear()
    return run_directory / "checkpoints" / "2"


@pytest.mark.parametrize("counts", [(1, 4, 2), (5, 1, 3), (2, 16, 1), (7, 3, 7)])
def test_restarts_on_other_rank_counts_give_the_undisturbed_result(simulate, counts):
    expected = simulate(Main)
    assert expected[1] == [7, 6, 5, 4, 3, 2]
    constructed.clear()
    crash_at.update({3, 5})
    for seed, ranks in enumerate(counts[:2]):
        with pytest.raises(CrashError):
            simulate(Main, ranks=ranks, seed=seed)
    assert simulate(Main, ranks=counts[2]) == expected
    assert len(constructed) == 1


def test_every_rank_writes_a_part_and_a_finished_job_leaves_none(simulate, crashed):
    assert sorted(os.listdir(crashed.parent)) == ["1", "2"]
    assert sorted(os.listdir(crashed)) == ["manifest", "part-0", "part-1", "part-2"]
    simulate(Main)
    assert not crashed.parent.exists()


def test_a_checkpoint_that_was_never_finished_is_ignored(simulate, crashed):
    (crashed.parent / "draft").mkdir()
    (crashed.parent / "draft" / "part-0").write_bytes(b"half")
    assert simulate(Main)[1] == [7, 6, 5, 4, 3, 2]
    assert not constructed


def damage(path, harm):
    data = bytearray(path.read_bytes())
    if isinstance(harm, int):
        data[harm] ^= 1
    path.write_bytes(data[:-9] if harm == "cut" else data)
    if harm == "delete":
        path.unlink()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", ["manifest", "part-1"])
@pytest.mark.parametrize("harm", [3, 300, -30, "cut", "delete"])
def test_a_damaged_checkpoint_falls_back_to_the_one_before(simulate, crashed, capsys, name, harm):
    damage(crashed / name, harm)
    result = simulate(Main, ranks=2)
    assert not constructed
    said = capsys.readouterr().err
    assert f"{crashed / name} is damaged" in said
    assert "falling back to checkpoint 1" in said
    assert result == simulate(Main)


def test_a_damaged_checkpoint_does_not_push_out_the_good_one(simulate, crashed):
    damage(crashed / "part-0", -30)
    crash_at.add(3)
    with pytest.raises(CrashError):
        simulate(Main)
    assert sorted(os.listdir(crashed.parent)) == ["1", "3", "damaged-2"]


def test_damage_to_a_shared_array_is_found_before_anything_runs(simulate, run_directory):
    class Sharing(chares.Chare):
        async def main(self):
            if hasattr(self, "handle"):
                return self.handle.array.sum()
            self.handle = await chares.create_shared(10_000)
            for _ in range(2):
                self.handle.array[:] += 1
                await chares.checkpoint()
            raise CrashError

    with pytest.raises(CrashError):
        simulate(Sharing, ranks=6)
    damage(run_directory / "checkpoints" / "2" / "part-0", -30)
    assert simulate(Sharing, ranks=6) == 10_000


def test_if_both_are_damaged_nothing_is_lost(simulate, crashed):
    for folder in crashed.parent.iterdir():
        damage(folder / "part-1", "cut")
    before = contents(crashed.parent)
    with pytest.raises(chares.InputError, match=r"2/part-1 is damaged.*--fresh"):
        simulate(Main)
    assert contents(crashed.parent) == before


def test_a_full_disk_leaves_the_checkpoints_alone_and_the_job_goes_on(
    simulate, crashed, monkeypatch, capsys
):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = contents(crashed.parent)
    monkeypatch.setattr(os, "fsync", full)
    crash_at.add(5)
    with pytest.raises(CrashError):
        simulate(Main)
    assert contents(crashed.parent) == before
    assert capsys.readouterr().err.count("(No space left on device)") == 1


def test_another_main_class_never_takes_the_checkpoint(crashed, monkeypatch):
    class Other(chares.Chare):
        async def main(self):
            pass

    monkeypatch.setenv("CHARES_START", "resume")
    with pytest.raises(chares.InputError, match="the main class changed"):
        chares.run(Other)


@pytest.mark.parametrize("place", ["1", "2", "earlier-job/1"])
@pytest.mark.parametrize("version", ["test", "one that would drop the checkpoints"])
def test_a_newer_format_is_refused_by_name_and_left_alone(simulate, crashed, write, place, version):
    path = write(
        b"chares checkpoint 12\n\xff, and no checksum", crashed.parent / place / "manifest"
    )
    before = contents(crashed.parent)
    message = f"{path} has checkpoint format version 12, and this release reads up to "
    with pytest.raises(chares.InputError, match=message):
        simulate(Main, version=version)
    with pytest.raises(chares.InputError, match=message):
        inspect.main([str(path)])
    assert contents(crashed.parent) == before


def test_a_class_that_is_gone_is_named_and_is_no_damage(simulate, crashed, monkeypatch):
    monkeypatch.delitem(class_names._named, class_names.name_of(Counter))
    monkeypatch.delitem(globals(), "Counter")
    before = contents(crashed.parent)
    with pytest.raises(chares.InputError, match=r"holds the class .*:Counter, which the program"):
        simulate(Main)
    assert contents(crashed.parent) == before


@dataclasses.dataclass
class Options:
    words: set
    table: np.ndarray


def test_the_digest_of_the_arguments_goes_by_their_values_alone(monkeypatch):
    def digest(*arguments):
        return program_identity.identify(Main, arguments)[program_identity.ARGUMENTS]

    one, other = set(range(0, 24, 8)), set(range(16, -1, -8))
    assert list(one) != list(other)
    usual = digest(Options(one, np.eye(30)))
    monkeypatch.setattr(codec.wire, "INLINE_BYTES", 1 << 20)
    assert digest(Options(other, np.asfortranarray(np.eye(30)))) == usual
    assert digest(Options(one, np.eye(30) * 2)) != usual
    assert len({digest(each)[0] for each in (1, 1.0, True, "1", [1], (1,), {1}, {1: 1})}) == 8


def test_the_same_bytes_are_the_same_program_under_another_python(monkeypatch):
    saved = program_identity.identify(Main, ())
    monkeypatch.setattr("ast.unparse", lambda tree: "as a later release would print it")
    now = program_identity.identify(Main, ())
    assert now != saved
    assert program_identity.differences(saved, now) == []


def test_another_version_starts_afresh(simulate, crashed):
    simulate(Main, version="other")
    assert len(constructed) == 1


def test_the_interval_is_kept_unless_overridden(simulate, monkeypatch, run_directory):
    class Timed(chares.Chare):
        async def main(self):
            for _ in range(10):
                await chares.sleep(1)
                await chares.checkpoint(every_seconds=2.9)
            return sorted(int(path.name) for path in run_directory.glob("checkpoints/*"))

    assert simulate(Timed) == [2, 3]
    monkeypatch.setenv("CHARES_CHECKPOINT_EVERY", "0")
    assert simulate(Timed) == [9, 10]


class Awkward(chares.Chare):
    async def doze(self):
        await chares.sleep(100)

    async def save(self):
        await chares.checkpoint()

    def hoard(self):
        self.things = [threading.Lock()]

    def breed(self):
        chares.create(OneWay)


class OneWay(chares.Chare):
    def __getstate__(self):
        return 1, 2


@pytest.mark.parametrize(
    ("method", "error", "message"),
    [
        ("doze", RuntimeError, r"Awkward\[1\].doze on rank 1 waits for chares.sleep\(100\)"),
        ("save", RuntimeError, "only main can checkpoint"),
        ("hoard", TypeError, r"state\['things'\]\[0\] of Awkward\[1\] has the type lock"),
        (
            "breed",
            TypeError,
            "of OneWay gives no dict of attributes, so its class needs a __setstate__",
        ),
    ],
)
def test_what_cannot_be_saved_is_named(simulate, method, error, message):
    class Saver(chares.Chare):
        async def main(self):
            getattr(chares.create_array(Awkward, 3)[1], method).send()
            await chares.checkpoint()

    with pytest.raises(error, match=message):
        simulate(Saver)


def test_a_users_own_folders_are_never_taken_over(simulate, run_directory, write):
    theirs = write("precious", run_directory / "checkpoints" / "1000" / "weights")
    with pytest.raises(chares.InputError, match="was not made by chares"):
        simulate(Main)
    assert theirs.read_text() == "precious"


def test_two_jobs_cannot_share_a_directory(simulate, run_directory, monkeypatch):
    monkeypatch.setattr("chares.runtime.run_directory.directory._LOCK_SECONDS", 0)
    other = RunDirectory(run_directory)
    other.claim()
    with pytest.raises(chares.InputError, match="in use by another job"):
        simulate(Main)
    other.release()
