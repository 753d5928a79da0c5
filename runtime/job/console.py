"""Prints the runtime's messages to the user."""

import os
import sys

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
    return NOTEBOOK in os.environ or type(sys.stderr).__module__.startswith("ipykernel")


def redraw(text: str) -> None:
    """Writes over the last line. A notebook obeys a carriage return, but no other control code."""
    global _redrawn_columns
    print(f"\r{text:<{_redrawn_columns}}", end="" if text else "\r", file=sys.stderr, flush=True)
    _redrawn_columns = len(text)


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
