"""Replicas train their own copies of the table, on the chunks that a dispatcher hands out."""

import functools
import itertools
from dataclasses import dataclass

import chares
from chares.learners.strategies.chunked_problems import (
    ChunkProblem,
    ChunkRunner,
    Loss,
    StatefulChunkRunner,
)
from chares.learners.strategies.downpour.parameter_server import (
    FetchedRows,
    ShardRequest,
    StepSettings,
)
from chares.learners.strategies.strategy import ChareProxy
from chares.native.arrays import Floats, aligned_zeros
from chares.native.downpour import ReplicaRows

# A replica asks one task ahead, so a task must outlast the wait for the next. That wait is behind
# other ranks' batches, and grows with the replicas.
_TASK_CHUNKS, _REPLICAS_A_CHUNK = 12, 4


@chares.saved_as("chares:ReplicaCounts")
@dataclass
class ReplicaCounts:
    """A push counts once for each shard that it goes to."""

    chunks: int = 0
    pushes: int = 0
    dropped: int = 0

    def __add__(self, other: "ReplicaCounts") -> "ReplicaCounts":
        return ReplicaCounts(*(getattr(self, name) + getattr(other, name) for name in vars(self)))


@dataclass
class _Connection:
    """A replica sends a shard one request at a time, so a slow shard gets fewer, larger pushes."""

    shard: ChareProxy
    rows: ReplicaRows
    version: int = -1
    own_pushes: int = 0
    is_busy: bool = False
    is_push_due: bool = False
    is_fetch_due: bool = False
    has_changes: bool = False  # The replica has trained since its last push.


@dataclass
class _LocalModel:
    """A replica can make all of this again, and so does not save it."""

    runner: ChunkRunner
    table: Floats
    connections: list[_Connection]
    stateful: StatefulChunkRunner | None  # It is the runner again, if that has state.


