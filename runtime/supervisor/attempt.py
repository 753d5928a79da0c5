"""One launch of a job's ranks, and what their keepers' records say has become of it."""

import contextlib
import os
import shutil
import sys
import time
from typing import Any, NamedTuple

from chares.runtime.job import tether
from chares.runtime.job.console import TERMINAL
from chares.runtime.supervisor import keeper
from chares.runtime.supervisor.crashes import cause_of_death
from chares.runtime.supervisor.hosts import Hosts
from chares.runtime.supervisor.launcher import Launch
from chares.runtime.supervisor.output import outputs

Record = dict[str, Any]

NO_RANK = "the MPI launcher started no rank"

_LEAST_SECONDS_TO_START = 10
# How long the other ranks have to follow one that has left with an error.
_FOLLOW_SECONDS = 5


class Ended(NamedTuple):
    """The program ended by its own decision."""

    status: int
    error: str | None = None
    reported: bool = True  # by the ranks


class Lost(NamedTuple):
    reason: str


class Attempt:
    def __init__(
        self, arguments: list[str], counts: Hosts, orders: tether.Orders, timeout: float
    ) -> None:
        self._folder, self._timeout = orders.folder, timeout
        self._hosts = [host for host, count in counts.items() for _ in range(count)]
        self.period = max(0.02, len(self._hosts) / 500)
        self.records: list[Record] = [{} for _ in self._hosts]
        self._watch, self._pulse_at = keeper.Stopwatch(), 0.0
        self._heard_at = [max(_LEAST_SECONDS_TO_START - timeout, 0)] * len(self._hosts)
        self._since: dict[str, float] = {}

        self._folder.mkdir()
        for name in (keeper.PULSE, *map(str, range(len(self._hosts)))):
            keeper.write_record(str(self._folder / name), {})
        self._outputs = outputs(len(self._hosts), self._folder)
        self.output, errors = self._outputs[0], self._outputs[-1]
        keep = [keeper.__file__, str(self._folder), str(timeout), str(2.5 * self.period)]
        command = [sys.executable, "-I", "-S", *keep, sys.executable, *arguments]
        variables = {tether.VARIABLE: orders.encode()}
        if os.isatty(2):
            variables[TERMINAL] = str(os.get_terminal_size(2).columns or 80)
        try:
            self._launch = Launch(
                command,
                counts,
                variables,
                self.output.writer("out"),
                errors.writer("err"),
                lambda: (self.output.pattern("out"), errors.pattern("err")),
            )
        finally:
            for each in self._outputs:
                each.start()

    def wait(self) -> None:
        """Sleeps until it is time to read the records again, or until the launcher exits."""
        if self._launch.process.returncode is None:
            self._launch.wait(self.period)
        else:
            time.sleep(self.period)

    def is_printing(self) -> bool:
        return any(each.is_held_up() for each in self._outputs)

    def look(self) -> Ended | Lost | None:
        launcher_left = self._launch.process.poll() is not None  # before the records are read
        self._read_records(launcher_left)
        outcome = self._judge()
        if isinstance(outcome, Ended) and all(map(keeper.is_in_order, self.records)):
            # The launcher may still have output to pass on.
            is_done = launcher_left or self._lasted("flushed", not self.is_printing(), 0.5)
            return outcome if is_done else None
        if (self._launch.process.returncode or 0) > 0 and not any(self.records):
            return Lost(NO_RANK)
        if outcome is None and self._lasted("no launcher", launcher_left, 5 * self.period):
            return Lost("the MPI launcher ended before its ranks did")
        return outcome

    def end(self, *, patient: bool) -> None:
        """Dismisses the keepers, and kills whatever on this host does not follow them."""
        (self._folder / keeper.PULSE).unlink(missing_ok=True)
        self._launch.end(1.5 if patient else 0.15)
        self._read_records()
        keeper.unlink_all(path for record in self.records for path in record.get("memory", ()))
        shutil.rmtree(self._folder, ignore_errors=True)

    def _read_records(self, are_final: bool = False) -> None:
        now = self._watch.read()
        if now >= self._pulse_at and (self._folder / keeper.PULSE).exists():
            self._pulse_at = now + keeper.beat_seconds(self._timeout)
            with contextlib.suppress(OSError):
                keeper.write_record(str(self._folder / keeper.PULSE), {"beat": time.time()})
        started = all(self.records)
        for rank, earlier in enumerate(self.records):
            # An NFS client keeps a file's contents while its size and time are the same, as they
            # are after two writes in one tick of the server's clock. A last write must not be lost.
            is_silent = now - self._heard_at[rank] > 2 * keeper.beat_seconds(self._timeout)
            uncached = "exit" not in earlier and (are_final or is_silent)
            record = keeper.read_record(f"{self._folder}/{rank}", uncached) or earlier
            self.records[rank] = record
            if record.get("beat") != earlier.get("beat"):
                self._heard_at[rank] = now
        if all(self.records) and not started:
            self._launch.note_family()

    def _judge(self) -> Ended | Lost | None:
        records, now = self.records, self._watch.read()
        gone = {rank: record for rank, record in enumerate(records) if "exit" in record}
        for rank, record in gone.items():
            if "ended" not in record:
                cause = cause_of_death(record["exit"], record.get("stack", ""))
                return Lost(f"{self._name(rank)} {cause}")
        for rank, record in gone.items():
            # MPI raises an exception in the others if a host is lost while it starts.
            if record.get("joining") and record["exit"] == 1:
                return Lost(f"{self._name(rank)} could not join the others")
            if record["ended"] == "for all":
                return Ended(record["exit"], record.get("error"))
        # A rank killed after the program's last line has lost nothing.
        status = next((each["exit"] for each in gone.values() if each["exit"] > 0), 0)
        finished = all("ended" in record for record in records)
        cut_short = any(record["exit"] < 0 for record in gone.values())
        if len(gone) == len(records) or self._lasted(
            "left", bool(status) or (finished and cut_short), _FOLLOW_SECONDS
        ):
            return self._verdict(status)

        jobs = max(record.get("jobs", 0) for record in records)
        early = [
            rank
            for rank, each in enumerate(records)
            if "ended" in each and each.get("jobs", 0) < jobs
        ]
        if self._lasted("early", bool(early), _FOLLOW_SECONDS + 1):
            error = f"{self._name(early[0])} left the program; every rank must call chares.run"
            return Ended(1, error, reported=False)
        for rank, heard_at in enumerate(self._heard_at):
            if rank not in gone and now - heard_at > self._timeout + keeper.beat_seconds(
                self._timeout
            ):
                if finished:
                    return self._verdict(status)
                return Lost(f"{self._name(rank)} has been silent for {self._timeout:g} s")
        # An idle job still has its patrols, so some rank hears something unless the network is cut.
        if self._lasted("idle", all(record.get("idle") for record in records), self._timeout):
            return Lost(f"every rank has waited {self._timeout:g} s for a message")
        # A cut also keeps MPI from starting or ending, which take a while on any network.
        patience = max(self._timeout, _LEAST_SECONDS_TO_START)
        if self._lasted("joining", all(record.get("joining") for record in records), patience):
            return Lost(f"MPI has not connected the ranks in {patience:g} s")
        if self._lasted("ending", finished and jobs > 0, patience):
            return self._verdict(status)
        return None

    def _verdict(self, status: int) -> Ended:
        leader = self.records[0]
        if leader.get("exit", -1) < 0:  # killed on its way out, so its last word stands
            status = status or leader.get("status", 0)
        return Ended(status, leader.get("error") if status else None)

    def _lasted(self, name: str, holds: bool, seconds: float) -> bool:
        if not holds:
            self._since.pop(name, None)
            return False
        return self._watch.read() - self._since.setdefault(name, self._watch.read()) >= seconds

    def _name(self, rank: int) -> str:
        return f"rank {rank} on {self.records[rank].get('host', self._hosts[rank])}"
