"""Gathers the measured loads, asks a balancer, and moves chares if that pays."""

import itertools
import math
from typing import Any

import numpy as np

from chares.runtime.balancers import Balancer, Doubles, Loads, Longs
from chares.runtime.job.console import tell
from chares.runtime.keys import sorted_keys
from chares.runtime.placement import GROUPS, MAIN_ID, Address
from chares.runtime.reductions import MAX_AND_SUM
from chares.runtime.scheduler import Scheduler
from chares.runtime.services import Service
from chares.runtime.services.event_logging import EventLogService
from chares.runtime.services.migration import MigrationService, Moves
from chares.runtime.services.pause import while_paused
from chares.runtime.services.quiescence import QuiescenceService

# A smaller gain than this share of the time is taken for noise.
_LEAST_GAIN = 0.05
# These estimate the cost of moving: a fixed part, a part for each chare, and one for each byte.
_MOVE_SECONDS, _CHARE_SECONDS, _BYTE_SECONDS = 5e-3, 20e-6, 1e-9
# Loads that cover less time than this go on adding up, even if they look even.
_SHORTEST_SAMPLE = 0.05
# Ranks with this share of the fastest's speed count as equal to it. A measured speed is kept for
# this many seconds.
_SAME_SPEED, _SPEED_SECONDS = 0.7, 60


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

    # These run on the rank that asked.

    async def balance(self, balancer: Balancer, force: bool) -> int:
        if self.scheduler.ranks == 1:
            return 0
        return await while_paused(self._quiescence, lambda: self._balance_in_pause(balancer, force))

    async def _balance_in_pause(self, balancer: Balancer, force: bool) -> int:
        """Moves chares if the gain would cover the cost, and returns how many moved.

        If a gain is real but too small, the loads are not cleared. They add up until a move pays.
        """
        began = self.scheduler.clock()
        before, total = await self.reduce(MAX_AND_SUM, "busy_seconds")
        after = total / self.scheduler.ranks
        cost = _MOVE_SECONDS
        if force or before - after > max(cost, before * _LEAST_GAIN):
            moves, vacated, measured, planned, cost = await self._plan(balancer)
            after = planned.max()
            if len(moves) and (force or before - after > max(cost, before * _LEAST_GAIN)):
                await self._migration.move_packed(moves, vacated)
                await self.call_all("clear")
                self._event_log.note(
                    "balance",
                    seconds=round(self.scheduler.clock() - began, 6),
                    moved=len(moves),
                    before=measured.round(6).tolist(),
                    planned=planned.round(6).tolist(),
                )
                return len(moves)
            await self._migration.call_all("drop_packed")
        if before - after <= before * _LEAST_GAIN and before >= _SHORTEST_SAMPLE:
            await self.call_all("clear")
        return 0

    async def _plan(
        self, balancer: Balancer
    ) -> tuple[Moves, list[Address], Doubles, Doubles, float]:
        """Packs the chares to move. Returns the moves, the times before and after, and the cost."""
        unmovable: list[str] = []
        while True:
            addresses, loads = _combined(await self.ask(None, "measure", unmovable))
            ranks = _checked(balancer, loads)
            moving = np.flatnonzero(ranks != loads.ranks)
            sources, destinations = loads.ranks[moving], ranks[moving]
            moves = tuple(
                (*addresses[at], source, destination)
                for at, source, destination in np.transpose(
                    [moving, sources, destinations]
                ).tolist()
            )
            sizes, problems, vacated = await self._migration.pack_all(moves)
            if not problems:
                costs = _CHARE_SECONDS + _BYTE_SECONDS * np.array(sizes)
                by_sender = np.bincount(sources, costs, minlength=1)
                by_receiver = np.bincount(destinations, costs, minlength=1)
                slowest = max(by_sender.max(), by_receiver.max())
                times = loads.seconds(loads.ranks), loads.seconds(ranks)
                return moves, vacated, *times, _MOVE_SECONDS + slowest
            unmovable += problems
            for name in problems.keys() - self._warned:
                self._warned.add(name)
                tell(f"chares: warning: not moving this class: {problems[name]}")

    # These run on every rank.

    def busy_seconds(self) -> tuple[float, float]:
        seconds = sum([chare._chares_load for chare in self.scheduler.chare_table.live_chares()])
        return seconds, seconds

    def measure(self, unmovable: list[str]) -> tuple[Any, ...]:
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
        host = scheduler.aggregator.transport.host
        return addresses, np.array(seconds), scheduler.traffic.bytes, fixed, host, *self._speed

    def clear(self) -> None:
        self.scheduler.clear_traffic()
        for chare in self.scheduler.chare_table.live_chares():
            chare._chares_load = 0.0


def _combined(answers: list[tuple[Any, ...]]) -> tuple[list[Address], Loads]:
    addresses_by_rank, seconds, traffic, fixed, hosts, rates, shares = zip(*answers, strict=True)
    # Each host is given its best rate. Its cores differ only for moments, as when a virtual
    # machine's neighbour wakes.
    best = dict(sorted(zip(hosts, rates, strict=True)))
    speeds = np.array([best[host] for host in hosts]) * shares
    speeds = speeds / speeds.max()
    speeds = np.where(speeds >= _SAME_SPEED, 1, np.maximum(speeds.round(1), 0.1))
    ranks = np.repeat(np.arange(len(speeds)), [len(each) for each in seconds])
    unsorted = {address: at for at, address in enumerate(itertools.chain(*addresses_by_rank))}
    addresses = sorted_keys(unsorted)
    order = [unsorted[address] for address in addresses]
    places = {address: at for at, address in enumerate(addresses)}
    arrays = np.array([number for number, _ in addresses], np.int64)
    indices = np.arange(len(arrays)) - np.searchsorted(arrays, arrays)
    is_dense = [type(index) is int for _, index in addresses]
    indices[is_dense] = [index for _, index in addresses if type(index) is int]
    pairs = [
        (places[sender], places[receiver], size)
        for own in traffic
        for (sender, receiver), size in own.items()
        if sender in places and receiver in places
    ]
    senders, receivers, sizes = np.array(pairs, np.int64).reshape(-1, 3).T
    work = np.concatenate(seconds) * speeds[ranks]
    parts: list[Any] = [work[order], ranks[order], arrays, indices, speeds, speeds * fixed]
    parts += [senders, receivers, sizes.astype(float)]
    for part in parts:
        part.flags.writeable = False
    return addresses, Loads(*parts)


def _checked(balancer: Balancer, loads: Loads) -> Longs:
    ranks = np.asarray(balancer(loads))
    count = len(loads.speeds)
    if ranks.shape != loads.ranks.shape or not np.isin(ranks, np.arange(count)).all():
        raise ValueError(
            f"a balancer must return a rank from 0 to {count - 1} for each of the "
            f"{len(loads.ranks)} chares in loads.work; it returned {ranks!r}"
        )
    return ranks.astype(np.int64)
