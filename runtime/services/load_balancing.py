"""Gathers the measured loads, asks a balancer, and moves chares if that pays."""

import contextlib
import math
from typing import Any

import numpy as np

from chares.runtime.balancers import Balancer, Loads, greedy, partition, refine
from chares.runtime.balancers.groups import groups_of
from chares.runtime.balancers.leader import Leader, Plan, moves_of
from chares.runtime.balancers.loads import Doubles, Longs
from chares.runtime.balancers.measurements import Measurement, chare_name, combined
from chares.runtime.balancers.shares import EVERYONE, Messages
from chares.runtime.job.console import tell
from chares.runtime.placement import GROUPS, MAIN_ID, Address
from chares.runtime.reductions import MAX_AND_SUM
from chares.runtime.scheduler import Scheduler
from chares.runtime.services import Service
from chares.runtime.services.event_logging import EventLogService
from chares.runtime.services.migration import MigrationService
from chares.runtime.services.pause import while_paused
from chares.runtime.services.quiescence import QuiescenceService

# Past this many ranks, `partition` and `refine` are planned by the leaders of groups.
MOST_CENTRAL_RANKS = 64
# A smaller gain than this share of the time is taken for noise.
_LEAST_GAIN = 0.05
# These estimate the cost of moving: a fixed part, a part for each chare, and one for each byte.
# A byte that a chare sends to another rank is taken to cost the same.
_MOVE_SECONDS, _CHARE_SECONDS, _BYTE_SECONDS = 5e-3, 20e-6, 1e-9
# Loads that cover less time than this go on adding up, even if they look even.
_SHORTEST_SAMPLE = 0.05
_SPEED_SECONDS = 60  # A measured speed is kept for this long.
# What a plan has shown of the traffic is trusted for this many times as long as the plan took.
_PLAN_SPACING = 100


