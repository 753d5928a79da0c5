"""One rank's queue, and the loop that hands each record in it to the chare that it is for."""

from collections import deque
from collections.abc import Callable, Coroutine
from functools import partial
from types import CoroutineType
from typing import TYPE_CHECKING, Any

from chares.runtime.aggregator import BATCH_SECONDS, MessageAggregator
from chares.runtime.cancellation import Cancellation
from chares.runtime.chare_base import ALLREDUCE_MESSAGE, CANCEL, ChareBase, allocate_chare, class_of
from chares.runtime.chare_table import ChareTable
from chares.runtime.codec import ATOMS
from chares.runtime.collective_steps import StepNumbering
from chares.runtime.deferred_calls import DeferredCalls
from chares.runtime.errors import destroyed_error
from chares.runtime.failures import Failure, capture_failure
from chares.runtime.futures import CallTarget, CoroutineTask, Future, gather_into
from chares.runtime.marshalling import Arguments, PendingArguments, pack_arguments, pack_result
from chares.runtime.method_runner import MethodRunner
from chares.runtime.placement import GROUP, SINGLE, ChareCollection, Placement
from chares.runtime.protocols.reduction import ReductionNode
from chares.runtime.records import (
    BROADCAST,
    CALL,
    CALLBACK,
    CREATE,
    PARTIAL_RESULTS,
    REPLY,
    RESUME,
    TEST_CONDITIONS,
    Record,
    narrowed,
)
from chares.runtime.reductions import IMMUTABLE, WAIT, Reduction, Reductions
from chares.runtime.replies import PendingReplies
from chares.runtime.threads import ThreadWaits
from chares.runtime.timers import Timers
from chares.runtime.transport import Transport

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
        self.placement = Placement(self.ranks)
        self.chare_table = ChareTable(self.placement, self.queue)
        self.aggregator = MessageAggregator(transport, self.queue, on_signal, on_fatal, trace)
        self.runner = MethodRunner(self.aggregator, self.queue, trace)
        self.replies = PendingReplies(self.rank, self.ranks, on_fatal)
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
        # Collection ids step by the rank count, so each names the rank that made it.
        self.next_id = self.ranks + self.rank
        # This rank has created chares of these classes, wherever they live.
        self.classes_created: set[str] = set()
        self.on_fatal = on_fatal
        self._poll_at = 0.0
        self._handlers: dict[int, Callable[[Record], None]] = {
            BROADCAST: self._on_broadcast,
            CREATE: self._on_create,
            REPLY: self.replies.arrive,
            PARTIAL_RESULTS: self._on_partial_results,
            RESUME: self._on_resume,
            TEST_CONDITIONS: self.runner.conditions.test,
            CALLBACK: lambda record: record[1](),
        }

    # A running method can ask for these.

    def new_id(self) -> int:
        self.next_id += self.ranks
        return self.next_id - self.ranks

    def create(
        self, collection: ChareCollection, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        record = CREATE, collection, pack_arguments((collection, None, "__init__"), args, kwargs)
        self.classes_created.add(collection.class_name)
        if collection.kind == SINGLE:
            self.aggregator.send(self.placement.rank_of(collection, 0), record)
        else:
            self.aggregator.broadcast(record)

    def send(
        self,
        target: CallTarget,
        args: tuple[Any, ...],
        kwargs: dict[str, Any] | None,
        token: int | None = None,
        reducer: str | None = None,
    ) -> None:
        """Sends a call. If `kwargs` is None, the `args` are the runtime's and are not encoded."""
        arguments: Arguments = args
        if len(args) == 1 and not kwargs and type(args[0]) in ATOMS:
            arguments = args[0]
        elif kwargs or (args and kwargs is not None):
            arguments = pack_arguments(target, args, kwargs, True)
            if type(arguments) is PendingArguments:
                return self.deferred.add(target, arguments, token, reducer)
        if self._deferred_calls and self.deferred.earlier_than(target):
            return self.deferred.add(target, arguments, token, reducer)
        collection, index, method = target
        number = collection.id
        if index is None:
            if number in self.chare_table.being_destroyed:
                raise destroyed_error(collection.label(), method)
            self.aggregator.broadcast((BROADCAST, number, None, method, arguments, token, reducer))
            return
        rank = self.placement.rank_of(collection, index)
        if rank == self.rank:
            self.queue.append((CALL, number, index, method, arguments, token))
        elif rank < self.ranks:
            aggregator = self.aggregator
            aggregator.send(rank, (CALL, number, index, method, arguments, token))
            if method not in aggregator.methods_called:
                aggregator.flush_for(method)
        else:
            raise self.gone_error(target)

    def gone_error(self, target: CallTarget) -> IndexError:
        label = target[0].label(target[1])
        return IndexError(f"{label} is gone: the job now has {self.ranks} ranks")

    def call(
        self,
        target: CallTarget,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
        reducer: str = WAIT,
    ) -> Future:
        token = next(self.replies.tokens)
        self.send(target, args, kwargs, token, reducer)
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
        self.aggregator.send(token % self.ranks, (REPLY, token, packed))

    # These make up the loop.

    def work(self) -> bool:
        """Runs what is ready, for a short while. Returns True if the rank is then idle."""
        queue = self.queue
        runner = self.runner
        timers = self.timers.heap
        members = self.chare_table.members
        self.aggregator.collect()
        now = runner.now = self.clock()
        until = self._poll_at = now + BATCH_SECONDS
        if timers and timers[0][0] <= now:
            self.timers.fire(now)
        while queue and not self.halted:
            record = queue.popleft()
            if record[0] == CALL:  # Most records are calls, so those are handled inline.
                _, collection_id, index, method, arguments, token = record
                try:
                    chare = members[collection_id][index]
                except KeyError:
                    chare = None
                if chare is None or (self.held is not None and collection_id >= 0):
                    self._defer_or_refuse(record)
                    continue
                result = runner.run(chare, method, arguments, False)
                if token is not None:
                    self._answer(token, chare, method, result)
                elif result is not None:
                    self._deliver(chare, method, result, self._discard_result)
            else:
                chare = None  # The last chare may be destroyed or about to leave, so it is let go.
                self._handlers[record[0]](record)
                runner.now = self.clock()
            if runner.now >= until:
                break
        if self.aggregator.batches:
            self.aggregator.flush()
        return not (queue or self.halted or (timers and timers[0][0] <= runner.now))

    def hold(self) -> None:
        if self.held is None:
            self.held = []

    def release(self) -> None:
        self.queue.extendleft(reversed(self.held or ()))
        self.held = None

    def construct(self, collection: ChareCollection, arguments: Arguments) -> None:
        members = self.chare_table.register(collection)
        if collection.kind == GROUP:
            self.chare_table.group_arguments[collection.id] = arguments
        cls = class_of(collection)
        runner = self.runner
        for index in self.placement.indices_on(collection, self.rank):
            chare = members[index] = allocate_chare(cls, collection, index)
            result = runner.run(chare, "__init__", arguments, collection.kind != SINGLE)
            chare._chares_load = 0.0  # The constructor's time is no guide to its later load.
            if result is not None:
                self._discard_result(result)
            if collection.kind == GROUP:
                self.chare_table.group_attributes[collection.id] = {
                    x: id(y) for x, y in vars(chare).items()
                }
            if runner.now >= self._poll_at:
                self._poll()
            if self.halted:
                return

    def _poll(self) -> None:
        """Sends and receives between the elements of a long broadcast, to stay responsive."""
        self.aggregator.flush()
        self.aggregator.collect()
        self.runner.now = self.clock()
        self._poll_at = self.runner.now + BATCH_SECONDS

    def _on_create(self, record: Record) -> None:
        collection = ChareCollection(*record[1])
        # An array is made even in a pause, which needs it to exist on all ranks or on none.
        if self.held is not None and collection.kind == SINGLE:
            self.chare_table.expect(collection.id)
            self.held.append(record)
        else:
            self.construct(collection, record[2])

    def _on_broadcast(self, record: Record) -> None:
        _, collection_id, indices, method, arguments, token, reducer = record
        members = self.chare_table.members.get(collection_id)
        if members is None or (self.held is not None and collection_id >= 0):
            self._defer_or_refuse(record)
            return
        reduction = self.chare_table.collections[collection_id], method, reducer, token
        runner = self.runner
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
                self._deliver(chare, method, result, self._discard_result)
            else:
                contribute = partial(self._contribute, reduction, chare)
                self._deliver(chare, method, result, contribute, token)
            if runner.now >= self._poll_at:
                self._poll()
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
        if self.held is not None and record[1].chare._chares_collection.id >= 0:
            self.held.append(record)
        elif record[1] in self.runner.tasks:  # Otherwise the task was cancelled.
            self.runner.advance(record[1])

    def _defer_or_refuse(self, record: Record) -> None:
        """Handles a call that came too early, or in a pause, or after its chare was destroyed."""
        _, collection_id, index, method, _, token, *_ = record
        if self.chare_table.is_creation_pending(collection_id):
            self.chare_table.early[collection_id].append(record)
        elif self.held is not None:
            self.held.append(record)
        elif method in (ALLREDUCE_MESSAGE, CANCEL):
            pass
        elif record[0] == CALL or not self.chare_table.had_none_of(collection_id):
            label = self.chare_table.label(collection_id, index if record[0] == CALL else None)
            failure = capture_failure(
                destroyed_error(label, method), f"a call to {label} on rank {self.rank}"
            )
            if token is None:
                self.on_fatal(failure)
            else:
                self.reply(token, failure)

    # These pass on a method's result or failure.

    def _deliver(
        self,
        chare: ChareBase,
        method: str,
        result: object,
        deliver: Callable[[Any], None],
        token: int | None = None,
    ) -> None:
        if type(result) is CoroutineType:
            task = CoroutineTask(result, chare, method, deliver, token is not None, False, token)
            self.runner.add(task)
            self.runner.advance(task)
        else:
            deliver(result)
        self.runner.now = self.clock()

    def _discard_result(self, result: object) -> None:
        if type(result) is Failure:
            self.on_fatal(result)

    def _answer(self, token: int, chare: ChareBase, method: str, result: object) -> None:
        if type(result) in ATOMS:
            self.aggregator.send(token % self.ranks, (REPLY, token, result))
        else:
            answer = partial(self._answer_packed, token, chare, method)
            self._deliver(chare, method, result, answer, token)

    def _answer_packed(self, token: int, chare: ChareBase, method: str, result: object) -> None:
        self.reply(token, self._packed(chare, method, result))

    def _contribute(self, reduction: Reduction, chare: ChareBase, result: object) -> None:
        packed = self._packed(chare, reduction[1], result)
        self.reductions.contribute(reduction, chare._chares_index, packed)

    def _packed(self, chare: ChareBase, method: str, result: object) -> object:
        if type(result) is Failure:
            return result
        try:
            return pack_result((chare._chares_collection, chare._chares_index, method), result)
        except TypeError as error:
            return self.runner.failure(error, chare, method)

    def _send_partial_results(
        self, destination: int, reduction: Reduction, nodes: list[ReductionNode]
    ) -> None:
        self.aggregator.send(destination, (PARTIAL_RESULTS, reduction, nodes))
