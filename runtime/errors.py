"""The runtime's own exceptions, and how any exception travels between chares."""

import contextlib
import traceback
from collections import deque
from collections.abc import Iterator
from types import TracebackType
from typing import Any

from chares.runtime.codec import Parcel, UnsendableError, decode, encode
from chares.runtime.names import find_class, name_of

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
    is_unawaited = isinstance(error, TypeError | AttributeError) and "Future" in str(error)
    if is_unawaited and not hasattr(error, "__notes__"):
        error.add_note("A call to a chare gives a Future; put `await` before it for its result.")
    classes = [cls for cls in type(error).__mro__ if issubclass(cls, BaseException)]
    # Unlike `args`, these include an OSError's file name.
    arguments = _builtin_base(type(error)).__reduce__(error)[1]
    if not _is_sendable(arguments):
        arguments = (str(error),)
    attributes = {name: value for name, value in vars(error).items() if _is_sendable(value)}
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
    names = [name_of(cls) for cls in classes]
    parcel = encode([names, arguments, attributes, trace])
    return Failure(parcel.data, parcel.buffers)


def rebuild(failure: Failure) -> BaseException:
    """The same exception, or its nearest base class that this rank can make."""
    names, arguments, attributes, trace = decode(failure, shared=True)
    error = BaseException(*arguments)
    for name in names:
        try:
            cls: Any = find_class(name)
            # The class's own constructor may take other arguments than those it passes up.
            base = _builtin_base(cls)
            made = base.__new__(cls, *arguments)
            base.__init__(made, *arguments)
            vars(made).update(attributes)
            str(made)
        except Exception:
            continue
        error = made
        break
    error.__cause__ = RemoteError(trace)
    return error.with_traceback(dict(_frames or ()).get(trace))


def _builtin_base(cls: type) -> Any:
    bases = (base for base in cls.__mro__ if issubclass(base, BaseException))
    return next(base for base in bases if base.__module__ == "builtins")


def _is_sendable(value: object) -> bool:
    try:
        encode(value, copy=False)
    except UnsendableError:
        return False
    return True
