"""One rank's queue, and the loop that hands each record in it to the chare that it is for."""

from collections import deque
from collections.abc import Callable, Coroutine
from functools import partial
from typing import TYPE_CHECKING, Any

from chares.runtime.aggregator import BATCH_SECONDS, MessageAggregator
from chares.runtime.cancellation import Cancellation
from chares.runtime.chare_base import ChareBase
from chares.runtime.chare_table import ChareTable
from chares.runtime.codec import ATOMS
from chares.runtime.collective_steps import StepNumbering
from chares.runtime.creation import Creation
from chares.runtime.deferred_calls import DeferredCalls
from chares.runtime.errors import destroyed_error
from chares.runtime.failures import Failure
from chares.runtime.futures import CallTarget, CoroutineTask, Future, gather_into
from chares.runtime.marshalling import Arguments, PendingArguments, pack_arguments
from chares.runtime.method_runner import MethodRunner
from chares.runtime.multicast import Multicast
from chares.runtime.placement import HOST_GROUP, SPARSE, ChareCollection, Placement
from chares.runtime.plain_values import plain_copies
from chares.runtime.priorities import PriorityQueue
from chares.runtime.protocols.reduction import ReductionNode
from chares.runtime.records import (
    BROADCAST,
    CALL,
    CALLBACK,
    CREATE,
    PARTIAL_RESULTS,
    PRIORITIZED,
    PROBE,
    REPLY,
    RESUME,
    SECTION_CALL,
    SPARSE_BROADCAST,
    TEST_CONDITIONS,
    Record,
    narrowed,
)
from chares.runtime.reductions import IMMUTABLE, WAIT, Reduction, Reductions
from chares.runtime.replies import PendingReplies
from chares.runtime.results import ResultSender
from chares.runtime.seed_balancing import SeedBalancer
from chares.runtime.sync_points import SyncPoints
from chares.runtime.threads import ThreadWaits
from chares.runtime.timers import Timers
from chares.runtime.traffic import TrafficMeter
from chares.runtime.transport import Transport
from chares.runtime.undelivered import UndeliveredCalls

if TYPE_CHECKING:
    from chares.runtime.trace.recorder import TraceRecorder

# This is the scheduler of the job that is running in this process, if one is.
running: "Scheduler | None" = None


def current() -> "Scheduler":
    if running is None:
        raise RuntimeError("no job is running: use chares inside a method of chares.run(Main)")
    return running


