"""The chares of one training under Downpour, and its bounded steps."""

import itertools
import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

import chares
from chares.learners import console
from chares.learners.strategies.chunked_problems import (
    ChunkProblem,
    ChunkTrainer,
    DownpourDefaults,
    DownpourTraffic,
    Loss,
    end_of_step,
)
from chares.learners.strategies.downpour.parameter_server import ParameterShard
from chares.learners.strategies.downpour.replica import (
    ChunkDispatcher,
    DownpourReplica,
    ReplicaCounts,
)
from chares.learners.strategies.downpour.rules import DownpourSettings
from chares.native.arrays import Floats, aligned_zeros

_FEWEST_CHUNKS = 16  # of an epoch, for a replica to be worth having
_SMALLEST_SHARD, _LARGEST_SHARD = 1 << 14, 1 << 24  # in weights


@chares.saved_as("chares:DownpourTrainer")
@dataclass
class DownpourTrainer(ChunkTrainer):
    """Between steps the shards hold everything, so the replicas can change."""

    settings: DownpourSettings
    problem: ChunkProblem
    defaults: DownpourDefaults
    fixed: int | None  # the count of replicas, unless it follows the ranks
    cuts: list[int]  # the row at which each shard starts, and the last ends
    shards: Any
    dispatcher: Any
    workers: Any = None
    counts: list[ReplicaCounts] = field(default_factory=list)

    @staticmethod
    async def begin(
        settings: DownpourSettings, problem: ChunkProblem, replicas: int | None
    ) -> "DownpourTrainer":
        (rows, width), usual = problem.shape, replicas or _usual_replicas(problem)
        fitting = max(
            min(usual, rows * width // _SMALLEST_SHARD), -(-rows * width // _LARGEST_SHARD)
        )
        shards = min(settings.parameter_shards or fitting, rows)
        cuts = [rows * at // shards for at in range(shards + 1)]
        fixed = usual if settings.synchronous else replicas
        parts = chares.create_array(ParameterShard, shards), chares.create_array(ChunkDispatcher, 1)
        trainer, table = (
            DownpourTrainer(settings, problem, problem.defaults, fixed, cuts, *parts),
            aligned_zeros((rows, width)),
        )
        problem.open(chares.directory()).initialise(table)
        await trainer.load(table)
        return trainer

    async def advance(self, first: int, end: int, scale: float = 1.0) -> tuple[int, Loss]:
        workers, warm = (
            await self._replicas(),
            round(self.settings.warm_start * self.problem.chunks),
        )
        active, end = (1, min(end, warm)) if first < warm else (len(workers), end)
        rules = replace(self.settings.rules(self.defaults, active), rate_scale=scale)
        wanted = active * max(self.defaults.step_chunks, rules.push_every, rules.fetch_every)
        stop = end_of_step(first, end, wanted)
        await self.dispatcher[0].open(first, stop, active)
        runs = (workers[at].run(rules, self.dispatcher[0], first, stop) for at in range(active))
        losses, counts = zip(*await chares.gather(*runs), strict=True)
        pairs = itertools.zip_longest(self.counts, counts, fillvalue=ReplicaCounts())
        self.counts = [before + now for before, now in pairs]
        return stop, sum(losses, Loss())

    @property
    def size(self) -> int:
        return math.prod(self.problem.shape)

    async def replicas(self) -> int:
        return len(self.counts)

    def traffic(self) -> DownpourTraffic:
        columns = ([vars(x)[name] for x in self.counts] for name in vars(ReplicaCounts()))
        return DownpourTraffic(len(self.shards), *columns)

    def advice(self) -> str:
        """The end of a sentence, for a training that has run away."""
        rules = self.settings.rules(self.defaults, max(len(self.counts), 1))
        is_ours = len(self.counts) > 1 or self.settings.rate or rules.momentum is None
        return f", or Downpour's rate from {rules.rate:.3g}" * bool(is_ours)

    async def table(self) -> Floats:
        return np.concatenate(await self.shards.whole())

    async def tables(self) -> list[Floats]:
        return [await self.table()]

    async def load(self, table: Floats) -> None:
        """The shards start afresh from it."""
        parts = zip(self.shards, np.split(table, self.cuts[1:-1]), strict=True)
        await chares.gather(*(shard.load(rows) for shard, rows in parts))

    async def discard(self) -> None:
        if self.counts and not self.defaults.is_reported:
            console.note(str(self.traffic()))
        parts = self.workers, self.shards, self.dispatcher
        await chares.gather(*(chares.destroy(each) for each in parts if each is not None))

    async def _replicas(self) -> Any:
        wanted = self.fixed or _usual_replicas(self.problem)
        if self.workers is not None and len(self.workers) != wanted:
            await chares.destroy(self.workers)
            self.workers = None
        if self.workers is None:
            self.workers = chares.create_array(
                DownpourReplica, wanted, self.problem, self.shards, self.cuts
            )
        return self.workers


def _usual_replicas(problem: ChunkProblem) -> int:
    return max(min(chares.rank_count(), problem.chunks // _FEWEST_CHUNKS), 1)
