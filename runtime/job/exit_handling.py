"""Reports a failure once for the whole job, and exits without leaving any rank behind."""

import contextlib
import os
import sys
import time
from collections.abc import Callable
from types import TracebackType
from typing import NoReturn

from chares.runtime.errors import INTERRUPTED, InputError, Stopped, Terminated
from chares.runtime.job import bootstrap, supervisor_client
from chares.runtime.job.console import tell
from chares.runtime.job.isolation import is_isolated

_LONGEST_SUMMARY = 500

# These are the exception that every rank has raised, and whether this rank is to print it.
_job_failure: BaseException | None = None
_must_print = True
_recipient: Callable[[Exception], None] | None = None


def report_to(recipient: Callable[[Exception], None]) -> None:
    """Has the job's exception given to a function and not printed, as a driver will raise it."""
    global _recipient
    _recipient = recipient


def note_job_failure(error: BaseException, *, must_print: bool) -> None:
    global _job_failure, _must_print
    _job_failure, _must_print = error, must_print
    is_plain = isinstance(error, InputError | KeyboardInterrupt)  # These errors need no traceback.
    is_script = not (hasattr(sys, "ps1") or sys.flags.inspect)
    if is_plain and is_script and not is_isolated() and sys.excepthook is sys.__excepthook__:
        install_excepthook()
    supervisor_client.report(status=status_of(error), error=summary(error))


def install_excepthook() -> None:
    """Makes `handle_uncaught` deal with any exception that ends the program."""

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        sys.exit(handle_uncaught(error))

    sys.excepthook = hook


def abort(status: int) -> NoReturn:
    """Ends every rank now."""
    with contextlib.suppress(OSError, ValueError):
        sys.stdout.flush()
    if supervisor_client.config:
        supervisor_client.report(ended="for all")
    elif bootstrap.joined is not None:
        bootstrap.joined.abort(status)
    os._exit(status)


def handle_uncaught(error: BaseException) -> int:
    """Deals with an exception that reached the top of the program. Returns the exit status."""
    if error is _job_failure:
        return report(error) if _must_print else status_of(error)
    rank, ranks = bootstrap.rank_and_count() or (0, 1)
    if ranks == 1 or isinstance(error, KeyboardInterrupt):
        return report(error)
    # Most likely every rank has met this error. Rank 0 prints it, and ends the others before they
    # repeat it.
    if rank == 0:
        report(error)
    if not supervisor_client.config and bootstrap.joined is None:
        # Only MPI can end the other ranks, so it is started.
        try:
            bootstrap.open_transport()
        except InputError:
            # If another rank exited first, the launcher would kill rank 0 before it had printed.
            time.sleep(1 if rank else 0)
            # Rank 0 may think that it is alone.
            if rank and bootstrap.rank_in_environment() == (
                rank,
                None,
            ):
                report(error)
            return status_of(error)
    if rank != 0:
        time.sleep(3 + rank / 4)
        report(error)
    abort(status_of(error))


def report(error: BaseException) -> int:
    if _recipient is not None and isinstance(error, Exception):
        _recipient(error)
    elif isinstance(error, InputError):
        tell(f"chares: {error}")
    elif isinstance(error, SystemExit):
        if isinstance(error.code, str):
            tell(error.code)
    elif isinstance(error, KeyboardInterrupt):
        tell("Terminated" if isinstance(error, Terminated) else "Interrupted")
    else:
        import traceback

        tell("".join(traceback.format_exception(error)).removesuffix("\n"))
    sys.stdout.flush()
    supervisor_client.report(status=status_of(error), error=summary(error))
    return status_of(error)


def summary(error: BaseException) -> str | None:
    if isinstance(error, SystemExit | KeyboardInterrupt):
        return error.reason if isinstance(error, Stopped) else None
    kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
    return f"{kind}{error}"[:_LONGEST_SUMMARY]


def status_of(error: BaseException) -> int:
    if isinstance(error, SystemExit) and not isinstance(error.code, str):
        return error.code or 0
    if isinstance(error, KeyboardInterrupt):
        return Terminated.STATUS if isinstance(error, Terminated) else INTERRUPTED
    return error.exit_status if isinstance(error, InputError) else 1


if supervisor_client.config:
    install_excepthook()
