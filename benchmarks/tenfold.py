"""Trains each family on its usual amount of data, and on ten times that, on 2 ranks.

Where the data is repeated, each copy spells its words of 7 letters in its own way, so that the
lexicon grows too. `python tenfold.py NAME …` runs only some.
"""

import gzip
import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import CHARES, data_file, watch
from vision_data import arrays_of

EXAMPLES = Path(__file__).absolute().parents[1] / "docs" / "examples"
PRELUDE = f"""
import runpy
from chares.learners import *

@discrete
def words(message):
    return message.text.lower().split()

table = read.table("data", columns="label text")
images = read.images("data.npy", "labels.npy")
Hidden = runpy.run_path({str(EXAMPLES / "hidden.py")!r})["Hidden"]
near = [window(column("form"), -2, 2), ngrams(window(column("form"), -1, 1), 2), history(1)]
"""


def lines_of(name: str) -> list[str]:
    return gzip.decompress(data_file(name).read_bytes()).decode().splitlines()


def respelt(words: list[str], copy: int) -> list[str]:
    return [f"{word}{copy}" if copy and len(word) == 7 else word for word in words]


def messages(folder: Path, copies: int) -> None:
    """Passages of Wikipedia, with made-up labels."""
    lines = itertools.islice(wikipedia(), 20_000 * copies)
    with (folder / "data").open("w") as file:
        for words in map(str.split, lines):
            print(sum(map(len, words[:3])) % 4, " ".join(words), sep="\t", file=file)


def wikipedia(width: int = 80):
    with gzip.open(data_file("text/enwiki-17m.txt.gz"), "rt") as file:
        words = (word for line in file for word in line.split())
        while some := list(itertools.islice(words, width)):
            yield " ".join(some)


def sentences(folder: Path, copies: int) -> None:
    rows = [line.split() for line in lines_of("conll/conll2000/train.txt.gz")]
    with (folder / "data").open("w") as file:
        for copy, row in itertools.product(range(copies), rows):
            print(*respelt(row[:1], copy), *row[1:], file=file)


def long_text(folder: Path, copies: int) -> None:
    lines = list(wikipedia(1000))
    with (folder / "data").open("w") as file:
        for copy, line in itertools.product(range(copies), lines):
            print(" ".join(respelt(line.split(), copy)), file=file)


def short_text(folder: Path, copies: int) -> None:
    lines = itertools.islice(wikipedia(20), 45_000 * copies)
    (folder / "data").write_text("\n".join(lines))


def edges(folder: Path, copies: int) -> None:
    pairs = [line.split()[:2] for line in lines_of("graphs/blogcatalog.edges.gz")]
    with (folder / "data").open("w") as file:
        for copy, (one, other) in itertools.product(range(copies), pairs):
            print(f"{one}-{copy} {other}-{copy}", file=file)


def digits(count: int):
    def write(folder: Path, copies: int) -> None:
        for name, array in zip(("data", "labels"), arrays_of("mnist", "train"), strict=True):
            np.save(folder / name, np.resize(array, (count * copies, *array.shape[1:])))

    return write


JOBS = {
    "SVM": (messages, "using=[words, ngrams(words, 2)], data=table, learner=SVM(0.01)"),
    "Perceptron": (messages, "using=[words, ngrams(words, 2)], data=table, learner=Perceptron()"),
    "Sweep": (messages, "using=words, data=table, learner=Hidden(), parallel=Average(), epochs=2"),
    "Tagger": (
        sentences,
        "column('chunk'), using=near, data=read.conll('data', columns='form pos chunk'), "
        "learner=AveragedPerceptron(), subject_to=valid_bio",
    ),
    "SkipGram": (long_text, "data=read.text('data'), learner=SkipGram(), epochs=1"),
    "Node2Vec": (edges, "data=read.edges('data'), learner=Node2Vec()"),
    "RNNLM": (short_text, "data=read.text('data'), learner=RNNLM(max_vocab=10_000), epochs=1"),
    "KneserNey": (short_text, "data=read.text('data'), learner=KneserNey()"),
    "Network": (digits(60_000), "data=images, learner=Network([Dense(500)]), epochs=2"),
    "LVis": (digits(6000), "data=images, learner=LVis(), epochs=1"),
}


def measure(name: str, copies: int) -> list[float]:
    """Seconds; and megabytes of private memory in the largest process, and of the model."""
    write, arguments = JOBS[name]
    with tempfile.TemporaryDirectory() as scratch:
        write(folder := Path(scratch), copies)
        (spec := folder / "spec.py").write_text(f"{PRELUDE}model = learn({arguments})\n")
        began, command = time.perf_counter(), [*CHARES, "-n", "2", "train", spec]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as job:
            most = max(memory for _, memory in watch(job))
        if job.returncode:
            sys.exit(f"{name} exited with {job.returncode}")
        model = folder / ".chares/spec/models/model.model"
        return [time.perf_counter() - began, most / 1e6, model.stat().st_size / 1e6]


def main() -> None:
    print("| Learner | Seconds | Ratio | Private memory, MB | Ratio | Model, MB | Ratio |")
    print("|---" * 7 + "|")
    for name in sys.argv[1:] or JOBS:
        pairs = zip(measure(name, 1), measure(name, 10), strict=True)
        cells = [f"{usual:.3g}, {large:.4g} | {large / usual:.1f}×" for usual, large in pairs]
        print("|", " | ".join([name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
