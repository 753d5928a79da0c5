"""What the chares of every strategy have in common: one shard of one problem."""

from typing import Any

import numpy as np

import chares
from chares.learners.data.shards import open_shard
from chares.learners.protocols import Assignment, Pass, Sweep, Tally


class Worker(chares.Chare):
    """It saves what training changes, and opens its shard again when it is next needed."""

    def __init__(self, assignment: Assignment, shard: int) -> None:
        self.assignment, self.shard = assignment, shard
        self.state: Any = None
        self._sweep: Sweep | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_sweep": None}

    @property
    def part(self) -> Sweep:
        if self._sweep is None:
            assignment = self.assignment
            shard = open_shard(chares.directory() / assignment.shards[self.shard])
            rows = np.arange(len(shard.rows), dtype=np.int32)
            if assignment.held_out is not None:
                rows = rows[~shard.held_out(*assignment.held_out)]
            self._sweep = assignment.problem.open(shard, rows, assignment.seed, self.state)
            self.state = self._sweep.state
        return self._sweep


async def run_pass(steps: Pass) -> Tally:
    while True:
        try:
            next(steps)
        except StopIteration as stop:
            tally: Tally = stop.value
            return tally
        await chares.sleep(0)
