"""Notices that a rank has died, frozen or been cut off, from the records of the ranks' watchdogs.

A launcher can exit with 0 after a rank has vanished, or blame the wrong rank, so its status is not
used. The detector does no I/O: `attempt.py` reads the records and the clock for it.
"""

from typing import Any, NamedTuple

from chares.runtime.supervisor import watchdog
from chares.runtime.supervisor.cause_of_death import cause_of_death

# A watchdog's record of its rank. It is empty until the watchdog has started. `watchdog.py` adds
# the keys "host", "beat", "memory", "stack" and "exit", and the rank itself reports the others.
RankRecord = dict[str, Any]

NO_RANK = "the MPI launcher started no rank"

_LEAST_SECONDS_TO_START = 10
# After one rank has exited with an error, the others have this long to exit too.
_FOLLOW_SECONDS = 5


class JobEnded(NamedTuple):
    """The job is over, because the program or the supervisor has decided so."""

    status: int
    error: str | None = None
    reported: bool = True  # The ranks have printed the error already.


class RankLost(NamedTuple):
    """A rank or the network has failed, so the job must start again."""

    reason: str


class FailureDetector:
    """Judges one launch of the ranks. Times are in seconds since that launch."""

    def __init__(self, hosts: list[str], timeout: float) -> None:
        self.records: list[RankRecord] = [{} for _ in hosts]
        self._hosts, self._timeout = hosts, timeout
        self._heartbeat_seconds = watchdog.heartbeat_seconds(timeout)
        self._heard_at = [max(_LEAST_SECONDS_TO_START - timeout, 0)] * len(hosts)
        self._true_since: dict[str, float] = {}

    def update(self, rank: int, record: RankRecord, now: float) -> None:
        if record.get("beat") != self.records[rank].get("beat"):
            self._heard_at[rank] = now
        self.records[rank] = record

    def has_missed_heartbeat(self, rank: int, now: float) -> bool:
        return now - self._heard_at[rank] > 2 * self._heartbeat_seconds

    def check(self, now: float) -> JobEnded | RankLost | None:
        """Returns what has become of the job, or None while it is running normally."""
        return self._check_exits(now) or self._check_silence(now)

    def has_lasted(self, condition: str, is_true: bool, seconds: float, now: float) -> bool:
        """Returns whether the named condition has been true at every call for so many seconds."""
        if not is_true:
            self._true_since.pop(condition, None)
            return False
        return now - self._true_since.setdefault(condition, now) >= seconds

    def _check_exits(self, now: float) -> JobEnded | RankLost | None:
        exited = {rank: record for rank, record in enumerate(self.records) if "exit" in record}
        for rank, record in exited.items():
            if "ended" not in record:  # The rank never said that it meant to exit.
                cause = cause_of_death(record["exit"], record.get("stack", ""))
                return RankLost(f"{self._name(rank)} {cause}")
        for rank, record in exited.items():
            # If a host is lost while MPI starts, MPI raises an exception in the other ranks.
            if record.get("joining") and record["exit"] == 1:
                return RankLost(f"{self._name(rank)} could not join the others")
            if record["ended"] == "for all":
                return JobEnded(record["exit"], record.get("error"))
        if len(exited) == len(self.records):
            return self._ending()

        has_error = any(record["exit"] > 0 for record in exited.values())
        # A rank that is killed after the program's last line has lost nothing.
        killed_late = self._have_all_ended() and any(each["exit"] < 0 for each in exited.values())
        if self.has_lasted("left", has_error or killed_late, _FOLLOW_SECONDS, now):
            return self._ending()

        jobs = self._jobs_begun()
        left_early = [
            rank
            for rank, record in enumerate(self.records)
            if "ended" in record and record.get("jobs", 0) < jobs
        ]
        if self.has_lasted("early", bool(left_early), _FOLLOW_SECONDS + 1, now):
            error = f"{self._name(left_early[0])} left the program; every rank must call chares.run"
            return JobEnded(1, error, reported=False)
        return None

    def _check_silence(self, now: float) -> JobEnded | RankLost | None:
        records, timeout = self.records, self._timeout
        for rank, heard_at in enumerate(self._heard_at):
            if "exit" not in records[rank] and now - heard_at > timeout + self._heartbeat_seconds:
                if self._have_all_ended():
                    return self._ending()
                return RankLost(f"{self._name(rank)} has been silent for {timeout:g} s")
        # Even an idle job checks for deadlock, so messages arrive unless the network is cut.
        if self.has_lasted("idle", all(each.get("idle") for each in records), timeout, now):
            return RankLost(f"every rank has waited {timeout:g} s for a message")
        # A cut also keeps MPI from starting or ending, and those take a while on any network.
        limit = max(timeout, _LEAST_SECONDS_TO_START)
        if self.has_lasted("joining", all(each.get("joining") for each in records), limit, now):
            return RankLost(f"MPI has not connected the ranks in {limit:g} s")
        if self.has_lasted("ending", self._have_all_ended() and self._jobs_begun() > 0, limit, now):
            return self._ending()
        return None

    def _ending(self) -> JobEnded:
        status = next((each["exit"] for each in self.records if each.get("exit", 0) > 0), 0)
        leader = self.records[0]
        if not status and leader.get("exit", -1) < 0:
            # Rank 0 was killed on its way out, so the status that it last reported stands.
            status = leader.get("status", 0)
        return JobEnded(status, leader.get("error") if status else None)

    def _have_all_ended(self) -> bool:
        return all("ended" in record for record in self.records)

    def _jobs_begun(self) -> int:
        """Returns the greatest number of times that any rank has called `chares.run`."""
        jobs: int = max(record.get("jobs", 0) for record in self.records)
        return jobs

    def _name(self, rank: int) -> str:
        return f"rank {rank} on {self.records[rank].get('host', self._hosts[rank])}"
