"""Finds the smallest task at which half of 2 cores' time is useful work: task_bench.py [RUNS]

That is Task Bench's minimum effective task granularity, here as the length of the task itself.
"""

import json
import math
import sys
from pathlib import Path
from statistics import median

import numpy as np
from actor_programs import CHARMRUN, MPIEXEC, figures_of
from task_graphs.stencil import CORES

PROGRAMS = Path(__file__).parent / "task_graphs"
WIDTHS = 2, 16
GRAPH_SECONDS = 0.25
# Each has its command, and the shortest and longest tasks to try, in µs.
SYSTEMS = {
    "Bare mpi4py": ([*MPIEXEC, "with_bare_mpi.py"], 0.125, 16),
    "chares": ([*MPIEXEC, "with_chares.py"], 1, 128),
    "Charm4py": ([*CHARMRUN, "with_charm4py.py"], 2, 256),
    "Dask": ([sys.executable, "with_dask.py"], 250, 32_000),
}


def smallest_tasks(command: list[str], shortest: float, longest: float) -> list[float]:
    """Returns the task's length in µs at half efficiency, for each width."""
    lengths = np.geomspace(shortest, longest, round(math.log2(longest / shortest)) + 1) / 1e6
    overhead = lengths[3]
    trials = [
        (width, seconds, max(8, round(GRAPH_SECONDS * CORES / width / (seconds + overhead))))
        for width in WIDTHS
        for seconds in lengths
    ]
    warm_up = trials[0]
    elapsed = figures_of([*command, json.dumps([warm_up, *trials])], PROGRAMS)["elapsed"][1:]
    efficiencies = np.prod(trials, axis=1) / CORES / elapsed
    return [
        1e6 * math.exp(np.interp(0.5, np.maximum.accumulate(row), np.log(lengths), np.nan, np.nan))
        for row in efficiencies.reshape(len(WIDTHS), -1)
    ]


def main() -> None:
    count = int(sys.argv[1]) if sys.argv[1:] else 5
    runs = [{name: smallest_tasks(*each) for name, each in SYSTEMS.items()} for _ in range(count)]
    print(f"| Columns | {' | '.join(f'{name}, µs' for name in SYSTEMS)} | Ours over Charm4py's |")
    print("|---" * (len(SYSTEMS) + 2) + "|")
    for at, width in enumerate(WIDTHS):
        cells = [f"{median(run[name][at] for run in runs):,.1f}" for name in SYSTEMS]
        ratio = median(run["chares"][at] / run["Charm4py"][at] for run in runs)
        print(f"| {width} | {' | '.join(cells)} | {ratio:.2f} |")


if __name__ == "__main__":
    main()
