"""The defaults beside gensim's on little data, where shared negatives are most likely to hurt."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from embedding_peers import row, run_gensim, run_ours, word_scores
from harness import chares, data_file

from chares.learners import Vectors, read
from chares.learners.data.lexicon import open_keys
from chares.learners.data.store import map_arrays


def on_text(folder: Path, seed: int, flags: dict) -> list:
    text, output = data_file("ptb/ptb.train.txt"), folder / "vectors"
    run_gensim(text, output, flags | {"alpha": 0.05 if flags["cbow"] else 0.025}, seed)
    theirs = word_scores(output)
    run_ours(text, output, flags, "--seed", seed)
    return [theirs, word_scores(output)]


def on_graph(folder: Path, seed: int, edges: str, labels: str) -> list:
    """gensim is given the very walks that chares took."""
    run, output, text = folder / "run", folder / "vectors", folder / "walks"
    test = read.node_labels(data_file(labels))
    flags = "--input", data_file(edges), "--output", output, "--seed", seed, "--no-smooth"
    chares("-n", 2, "--dir", run, "node2vec", *flags)
    ours = Vectors.load(output).evaluate(test)
    [nodes] = run.glob("cache/model/graph-*/nodes")
    names = np.array([key + b" " for key in open_keys(nodes)] + [b"\n"], object)
    walks = (map_arrays(file)[0]["tokens"] for file in run.glob("cache/model/walk-*/tokens-*"))
    text.write_bytes(b"".join(b"".join(names[tokens]) for tokens in walks))
    run_gensim(text, output, {"size": 128, "window": 10, "min-count": 0, "iter": 1}, seed)
    return [[*each.figures.values()] for each in (Vectors.load(output).evaluate(test), ours)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    seeds = range(parser.parse_args().seeds)
    cases = {
        "ptb, skip-gram": (on_text, {"cbow": 0}),
        "ptb, CBOW": (on_text, {"cbow": 1}),
        "ppi": (on_graph, "graphs/ppi.edges.gz", "graphs/ppi.labels"),
        "karate": (on_graph, "graphs/karate.edges", "graphs/karate.labels"),
    }
    print(f"Means of {len(seeds)} seeds: WordSim, SimLex and analogies, or Micro- and Macro-F1.\n")
    print("| Data | gensim | chares |\n|---|---|---|")
    for name, (run, *arguments) in cases.items():
        with tempfile.TemporaryDirectory() as scratch:
            means = np.mean([run(Path(scratch), seed, *arguments) for seed in seeds], axis=0)
        row(name, *(", ".join(f"{score:.3f}" for score in scores) for scores in means))


if __name__ == "__main__":
    main()
