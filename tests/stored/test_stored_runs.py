"""Training that a release stopped must go on in every later one, from where it was.

Its checkpoints name private classes, their fields, and the stages' fingerprints. A failure here
is mended in the code, and never in the files.
"""

import dataclasses
import runpy
import shutil
import sys
from pathlib import Path

import pytest

from chares.learners.engine import training_loop
from chares.learners.engine.spec_import import SpecImport, import_spec
from chares.learners.strategies import fit
from chares.runtime.run_directory import event_log

FOLDER = Path(__file__).with_name("runs-1")


def stopped(name, tmp_path, write):
    """Puts a part's checkpoint in the run's directory `stopped`, and returns the spec's names."""
    spec = runpy.run_path(str(FOLDER / "spec.py"))
    write(spec["TEXT"], "text.txt")
    shutil.copytree(FOLDER / name, tmp_path / "stopped/checkpoints/2")
    write("", "stopped/.chares-run")
    return spec


def losses(part, directory, monkeypatch):
    monkeypatch.setenv("CHARES_DIR", str(directory))
    part.train()
    return {
        each.get("pass", each.get("epoch")): loss
        for each in event_log.read(directory)
        if (loss := each.get("loss", each.get("perplexity"))) is not None
        and not is_new(each["series"])
    }


def is_new(series):
    """The first release did not calibrate, so those fits start afresh beside the stopped ones."""
    return str(series).endswith(", calibrate")


@pytest.mark.parametrize("name", sorted(each.parent.name for each in FOLDER.glob("*/manifest")))
def test_it_goes_on_along_the_undisturbed_curve(name, tmp_path, write, monkeypatch):
    spec = stopped(name, tmp_path, write)
    rest = losses(spec[name], tmp_path / "stopped", monkeypatch)
    whole = losses(spec[name], tmp_path / "undisturbed", monkeypatch)
    assert min(rest) > min(whole)
    share = 0.3 if name in ("leabra", "columns") else 0.01  # settling amplifies rounding
    for point in list(rest)[:2]:  # later ones may differ more on another processor
        assert rest[point] == pytest.approx(whole[point], rel=share)


@pytest.mark.parametrize("name", sorted(each.parent.name for each in FOLDER.glob("*/manifest")))
def test_it_starts_afresh_for_another_spec_without_its_cache(name, tmp_path, write, monkeypatch):
    spec = stopped(name, tmp_path, write)
    spec[name].recipe = dataclasses.replace(spec[name].recipe, epochs=1, seed=1)
    assert min(losses(spec[name], tmp_path / "stopped", monkeypatch)) <= 1


MORE = FOLDER.with_name("more-runs-1")
# A function's fingerprint is made of its bytecode, which differs under other versions of Python.
WITH_FUNCTIONS = "sweep", "feature", "stacked"


@pytest.fixture
def more_runs(monkeypatch):
    """Runs a part or command of `MORE` in a directory, and returns the steps that it took."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setitem(sys.modules, "spec", None)  # so that the name stays free for other specs
    spec = import_spec(MORE / "spec.py", SpecImport())
    spec.write_inputs()
    monkeypatch.setattr(fit, "_STEP_WORK", 1)
    monkeypatch.setattr(training_loop, "_LEAST_ADVANCE", 0)

    def run(name, directory):
        steps = []
        monkeypatch.setattr(training_loop, "_record", lambda step, seconds: steps.append(step))
        monkeypatch.setenv("CHARES_DIR", str(directory))
        spec.run(name)
        return list(filter(None, ([x for x in step if not is_new(x[0])] for step in steps)))

    run.stopped_after = lambda name: spec.STEPS.get(name, 2)
    return run


@pytest.mark.parametrize(
    ("name", "left_out"),
    [
        *((each.parent.name, "") for each in sorted(MORE.glob("*/checkpoints"))),
        ("stacked", "cache"),
    ],
)
def test_it_takes_only_the_steps_that_were_left(name, left_out, more_runs, tmp_path, write, capfd):
    if name in WITH_FUNCTIONS and sys.version_info[:2] != (3, 11):
        pytest.skip("the run was stopped under Python 3.11")
    shutil.copytree(MORE / name, tmp_path / "stopped", ignore=shutil.ignore_patterns(left_out))
    write("", "stopped/.chares-run")
    rest, resumed = more_runs(name, tmp_path / "stopped"), capfd.readouterr()
    whole, undisturbed = more_runs(name, tmp_path / "undisturbed"), capfd.readouterr()
    # Without its cache, the part below is trained again in one step.
    saved = more_runs.stopped_after(name) - bool(left_out)
    assert "Resuming from checkpoint" in resumed.err
    assert len(rest) == len(whole) - saved
    for ours, theirs in zip(
        rest[bool(left_out) :][:2], whole[saved + bool(left_out) :], strict=False
    ):
        assert losses_in(ours) == pytest.approx(losses_in(theirs), rel=0.02, nan_ok=True)
    if name == "search_command":
        assert resumed.out == undisturbed.out
    if name == "bayes":
        models = (tmp_path / each / "models/bayes.model" for each in ("stopped", "undisturbed"))
        assert len(set(map(Path.read_bytes, models))) == 1


def losses_in(step):
    points = (point for _, result in step for point in result.points)
    return [point.get("loss", point.get("perplexity")) for point in points]
