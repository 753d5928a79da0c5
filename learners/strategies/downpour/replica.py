"""A replica: it trains its own copy of the table, and trades with every shard."""

from dataclasses import dataclass
from typing import Any, cast

import chares
from chares.learners.strategies.chunked_problems import (
    ChunkProblem,
    ChunkRunner,
    Loss,
    StatefulChunkRunner,
)
from chares.learners.strategies.downpour.rules import FetchedRows, ShardRequest, StepSettings
from chares.native.arrays import Floats, aligned_zeros
from chares.native.downpour import ReplicaRows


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
class ShardConnection:
    """To one shard. It carries one request at a time, so a slow shard gets fewer and larger pushes,
    and no queue grows."""

    shard: Any
    copy: ReplicaRows
    version: int = -1
    own: int = 0
    is_busy: bool = False
    owes_push: bool = False
    owes_fetch: bool = False
    has_news: bool = False  # it has trained since its last push


@dataclass
class ReplicaBuffers:
    """They can be made again, so they are not saved."""

    stream: ChunkRunner
    table: Floats
    lines: list[ShardConnection]


@chares.saved_as("chares:DownpourReplica")
class DownpourReplica(chares.Chare):
    def __init__(self, problem: ChunkProblem, shards: Any, cuts: list[int]) -> None:
        self.problem, self.shards, self.cuts = problem, shards, cuts
        self.memory: Floats | None = None  # of a mindful stream
        self._workings: ReplicaBuffers | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("problem", "shards", "cuts", "memory")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _workings=None)

    async def run(
        self, rules: StepSettings, dispatcher: Any, first: int, stop: int
    ) -> tuple[Loss, ReplicaCounts]:
        """On its part of those chunks. It starts from the shards' weights, and leaves them all that
        it has learned."""
        self._rules, self._effort, self._loss, self._ticks = rules, ReplicaCounts(), Loss(), 0
        await self._settle(pushes=False, fetches=True)
        if rules.synchronous:
            for start in range(first, stop, rules.replicas):
                await self._tick(start + self.index if start + self.index < stop else None)
        else:
            task = await dispatcher.deal(self.index)
            while task:
                upcoming = dispatcher.deal(self.index)  # asked for now, so that it has come by then
                for chunk in range(*task):
                    await self._tick(chunk)
                task = await upcoming
        await self._settle(pushes=True, fetches=False)
        return self._loss, self._effort

    def hear(self, shard: int, fresh: FetchedRows | None) -> None:
        line = self._parts.lines[shard]
        line.is_busy = False
        if fresh is None:
            return
        if fresh.is_refresh:
            line.copy.table[...] = line.copy.base
            line.has_news = False
            self._effort.dropped += 1
        line.copy.adopt(fresh.rows, fresh.values)
        line.version, line.own = fresh.version, 0
        if self.memory is not None:
            cast(StatefulChunkRunner, self._parts.stream).refresh_weights()

    async def learn(self, chunk: int) -> Loss:
        return self._parts.stream.train(self._parts.table, chunk, self._rules.rate_scale)

    async def _tick(self, chunk: int | None) -> None:
        if chunk is not None:
            self._loss += await self.learn(chunk)
            self._effort.chunks += 1
        for line in self._parts.lines:
            line.has_news = True
        self._ticks += 1
        due = [
            self._ticks % each == 0 for each in (self._rules.push_every, self._rules.fetch_every)
        ]
        if self._rules.synchronous and any(due):
            await self._settle(*due)
        else:
            self._trade(*due)
            await chares.sleep(0)  # for the shards on this rank, and the answers that have come

    def _trade(self, pushes: bool, fetches: bool) -> None:
        for line in self._parts.lines:
            line.owes_push, line.owes_fetch = line.owes_push or pushes, line.owes_fetch or fetches
            is_pushing = line.owes_push and line.has_news
            if line.is_busy or not (is_pushing or line.owes_fetch):
                continue
            push = line.copy.take_changes() if is_pushing else None
            request = ShardRequest(push, line.owes_fetch, line.version, line.own)
            line.shard.trade.send(self.proxy, self.index, request, self._rules)
            line.is_busy, line.owes_push, line.owes_fetch = True, False, False
            line.own, line.has_news = line.own + is_pushing, line.has_news and not is_pushing
            self._effort.pushes += is_pushing

    async def _settle(self, pushes: bool, fetches: bool) -> None:
        def is_quiet() -> bool:
            return not any(line.is_busy for line in self._parts.lines)

        await chares.until(is_quiet)
        self._trade(pushes, fetches)
        await chares.until(is_quiet)
        for line in self._parts.lines:
            line.owes_push = False

    @property
    def _parts(self) -> ReplicaBuffers:
        """Not at once: after a restart its files may be gone, with the plan that they were for."""
        if self._workings is None:
            table, base = (aligned_zeros(self.problem.shape) for _ in range(2))
            spans = map(slice, self.cuts, self.cuts[1:])
            lines = [
                ShardConnection(x, ReplicaRows(table[y], base[y]))
                for x, y in zip(self.shards, spans, strict=True)
            ]
            stream = self.problem.open(chares.directory())
            if isinstance(stream, StatefulChunkRunner):
                saved, self.memory = self.memory, stream.attach(table)
                if saved is not None:
                    self.memory[...] = saved
            self._workings = ReplicaBuffers(stream, table, lines)
        return self._workings


# A replica asks one task ahead. A task outlasts the wait for the next, behind other ranks' batches.
_TASK_CHUNKS, _REPLICAS_A_CHUNK = 12, 4


@chares.saved_as("chares:ChunkDispatcher")
class ChunkDispatcher(chares.Chare):
    def open(self, first: int, stop: int, replicas: int) -> None:
        self.first, self.next, self.stop = first, first, stop
        self.round = replicas * max(_TASK_CHUNKS, replicas // _REPLICAS_A_CHUNK)
        self.taken = dict.fromkeys(range(replicas), 0)  # by those that still ask
        self.held = [0] * replicas

    def deal(self, replica: int) -> tuple[int, int] | None:
        """Tasks start at one chunk, and grow with a replica's share of the work so far. So all take
        about as long, and the step is not left waiting for a slow replica's last one."""
        taken, left = self.taken[replica], self.stop - self.next
        share = (taken + 1) / (self.next - self.first + len(self.held))
        is_behind = left * share < self.held[replica] and taken < max(self.taken.values())
        if not left or is_behind:
            del self.taken[replica]
            return None
        size = max(min(taken, round(share * min(self.round, left / 2))), 1)
        self.taken[replica], self.held[replica] = taken + size, size
        self.next += size
        return self.next - size, self.next
