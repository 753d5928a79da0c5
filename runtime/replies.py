"""The futures that wait on this rank, and the failures that nobody has awaited yet."""

import itertools
import weakref
from collections.abc import Callable
from functools import partial

from chares.runtime.codec import ATOMS
from chares.runtime.failures import Failure, capture_failure, rebuild_exception
from chares.runtime.futures import Future
from chares.runtime.marshalling import unpack_result
from chares.runtime.records import Record
from chares.runtime.traffic import TrafficMeter


class PendingReplies:
    """Matches each reply that arrives with its call's future, by the call's token."""

    def __init__(
        self, rank: int, ranks: int, traffic: TrafficMeter, on_fatal: Callable[[Failure], None]
    ) -> None:
        # Tokens step by the rank count, so each names the rank that waits for it.
        self.tokens = itertools.count(rank, ranks)
        self.expected: dict[int, Future] = {}
        self.unawaited: dict[int, Failure] = {}
        # These functions take the packed results of a multicast's members, in place of futures.
        self.collectors: dict[int, Callable[[object], None]] = {}
        self._traffic, self._sampled = traffic, traffic.unanswered
        self._on_fatal = on_fatal

    def collect(self, take: Callable[[object], None]) -> int:
        token = next(self.tokens)
        self.collectors[token] = take
        return token

    def arrive(self, reply: Record) -> None:
        _, token, packed = reply
        future = self.expected.pop(token, None)
        if self._sampled:
            self._traffic.note_reply(token, packed)
        if future is None:  # It may be cancelled, or several ranks may each report a failure.
            if take := self.collectors.pop(token, None):
                take(packed)
            return
        if type(packed) in ATOMS and not future.done:
            future.finish(packed)
            return
        try:
            result = unpack_result(packed)
        except Exception as error:
            result = capture_failure(error, f"the reply from {future.awaited()}")
        self.finish(future, result)

    def finish(self, future: Future, result: object) -> None:
        if future.done:  # It has been cancelled.
            return
        if type(result) is not Failure:
            future.finish(result)
            return
        if not (future.watchers or _is_cancellation(result)):
            # The failure may yet be awaited. If the future is dropped first, or the job ends, it is
            # fatal.
            key = next(self.tokens)
            self.unawaited[key] = result
            future.on_awaited = partial(self.unawaited.pop, key, None)
            weakref.finalize(future, self._dropped, key).atexit = False
        future.finish(failure=result)

    def _dropped(self, key: int) -> None:
        if key in self.unawaited:
            self._on_fatal(self.unawaited.pop(key))


def _is_cancellation(failure: Failure) -> bool:
    """What depends on a cancelled future is cancelled with it, and nobody need await that."""
    return type(rebuild_exception(failure)).__name__ == "CancelledError"
