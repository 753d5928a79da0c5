"""What the chares of every strategy have in common: one shard of one problem."""

import dataclasses
import math
from collections.abc import Generator, Sequence
from typing import Any, TypeVar

import numpy as np

import chares
from chares.learners.data.shards import open_folds, open_shard
from chares.learners.data.targets import Scaling
from chares.learners.strategies.sharded_problems import Assignment, DataShape
from chares.learners.strategies.strategy import DivergedError
from chares.native.arrays import aligned_copy

PASS_WORK = 50_000  # what the messages of a pass cost, in non-zeros
_SHARD_NONZEROS = 32_000_000
OVERFLOW = "training diverged; scale the real features and labels, or lower C or the rate"

T = TypeVar("T")


class ShardWorker(chares.Chare):
    """It saves what training changes, and opens its shard again when it is next needed."""

    def __init__(self, assignments: list[Assignment]) -> None:
        """An array of them goes shard by shard, so that a rank maps only some of the shards."""
        self.shard, problem = divmod(self.index, len(assignments))
        self.assignment = assignments[problem]
        self.state: Any = None
        self._part: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_part": None}

    @property
    def part(self) -> Any:
        """A `Sweeper` or a `Summand`."""
        if self._part is None:
            self._part = open_on_shard(self.assignment, self.shard, self.state)
            self.state = self._part.state
        return self._part

    def local_result(self) -> Any:
        return self.part.local_result()


def open_on_shard(assignment: Assignment, number: int, state: Any) -> Any:
    shard = open_shard(chares.directory() / assignment.shards[number])
    rows = np.arange(shard.examples, dtype=np.int32)
    if assignment.held_out is not None:
        path, fold = assignment.held_out
        rows = rows[shard.of_rows(open_folds(chares.directory() / path)) != fold]
    if assignment.history is not None:
        shard = shard.given_tags(assignment.history)
    if shard.targets is not None and (scaling := assignment.scaling) != Scaling():
        scaled = (shard.targets.astype(np.float64) - scaling.offset) / scaling.scale
        shard = dataclasses.replace(shard, targets=scaled.astype(np.float32))
    return assignment.problem.open(shard, rows, assignment.seed, state)


def create_workers(kind: type[ShardWorker], assignments: Sequence[Assignment]) -> list[list[Any]]:
    """For each problem, a worker on each shard."""
    workers = list(
        chares.create_array(kind, len(assignments) * len(assignments[0].shards), [*assignments])
    )
    return [workers[at :: len(assignments)] for at in range(len(assignments))]


def fewest_shards(shape: DataShape) -> int:
    """So that no shard is too large to deal, or to spread the data's memory over the ranks."""
    return max(math.ceil(shape.nonzeros / _SHARD_NONZEROS), 1)


def own_copy(weights: Any) -> Any:
    return aligned_copy(weights) if isinstance(weights, np.ndarray) else weights.copy()


def check_finite(objective: float) -> float:
    if not math.isfinite(objective):
        raise DivergedError(OVERFLOW)
    return objective


async def run_pass(steps: Generator[None, None, T]) -> T:
    while True:
        try:
            next(steps)
        except StopIteration as stop:
            result: T = stop.value
            return result
        await chares.sleep(0)
