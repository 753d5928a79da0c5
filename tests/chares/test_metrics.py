import json

import numpy as np
import pytest

import chares
from chares import progress_display
from chares.runtime.run_directory.event_log import EventLog, read


class Gauge(chares.Chare):
    def measure(self):
        chares.record("gauges", step=np.int64(self.index), value=np.float32(0.5), lost=np.nan)


def test_every_rank_records_in_one_file_of_strict_json(simulate, run_directory):
    class Main(chares.Chare):
        async def main(self):
            chares.create_group(Gauge).measure.send()

    simulate(Main)
    lines = (run_directory / "metrics.jsonl").read_text().splitlines()
    first, *middle, last = (json.loads(line, parse_constant=pytest.fail) for line in lines)
    assert (first["event"], first["ranks"], last["state"]) == ("start", 3, "finished")
    figures = sorted((x["series"], x["step"], x["value"], x["lost"]) for x in middle)
    assert figures == [("gauges", step, 0.5, None) for step in range(3)]


@pytest.mark.parametrize(
    ("figures", "message"),
    [
        ({"x": 1}, "a place and figures"),
        ({"time": 1, "y": 2}, "another name"),
        ({"x": [1], "y": 2}, "not a list"),
    ],
)
def test_bad_figures_are_refused(figures, message):
    class Main(chares.Chare):
        def main(self):
            chares.record("series", **figures)

    with pytest.raises((TypeError, ValueError), match=message):
        chares.run(Main)


def test_a_line_cut_short_costs_only_itself(tmp_path):
    (tmp_path / "metrics.jsonl").write_text('{"time": 1, "event": "a"}\n{"time": 2, "ev')
    EventLog(tmp_path).write({"time": 3, "event": "b"})
    assert [each["event"] for each in read(tmp_path)] == ["a", "b"]


def test_progress_shows_the_time_left_and_the_last_checkpoint(simulate, monkeypatch, capsys):
    class Main(chares.Chare):
        async def main(self):
            with chares.progress("relax", 100) as update:
                # The work starts from the middle, as after a restart.
                for done in (50, 60, 70, 80):
                    update(done, "calm")
                    await chares.checkpoint(every_seconds=15)
                    await chares.sleep(10)

    monkeypatch.setattr(progress_display, "_SECONDS_BETWEEN_LINES", 0)
    simulate(Main, ranks=1)
    assert capsys.readouterr().err.splitlines() == [
        "relax: 50%, calm",
        "relax: 60%, calm, 40 s left, not saved yet",
        "relax: 70%, calm, 30 s left, not saved yet",
        "relax: 80%, calm, 20 s left, saved 10 s ago",
        "relax: done, 40.0 s, calm",
    ]
