"""Passes a method's result or failure on to whoever called it."""

from collections.abc import Callable
from functools import partial
from types import CoroutineType
from typing import TYPE_CHECKING, Any

from chares.runtime.chare_base import ChareBase
from chares.runtime.codec import ATOMS
from chares.runtime.failures import Failure
from chares.runtime.futures import CoroutineTask
from chares.runtime.marshalling import pack_result
from chares.runtime.plain_values import plain_copies
from chares.runtime.records import Record, callers_token
from chares.runtime.reductions import Reduction
from chares.runtime.sync_points import repeatable

if TYPE_CHECKING:
    from chares.runtime.scheduler import Scheduler


class ResultSender:
    """Each method takes the call's record, its chare, and what the method returned."""

    def __init__(self, scheduler: "Scheduler") -> None:
        self._scheduler, self._runner = scheduler, scheduler.runner

    def answer(self, call: Record, chare: ChareBase, result: object) -> None:
        if type(result) is CoroutineType:
            self._start(call, chare, result, partial(self._reply, call[5], chare, call[3]))
        else:
            self._reply(call[5], chare, call[3], result)
        self._runner.now = self._scheduler.clock()

    def discard(self, call: Record, chare: ChareBase, result: object) -> None:
        if type(result) is CoroutineType:
            self._start(call, chare, result, self.end_job_on_failure)
        else:
            self.end_job_on_failure(result)
        self._runner.now = self._scheduler.clock()

    def contribute(
        self, call: Record, chare: ChareBase, result: object, reduction: Reduction
    ) -> None:
        if type(result) is CoroutineType:
            self._start(call, chare, result, partial(self._contribute, reduction, chare))
        else:
            self._contribute(reduction, chare, result)
        self._runner.now = self._scheduler.clock()

    def end_job_on_failure(self, result: object) -> None:
        if type(result) is Failure:
            self._scheduler.on_fatal(result)

    def _start(
        self, call: Record, chare: ChareBase, coroutine: Any, deliver: Callable[[Any], None]
    ) -> None:
        token = callers_token(call)
        task = CoroutineTask(coroutine, chare, call[3], deliver, token is not None, False, token)
        task.call = repeatable(call, chare)
        if (sync_points := self._scheduler.sync_points).interrupted or sync_points.saved:
            sync_points.take_over(task)
        self._runner.add(task)
        self._runner.advance(task)

    def _reply(self, token: int, chare: ChareBase, method: str, result: object) -> None:
        scheduler = self._scheduler
        if type(result) not in ATOMS:
            plain = plain_copies((result,), token % scheduler.ranks != scheduler.rank)
            result = self._packed(chare, method, result) if plain is None else plain[0]
        scheduler.reply(token, result)

    def _contribute(self, reduction: Reduction, chare: ChareBase, result: object) -> None:
        packed = self._packed(chare, reduction[1], result)
        self._scheduler.reductions.contribute(reduction, chare._chares_index, packed)

    def _packed(self, chare: ChareBase, method: str, result: object) -> object:
        if type(result) is Failure:
            return result
        try:
            return pack_result((chare._chares_collection, chare._chares_index, method), result)
        except TypeError as error:
            return self._runner.failure(error, chare, method)
