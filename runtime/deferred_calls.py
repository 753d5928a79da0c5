"""Holds back a call whose arguments include results that have not arrived yet.

The sender's later calls to the same chare wait behind it, so that calls keep their order. Each wait
is a coroutine of the sender, which therefore cannot move, be saved or be destroyed in the meantime.
"""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from chares.runtime.codec import UnsendableError, encode
from chares.runtime.failures import Failure, capture_failure
from chares.runtime.futures import CallTarget, CoroutineTask, Future, describe
from chares.runtime.keys import Index
from chares.runtime.marshalling import Arguments, PendingArguments
from chares.runtime.placement import TASKS_ID, Address
from chares.runtime.records import REPLY, RESUME

if TYPE_CHECKING:
    from chares.runtime.scheduler import Scheduler

# This method takes the place of a call that has failed before it left, and that belongs to a step.
# The other chares of the step would otherwise wait for this one, and then join its next allreduce.
FAIL_IN_STEP = "_chares_fail_in_step"

# The tasks on a rank all run in one chare, but each is a sender of its own. This tells them apart.
running_task: ContextVar[object] = ContextVar("chares task", default=None)


class DeferredCalls:
    """The calls of one rank's chares that have been made, and cannot leave yet."""

    def __init__(self, scheduler: "Scheduler") -> None:
        self._scheduler = scheduler
        # By sender and collection, and then by index, this says when the latest call has left.
        self.latest: dict[tuple[object, int], dict[Index | None, Future]] = {}
        # By token, this has the futures that a cancellation fails, to end the call's wait.
        self._waits: dict[int | None, list[Future]] = {}
        # These are the calls that this rank has made to destroy elements of sparse arrays.
        self.destructions: WeakValueDictionary[Address, Future] = WeakValueDictionary()

    def follow_destruction(self, address: Address) -> None:
        """Has an insertion that is about to be sent wait until its key's last element is gone.

        The calls that follow it then wait too, so none can reach the old element by its priority.
        """
        destruction, sender = self.destructions.get(address), self._scheduler.runner.chare
        if destruction is None or destruction.done or sender is None:
            return
        if address != (sender._chares_collection.id, sender._chares_index):
            self.latest.setdefault((self._sender(), address[0]), {})[address[1]] = destruction

    def earlier_than(self, target: CallTarget) -> list[Future]:
        """Returns the deferred calls that the running chare's next call must follow."""
        (collection, index, method), task = target, self._scheduler.runner.task
        is_from_service = task is not None and task.chare._chares_collection.id < 0
        if is_from_service or method.startswith(("_chares_allreduce", "_chares_cancel")):
            return []  # A deferred call may be waiting for the effect of one of these.
        latest = self.latest.get((self._sender(), collection.id), {})
        indices = latest if index is None else (index, None)
        return [latest[each] for each in indices if each in latest]

    def add(
        self,
        targets: Sequence[CallTarget],
        arguments: Arguments,
        token: int | None,
        send: Callable[[str, Arguments], None],
    ) -> None:
        """Calls `send` with the method and the arguments, once the call can leave.

        A call to a section has a target for each member, and any other call has one.
        """
        scheduler, sender = self._scheduler, self._sender()
        for collection, index, method in targets:
            if (
                index is not None
                and scheduler.placement.rank_of(collection, index) >= scheduler.ranks
            ):
                raise scheduler.gone_error((collection, index, method))
        earlier = [each for target in targets for each in self.earlier_than(target)]
        left = Future(f"a call to {describe(targets[0])}")
        places = [((sender, collection.id), index) for collection, index, _ in targets]
        for key, index in places:
            self.latest.setdefault(key, {})[index] = left

        def leave(ready: object) -> None:
            left.finish()
            for key, index in places:
                if self.latest.get(key, {}).get(index) is left:
                    del self.latest[key][index]
                    if not self.latest[key]:
                        del self.latest[key]
            call = arguments.wrap(()) if type(arguments) is PendingArguments else arguments
            if type(ready) is not Failure:
                send(method, ready)
            elif type(call) is dict and len(targets) == 1 and targets[0][1] is not None:
                send(FAIL_IN_STEP, call | {"arguments": (ready,)})
            elif token is None:
                scheduler.on_fatal(ready)
            else:
                scheduler.replies.arrive((REPLY, token, ready))

        self.when_ready(arguments, token, leave, earlier)

    def when_ready(
        self,
        arguments: Arguments,
        token: int | None,
        then: Callable[[Any], None],
        earlier: Sequence[Future] = (),
    ) -> None:
        """Gives `then` the arguments with the results in their places, or else a `Failure`."""
        scheduler = self._scheduler
        pending = arguments if isinstance(arguments, PendingArguments) else None
        results = list(map(_encoded_on_arrival, pending.futures)) if pending else []
        (still_wanted := Future("")).finish()
        if token is not None:
            self._waits[token] = [*results, still_wanted]

        async def wait() -> object:
            for each in [*earlier, *results, still_wanted]:
                await each
            return pending.filled([each.value for each in results]) if pending else arguments

        def on_end(ready: object) -> None:
            self._waits.pop(token, None)
            then(ready)

        assert scheduler.runner.latest is not None
        task = CoroutineTask(wait(), *scheduler.runner.latest, on_end, has_caller=True)
        scheduler.runner.add(task)
        scheduler.queue.append((RESUME, task))

    def cancel(self, token: int, failure: Failure | None) -> bool:
        """Ends the wait of a call or a task, and returns whether it was still waiting."""
        for each in self._waits.get(token, ()):
            each.finish(failure=failure)
        return token in self._waits

    def _sender(self) -> object:
        chare = self._scheduler.runner.chare
        is_task = chare is not None and chare._chares_collection.id == TASKS_ID
        return running_task.get() if is_task else id(chare)


def _encoded_on_arrival(future: Future) -> Future:
    """Copies a result before anyone who awaits it can change it, and takes on any failure."""
    encoded = Future(future.awaited())

    def on_done(_: Future) -> None:
        if encoded.done:
            return
        try:
            encoded.finish(encode(future.value), future.failure)
        except UnsendableError as error:
            problem = error.named("the result", f"of {encoded.source}")
            encoded.finish(failure=capture_failure(problem, "a call's argument"))

    future.watch(on_done)
    return encoded
