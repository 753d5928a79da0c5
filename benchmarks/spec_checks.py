"""What the checks on Python features cost: in an up-to-date `chares train`, and in a load.

With OTHER_PYTHON, which has another version of chares installed, it also times whole commands
under both, in alternation.

    python benchmarks/spec_checks.py [RUNS [OTHER_PYTHON]]
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import data_file

SPEC = """
import re
import numpy as np
from chares.learners import SVM, discrete, learn, ngrams, read, real

WORD = re.compile(r"\\w+")
STOP = set(open("stop.txt").read().split())

@discrete
def words(message):
    return [word for word in WORD.findall(message.text.lower()) if word not in STOP]

@real
def length(message):
    return np.log1p(len(message.text)) / 6

spam = learn(
    using=[words, ngrams(words, 2), length],
    data=read.table("train.tsv", columns="label text"),
    test=read.table("test.tsv", columns="label text"),
    learner=SVM(),
)
"""
# An up-to-date train that prints the seconds of the checks, with the features' run on the sample.
CHECKS = """
import sys, time
from chares.cli import main
from chares.learners.classifier import reuse, serving, stages
from chares.learners.engine import run_directory
spent = []
def timed(function):
    def call(*arguments):
        began = time.perf_counter()
        result = function(*arguments)
        spent.append(time.perf_counter() - began)
        return result
    return call
for module, name in [(reuse, "stale_folders"), (stages, "definition_for_caching"),
                     (serving, "probes_field"), (run_directory, "record_declaration")]:
    setattr(module, name, timed(getattr(module, name)))
sys.argv[1:] = "train", "spec.py"
try:
    main()
finally:
    print(sum(spent))
"""
LOAD = """
import time
from spec import spam
began = time.perf_counter()
spam({"text": "See you at six"})
print(time.perf_counter() - began)
"""


def prepare(folder: Path) -> Path:
    lines = data_file("textcat/sms-spam/SMSSpamCollection").read_bytes().splitlines(keepends=True)
    folder.mkdir()
    (folder / "train.tsv").write_bytes(b"".join(lines[:4000]))
    (folder / "test.tsv").write_bytes(b"".join(lines[4000:]))
    (folder / "stop.txt").write_text("a an and the of")
    (folder / "spec.py").write_text(SPEC)
    return folder


def run(python: str, folder: Path, *arguments: str) -> tuple[float, str]:
    began = time.perf_counter()
    done = subprocess.run([python, *arguments], cwd=folder, capture_output=True, check=True)
    return time.perf_counter() - began, done.stdout.decode()


def measure(python: str, folder: Path, job: str) -> float:
    if job == "the first call":
        return float(run(python, folder, "-c", LOAD)[1])
    if job == "a first train":
        shutil.rmtree(folder / ".chares", ignore_errors=True)
    return run(python, folder, "-P", "-m", "chares", "train", "spec.py")[0]


def main(runs: str = "21", *others: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        pythons = [sys.executable, *others]
        folders = [prepare(Path(scratch, str(at))) for at in range(len(pythons))]
        for job in ("a first train", "an up-to-date train", "the first call"):
            sides = list(zip(pythons, folders, strict=True))
            times = [[measure(*side, job) for side in sides] for _ in range(int(runs))]
            medians = (f"{statistics.median(each):.3f} s" for each in zip(*times, strict=True))
            ratios = [ours / theirs for ours, *rest in times for theirs in rest[:1]]
            ratio = f"; ratio {statistics.median(ratios):.3f}" if ratios else ""
            print(f"{job}: {' against '.join(medians)}{ratio}")
        checked = [run(sys.executable, folders[0], "-c", CHECKS) for _ in range(int(runs))]
        shares = [float(printed.split()[-1]) / seconds for seconds, printed in checked]
        print(f"the checks' share of an up-to-date train: {statistics.median(shares):.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
