"""`chares predict SPEC.py [DATA]` applies a trained part to new data."""

import argparse

from chares.learners.commands.launching import run_and_print
from chares.learners.commands.spec_loading import add_model_flags, load_spec, parser_for
from chares.learners.console import stdout_to_stderr
from chares.learners.engine.applying import Request


def main(arguments: list[str]) -> None:
    parser = parser_for(
        "predict",
        "Prints a label for each row, in order; with --json, an object a line, with scores. "
        "The data has the spec's format, with or without its labels. "
        "A language model prints the log10 probability of each line.",
    )
    parser.add_argument("data", nargs="?", default="-", metavar="DATA", help="default: stdin")
    add_model_flags(parser)
    parser.add_argument("--columns", help="the data's columns, where they differ from the spec's")
    parser.add_argument(
        "--header", action=argparse.BooleanOptionalAction, help="whether a table has one"
    )
    options = parser.parse_intermixed_args(arguments)
    spec = load_spec(options.spec, options.name)
    part = spec.load_part(options.model)
    request = Request(
        part.name,
        options.data,
        options.encoding,
        options.errors,
        options.json,
        sheet=options.sheet,
        columns=options.columns,
        header=options.header,
    )
    with stdout_to_stderr():
        prediction = part.recipe.prediction(part.trained(), request)
    run_and_print(prediction, spec.directory, recipe=part.recipe)
