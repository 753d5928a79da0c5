"""Prints the runtime's messages to the user."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any

# The ranks write to pipes. This holds the width of the terminal that those are copied to.
TERMINAL = "CHARES_TERMINAL"
# This is set in the ranks if what they write is shown in a notebook.
NOTEBOOK = "CHARES_NOTEBOOK"

_redrawn_columns = 0  # The line that `redraw` has left unfinished is this wide.


def _open_closed_streams() -> None:
    """Opens /dev/null on any closed standard stream.

    After `2>&-`, the next file opened would otherwise get that descriptor, and our messages with
    it.
    """
    for descriptor, name in enumerate(["stdin", "stdout", "stderr"]):
        try:
            os.fstat(descriptor)
        except OSError:
            # `open` takes the lowest free descriptor, which is this one.
            os.set_inheritable(os.open(os.devnull, os.O_RDWR), True)
        if getattr(sys, name) is None:
            stream = open(os.devnull, "r+", encoding="utf-8", errors="replace")  # noqa: SIM115
            setattr(sys, name, stream)


def is_on_terminal() -> bool:
    return (sys.stderr.isatty() or TERMINAL in os.environ) and os.environ.get("TERM") != "dumb"


def is_in_notebook() -> bool:
    is_kernels = type(sys.stderr).__module__.startswith("ipykernel")
    return NOTEBOOK in os.environ or is_kernels or isinstance(sys.stderr, _ErasingStream)


def redraw(text: str) -> None:
    """Writes over the last line. A notebook obeys a carriage return, but no other control code."""
    global _redrawn_columns
    columns, _redrawn_columns = _redrawn_columns, 0
    print(f"\r{text:<{columns}}", end="" if text else "\r", file=sys.stderr, flush=True)
    _redrawn_columns = len(text)


class _ErasingStream:
    def __init__(self, stream: object) -> None:
        self.stream: Any = stream

    def write(self, text: str) -> object:
        if _redrawn_columns:
            redraw("")
        return self.stream.write(text)

    def __getattr__(self, name: str) -> object:
        return getattr(self.stream, name)


@contextlib.contextmanager
def erasing_before_output() -> Iterator[None]:
    """Makes what is printed on standard error replace a redrawn line, and not continue it."""
    if isinstance(stream := sys.stderr, _ErasingStream):
        yield
        return
    with contextlib.ExitStack() as stack:
        erasing: Any = _ErasingStream(stream)
        stack.enter_context(contextlib.redirect_stderr(erasing))
        if sys.stdout is stream:
            stack.enter_context(contextlib.redirect_stdout(erasing))
        yield


def note_relayed(text: str) -> None:
    """Takes what the ranks wrote to standard error, so that `tell` can erase a line they redraw."""
    global _redrawn_columns
    _, is_redrawn, line = text.rpartition("\n")[2].rpartition("\r")
    _redrawn_columns = len(line) if is_redrawn else 0


def tell(message: str) -> None:
    """Prints a line over any progress bar. It never fails, since a save may be about to follow."""
    try:
        if _redrawn_columns:
            redraw("")
        erase_line = "\r\x1b[K" if is_on_terminal() else ""
        print(erase_line + message, file=sys.stderr, flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def count(number: int, noun: str) -> str:
    """Formats a number with its noun, as in "1 rank" or "1,024 ranks"."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def duration(seconds: float) -> str:
    """Formats a time roughly, in a few characters."""
    if seconds < 99.5:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5970 else f"{seconds / 3600:.1f} h"


def printable(text: str) -> str:
    """Blanks out control characters, so that text from a file cannot control the terminal."""
    return "".join(each if each.isprintable() else " " for each in text)


_open_closed_streams()
