"""Runs many ranks in one process in virtual time, on links whose delays come from a seed."""

import math
import random
import time
from collections import deque
from collections.abc import Callable, Sequence

from chares.runtime.protocols.tree import Hosts
from chares.runtime.transport import Frame, Tuning
from chares.runtime.transport.virtual import VirtualTransport


class SeededNetwork:
    """Chooses the order of the ranks' turns and of their messages at random."""

    def __init__(self, ranks: int, seed: int) -> None:
        self.random = random.Random(seed)
        self.now, self.origin = 0.0, time.time()
        tuning = Tuning(self.random.choice([1, 2, 5, 128]), self.random.choice([1, 2, 4]))
        self.hosts = Hosts(rank // 4 for rank in range(ranks))
        self.transports = [SeededTransport(self, rank, ranks, tuning) for rank in range(ranks)]

    def run(self, steps: Sequence[Callable[[], bool]]) -> None:
        """Calls the ranks' step functions in a random order, until all have returned False."""
        alive = list(self.transports)
        while alive:
            due = [transport for transport in alive if transport.due() <= self.now]
            if not due:
                self.now = min(transport.due() for transport in alive)
                if self.now == math.inf:
                    raise RuntimeError("every simulated rank waits for ever")
                continue
            transport = self.random.choice(due)
            transport.asleep_until = 0.0
            if not steps[transport.rank]():
                alive.remove(transport)


class SeededTransport(VirtualTransport):
    """One rank's incoming links on a seeded network."""

    def __init__(self, network: SeededNetwork, rank: int, ranks: int, tuning: Tuning) -> None:
        self.network = network
        self.rank = rank
        self.ranks = ranks
        self.tuning = tuning
        self.hosts = network.hosts
        self.host = f"host{self.hosts.of_rank[rank]}"
        self.origin = network.origin
        self._links: dict[int, deque[tuple[float, Frame]]] = {}

    def due(self) -> float:
        return min([self.asleep_until, *(link[0][0] for link in self._links.values())])

    def clock(self) -> float:
        # Time passes whenever the clock is read, and now and then by as much as a long method
        # takes.
        chance = self.network.random.random()
        self.network.now += 3e-4 if chance < 0.05 else 1e-6
        return self.network.now

    def peek_clock(self) -> float:
        return self.network.now

    def send(self, destination: int, frame: Frame) -> None:
        # Delays over four orders of magnitude let almost any frame overtake any other.
        arrival = self.network.now + 10 ** self.network.random.uniform(-6, -2)
        copy = frame[0], [buffer.copy() for buffer in frame[1]]
        links = self.network.transports[destination]._links
        links.setdefault(self.rank, deque()).append((arrival, copy))

    def receive(self) -> list[Frame]:
        frames: list[Frame] = []
        for source, link in list(self._links.items()):
            while link and link[0][0] <= self.network.now and len(frames) < self.tuning.batch_size:
                frames.append(link.popleft()[1])
            if not link:
                del self._links[source]
        return frames
