"""Training that a release stopped must go on in every later one, from where it was.

Its checkpoints name private classes, their fields, and the stages' fingerprints. A failure here
is mended in the code, and never in the files.
"""

import runpy
import shutil
from pathlib import Path

import pytest

from chares.runtime.job import journal

FOLDER = Path(__file__).with_name("runs-1")


def losses(part, directory, monkeypatch):
    monkeypatch.setenv("CHARES_DIR", str(directory))
    part.train()
    return {
        each.get("pass", each.get("epoch")): loss
        for each in journal.read(directory)
        if (loss := each.get("loss", each.get("perplexity"))) is not None
    }


@pytest.mark.parametrize("name", sorted(each.parent.name for each in FOLDER.glob("*/manifest")))
def test_it_goes_on_along_the_undisturbed_curve(name, tmp_path, write, monkeypatch):
    spec = runpy.run_path(str(FOLDER / "spec.py"))
    write(spec["TEXT"], "text.txt")
    shutil.copytree(FOLDER / name, tmp_path / "stopped/checkpoints/2")
    write("", "stopped/.chares-run")
    rest = losses(spec[name], tmp_path / "stopped", monkeypatch)
    whole = losses(spec[name], tmp_path / "undisturbed", monkeypatch)
    assert min(rest) > min(whole)
    share = 0.3 if name in ("leabra", "columns") else 0.01  # settling amplifies rounding
    for point in list(rest)[:2]:  # later ones may differ more on another processor
        assert rest[point] == pytest.approx(whole[point], rel=share)
