"""`chares status` shows a run's state, ranks, progress and checkpoints."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from chares.cli import command_parser, stack_dump
from chares.cli.run_lookup import add_program, find_job, find_run
from chares.runtime.checkpoints.store import CheckpointStore, saved_at
from chares.runtime.job.console import count, duration, printable
from chares.runtime.run_directory.control_files import ControlFiles


def main(arguments: list[str]) -> None:
    parser = command_parser("status", "Shows how a run stands.", has_json=True)
    add_program(parser)
    parser.add_argument(
        "--dump", action="store_true", help="ask each rank for its method, queue and coroutines"
    )
    options = parser.parse_args(arguments)
    directory, status = find_run(options.program)
    if options.dump:
        control_files, status = find_job(options.program)
        for rank, answer in zip(
            status.ranks, stack_dump.ask(control_files.directory, status.ranks), strict=True
        ):
            rank["dump"] = answer
    figures = {
        "directory": str(directory),
        "state": status.state,
        "error": status.error,
        "stop_requested": ControlFiles(directory).was_stopped_by_command(),
        "supervisor": status.supervisor,
        "restarts": status.restarts,
        "ranks": status.ranks,
        "progress": status.progress,
        "checkpoints": list(_checkpoints(directory)),
    }
    print(json.dumps(figures, indent=2) if options.json else "\n".join(_lines(figures)))


def _checkpoints(directory: Path) -> Iterator[dict[str, Any]]:
    for folder in CheckpointStore.of(directory).newest_first():
        with contextlib.suppress(OSError):  # It is damaged, or the job has just replaced it.
            yield {
                "number": int(folder.name),
                "time": saved_at(folder),
                "bytes": sum(file.stat().st_size for file in folder.iterdir()),
                "path": str(folder),
            }


def _lines(figures: dict[str, Any]) -> Iterator[str]:
    def line(name: str, *parts: object) -> str:
        text = ", ".join(str(part) for part in parts if part)
        return f"{name:<12}{printable(text)}"

    restarts = figures["restarts"]
    progress = figures["progress"]
    yield line("directory", figures["directory"])
    yield line("state", figures["state"], restarts and count(restarts, "restart"))
    if figures["error"]:
        yield line("reason", figures["error"])
    if progress:
        if "title" in progress:
            done = f"{progress['title']} {progress['fraction']:.0%}"
        else:
            done = f"step {progress['steps']:,}"
        left = progress.get("seconds_left") if figures["ranks"] else None
        remaining = f"{duration(left)} left" if left else None
        yield line("progress", done, progress.get("note"), remaining)
    if supervisor := figures["supervisor"]:
        yield line("supervisor", supervisor["host"], f"pid {supervisor['pid']}")
    for rank in figures["ranks"]:
        yield line(f"rank {rank['rank']}", rank["host"], f"pid {rank['pid']}")
        if "dump" in rank:
            yield from (line("", each) for each in stack_dump.lines(rank["dump"]))
    for each in figures["checkpoints"]:
        yield line("checkpoint", each["number"], each["time"], f"{each['bytes']:,} bytes")
