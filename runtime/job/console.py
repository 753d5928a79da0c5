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
