"""`chares linear predict [-b 1] [-q] TEST_FILE MODEL_FILE OUTPUT_FILE`

It works in double precision, so that for one model it writes the file that LIBLINEAR does.
"""

import argparse
import dataclasses
import math
from pathlib import Path

import numpy as np

import chares
from chares import temporary_directory
from chares.learners import console
from chares.learners.commands.flags import Parser
from chares.learners.console import print_result
from chares.learners.data import model_file
from chares.learners.data.libsvm import Libsvm
from chares.learners.data.outputs import check_outputs
from chares.learners.data.source import is_pipe
from chares.learners.data.store import writing
from chares.learners.liblinear import model_text
from chares.learners.liblinear.model_text import TextModel
from chares.learners.linear.scorer import probabilities
from chares.learners.metrics.regression import RegressionScores, error_sums
from chares.native import linear, parse
from chares.native.arrays import Doubles


def main(arguments: list[str]) -> None:
    flags = _parser().parse_intermixed_args(arguments)
    if chares.rank() != 0:
        return
    source = Libsvm(flags.data).for_prediction()
    check_outputs([flags.output], [source, *model_text.files_of(flags.model)])
    if not is_pipe(flags.model) and model_file.is_model(flags.model):
        from chares.learners.commands import linear_multilabel

        return linear_multilabel.predict(flags, source)
    model = model_text.read(flags.model)
    if flags.b and not model.solver.plain.traits.logistic:
        raise chares.InputError(
            f"-b 1 needs logistic regression (-s 0, 6 or 7), and {flags.model} is "
            f"{model.solver.name}"
        )
    parts, right, total, has_zero = [], 0, 0, False
    with temporary_directory() as spool, writing(flags.output) as file:
        if flags.b:
            file.write(f"labels {' '.join(map(str, model.labels))}\n".encode())
        for piece in source.split(spool):
            parsed = source.parse(piece)
            if len(parsed.further):
                raise chares.InputError(
                    f"{piece.place(int(parsed.further[0, 0]))}: it has several labels, and "
                    f"{flags.model} gives one; train it with --multilabel"
                )
            if model.first_index and not parsed.rows.ids.all():
                has_zero = True
            scores = _scores(model, parsed)
            predicted = _predicted(model, scores)
            file.write(_lines(predicted, scores if flags.b else None).encode())
            known = ~np.isnan(parsed.labels)
            parts.append(error_sums(parsed.labels[known], predicted[known]))
            right, total = right + int((parsed.labels == predicted).sum()), total + len(predicted)
        if not total:
            raise chares.InputError(f"{source} has no examples")
        if has_zero:
            raise chares.InputError(
                f"the indices of {source} start from 0, and those of {flags.model} from 1; add 1 "
                "to each index, or train the model again on data whose indices start from 0"
            )
    if not any(parts):
        console.note(f"{source} has no labels to score against")
    elif flags.json or not flags.q:
        _report(flags.json, model, RegressionScores.of(parts), right)


def _parser() -> argparse.ArgumentParser:
    parser = Parser(prog="chares linear predict", description="Applies a model to a LIBSVM file.")
    parser.add_argument("data", metavar="TEST_FILE")
    parser.add_argument("model", type=Path, metavar="MODEL_FILE")
    parser.add_argument("output", type=Path, metavar="OUTPUT_FILE")
    parser.add_argument("-b", type=int, choices=[0, 1], default=0, help="1 adds probabilities")
    parser.add_argument("-q", action="store_true", help="do not print the accuracy")
    parser.add_json()
    return parser


def _scores(model: TextModel, parsed: parse.ParsedLibsvm) -> Doubles:
    rows = dataclasses.replace(parsed.rows, ids=parsed.rows.ids - model.first_index)
    return linear.exact_scores(rows, parsed.exact_values.copy(), model.weights) + model.intercepts


def _predicted(model: TextModel, scores: Doubles) -> Doubles:
    if model.solver.plain.task == "regression":
        return scores[:, 0]
    labels = np.array(model.labels or [1, -1], np.float64)
    # With two classes, the first column favours the first label.
    chosen = np.where(scores[:, 0] <= 0, 1, 0) if len(labels) == 2 else scores.argmax(axis=1)
    return np.asarray(labels[chosen], np.float64)


def _lines(predicted: Doubles, scores: Doubles | None) -> str:
    if scores is None:
        return "".join(f"{value:.17g}\n" for value in predicted.tolist())
    table = probabilities(np.hstack([scores, -scores]) if scores.shape[1] == 1 else scores)
    line = "%d" + " %g" * table.shape[1] + "\n"
    return "".join(line % tuple(row) for row in np.column_stack([predicted, table]).tolist())


def _report(as_json: bool, model: TextModel, errors: RegressionScores, right: int) -> None:
    if model.solver.plain.task == "regression":
        correlation = math.nan if errors.squared_correlation is None else errors.squared_correlation
        text = (
            f"Mean squared error = {errors.mean_squared_error:g} (regression)\n"
            f"Squared correlation coefficient = {correlation:g} (regression)"
        )
        print_result(as_json, dataclasses.asdict(errors), text)
        return
    total = errors.examples
    figures = {"examples": total, "correct": right, "accuracy": right / total}
    print_result(as_json, figures, f"Accuracy = {right / total * 100:g}% ({right}/{total})")
