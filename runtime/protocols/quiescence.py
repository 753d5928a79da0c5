"""The quiescence detector: finds the moment when no rank has work and no message is in flight.

Rank 0 sends a wave down the tree of ranks. A rank echoes once it is idle and its children have
echoed, and adds its own counts. One wave can miss a message that was sent behind it and another
that was received ahead of it. So the job is quiet only when two waves in a row find the same
counts, with as many messages received as sent.

Every decision about quiescence is made here: when to send a wave, whether the job is quiet, and
what a quiet job means. The detector does no I/O and reads no clock. Each `on_…` method takes an
event and returns instructions, which `services/quiescence.py` carries out.
"""

import enum
import math
from collections import deque
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

from chares.runtime.protocols.tree import SpanningTree

# The detector never looks inside a waiter. It only hands it back in an instruction.
Waiter = TypeVar("Waiter")

# While nobody is waiting, waves only look for a deadlock, and so can be this far apart.
DEADLOCK_CHECK_SECONDS = 0.25
# While a coroutine sleeps in an otherwise quiet job, the next wave is put off for this long.
SLEEPER_CHECK_SECONDS = 0.01


class WaveCounts(NamedTuple):
    """The totals that a wave gathers from a subtree of ranks."""

    sent: int = 0
    received: int = 0
    sleeping: int = 0  # This counts the timers of `chares.sleep`.
    suspended: int = 0  # This counts the user's unfinished coroutines.
    before_insertion: int = 0  # This counts the calls that wait for an element of a sparse array.

    def plus(self, other: "WaveCounts") -> "WaveCounts":
        return WaveCounts(*(own + theirs for own, theirs in zip(self, other, strict=True)))


class Verdict(enum.Enum):
    """Says why a waiter is woken."""

    QUIET = enum.auto()
    TIMED_OUT = enum.auto()
    UNSAVABLE = enum.auto()  # The job is quiet, but a coroutine other than `main` is suspended.


class Remedy(enum.IntEnum):
    """The ways to end an apparent deadlock, in the order in which they are tried.

    If one chare has raised an exception and others wait for it, the user needs to see that
    exception rather than a deadlock.
    """

    REFUSE_BEFORE_INSERTION = -1  # It is tried only if there are such calls, and always helps.
    FAIL_ALLREDUCES = 0
    DESTROY_ALLREDUCE_MEMBERS = 1
    FAIL_REDUCTIONS = 2
    RENUMBER_ALLREDUCES = 3


class Action(enum.Enum):
    """The kinds of instruction. Each comment says what the instruction's arguments are."""

    SEND_WAVE = enum.auto()  # It takes a child's rank.
    COUNT = enum.auto()  # Call `on_counted` with this rank's counts, before anything else runs.
    SEND_ECHO = enum.auto()  # It takes the parent's rank and the subtree's counts.
    WAKE = enum.auto()  # It takes a waiter and a verdict.
    HOLD = enum.auto()  # Stop every rank from starting the user's methods.
    RELEASE = enum.auto()  # Let every rank go on.
    TRY_REMEDY = enum.auto()  # It takes a remedy to try on every rank. Call `on_remedy_tried`.
    RAISE_DEADLOCK = enum.auto()


# An instruction is an action followed by its arguments.
Instruction = tuple[Action, *tuple[object, ...]]
Instructions = Sequence[Instruction]


class _QuietRequest(NamedTuple):
    """A wait for quiescence that has not yet been served."""

    waiter: object
    deadline: float
    is_checkpoint: bool
    sync_from: float | None = None  # A sync point's request is served from this time on.


