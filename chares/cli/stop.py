"""`chares stop` asks a running job to save and exit."""

from chares.cli import command_parser
from chares.cli.run_lookup import add_program, find_job
from chares.runtime.job.console import tell
from chares.runtime.run_directory.directory import RunDirectory


def main(arguments: list[str]) -> None:
    parser = command_parser("stop", "Asks a running job to save and exit with status 75.")
    add_program(parser)
    control_files, _ = find_job(parser.parse_args(arguments).program)
    with RunDirectory(control_files.directory).explained():
        control_files.ask_to_stop(by_command=True)
    tell(f"The job in {control_files.directory} will stop at its next checkpoint")