class LoadBalancingService(Service):
    """Measures each rank's chares and speed, and carries out `chares.balance`."""

    ID = -6

    def __init__(
        self,
        scheduler: Scheduler,
        quiescence: QuiescenceService,
        migration: MigrationService,
        event_log: EventLogService,
    ) -> None:
        super().__init__(scheduler)
        self._quiescence, self._migration, self._event_log = quiescence, migration, event_log
        self._speed = (1.0, 1.0)
        self._speed_until = -math.inf
        self._warned: set[str] = set()
        # The last plan of `partition` would leave this share of the bytes between ranks.
        self._unavoidable, self._unavoidable_until = 0.0, -math.inf
        self._leader: Leader | None = None
        self._leaders: list[int] = []

    # These run on the rank that asked.

    async def balance(self, balancer: Balancer, force: bool) -> int:
        if self.scheduler.ranks == 1:
            return 0
        return await while_paused(self._quiescence, lambda: self._balance_in_pause(balancer, force))

    async def _balance_in_pause(self, balancer: Balancer, force: bool) -> int:
        """Moves chares if the gain would cover the cost, and returns how many moved.

        If a gain is real but too small, the loads are not cleared. They add up until a move pays.
        """
        clock, ranks = self.scheduler.clock, self.scheduler.ranks
        began = clock()
        busiest, total = await self.reduce(MAX_AND_SUM, "busy_seconds")
        # Traffic counts only for `partition`, and as if every rank had an equal part in it.
        crossing = sent = byte_seconds = 0.0
        if balancer is partition:
            _, (crossing, sent) = await self.reduce(MAX_AND_SUM, "sent_bytes")
            byte_seconds = _BYTE_SECONDS / ranks
        unavoidable = sent * self._unavoidable if began < self._unavoidable_until else 0
        before = busiest + crossing * byte_seconds
        noise = before * _LEAST_GAIN
        gain = busiest - total / ranks + max(crossing - unavoidable, 0) * byte_seconds

        if force or gain > max(_MOVE_SECONDS, noise):
            plan, vacated, cost = await self._plan_and_pack(balancer)
            gain = busiest - plan.planned.max() + plan.saved_bytes * byte_seconds
            if sent:
                self._unavoidable = (crossing - plan.saved_bytes) / sent
                self._unavoidable_until = began + _PLAN_SPACING * (clock() - began)
            if plan.moves and (force or gain > max(cost, noise)):
                await self._migration.move_packed(tuple(plan.moves), vacated)
                await self.call_all("clear", _uses_traffic(balancer))
                self._event_log.note(
                    "balance",
                    seconds=round(clock() - began, 6),
                    moved=len(plan.moves),
                    before=plan.measured.round(6).tolist(),
                    planned=plan.planned.round(6).tolist(),
                )
                return len(plan.moves)
            await self._migration.call_all("drop_packed")
        if gain <= noise and before >= _SHORTEST_SAMPLE:
            await self.call_all("clear", _uses_traffic(balancer))
        return 0

    async def _plan_and_pack(self, balancer: Balancer) -> tuple[Plan, list[Address], float]:
        """Packs the chares to move. Returns the plan, the keys that are vacated, and the cost."""
        unmovable: list[str] = []
        while True:
            plan = await self.plan(balancer, unmovable)
            sizes, problems, vacated = await self._migration.pack_all(tuple(plan.moves))
            if not problems:
                costs = _CHARE_SECONDS + _BYTE_SECONDS * np.array(sizes)
                ends = np.array([move[2:] for move in plan.moves], np.int64).reshape(-1, 2).T
                slowest = max(np.bincount(ranks, costs, minlength=1).max() for ranks in ends)
                return plan, vacated, _MOVE_SECONDS + slowest
            unmovable += problems
            for name in problems.keys() - self._warned:
                self._warned.add(name)
                tell(f"chares: warning: not moving this class: {problems[name]}")

    async def plan(self, balancer: Balancer, unmovable: list[str]) -> Plan:
        if self.scheduler.ranks > MOST_CENTRAL_RANKS and balancer in (partition, refine):
            return await self._plan_in_groups(balancer is partition, unmovable)
        answers = await self.ask(None, "measure", unmovable, _uses_traffic(balancer))
        addresses, loads = combined([Measurement(*each) for each in answers], self._hosts())
        ranks = _checked(balancer, loads)
        local_before, local_after = (
            loads.bytes[each[loads.senders] == each[loads.receivers]].sum()
            for each in (loads.ranks, ranks)
        )
        moves = moves_of(addresses, loads.ranks, ranks)
        return Plan(
            moves, loads.seconds(loads.ranks), loads.seconds(ranks), local_after - local_before
        )

    async def _plan_in_groups(self, partitions: bool, unmovable: list[str]) -> Plan:
        """Keeps the leaders in lockstep. If one fails, none is left waiting for it."""
        of_rank = groups_of(self._hosts())
        leaders = _leaders_of(of_rank)

        async def ask_leaders(method: str, *args: object) -> list[Any]:
            calls = [self.ask(leader, method, *args) for leader in leaders]
            try:
                return list(await self.scheduler.gather(calls))
            except Exception:
                for call in calls:
                    with contextlib.suppress(Exception):
                        await call
                raise

        await ask_leaders("lead", partitions, unmovable)
        announced: Messages = {}
        while True:
            answers = await ask_leaders("take_round", announced)
            if answers[0][0]:
                break
            announced = {group: each for group, (_, each) in enumerate(answers) if each is not None}
        plans = [Plan(*each) for _, each in answers]
        places = np.argsort(np.argsort(of_rank, kind="stable"))
        return Plan(
            tuple([move for plan in plans for move in plan.moves]),
            np.concatenate([plan.measured for plan in plans])[places],
            np.concatenate([plan.planned for plan in plans])[places],
            sum(plan.saved_bytes for plan in plans),
        )

    def _hosts(self) -> Longs:
        return np.array(self.scheduler.placement.hosts.of_rank, np.int64)

    # These run on the leaders of groups.

    async def lead(self, partitions: bool, unmovable: list[str]) -> None:
        hosts = self._hosts()
        of_rank = groups_of(hosts)
        self._leaders = _leaders_of(of_rank)
        number = int(of_rank[self.scheduler.rank])
        members = np.flatnonzero(of_rank == number)
        calls = [self.ask(rank, "measure", unmovable, partitions) for rank in members.tolist()]
        measurements = [Measurement(*each) for each in await self.scheduler.gather(calls)]
        self._leader = Leader(number, of_rank, hosts[members], measurements, partitions)

    async def take_round(self, announced: Messages) -> tuple[bool, Any]:
        """Returns True and the group's plan, or else False and any message for everyone."""
        leader = self._leader
        assert leader is not None
        outbox = leader.take_round(announced)
        if leader.plan is not None:
            self._leader = None
            return True, tuple(leader.plan)
        announcement = outbox.pop(EVERYONE, None)
        header = leader.rounds_taken, leader.number
        calls = [self.ask(self._leaders[x], "deliver", *header, outbox[x]) for x in outbox]
        await self.scheduler.gather(calls)
        return False, announcement

    def deliver(self, round_number: int, source: int, message: object) -> None:
        assert self._leader is not None
        self._leader.receive(round_number, source, message)

    # These run on every rank.

    def busy_seconds(self) -> tuple[float, float]:
        seconds = sum([chare._chares_load for chare in self.scheduler.chare_table.live_chares()])
        return seconds, seconds

    def sent_bytes(self) -> tuple[float, Doubles]:
        """Gives the bytes sent to other ranks, and in all, as the summed part of `MAX_AND_SUM`."""
        members, sums = self.scheduler.chare_table.members, np.zeros(2)
        sent = self.scheduler.traffic.bytes
        sums[0] = sum(
            [sent[pair] for pair in sent if pair[1][1] not in members.get(pair[1][0], ())]
        )
        sums[1] = sum(sent.values())
        return 0.0, sums

    def measure(self, unmovable: list[str], with_traffic: bool) -> tuple[Any, ...]:
        """Returns the fields of a `Measurement`."""
        scheduler = self.scheduler
        if scheduler.clock() > self._speed_until:
            self._speed = scheduler.aggregator.transport.speed()
            self._speed_until = scheduler.clock() + _SPEED_SECONDS
        addresses = []
        seconds = []
        fixed = 0.0
        for chare in scheduler.chare_table.live_chares():
            number, kind, _, class_name, _ = chare._chares_collection
            is_movable = kind not in GROUPS and number != MAIN_ID and class_name not in unmovable
            if is_movable and self._migration.can_move(chare):
                addresses.append((number, chare._chares_index))
                seconds.append(chare._chares_load)
            else:
                fixed += chare._chares_load
        names = np.array([chare_name(each) for each in addresses] if with_traffic else [], np.int64)
        traffic = scheduler.traffic
        sent = traffic.bytes if with_traffic else {}
        rank_of = scheduler.placement.rank_of
        rows = [
            (chare_name(sender), chare_name(to), rank_of(traffic.collections[to[0]], to[1]))
            for sender, to in sent
        ]
        edges = np.array(rows, np.int64).reshape(-1, 3).T.copy()
        sizes = np.array(list(sent.values()), np.float64)
        return tuple(addresses), np.array(seconds), fixed, *self._speed, names, edges, sizes

    def clear(self, with_traffic: bool) -> None:
        """Traffic is cheap to measure once its pattern is known, so it is kept until used."""
        if with_traffic:
            self.scheduler.traffic.clear()
        for chare in self.scheduler.chare_table.live_chares():
            chare._chares_load = 0.0


def _uses_traffic(balancer: Balancer) -> bool:
    return balancer not in (greedy, refine)


def _leaders_of(groups: Longs) -> list[int]:
    leaders: list[int] = np.unique(groups, return_index=True)[1].tolist()
    return leaders


def _checked(balancer: Balancer, loads: Loads) -> Longs:
    ranks = np.asarray(balancer(loads))
    count = len(loads.speeds)
    if ranks.shape != loads.ranks.shape or not np.isin(ranks, np.arange(count)).all():
        raise ValueError(
            f"a balancer must return a rank from 0 to {count - 1} for each of the "
            f"{len(loads.ranks)} chares in loads.work; it returned {ranks!r}"
        )
    return ranks.astype(np.int64)
