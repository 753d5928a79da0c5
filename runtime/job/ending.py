"""How a process that failed says so: once for the whole job, and without leaving ranks behind."""

import contextlib
import sys
import time
import traceback
from collections.abc import Callable
from types import TracebackType

from chares.runtime.errors import InputError
from chares.runtime.job.launch import launched_as, open_transport

# The exception that every rank has raised, and whether this is the rank to print it.
_agreed: BaseException | None = None
_speaks = True
# Set once MPI has started. From then on, a rank that left on its own would hang the others.
_abort: Callable[[int], None] | None = None


def agree_on(error: BaseException, *, speaks: bool) -> None:
    global _agreed, _speaks
    _agreed, _speaks = error, speaks


def guard(abort: Callable[[int], None]) -> None:
    """Takes over uncaught exceptions, in a process that is one rank of several."""
    global _abort
    _abort = abort

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        sys.exit(conclude(error))

    sys.excepthook = hook


def conclude(error: BaseException) -> int:
    """Deals with an exception that reached the top of the program. Returns the exit status."""
    if error is _agreed:
        return report(error) if _speaks else _status(error)
    rank, ranks = launched_as() or (0, 1)
    if ranks == 1 or isinstance(error, KeyboardInterrupt):
        return report(error)
    # Only MPI can end the other ranks, so it is started if it has not been. Most likely they have
    # all met this error, and rank 0 ends them before they repeat its message.
    status = report(error) if rank == 0 else _status(error)
    with contextlib.suppress(InputError):
        abort = _abort or open_transport().abort
        if rank != 0:
            time.sleep(3 + rank / 4)
            report(error)
        abort(status)
    return status


def report(error: BaseException) -> int:
    if isinstance(error, InputError):
        print(f"chares: {error}", file=sys.stderr)
    elif isinstance(error, SystemExit):
        if isinstance(error.code, str):
            print(error.code, file=sys.stderr)
    elif not isinstance(error, KeyboardInterrupt):
        traceback.print_exception(error)
    sys.stdout.flush()
    sys.stderr.flush()
    return _status(error)


def _status(error: BaseException) -> int:
    if isinstance(error, SystemExit) and not isinstance(error.code, str):
        return error.code or 0
    if isinstance(error, KeyboardInterrupt):
        return 130
    return error.exit_status if isinstance(error, InputError) else 1
