"""The progress display: a bar on a terminal or in a notebook, and plain lines anywhere else."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol

from chares.job import clock
from chares.runtime.job import control_thread, rank
from chares.runtime.job.console import (
    TERMINAL,
    duration,
    erasing_before_output,
    is_in_notebook,
    is_on_terminal,
    redraw,
    tell,
)

_SECONDS_BETWEEN_LINES, _SECONDS_BETWEEN_REDRAWS = 5.0, 0.25
_BAR_COLUMNS = 20
_TEXT_COLUMNS = 72  # The bar leaves this many columns for text, if it can.

# A display takes the fraction done, or None once the work is over, and the text to show.
Show = Callable[[float | None, str], None]


class ProgressUpdate(Protocol):
    """The function that `progress` yields."""

    def __call__(self, done: float, note: str = "") -> None: ...


@contextmanager
def progress(title: str, total: float, *, quiet: bool = False) -> Iterator[ProgressUpdate]:
    """Shows a piece of work on standard error. Call what it yields with the amount done so far.

    It adds the time left and the last checkpoint's age. If `quiet`, only `chares status` shows it.

    with chares.progress("relax", steps) as update:
        ...
        update(step, f"residual {residual:.3g}")
    """
    title = str(title)
    began = clock()
    latest = ""
    # The rate is measured from the first update, since resumed work does not start at 0.
    first: tuple[float, float] | None = None
    with _display(title, quiet) as show:

        def update(done: float, note: str = "") -> None:
            nonlocal first, latest
            fraction = float(done / (total or 1))
            now = clock()
            latest = str(note)
            first = first or (fraction, now)
            gained, left = fraction - first[0], None
            if gained > 0:
                left = max(1 - fraction, 0) * (now - first[1]) / gained
            control_thread.latest_progress.update(
                title=title, fraction=fraction, note=latest, seconds_left=left
            )
            remaining = f"{duration(left)} left" if left else None
            show(fraction, _joined(latest, remaining, _last_save(now)))

        control_thread.latest_progress.update(title=title, fraction=0.0, note="", seconds_left=None)
        yield update
        seconds = clock() - began
        control_thread.latest_progress.update(fraction=1.0, seconds_left=None)
        show(None, _joined(f"{seconds:.1f} s", latest))
    if rank.running is not None and rank.running.coordinator is not None:
        rank.running.event_log.note("stage", title=title, seconds=round(seconds, 6))


def milestone(name: str, /) -> None:
    """Tells the supervisor that a piece of work is done, and is kept outside the checkpoints.

    A supervisor gives up on a job whose attempts make no progress. A new name counts as progress,
    so work that is repeated must be given the same name again.
    """
    control_thread.note_milestone(str(name))


def _joined(*parts: object) -> str:
    return ", ".join(str(part) for part in parts if part)


def _last_save(now: float) -> str | None:
    coordinator = rank.running.coordinator if rank.running else None
    if coordinator and coordinator.last_save is not None:
        return f"saved {duration(now - coordinator.last_save)} ago"
    return "not saved yet" if coordinator and coordinator.has_called_checkpoint else None


def _display(title: str, quiet: bool) -> AbstractContextManager[Show]:
    if quiet:
        return _nothing(title)
    if is_in_notebook():
        return _redrawn_line(title)
    return _bar(title) if is_on_terminal() else _lines(title)


@contextmanager
def _nothing(title: str) -> Iterator[Show]:
    yield lambda fraction, text: None


@contextmanager
def _lines(title: str) -> Iterator[Show]:
    shown_at = time.monotonic()

    def show(fraction: float | None, text: str) -> None:
        nonlocal shown_at
        if fraction is None or time.monotonic() - shown_at >= _SECONDS_BETWEEN_LINES:
            shown_at = time.monotonic()
            state = "done" if fraction is None else f"{fraction:.0%}"
            tell(f"{title}: {_joined(state, text)}")

    yield show


@contextmanager
def _redrawn_line(title: str) -> Iterator[Show]:
    shown_at = 0.0

    def show(fraction: float | None, text: str) -> None:
        nonlocal shown_at
        if fraction is None:
            tell(f"{title}: {_joined('done', text)}")
        elif time.monotonic() - shown_at >= _SECONDS_BETWEEN_REDRAWS:
            shown_at = time.monotonic()
            bar = ("█" * round(_BAR_COLUMNS * min(fraction, 1))).ljust(_BAR_COLUMNS, "░")
            redraw(f"{title}: {bar} {_joined(f'{fraction:.0%}', text)}")

    with erasing_before_output():
        yield show


@contextmanager
def _bar(title: str) -> Iterator[Show]:
    from rich import progress as rich
    from rich.console import Console

    width = int(os.environ[TERMINAL]) if TERMINAL in os.environ else None
    console = Console(stderr=True, force_terminal=True, width=width)
    spare = console.width - _TEXT_COLUMNS - len(" 100% ")
    bar = rich.Progress(
        rich.TextColumn(f"{{task.description:<{min(max(spare - 20, 1), 18)}}}", markup=False),
        rich.BarColumn(bar_width=min(max(spare, 6), 20)),
        rich.TaskProgressColumn(),
        rich.TextColumn("{task.fields[text]}", markup=False),
        console=console,
        redirect_stdout=sys.stdout.isatty(),
    )
    task = bar.add_task(title, total=1, text="")
    with bar:
        console.show_cursor()  # Otherwise a killed job would leave the terminal with no cursor.
        yield lambda share, text: bar.update(
            task, completed=1 if share is None else share, text=text
        )
