"""Taggers beside python-crfsuite on 2 cores, with the same features and 10 passes.

Training is a whole command, from a plain file to a model. Tagging is in one process with the model
loaded, from the test set's words to its tags, with nothing remembered from earlier runs.
Both programs remember what they made of each word, so it is also timed a second time.
"""

import argparse
import gzip
import runpy
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tagger_peer
from harness import chares, data_file

from chares.learners import accuracy, span_f1

EXAMPLES = Path(__file__).parents[1] / "docs" / "examples"
# The title, the files, the columns, and the rest of the spec.
TASKS = {
    "pos": (
        "CoNLL-2000 POS",
        ("conll2000/train.txt.gz", "conll2000/test.txt.gz"),
        "form pos chunk",
        "using=[spelling, history(1)]",
    ),
    "chunk": (
        "CoNLL-2000 chunks",
        ("conll2000/train.txt.gz", "conll2000/test.txt.gz"),
        "form pos chunk",
        "using=around(column('pos')), subject_to=valid_bio",
    ),
    "entity": (
        "CoNLL-2003 entities",
        ("conll2003/eng.train.gz", "conll2003/eng.testb.gz"),
        "form pos chunk entity",
        "using=[spelling, history(1)], subject_to=valid_bio",
    ),
}
SPEC = """
from chares.learners import *
from chunker import around
from spelling import spelling
model = learn(column({task!r}), {rest}, data=read.conll("train", {columns!r}),
              learner=AveragedPerceptron(), epochs=10)
"""


def timed(work, *arguments, **options):
    began = time.perf_counter()
    result = work(*arguments, **options)
    return time.perf_counter() - began, result


def unpack(folder: Path, *names: str) -> list:
    for name, plain in zip(names, ("train", "test"), strict=True):
        (folder / plain).write_bytes(gzip.decompress(data_file(f"conll/{name}").read_bytes()))
    return tagger_peer.sentences_in(str(folder / "test"))


def train_peer(task: str, folder: Path) -> float:
    command = [sys.executable, tagger_peer.__file__, task, folder / "train", folder / "peer.model"]
    return timed(subprocess.run, command, check=True)[0]


def compare(task: str, folder: Path, runs: int) -> None:
    title, files, columns, rest = TASKS[task]
    test, spec = unpack(folder, *files), folder / "spec.py"
    spec.write_text(SPEC.format(task=task, rest=rest, columns=columns))
    truth = [[token[tagger_peer.LABELS[task]] for token in sentence] for sentence in test]
    given = [[tuple(x[:2]) if task == "chunk" else x[0] for x in sentence] for sentence in test]
    times = []
    for _ in range(runs):
        shutil.rmtree(folder / ".chares", ignore_errors=True)
        training = train_peer(task, folder), timed(chares, "train", spec)[0]
        peer = tagger_peer.tagger_for(task, str(folder / "peer.model"))
        slow, theirs = timed(list, map(peer, test))
        tagger = runpy.run_path(str(spec))["model"]
        path = folder / ".chares/spec/models/model.model"
        fast, ours = timed(tagger.load(path).predict, given)
        again = timed(list, map(peer, test))[0] / timed(tagger.predict, given)[0]
        singly, _ = timed(list, map(tagger.load(path), given))
        times.append([*training, slow, fast, again, singly])
    peer, own, slow, fast, again, singly = map(statistics.median, zip(*times, strict=True))
    score, size = accuracy if task == "pos" else span_f1, sum(map(len, test)) / 1000
    print(
        f"| {title} | {100 * score(truth, theirs):.2f}, {100 * score(truth, ours):.2f} "
        f"| {peer:.1f}, {own:.2f} | {peer / own:.1f}× | {size / slow:.0f}, {size / fast:.0f} "
        f"| {slow / fast:.1f}× | {again:.1f}× | {slow / singly:.1f}× |",
        flush=True,
    )


def compare_command(folder: Path, runs: int) -> None:
    test = unpack(folder, "conll2002/esp.train.gz", "conll2002/esp.testb.gz")
    command = "tag", "train", folder / "train", folder / "model"
    times = [(train_peer("command", folder), timed(chares, *command)[0]) for _ in range(runs)]
    peer, own = map(statistics.median, zip(*times, strict=True))
    (folder / "tagged").write_text(
        chares("tag", "predict", folder / "model", folder / "test").stdout
    )
    ours = [[x[3] for x in each] for each in tagger_peer.sentences_in(str(folder / "tagged"))]
    theirs = list(map(tagger_peer.tagger_for("command", str(folder / "peer.model")), test))
    truth = [[token[2] for token in sentence] for sentence in test]
    scores = ", ".join(f"{100 * span_f1(truth, each):.2f}" for each in (theirs, ours))
    print(
        f"| `chares tag`, Spanish | {scores} | {peer:.1f}, {own:.2f} | {peer / own:.1f}× |",
        "| " * 4,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=[*TASKS, "command"])
    parser.add_argument("--runs", type=int, default=3, help="the median is shown")
    options = parser.parse_args()
    print("Each pair is python-crfsuite, then chares.\n")
    print("| Task | Test score | Training, s | | Thousand tokens a second | | Again | One by one |")
    print("|---" * 8 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("chunker.py", "spelling.py"):
            shutil.copy(EXAMPLES / name, scratch)
        sys.path.insert(0, scratch)
        for task in options.tasks:
            if task == "command":
                compare_command(Path(scratch), options.runs)
            else:
                compare(task, Path(scratch), options.runs)


if __name__ == "__main__":
    main()
