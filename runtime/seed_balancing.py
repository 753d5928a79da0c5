"""Chooses the rank of each new single chare, which Charm++ calls a seed.

Seeds go round the ranks, but skip one that is far behind another. To learn how far behind a rank
is, a creator sends a probe through its queue. A rank that is in a long method cannot answer, so
a probe's age is a measure too.
"""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from chares.runtime.records import PROBE, Prioritized, Record

if TYPE_CHECKING:
    from chares.runtime.scheduler import Scheduler

PROBE_ANSWERED = "probe answered"

_BUSY_SECONDS = 0.02  # A rank whose queue is shorter than this always has room.
_PROBE_SECONDS = 0.005  # A rank is probed no more often than this.
_CANDIDATES = 4


@dataclass
class _Probe:
    sent_at: float = -math.inf
    is_answered: bool = True
    last_delay: float = 0.0
    valid_until: float = -math.inf  # A queue may have emptied by the time its delay has passed.


class SeedBalancer:
    """One rank's estimates of the others' queues."""

    def __init__(self, scheduler: "Scheduler") -> None:
        self._scheduler = scheduler
        self._probes: dict[int, _Probe] = {}

    def choose(self, in_turn: int) -> int:
        """Returns the rank whose turn it is, or a later one that has under half its delay."""
        if (delay := self._delay(in_turn)) < _BUSY_SECONDS:
            return in_turn
        ranks = self._scheduler.ranks
        later = ((in_turn + step) % ranks for step in range(1, min(ranks, _CANDIDATES + 1)))
        return next((rank for rank in later if self._delay(rank) < delay / 2), in_turn)

    def probe(self, rank: int) -> None:
        scheduler = self._scheduler
        probe, now = self._probes.setdefault(rank, _Probe()), scheduler.runner.now
        if probe.is_answered and now > probe.sent_at + _PROBE_SECONDS:
            probe.sent_at, probe.is_answered = scheduler.clock(), False
            scheduler.aggregator.send(rank, (PROBE, scheduler.rank))

    def on_probe(self, record: Record) -> None:
        scheduler = self._scheduler
        if scheduler.priorities.heap and type(record) is not Prioritized:
            scheduler.priorities.add_last(record)
        elif record[1] == scheduler.rank:
            self.on_answer(scheduler.rank)
        else:
            scheduler.aggregator.signal(record[1], (PROBE_ANSWERED, scheduler.rank))

    def on_answer(self, rank: int) -> None:
        probe = self._probes[rank]
        probe.is_answered, probe.last_delay = True, self._age(probe)
        probe.valid_until = self._scheduler.polled_at + probe.last_delay

    def _delay(self, rank: int) -> float:
        probe = self._probes.get(rank) or _Probe()
        last = probe.last_delay if self._scheduler.polled_at < probe.valid_until else 0.0
        return last if probe.is_answered else max(last, self._age(probe))

    def _age(self, probe: _Probe) -> float:
        """The time since this rank last listened is no fault of the other's, and is left out."""
        return self._scheduler.polled_at - probe.sent_at
