"""`chares tag train --crf` beside python-crfsuite's L-BFGS, and ready taggers beside its tagging.

Both learn CoNLL-2003's entities from the words alone, with the same features.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pycrfsuite
import tagger_peer
from harness import chares
from sklearn.metrics import roc_auc_score
from tagger_speed import timed, unpack

from chares.learners import load
from chares.learners.data.blocks import Labels
from chares.learners.metrics.tag_schemes import Spans

# Each has the peer's scheme of tags, and its c1, c2 and iterations. The first is from its tutorial.
PEERS = [("IOB2", 0.1, 0.1, 100), ("IOB2", 0, 0.1, 100), ("BIOES", 0, 0.1, 100)]


def spans_of(tags: list[str]) -> Spans:
    return Spans.of(Labels.of(tags), np.array([0, len(tags)]))


def write_words(path: Path, sentences: list, scheme: str) -> None:
    with path.open("w") as file:
        for sentence in sentences:
            tags = spans_of([token[-1] for token in sentence]).written(scheme).listed()
            file.writelines(f"{x[0]} {y}\n" for x, y in zip(sentence, tags, strict=True))
            file.write("\n")


def quality(test: list, found: list[dict]) -> str:
    """Takes each sentence's entities with their confidences, and returns the F1 and the AUC."""
    truth = [spans_of([token[-1] for token in sentence]).listed() for sentence in test]
    are_right = [span in y for x, y in zip(found, truth, strict=True) for span in x]
    f1 = 200 * sum(are_right) / (len(are_right) + sum(map(len, truth)))
    return (
        f"{f1:.2f} | {roc_auc_score(are_right, [x for each in found for x in each.values()]):.3f}"
    )


def peers_entities(model: Path, test: list) -> list[dict]:
    """An entity's confidence is the least marginal among its tags."""
    tagger, found = pycrfsuite.Tagger(), []
    tagger.open(str(model))
    for sentence in test:
        tags = tagger.tag(tagger_peer.from_words(sentence))
        marginals = [tagger.marginal(tag, at) for at, tag in enumerate(tags)]
        found.append({x: min(marginals[x[0] : x[1] + 1]) for x in spans_of(tags).listed()})
    return found


def our_entities(model: Path, test: list) -> list[dict]:
    tagger, found = load(model), []
    for sentence in test:
        text = " ".join(token[0] for token in sentence)
        found.append(
            {
                (text.count(" ", 0, x.start), text.count(" ", 0, x.end), x.label): x.probability
                for x in tagger.spans(text, tokeniser=str.split)
            }
        )
    return found


def compare_training(folder: Path, test: list, runs: int) -> None:
    print("| | Seconds | Over ours | F1 on testb | AUC |\n" + "|---" * 5 + "|")
    command, rows, ours = ("tag", "train", "--crf", folder / "IOB2", folder / "crf"), [], []
    for scheme, *settings in PEERS:
        ours += [timed(chares, *command)[0] for _ in range(runs)]
        peer = [sys.executable, tagger_peer.__file__, "words", folder / scheme, folder / "peer"]
        seconds, _ = timed(subprocess.run, [*peer, *map(str, settings)], check=True)
        title = "python-crfsuite, {}, c1={}, c2={}".format(scheme, *settings)
        rows.append((title, seconds, quality(test, peers_entities(folder / "peer", test))))
    own = statistics.median(ours)
    rows.append(("chares", own, quality(test, our_entities(folder / "crf", test))))
    for title, seconds, scores in rows:
        print(f"| {title} | {seconds:.1f} | {seconds / own:.1f}× | {scores} |", flush=True)


def compare_tagging(folder: Path, test: list, runs: int) -> None:
    """The peer's model is a perceptron's in IOB2, which is the quickest of its models to apply."""
    tagger_peer.train("words", str(folder / "IOB2"), str(folder / "peer"))
    words, size = [[token[0] for token in each] for each in test], sum(map(len, test)) / 1000
    print(
        "\n| Model | Thousand tokens a second | Ratio | A call a sentence | Ratio |\n"
        + "|---" * 5
        + "|"
    )
    for name, flags in ("Perceptron", []), ("CRF", ["--crf"]):
        chares("tag", "train", *flags, folder / "IOB2", folder / name)
        times = []
        for _ in range(runs):
            slow, _ = timed(list, map(tagger_peer.tagger_for("words", str(folder / "peer")), test))
            fast, _ = timed(load(folder / name).predict, words)
            singly, _ = timed(list, map(load(folder / name), words))
            times.append([slow, fast, singly, slow / fast, slow / singly])
        slow, fast, singly, *ratios = map(statistics.median, zip(*times, strict=True))
        print(
            f"| {name} | {size / slow:.0f}, {size / fast:,.0f} | {ratios[0]:.1f}× "
            f"| {size / slow:.0f}, {size / singly:,.0f} | {ratios[1]:.1f}× |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["training", "tagging"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        test = unpack(folder, "conll2003/eng.train.gz", "conll2003/eng.testb.gz")
        train = tagger_peer.sentences_in(str(folder / "train"))
        for scheme in "IOB2", "BIOES":
            write_words(folder / scheme, train, scheme)
        if "training" in options.parts:
            compare_training(folder, test, 2)
        if "tagging" in options.parts:
            compare_tagging(folder, test, 9)


if __name__ == "__main__":
    main()
