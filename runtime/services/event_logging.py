"""Collects every rank's events in the run's event log on rank 0, and starts the ranks' traces."""

from pathlib import Path

from chares.runtime.run_directory.directory import RunDirectory
from chares.runtime.run_directory.event_log import EventLog, LogEntry
from chares.runtime.run_directory.ownership import make_private, refuse_foreign
from chares.runtime.scheduler import Scheduler
from chares.runtime.services import Service
from chares.runtime.trace.events import EXPORT, FOLDER, remove_trace, starts_in


class EventLogService(Service):
    """Sends each event to rank 0, which alone writes the log."""

    ID = -8

    def __init__(self, scheduler: Scheduler) -> None:
        super().__init__(scheduler)
        self._destination: tuple[RunDirectory, EventLog] | None = None

    def open(self, directory: RunDirectory) -> None:
        """Starts the log on rank 0. It is called only in a job that may write in its directory."""
        self._destination = directory, EventLog(directory.path)

    def note(self, event: str, /, **fields: object) -> None:
        transport = self.scheduler.aggregator.transport
        entry = {
            "time": round(transport.origin + transport.peek_clock(), 6),
            "event": event,
            **fields,
        }
        if self.scheduler.rank:
            self.ask(0, "write", entry)
        else:
            self.write(entry)

    def write(self, entry: LogEntry) -> None:
        if self._destination is None:
            return
        directory, log = self._destination
        if entry["event"] == "metrics":
            directory.claim()
        if directory.is_claimed:
            log.write(entry)
        else:
            log.hold(entry)

    async def start_traces(self, *, continues: bool) -> None:
        """Makes the trace's folder, and tells every rank of it.

        The ranks are called even with no trace, so that tracing does not change the course of a
        seeded simulation.
        """
        folder = None
        if self.scheduler.trace and self._destination:
            directory, _ = self._destination
            directory.claim()
            with directory.explained():
                refuse_foreign(directory.path / EXPORT)
                if not continues:
                    remove_trace(directory.path)
                number = max(starts_in(directory.path), default=0) + 1
                make_private(directory.path / FOLDER)
                folder = directory.path / FOLDER / str(number)
                make_private(folder)
        await self.call_all("start_trace", folder and str(folder))

    def start_trace(self, folder: str | None) -> None:
        if self.scheduler.trace and folder:
            self.scheduler.trace.begin(Path(folder))
