"""Moves chares in a pause, with the calls that wait for them.

A move has three rounds, each finished on all ranks before the next: pack the states, update the
placement, and send the chares. No rank resumes until every chare has arrived, so no call is ever
forwarded.
"""

import functools
import itertools
import math
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from chares.runtime import chare_base
from chares.runtime.allreduce_state import AllreduceParticipant, allreduce_state_of
from chares.runtime.codec import Payload, decode
from chares.runtime.failures import capture_failure
from chares.runtime.futures import Future
from chares.runtime.keys import Index
from chares.runtime.placement import ARRAY, Address, ChareCollection, Move
from chares.runtime.protocols.pause import split_held_calls
from chares.runtime.records import CALL, REPLY, Record, prioritized, to_send
from chares.runtime.reductions import MERGE
from chares.runtime.scheduler import Scheduler
from chares.runtime.services import Service
from chares.runtime.services.destruction import DestructionService
from chares.runtime.services.pause import while_paused
from chares.runtime.services.quiescence import QuiescenceService
from chares.runtime.sync_points import is_at_sync
from chares.runtime.trace.events import MOVE, index_to_trace

Moves = tuple[Move, ...]


class PackedMoves(NamedTuple):
    """What the ranks have found in packing the chares that are to move."""

    sizes: list[int]  # This has the bytes of each move's chare, or 0 if that cannot move now.
    problems: dict[str, str]  # This says, by class, why a chare never can.
    vacated: list[Address]  # The placement can forget these keys of sparse arrays.


