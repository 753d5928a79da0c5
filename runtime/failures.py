"""Encodes an exception with its traceback, so that it can be raised again in another chare."""

import contextlib
import traceback
from collections import deque
from collections.abc import Iterator
from types import TracebackType

from chares.runtime.codec import Payload, decode, encode
from chares.runtime.codec.exceptions import exception_from, message_of, parts_of
from chares.runtime.errors import RemoteError

# A traceback starts after the frames of these modules.
_PASSING_ON = (
    "chares.runtime.",
    "chares.running",
    "chares.driver.",
    "chares.executor.",
    "chares.tasks",
)


class Failure(Payload):
    """An encoded exception."""

    __slots__ = ()


# In a simulation, this pairs the last few tracebacks' texts with their real frames.
_frames: deque[tuple[str, TracebackType | None]] | None = None


@contextlib.contextmanager
def keeping_frames() -> Iterator[None]:
    """Keeps real tracebacks while all ranks share a process, so that a debugger can open them."""
    global _frames
    _frames = deque(maxlen=16)
    try:
        yield
    finally:
        _frames = None


def capture_failure(error: BaseException, where: str) -> Failure:
    is_unawaited = type(error) in (TypeError, AttributeError) and "Future" in message_of(error)
    if is_unawaited and not hasattr(error, "__notes__"):
        error.add_note("A call to a chare gives a Future; put `await` before it for its result.")
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith(_PASSING_ON):
        frames = frames.tb_next
    # The runtime is only passing the exception on.
    if frames is None and isinstance(error.__cause__, RemoteError):
        trace = str(error.__cause__)
    else:
        lines = traceback.format_exception(type(error), error, frames)
        trace = f"in {where}\n{''.join(lines).rstrip()}"
    if _frames is not None:
        _frames.append((trace, frames))
    payload = encode([parts_of(error), trace])
    return Failure(payload.data, payload.buffers)


def rebuild_exception(failure: Failure) -> BaseException:
    parts, trace = decode(failure, shared=True)
    error = exception_from(parts)
    # A frozen dataclass would refuse an ordinary assignment.
    object.__setattr__(error, "__cause__", RemoteError(trace))
    return error.with_traceback(dict(_frames or ()).get(trace))
