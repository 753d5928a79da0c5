"""`chares resize N` asks a running job to save and go on with N ranks."""

from chares.cli import command_parser, explained
from chares.cli.run_lookup import add_program, find_job
from chares.runtime.errors import InputError
from chares.runtime.job.console import tell
from chares.runtime.job.settings import parse_ranks
from chares.runtime.run_directory.directory import RunDirectory


def main(arguments: list[str]) -> None:
    parser = command_parser("resize", "Asks a running job to save, and go on with N ranks.")
    parser.add_argument("ranks", type=explained(parse_ranks), metavar="N")
    add_program(parser)
    options = parser.parse_args(arguments)
    control_files, status = find_job(options.program)
    if status.supervisor is None:
        raise InputError(
            "only a job started with chares -n can be resized; use chares stop, and then run it "
            f"again on {options.ranks}"
        )
    if (
        status.state == "running"
        and len(status.ranks) == options.ranks
        and not control_files.asked_size()
    ):
        tell("The job already has that many ranks")
        return
    with RunDirectory(control_files.directory).explained():
        control_files.ask_to_resize(options.ranks)
    tell(f"The job in {control_files.directory} will resize at its next checkpoint")