class Scheduler:
    """Sends the calls that one rank's chares make, and runs the calls that they receive."""

    def __init__(
        self,
        transport: Transport,
        on_signal: Callable[[Record], None],
        on_fatal: Callable[[Failure], None],
        trace: "TraceRecorder | None" = None,
    ) -> None:
        self.trace = trace
        self.rank, self.ranks, self.clock = transport.rank, transport.ranks, transport.clock
        self.queue: deque[Record] = deque()
        self.priorities = PriorityQueue(self.queue)
        self.placement = Placement(transport.hosts)
        self.chare_table = ChareTable(self.placement, self.priorities.put_back)
        self.aggregator = MessageAggregator(
            transport, self.queue, self.priorities, on_signal, on_fatal, trace
        )
        self.sync_points = SyncPoints(self)
        self.runner = MethodRunner(self.aggregator, self.queue, self.sync_points, trace)
        self.traffic = TrafficMeter(self.rank, self.ranks)
        self.replies = PendingReplies(self.rank, self.ranks, self.traffic, on_fatal)
        self.results = ResultSender(self)
        self.creation = Creation(self)
        self.seeds = SeedBalancer(self)
        self.multicast = Multicast(self)
        self.undelivered = UndeliveredCalls(self)
        self.reductions = Reductions(
            self.rank, self.placement, self._send_partial_results, self.reply
        )
        self.steps = StepNumbering(self.rank)
        self.timers = Timers()
        self.cancellation = Cancellation(self)
        self.deferred = DeferredCalls(self)
        self.threads = ThreadWaits(self)
        self._deferred_calls = self.deferred.latest
        # In a pause, the records that would run the user's methods wait here. Otherwise it is None.
        self.held: list[Record] | None = None
        self.halted = False
        self.on_fatal = on_fatal
        self.polled_at = 0.0
        self._handlers: dict[int, Callable[[Record], None]] = {
            BROADCAST: self._on_broadcast,
            SPARSE_BROADCAST: self.multicast.on_sparse_broadcast,
            SECTION_CALL: self.multicast.on_section_call,
            CREATE: self.creation.on_create,
            REPLY: self.replies.arrive,
            PARTIAL_RESULTS: self._on_partial_results,
            PROBE: self.seeds.on_probe,
            RESUME: self._on_resume,
            TEST_CONDITIONS: self.runner.conditions.test,
            CALLBACK: lambda record: record[1](),
        }

    # A running method can ask for these.

    def send(
        self,
        target: CallTarget,
        args: Any,
        kwargs: dict[str, Any] | None,
        token: int | None = None,
        reducer: str | None = None,
        priority: float = 0,
    ) -> None:
        """Sends a call. If `kwargs` is None, the `args` are packed already, or need not be."""
        collection, index, method = target
        if index is None or priority or self._deferred_calls:
            return self._send_in_turn(target, args, kwargs, token, reducer, priority)
        number = collection[0]
        rank = self.placement.rank_of(collection, index)
        arguments: Arguments = args
        if kwargs:
            arguments = pack_arguments(target, args, kwargs, True)
        elif kwargs is not None:
            for argument in args:
                if type(argument) not in ATOMS:
                    plain = plain_copies(args, rank != self.rank)
                    arguments = plain or pack_arguments(target, args, kwargs, True)
                    break
            else:
                arguments = args[0] if len(args) == 1 else args
        if type(arguments) is PendingArguments:
            return self._send_in_turn(target, arguments, None, token, reducer, priority)
        traffic = self.traffic
        traffic.calls_until_sample -= 1
        if not traffic.calls_until_sample:
            traffic.sample(self.runner.chare, collection, index, arguments, token)
        if rank == self.rank:
            self.queue.append((CALL, number, index, method, arguments, token))
        elif rank < self.ranks:
            aggregator = self.aggregator
            aggregator.send(rank, (CALL, number, index, method, arguments, token))
            if method not in aggregator.methods_called:
                aggregator.flush_for(method)
        else:
            raise self.gone_error(target)

    def note_call(self, target: CallTarget) -> None:
        """Does nothing, unless the job is traced."""

    def post(self, rank: int | None, record: Record, priority: float) -> None:
        """Sends a record to one rank or, if that is None, to all."""
        if priority:
            self.aggregator.expect_priorities()
            record = PRIORITIZED, priority, record
        if rank is None:
            self.aggregator.broadcast(record)
        elif rank == self.rank:
            self.priorities.extend([record])
        else:
            self.aggregator.send(rank, record)

    def gone_error(self, target: CallTarget) -> IndexError:
        label = target[0].label(target[1])
        size = self.placement.size(target[0])
        unit = "hosts" if target[0].kind == HOST_GROUP else "ranks"
        return IndexError(f"{label} is gone: the job now has {size} {unit}")

    def call(
        self,
        target: CallTarget,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
        reducer: str = WAIT,
        priority: float = 0,
    ) -> Future:
        token = next(self.replies.tokens)
        self.send(target, args, kwargs, token, reducer, priority)
        future = self.replies.expected[token] = Future(target)
        future.work = token
        return future

    def sleep(self, seconds: float) -> Future:
        future = Future(f"chares.sleep({seconds:g})")
        self.timers.add(future, self.clock() + seconds)
        return future

    def gather(self, parts: list[Future]) -> Future:
        whole = Future(parts)
        gather_into(whole, parts, partial(self.replies.finish, whole))
        return whole

    def spawn(
        self,
        coroutine: Coroutine[Any, Any, Any],
        chare: ChareBase,
        method: str,
        title: str | None = None,
    ) -> Future:
        """Runs a coroutine as part of a chare's method. Its result is not copied."""
        future = Future(title or getattr(coroutine, "__qualname__", "a coroutine"))
        task = CoroutineTask(coroutine, chare, method, partial(self.replies.finish, future))
        future.work = task
        self.runner.add(task)
        self.queue.append((RESUME, task))
        return future

    def reply(self, token: int, packed: object) -> None:
        if token in self.replies.collectors:  # In the queue, a multicast's results would pile up.
            self.replies.collectors.pop(token)(packed)
        else:
            self.aggregator.send(token % self.ranks, (REPLY, token, packed))

    def _send_in_turn(
        self,
        target: CallTarget,
        args: Any,
        kwargs: dict[str, Any] | None,
        token: int | None,
        reducer: str | None,
        priority: float,
    ) -> None:
        """Sends any kind of call, once its arguments are ready and the earlier calls have left."""
        collection, index, method = target

        def leave(method: str, arguments: Arguments) -> None:
            record: Record = CALL, collection.id, index, method, arguments, token
            if index is None and collection.kind == SPARSE:
                self.multicast.send_to_sparse(target, arguments, token, reducer, priority)
            elif index is None:
                self.post(None, (BROADCAST, *record[1:], reducer), priority)
            elif (rank := self.placement.rank_of(collection, index)) < self.ranks:
                self.post(rank, record, priority)
                if rank != self.rank and method not in self.aggregator.methods_called:
                    self.aggregator.flush_for(method)
            else:
                raise self.gone_error(target)

        if index is None and collection.id in self.chare_table.being_destroyed:
            raise destroyed_error(collection.label(), method)
        arguments = args if kwargs is None else pack_arguments(target, args, kwargs, True)
        if type(arguments) is PendingArguments or self.deferred.earlier_than(target):
            self.deferred.add([target], arguments, token, leave)
            return
        if index is not None:
            self.traffic.count(self.runner.chare, [(collection, index)], arguments, token)
        leave(method, arguments)

    # These make up the loop.

    def work(self) -> bool:
        """Runs what is ready, for a short while. Returns True if the rank is then idle."""
        queue, prioritized = self.queue, self.priorities.heap
        runner, aggregator, clock = self.runner, self.aggregator, self.clock
        timers = self.timers.heap
        members = self.chare_table.members
        aggregator.collect()
        now = runner.now = self.polled_at = self.clock()
        until = now + BATCH_SECONDS
        if timers and timers[0][0] <= now:
            self.timers.fire(now)
        while not self.halted:
            if prioritized:
                self.priorities.promote()
            elif not queue:
                if not aggregator.linger():
                    break
                runner.now = clock()
                if prioritized or not queue:
                    continue
            record = queue.popleft()
            kind = record[0]
            # The commonest kinds are handled inline.
            if kind == CALL:
                _, collection_id, index, method, arguments, token = record
                try:
                    chare = members[collection_id][index]
                except KeyError:
                    chare = None
                if chare is None or (self.held is not None and collection_id >= 0):
                    self.undelivered.add(record)
                else:
                    result = runner.run(chare, method, arguments, False)
                    if token is None:
                        if result is not None:
                            self.results.discard(record, chare, result)
                    elif type(result) in ATOMS:
                        aggregator.send(token % self.ranks, (REPLY, token, result))
                    else:
                        self.results.answer(record, chare, result)
            elif kind == REPLY and type(record[2]) in ATOMS:
                self.replies.arrive(record)
            elif kind == RESUME and self.held is None:
                chare = None  # The coroutine may have waited for that chare to be freed.
                if record[1] in runner.tasks:  # Otherwise the task was cancelled.
                    runner.advance(record[1])
            else:
                chare = None  # The last chare may be destroyed or about to leave, so it is let go.
                self._handlers[kind](record)
                runner.now = self.clock()
            if runner.now >= until:
                break
        if aggregator.batches:
            aggregator.flush()
        is_due = timers and timers[0][0] <= runner.now
        return not (queue or prioritized or self.halted or is_due)

    def hold(self) -> None:
        if self.held is None:
            self.held = []

    def release(self) -> None:
        self.priorities.put_back(self.held or ())
        self.held = None

    def poll_if_due(self) -> bool:
        """Sends and receives between the elements of a long broadcast, to stay responsive."""
        if is_due := self.runner.now >= self.polled_at + BATCH_SECONDS:
            self.aggregator.flush()
            self.aggregator.collect()
            self.runner.now = self.polled_at = self.clock()
        return is_due

    def _on_broadcast(self, record: Record) -> None:
        _, collection_id, indices, method, arguments, token, reducer = record
        members = self.chare_table.members.get(collection_id)
        if members is None or (self.held is not None and collection_id >= 0):
            self.undelivered.add(record)
            return
        reduction = self.chare_table.collections[collection_id], method, reducer, token
        runner, poll_at = self.runner, self.polled_at + BATCH_SECONDS
        waiting = iter(indices or members)
        plain = {}  # Immutable results can wait here, to be combined all at once.
        for index in waiting:
            if (chare := members[index]) is None:
                if token is not None:
                    self.reductions.skip(reduction, index)
                continue
            result = runner.run(chare, method, arguments, True)
            if type(result) in IMMUTABLE:
                plain[index] = result
            elif token is None:
                self.results.discard(record, chare, result)
            else:
                self.results.contribute(record, chare, result, reduction)
            if runner.now >= poll_at and self.poll_if_due():
                poll_at = self.polled_at + BATCH_SECONDS
                if self.held is not None and collection_id >= 0 and (rest := tuple(waiting)):
                    self.queue.appendleft(narrowed(record, rest))
            if self.halted:
                return
        if token is not None and plain:
            self.reductions.contribute_plain(reduction, plain)

    def _on_partial_results(self, record: Record) -> None:
        _, (collection, method, reducer, token), nodes = record
        reduction = ChareCollection(*collection), method, reducer, token
        self.reductions.add_packed(reduction, [ReductionNode(*node) for node in nodes])

    def _on_resume(self, record: Record) -> None:
        """In a pause, only the services' coroutines go on."""
        if self.held is not None and record[1].chare._chares_collection.id >= 0:
            self.held.append(record)
        elif record[1] in self.runner.tasks:
            self.runner.advance(record[1])

    def _send_partial_results(
        self, destination: int, reduction: Reduction, nodes: list[ReductionNode]
    ) -> None:
        self.aggregator.send(destination, (PARTIAL_RESULTS, reduction, nodes))
