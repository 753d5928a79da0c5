"""Turns a list of edges into random walks, which are then trained on as text is."""

import itertools
import math
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from chares.learners.console import count
from chares.learners.data.edges import EdgePiece
from chares.learners.data.store import Array, map_arrays, write_arrays
from chares.learners.embedding.learners import Node2Vec
from chares.learners.engine.task_pool import FileTask, TaskWorker
from chares.native.arrays import offsets_of
from chares.native.embedding import Graph
from chares.native.lexicon import Keys


@dataclass(frozen=True)
class ReadEdges(FileTask):
    """Reads a piece of an edge list, and numbers its nodes in its own way."""

    piece: EdgePiece
    output: str

    def run(self, worker: TaskWorker) -> None:
        numbers: dict[str, int] = defaultdict(itertools.count().__next__)
        ends: list[int] = []
        weights, weightless = [], 0
        for source, target, weight in self.piece.edges():
            if weight:
                ends += numbers[source], numbers[target]
                weights.append(weight)
            elif target:
                weightless += 1
            else:
                numbers[source]  # Looking it up numbers a node that has no neighbours.
        names = sorted(numbers)  # UTF-8 sorts as code points do.
        places = np.argsort([numbers[name] for name in names]).astype(np.int32)
        keys = Keys.of([name.encode() for name in names])
        arrays: dict[str, Array] = {
            "key_offsets": keys.offsets,
            "key_bytes": keys.data,
            "ends": places[ends],
            "key_counts": np.ones(len(keys), np.int64),
            "weights": np.array(weights),
        }
        write_arrays(Path(self.output), arrays, notes=weightless)


def write_graph(path: Path, nodes: Keys, blocks: list[str], directed: bool) -> tuple[int, str]:
    """Writes the graph. An edge that is listed twice counts once, at its greater weight.

    Returns the number of edges, and a phrase for the log that counts the rows that gave none.
    """
    cells, weights, loops, weightless = [], [], 0, 0
    directions = 1 if directed else 2
    for block in blocks:
        arrays, notes = map_arrays(Path(block))
        weightless += notes or 0
        ids = nodes.find(Keys(arrays["key_offsets"], arrays["key_bytes"]))
        sources, targets = ids[arrays["ends"]].reshape(-1, 2).T
        kept = sources != targets
        loops += int((~kept).sum())
        for tails, heads in [(sources, targets), (targets, sources)][:directions]:
            cells.append((tails << 32 | heads)[kept])
            weights.append(arrays["weights"][kept])
    every = np.concatenate(cells)
    order = np.argsort(every)
    firsts = np.flatnonzero(np.diff(every[order], prepend=-1))
    every, sums = every[order[firsts]], None
    sources = every >> 32
    offsets = offsets_of(np.bincount(sources, minlength=len(nodes)))
    if len(every):
        shares = np.maximum.reduceat(np.concatenate(weights)[order], firsts)
        if (shares != shares[0]).any():
            largest = np.zeros(len(nodes))
            np.maximum.at(largest, sources, shares)
            shares /= largest[sources]  # Now their sum cannot overflow.
            sums = np.append(0, np.cumsum(shares / np.bincount(sources, shares)[sources]))
    write_arrays(path, {"offsets": offsets, "targets": every.astype(np.int32), "sums": sums})
    edges, repeats = len(every) // directions, (len(order) - len(every)) // directions
    left_out = {"self-loop": loops, "zero-weight edge": weightless, "repeated edge": repeats}
    counts = [count(number, noun) for noun, number in left_out.items() if number]
    return edges, f"; left out {', '.join(counts)}" if counts else ""


def open_graph(path: Path) -> Graph:
    arrays, _ = map_arrays(path)
    return Graph(arrays["offsets"], arrays["targets"], arrays.get("sums"))


@dataclass(frozen=True)
class Walk(FileTask):
    """Writes the walks from `first` up to `stop`. Each round of walks has one from every node."""

    graph: str
    learner: Node2Vec
    seed: int
    first: int
    stop: int
    output: str

    def run(self, worker: TaskWorker) -> None:
        graph = open_graph(Path(self.graph))
        # A stride of about the golden ratio visits every node once a round, and keeps nodes with
        # similar names apart.
        nodes, learner = len(graph), self.learner
        stride = next(n for n in itertools.count(nodes * 618 // 1000) if math.gcd(n, nodes) == 1)
        starts = (np.arange(self.first, self.stop) % nodes * stride % nodes).astype(np.int32)
        tokens = graph.walk(starts, learner.length, learner.p, learner.q, self.seed, self.first)
        visits = np.bincount(tokens + 1)[1:]
        seen = np.flatnonzero(visits)
        arrays: dict[str, Array] = {"tokens": tokens, "seen": seen, "visits": visits[seen]}
        write_arrays(Path(self.output), arrays, notes=len(starts))
