"""Tests the report's figures on a modelled network, and its page in Chromium."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from hypothesis import given, strategies as st
from selenium import webdriver

import chares
from chares.cli import report
from chares.cli.report import curves
from chares.cli.report.run_history import Series, read_history
from chares.runtime import scheduler
from chares.runtime.run_directory.event_log import EventLog

HOSTILE = ["</script><b>", '"><img src=x onerror=alert(1)>', "</style>&amp;", "<!--é"]


@pytest.fixture
def browse(tmp_path):
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync"
    if os.geteuid() == 0:
        flags += " no-sandbox"
    for flag in [*flags.split(), "window-size=1000,800", f"user-data-dir={tmp_path}/browser"]:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:

        def visit(path):
            browser.get(Path(path.strip()).as_uri())
            assert browser.get_log("browser") == []
            assert browser.execute_script("return performance.getEntriesByType('resource')") == []
            assert browser.execute_script("return document.body.scrollWidth") <= 1000
            return lambda selector: browser.find_elements("css selector", selector)

        yield visit


def test_a_learners_page_shows_hostile_labels_and_paths_as_text(shell, write, browse):
    spec = """
        from chares.learners import *

        @discrete
        def words(row):
            yield from row.text.split()

        data = read.jsonl("data.jsonl")
        model = learn(column("label"), using=words, data=data, test=data, learner=SVM())
    """
    rows = ({"label": HOSTILE[n % 4], "text": f"word{n % 4} other{n % 7}"} for n in range(80))
    write("\n".join(map(json.dumps, rows)), "data.jsonl")
    write(spec, "spec.py")
    shell("chares -n 2 --trace --dir <b>&lt; train spec.py")
    find = browse(shell("chares report --dir <b>&lt;").stdout)

    assert find("script, b, img") == []
    assert find("h1")[0].text == "<b>&lt;"
    assert set(HOSTILE) < {cell.text for cell in find("#scores td:first-child")}
    assert [each.text for each in find("h2")] == [
        *("Learning curves", "Scores", "Stages", "Timeline", "Costliest methods", "Chare graph"),
        *("Traffic between ranks", "Recoveries", "Findings"),
    ]
    assert find("#curves polyline")[0].size["width"] > 200
    assert {"Driver", "TaskWorker", "Fit", "ChainWorker"} < {
        each.text for each in find("#graph text")
    }


class Cell(chares.Chare):
    def work(self, crowded):
        scheduler.current().aggregator.transport.now += 0.05 if self.index < crowded else 0.01


class Skewed(chares.Chare):
    """The first rank's four cells take 0.2 s, and each other rank's 0.04 s."""

    async def main(self):
        cells = chares.create_array(Cell, 4 * chares.rank_count())
        for step in range(10):
            await cells.work(4)
            if step == 4:
                await chares.balance()


class Relay(chares.Chare):
    """Rank 1 hears only from rank 0, which itself waits on rank 2."""

    async def main(self):
        cells = chares.create_group(Cell)
        for _ in range(5):
            await cells[2].work(3)
            await cells[1].work(0)


@pytest.fixture
def page_of(monkeypatch, capsys):
    def make(main, ranks, *flags):
        with monkeypatch.context() as patch:
            for name, value in {"TRACE": "1", "NETWORK": "speed=inf", "RANKS": ranks}.items():
                patch.setenv(f"CHARES_{name}", str(value))
            chares.run(main)
        report.main(list(flags))
        return capsys.readouterr().out

    return make


def findings(path):
    return re.findall("<li>(.*?)</li>", Path(path.strip()).read_text())


def test_the_page_shows_an_imbalance_and_its_cure(page_of, browse):
    find = browse(page_of(Skewed, 2))
    assert "Times are virtual" in find(".notice")[0].text
    first, second, *after = (bar.size["height"] for bar in find("#balances rect"))
    assert (first / second, after[0] / after[1]) == pytest.approx((5, 1), abs=0.45)
    assert len(find("#timeline line.balance")) == 1
    assert find("#methods td")[0].text == "Cell.work"
    assert find("#methods td")[3].text == "80"
    said = " ".join(each.text for each in find("#findings li"))
    assert re.search(r"Rank 1 waited on rank 0 for .* then mostly in Cell\.work", said)
    assert "had 1.67 times the mean load, and afterwards had 1." in said


def test_a_part_of_the_trace_can_be_chosen(page_of):
    said = findings(page_of(Skewed, 2, "--from", "0.2", "--to", "0.8"))
    assert said[0].startswith("The ranks spent 60% of their time in methods")
    assert said[1].startswith("Rank 1 waited on rank 0 for 480 ms, or 80% of the time.")


def test_blame_goes_to_the_end_of_a_chain_of_waits(page_of):
    said = findings(page_of(Relay, 3))
    assert "waited on rank 2 for 250 ms, or 83% of the time, as 1 other rank did" in said[1]


def test_many_ranks_are_shown_in_bands(page_of):
    page = Path(page_of(Skewed, 70).strip()).read_text()
    assert "rank 66 to 68" in page
    assert page.count('class="end">rank ') == 24


def test_repeated_work_replaces_lost_work_and_recoveries_are_told(run_directory, capsys):
    start = {"event": "start", "main": "Main", "ranks": 2, "simulation": None, "checkpoint": None}

    def point(step, loss):
        return {"event": "metrics", "series": "fit", "step": step, "loss": loss}

    entries = [
        start | {"continues": False},
        point(0, 99),
        start | {"continues": False},
        point(1, 9),
        {"event": "checkpoint", "seconds": 0.5, "number": 1},
        *(point(2, 8), point(3, 7)),
        {"event": "loss", "reason": "rank 1 on <host> was killed"},
        start | {"continues": True, "checkpoint": 1},
        point(2, 6),
    ]
    run_directory.mkdir()
    EventLog(run_directory).write(*({"time": at} | each for at, each in enumerate(entries)))
    assert read_history(run_directory).series["fit"].rows == {1: {"loss": 9}, 2: {"loss": 6}}
    report.main([])
    path = capsys.readouterr().out
    assert "recovered once, which cost 4 s" in findings(path)[-1]
    page = Path(path.strip()).read_text()
    assert "rank 1 on &lt;host&gt; was killed" in page
    assert "went on from checkpoint 1 on 2 ranks, after 1 s" in page
    assert "chares --trace" in page


def test_curves_may_go_downwards_and_a_loss_that_runs_away_is_told(page_of):
    class Main(chares.Chare):
        def main(self):
            for rate, loss in [
                (1, 3),
                (0.1, 2),
                (0.01, 1),
                (0.001, float("nan")),
                (0, float("inf")),
            ]:
                chares.record("sweep", rate=rate, loss=loss)

    path = page_of(Main, 1)
    assert findings(path)[0] == "In “sweep”, loss was not finite from rate 0.001 on."
    assert Path(path.strip()).read_text().count("<circle") == 3


numbers = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-(10**30), 10**30)


@given(st.lists(st.tuples(numbers, numbers | st.none() | st.text()), min_size=1))
def test_any_figures_are_drawn_within_their_chart(points):
    series = Series("step", is_table=False, run=0)
    for place, value in sorted(points, key=lambda each: each[0]):
        series.add(place, {"loss": value})
    for line in curves.curves(series).iter("polyline"):
        spots = [tuple(map(float, each.split(","))) for each in line.get("points").split()]
        assert all(0 <= x <= 300 and 0 <= y <= 180 for x, y in spots)
