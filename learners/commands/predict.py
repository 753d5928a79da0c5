"""`chares predict SPEC.py|MODEL [DATA]` applies a trained part to new data."""

import argparse
from pathlib import Path
from typing import Any

from chares import InputError
from chares.learners.commands.launching import run_and_print
from chares.learners.commands.spec_loading import add_model_flags, parser_for, part_to_apply
from chares.learners.console import stdout_to_stderr
from chares.learners.data.outputs import Inputs, check_outputs
from chares.learners.engine.applying import Application, Prediction, Request, RowPrediction


def main(arguments: list[str]) -> None:
    parser = parser_for(
        "predict",
        "Prints a label for each row, in order; with --json, an object a line, with scores. "
        "The data has the spec's format, with or without its labels. "
        "A language model prints the log10 probability of each line.",
        takes_model=True,
    )
    parser.add_argument("data", nargs="?", default="-", metavar="DATA", help="default: stdin")
    add_model_flags(parser)
    parser.add_argument("--columns", help="the data's columns, where they differ from the spec's")
    parser.add_argument(
        "--header", action=argparse.BooleanOptionalAction, help="whether a table has one"
    )
    parser.add_argument(
        "--output", type=Path, metavar="FILE", help="write a table: .csv, .tsv or .parquet"
    )
    parser.add_argument(
        "--keep",
        type=_names,
        default=(),
        metavar="COL,COL",
        help="columns of DATA to write beside the predictions; as CSV, without --output",
    )
    parser.add_argument(
        "--top", type=int, metavar="K", help="print the K likeliest labels, with spaces between"
    )
    options = parser.parse_intermixed_args(arguments)
    if options.json and (options.output or options.keep):
        raise InputError("--json prints objects, and --output and --keep write a table; pick one")
    part, directory = part_to_apply(options)
    request = Request(
        part.name,
        options.data,
        options.encoding,
        options.errors,
        options.json,
        sheet=options.sheet,
        columns=options.columns,
        header=options.header,
        output=options.output,
        keep=options.keep,
        top=options.top,
    )
    with stdout_to_stderr():
        prediction = part.recipe.prediction(part.trained(), request)
    used = [options.spec, options.model, *part.recipe.all_inputs()]
    run_and_print(as_requested(prediction, request, used), directory, recipe=part.recipe)


def as_requested(
    prediction: Prediction[Any], request: Request, used: Inputs
) -> Application[Any, Any]:
    """Makes a prediction write a table, if it is asked to. It will not replace a file `used`."""
    if not isinstance(prediction, RowPrediction):
        request.refuse("output", "keep", "sheet")
        return prediction
    if not (request.output or request.keep):
        return prediction
    from chares.learners.data.folders import Folders
    from chares.learners.engine.prediction_table import PredictionTable

    check_outputs([request.output], [*prediction.inputs, *used])
    usual = ("name",) if isinstance(prediction.source, Folders) else ()
    return PredictionTable(prediction, request.keep or usual, request.output)


def _names(text: str) -> tuple[str, ...]:
    if not all(names := tuple(map(str.strip, text.split(",")))):
        raise argparse.ArgumentTypeError("expected columns' names, with commas between them")
    return names
