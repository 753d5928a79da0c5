"""One rank's chares, and the loop that runs their methods one at a time."""

import heapq
import itertools
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Coroutine
from functools import partial
from types import CoroutineType
from typing import Any

from chares.runtime.codec import decode
from chares.runtime.errors import Failure, capture
from chares.runtime.futures import Future, Site, Task, describe, gather_into
from chares.runtime.placement import GROUP, SINGLE, STEWARDS_ID, Family, Placement
from chares.runtime.post import BATCH_SECONDS, Post, Record
from chares.runtime.protocols.reduction import Node
from chares.runtime.reducing import Reducing, Reduction
from chares.runtime.resident import Resident, blank, class_of
from chares.runtime.transport import Transport
from chares.runtime.values import Arguments, pack_arguments, pack_result, unpack_result

# The kinds of record, and what follows the kind in each.
CALL = 0  # family id, index, method, arguments, token or None
EACH = 1  # family id, None, method, arguments, token or None, reducer or None
CREATE = 2  # family, arguments
REPLY = 3  # token, result
NODE = 4  # reduction, node
RESUME = 5  # task; never leaves the rank

# A method that last took less than this is run without first sending what is waiting.
SHORT_SECONDS = 50e-6

_NOT_ASYNCIO = (
    "a chare can await only calls, coroutines, and chares.sleep, gather, quiescence and "
    "checkpoint: its scheduler is not asyncio"
)

# The scheduler of the job that is running in this process, if one is.
running: "Scheduler | None" = None


def current() -> "Scheduler":
    if running is None:
        raise RuntimeError("no job is running: use chares inside a method of chares.run(Main)")
    return running


