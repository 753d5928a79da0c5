"""Runs the waves that find quiescence, and on rank 0 decides what a quiet job means."""

import math

from chares.runtime.job.conductor import Conductor
from chares.runtime.protocols.quiescence import Counts, Wave, quiet
from chares.runtime.services.pauser import Pauser
from chares.runtime.services.steward import Steward

WAVE, ECHO = "wave", "echo"

# With nobody asking, waves only look for a deadlock, and need not hurry.
_PATROL_SECONDS = 0.25


class Watchman:
    def __init__(self, steward: Steward, pauser: Pauser, conductor: Conductor | None) -> None:
        self._steward, self._pauses, self._conductor = steward, pauser.turns, conductor
        self._scheduler, self._post = steward.scheduler, steward.scheduler.post
        self._wave: Wave | None = None
        self._earlier: Counts | None = None
        self._second = False
        self._patrol_at = self._scheduler.clock() + _PATROL_SECONDS

    def start_wave(self) -> None:
        children = self._post.tree.children()
        self._wave = Wave(len(children))
        for child in children:
            self._post.signal(child, (WAVE,))

    def hear(self, echo: Counts) -> None:
        assert self._wave is not None
        self._wave.hear(echo)

    def enforce_deadlines(self) -> None:
        now = self._scheduler.clock()
        for entry in [entry for entry in self._steward.awaiting_quiet if entry[1] <= now]:
            self._steward.awaiting_quiet.remove(entry)
            entry[0].finish(None)

    def idle(self) -> float:
        """Acts on this rank's having nothing to do. Returns when it next needs a turn."""
        if self._wave is None:
            if self._conductor is None:
                return math.inf
            if self._pauses and self._pauses[0].done:
                return math.inf
            asked = self._pauses or self._steward.awaiting_quiet or self._conductor.awaiting_end
            if self._scheduler.clock() < self._patrol_at and not asked:
                return self._patrol_at
            self.start_wave()
        assert self._wave is not None
        sleeping = len(self._scheduler.timers) - len(self._steward.deadlines)
        suspended = len(self._steward.users_tasks())
        total = self._wave.echo(Counts(self._post.sent, self._post.received, sleeping, suspended))
        if total is None:
            return min((due for _, due in self._steward.awaiting_quiet), default=math.inf)
        self._wave = None
        if self._conductor is None:
            self._post.signal(self._post.tree.parent(), (ECHO, total))
            return math.inf
        counts = quiet(self._earlier, total)
        # A patrol is two waves, one straight after the other.
        self._earlier, self._second = total, not self._second
        if not self._second:
            self._patrol_at = self._scheduler.clock() + _PATROL_SECONDS
        return self._judge(self._conductor, counts) if counts else 0

    def _judge(self, conductor: Conductor, counts: Counts) -> float:
        self._earlier, self._second = None, False
        self._patrol_at = self._scheduler.clock() + _PATROL_SECONDS
        waiters = self._steward.awaiting_quiet
        if self._pauses:
            if not self._pauses[0].done:
                self._pauses[0].finish()
        elif waiters:
            # Whoever wakes may start new work, so a checkpoint waits for a quiet of its own.
            woken = [entry for entry in waiters if entry[0] is not conductor.awaiting_save]
            for entry in woken or waiters[:]:
                waiters.remove(entry)
                entry[0].finish(counts)
        elif counts.sleeping:
            return self._scheduler.clock() + 0.01
        elif conductor.awaiting_end is not None:
            ending, conductor.awaiting_end = conductor.awaiting_end, None
            ending.finish(counts)
        else:
            self._steward.spawn(conductor.report_deadlock(), "the search for a deadlock")
        return 0
