"""An online learner's passes as chunks that any replica can take, on a table with every row."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from chares import saved_as
from chares.learners.online.problem import OnlineProblem, OnlineSweep
from chares.learners.strategies.problems import Assignment, Loss
from chares.learners.strategies.worker import open_part
from chares.native.arrays import Floats, Ints
from chares.native.online.table import Table, width_for

_ROW, _FEWEST_CHUNKS, _MOST_EXAMPLES = 32, 32, 4096  # the chunks are those of a shard


@saved_as("chares:OnlineChunks")
@dataclass(frozen=True)
class OnlineChunks:
    """`ChunkProblem`. The shards take turns to give a chunk."""

    assignment: Assignment

    @property
    def problem(self) -> OnlineProblem:
        problem: OnlineProblem = self.assignment.problem
        return problem

    @property
    def shape(self) -> tuple[int, int]:
        return math.ceil(math.prod(self._cells) / _ROW), _ROW

    @property
    def chunks(self) -> int:
        shards = len(self.assignment.shards)
        return shards * max(self.problem.examples // (shards * _MOST_EXAMPLES), _FEWEST_CHUNKS)

    def open(self, directory: Path) -> "Turns":
        return Turns(self)

    def weights_in(self, table: Floats) -> Table:
        """A view."""
        rows = table.reshape(-1)[: math.prod(self._cells)].reshape(self._cells)
        return Table(np.arange(1, len(rows), dtype=np.int32), rows, is_full=True)

    @property
    def _cells(self) -> tuple[int, int]:
        return self.problem.features + 2, width_for(self.problem.classes)


class Turns:
    def __init__(self, whole: OnlineChunks) -> None:
        self._whole = whole
        self._sweeps: dict[int, OnlineSweep] = {}
        self._orders: dict[int, tuple[int, Ints, int]] = {}
        self._viewed: tuple[Floats, Table] | None = None

    def initialise(self, table: Floats) -> None:
        pass

    def train(self, table: Floats, chunk: int, boost: float) -> Loss:
        assignment, shards = self._whole.assignment, len(self._whole.assignment.shards)
        (passes, at), slices = divmod(chunk, self._whole.chunks), self._whole.chunks // shards
        number, shard = divmod(at, shards)
        if shard not in self._sweeps:
            self._sweeps[shard] = open_part(assignment, shard, None)
        sweep = self._sweeps[shard]
        if shard not in self._orders or self._orders[shard][0] != passes:
            self._orders[shard] = passes, *sweep.order(passes)
        if self._viewed is None or self._viewed[0] is not table:
            self._viewed = table, self._whole.weights_in(table)
        _, order, key = self._orders[shard]
        units = order[len(order) * number // slices : len(order) * (number + 1) // slices]
        done = passes + number / slices, passes + (number + 1) / slices
        return Loss(sum(sweep.teach(self._viewed[1], units, key, *done, 1)), sweep.rows_in(units))
