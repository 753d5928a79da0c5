"""Moves chares in a pause, with the calls that wait for them.

A move has three rounds, each finished on all ranks before the next: pack, reroute and ship. No
rank resumes until every chare has landed, so no call is ever forwarded.
"""

import functools
import itertools
from collections import defaultdict, deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chares.runtime import resident
from chares.runtime.codec import Parcel
from chares.runtime.failures import capture
from chares.runtime.futures import Future
from chares.runtime.mailbox import Participant, mailbox_of
from chares.runtime.placement import Family
from chares.runtime.protocols.pause import divide
from chares.runtime.records import REPLY, Record
from chares.runtime.reducing import MERGE
from chares.runtime.scheduler import Scheduler
from chares.runtime.services import Service
from chares.runtime.services.destruction import DestructionService
from chares.runtime.services.pause import while_paused
from chares.runtime.services.quiescence import QuiescenceService
from chares.runtime.state_codec import decode_moved
from chares.runtime.trace.events import MOVE

# A row a chare: its family's id, its index, its rank, and the rank that it is to have.
Moves = NDArray[np.int64]


class Mover(Service):
    ID = -5

    def __init__(
        self, scheduler: Scheduler, quiescence: QuiescenceService, destruction: DestructionService
    ) -> None:
        super().__init__(scheduler)
        self._quiescence, self._destruction = quiescence, destruction
        self._turns: dict[tuple[int, int], deque[Future]] = {}  # each chare's migrations
        self._packed: dict[tuple[int, int], Parcel] = {}
        self._calls: dict[int, list[Record]] = {}
        self._offered: dict[int, Future] = {}  # the futures in the packed states
        self._lent: dict[int, Future] = {}
        self._keys = itertools.count()
        self._reroutes = 0

    # On rank 0, so that the moves of a chare keep their order even if their caller moves.

    async def migrate(self, family: Family, index: int, rank: int, timeout: float) -> None:
        deadline = self.scheduler.clock() + timeout
        turns = self._turns.setdefault((family.id, index), deque())
        turns.append(turn := Future("an earlier migration"))
        if len(turns) > 1:
            await turn
        try:
            await self._move_when_free(family, index, rank, deadline)
        finally:
            turns.popleft()
            if turns:
                turns[0].finish()
            else:
                del self._turns[family.id, index]

    async def _move_when_free(self, family: Family, index: int, rank: int, deadline: float) -> None:
        scheduler = self.scheduler

        async def attempt() -> bool:
            moves = np.array([[family.id, index, scheduler.placement.rank_of(family, index), rank]])
            if moves[0, 2] == rank:
                return True
            sizes, problems = await self.pack_all(moves)
            for problem in problems.values():
                raise TypeError(problem)
            if sizes[0]:
                await self.move_packed(moves)
            return bool(sizes[0])

        while not await while_paused(self._quiescence, attempt):
            # It is in an async method, or not constructed yet, or destroyed.
            try:
                await scheduler.call((family, index, resident.PING))
            except ReferenceError:
                return
            home = scheduler.placement.rank_of(family, index)
            await self.ask(home, "hold_when_free", family.id, index, deadline - scheduler.clock())

    # On the rank that asked.

    async def drain_all(self) -> None:
        """Returns when every call that this rank has sent has started, wherever it was taken."""
        reroutes = None
        while reroutes != self._reroutes:  # a move can take calls to a rank that has answered
            reroutes = self._reroutes
            await self.tell_all("catch_up")

    async def pack_all(self, moves: Moves) -> tuple[NDArray[np.int64], dict[str, str]]:
        """Each state's bytes, or 0 if it cannot move now; and by class, why one never can."""
        sizes, problems = np.zeros(len(moves), np.int64), {}
        for rank, (own_sizes, own_problems) in (await self.reduce(MERGE, "pack", moves)).items():
            sizes[moves[:, 2] == rank] = own_sizes
            problems.update(own_problems)
        return sizes, problems

    async def move_packed(self, moves: Moves) -> None:
        await self.tell_all("reroute", moves)
        await self.tell_all("ship", moves)

    # On every rank.

    async def hold_when_free(self, family_id: int, index: int, seconds: float) -> None:
        """Holds this rank as soon as the chare's oldest method returns, so that no other starts."""
        scheduler = self.scheduler
        chare = scheduler.roster.members.get(family_id, {}).get(index)
        if tasks := scheduler.runner.tasks_of(chare):
            await self._destruction.wait_for_return(
                tasks[0], seconds, "migrate", then=scheduler.hold
            )
        else:
            scheduler.hold()

    async def catch_up(self) -> None:
        """Waits in line behind the calls that a pause holds, or that came before their chare."""
        scheduler, replies = self.scheduler, self.scheduler.replies
        while True:
            line = next(filter(None, scheduler.roster.early.values()), scheduler.parked)
            if line is None:
                return
            line.append((REPLY, token := next(replies.tokens), None))
            await replies.expected.setdefault(token, Future("the calls that wait"))

    def pack(self, moves: Moves) -> dict[int, tuple[list[int], dict[str, str]]]:
        self.drop_packed()
        busy = {id(task.chare) for task in self.scheduler.runner.tasks}
        lend = functools.cache(self._lend)  # a future that is held twice stays one future
        sizes: list[int] = []
        problems: dict[str, str] = {}
        for family_id, index, _, _ in self._own(moves):
            sizes.append(0)
            chare = self.scheduler.roster.members.get(family_id, {}).get(index)
            if chare is None or id(chare) in busy or chare._chares_family.class_name in problems:
                continue
            try:
                state = self._packed[family_id, index] = resident.pack_state(chare, lend)
            except TypeError as error:
                problems[chare._chares_family.class_name] = str(error)
            else:
                sizes[-1] = state.size()
        return {self.scheduler.rank: (sizes, problems)} if sizes else {}

    def drop_packed(self) -> None:
        self._packed, self._offered = {}, {}

    def reroute(self, moves: Moves) -> None:
        scheduler = self.scheduler
        self._reroutes += 1
        leaving: dict[int, dict[int, int]] = {}
        scheduler.placement.update(rows := moves.tolist())
        for family_id, index, source, destination in rows:
            own = leaving.setdefault(family_id, {})
            if source == scheduler.rank:
                own[index] = destination
        assert scheduler.parked is not None
        scheduler.parked, self._calls = divide(scheduler.parked, leaving, scheduler.roster.members)

    async def ship(self, moves: Moves) -> None:
        scheduler, roster = self.scheduler, self.scheduler.roster
        cargo: defaultdict[int, defaultdict[Family, list[tuple[int, Parcel, object]]]]
        cargo = defaultdict(lambda: defaultdict(list))
        for family_id, index, _, destination in self._own(moves):
            family = roster.families[family_id]
            chare = roster.members[family_id][index]
            mail = mailbox_of(chare).parts() if isinstance(chare, Participant) else None
            cargo[destination][family].append((index, self._packed[family_id, index], mail))
            roster.remove(family, index)
            if trace := scheduler.trace:
                trace.instant(MOVE, trace.name(family, "__init__"), destination, index)
        scheduler.runner.chare = None  # which could keep the memory of one that left
        self._lent |= self._offered
        self.drop_packed()
        scheduler.reducing.rehome()
        # These arguments hold parcels, so they go as they are, and not through the codec.
        landings = [
            scheduler.call(
                (self._chares_family, rank, "land"),
                ([*states.items()], self._calls.pop(rank, [])),
            )
            for rank, states in cargo.items()
        ]
        await scheduler.gather(landings)

    def land(self, cargo: Any, calls: tuple[Record, ...]) -> None:
        scheduler = self.scheduler
        assert scheduler.parked is not None
        scheduler.parked[:0] = calls
        borrow = functools.cache(self._borrow)
        for fields, states in cargo:
            family = Family(*fields)
            members = scheduler.roster.admit(family)
            for index, state, mail in states:
                try:
                    cls, state = resident.class_of(family), decode_moved(state, borrow)
                    chare = members[index] = resident.revive(cls, family, index, state)
                    if isinstance(chare, Participant):
                        mailbox_of(chare).adopt(mail)
                except Exception as error:  # the chare is lost, so the job cannot go on
                    scheduler.on_fatal(capture(error, f"moving {family.label(index)}"))
                    return
            scheduler.roster.members[family.id] = {at: members[at] for at in sorted(members)}

    async def repay(self, key: int) -> Any:
        """A reply goes to the rank that called. This passes one on to a caller that has moved."""
        return await self._lent.pop(key)

    def _lend(self, item: object) -> tuple[Any, ...]:
        if not isinstance(item, Future):
            raise TypeError
        self._offered[key := next(self._keys)] = item
        return self.scheduler.rank, key, item.awaited(), item.is_heeded()

    def _borrow(self, loan: tuple[Any, ...]) -> Future:
        rank, key, awaited, is_heeded = loan
        future = self.ask(rank, "repay", key)
        future.source = awaited
        if is_heeded:  # so its failure need not be awaited again
            future.watch(lambda _: None)
        return future

    def _own(self, moves: Moves) -> list[list[int]]:
        own: list[list[int]] = moves[moves[:, 2] == self.scheduler.rank].tolist()
        return own
