"""The progress display: a bar on a terminal, and plain lines anywhere else."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from chares.runtime.job import clerk
from chares.runtime.job.console import TERMINAL, is_on_terminal

_SECONDS_BETWEEN_LINES = 5.0


class Update(Protocol):
    def __call__(self, done: float, note: str = "") -> None: ...


@contextmanager
def progress(title: str, total: float, *, quiet: bool = False) -> Iterator[Update]:
    """Shows a piece of work on standard error. Call what it yields with the amount done so far.

    If `quiet`, only `chares status` shows it.

    with chares.progress("relax", steps) as update:
        ...
        update(step, f"residual {residual:.3g}")
    """
    display = _nothing if quiet else _bar if is_on_terminal() else _lines
    with display(title, total or 1) as show:

        def update(done: float, note: str = "") -> None:
            clerk.shown.update(
                title=str(title), fraction=float(done / (total or 1)), note=str(note)
            )
            show(done, note)

        clerk.shown.update(title=str(title), fraction=0.0, note="")
        yield update
        clerk.shown.update(fraction=1.0)


@contextmanager
def _nothing(title: str, total: float) -> Iterator[Update]:
    yield lambda done, note="": None


@contextmanager
def _lines(title: str, total: float) -> Iterator[Update]:
    started = shown_at = time.monotonic()
    latest = ""

    def show(state: str) -> None:
        elapsed = f"{time.monotonic() - started:.1f} s"
        print(f"{title}: {', '.join(filter(None, [state, elapsed, latest]))}", file=sys.stderr)

    def update(done: float, note: str = "") -> None:
        nonlocal shown_at, latest
        latest = note
        if time.monotonic() - shown_at >= _SECONDS_BETWEEN_LINES:
            shown_at = time.monotonic()
            show(f"{done / total:.0%}")

    yield update
    show("done")


@contextmanager
def _bar(title: str, total: float) -> Iterator[Update]:
    from rich import progress as rich
    from rich.console import Console

    width = int(os.environ[TERMINAL]) if TERMINAL in os.environ else None
    bar = rich.Progress(
        rich.TextColumn("{task.description:<18}", markup=False),
        rich.BarColumn(bar_width=20),
        rich.TaskProgressColumn(),
        rich.TimeElapsedColumn(),
        rich.TextColumn("{task.fields[note]}", markup=False),
        console=Console(stderr=True, force_terminal=True, width=width),
        redirect_stdout=False,
    )
    task = bar.add_task(title, total=total, note="")

    def update(done: float, note: str = "") -> None:
        bar.update(task, completed=done, note=note)

    with bar:
        bar.console.show_cursor()  # or a killed job would leave the terminal without one
        yield update
        bar.update(task, completed=total)