class Scheduler:
    def __init__(
        self,
        transport: Transport,
        on_signal: Callable[[Record], None],
        on_fatal: Callable[[Failure], None],
    ) -> None:
        self.rank, self.ranks, self.clock = transport.rank, transport.ranks, transport.clock
        self.placement = Placement(self.ranks)
        self.queue: deque[Record] = deque()
        self.post = Post(transport, self.queue)
        self.families: dict[int, Family] = {}
        self.chares: dict[int, dict[int, Resident]] = {}
        self.group_arguments: dict[int, Arguments] = {}
        self.tasks: dict[Task, None] = {}
        self.timers: list[tuple[float, int, Future]] = []
        self.unheard: dict[int, Failure] = {}
        self.latest: Site | None = None  # the user's method that is running, or ran last
        self.task: Task | None = None
        self.halted = False
        # Family ids and reply tokens step by the rank count, so each names the rank that made it.
        self.next_id = self.ranks + self.rank
        self._tokens = itertools.count(self.rank, self.ranks)
        self._futures: dict[int, Future] = {}
        self._early: defaultdict[int, list[Record]] = defaultdict(list)
        self._short: set[tuple[object, ...]] = set()
        self._now = self._poll_at = 0.0
        self._on_signal, self._on_fatal = on_signal, on_fatal
        self._reducing = Reducing(self.rank, self.placement, self._send_node, self._reply)
        self._handlers = [
            self._on_call,
            self._on_each,
            self._on_create,
            self._on_reply,
            self._on_node,
            self._on_resume,
        ]

    # What a method can ask for.

    def new_family(self, kind: int, size: int, class_name: str) -> Family:
        self.next_id += self.ranks
        return Family(self.next_id - self.ranks, kind, size, class_name)

    def create(self, family: Family, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        record = CREATE, family, pack_arguments((family, None, "__init__"), args, kwargs)
        if family.kind == SINGLE:
            self.post.send(self.placement.rank_of(family, 0), record)
        else:
            self.post.broadcast(record)

    def send(
        self,
        site: Site,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        token: int | None = None,
        reducer: str | None = None,
    ) -> None:
        family, index, method = site
        arguments = pack_arguments(site, args, kwargs)
        if index is None:
            self.post.broadcast((EACH, family.id, None, method, arguments, token, reducer))
            return
        rank = self.placement.rank_of(family, index)
        if rank >= self.ranks:
            raise IndexError(f"{family.label(index)} is gone: the job now has {self.ranks} ranks")
        self.post.send(rank, (CALL, family.id, index, method, arguments, token))

    def call(
        self, site: Site, args: tuple[Any, ...], kwargs: dict[str, Any], reducer: str | None = None
    ) -> Future:
        token = next(self._tokens)
        self.send(site, args, kwargs, token, reducer)
        future = self._futures[token] = Future(site)
        return future

    def sleep(self, seconds: float) -> Future:
        future = Future(f"chares.sleep({seconds:g})")
        heapq.heappush(self.timers, (self.clock() + seconds, next(self._tokens), future))
        return future

    def gather(self, parts: list[Future]) -> Future:
        whole = Future(parts)
        gather_into(whole, parts, partial(self._finish_future, whole))
        return whole

    def spawn(self, coroutine: Coroutine[Any, Any, Any], site: Site) -> Future:
        """Runs a coroutine as part of the chare at `site`. Its result is not copied."""
        future = Future(getattr(coroutine, "__qualname__", "a coroutine"))
        task = Task(coroutine, site, partial(self._finish_future, future))
        self.tasks[task] = None
        self.queue.append((RESUME, task))
        return future

    # The loop.

    def work(self) -> bool:
        """Runs what is ready, for a short while. False if nothing was."""
        self._poll()
        while self.timers and self.timers[0][0] <= self._now:
            heapq.heappop(self.timers)[2].finish()
        queue, handlers, until = self.queue, self._handlers, self._poll_at
        busy = bool(queue)
        while queue and self._now < until and not self.halted:
            record = queue.popleft()
            handlers[record[0]](record)
        self.post.flush()
        return busy

    def admit(self, family: Family) -> dict[int, Resident]:
        """Makes a family known here. Calls that outran it go back to the head of the queue."""
        self.families[family.id] = family
        self.queue.extendleft(reversed(self._early.pop(family.id, ())))
        return self.chares.setdefault(family.id, {})

    def construct(self, family: Family, arguments: Arguments) -> None:
        members = self.admit(family)
        if family.kind == GROUP:
            self.group_arguments[family.id] = arguments
        cls = class_of(family)
        for index in self.placement.indices_on(family, self.rank):
            members[index] = blank(cls, family, index)
            self._run(
                (family, index, "__init__"), members[index], arguments, True, self._unanswered
            )
            if self._interrupted():
                return

    def _poll(self) -> None:
        self.post.collect(self._on_signal)
        self._now = self.clock()
        self._poll_at = self._now + BATCH_SECONDS

    def _interrupted(self) -> bool:
        """Keeps the rank answering between the elements of a long broadcast."""
        if self._now >= self._poll_at:
            self.post.flush()
            self._poll()
        return self.halted

    def _on_create(self, record: Record) -> None:
        self.construct(Family(*record[1]), record[2])

    def _on_call(self, record: Record) -> None:
        _, family_id, index, method, arguments, token = record
        if family_id not in self.families:
            self._early[family_id].append(record)
            return
        site = self.families[family_id], index, method
        deliver = self._unanswered if token is None else partial(self._answer, token, site)
        self._run(site, self.chares[family_id][index], arguments, False, deliver)

    def _on_each(self, record: Record) -> None:
        _, family_id, _, method, arguments, token, reducer = record
        if family_id not in self.families:
            self._early[family_id].append(record)
            return
        family = self.families[family_id]
        reduction = family, method, reducer, token
        deliver: Callable[[Any], None] = self._unanswered
        for index, chare in self.chares[family_id].items():
            if token is not None:
                deliver = partial(self._contribute, reduction, index)
            self._run((family, index, method), chare, arguments, True, deliver)
            if self._interrupted():
                return

    def _on_reply(self, record: Record) -> None:
        _, token, result = record
        future = self._futures.pop(token)
        try:
            result = unpack_result(result)
        except Exception as error:
            result = capture(error, f"the reply from {future.awaited()}")
        self._finish_future(future, result)

    def _on_node(self, record: Record) -> None:
        _, (family, method, reducer, token), node = record
        self._reducing.add((Family(*family), method, reducer, token), Node(*node))

    def _on_resume(self, record: Record) -> None:
        self._advance(record[1])

    # Running the user's code.

    def _run(
        self,
        site: Site,
        chare: Resident,
        arguments: Arguments,
        shared: bool,
        deliver: Callable[[Any], None],
    ) -> None:
        place = site[0].class_name, site[2]
        started = self._begin(site, place)
        try:
            method = getattr(chare, site[2])
            if isinstance(arguments, tuple):
                result = method(*arguments)
            else:
                args, kwargs = decode(arguments, shared=shared)
                result = method(*args, **kwargs)
        except Exception as error:
            result = capture(error, self._where(site))
        self._end(place, started)
        if type(result) is CoroutineType:
            task = Task(result, site, deliver)
            self.tasks[task] = None
            self._advance(task)
        else:
            deliver(result)

    def _advance(self, task: Task) -> None:
        coroutine: Any = task.coroutine
        place = task.site[0].class_name, task.site[2], coroutine.cr_frame.f_lasti
        started = self._begin(task.site, place)
        self.task = task
        try:
            awaited = coroutine.send(None)
            while type(awaited) is not Future:
                awaited = coroutine.throw(TypeError(_NOT_ASYNCIO))
        except StopIteration as stop:
            result = stop.value
        except Exception as error:
            result = capture(error, self._where(task.site))
        else:
            task.waiting = awaited
            awaited.watch(lambda _: self.queue.append((RESUME, task)))
            return
        finally:
            self.task = None
            self._end(place, started)
        del self.tasks[task]
        task.deliver(result)

    def _begin(self, site: Site, place: tuple[object, ...]) -> float:
        if place not in self._short:
            self.post.flush()
            self.post.transport.push()
        if site[0].id != STEWARDS_ID:
            self.latest = site
        return self.clock()

    def _end(self, place: tuple[object, ...], started: float) -> None:
        self._now = self.clock()
        if self._now - started < SHORT_SECONDS:
            self._short.add(place)
        else:
            self._short.discard(place)

    def _where(self, site: Site) -> str:
        return f"{describe(site)} on rank {self.rank}"

    # Where a result or a failure goes.

    def _unanswered(self, result: object) -> None:
        if type(result) is Failure:
            self._on_fatal(result)

    def _answer(self, token: int, site: Site, result: object) -> None:
        self._reply(token, self._packed(site, result))

    def _contribute(self, reduction: Reduction, index: int, result: object) -> None:
        site = reduction[0], index, reduction[1]
        self._reducing.contribute(reduction, index, self._packed(site, result))

    def _packed(self, site: Site, result: object) -> object:
        try:
            return result if type(result) is Failure else pack_result(site, result)
        except TypeError as error:
            return capture(error, self._where(site))

    def _reply(self, token: int, packed: object) -> None:
        self.post.send(token % self.ranks, (REPLY, token, packed))

    def _send_node(self, destination: int, reduction: Reduction, node: Node) -> None:
        self.post.send(destination, (NODE, reduction, node))

    def _finish_future(self, future: Future, result: object) -> None:
        if type(result) is not Failure:
            future.finish(result)
            return
        if not future.watchers:
            # It may yet be awaited. If it is dropped first, or the job ends, nobody will.
            key = next(self._tokens)
            self.unheard[key] = result
            future.on_heard = partial(self.unheard.pop, key, None)
            weakref.finalize(future, self._dropped, key).atexit = False
        future.finish(failure=result)

    def _dropped(self, key: int) -> None:
        if key in self.unheard:
            self._on_fatal(self.unheard.pop(key))
