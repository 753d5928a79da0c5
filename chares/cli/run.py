"""`chares run APP.py [ARGS]` runs an actor program."""

import argparse
import runpy
import sys
from pathlib import Path

import chares
from chares import job
from chares.cli import command_parser, import_without_gc
from chares.runtime.job.console import tell


def main(arguments: list[str]) -> None:
    parser = command_parser("run", "Runs an actor program.")
    parser.add_argument("program", type=Path, metavar="APP.py")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, metavar="ARGS")
    program = parser.parse_args(arguments[:1]).program
    if not program.is_file():
        raise chares.InputError(f"{program}: no such file")
    chares.launch(directory=chares.directory(program))
    import_without_gc("chares.running")
    sys.argv = arguments
    sys.path.insert(0, str(program.absolute().parent))
    runpy.run_path(str(program.absolute()), run_name="__main__")
    if not job.begun.is_set() and chares.rank() == 0:
        tell(f"warning: {program} never called chares.run; to build a spec, use chares train")