@chares.saved_as("chares:DownpourReplica")
class DownpourReplica(chares.Chare):
    def __init__(self, problem: ChunkProblem, shards: ChareProxy, row_bounds: list[int]) -> None:
        self.problem, self.shards, self.row_bounds = problem, shards, row_bounds
        self.runner_state: Floats | None = None

    def __getstate__(self) -> dict[str, object]:
        saved = "problem", "shards", "row_bounds", "runner_state"
        return {name: vars(self)[name] for name in saved}

    async def run(
        self, settings: StepSettings, dispatcher: ChareProxy, first: int, stop: int
    ) -> tuple[Loss, ReplicaCounts]:
        """Fetches the weights, trains on its share of those chunks, and pushes all it learned."""
        self._settings, self._counts = settings, ReplicaCounts()
        self._loss, self._iterations = Loss(), 0
        await self._exchange_and_wait(push=False, fetch=True)
        if settings.synchronous:
            for start in range(first, stop, settings.replicas):
                chunk = start + self.index
                await self._iterate(chunk if chunk < stop else None)
        else:
            task = await dispatcher.next_task(self.index)
            while task:
                upcoming = dispatcher.next_task(self.index)  # The answer comes while it trains.
                for chunk in range(*task):
                    await self._iterate(chunk)
                task = await upcoming
        await self._exchange_and_wait(push=True, fetch=False)
        return self._loss, self._counts

    def on_reply(self, shard: int, fetched: FetchedRows | None) -> None:
        connection = self._model.connections[shard]
        connection.is_busy = False
        if fetched is None:
            return
        if fetched.was_dropped:
            connection.rows.table[...] = connection.rows.base
            connection.has_changes = False
            self._counts.dropped += 1
        connection.rows.adopt(fetched.rows, fetched.values)
        connection.version, connection.own_pushes = fetched.version, 0
        if self._model.stateful is not None:
            self._model.stateful.refresh_weights()

    async def learn(self, chunk: int) -> Loss:
        return self._model.runner.train(self._model.table, chunk, self._settings.rate_scale)

    async def _iterate(self, chunk: int | None) -> None:
        """Trains on a chunk, and pushes or fetches if due. A last round may have no chunk left."""
        if chunk is not None:
            self._loss += await self.learn(chunk)
            self._counts.chunks += 1
        for connection in self._model.connections:
            connection.has_changes = True
        self._iterations += 1
        push = self._iterations % self._settings.push_every == 0
        fetch = self._iterations % self._settings.fetch_every == 0
        if self._settings.synchronous and (push or fetch):
            await self._exchange_and_wait(push, fetch)
        else:
            self._send_requests(push, fetch)
            await chares.sleep(0)  # This lets the rank's shards work, and their replies come in.

    def _send_requests(self, push: bool, fetch: bool) -> None:
        """Sends each idle shard what is due. What is due to a busy one waits for the next call."""
        for each in self._model.connections:
            each.is_push_due |= push
            each.is_fetch_due |= fetch
            is_pushing = each.is_push_due and each.has_changes
            if each.is_busy or not (is_pushing or each.is_fetch_due):
                continue
            changes = each.rows.take_changes() if is_pushing else None
            request = ShardRequest(changes, each.is_fetch_due, each.version, each.own_pushes)
            each.shard.serve.send(self.proxy, self.index, request, self._settings)
            each.is_busy = True
            each.is_push_due = each.is_fetch_due = False
            if is_pushing:
                each.has_changes = False
                each.own_pushes += 1
                self._counts.pushes += 1

    async def _exchange_and_wait(self, push: bool, fetch: bool) -> None:
        def are_all_idle() -> bool:
            return not any(each.is_busy for each in self._model.connections)

        await chares.until(are_all_idle)
        self._send_requests(push, fetch)
        await chares.until(are_all_idle)
        for connection in self._model.connections:
            connection.is_push_due = False

    @functools.cached_property
    def _model(self) -> _LocalModel:
        """It is made late, as after a restart the plan may have changed and its files be gone."""
        table, base = aligned_zeros(self.problem.shape), aligned_zeros(self.problem.shape)
        connections = [
            _Connection(shard, ReplicaRows(table[low:high], base[low:high]))
            for shard, (low, high) in zip(
                self.shards, itertools.pairwise(self.row_bounds), strict=True
            )
        ]
        runner = self.problem.open(chares.directory())
        if not isinstance(runner, StatefulChunkRunner):
            return _LocalModel(runner, table, connections, None)
        state = runner.attach(table)
        if self.runner_state is not None:
            state[...] = self.runner_state
        self.runner_state = state
        return _LocalModel(runner, table, connections, runner)


@chares.saved_as("chares:ChunkDispatcher")
class ChunkDispatcher(chares.Chare):
    def start_step(self, first: int, stop: int, replicas: int) -> None:
        self.first, self.next, self.stop = first, first, stop
        self.round_size = replicas * max(_TASK_CHUNKS, replicas // _REPLICAS_A_CHUNK)
        self.taken = dict.fromkeys(range(replicas), 0)  # A replica leaves this when it is done.
        self.last_size = [0] * replicas

    def next_task(self, replica: int) -> tuple[int, int] | None:
        """Returns a range of chunks for the replica, or None if it is done with this step.

        Tasks start at one chunk, and grow with a replica's share of the work so far. So all take
        about as long, and the step is not left waiting for a slow replica's last one.
        """
        taken, left = self.taken[replica], self.stop - self.next
        share = (taken + 1) / (self.next - self.first + len(self.last_size))
        is_behind = left * share < self.last_size[replica] and taken < max(self.taken.values())
        if not left or is_behind:
            del self.taken[replica]
            return None
        size = max(min(taken, round(share * min(self.round_size, left / 2))), 1)
        self.taken[replica] += size
        self.last_size[replica] = size
        self.next += size
        return self.next - size, self.next
