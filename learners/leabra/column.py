"""A column: some receptive fields of one network, with their synapses."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import chares
from chares.learners.leabra.anatomy import MINUS_CYCLES
from chares.learners.leabra.border import CYCLES, Border
from chares.learners.leabra.cortex import Pupil
from chares.learners.leabra.model import LeabraModel
from chares.learners.leabra.trials import Lessons
from chares.learners.leabra.wiring import Wiring
from chares.learners.strategies.chunked_problems import Loss
from chares.learners.vision.learner import ImageProblem
from chares.native.arrays import Floats, aligned_copy


@dataclass(frozen=True)
class Workings:
    lessons: Lessons
    pupil: Pupil
    border: Border


@chares.saved_as("chares:ColumnWorker")
class ColumnWorker(chares.Chare):
    def __init__(self, problem: ImageProblem, count: int, delay: int) -> None:
        self.__setstate__({"problem": problem, "count": count, "delay": delay, "learned": None})

    def __getstate__(self) -> dict[str, Any]:
        """Only between steps, when no message waits."""
        return {name: vars(self)[name] for name in ("problem", "count", "delay", "learned")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.problem: ImageProblem = state["problem"]
        self.count, self.delay = int(state["count"]), int(state["delay"])
        self.learned: tuple[Floats, Floats] | None = state["learned"]  # its table and its memory
        self._inboxes: list[deque[Any]] = [deque() for _ in range(self.count)]
        self._workings: Workings | None = None
        self._trials: Iterator[None] | None = None

    async def run(self, columns: Any, first: int, stop: int) -> tuple[Loss, int]:
        """On those chunks. Also returns the bytes that it sends to others in a cycle."""
        parts, right = self._open(), list[bool]()
        self._tellers = [each.hear.send for each in columns]
        self._tellers[self.index] = self._inboxes[self.index].append
        for chunk in range(first, stop):
            # A generator that `hear` moves on, since an `await` in each cycle would cost more.
            self._trials = self._train(parts, chunk, right)
            next(self._trials, None)
            await chares.until(lambda: self._trials is None)
        return Loss(right.count(False), len(right)), parts.border.bytes_a_cycle

    def hear(self, message: Any) -> None:
        """Its first item is its sender."""
        self._inboxes[message[0]].append(message)
        if self._trials is not None:
            next(self._trials, None)

    def table(self) -> Floats:
        return self._open().pupil.table

    def _train(self, parts: Workings, chunk: int, right: list[bool]) -> Iterator[None]:
        """It yields whenever it lacks a message."""
        pupil, border, inboxes = parts.pupil, parts.border, self._inboxes
        for pattern, label in parts.lessons.of(chunk):
            if self.count == 1:
                right.append(pupil.trial(pattern, label, self.problem.rate_at(chunk)))
                continue
            pupil.begin(pattern)
            for cycle in range(CYCLES):
                if cycle == MINUS_CYCLES:
                    right.append(pupil.reveal(label))
                pupil.sheet.send()
                if cycle < CYCLES - self.delay:
                    self._tell(border.tell())
                if cycle >= self.delay:
                    while not all(inboxes):
                        yield
                    border.hear(map(deque.popleft, inboxes))
                pupil.sheet.fire()
            self._tell([(self.index, each) for each in border.summarise()])
            while not all(inboxes):
                yield
            border.conclude([each.popleft()[1] for each in inboxes], self.problem.rate_at(chunk))
        self._trials = None

    def _tell(self, messages: Iterable[Any]) -> None:
        for tell, message in zip(self._tellers, messages, strict=True):
            tell(message)

    def _open(self) -> Workings:
        """Not at once: after a restart its files may be gone, with the plan that they were for."""
        if self._workings is None:
            model = LeabraModel.load(chares.directory() / self.problem.first)
            wiring = Wiring(model._anatomy, self.index, self.count)
            pupil = Pupil(
                wiring, aligned_copy(self.learned[0]) if self.learned else model._table(wiring)
            )
            if self.learned:
                pupil.memory[:] = self.learned[1]
            self.learned = pupil.table, pupil.memory
            lessons = Lessons(self.problem, model, chares.directory())
            self._workings = Workings(lessons, pupil, Border(pupil))
        return self._workings
