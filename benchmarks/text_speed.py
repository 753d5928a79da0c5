"""Whole text-classification jobs, beside scikit-learn and fastText: [RUNS [DATA_SET …]]

Every time is that of a whole command, from a plain file of `label TAB text` lines. fastText is
given text that is already tokenised and shuffled, and that preparation is not timed.
"""

import gzip
import json
import random
import re
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
import timeit
from pathlib import Path

import fasttext
from harness import CHARES, data_file
from text_peers import rows

from chares.learners import load

PEER = [sys.executable, str(Path(__file__).with_name("text_peers.py"))]
WORDS = {"dim": 10, "epoch": 5, "lr": 0.5, "wordNgrams": 2}
FASTTEXT = {"imdb": WORDS, "langid": {"dim": 16, "epoch": 15, "lr": 1.0, "minn": 2, "maxn": 4}}
SHORT = "The plot is thin, but the two leads are so good that I would watch it all again."


def lines_of(name: str, split: str) -> list[bytes]:
    if name == "sms":  # Every fifth message is for the test.
        lines = data_file("textcat/sms-spam/SMSSpamCollection").read_bytes().splitlines(True)
        return [line for at, line in enumerate(lines) if (at % 5 == 4) == (split == "test")]
    if name != "news":
        with gzip.open(data_file(f"textcat/{name}/{split}.tsv.gz")) as file:
            return list(file)
    with tarfile.open(data_file("textcat/20news-bydate.tar.gz")) as archive:
        messages = [
            (each.name.split("/")[-2], archive.extractfile(each).read().decode("latin-1"))
            for each in archive
            if each.isfile() and f"bydate-{split}/" in each.name
        ]
    return [f"{group}\t{' '.join(text.split())}\n".encode() for group, text in messages]


def tokenised(text: str) -> str:
    return " ".join(re.findall(r"\w+(?:'\w+)*|[^\w\s]", text.lower()))


def prepare(name: str, folder: Path) -> None:
    for split in ("train", "test"):
        (folder / f"{split}.tsv").write_bytes(b"".join(lines_of(name, split)))
    # fastText makes its character n-grams within words, and a pattern would split some scripts'.
    clean = str.lower if name == "langid" else tokenised
    lines = [f"__label__{x} {clean(y)}\n" for x, y in zip(*rows(folder / "train.tsv"), strict=True)]
    random.Random(0).shuffle(lines)
    (folder / "train.ft").write_text("".join(lines))
    (folder / "test.ft").write_text("".join(f"{clean(x)}\n" for x in rows(folder / "test.tsv")[1]))


def run(command: list[str], folder: Path) -> tuple[float, str]:
    began = time.perf_counter()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - began, done.stdout


def jobs(name: str) -> dict[str, tuple[list[str], list[str]]]:
    """Returns each side's commands, to train and to predict."""
    found = {
        "chares": (
            [*CHARES, "text", "train", "train.tsv", "chares.model"],
            [*CHARES, "predict", "chares.model", "test.tsv"],
        )
    }
    if name != "langid":
        found["scikit-learn"] = (
            [*PEER, "sklearn_train", "train.tsv", "scikit-learn.model"],
            [*PEER, "sklearn_predict", "scikit-learn.model", "test.tsv"],
        )
    if name in FASTTEXT:
        found["fastText"] = (
            [*PEER, "fasttext_train", "train.ft", "fastText.model", json.dumps(FASTTEXT[name])],
            [*PEER, "fasttext_predict", "fastText.model", "test.ft"],
        )
    return found


def scores(model: str, folder: Path) -> dict:
    return json.loads(run([*CHARES, "eval", model, "test.tsv", "--json"], folder)[1])


def compare(name: str, folder: Path, runs: int) -> None:
    truth, times, accuracy = rows(folder / "test.tsv")[0], {side: [] for side in jobs(name)}, {}
    for _ in range(runs):  # The sides take turns, so that noise falls on all of them.
        for side, (train, predict) in jobs(name).items():
            (training, _), (predicting, printed) = run(train, folder), run(predict, folder)
            times[side].append((training, predicting))
            pairs = zip(truth, printed.splitlines(), strict=True)
            accuracy[side] = statistics.mean(x == y for x, y in pairs)
    for side, taken in times.items():
        cells = [name, side, f"{accuracy[side]:.2%}"]
        for step in (0, 1):
            ratios = (x[step] / y[step] for x, y in zip(taken, times["chares"], strict=True))
            ratio = f" ({statistics.median(ratios):.1f}×)" if side != "chares" else ""
            cells.append(f"{statistics.median(each[step] for each in taken):.2f}{ratio}")
        cells.append(f"{(folder / f'{side}.model').stat().st_size / 1e6:.1f}")
        print(f"| {' | '.join(cells)} |", flush=True)


def other_figures(name: str, folder: Path) -> list[str]:
    found, ours = [], scores("chares.model", folder)
    if name != "langid":
        theirs = float(run([*PEER, "sklearn_log_loss", "train.tsv", "test.tsv"], folder)[1])
        found.append(
            f"{name}: log loss {ours['log_loss']:.4f}; CalibratedClassifierCV {theirs:.4f}"
        )
    if name != "imdb":
        return found
    model, peer = load(folder / "chares.model"), fasttext.load_model(str(folder / "fastText.model"))
    size = model.save(folder / "small.model", max_bytes=1_000_000)
    found.append(f"imdb in {size.bytes:,} bytes: {scores('small.model', folder)['accuracy']:.2%}")
    example, tokens = {"text": SHORT}, tokenised(SHORT)
    calls = [lambda: model(example), lambda: peer.predict(tokens)]
    rounds = [[timeit.timeit(each, number=5000) / 5000e-6 for each in calls] for _ in range(9)]
    own, other = map(statistics.median, zip(*rounds, strict=True))
    return [*found, f"one call on {len(SHORT)} characters: {own:.1f} µs; fastText {other:.1f} µs"]


def main(runs: int, names: list[str]) -> None:
    print(
        "| Data | Side | Accuracy | Training, s | Predicting, s | Model, MB |\n" + "|---" * 6 + "|"
    )
    others = []
    for name in names or ["imdb", "news", "sms", "langid"]:
        with tempfile.TemporaryDirectory() as folder:
            prepare(name, Path(folder))
            compare(name, Path(folder), runs)
            others += other_figures(name, Path(folder))
    print("", *others, sep="\n")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 3, sys.argv[2:])
