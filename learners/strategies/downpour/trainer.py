"""The chares of one training under Downpour, and its bounded steps."""

import itertools
import math
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

import chares
from chares.learners import console
from chares.learners.console import count
from chares.learners.strategies.downpour.dealer import ChunkDispatcher
from chares.learners.strategies.downpour.parameter_shard import ParameterShard
from chares.learners.strategies.downpour.replica import DownpourReplica, ReplicaCounts
from chares.learners.strategies.downpour.rules import DownpourDefaults
from chares.learners.strategies.problems import ChunkProblem, Loss
from chares.native.arrays import Floats, aligned_zeros

if TYPE_CHECKING:
    from chares.learners.strategies.downpour.settings import Downpour

_FEWEST_CHUNKS = 16  # of an epoch, for a replica to be worth having
_SMALLEST_SHARD, _LARGEST_SHARD = 1 << 14, 1 << 24  # in weights


@dataclass(frozen=True)
class DownpourTraffic:
    """What each replica has done. A push counts once for each shard that it went to."""

    shards: int
    batches: list[int]
    pushes: list[int]
    dropped: list[int]

    def __str__(self) -> str:
        sizes = f"{count(len(self.batches), 'replica')} and {count(self.shards, 'shard')}"
        pushes = f"{sum(self.pushes):,} pushes, {sum(self.dropped):,} dropped as stale"
        return f"Downpour on {sizes}: {pushes}"


@chares.saved_as("chares:DownpourTrainer")
@dataclass
class DownpourTrainer:
    """`StreamGraph`. Between steps the shards hold everything, so the replicas can change."""

    settings: "Downpour"
    problem: ChunkProblem
    habits: DownpourDefaults
    fixed: int | None  # the count of replicas, unless it follows the ranks
    cuts: list[int]  # the row at which each shard starts, and the last ends
    shards: Any
    dealer: Any
    team: Any = None
    efforts: list[ReplicaCounts] = field(default_factory=list)

    @staticmethod
    async def begin(
        settings: "Downpour", problem: ChunkProblem, habits: DownpourDefaults, replicas: int | None
    ) -> "DownpourTrainer":
        (rows, width), usual = problem.shape, replicas or _usual_replicas(problem)
        fitting = max(
            min(usual, rows * width // _SMALLEST_SHARD), -(-rows * width // _LARGEST_SHARD)
        )
        shards = min(settings.parameter_shards or fitting, rows)
        cuts = [rows * at // shards for at in range(shards + 1)]
        fixed = usual if settings.synchronous else replicas
        parts = chares.create_array(ParameterShard, shards), chares.create_array(ChunkDispatcher, 1)
        pour, table = (
            DownpourTrainer(settings, problem, habits, fixed, cuts, *parts),
            aligned_zeros((rows, width)),
        )
        problem.open(chares.directory()).initialise(table)
        await pour.load(table)
        return pour

    async def advance(self, first: int, end: int, boost: float = 1.0) -> tuple[int, Loss]:
        team, warm = await self._replicas(), round(self.settings.warm_start * self.problem.chunks)
        active, end = (1, min(end, warm)) if first < warm else (len(team), end)
        rules = replace(self.settings.rules(self.habits, active), boost=boost)
        wanted = active * max(self.habits.step_chunks, rules.push_every, rules.fetch_every)
        stop = first + math.ceil((end - first) / math.ceil((end - first) / wanted))
        await self.dealer[0].open(first, stop, active)
        runs = (team[at].run(rules, self.dealer[0], first, stop) for at in range(active))
        losses, efforts = zip(*await chares.gather(*runs), strict=True)
        pairs = itertools.zip_longest(self.efforts, efforts, fillvalue=ReplicaCounts())
        self.efforts = [before + now for before, now in pairs]
        return stop, sum(losses, Loss())

    @property
    def size(self) -> int:
        return math.prod(self.problem.shape)

    async def replicas(self) -> int:
        return len(self.efforts)

    def traffic(self) -> DownpourTraffic:
        columns = ([vars(x)[name] for x in self.efforts] for name in vars(ReplicaCounts()))
        return DownpourTraffic(len(self.shards), *columns)

    def advice(self) -> str:
        """The end of a sentence, for a training that has run away."""
        rules = self.settings.rules(self.habits, max(len(self.efforts), 1))
        is_ours = len(self.efforts) > 1 or self.settings.rate or rules.momentum is None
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
        if self.efforts and not self.habits.is_reported:
            console.note(str(self.traffic()))
        parts = self.team, self.shards, self.dealer
        await chares.gather(*(chares.destroy(each) for each in parts if each is not None))

    async def _replicas(self) -> Any:
        wanted = self.fixed or _usual_replicas(self.problem)
        if self.team is not None and len(self.team) != wanted:
            await chares.destroy(self.team)
            self.team = None
        if self.team is None:
            self.team = chares.create_array(
                DownpourReplica, wanted, self.problem, self.shards, self.cuts
            )
        return self.team


def _usual_replicas(problem: ChunkProblem) -> int:
    return max(min(chares.rank_count(), problem.chunks // _FEWEST_CHUNKS), 1)
