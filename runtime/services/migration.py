"""Moves chares in a pause, with the calls that wait for them.

A move has three rounds, each finished on all ranks before the next: pack the states, update the
placement, and send the chares. No rank resumes until every chare has arrived, so no call is ever
forwarded.
"""

import functools
import itertools
from collections import defaultdict, deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chares.runtime import chare_base
from chares.runtime.allreduce_state import AllreduceParticipant, allreduce_state_of
from chares.runtime.codec import Payload, decode
from chares.runtime.failures import capture_failure
from chares.runtime.futures import Future
from chares.runtime.placement import ChareCollection
from chares.runtime.protocols.pause import split_held_calls
from chares.runtime.records import REPLY, Record
from chares.runtime.reductions import MERGE
from chares.runtime.scheduler import Scheduler
from chares.runtime.services import Service
from chares.runtime.services.destruction import DestructionService
from chares.runtime.services.pause import while_paused
from chares.runtime.services.quiescence import QuiescenceService
from chares.runtime.trace.events import MOVE

# Each row is one move: a collection's id, an index, the present rank and the new rank.
Moves = NDArray[np.int64]


class MigrationService(Service):
    """Packs, sends and rebuilds the chares that move, and forwards the replies that they await."""

    ID = -5

    def __init__(
        self, scheduler: Scheduler, quiescence: QuiescenceService, destruction: DestructionService
    ) -> None:
        super().__init__(scheduler)
        self._quiescence, self._destruction = quiescence, destruction
        # This has each chare's unfinished migrations, in order.
        self._turns: dict[tuple[int, int], deque[Future]] = {}
        self._packed: dict[tuple[int, int], Payload] = {}
        self._calls: dict[int, list[Record]] = {}
        self._exportable: dict[int, Future] = {}  # These are the futures in the packed states.
        self._exported: dict[int, Future] = {}
        self._keys = itertools.count()
        self._reroutes = 0

    # These run on rank 0, so that a chare's moves keep their order even if their caller moves.

    async def migrate(
        self, collection: ChareCollection, index: int, rank: int, timeout: float
    ) -> None:
        deadline = self.scheduler.clock() + timeout
        turns = self._turns.setdefault((collection.id, index), deque())
        turn = Future("an earlier migration")
        turns.append(turn)
        if len(turns) > 1:
            await turn
        try:
            await self._move_when_free(collection, index, rank, deadline)
        finally:
            turns.popleft()
            if turns:
                turns[0].finish()
            else:
                del self._turns[collection.id, index]

    async def _move_when_free(
        self, collection: ChareCollection, index: int, rank: int, deadline: float
    ) -> None:
        scheduler = self.scheduler

        async def attempt() -> bool:
            moves = np.array(
                [[collection.id, index, scheduler.placement.rank_of(collection, index), rank]]
            )
            if moves[0, 2] == rank:
                return True
            sizes, problems = await self.pack_all(moves)
            for problem in problems.values():
                raise TypeError(problem)
            if sizes[0]:
                await self.move_packed(moves)
            return bool(sizes[0])

        while not await while_paused(self._quiescence, attempt):
            # The chare is in an async method, or not constructed yet, or destroyed.
            try:
                await scheduler.call((collection, index, chare_base.PING))
            except ReferenceError:
                return
            home = scheduler.placement.rank_of(collection, index)
            await self.ask(
                home, "hold_when_free", collection.id, index, deadline - scheduler.clock()
            )

    # These run on the rank that asked.

    async def drain_all(self) -> None:
        """Returns when every call that this rank has sent has started, wherever it was taken."""
        reroutes = None
        # A move can take calls to a rank that has already answered.
        while reroutes != self._reroutes:
            reroutes = self._reroutes
            await self.call_all("wait_for_held_calls")

    async def pack_all(self, moves: Moves) -> tuple[NDArray[np.int64], dict[str, str]]:
        """Packs the chares that are to move, and returns their sizes and any problems.

        A size is 0 if the chare cannot move now. The problems say, by class, why one never can.
        """
        sizes = np.zeros(len(moves), np.int64)
        problems = {}
        for rank, (own_sizes, own_problems) in (await self.reduce(MERGE, "pack", moves)).items():
            sizes[moves[:, 2] == rank] = own_sizes
            problems.update(own_problems)
        return sizes, problems

    async def move_packed(self, moves: Moves) -> None:
        await self.call_all("reroute", moves)
        await self.call_all("send_chares", moves)

    # These run on every rank.

    async def hold_when_free(self, collection_id: int, index: int, seconds: float) -> None:
        """Holds this rank as soon as the chare's oldest method returns, so that no other starts."""
        scheduler = self.scheduler
        chare = scheduler.chare_table.members.get(collection_id, {}).get(index)
        if tasks := scheduler.runner.tasks_of(chare):
            await self._destruction.wait_for_return(
                tasks[0], seconds, "migrate", then=scheduler.hold
            )
        else:
            scheduler.hold()

    async def wait_for_held_calls(self) -> None:
        """Waits in line behind the calls that a pause holds, or that came before their chare."""
        scheduler, replies = self.scheduler, self.scheduler.replies
        while True:
            early = [calls for calls in scheduler.chare_table.early.values() if calls]
            waiting_calls = early[0] if early else scheduler.held
            if waiting_calls is None:
                return
            # This reply to ourselves is delivered once the calls before it have started.
            token = next(replies.tokens)
            waiting_calls.append((REPLY, token, None))
            await replies.expected.setdefault(token, Future("the calls that wait"))

    def pack(self, moves: Moves) -> dict[int, tuple[list[int], dict[str, str]]]:
        self.drop_packed()
        busy = {id(task.chare) for task in self.scheduler.runner.tasks}
        # With the cache, a future that a state holds twice stays one future.
        export_future = functools.cache(self._export_future)
        sizes: list[int] = []
        problems: dict[str, str] = {}
        for collection_id, index, _, _ in self._own(moves):
            sizes.append(0)
            chare = self.scheduler.chare_table.members.get(collection_id, {}).get(index)
            if (
                chare is None
                or id(chare) in busy
                or chare._chares_collection.class_name in problems
            ):
                continue
            try:
                state = self._packed[collection_id, index] = chare_base.pack_state(
                    chare, export_future
                )
            except TypeError as error:
                problems[chare._chares_collection.class_name] = str(error)
            else:
                sizes[-1] = state.size()
        return {self.scheduler.rank: (sizes, problems)} if sizes else {}

    def drop_packed(self) -> None:
        self._packed, self._exportable = {}, {}

    def reroute(self, moves: Moves) -> None:
        scheduler = self.scheduler
        self._reroutes += 1
        leaving: dict[int, dict[int, int]] = {}
        rows = moves.tolist()
        scheduler.placement.update(rows)
        for collection_id, index, source, destination in rows:
            own = leaving.setdefault(collection_id, {})
            if source == scheduler.rank:
                own[index] = destination
        assert scheduler.held is not None
        scheduler.held, self._calls = split_held_calls(
            scheduler.held, leaving, scheduler.chare_table.members
        )

    async def send_chares(self, moves: Moves) -> None:
        scheduler, chare_table = self.scheduler, self.scheduler.chare_table
        shipment: defaultdict[int, defaultdict[ChareCollection, list[tuple[int, Payload, object]]]]
        shipment = defaultdict(lambda: defaultdict(list))
        for collection_id, index, _, destination in self._own(moves):
            collection = chare_table.collections[collection_id]
            chare = chare_table.members[collection_id][index]
            allreduce_parts = None
            if isinstance(chare, AllreduceParticipant):
                allreduce_parts = allreduce_state_of(chare).parts()
            shipment[destination][collection].append(
                (index, self._packed[collection_id, index], allreduce_parts)
            )
            chare_table.remove(collection, index)
            if trace := scheduler.trace:
                trace.instant(MOVE, trace.name(collection, "__init__"), destination, index)
        scheduler.runner.chare = None  # This reference could keep the memory of a chare that left.
        self._exported |= self._exportable
        self.drop_packed()
        scheduler.reductions.reroute_partial_results()
        # These arguments hold payloads, so they go as they are, and not through the codec.
        deliveries = [
            scheduler.call(
                (self._chares_collection, rank, "receive"),
                ([*states.items()], self._calls.pop(rank, [])),
            )
            for rank, states in shipment.items()
        ]
        await scheduler.gather(deliveries)

    def receive(self, shipment: Any, calls: tuple[Record, ...]) -> None:
        scheduler = self.scheduler
        assert scheduler.held is not None
        scheduler.held[:0] = calls
        import_future = functools.cache(self._import_future)
        for fields, states in shipment:
            collection = ChareCollection(*fields)
            members = scheduler.chare_table.register(collection)
            for index, state, allreduce_parts in states:
                try:
                    cls = chare_base.class_of(collection)
                    state = decode(state, import_future=import_future)
                    chare = members[index] = chare_base.from_state(cls, collection, index, state)
                    if isinstance(chare, AllreduceParticipant):
                        allreduce_state_of(chare).load_parts(allreduce_parts)
                except Exception as error:  # The chare is lost, so the job cannot go on.
                    scheduler.on_fatal(capture_failure(error, f"moving {collection.label(index)}"))
                    return
            scheduler.chare_table.members[collection.id] = {
                at: members[at] for at in sorted(members)
            }

    async def forward_reply(self, key: int) -> Any:
        """Passes a reply on to a chare that has moved since it made the call."""
        try:
            return await self._exported[key]
        finally:
            del self._exported[key]

    def cancel_forwarded(self, key: int) -> None:
        if key in self._exported:
            self._exported[key].cancel()

    def _export_future(self, item: object) -> tuple[Any, ...]:
        if not isinstance(item, Future):
            raise TypeError
        key = next(self._keys)
        self._exportable[key] = item
        return self.scheduler.rank, key, item.awaited(), item.is_awaited()

    def _import_future(self, reference: tuple[Any, ...]) -> Future:
        rank, key, awaited, is_awaited = reference
        future = self.ask(rank, "forward_reply", key)
        future.source = awaited
        future.work = functools.partial(self.ask, rank, "cancel_forwarded", key)
        if is_awaited:  # Its failure was awaited on the old rank, and need not be awaited again.
            future.watch(lambda _: None)
        return future

    def _own(self, moves: Moves) -> list[list[int]]:
        own: list[list[int]] = moves[moves[:, 2] == self.scheduler.rank].tolist()
        return own
