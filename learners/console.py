"""Prints progress and warnings on standard error, and a command's result on standard output."""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, redirect_stdout
from typing import Any, Literal

import chares

_shown: Literal["all", "warnings", "nothing"] = "all"


@contextmanager
def showing(what: Literal["all", "warnings", "nothing"]) -> Iterator[None]:
    global _shown
    before, _shown = _shown, what
    try:
        yield
    finally:
        _shown = before


def note(message: str) -> None:
    if _shown == "all":
        print(message, file=sys.stderr)


def note_skipped(where: object, names: Sequence[str], one: str, many: str) -> None:
    """Says how many things a reader left out, and names the first. `one` and `many` are nouns."""
    if names:
        which = f"{len(names):,} {many} ({names[0]}, …)" if names[1:] else f"1 {one} ({names[0]})"
        note(f"{where}: skipped {which}")


def warn(message: str) -> None:
    if _shown != "nothing":
        print(f"warning: {message}", file=sys.stderr)


def progress(title: str, total: float) -> AbstractContextManager[Any]:
    return chares.progress(title, total, quiet=_shown != "all")


def count(number: int, noun: str) -> str:
    """Returns a number with its noun, as in "1 pass" and "2 passes"."""
    if number != 1:
        noun += "es" if noun.endswith(("s", "sh")) else "s"
    return f"{number:,} {noun}"


class Shown:
    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """Makes a notebook show the object's `str`, in place of its `repr`."""
        printer.text(str(self))


def stdout_to_stderr() -> AbstractContextManager[object]:
    """Standard output is for results, so what the spec's own code prints goes to standard error."""
    return redirect_stdout(sys.stderr)


def print_result(as_json: bool, figures: object, text: str) -> None:
    if chares.rank() == 0:
        print(json.dumps(figures, indent=2) if as_json else text)
