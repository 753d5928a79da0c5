"""`Downpour`, as a spec declares it."""

import math
from dataclasses import dataclass
from typing import Literal

from chares import InputError, saved_as
from chares.learners.online.chunks import OnlineChunks
from chares.learners.settings import check_numbers
from chares.learners.strategies.downpour.passes import DownpourRoute
from chares.learners.strategies.downpour.rules import DownpourDefaults, StepSettings
from chares.learners.strategies.downpour.samples import DownpourSampleTrainer, SampleChunks
from chares.learners.strategies.downpour.trainer import DownpourTrainer
from chares.learners.strategies.epochs import EpochSolver
from chares.learners.strategies.merge import Average
from chares.learners.strategies.problems import (
    Assignment,
    ChunkProblem,
    DataShape,
    SampleProblem,
    Solver,
)
from chares.native.arrays import Floats

_WHOLE = {"push_every": (1, 2**31), "fetch_every": (1, 2**31), "parameter_shards": (1, 65_536)}
_REAL = {
    "rate": (1e-9, 1e3),
    "momentum": (0, 0.999),
    "max_staleness": (0, math.inf),
    "warm_start": (0, 1e9),
}
_OF_CLASSIFIERS = DownpourDefaults(push_every=2, adagrad_rate=0.1)
_OF_SAMPLES = DownpourDefaults(push_every=4, adagrad_rate=0.03)
_LAGS = 4  # a replica is slow once it is so many times as stale as its equals would make it


@saved_as("chares:Downpour")
@dataclass(frozen=True, kw_only=True)
class Downpour:
    """Shards follow each push by the `rule` "adagrad" or "momentum", at that `rate`.

    The intervals count batches. A push is dropped if more than `max_staleness` others have reached
    its shard since its replica last fetched. For `warm_start` epochs, one replica trains alone.
    """

    rule: str = "momentum"
    rate: float | None = None
    momentum: float = 0.0
    push_every: int | None = None
    fetch_every: int | None = None
    max_staleness: float | None = None
    warm_start: float = 0.0
    synchronous: bool = False
    parameter_shards: int | None = None

    def __post_init__(self) -> None:
        check_numbers(self, _WHOLE, _REAL)
        if self.rule not in ("adagrad", "momentum"):
            raise InputError(f"Downpour's rule is 'adagrad' or 'momentum', not {self.rule!r}")
        if self.rule == "adagrad" and self.momentum:
            raise InputError("Downpour's momentum goes with rule='momentum', and not 'adagrad'")

    async def pour(
        self, problem: ChunkProblem, habits: DownpourDefaults, shards: int | None
    ) -> DownpourTrainer:
        """`shards` is the count of replicas, as the shards of the data."""
        return await DownpourTrainer.begin(self, problem, habits, shards)

    @property
    def serves(self) -> Literal["sweeps"]:
        return "sweeps"

    def default_shards(self, shape: DataShape, ranks: int, problems: int) -> int:
        return Average().default_shards(shape, ranks, problems)

    async def create(
        self, assignments: list[Assignment], starts: list[Floats] | None
    ) -> list[Solver]:
        async def graph(each: Assignment) -> Solver:
            problem = OnlineChunks(each)
            pour = await self.pour(problem, _OF_CLASSIFIERS, len(each.shards))
            return EpochSolver(DownpourRoute(pour, problem), each)

        return [await graph(each) for each in assignments]

    async def team(self, problem: SampleProblem, shards: int | None) -> DownpourSampleTrainer:
        chunks = SampleChunks(problem)
        return DownpourSampleTrainer(await self.pour(chunks, _OF_SAMPLES, shards), chunks)

    def rules(self, habits: DownpourDefaults, replicas: int) -> StepSettings:
        is_alone = replicas == 1 and self.rule == "momentum" and not (self.rate or self.momentum)
        often = (
            habits.step_chunks if is_alone else habits.push_every
        )  # its shards would add nothing
        push = self.push_every or min(often, self.fetch_every or often)
        fetch = self.fetch_every or push
        usual = _LAGS * (replicas - 1) * math.ceil(fetch / push)
        most = usual if self.max_staleness is None else self.max_staleness
        is_paced = self.synchronous or replicas == 1
        if self.rule == "adagrad":
            update: tuple[float, float | None] = self.rate or habits.adagrad_rate, None
        else:
            # Where the loss is steep, every replica takes the same step, and their sum would swing.
            share = min(2 / (replicas + 0.5), 1)
            update = self.rate or share * (1 - self.momentum), self.momentum
        return StepSettings(
            replicas, push, fetch, *update, math.inf if is_paced else most, is_paced
        )

    def describe(self) -> str:
        way = "in rounds" if self.synchronous else "each at its own pace"
        return f"Driver → Replica[every shard] ⇄ Shard[of the weights], pushing and fetching {way}"
