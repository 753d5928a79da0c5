"""In Hogwild (Niu et al., 2011), the ranks of a host train one table together, with no locks.

Each host's table is a replica. While the ranks train, the hosts exchange their busy rows, and at
the end of a step all the rest, so that any one host's table is a whole checkpoint. With GPUs, each
GPU has a replica, and one rank that feeds it.

In the deterministic mode, replicas take fixed chunks in lockstep, and exchange rows in between.
No table has two writers, and changes are added in a fixed tree, so timing decides nothing.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

import chares
from chares.learners.strategies.chunked_problems import (
    ChunkTrainer,
    DeviceTable,
    Loss,
    StreamProblem,
    StreamRunner,
    end_of_step,
)
from chares.learners.strategies.merge_deltas import DeltaTracker, ExchangeRound, rate_scale_for
from chares.learners.strategies.strategy import ChareProxy, ProblemKind, Strategy
from chares.native.arrays import Floats, aligned_copy, aligned_zeros
from chares.native.embedding.changes import Changes

_LOCKSTEP_REPLICAS = 4
_STEP_CHUNKS = 400  # Each rank takes this many in a step.
# A replica exchanges rows after this many chunks, or sooner if an epoch would have too few rounds.
_ROUND_CHUNKS, _FEWEST_ROUNDS = 32, 32
# A step ends by exchanging every changed row, so it is longer for a larger table.
_SHORTEST_STEP, _LONGEST_STEP, _ROWS_A_CHUNK = 1200, 4096, 256
# Rank 0 hands out work only between tasks of its own, so each other rank holds spare ones.
_TASKS_HELD, _TASK_CHUNKS, _RANKS_A_CHUNK = 3, 2, 4
# A GPU takes far more, since each exchange and each step copies the whole table from it and back.
_GPU_STEP_CHUNKS, _GPU_ROUND_CHUNKS, _GPU_TASK_CHUNKS = 32_768, 4224, 528


@dataclass(frozen=True, kw_only=True)
class Hogwild(Strategy[StreamProblem, ChunkTrainer]):
    """The ranks of each host train one table together, with no locks.

    With `deterministic`, there are instead `shards=` tables, and each has a single writer.
    """

    accepts = (ProblemKind.STREAM,)
    deterministic: bool = False

    async def start(
        self, problems: Sequence[StreamProblem], shards: int | None
    ) -> list[ChunkTrainer]:
        return [await self._start_one(each, shards) for each in problems]

    async def _start_one(self, problem: StreamProblem, shards: int | None) -> ChunkTrainer:
        if self.deterministic:
            workers = chares.create_array(LockstepWorker, shards or _LOCKSTEP_REPLICAS, problem)
            return LockstepTrainer(problem, workers)
        try:
            shared = await chares.create_shared(problem.shape, np.float32)
        except MemoryError as error:
            raise chares.InputError(f"the model is too large: {error}") from None
        workers = chares.create_group(HogwildWorker, problem, shared)
        trainer = HogwildTrainer(problem, shared, workers)
        leaders = await trainer.replica_leaders()
        await leaders.initialise()
        return trainer

    def describe(self) -> str:
        if self.deterministic:
            return "Driver ⇉ LockstepWorker[every shard] ⇉ Driver, exchanging changed rows"
        return "Driver → HogwildWorker[every rank], on one table a host; hosts exchange rows"


@chares.saved_as("chares:HogwildTrainer")
@dataclass
class HogwildTrainer(ChunkTrainer):
    problem: StreamProblem
    shared: chares.SharedArray
    workers: ChareProxy
    gpu_ranks: list[int] = field(default_factory=list)  # If there are any, only they train.

    async def use_gpus(self, gpus: dict[int, int]) -> None:
        self.gpu_ranks = sorted(gpus)
        hosts = await self.workers.host()
        first_by_host = {hosts[rank]: rank for rank in reversed(self.gpu_ranks)}
        await self.workers.use_gpus(gpus, list(first_by_host.values()))

    async def replica_leaders(self) -> ChareProxy:
        """Returns the one worker of each replica that makes its exchanges, until a restart."""
        if self.gpu_ranks:
            return self.workers[self.gpu_ranks]
        hosts = await self.workers.host()
        return self.workers[sorted(map(hosts.index, set(hosts)))]

    async def advance(self, first: int, end: int, scale: float = 1.0) -> tuple[int, Loss]:
        leaders = await self.replica_leaders()
        replicas, ranks = len(leaders), len(self.workers)
        # A worker appears in `slots` once for each task that it may hold at a time.
        if self.gpu_ranks:
            per_round = _round_chunks(self.problem, replicas, _GPU_ROUND_CHUNKS)
            task_size = min(per_round if replicas > 1 else end, _GPU_TASK_CHUNKS)
            step_size = replicas * _GPU_STEP_CHUNKS
            slots = list(leaders) * 2
        else:
            per_round = _round_chunks(self.problem, replicas)
            task_size = max(_TASK_CHUNKS, ranks // _RANKS_A_CHUNK)
            step_size = ranks * _STEP_CHUNKS
            if replicas > 1:
                step_size = max(step_size, replicas * _step_chunks(self.problem))
            local, *remote = self.workers
            slots = [*remote * _TASKS_HELD, local]
        stop = end_of_step(first, end, step_size)
        tasks = iter(range(first, stop, task_size))
        losses: list[Loss] = []

        async def hand_out_tasks(worker: ChareProxy) -> None:
            for start in tasks:
                until = min(start + task_size, stop)
                losses.append(await worker.train(start, until, rate_scale_for(replicas)))

        def trained() -> int:
            return min(first + task_size * len(losses), stop)

        async def exchange_rows() -> None:
            since = first
            while since < stop:
                due = min(since + replicas * per_round, stop)
                await chares.until(lambda: trained() >= due)  # noqa: B023
                past = ExchangeRound(since, trained(), replicas, trained() == stop)
                await leaders.merge_changes(await leaders.collect_changes.reduce(chares.SUM, past))
                since = past.stop

        if replicas > 1:
            await leaders.start_tracking()
            await chares.gather(*map(hand_out_tasks, slots), exchange_rows())
        else:
            await chares.gather(*map(hand_out_tasks, slots))
        if self.gpu_ranks:
            losses.extend(await leaders.finish_on_gpu())
        return stop, sum(losses, Loss())

    async def replicas(self) -> int:
        return len(await self.replica_leaders())

    async def tables(self) -> list[Floats]:
        return [self.shared.array]

    async def discard(self) -> None:
        await chares.destroy(self.workers)
        await chares.destroy(self.shared)


@chares.saved_as("chares:HogwildWorker")
class HogwildWorker(chares.Chare):
    def __init__(self, problem: StreamProblem, shared: chares.SharedArray) -> None:
        self._problem, self._shared = problem, shared
        self._tracker: DeltaTracker | None = None
        self._gpu: DeviceTable | None = None

    def __getstate__(self) -> dict[str, object]:
        """A worker saves nothing. After a restart, all hosts begin from one table."""
        return {}

    @functools.cached_property
    def _runner(self) -> StreamRunner:
        """It is opened late, as after a restart the plan may have changed and its files be gone."""
        return self._problem.open(chares.directory())

    def host(self) -> str:
        return chares.host()

    def initialise(self) -> None:
        self._runner.initialise(self._shared.array)

    def use_gpus(self, gpus: dict[int, int], firsts: list[int]) -> None:
        """The first GPU of each host trains the host's table, and any other trains a copy."""
        if self.index in gpus:
            table = self._shared.array if self.index in firsts else aligned_copy(self._shared.array)
            self._gpu = self._runner.on_gpu(gpus[self.index], table)

    def train(self, first: int, stop: int, rate_scale: float) -> Loss:
        if self._gpu:
            self._gpu.start(first, stop, rate_scale)
            return Loss()
        table, loss = self._shared.array, Loss()
        for chunk in range(first, stop):
            loss += self._runner.train(table, chunk, rate_scale)
        return loss

    def finish_on_gpu(self) -> Loss:
        """Copies the table back from the GPU, and returns the loss of this step."""
        assert self._gpu is not None
        self._gpu.fetch()
        return self._gpu.take_loss()

    def start_tracking(self) -> None:
        self._tracker = self._tracker or DeltaTracker.of(self._table())

    def collect_changes(self, past: ExchangeRound) -> Changes:
        assert self._tracker is not None
        return self._tracker.collect_changes(self._table(), self._runner, past)

    def merge_changes(self, total: Changes) -> None:
        assert self._tracker is not None
        self._tracker.merge_changes(self._table(), total)
        if self._gpu:
            self._gpu.send()

    def _table(self) -> Floats:
        return self._gpu.fetch() if self._gpu else self._shared.array


