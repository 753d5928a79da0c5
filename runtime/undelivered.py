"""Keeps or refuses a call that came too early, or in a pause, or after its chare was destroyed.

Any chare may insert a sparse array's element, so a call can outrun the insertion. A call to a key
that has no element therefore waits, and is refused only once the whole job has gone quiet.
"""

from typing import TYPE_CHECKING

from chares.runtime.chare_base import ALLREDUCE_MESSAGE, CANCEL, INSERT
from chares.runtime.errors import destroyed_error
from chares.runtime.failures import capture_failure
from chares.runtime.multicast import SKIPPED
from chares.runtime.placement import SPARSE, ChareCollection
from chares.runtime.records import BROADCAST, CALL, Record

if TYPE_CHECKING:
    from chares.runtime.scheduler import Scheduler


class UndeliveredCalls:
    """Decides what becomes of each call that cannot run when its turn comes."""

    def __init__(self, scheduler: "Scheduler") -> None:
        self._scheduler, self._table = scheduler, scheduler.chare_table

    def add(self, record: Record) -> None:
        kind, number, index, method, arguments, token, *_ = record
        table, held = self._table, self._scheduler.held
        collection = table.collections.get(number)
        if collection is None and table.is_creation_pending(number):
            table.early[number].append(record)
        elif held is not None:
            held.append(record)
        elif method in (ALLREDUCE_MESSAGE, CANCEL):
            pass
        elif type(arguments) is dict and arguments.get("may_skip") and "again" not in arguments:
            if token is not None:
                self._scheduler.reply(token, SKIPPED)
        elif collection is not None and collection.kind == SPARSE:
            self._on_absent_key(collection, record)
        elif kind != BROADCAST or not table.had_none_of(number):
            label = table.label(number, index if kind == CALL else None)
            self._refuse(token, label, destroyed_error(label, method))

    def count_before_insertion(self) -> int:
        return sum(map(len, self._table.before_insertion.values()))

    def refuse_before_insertion(self) -> None:
        waiting = self._table.before_insertion
        while waiting:
            (number, key), calls = waiting.popitem()
            label = self._table.label(number, key)
            for _, _, _, method, _, token in calls:
                call = "a call" if method.startswith("_") else f"the call to {method}"
                error = ReferenceError(
                    f"{label} was never inserted, or was destroyed, and {call} waited for it until "
                    "the job was quiet; add it with chares.insert"
                )
                self._refuse(token, label, error)

    def _on_absent_key(self, collection: ChareCollection, call: Record) -> None:
        _, number, key, method, arguments, _ = call
        if method == INSERT:
            self._scheduler.creation.insert(collection, key, arguments)
        else:
            self._table.before_insertion[number, key].append(call)

    def _refuse(self, token: int | None, label: str, error: ReferenceError) -> None:
        failure = capture_failure(error, f"a call to {label} on rank {self._scheduler.rank}")
        if token is None:
            self._scheduler.on_fatal(failure)
        else:
            self._scheduler.reply(token, failure)
