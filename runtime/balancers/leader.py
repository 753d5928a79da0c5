"""A group leader's part in one plan: from its ranks' measurements to its chares' moves."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from chares.runtime.balancers.groups import Group
from chares.runtime.balancers.hierarchy import plan_partition, plan_refine
from chares.runtime.balancers.loads import Doubles, Longs
from chares.runtime.balancers.measurements import (
    Measurement,
    raw_speeds,
    relative_speeds,
    traffic_of,
)
from chares.runtime.balancers.shares import Messages, Rounds, Share, find
from chares.runtime.placement import Address, Move


class Plan(NamedTuple):
    """The moves of a job's chares, or of a group's, and what they would do for its ranks."""

    moves: Sequence[Move]
    measured: Doubles
    planned: Doubles
    saved_bytes: float  # So many fewer bytes would pass between ranks.


def moves_of(addresses: Sequence[Address], ranks: Longs, new_ranks: Longs) -> tuple[Move, ...]:
    moving = np.flatnonzero(ranks != new_ranks)
    rows = np.transpose([moving, ranks[moving], new_ranks[moving]]).tolist()
    return tuple([(*addresses[at], source, destination) for at, source, destination in rows])


class Leader:
    """Takes the rounds of a plan one at a time, and keeps the messages that come for each."""

    def __init__(
        self,
        number: int,
        of_rank: Longs,
        hosts: Longs,
        measurements: Sequence[Measurement],
        partitions: bool,
    ) -> None:
        self.number = number
        self.plan: Plan | None = None  # It is set in the last round.
        self.rounds_taken = 0
        self._inboxes: defaultdict[int, Messages] = defaultdict(dict)
        # The speeds and the fixed work are filled in once the job's fastest rank is known.
        group = Group(number, of_rank, np.ones(len(hosts)), np.zeros(len(hosts)), hosts)
        self._rounds = _plan(group, measurements, partitions)

    def receive(self, round_number: int, source: int, message: Any) -> None:
        """Keeps a message. Its sender may be one round ahead of this leader."""
        self._inboxes[round_number][source] = message

    def take_round(self, announced: Messages) -> Messages:
        """Returns the messages to send. `announced` has what was for everyone in the last round."""
        inbox = self._inboxes.pop(self.rounds_taken, {}) | announced
        self.rounds_taken += 1
        try:
            return self._rounds.send(inbox) if self.rounds_taken > 1 else next(self._rounds)
        except StopIteration as stop:
            self.plan = stop.value
            return {}


def _plan(group: Group, measurements: Sequence[Measurement], partitions: bool) -> Rounds[Plan]:
    speeds = raw_speeds(measurements, group.hosts)
    speeds = relative_speeds(speeds, (yield from group.tell_all(speeds.max())).max())
    group = group._replace(speeds=speeds, fixed=speeds * [each.fixed for each in measurements])
    counts = [len(each.seconds) for each in measurements]
    ranks = np.repeat(group.members, counts)
    work = np.concatenate([each.seconds for each in measurements]) * np.repeat(speeds, counts)
    positions = np.arange(len(work))
    names, senders, receivers, homes, sent = traffic_of(measurements)
    senders = find(names, senders)
    known = senders >= 0
    edges = senders[known], receivers[known], group.of_rank[homes[known]], sent[known]
    # With no traffic, nothing looks a chare up by its name.
    share = Share(names if partitions else positions, work, ranks, ranks, positions, *edges)

    result = yield from (plan_partition if partitions else plan_refine)(group, share)
    addresses = [address for each in measurements for address in each.addresses]
    moves = moves_of(addresses, ranks, result.ranks)
    return Plan(
        moves, group.seconds(share), result.seconds, result.local_bytes - share.local_bytes()
    )
