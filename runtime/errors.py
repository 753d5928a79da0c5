"""The runtime's own exceptions, and how any exception travels between chares."""

import contextlib
import traceback
from collections import deque
from collections.abc import Iterator
from types import TracebackType

from chares.runtime.codec import Parcel, decode, encode
from chares.runtime.exception_codec import exception_from, message_of, parts_of

INTERRUPTED = 130  # the exit status after a second Ctrl-C


class InputError(ValueError):
    """Bad usage or input. The command prints the message alone, and exits with this status."""

    exit_status = 2


class Stopped(SystemExit):
    """The job stopped at a checkpoint, and running it again resumes it. Python exits with 75."""

    STATUS = 75
    TO_RESIZE = "stopped to change the rank count"

    reason: str | None = None

    def __str__(self) -> str:
        return self.reason or "the job has stopped; run it again to resume"


class Terminated(KeyboardInterrupt):
    """A second SIGTERM raises it, to end a job as a second Ctrl-C does."""

    STATUS = 143


class DeadlockError(RuntimeError):
    """Nothing is running or on its way, and some coroutine still waits."""


class RemoteError(Exception):
    """The `__cause__` of an exception from a chare: the traceback of where it was raised."""


class Failure(Parcel):
    """An encoded exception."""

    __slots__ = ()


# In a simulation: the last few exceptions' tracebacks as text, each with its own frames.
_frames: deque[tuple[str, TracebackType | None]] | None = None


@contextlib.contextmanager
def keeping_frames() -> Iterator[None]:
    """Where all ranks share a process, a debugger can open the frame that raised an exception."""
    global _frames
    _frames = deque(maxlen=16)
    try:
        yield
    finally:
        _frames = None


def unseen(host: str, directory: object) -> InputError:
    return InputError(
        f"the host {host} cannot see {directory}; choose a directory on a shared file system "
        "with --dir"
    )


def destroyed(label: str, method: str) -> ReferenceError:
    call = "this" if method.startswith("_") else f"the call to {method}"
    return ReferenceError(
        f"{label} was destroyed before {call} arrived; destroy a chare only after its last call, "
        "and await chares.quiescence() first if other chares may still be calling it"
    )


def capture(error: BaseException, where: str) -> Failure:
    is_unawaited = type(error) in (TypeError, AttributeError) and "Future" in message_of(error)
    if is_unawaited and not hasattr(error, "__notes__"):
        error.add_note("A call to a chare gives a Future; put `await` before it for its result.")
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith("chares.runtime."):
        frames = frames.tb_next
    if frames is None and isinstance(error.__cause__, RemoteError):  # we only pass it on
        trace = str(error.__cause__)
    else:
        lines = traceback.format_exception(type(error), error, frames)
        trace = f"in {where}\n{''.join(lines).rstrip()}"
    if _frames is not None:
        _frames.append((trace, frames))
    parcel = encode([parts_of(error), trace])
    return Failure(parcel.data, parcel.buffers)


def rebuild(failure: Failure) -> BaseException:
    parts, trace = decode(failure, shared=True)
    error = exception_from(parts)
    object.__setattr__(error, "__cause__", RemoteError(trace))  # A frozen class would refuse.
    return error.with_traceback(dict(_frames or ()).get(trace))
