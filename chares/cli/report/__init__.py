"""`chares report` writes an HTML page about a run."""

import math
from pathlib import Path

from chares.cli import command_parser, explained
from chares.cli.report import page
from chares.cli.report.profile import profile_of
from chares.cli.report.run_history import read_history
from chares.cli.run_lookup import add_program, find_directory
from chares.runtime.errors import InputError
from chares.runtime.job.settings import parse_seconds
from chares.runtime.run_directory import event_log, ownership
from chares.runtime.run_directory.directory import SIMULATED
from chares.runtime.trace import perfetto
from chares.runtime.trace.reading import open_trace


def main(arguments: list[str]) -> None:
    parser = command_parser(
        "report", "Writes report.html in a run's directory and, if it was traced, trace.json."
    )
    add_program(parser)
    for flag, name, usual in (("--from", "since", 0.0), ("--to", "until", math.inf)):
        parser.add_argument(
            flag,
            dest=name,
            type=explained(parse_seconds),
            default=usual,
            metavar="SECONDS",
            help="show only a part of the trace",
        )
    options = parser.parse_args(arguments)
    home, directory = _latest(options.program)
    trace, profile = open_trace(directory), None
    if trace is not None:
        since = options.since
        until = min(options.until, trace.seconds)
        if since >= until:
            raise InputError(f"--from must be before --to, in a trace of {trace.seconds:.3f} s")
        profile = profile_of(trace, since, until)
    elif options.since or options.until < math.inf:
        raise InputError("--from and --to choose a part of a trace; run the job with --trace")
    path = directory / "report.html"
    name = (home.parent if home.name == SIMULATED else home).name
    try:
        ownership.refuse_foreign(path)
        text = page.render(name, read_history(directory), profile)
        with open(path, "wb", opener=ownership.private_opener) as file:
            file.write(text)
        if profile is not None:
            perfetto.export(directory, profile.trace, profile.since, profile.until)
    except OSError as error:
        raise InputError(f"cannot write the report in {directory} ({error.strerror})") from None
    print(path)


def _latest(program: str | None) -> tuple[Path, Path]:
    """Returns the run's directory, and the directory of its last job, which may be simulated."""
    signs = event_log.NAME, f"{SIMULATED}/{event_log.NAME}"
    home = find_directory(program, *signs)
    logs = [home / sign for sign in signs if (home / sign).exists()]
    if not logs:
        raise InputError(f"no job has left metrics in {home}; name its directory with --dir")
    return home, max(logs, key=lambda path: path.stat().st_mtime_ns).parent
