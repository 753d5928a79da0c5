"""Runs many ranks in one process on a model of a network, to predict how long a job takes.

Each rank has its own virtual clock, which runs for as long as this process works for that rank. The
rank that is furthest behind goes next. A frame occupies its sender's and its receiver's links for
as long as its bytes take, and then arrives after the latency.
"""

import gc
import heapq
import itertools
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from chares.runtime.protocols.tree import Hosts
from chares.runtime.transport import MOST_FRAMES, SMALL_BYTES, Frame, Tuning, size_of
from chares.runtime.transport.network_model import NetworkModel
from chares.runtime.transport.virtual import VirtualTransport

_TICK = 1e-8  # Reading the clock takes this long, so that time passes even if computing is free.


@dataclass
class _Port:
    """The times at which a rank's or a host's link is next free, in each direction."""

    egress: float = 0.0
    ingress: float = 0.0


class ModelledNetwork:
    """A discrete-event simulation of the ranks' turns and of the frames between them."""

    def __init__(self, ranks: int, model: NetworkModel) -> None:
        self.model, self.origin = model, time.time()
        self.hosts = Hosts(rank // model.host_ranks for rank in range(ranks))
        self.transports = [ModelledTransport(self, rank, ranks) for rank in range(ranks)]
        # This heap has the ranks' turns and the frames that are about to leave, by time. Frames are
        # in it because a rank may run far ahead of the others before it sends.
        self._events: list[tuple[float, int, ModelledTransport, tuple[int, Frame] | None]] = []
        self._order = itertools.count()
        self._of_ranks = [_Port() for _ in range(ranks)]
        self._of_hosts = [_Port() for _ in range(0, ranks, model.host_ranks)]
        self._last_arrivals: dict[tuple[int, int], float] = {}
        # This is when a rank's clock was last brought up to date.
        self._began = time.perf_counter()

    @property
    def now(self) -> float:
        return max(transport.now for transport in self.transports)

    def run(self, steps: Sequence[Callable[[], bool]]) -> None:
        """Calls each rank's step function in its turn, until all have returned False."""
        alive = set(self.transports)
        for transport in self.transports:
            self._plan_turn(transport, 0.0)
        gc.callbacks.append(self._leave_out_collection)
        try:
            while alive:
                if not self._events:
                    raise RuntimeError("every simulated rank waits for ever")
                due, _, transport, leaving = heapq.heappop(self._events)
                if leaving is not None:
                    self._transmit(due, transport.rank, *leaving)
                elif due == transport.turn_at and transport in alive:
                    goes_on = self._take_turn(transport, steps[transport.rank])
                    if not goes_on:
                        alive.remove(transport)
        finally:
            gc.callbacks.remove(self._leave_out_collection)

    def elapsed(self) -> float:
        """Returns the virtual seconds of computing since the last call."""
        earlier = self._began
        self._began = time.perf_counter()
        return (self._began - earlier) / self.model.speed

    def submit(self, source: "ModelledTransport", destination: int, frame: Frame) -> None:
        copy = frame[0], [buffer.copy() for buffer in frame[1]]
        heapq.heappush(self._events, (source.now, next(self._order), source, (destination, copy)))
        self.elapsed()  # The copying was the simulator's own work, so its time is dropped.

    def _take_turn(self, transport: "ModelledTransport", step: Callable[[], bool]) -> bool:
        transport.now = max(transport.now, transport.turn_at)
        transport.turn_at, transport.asleep_until = math.inf, 0.0
        self.elapsed()
        goes_on = step()
        transport.clock()
        inbox = transport.inbox
        self._plan_turn(transport, min(transport.asleep_until, inbox[0][0] if inbox else math.inf))
        return goes_on

    def _plan_turn(self, transport: "ModelledTransport", due: float) -> None:
        if (due := max(due, transport.now)) < transport.turn_at:
            transport.turn_at = due
            heapq.heappush(self._events, (due, next(self._order), transport, None))

    def _transmit(self, now: float, source: int, destination: int, frame: Frame) -> None:
        model, size = self.model, size_of(frame)
        hosts = source // model.host_ranks, destination // model.host_ranks
        if hosts[0] == hosts[1]:
            here = self._of_ranks[source]
            there = self._of_ranks[destination]
            latency = model.local_latency
            seconds = size / model.local_bandwidth
        else:
            here = self._of_hosts[hosts[0]]
            there = self._of_hosts[hosts[1]]
            latency = model.latency
            seconds = size / model.bandwidth
        here.egress, there.ingress = (max(now, x) + seconds for x in (here.egress, there.ingress))
        # A small frame slips in between larger ones' packets.
        ends = now + seconds if size <= SMALL_BYTES else max(here.egress, there.ingress)
        link = source, destination
        arrival = self._last_arrivals[link] = max(ends + latency, self._last_arrivals.get(link, 0))
        receiver = self.transports[destination]
        heapq.heappush(receiver.inbox, (arrival, next(self._order), frame))
        self._plan_turn(receiver, arrival)

    def _leave_out_collection(self, phase: str, _: object) -> None:
        """Stops the clock during garbage collection, which covers all the ranks' objects."""
        self._began += time.perf_counter() * (1 if phase == "stop" else -1)


class ModelledTransport(VirtualTransport):
    """One rank's virtual clock and inbox on a modelled network."""

    tuning = Tuning()

    def __init__(self, network: ModelledNetwork, rank: int, ranks: int) -> None:
        self.network = network
        self.rank = rank
        self.ranks = ranks
        self.origin = network.origin
        self.hosts = network.hosts
        self.host = f"host{self.hosts.of_rank[rank]}"
        self.now = 0.0
        self.turn_at = math.inf
        self.inbox: list[tuple[float, int, Frame]] = []
        self.frames = 0  # This counts the frames both sent and received.

    def clock(self) -> float:
        self.now += self.network.elapsed() + _TICK
        return self.now

    peek_clock = clock

    def send(self, destination: int, frame: Frame) -> None:
        self.now = self.clock() + self._overhead(frame)
        self.frames += 1
        self.network.submit(self, destination, frame)

    def receive(self) -> list[Frame]:
        frames: list[Frame] = []
        now = self.clock()
        while self.inbox and self.inbox[0][0] <= now and len(frames) < MOST_FRAMES:
            frames.append(heapq.heappop(self.inbox)[2])
        self.now += sum(map(self._overhead, frames))
        self.frames += len(frames)
        self.network.elapsed()
        return frames

    def _overhead(self, frame: Frame) -> float:
        is_small = not frame[1] and len(frame[0]) <= SMALL_BYTES
        return self.network.model.overhead if is_small else self.network.model.large_overhead
