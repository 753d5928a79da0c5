"""Defines the task graph that all four programs run, after Task Bench's one-dimensional stencil.

The graph has a task for each column and step. A task needs the outputs of its own column and of
the neighbouring ones in the step before. It spins for a set time, which is the useful work.
"""

import json
import sys
from time import perf_counter as now

CORES = 2
OUTPUT = bytes(16)


def trials() -> list[tuple[int, float, int]]:
    """Returns the width, the seconds of a task and the steps of each graph to run."""
    return json.loads(sys.argv[1])


def neighbours(column: int, width: int) -> list[int]:
    return [other for other in (column - 1, column + 1) if 0 <= other < width]


def task(seconds: float, *_inputs: bytes) -> bytes:
    until = now() + seconds
    while now() < until:
        pass
    return OUTPUT


def report(elapsed: list[float]) -> None:
    print(json.dumps({"elapsed": elapsed}))
