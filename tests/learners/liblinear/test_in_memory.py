"""On small data the command starts no job, and gives what a job would."""

import gzip
import json
import os
from pathlib import Path

import pytest

from chares.learners.commands import linear_in_memory, linear_job
from chares.learners.liblinear.solvers import SOLVERS

IN_A_JOB = "--dir kept"


@pytest.fixture
def jobs(monkeypatch):
    """Lists the jobs that are launched."""
    launched, found = linear_job.launched, []
    monkeypatch.setattr(linear_job, "launched", lambda *given: found.append(1) or launched(*given))
    monkeypatch.setattr(linear_in_memory, "_WORTH_THREADS", 0)
    monkeypatch.setattr("chares.learners.linear.in_memory._WORTH_THREADS", 0)
    monkeypatch.setattr("chares.usable_cores", lambda: 3)
    return found


@pytest.mark.parametrize(
    ("flags", "classes"),
    [
        *((f"-s {solver}", 6) for solver in SOLVERS),
        *((f"-s {solver} -B 1 -c 50", 2) for solver in (1, 3, 5, 13)),
        ("-s 2 -B 1 -R -w1 3", 19),
    ],
)
@pytest.mark.parametrize("slice_work", [700, 4_000_000])
def test_the_model_and_report_are_a_jobs(
    linear, clusters, jobs, monkeypatch, flags, classes, slice_work
):
    monkeypatch.setattr("chares.learners.linear.objective._SLICE_WORK", slice_work)
    clusters(classes, centre=flags == "-s 21").rename("data")
    found = []
    for before in "", IN_A_JOB:
        report = json.loads(linear(f"train --json {flags} data model", before=before).out)
        del report["training"]["seconds"]
        found.append((report, Path("model").read_text()))
    assert found[0] == found[1]
    assert len(jobs) == 1


@pytest.mark.parametrize(
    ("flags", "classes"),
    [("-s 1 -v 3", 6), ("-s 6 -v 2", 2), ("-s 13 -v 3 -B 1", 3), ("-s 21 -v 2", 2)],
)
def test_cross_validation_gives_a_jobs_scores(linear, clusters, jobs, flags, classes):
    clusters(classes, centre=1).rename("data")
    here, there = (linear(f"train --json {flags} data", before=x).out for x in ("", IN_A_JOB))
    assert json.loads(here) == json.loads(there)
    assert len(jobs) == 1


@pytest.mark.parametrize(
    ("flags", "classes"), [("-s 0 -B 2 -w1 2", 2), ("-s 2", 6), ("-s 11 -B 1 -p 0.1", 3)]
)
def test_the_search_makes_a_jobs_trials(linear, clusters, jobs, flags, classes):
    clusters(classes, examples=60).rename("data")
    line = f"train --json -C -c 0.25 -v 2 {flags} data"
    here, there = (json.loads(linear(line, before=x).out)["trials"] for x in ("", IN_A_JOB))
    assert here == [pytest.approx(each, rel=1e-6) for each in there]
    assert len(jobs) == 1


def test_packed_files_globs_and_scattered_indices_need_no_job(linear, write, jobs):
    write(gzip.compress(b"1 1:1\n1 7:1\n"), "part1.gz"), write("2 90000:0.5\n", "part2")
    linear("train part* here")
    assert sorted(os.listdir()) == ["here", "part1.gz", "part2"]
    linear("train part* there", before=IN_A_JOB)
    assert Path("here").read_text() == Path("there").read_text()
    assert len(jobs) == 1


@pytest.mark.parametrize("limit", ["_MOST_BYTES", "_MOST_WORK", "_MOST_WEIGHTS"])
def test_larger_work_is_left_to_a_job(linear, clusters, jobs, monkeypatch, limit):
    monkeypatch.setattr(linear_in_memory, limit, 10)
    clusters(3).rename("data")
    linear("train data model")
    assert len(jobs) == 1


def test_a_stopped_job_is_resumed_without_its_flags(linear, clusters, jobs, monkeypatch):
    clusters(3).rename("data")
    with monkeypatch.context() as patch:
        patch.setattr("chares.learners.liblinear.model_text.write", lambda *_: 1 / 0)
        linear("train data model", status=1, before="--checkpoint-every 0")
    linear("train data model")
    assert len(jobs) == 2
    assert sorted(os.listdir()) == ["data", "model"]
