"""What the runtime tells the user while a job runs."""

import os
import sys

# The ranks write to pipes. This holds the width of the terminal that those are copied to.
TERMINAL = "CHARES_TERMINAL"


def is_on_terminal() -> bool:
    return (sys.stderr.isatty() or TERMINAL in os.environ) and os.environ.get("TERM") != "dumb"


def tell(message: str) -> None:
    """Prints a line over any progress bar. It never fails, since a save may be about to follow."""
    try:
        print("\r\x1b[K" * is_on_terminal() + message, file=sys.stderr, flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def duration(seconds: float) -> str:
    """Roughly, in a few characters."""
    if seconds < 99.5:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5970 else f"{seconds / 3600:.1f} h"


def printable(text: str) -> str:
    """For text from a file, which must not steer the terminal."""
    return "".join(each if each.isprintable() else " " for each in text)
