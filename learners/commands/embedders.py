"""What `chares word2vec` and `chares node2vec` share."""

import argparse
import dataclasses
from pathlib import Path

import chares
from chares.learners.commands.flags import CompatibleParser
from chares.learners.console import print_result
from chares.learners.data.store import is_stream
from chares.learners.embedding.settings import EmbeddingReport
from chares.learners.embedding.vectors import Vectors

NAME = "model"


def parser_for(command: str, description: str) -> CompatibleParser:
    parser = CompatibleParser(command, description)
    parser.extras.add_argument("--seed", type=int, default=0)
    parser.extras.add_argument(
        "--deterministic", action="store_true", help="the same bits on any number of ranks"
    )
    parser.extras.add_argument("--device", choices=["cpu", "cuda"], help="default: cpu")
    return parser


def without_device(arguments: list[str]) -> list[str]:
    """They name the run, which can go on with another device."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--device")
    return parser.parse_known_args(arguments)[1]


def write_out(report: EmbeddingReport, flags: argparse.Namespace, quiet: bool) -> None:
    if chares.rank() != 0:
        return
    output: Path = flags.output
    Vectors.load(report.model, mmap=True).save_word2vec(output, binary=bool(flags.binary))
    report = dataclasses.replace(report, name=flags.data, model=str(output))
    if flags.json or not (quiet or is_stream(output)):
        print_result(flags.json, dataclasses.asdict(report), str(report))
