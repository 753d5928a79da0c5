"""Model parallelism: a column holds some pools of one network, and the synapses from them."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import chares
from chares.learners.leabra.anatomy import MINUS_CYCLES, PLUS_CYCLES
from chares.learners.leabra.model import LeabraModel
from chares.learners.leabra.problem import TrialInputs
from chares.learners.leabra.trial import LearningNetwork
from chares.learners.leabra.wiring import Wiring
from chares.learners.strategies.chunked_problems import Loss
from chares.learners.vision.learner import ImageProblem
from chares.native.arrays import Doubles, Floats, aligned_copy

CYCLES = MINUS_CYCLES + PLUS_CYCLES


@dataclass(frozen=True)
class TrialSummary:
    """One column sends this to another at the end of a trial."""

    sums: Doubles
    # These are the short and medium averages of the units that the other column sends to.
    averages: Floats
    norms: Floats


class ColumnExchange:
    """Packs and unpacks one column's messages. Each list has an item for every column."""

    def __init__(self, network: LearningNetwork) -> None:
        self._network, wiring = network, network.wiring
        here, columns = wiring.column, range(wiring.columns)
        self._outward = [wiring.link(here, each) for each in columns]
        self._inward = [wiring.link(each, here) for each in columns]
        self._shown = [wiring.watched(each, here) for each in columns]
        self._watched = [wiring.watched(here, each) for each in columns]
        self._holds = wiring.holds_norms(wiring.shared_norms)  # The other norms do not decay here.
        self.bytes_a_cycle = sum(x.size for at, x in enumerate(self._outward) if at != here)

    def outgoing(self) -> list[bytes]:
        """Returns this cycle's net input for each column, once the units have sent."""
        return list(map(self._network.sheet.pack_message, self._outward))

    def take_in(self, messages: Iterable[bytes]) -> None:
        for link, message in zip(self._inward, messages, strict=True):
            self._network.sheet.unpack_message(link, message)

    def summarise(self) -> list[TrialSummary]:
        network = self._network
        sums, norms = network.sums(), network.norms[network.wiring.shared_norms] * self._holds
        return [
            TrialSummary(sums, network.averages[1:].take(x, axis=1), norms) for x in self._shown
        ]

    def conclude(self, summaries: Sequence[TrialSummary], rate: float) -> None:
        network, wiring = self._network, self._network.wiring
        for units, each in zip(self._watched, summaries, strict=True):
            network.averages[1, units], network.averages[2, units] = each.averages
        network.norms[wiring.shared_norms] = np.max([each.norms for each in summaries], axis=0)
        total = sum(each.sums for each in summaries)
        network.learn(np.where(np.c_[wiring.is_cut], total, summaries[0].sums), rate)


# A message's first item is its sender's index. It holds a cycle's net input, or a trial's summary.
_Message = bytes | tuple[int, TrialSummary]


@dataclass(frozen=True)
class _ColumnState:
    inputs: TrialInputs
    network: LearningNetwork
    exchange: ColumnExchange


@chares.saved_as("chares:ColumnWorker")
class ColumnWorker(chares.Chare):
    def __init__(self, problem: ImageProblem, count: int, delay: int) -> None:
        self.__setstate__({"problem": problem, "count": count, "delay": delay, "learned": None})

    def __getstate__(self) -> dict[str, object]:
        """A column is saved only between steps, when no message is waiting."""
        return {name: vars(self)[name] for name in ("problem", "count", "delay", "learned")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.problem: ImageProblem = state["problem"]
        self.count, self.delay = int(state["count"]), int(state["delay"])
        # These are its network's table and memory.
        self.learned: tuple[Floats, Floats] | None = state["learned"]
        self._inboxes: list[deque[Any]] = [deque() for _ in range(self.count)]
        self._state: _ColumnState | None = None
        self._trials: Iterator[None] | None = None

    async def run(self, columns: Any, first: int, stop: int) -> tuple[Loss, int]:
        """Trains on those chunks. Returns the loss, and the bytes that it sends in a cycle."""
        parts, right = self._open(), list[bool]()
        self._senders = [each.receive.send for each in columns]
        self._senders[self.index] = self._inboxes[self.index].append
        for chunk in range(first, stop):
            # `receive` advances this generator, since an `await` in each cycle would cost more.
            self._trials = self._train(parts, chunk, right)
            next(self._trials, None)
            await chares.until(lambda: self._trials is None)
        return Loss(right.count(False), len(right)), parts.exchange.bytes_a_cycle

    def receive(self, message: _Message) -> None:
        """Queues a message from another column, and goes on with the trial if it can."""
        self._inboxes[message[0]].append(message)
        if self._trials is not None:
            next(self._trials, None)

    def table(self) -> Floats:
        return self._open().network.table

    def _train(self, parts: _ColumnState, chunk: int, right: list[bool]) -> Iterator[None]:
        """Runs the chunk's trials, and yields whenever it must wait for a message."""
        network, exchange, inboxes = parts.network, parts.exchange, self._inboxes
        for pattern, label in parts.inputs.of(chunk):
            if self.count == 1:
                right.append(network.trial(pattern, label, self.problem.rate_at(chunk)))
                continue
            network.begin(pattern)
            for cycle in range(CYCLES):
                if cycle == MINUS_CYCLES:
                    right.append(network.clamp_target(label))
                network.sheet.send()
                if cycle < CYCLES - self.delay:
                    self._send_to_all(exchange.outgoing())
                if cycle >= self.delay:
                    while not all(inboxes):
                        yield
                    exchange.take_in(map(deque.popleft, inboxes))
                network.sheet.fire()
            self._send_to_all([(self.index, each) for each in exchange.summarise()])
            while not all(inboxes):
                yield
            exchange.conclude([each.popleft()[1] for each in inboxes], self.problem.rate_at(chunk))
        self._trials = None

    def _send_to_all(self, messages: Iterable[_Message]) -> None:
        for send, message in zip(self._senders, messages, strict=True):
            send(message)

    def _open(self) -> _ColumnState:
        """Opens the files on first use. After a restart they may be gone, if the spec changed."""
        if self._state is None:
            model = LeabraModel.load(chares.directory() / self.problem.initial_model_path)
            wiring = Wiring(model.anatomy, self.index, self.count)
            if self.learned:
                network = LearningNetwork(wiring, aligned_copy(self.learned[0]))
                network.memory[:] = self.learned[1]
            else:
                table = wiring.pack(model.weights, model.expected_activities)
                network = LearningNetwork(wiring, table)
            self.learned = network.table, network.memory
            inputs = TrialInputs(self.problem, model, chares.directory())
            self._state = _ColumnState(inputs, network, ColumnExchange(network))
        return self._state
