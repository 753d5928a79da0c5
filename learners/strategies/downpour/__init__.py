"""Downpour SGD (Dean et al., 2012), with the slow exclusion and warm start of Legel's thesis.

Replicas train copies of a table. Each pushes its changes to the shards that hold the true one, and
fetches their rows, and trains on while the answers are on their way.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from chares import saved_as
from chares.learners.strategies.chunked_problems import ChunkProblem, ChunkTrainer, SampleProblem
from chares.learners.strategies.downpour.passes import DownpourTopology
from chares.learners.strategies.downpour.rules import DownpourSettings
from chares.learners.strategies.downpour.samples import DownpourSampleTrainer, SampleChunks
from chares.learners.strategies.downpour.trainer import DownpourTrainer
from chares.learners.strategies.merge_weights import Average
from chares.learners.strategies.sharded_problems import (
    Assignment,
    DataShape,
    ShardedStrategy,
    Solver,
)
from chares.learners.strategies.stopping import EpochSolver
from chares.learners.strategies.strategy import ProblemKind

_Problem = Assignment | SampleProblem | ChunkProblem


@saved_as("chares:Downpour")
@dataclass(frozen=True, kw_only=True)
class Downpour(DownpourSettings, ShardedStrategy):
    """Shards follow each push by the `rule` "adagrad" or "momentum", at that `rate`.

    The intervals count batches. A push is dropped if more than `max_staleness` others have reached
    its shard since its replica last fetched. For `warm_start` epochs, one replica trains alone.
    """

    accepts = (
        ProblemKind.ONLINE_SWEEP,
        ProblemKind.STREAM,
        ProblemKind.SAMPLE,
        ProblemKind.BATCH,
        ProblemKind.CORTEX,
    )

    def default_shards(self, shape: DataShape, ranks: int, problems: int) -> int:
        return Average().default_shards(shape, ranks, problems)

    async def start(self, problems: Sequence[_Problem], shards: int | None) -> list[Any]:
        """Each shard of the data is one replica."""
        return [await self._start_one(each, shards) for each in problems]

    async def _start_one(self, problem: _Problem, shards: int | None) -> Solver | ChunkTrainer:
        """Sweeps and samples are first cut into chunks, which are all that the replicas take."""
        if isinstance(problem, Assignment):
            chunks = problem.problem.in_chunks(problem)
            trainer = await DownpourTrainer.begin(self, chunks, len(problem.shards))
            return EpochSolver(DownpourTopology(trainer, chunks), problem)
        if isinstance(problem, SampleProblem):
            samples = SampleChunks(problem)
            trainer = await DownpourTrainer.begin(self, samples, shards)
            return DownpourSampleTrainer(trainer, samples)
        return await DownpourTrainer.begin(self, problem, shards)

    def describe(self) -> str:
        way = "in rounds" if self.synchronous else "each at its own pace"
        return f"Driver → DownpourReplica[every shard] ⇄ ParameterShard, pushing and fetching {way}"
