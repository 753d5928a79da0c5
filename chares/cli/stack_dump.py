"""Asks each rank what it is doing and formats the answers, for `chares status --dump`."""

import contextlib
import json
import os
import re
import shutil
import signal
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from chares.runtime.job.console import count
from chares.runtime.job.stack_dumper import STACK_FILE
from chares.runtime.run_directory.control_files import DUMP_REQUESTS
from chares.runtime.run_directory.directory import RunDirectory

RankDump = dict[str, Any]

_TIMEOUT_SECONDS, _SIGNAL_SECONDS = 3, 0.2
_FRAME = re.compile(r'  File "(.*)", line (\d+) in (.*)')


def ask(directory: Path, ranks: Sequence[dict[str, Any]]) -> list[RankDump]:
    folder = directory / DUMP_REQUESTS / os.urandom(16).hex()
    answers = dict[int, RankDump]()
    with RunDirectory(directory).explained():
        folder.mkdir(0o700, parents=True)
    try:
        deadline = time.monotonic() + _TIMEOUT_SECONDS + len(ranks) / 200
        while len(answers) < len(ranks) and time.monotonic() < deadline:
            time.sleep(0.02)
            for path in folder.iterdir():
                if int(path.name) not in answers:
                    # The rank may still be writing its answer, or NFS may not show it yet.
                    with contextlib.suppress(ValueError, FileNotFoundError):
                        answers[int(path.name)] = json.loads(path.read_bytes())
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        with contextlib.suppress(OSError):  # Another command is asking too.
            folder.parent.rmdir()
    return [answers.get(each["rank"]) or {"silent": _stack_by_signal(each)} for each in ranks]


def lines(answer: RankDump) -> Iterator[str]:
    if "silent" in answer:
        if answer["silent"]:
            yield "gives no answer, as a method holds the GIL"
        else:
            yield "gives no answer: it is frozen, or a method holds the GIL"
        yield from (f"  at {place}" for place in answer["silent"])
        return
    if running := answer["running"]:
        yield f"has run {running['method']} for {running['seconds']:.3f} s"
        yield from (f"  at {place}" for place in running["stack"])
    else:
        yield "is held in a pause" if answer["paused"] else "runs no method"
    queued = answer["queued"]
    more = answer["suspended"] - len(answer["waiting"])
    first = f", starting with {', '.join(answer['next'])}" if queued else ""
    yield f"{count(queued, 'call')} queued{first}"
    for wait in answer["waiting"]:
        yield f"{wait['method']} waits for {wait['awaits']}"
        if wait["place"]:
            yield f"  at {wait['place']}"
    if more:
        yield f"and {more:,} more wait"


def _stack_by_signal(rank: dict[str, Any]) -> list[str]:
    """Gets the stack of a rank on this host by signalling it, or returns nothing.

    Only a process that has our stack file open is signalled, since it is sure to survive that.
    """
    if rank["host"] != os.uname().nodename:
        return []
    with contextlib.suppress(OSError):
        for link in Path(f"/proc/{rank['pid']}/fd").iterdir():
            if link.is_symlink() and os.readlink(link).startswith(f"/memfd:{STACK_FILE} "):
                with link.open(encoding="ascii", errors="replace") as file:
                    file.seek(0, os.SEEK_END)
                    os.kill(rank["pid"], signal.SIGUSR2)
                    time.sleep(_SIGNAL_SECONDS)
                    return _method_frames(file.read())
    return []


def _method_frames(threads: str) -> list[str]:
    """Returns the frames of the running method, innermost first, from `faulthandler`'s output."""
    for thread in threads.split("\n\n"):
        frames = _FRAME.findall(thread)
        for depth, (file, _, function) in enumerate(frames):
            if file.endswith("runtime/method_runner.py") and function in ("run", "advance"):
                return [f"{x}, line {y}, in {z}" for x, y, z in frames[:depth]]
    return []
