"""A trace holds every call, message, move, pause and checkpoint, and changes nothing."""

import itertools
import json
import tracemalloc
from collections import Counter, defaultdict

import pytest

import chares
from chares.runtime.trace import perfetto
from chares.runtime.trace.reading import open_trace


class Cell(chares.Chare):
    def poke(self, hops):
        if hops:
            chares.array_of(self.proxy)[(self.index + 3) % 7].poke.send(hops - 1)
        order.append(self.index)


class Main(chares.Chare):
    def __init__(self, dies=False):
        self.cells, self.dies = chares.create_array(Cell, 7), dies

    async def main(self):
        self.cells.poke.send(2)
        await chares.quiescence()
        await chares.migrate(self.cells[6], 0)
        dies, self.dies = self.dies, False
        await chares.checkpoint()
        if dies:
            raise ConnectionError


order = []


@pytest.fixture
def traced(monkeypatch, run_directory):
    monkeypatch.setenv("CHARES_TRACE", "1")
    return lambda: json.loads((run_directory / "trace.json").read_text())["traceEvents"]


@pytest.mark.parametrize(("ranks", "seed"), [(2, 0), (3, 1), (9, 2), (21, 3)])
def test_the_export_has_everything_once(simulate, traced, ranks, seed):
    simulate(Main, ranks=ranks, seed=seed)
    events = [each for each in traced() if each["ph"] == "X"]
    names = Counter((each["cat"], each["name"]) for each in events)
    assert (names["method", "Cell.poke"], names["call", "Cell.poke"]) == (21, 15)
    assert names["migration", "Cell[6] moves to rank 0"] == names["checkpoint", "checkpoint"] == 1
    assert names["pause", "pause"] == ranks
    assert min(each["ts"] for each in events) >= 0

    sent = {each["bind_id"]: each for each in events if each.get("flow_out")}
    received = [each for each in events if each.get("flow_in")]
    assert len(received) > 10 * (ranks - 1)
    for end in received:
        start = sent.pop(end["bind_id"])
        assert (start["args"], start["cat"]) == (end["args"], end["cat"])
        assert (start["name"], start["ts"] < end["ts"]) == (f"to rank {end['pid'] - 1}", True)
    # They belong to a wave at the job's end.
    assert all(each["cat"] == "signal" for each in sent.values())

    threads = defaultdict(list)
    for each in (x for x in events if x["dur"]):
        threads[each["tid"]].append((each["ts"], each["ts"] + each["dur"]))
    for spans in threads.values():
        assert all(end <= start for (_, end), (start, _) in itertools.pairwise(sorted(spans)))


def test_a_seed_takes_the_same_course_with_a_trace(simulate, monkeypatch):
    def course(seed):
        order.clear()
        simulate(Main, ranks=4, seed=seed)
        return tuple(order)

    plain = list(map(course, range(4)))
    monkeypatch.setenv("CHARES_TRACE", "1")
    assert list(map(course, range(4))) == plain
    assert len(set(plain)) > 1


def test_a_resumed_job_adds_to_the_trace(simulate, traced, run_directory):
    with pytest.raises(ConnectionError):
        simulate(Main, True, ranks=2)
    simulate(Main, True, ranks=3)
    assert [(x.start, x.rank) for x in open_trace(run_directory).tracks] == [
        (1, 0),
        (1, 1),
        (2, 0),
        (2, 1),
        (2, 2),
    ]
    assert sum(x["name"] == "Cell.poke" and x["cat"] == "method" for x in traced()) == 42


class Flood(chares.Chare):
    async def main(self):
        cells, sizes = chares.create_array(Cell, 500), []
        for _ in range(80):
            await cells.poke(0)
            order.clear()
            sizes.append(tracemalloc.get_traced_memory()[0])
        return max(sizes) - sizes[0]


def test_memory_is_bounded_and_so_is_the_export(traced, run_directory, monkeypatch, capsys):
    monkeypatch.setattr(perfetto, "MOST_EVENTS", 1000)
    tracemalloc.start()
    try:
        assert chares.run(Flood) < 500_000
    finally:
        tracemalloc.stop()
    assert (run_directory / "trace/1/0.events").stat().st_size > 40 * 40_000
    assert 900 < len(traced()) < 1010
    assert "choose another part with chares report --from" in capsys.readouterr().err


def test_a_trace_that_cannot_be_written_costs_only_a_warning(traced, run_directory, capsys):
    class Spoiler(chares.Chare):
        async def main(self):
            (run_directory / "trace/1").rename(run_directory / "trace/gone")
            return "done"

    assert chares.run(Spoiler) == "done"
    assert capsys.readouterr().err.count("its trace ends here") == 1


def test_a_file_cut_short_by_a_kill_still_opens(simulate, traced, run_directory):
    simulate(Main)
    whole = [each.count for each in open_trace(run_directory).tracks]
    for name in ("1.events", "1.names"):
        with (run_directory / "trace/1" / name).open("ab") as file:
            file.write(b'[true, 1, "half')
    assert [each.count for each in open_trace(run_directory).tracks] == whole