def _round_chunks(problem: StreamProblem, replicas: int, most: int = _ROUND_CHUNKS) -> int:
    """Returns how many chunks each replica takes between two exchanges."""
    return max(min(most, problem.chunks // (replicas * _FEWEST_ROUNDS)), 1)


def _step_chunks(problem: StreamProblem) -> int:
    """Returns how many chunks each replica takes between two exchanges of every row."""
    return min(max(problem.shape[0] // _ROWS_A_CHUNK, _SHORTEST_STEP), _LONGEST_STEP)


@chares.saved_as("chares:LockstepTrainer")
@dataclass
class LockstepTrainer(ChunkTrainer):
    problem: StreamProblem
    workers: ChareProxy

    async def advance(self, first: int, end: int, scale: float = 1.0) -> tuple[int, Loss]:
        replicas, total_loss = len(self.workers), Loss()
        stop = end_of_step(first, end, replicas * _step_chunks(self.problem))
        round_size = replicas * _round_chunks(self.problem, replicas)
        for start in range(first, stop, round_size):
            until = min(start + round_size, stop)
            this_round = ExchangeRound(start, until, replicas, until == stop)
            changes, loss = await self.workers.train.reduce(chares.SUM, this_round)
            self.workers.merge_changes.send(changes)
            total_loss += loss
        return stop, total_loss

    async def replicas(self) -> int:
        return len(self.workers)

    async def tables(self) -> list[Floats]:
        return [await self.workers[0].weights()]

    async def discard(self) -> None:
        await chares.destroy(self.workers)


@chares.saved_as("chares:LockstepWorker")
class LockstepWorker(chares.Chare):
    def __init__(self, problem: StreamProblem) -> None:
        self.problem = problem
        self.table = aligned_zeros(problem.shape)
        self._runner.initialise(self.table)
        self.tracker: DeltaTracker | None = None

    def __getstate__(self) -> dict[str, object]:
        needed = self.tracker if self.tracker and not self.tracker.equals_base else None
        return {"problem": self.problem, "table": self.table, "tracker": needed}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self.table = aligned_copy(self.table)

    @functools.cached_property
    def _runner(self) -> StreamRunner:
        return self.problem.open(chares.directory())

    async def train(self, this_round: ExchangeRound) -> tuple[Changes, Loss]:
        self.tracker = self.tracker or DeltaTracker.of(self.table)
        replicas, loss = this_round.replicas, Loss()
        for chunk in range(this_round.first + self.index, this_round.stop, replicas):
            loss += self._runner.train(self.table, chunk, rate_scale_for(replicas))
            await chares.sleep(0)
        return self.tracker.collect_changes(self.table, self._runner, this_round), loss

    def merge_changes(self, total: Changes) -> None:
        assert self.tracker is not None
        self.tracker.merge_changes(self.table, total)

    def weights(self) -> Floats:
        return self.table