class QuiescenceDetector(Generic[Waiter]):
    """One rank's state in the protocol. Only rank 0 is given requests."""

    def __init__(self, tree: SpanningTree, now: float) -> None:
        # After `on_idle` and its instructions, an idle rank may sleep until this time.
        self.wake_at = math.inf
        # The rank must call `on_time` once its clock has reached this time, even if it is busy.
        self.next_deadline = math.inf
        self._tree = tree
        self._is_root = tree.rank == 0

        self._missing_echoes: int | None = None  # It is None between waves.
        self._children_counts = WaveCounts()
        self._previous_wave: WaveCounts | None = None
        self._is_mid_check = False  # A check is two waves, one straight after the other.
        self._next_check = now + DEADLOCK_CHECK_SECONDS

        self._pauses: deque[Waiter] = deque()  # The first is under way, and the rest wait for it.
        self._is_pause_granted = False
        self._pause_signals = 0
        self._requests: list[_QuietRequest] = []
        self._end_waiter: Waiter | None = None
        self._remedy: Remedy | None = None  # It is the remedy that is being tried.

    # These events are the requests that rank 0 receives.

    def on_quiet_requested(
        self, waiter: Waiter, deadline: float, *, is_checkpoint: bool = False
    ) -> Instructions:
        self._requests.append(_QuietRequest(waiter, deadline, is_checkpoint))
        self.next_deadline = min(self.next_deadline, deadline)
        return ()

    def on_sync_requested(self, waiter: Waiter, deadline: float, earliest: float) -> Instructions:
        """The coroutines at a sync point will go on, so no other request is served before it."""
        self._requests.append(_QuietRequest(waiter, deadline, False, earliest))
        self.next_deadline = min(self.next_deadline, deadline)
        return ()

    def on_main_returned(self, waiter: Waiter) -> Instructions:
        """The waiter is woken once every outstanding call and coroutine has finished."""
        self._end_waiter = waiter
        return ()

    def on_pause_requested(self, waiter: Waiter) -> Instructions:
        """The waiter is woken once earlier pauses have ended and the network has drained."""
        self._pauses.append(waiter)
        if len(self._pauses) > 1:
            return ()
        self._pause_signals += 1
        return [(Action.HOLD,)]

    def on_pause_ended(self) -> Instructions:
        self._pauses.popleft()
        self._is_pause_granted = False
        self._pause_signals += 1
        if self._pauses:
            return [(Action.RELEASE,), (Action.HOLD,)]
        return [(Action.RELEASE,)]

    def on_time(self, now: float) -> Instructions:
        """Times out the requests whose deadlines have passed."""
        overdue = [request for request in self._requests if request.deadline <= now]
        self._withdraw(overdue)
        return [(Action.WAKE, request.waiter, Verdict.TIMED_OUT) for request in overdue]

    def on_remedy_tried(self, has_helped: bool) -> Instructions:
        assert self._remedy is not None
        if has_helped:
            self._remedy = None
            return ()
        if self._remedy == max(Remedy):
            return [(Action.RAISE_DEADLOCK,)]
        return self._try(Remedy(self._remedy + 1))

    # These events drive the waves, on every rank.

    def on_wave(self) -> Instructions:
        children = self._tree.children()
        self._missing_echoes = len(children)
        self._children_counts = WaveCounts()
        return [(Action.SEND_WAVE, child) for child in children]

    def on_echo(self, counts: WaveCounts) -> Instructions:
        assert self._missing_echoes
        self._missing_echoes -= 1
        self._children_counts = self._children_counts.plus(counts)
        return ()

    def on_idle(self, now: float) -> Instructions:
        """Handles the rank's having nothing to run. This follows most messages, so it is cheap."""
        instructions: Instructions = ()
        if self._missing_echoes is None:
            if not self._is_root or self._is_pause_granted or self._remedy is not None:
                self.wake_at = self.next_deadline
                return ()
            is_awaited = self._pauses or self._requests or self._end_waiter is not None
            if not is_awaited and now < self._next_check:
                self.wake_at = self._next_check
                return ()
            instructions = self.on_wave()
        self.wake_at = self.next_deadline
        return instructions if self._missing_echoes else [(Action.COUNT,)]

    def on_counted(self, own: WaveCounts, now: float) -> Instructions:
        """Completes this rank's part in a wave."""
        # A pause's signal counts as a message, so that the waves from before it prove nothing.
        signals = WaveCounts(sent=self._pause_signals, received=self._pause_signals)
        total = self._children_counts.plus(own).plus(signals)
        self._missing_echoes = None
        if not self._is_root:
            return [(Action.SEND_ECHO, self._tree.parent(), total)]

        self.wake_at = now
        counts = proven_quiet(self._previous_wave, total)
        if counts is None:
            self._previous_wave = total
            self._is_mid_check = not self._is_mid_check
        else:
            self._previous_wave, self._is_mid_check = None, False
        if not self._is_mid_check:
            self._next_check = now + DEADLOCK_CHECK_SECONDS
        return () if counts is None else self._act_on_quiet(counts, now)

    def _act_on_quiet(self, counts: WaveCounts, now: float) -> Instructions:
        """Serves the first claim on a quiet job. With no claim at all, the job is deadlocked."""
        if self._pauses:
            self._is_pause_granted = True
            return [(Action.WAKE, self._pauses[0], Verdict.QUIET)]
        for request in self._requests:
            if request.sync_from is None:
                continue
            if now < request.sync_from:
                self.wake_at = request.sync_from
                return ()
            self._withdraw([request])
            return [(Action.WAKE, request.waiter, Verdict.QUIET)]
        # Whoever is woken may start new work, so a checkpoint waits for a quiet moment of its own.
        if ordinary := [request for request in self._requests if not request.is_checkpoint]:
            self._withdraw(ordinary)
            return [(Action.WAKE, request.waiter, Verdict.QUIET) for request in ordinary]
        if counts.before_insertion and (self._requests or not counts.sleeping):
            return self._try(Remedy.REFUSE_BEFORE_INSERTION)
        if checkpoints := self._requests:
            self._withdraw(checkpoints)
            verdict = Verdict.UNSAVABLE if counts.suspended > 1 else Verdict.QUIET
            return [(Action.WAKE, request.waiter, verdict) for request in checkpoints]
        if counts.sleeping:
            self.wake_at = now + SLEEPER_CHECK_SECONDS
            return ()
        if self._end_waiter is not None and not counts.suspended:
            waiter, self._end_waiter = self._end_waiter, None
            return [(Action.WAKE, waiter, Verdict.QUIET)]
        return self._try(Remedy.FAIL_ALLREDUCES)

    def _try(self, remedy: Remedy) -> Instructions:
        self._remedy = remedy
        return [(Action.TRY_REMEDY, remedy)]

    def _withdraw(self, served: list[_QuietRequest]) -> None:
        gone = set(map(id, served))
        self._requests = [request for request in self._requests if id(request) not in gone]
        self.next_deadline = min((each.deadline for each in self._requests), default=math.inf)


def proven_quiet(earlier: WaveCounts | None, later: WaveCounts) -> WaveCounts | None:
    """If two waves in a row prove the job quiet, returns the greater of each of their counts."""
    if earlier and earlier.sent == earlier.received == later.sent == later.received:
        return WaveCounts(*map(max, earlier, later))
    return None
