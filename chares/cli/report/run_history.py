"""Reads a run's event log into its series of figures and the events of its last run."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from chares.runtime.run_directory import event_log
from chares.runtime.run_directory.event_log import LogEntry


@dataclass
class Series:
    """The rows that a program has recorded under one name with `chares.record`."""

    axis: str  # This is the name of each row's first figure.
    is_table: bool
    run: int
    time: float = 0.0
    rows: dict[Any, dict[str, Any]] = field(default_factory=dict)  # The key is that figure's value.
    has_restarted: bool = False  # The job has restarted since the last row was added.

    def add(self, place: Any, figures: dict[str, Any]) -> None:
        """Adds a row. Rows that are repeated after a restart replace those of the lost work."""
        is_repeat = self.has_restarted and not self.is_table
        while is_repeat and self.rows and next(reversed(self.rows)) > place:
            self.rows.popitem()
        self.has_restarted = False
        self.rows.setdefault(place, {}).update(figures)

    def non_finite_from(self) -> dict[str, Any]:
        """Returns where each figure stopped being finite, for those that never recovered."""
        found: dict[str, Any] = {}
        if self.is_table:
            return found
        for place, row in self.rows.items():
            for name, value in row.items():
                if value is None:
                    found.setdefault(name, place)
                else:
                    found.pop(name, None)
        return found

    def names(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows.values() for name in row))


@dataclass
class RunHistory:
    """The contents of an event log.

    A run is a start from the beginning, with the recoveries and resumptions that follow it.
    """

    series: dict[str, Series] = field(default_factory=dict)
    events: list[LogEntry] = field(default_factory=list)
    run: int = 0

    @property
    def is_seeded(self) -> bool:
        """Returns whether the run was a seeded simulation, whose times mean nothing."""
        return any("seed" in (each["simulation"] or "") for each in self.all("start"))

    def all(self, event: str) -> list[LogEntry]:
        return [entry for entry in self.events if entry["event"] == event]

    def stages(self) -> dict[str, float]:
        seconds: dict[str, float] = {}
        for entry in self.all("stage"):
            seconds[entry["title"]] = seconds.get(entry["title"], 0) + entry["seconds"]
        return seconds

    def recoveries(self) -> list["Recovery"]:
        found = list[Recovery]()
        last = None
        saved_at = 0.0
        for entry in self.events:
            if entry["event"] == "loss":
                found.append(Recovery(entry["time"], entry["reason"], saved_at))
            elif entry["event"] == "start" and last and last["event"] == "loss":
                found[-1].start = entry
            elif entry["event"] == "start" and last and last.get("state") != "finished":
                reason = "the job was killed"
                if last["event"] == "end":
                    reason = last["error"] or "the job was stopped"
                found.append(Recovery(last["time"], reason, saved_at, entry, is_loss=False))
            if entry["event"] in ("start", "checkpoint"):
                saved_at = entry["time"]
            last = entry
        return found

    def add_figures(self, entry: LogEntry) -> None:
        figures = {x: y for x, y in entry.items() if x not in ("time", "event", "series")}
        axis = next(iter(figures))
        if (place := figures.pop(axis)) is None:
            return
        kind = (axis, isinstance(place, str), self.run)
        name = entry["series"]
        known = self.series.get(name)
        if known is None or (known.axis, known.is_table, known.run) != kind:
            self.series[name] = Series(*kind)
        self.series[name].add(place, figures)
        self.series[name].time = entry["time"]


@dataclass
class Recovery:
    """An interruption of the job, and the start that followed it."""

    time: float
    reason: str
    saved_at: float  # The work since this time was lost.
    start: LogEntry | None = None  # It is None if the job did not start again.
    is_loss: bool = True  # A supervisor reported a lost rank, as against a stop or a kill.


def read_history(directory: Path) -> RunHistory:
    history = RunHistory()
    for entry in event_log.read(directory):
        if entry["event"] == "start" and not entry["continues"]:
            history.events = []
            history.run = history.run + 1
        if entry["event"] == "start":
            for series in history.series.values():
                series.has_restarted = True
        if entry["event"] == "metrics":
            history.add_figures(entry)
        else:
            history.events.append(entry)
    return history
