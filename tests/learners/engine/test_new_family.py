"""A new family needs its own files and one line in the export list, and gets the rest."""

import json
import math
import shutil
from pathlib import Path

import pytest

import chares

SPEC = """
from chares.learners import ByteCounts, grid, learn, read

letters = learn(data=read.text("text.txt"), learner=ByteCounts(grid(10, 0.001, 1)), cv=4)
"""


def test_one_file_and_one_line_make_a_family(shell, write, tmp_path):
    package = tmp_path / "site" / "chares"
    shutil.copytree(Path(chares.__file__).parent, package)
    shutil.copy(Path(__file__).with_name("byte_counts.py"), package / "learners")
    with (package / "learners" / "__init__.pyi").open("a") as exports:
        exports.write("from .byte_counts import ByteCounts as ByteCounts\n")
    write(SPEC, "spec.py")
    write("aaab\n" * 40, "text.txt")

    def run(command, **options):
        return shell(command, PYTHONPATH=str(package.parent), **options).stdout

    report = json.loads(run("chares -n 2 train spec.py --json"))["letters"]
    assert (report["lines"], report["search"]["best"]) == (40, "ByteCounts(smoothing=0.001)")
    assert report["cv"]["folds"] == pytest.approx([(0.75**3 * 0.25) ** -0.25] * 4, rel=0.01)
    assert "will run" not in run("chares plan spec.py")
    scores = map(float, run("chares -n 2 predict spec.py", feed="a\nba\n").split())
    assert list(scores) == pytest.approx([math.log10(0.75), math.log10(0.75 * 0.25)], abs=0.01)
    assert "smoothing=0.001" in run("chares inspect .chares/spec/models/letters.model")