class MigrationService(Service):
    """Packs, sends and rebuilds the chares that move, and forwards the replies that they await."""

    ID = -5

    def __init__(
        self, scheduler: Scheduler, quiescence: QuiescenceService, destruction: DestructionService
    ) -> None:
        super().__init__(scheduler)
        self._quiescence, self._destruction = quiescence, destruction
        # This has each chare's unfinished migrations, in order.
        self._turns: dict[Address, deque[Future]] = {}
        self._packed: dict[Address, Payload] = {}
        self._leaving: list[Move] = []
        self._calls: dict[int, list[Record]] = {}
        self._exportable: dict[int, Future] = {}  # These are the futures in the packed states.
        self._exported: dict[int, Future] = {}
        self._keys = itertools.count()
        self._reroutes = 0

    # These run on rank 0, so that a chare's moves keep their order even if their caller moves.

    async def migrate(
        self, collection: ChareCollection, index: Index, rank: int, timeout: float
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
        self, collection: ChareCollection, index: Index, rank: int, deadline: float
    ) -> None:
        scheduler = self.scheduler

        async def attempt() -> bool:
            source = scheduler.placement.rank_of(collection, index)
            if source == rank:
                return True
            moves = ((collection.id, index, source, rank),)
            packed = await self.pack_all(moves)
            for problem in packed.problems.values():
                raise TypeError(problem)
            if packed.sizes[0]:
                await self.move_packed(moves, packed.vacated)
            return bool(packed.sizes[0])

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

    async def pack_all(self, moves: Moves) -> PackedMoves:
        answers = await self.reduce(MERGE, "pack", moves)
        sizes = {rank: iter(own) for rank, (own, _, _) in answers.items()}
        return PackedMoves(
            [next(sizes[source]) for _, _, source, _ in moves],
            {name: why for _, problems, _ in answers.values() for name, why in problems.items()},
            [address for _, _, vacated in answers.values() for address in vacated],
        )

    async def move_packed(self, moves: Moves, vacated: Sequence[Address]) -> None:
        await self.call_all("reroute", moves, tuple(vacated))
        await self.call_all("send_chares")

    # These run on every rank.

    def can_move(self, chare: chare_base.ChareBase) -> bool:
        """Returns whether a chare is neither pinned nor in the middle of a method."""
        address = chare._chares_collection.id, chare._chares_index
        is_free = all(map(is_at_sync, self.scheduler.runner.tasks_of(chare)))
        return is_free and address not in self.scheduler.chare_table.pinned

    async def hold_when_free(self, collection_id: int, index: Index, seconds: float) -> None:
        """Holds this rank as soon as the chare's oldest method returns, so that no other starts."""
        scheduler = self.scheduler
        if (collection_id, index) in scheduler.chare_table.pinned:
            label = scheduler.chare_table.label(collection_id, index)
            raise ValueError(f"cannot migrate {label}, as it is pinned to rank {scheduler.rank}")
        chare = scheduler.chare_table.members.get(collection_id, {}).get(index)
        if tasks := [each for each in scheduler.runner.tasks_of(chare) if not is_at_sync(each)]:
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
            if waiting_calls is None and not scheduler.priorities.heap:
                return
            # This reply to ourselves is delivered once the calls before it have started.
            token = next(replies.tokens)
            if waiting_calls is None:
                scheduler.priorities.add_last((REPLY, token, None))
            else:
                waiting_calls.append((REPLY, token, None))
            await replies.expected.setdefault(token, Future("the calls that wait"))
            if waiting_calls is None and scheduler.held is None:
                return

    def pack(self, moves: Moves) -> dict[int, tuple[list[int], dict[str, str], list[Address]]]:
        self.drop_packed()
        # With the cache, a future that a state holds twice stays one future.
        export_future = functools.cache(self._export_future)
        sizes: list[int] = []
        problems: dict[str, str] = {}
        for collection_id, index, _, _ in self._own(moves):
            sizes.append(0)
            chare = self.scheduler.chare_table.members.get(collection_id, {}).get(index)
            if (
                chare is None
                or not self.can_move(chare)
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
        vacated = self.scheduler.chare_table.list_vacated(self.scheduler.held or [])
        return {self.scheduler.rank: (sizes, problems, vacated)} if sizes or vacated else {}

    def drop_packed(self) -> None:
        self._packed, self._exportable = {}, {}

    def reroute(self, moves: Moves, vacated: tuple[Address, ...]) -> None:
        scheduler = self.scheduler
        self._reroutes += 1
        scheduler.placement.update(moves, vacated)
        self._leaving = self._own(moves)
        leaving: dict[int, dict[Index, int]] = {number: {} for number, _, _, _ in moves}
        first_calls = []
        for number, index, _, destination in self._leaving:
            leaving[number][index] = destination
            first_calls += self._calls_on_arrival(number, index)
        assert scheduler.held is not None
        scheduler.held, self._calls = split_held_calls(
            first_calls + scheduler.held, leaving, scheduler.chare_table.members
        )

    async def send_chares(self) -> None:
        scheduler, chare_table = self.scheduler, self.scheduler.chare_table
        shipment: defaultdict[
            int, defaultdict[ChareCollection, list[tuple[Index, Payload, object]]]
        ]
        shipment = defaultdict(lambda: defaultdict(list))
        for collection_id, index, _, destination in self._leaving:
            collection = chare_table.collections[collection_id]
            chare = chare_table.members[collection_id][index]
            allreduce_parts = None
            if isinstance(chare, AllreduceParticipant):
                allreduce_parts = allreduce_state_of(chare).parts()
            shipment[destination][collection].append(
                (index, self._packed[collection_id, index], allreduce_parts)
            )
            for task in scheduler.runner.tasks_of(chare):
                scheduler.runner.cancel(task)
            chare_table.remove(collection, index)
            if trace := scheduler.trace:
                trace.instant(
                    MOVE, trace.name(collection, "__init__"), destination, index_to_trace(index)
                )
        scheduler.runner.chare = None  # This reference could keep the memory of a chare that left.
        self._exported |= self._exportable
        self.drop_packed()
        scheduler.reductions.reroute_partial_results()
        # These arguments hold payloads, so they go as they are, and not through the codec.
        deliveries = [
            scheduler.call(
                (self._chares_collection, rank, "receive"),
                ([*states.items()], list(map(to_send, self._calls.pop(rank, [])))),
            )
            for rank, states in shipment.items()
        ]
        await scheduler.gather(deliveries)

    def receive(self, shipment: Any, calls: tuple[Record, ...]) -> None:
        scheduler = self.scheduler
        assert scheduler.held is not None
        scheduler.held[:0] = map(scheduler.priorities.received, calls)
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
            if collection.kind == ARRAY:
                in_order = {at: members[at] for at in sorted(members)}
                scheduler.chare_table.members[collection.id] = in_order

    async def forward_reply(self, key: int) -> Any:
        """Passes a reply on to a chare that has moved since it made the call."""
        try:
            return await self._exported[key]
        finally:
            del self._exported[key]

    def cancel_forwarded(self, key: int) -> None:
        if key in self._exported:
            self._exported[key].cancel()

    def _calls_on_arrival(self, number: int, index: Index) -> list[Record]:
        """Returns the calls of a chare's hook, and of its methods that wait at a sync point."""
        scheduler = self.scheduler
        chare = scheduler.chare_table.members[number][index]
        calls = list(map(scheduler.sync_points.as_call, scheduler.runner.tasks_of(chare)))
        if hasattr(chare, chare_base.MIGRATED):
            hook = CALL, number, index, chare_base.MIGRATED, (), None
            calls.insert(0, prioritized(hook, (-math.inf,)))
        return calls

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

    def _own(self, moves: Moves) -> list[Move]:
        return [move for move in moves if move[2] == self.scheduler.rank]
