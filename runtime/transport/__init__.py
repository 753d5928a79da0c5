"""Carries frames between ranks. Each link is first-in first-out; nothing else is ordered."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from chares.runtime.buffers import Buffer

# An envelope, and the arrays that travel beside it.
Frame = tuple[bytes, Sequence["Buffer"]]

# A frame with no arrays and no more bytes than this is one MPI message. It is below both libraries'
# eager limits, or close enough to cost nothing.
SMALL_BYTES = 8000
MOST_FRAMES = 64  # in one receive


def size_of(frame: Frame) -> int:
    return len(frame[0]) + sum(map(len, frame[1]))


class Tuning(NamedTuple):
    """The simulator shrinks these, so that the rare paths run."""

    batch_size: int = 128
    tree_width: int = 4


class Transport(Protocol):
    rank: int
    ranks: int
    host: str
    tuning: Tuning
    origin: float  # the Unix time at which its clock read 0
    allows_threads: bool  # whether a second thread may send while a method runs

    @property
    def pending(self) -> Sequence[object]:
        """The sends that have started, and that move on only while this transport is called."""

    def clock(self) -> float:
        """Seconds from some fixed moment."""

    def peek_clock(self) -> float:
        """The clock, for an onlooker. Unlike `clock`, it cannot change the course of a seed."""

    def speed(self) -> tuple[float, float]:
        """How fast a core computes, in any unit, and this rank's share of one. Takes a moment."""

    def send(self, destination: int, frame: Frame) -> None:
        """Starts a send. The frame's buffers must not change afterwards."""

    def receive(self) -> Sequence[Frame]:
        """Frames that have arrived whole: a bounded number, so that a flood starves no method."""

    def push(self, waits: bool) -> None:
        """Gives pending sends a chance to leave, before this rank goes away for a while. Unless it
        `waits`, that is a single try."""

    def wait(self, until: float) -> None:
        """Returns when a frame has arrived or the clock reads `until`, if not sooner."""

    def close(self, until: float) -> bool:
        """Waits for every rank to close too. False if they have not by `until`."""

    def abort(self, status: int) -> None:
        """Ends every rank now."""
