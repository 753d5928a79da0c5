"""`chares ngram train` builds a `KneserNey` spec, and saves its model, or an ARPA file of that."""

import argparse
import dataclasses
import re
import shutil
from pathlib import Path

import chares
from chares.learners import KneserNey, console, learn, read
from chares.learners.commands.launching import job_beside
from chares.learners.data.outputs import check_outputs
from chares.learners.data.store import copy_file, is_stream, writing
from chares.learners.engine import driver
from chares.learners.engine.planner import Planner
from chares.learners.engine.stages import Build
from chares.learners.language import arpa_writing
from chares.learners.language.ngram_learner import LEAST_RANK_BYTES, bytes_of

_NAME = "model"
_STANDARD_OUTPUT = Path("/dev/stdout")
_FLAGS = {"order": "-o", "prune": "--prune", "memory": "-S"}


def train(flags: argparse.Namespace, arguments: list[str]) -> None:
    arpa = flags.arpa or (None if flags.model else _STANDARD_OUTPUT)
    prints_model = any(each and is_stream(each) for each in (arpa, flags.model))
    if prints_model and flags.json:
        raise chares.InputError("--json needs the model to go to a file; pass --model or --arpa")
    text = read.text(flags.text, encoding=flags.encoding, errors=flags.errors).beside(Path.cwd())
    recipe = learn(data=text, learner=_learner_for(flags)).recipe
    check_outputs([flags.model, arpa], [text])

    @chares.saved_as("chares:ArpaDriver")
    class ArpaDriver(driver.Driver):
        async def work(self, build: Build, planner: Planner) -> object:
            reports = await super().work(build, planner)
            model = planner.plan(_NAME).pipeline.model_path
            return reports, await arpa_writing.write_pieces(model, build.pool) if arpa else []

    # A rank is not worth having unless it gets twice the least memory. The limit is not part of the
    # run's name, so that a run that had too much can go on with less.
    most_ranks = max(bytes_of(flags.memory) // (2 * LEAST_RANK_BYTES), 1)
    output = flags.model or flags.arpa or _STANDARD_OUTPUT
    with job_beside(output, _without_memory(arguments), recipe, most_ranks) as directory:
        built = driver.build({_NAME: recipe}, directory, driver=ArpaDriver)
        if chares.rank() != 0:
            return
        report, pieces = built[0][_NAME], built[1]
        if flags.model:
            copy_file(Path(report.model), flags.model, may_move=True)
        if arpa:
            _join(pieces, arpa)
    report = dataclasses.replace(report, name=str(text), model=str(output))
    if prints_model:
        console.note(report.summary)
    else:
        console.print_result(flags.json, dataclasses.asdict(report), str(report))


def _learner_for(flags: argparse.Namespace) -> KneserNey:
    try:
        return KneserNey(
            flags.order, prune=flags.prune, quantise=flags.quantise, memory=flags.memory
        )
    except chares.InputError as error:
        message = re.sub(r"KneserNey's (\w+)", lambda found: _FLAGS[found[1]], str(error))
        raise chares.InputError(message) from None


def _without_memory(arguments: list[str]) -> list[str]:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-S", "--memory")
    return parser.parse_known_args(arguments)[1]


def _join(pieces: list[str], output: Path) -> None:
    with writing(output) as file:
        for piece in pieces:
            with chares.refresh(piece).open("rb") as source:
                shutil.copyfileobj(source, file, 1 << 20)
