"""One rank's queue, and the loop that hands each record in it to the chare that it is for."""

import heapq
from collections import deque
from collections.abc import Callable, Coroutine
from functools import partial
from types import CoroutineType
from typing import TYPE_CHECKING, Any

from chares.runtime.codec import ATOMS
from chares.runtime.errors import destroyed
from chares.runtime.failures import Failure, capture
from chares.runtime.futures import Future, Site, Task, gather_into
from chares.runtime.placement import GROUP, SINGLE, Family, Placement
from chares.runtime.post import BATCH_SECONDS, Post
from chares.runtime.protocols.reduction import Node
from chares.runtime.records import CALL, CREATE, EACH, NODE, REPLY, RESUME, TEST, Record, narrowed
from chares.runtime.reducing import IMMUTABLE, WAIT, Reducing, Reduction
from chares.runtime.replies import Replies
from chares.runtime.resident import PUT, Resident, blank, class_of
from chares.runtime.roster import Roster
from chares.runtime.runner import Runner
from chares.runtime.steps import Steps
from chares.runtime.transport import Transport
from chares.runtime.values import Arguments, pack_arguments, pack_result

if TYPE_CHECKING:
    from chares.runtime.trace.recorder import Recorder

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
        trace: "Recorder | None" = None,
    ) -> None:
        self.trace = trace
        self.rank, self.ranks, self.clock = transport.rank, transport.ranks, transport.clock
        self.queue: deque[Record] = deque()
        self.placement = Placement(self.ranks)
        self.roster = Roster(self.placement, self.queue)
        self.post = Post(transport, self.queue, on_signal, on_fatal, trace)
        self.runner = Runner(self.post, self.queue, trace)
        self.replies = Replies(self.rank, self.ranks, on_fatal)
        self.reducing = Reducing(self.rank, self.placement, self._send_node, self.reply)
        self.steps = Steps(self.rank)
        self.timers: list[tuple[float, int, Future]] = []
        # These timers only bound a wait, so they do not count as sleeping coroutines.
        self.timeout_timers: set[Future] = set()
        # In a pause, what would run the user's methods waits here.
        self.parked: list[Record] | None = None
        self.halted = False
        # Family ids step by the rank count, so each names the rank that made it.
        self.next_id = self.ranks + self.rank
        self.classes_created: set[str] = set()  # by this rank, wherever their chares live
        self.on_fatal = on_fatal
        self._poll_at = 0.0
        self._handlers = {
            EACH: self._on_each,
            CREATE: self._on_create,
            REPLY: self.replies.arrive,
            NODE: self._on_node,
            RESUME: self._on_resume,
            TEST: self.runner.conditions.test,
        }

    # What a method can ask for.

    def new_id(self) -> int:
        self.next_id += self.ranks
        return self.next_id - self.ranks

    def create(self, family: Family, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        record = CREATE, family, pack_arguments((family, None, "__init__"), args, kwargs)
        self.classes_created.add(family.class_name)
        if family.kind == SINGLE:
            self.post.send(self.placement.rank_of(family, 0), record)
        else:
            self.post.broadcast(record)

    def send(
        self,
        site: Site,
        args: tuple[Any, ...],
        kwargs: dict[str, Any] | None,
        token: int | None = None,
        reducer: str | None = None,
    ) -> None:
        """With `kwargs` None, the `args` are the runtime's own, and travel as they are."""
        arguments: Arguments = args
        if len(args) == 1 and not kwargs and type(args[0]) in ATOMS:
            arguments = args[0]
        elif kwargs or (args and kwargs is not None):
            arguments = pack_arguments(site, args, kwargs)
        family, index, method = site
        number = family.id
        if index is None:
            if number in self.roster.doomed:
                raise destroyed(family.label(), method)
            self.post.broadcast((EACH, number, None, method, arguments, token, reducer))
            return
        rank = self.placement.rank_of(family, index)
        if rank == self.rank:
            self.queue.append((CALL, number, index, method, arguments, token))
        elif rank < self.ranks:
            post = self.post
            post.send(rank, (CALL, number, index, method, arguments, token))
            if method not in post.methods_called:
                post.flush_for(method)
        else:
            raise IndexError(f"{family.label(index)} is gone: the job now has {self.ranks} ranks")

    def call(
        self,
        site: Site,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
        reducer: str = WAIT,
    ) -> Future:
        token = next(self.replies.tokens)
        self.send(site, args, kwargs, token, reducer)
        future = self.replies.expected[token] = Future(site)
        return future

    def sleep(self, seconds: float) -> Future:
        future = Future(f"chares.sleep({seconds:g})")
        heapq.heappush(self.timers, (self.clock() + seconds, next(self.replies.tokens), future))
        return future

    def gather(self, parts: list[Future]) -> Future:
        whole = Future(parts)
        gather_into(whole, parts, partial(self.replies.finish, whole))
        return whole

    def spawn(
        self,
        coroutine: Coroutine[Any, Any, Any],
        chare: Resident,
        method: str,
        title: str | None = None,
    ) -> Future:
        """Runs a coroutine as part of a chare's method. Its result is not copied."""
        future = Future(title or getattr(coroutine, "__qualname__", "a coroutine"))
        task = Task(coroutine, chare, method, partial(self.replies.finish, future))
        self.runner.add(task)
        self.queue.append((RESUME, task))
        return future

    def reply(self, token: int, packed: object) -> None:
        self.post.send(token % self.ranks, (REPLY, token, packed))

    # The loop.

    def work(self) -> bool:
        """Runs what is ready, for a short while. True if the rank is then idle."""
        queue, runner, timers, members = self.queue, self.runner, self.timers, self.roster.members
        self.post.collect()
        now = runner.now = self.clock()
        until = self._poll_at = now + BATCH_SECONDS
        while timers and timers[0][0] <= now:
            heapq.heappop(timers)[2].finish()
        while queue and not self.halted:
            record = queue.popleft()
            if record[0] == CALL:  # most records are, so it is handled in line
                _, family_id, index, method, arguments, token = record
                try:
                    chare = members[family_id][index]
                except KeyError:
                    chare = None
                if chare is None or (self.parked is not None and family_id >= 0):
                    self._set_aside(record)
                    continue
                result = runner.run(chare, method, arguments, False)
                if token is not None:
                    self._answer(token, chare, method, result)
                elif result is not None:
                    self._deliver(chare, method, result, self._unanswered)
            else:
                chare = None  # which may have been destroyed, or be about to leave
                self._handlers[record[0]](record)
                runner.now = self.clock()
            if runner.now >= until:
                break
        if self.post.batches:
            self.post.flush()
        return not (queue or self.halted or (timers and timers[0][0] <= runner.now))

    def hold(self) -> None:
        if self.parked is None:
            self.parked = []

    def release(self) -> None:
        self.queue.extendleft(reversed(self.parked or ()))
        self.parked = None

    def construct(self, family: Family, arguments: Arguments) -> None:
        members = self.roster.admit(family)
        if family.kind == GROUP:
            self.roster.group_arguments[family.id] = arguments
        cls, runner = class_of(family), self.runner
        for index in self.placement.indices_on(family, self.rank):
            chare = members[index] = blank(cls, family, index)
            result = runner.run(chare, "__init__", arguments, family.kind != SINGLE)
            chare._chares_load = 0.0  # it will not be constructed again
            if result is not None:
                self._unanswered(result)
            if family.kind == GROUP:
                self.roster.group_attributes[family.id] = {x: id(y) for x, y in vars(chare).items()}
            if runner.now >= self._poll_at:
                self._look_up()
            if self.halted:
                return

    def _look_up(self) -> None:
        """Keeps the rank answering between the elements of a long broadcast."""
        self.post.flush()
        self.post.collect()
        self.runner.now = self.clock()
        self._poll_at = self.runner.now + BATCH_SECONDS

    def _on_create(self, record: Record) -> None:
        family = Family(*record[1])
        # An array is made even in a pause, which needs it to exist on all ranks or on none.
        if self.parked is not None and family.kind == SINGLE:
            self.roster.expect(family.id)
            self.parked.append(record)
        else:
            self.construct(family, record[2])

    def _on_each(self, record: Record) -> None:
        _, family_id, indices, method, arguments, token, reducer = record
        members = self.roster.members.get(family_id)
        if members is None or (self.parked is not None and family_id >= 0):
            self._set_aside(record)
            return
        reduction = self.roster.families[family_id], method, reducer, token
        runner, waiting = self.runner, iter(indices or members)
        plain = {}  # results that cannot change, and so can wait to be combined all at once
        for index in waiting:
            if (chare := members[index]) is None:
                if token is not None:
                    self.reducing.skip(reduction, index)
                continue
            result = runner.run(chare, method, arguments, True)
            if type(result) in IMMUTABLE:
                plain[index] = result
            elif token is None:
                self._deliver(chare, method, result, self._unanswered)
            else:
                self._deliver(chare, method, result, partial(self._contribute, reduction, chare))
            if runner.now >= self._poll_at:
                self._look_up()
                if self.parked is not None and family_id >= 0 and (rest := tuple(waiting)):
                    self.queue.appendleft(narrowed(record, rest))
            if self.halted:
                return
        if token is not None and plain:
            self.reducing.contribute_plain(reduction, plain)

    def _on_node(self, record: Record) -> None:
        _, (family, method, reducer, token), nodes = record
        reduction = Family(*family), method, reducer, token
        self.reducing.add_packed(reduction, [Node(*node) for node in nodes])

    def _on_resume(self, record: Record) -> None:
        if self.parked is not None and record[1].chare._chares_family.id >= 0:
            self.parked.append(record)
        elif record[1] in self.runner.tasks:  # or else it was cancelled
            self.runner.advance(record[1])

    def _set_aside(self, record: Record) -> None:
        """A call that cannot run: it came early, or in a pause, or its chare was destroyed."""
        _, family_id, index, method, _, token, *_ = record
        if self.roster.is_to_come(family_id):
            self.roster.early[family_id].append(record)
        elif self.parked is not None:
            self.parked.append(record)
        elif method == PUT:
            pass
        elif record[0] == CALL or not self.roster.had_none_of(family_id):
            label = self.roster.label(family_id, index if record[0] == CALL else None)
            failure = capture(destroyed(label, method), f"a call to {label} on rank {self.rank}")
            if token is None:
                self.on_fatal(failure)
            else:
                self.reply(token, failure)

    # Where a result or a failure goes.

    def _deliver(
        self, chare: Resident, method: str, result: object, deliver: Callable[[Any], None]
    ) -> None:
        if type(result) is CoroutineType:
            task = Task(result, chare, method, deliver, deliver != self._unanswered)
            self.runner.add(task)
            self.runner.advance(task)
        else:
            deliver(result)
        self.runner.now = self.clock()

    def _unanswered(self, result: object) -> None:
        if type(result) is Failure:
            self.on_fatal(result)

    def _answer(self, token: int, chare: Resident, method: str, result: object) -> None:
        if type(result) in ATOMS:
            self.post.send(token % self.ranks, (REPLY, token, result))
        else:
            self._deliver(chare, method, result, partial(self._answer_packed, token, chare, method))

    def _answer_packed(self, token: int, chare: Resident, method: str, result: object) -> None:
        self.reply(token, self._packed(chare, method, result))

    def _contribute(self, reduction: Reduction, chare: Resident, result: object) -> None:
        packed = self._packed(chare, reduction[1], result)
        self.reducing.contribute(reduction, chare._chares_index, packed)

    def _packed(self, chare: Resident, method: str, result: object) -> object:
        if type(result) is Failure:
            return result
        try:
            return pack_result((chare._chares_family, chare._chares_index, method), result)
        except TypeError as error:
            return self.runner.failure(error, chare, method)

    def _send_node(self, destination: int, reduction: Reduction, nodes: list[Node]) -> None:
        self.post.send(destination, (NODE, reduction, nodes))
