"""Carries frames between ranks. Each link is first-in first-out; nothing else is ordered."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from chares.runtime.buffers import Buffer
    from chares.runtime.protocols.tree import Hosts

# A frame is an envelope of msgpack, and the arrays that travel beside it.
Frame = tuple[bytes, Sequence["Buffer"]]

# A frame with no arrays and no more bytes than this is one MPI message. It is below both libraries'
# eager limits, or close enough to cost nothing.
SMALL_BYTES = 8000
MOST_FRAMES = 64  # One call of `receive` gathers about this many frames at most.


def size_of(frame: Frame) -> int:
    return len(frame[0]) + sum(map(len, frame[1]))


class Tuning(NamedTuple):
    """The sizes of batches and trees. The simulator shrinks them, so that the rare paths run."""

    batch_size: int = 128
    tree_width: int = 4


class Transport(Protocol):
    """What the scheduler needs from a network, whether it is real or simulated."""

    rank: int
    ranks: int
    host: str
    hosts: "Hosts"
    tuning: Tuning
    origin: float  # This is the Unix time at which its clock read 0.
    allows_threads: bool  # It says whether a second thread may send while a method runs.
    is_simulated: bool

    @property
    def pending(self) -> Sequence[object]:
        """Returns the unfinished sends, which advance only while this transport is called."""

    def clock(self) -> float:
        """Returns seconds from some fixed moment."""

    def peek_clock(self) -> float:
        """Reads the clock. Unlike `clock`, it cannot change the course of a seeded simulation."""

    def speed(self) -> tuple[float, float]:
        """Measures how fast a core computes, in any unit, and this rank's share of one core."""

    def send(self, destination: int, frame: Frame) -> None:
        """Starts a send. The frame's buffers must not change afterwards."""

    def receive(self) -> Sequence[Frame]:
        """Returns frames that have arrived whole, but few enough that a flood starves no method."""

    def linger(self) -> Sequence[Frame]:
        """Returns frames that arrive within some microseconds, as an answer often does."""

    def push(self, waits: bool) -> None:
        """Advances the pending sends before a long method. Unless it `waits`, it tries once."""

    def wait(self, until: float) -> None:
        """Returns when a frame has arrived or the clock reads `until`, if not sooner."""

    def close(self, until: float) -> bool:
        """Waits for every rank to close too. Returns False if they have not by `until`."""

    def abort(self, status: int) -> None:
        """Ends every rank now."""
