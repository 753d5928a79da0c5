"""This is Downpour SGD (Dean et al., 2012), with Legel's slow exclusion and warm start.

Replicas train copies of a table. Each pushes its changes to the shards that hold the true one, and
fetches their rows, and trains on while the answers are on their way.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import overload

from chares import saved_as
from chares.learners.strategies.chunked_problems import (
    ChunkProblem,
    ChunkTrainer,
    SampleProblem,
    SampleTrainer,
)
from chares.learners.strategies.downpour.adapters import (
    DownpourSampleTrainer,
    DownpourTopology,
    SampleChunks,
)
from chares.learners.strategies.downpour.trainer import DownpourSettings, DownpourTrainer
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
    """Replicas push their changes to a parameter server, and fetch its weights, as they train.

    The server's shards apply a push by the `rule` "adagrad" or "momentum", at that `rate`.
    `push_every` and `fetch_every` count batches. A push is dropped if more than `max_staleness`
    others have reached its shard since its replica last fetched. For the first `warm_start`
    epochs, one replica trains alone.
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

    @overload
    async def start(
        self, problems: Sequence[Assignment], shards: int | None
    ) -> Sequence[Solver]: ...

    @overload
    async def start(
        self, problems: Sequence[SampleProblem], shards: int | None
    ) -> Sequence[SampleTrainer]: ...

    @overload
    async def start(
        self, problems: Sequence[ChunkProblem], shards: int | None
    ) -> Sequence[DownpourTrainer]: ...

    async def start(
        self, problems: Sequence[_Problem], shards: int | None
    ) -> Sequence[Solver | ChunkTrainer]:
        """Starts one replica for each shard of the data."""
        return [await self._start_one(each, shards) for each in problems]

    async def _start_one(self, problem: _Problem, shards: int | None) -> Solver | ChunkTrainer:
        """Sweeps and samples are first cut into chunks, which are all that the replicas take."""
        if isinstance(problem, Assignment):
            chunks = problem.problem.in_chunks(problem)
            trainer = await DownpourTrainer.create(self, chunks, len(problem.shards))
            return EpochSolver(DownpourTopology(trainer, chunks), problem)
        if isinstance(problem, SampleProblem):
            samples = SampleChunks(problem)
            trainer = await DownpourTrainer.create(self, samples, shards)
            return DownpourSampleTrainer(trainer, samples)
        return await DownpourTrainer.create(self, problem, shards)

    def describe(self) -> str:
        way = "in rounds" if self.synchronous else "each at its own pace"
        return f"Driver → DownpourReplica[every shard] ⇄ ParameterShard, pushing and fetching {way}"
