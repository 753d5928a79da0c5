"""node2vec beside PecanPy from edge list to vectors, and on the five graphs of PAR-Word2Vec."""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from embedding_peers import row, unpacked
from harness import chares, data_file

from chares.learners import Vectors, read

PECANPY = Path(sys.prefix, "pecanpy", "bin", "pecanpy")  # `make bench` installs it there
BIAS = "--p", "0.25", "--q", "0.25"


def ours(edges: Path, output: Path, seed: int = 0) -> None:
    chares("-n", 2, "node2vec", "--input", edges, "--output", output, *BIAS, "--seed", seed)


def theirs(edges: Path, output: Path, seed: int) -> None:
    flags = "--delimiter", " ", "--workers", "2", "--random_state", str(seed), "--mode", "SparseOTF"
    command = [PECANPY, "--input", edges, "--output", output, *BIAS, *flags]
    subprocess.run(command, check=True, capture_output=True)


def label_scores(output: Path, graph: str) -> list[float]:
    """Micro- and Macro-F1, with half the nodes for training and then with 90%, over 10 splits."""
    vectors, path = Vectors.load(output), data_file(f"graphs/{graph}.labels")
    scores = (vectors.evaluate(read.node_labels(path, share=x, splits=10)) for x in (0.5, 0.9))
    return [value for score in scores for value in score.figures.values()]


def link_scores(folder: Path, graph: str) -> list[float]:
    """Half of the edges, drawn at random, are held out."""
    lines = unpacked(f"graphs/{graph}.edges.gz").read_text().splitlines(keepends=True)
    random.Random(0).shuffle(lines)
    seen, held, output = folder / "seen", folder / "held", folder / "vectors"
    seen.write_text("".join(lines[::2]))
    held.write_text("".join(lines[1::2]))
    ours(seen, output)
    return [
        *Vectors.load(output).evaluate(read.links(held, known=read.edges(seen))).figures.values()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=2)
    seeds = range(parser.parse_args().seeds)
    with tempfile.TemporaryDirectory() as scratch:
        output, runs = Path(scratch, "vectors"), {theirs: [], ours: []}
        for seed in seeds:
            for program, results in runs.items():
                began = time.perf_counter()
                program(unpacked("graphs/blogcatalog.edges.gz"), output, seed)
                results.append([time.perf_counter() - began, *label_scores(output, "blogcatalog")])
        slow, fast = (np.mean(results, axis=0) for results in runs.values())
        print("| BlogCatalog | Seconds | Micro-F1, 50% | Macro-F1 | Micro-F1, 90% | Macro-F1 |")
        print("|---|---|---|---|---|---|")
        row("PecanPy", *slow)
        row("chares", *fast)
        row("Against PecanPy", f"{slow[0] / fast[0]:.1f}×", *(fast - slow)[1:])
        for graph in "ppi", "wikipedia-pos":
            ours(unpacked(f"graphs/{graph}.edges.gz"), output)
            row(graph, "", *label_scores(output, graph))
        print("\n| Links | AUC | Accuracy |\n|---|---|---|")
        for graph in "facebook", "ca-astroph":
            row(graph, *link_scores(Path(scratch), graph))


if __name__ == "__main__":
    main()
