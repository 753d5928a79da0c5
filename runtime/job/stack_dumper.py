"""A thread in each rank that says what the rank is doing, when `chares status --dump` asks.

The command makes a folder in the run's directory, and each rank writes its answer there. A method
that holds the GIL silences the thread, so a rank also writes its stack on SIGUSR2, from C.
The thread also keeps a trace's files up to date, in case the rank hangs or dies.
"""

import contextlib
import faulthandler
import json
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

from chares.runtime.chare_base import ChareBase, label
from chares.runtime.futures import CoroutineTask
from chares.runtime.job import supervisor_client
from chares.runtime.memfd import create_memfd
from chares.runtime.method_runner import MethodRunner
from chares.runtime.run_directory.control_files import DUMP_REQUESTS
from chares.runtime.run_directory.nfs import refresh_names
from chares.runtime.services.diagnostics import DiagnosticsService
from chares.runtime.trace.events import index_to_trace

if TYPE_CHECKING:
    from chares.runtime.trace.recorder import TraceRecorder

STACK_FILE = "chares-stack"  # The file has this name in /proc.

_LISTEN_SECONDS = 0.25
_MOST_LISTED = 20
_RUNNING = MethodRunner.run.__code__, MethodRunner.advance.__code__


class _RunningMethod(NamedTuple):
    """The method that a rank is running, as found in its stack."""

    chare: ChareBase
    method: str
    resumes: bool  # The method is a coroutine that has been resumed.
    started: float
    stack: list[str]


@contextlib.contextmanager
def serving_stack_dumps(diagnostics: DiagnosticsService, directory: Path) -> Iterator[None]:
    """Answers requests for dumps of the calling thread, for as long as the block lasts."""
    requests = (supervisor_client.supervised_directory() or directory) / DUMP_REQUESTS
    worker = threading.get_ident()
    done = threading.Event()

    def serve() -> None:
        while not done.wait(_LISTEN_SECONDS) and not supervisor_client.is_superseded():
            if trace := diagnostics.scheduler.trace:
                _update_trace(trace, _running_method(sys._current_frames()[worker]))
            with contextlib.suppress(OSError):  # There is no request, or it has been withdrawn.
                for folder in refresh_names(requests).iterdir():
                    path = refresh_names(folder) / str(diagnostics.scheduler.rank)
                    if not path.exists():
                        description = _describe_rank(diagnostics, sys._current_frames()[worker])
                        path.write_text(json.dumps(description), encoding="ascii")

    thread = threading.Thread(target=serve, name="chares stack dumper", daemon=True)
    with _stack_on_signal():
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()


@contextlib.contextmanager
def _stack_on_signal() -> Iterator[None]:
    # The program has its own use for the signal.
    if signal.getsignal(signal.SIGUSR2) != signal.SIG_DFL:
        yield
        return
    with open(create_memfd(STACK_FILE), "wb") as file:
        faulthandler.register(signal.SIGUSR2, file)
        try:
            yield
        finally:
            faulthandler.unregister(signal.SIGUSR2)


def _describe_rank(diagnostics: DiagnosticsService, innermost: FrameType) -> dict[str, Any]:
    scheduler = diagnostics.scheduler
    tasks = [task for task in diagnostics.user_tasks() if task is not scheduler.runner.task]
    calls = diagnostics.user_calls()
    run = _running_method(innermost)
    running = None
    if run is not None:
        running = {
            "method": f"{label(run.chare)}.{run.method}",
            "seconds": round(scheduler.clock() - run.started, 3),
            "stack": run.stack[:_MOST_LISTED],
        }
    return {
        "running": running,
        "paused": scheduler.held is not None,
        "queued": len(calls),
        "next": list(map(diagnostics.describe_call, calls[:3])),
        "suspended": len(tasks),
        "waiting": list(map(_describe_wait, tasks[:_MOST_LISTED])),
    }


def _update_trace(trace: "TraceRecorder", run: _RunningMethod | None) -> None:
    if run is None:
        trace.flush()
    else:
        name = trace.name(run.chare._chares_collection, run.method)
        trace.running(run.started, name, run.resumes, index_to_trace(run.chare._chares_index))


def _running_method(innermost: FrameType) -> _RunningMethod | None:
    stack: list[str] = []
    for frame, line in traceback.walk_stack(innermost):
        if frame.f_code in _RUNNING and "started" in (names := frame.f_locals):
            method = names["task"].method if "task" in names else names["method"]
            return _RunningMethod(names["chare"], method, "task" in names, names["started"], stack)
        stack.append(_place(frame, line))
    return None


def _describe_wait(task: CoroutineTask) -> dict[str, Any]:
    """Describes a waiting task. Its place is the innermost `await` outside chares' actor API."""
    coroutine, place, awaited = task.coroutine, None, task.waiting
    while frame := getattr(coroutine, "cr_frame", None):
        module = frame.f_globals.get("__name__", "")
        if not module.startswith("chares.") or module.startswith("chares.learners."):
            place = _place(frame, frame.f_lineno)
        coroutine = coroutine.cr_await
    awaits = awaited.awaited() if awaited and not awaited.done else "its turn"
    return {"method": f"{label(task.chare)}.{task.method}", "awaits": awaits, "place": place}


def _place(frame: FrameType, line: int) -> str:
    return f"{frame.f_code.co_filename}, line {line}, in {frame.f_code.co_name}"
