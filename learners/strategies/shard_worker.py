"""The workers of the sharded strategies each hold one shard of one problem, as defined here."""

import dataclasses
import functools
import math
from collections.abc import Generator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

import chares
from chares.learners.data.shards import Shard, open_folds, open_label_sets, open_shard
from chares.learners.data.targets import Scaling
from chares.learners.strategies.sharded_problems import Assignment, DataShape, LocalProblem
from chares.learners.strategies.strategy import ChareProxy, DivergedError
from chares.native.arrays import Floats, Ints, aligned_copy

PASS_WORK = 50_000  # The messages of a pass cost about as much as this many non-zeros.
_SHARD_NONZEROS = 32_000_000
OVERFLOW = "training diverged; scale the real features and labels, or lower C or the rate"

T = TypeVar("T")
LocalT = TypeVar("LocalT", bound=LocalProblem)


class ShardWorker(chares.Chare, Generic[LocalT]):
    """A worker saves what training changes, and opens its shard again when it is next needed."""

    def __init__(self, assignments: list[Assignment]) -> None:
        # The workers of one shard are neighbours in the array, so a rank maps only some shards.
        self.shard, problem = divmod(self.index, len(assignments))
        self.assignment = assignments[problem]
        self.state: object = None

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "local"}

    @functools.cached_property
    def local(self) -> LocalT:
        local: LocalT = open_on_shard(self.assignment, self.shard, self.state)
        self.state = local.state
        return local


def open_on_shard(assignment: Assignment, number: int, state: object) -> Any:
    """Opens the problem on one shard's training rows, and returns what its `open` does."""
    shard, rows = open_training_rows(assignment, number)
    return assignment.problem.open(shard, rows, assignment.seed, state)


def open_training_rows(assignment: Assignment, number: int) -> tuple[Shard, Ints]:
    """Returns a shard as training sees it, and those of its rows that are not held out."""
    shard = open_shard(chares.directory() / assignment.shards[number])
    rows = np.arange(shard.examples, dtype=np.int32)
    if assignment.held_out is not None:
        path, fold = assignment.held_out
        rows = rows[shard.of_rows(open_folds(chares.directory() / path)) != fold]
    if assignment.label_sets is not None:
        sets = open_label_sets(chares.directory() / assignment.label_sets)
        shard = dataclasses.replace(shard, label_sets=sets)
    if assignment.history is not None:
        shard = shard.given_tags(assignment.history)
    if shard.targets is not None and (scaling := assignment.scaling) != Scaling():
        scaled = (shard.targets.astype(np.float64) - scaling.offset) / scaling.scale
        shard = dataclasses.replace(shard, targets=scaled.astype(np.float32))
    return shard, rows


def create_workers(
    kind: type[ShardWorker[LocalT]], assignments: Sequence[Assignment]
) -> list[list[ChareProxy]]:
    """Creates a worker for each shard of each problem, and returns them by problem."""
    problems, shards = len(assignments), len(assignments[0].shards)
    workers = list(chares.create_array(kind, problems * shards, list(assignments)))
    return [workers[at::problems] for at in range(problems)]


def fewest_shards(shape: DataShape) -> int:
    """Returns how many shards keep each small enough to build, and to spread over the ranks."""
    return max(math.ceil(shape.nonzeros / _SHARD_NONZEROS), 1)


def writable_copy(weights: Floats) -> Floats:
    """Copies an array to aligned memory, or lets an online learner's table copy itself."""
    return aligned_copy(weights) if isinstance(weights, np.ndarray) else weights.copy()


def check_finite(objective: float) -> float:
    if not math.isfinite(objective):
        raise DivergedError(OVERFLOW)
    return objective


async def run_pass(steps: Generator[None, None, T]) -> T:
    """Runs a generator to its result, and lets the rank answer others whenever it yields."""
    while True:
        try:
            next(steps)
        except StopIteration as stop:
            result: T = stop.value
            return result
        await chares.sleep(0)
