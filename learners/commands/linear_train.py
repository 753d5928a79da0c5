"""`chares linear train [FLAGS] TRAINING_FILE [MODEL_FILE]`, with the flags of LIBLINEAR's."""

import argparse
import dataclasses
import functools
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import chares
from chares.learners import console
from chares.learners.commands.flags import Parser
from chares.learners.commands.linear_in_memory import InMemory
from chares.learners.console import print_result
from chares.learners.data.libsvm import Libsvm
from chares.learners.data.outputs import check_outputs
from chares.learners.liblinear.cost_schedule import Outcome, cost_schedule
from chares.learners.liblinear.solvers import MOST_COST, SOLVERS
from chares.learners.linear.base import Linear
from chares.learners.linear.learner import ADVICE
from chares.learners.strategies.strategy import ProblemKind

if TYPE_CHECKING:
    from chares.learners.commands.linear_job import InJob

_UNPENALISED, _SEARCHED = (0, 2, 5, 6, 11), (0, 2, 11)
# Single precision cannot confirm a smaller gap, and one this small is the optimum for any use.
_LEAST_TOLERANCE = 1e-5


def main(arguments: list[str]) -> None:
    flags = parse(arguments)
    data = Libsvm(flags.data, folder=Path.cwd(), whole_classes=True)
    learner = learner_for(flags)
    flags.multilabel |= learner.task == "classification" and data.looks_multilabel()
    data = dataclasses.replace(data, multilabel=flags.multilabel)
    output = Path(flags.model or f"{'stdin' if flags.data == '-' else Path(flags.data).name}.model")
    if not flags.v:
        check_outputs([output], [data])
    with console.showing("warnings" if flags.q else "all"):
        if small := InMemory.if_small(flags, learner, data, output, arguments):
            return _run(small, flags, learner, output)
        from chares.learners.commands.linear_job import launched

        with launched(flags, learner, data, output, arguments) as job:
            return _run(job, flags, learner, output)


def _run(
    trainer: "InMemory | InJob", flags: argparse.Namespace, learner: Linear, output: Path
) -> None:
    if flags.C:
        if not flags.solver_was_given and chares.rank() == 0:
            console.note("No solver was given, so -C uses -s 2")
        schedule = functools.partial(cost_schedule, learner, flags.c, flags.p)
        _show_search(flags, trainer.search(schedule))
    elif flags.v:
        _show_validation(flags, *trainer.validate())
    elif chares.rank() != 0:
        trainer.train(output)
    else:
        is_zero_based, report = trainer.train(output)
        if is_zero_based:
            console.note(
                f"The indices of {flags.data} start from 0, and the model says so. LIBLINEAR's own "
                "predict counts from 1, and needs each of them one higher."
            )
        if flags.json or not flags.q:
            text = str(dataclasses.replace(whole := report(), name=flags.data))
            print_result(flags.json, dataclasses.asdict(whole), text)


def _show_validation(flags: argparse.Namespace, pooled: Any, converged: bool, cv: Any) -> None:
    """Prints the pooled scores. `cv` makes the whole `CrossValidation`, which only JSON shows."""
    _warn_if_short(converged)
    if SOLVERS[flags.s].plain.task == "regression":
        correlation = math.nan if pooled.squared_correlation is None else pooled.squared_correlation
        text = (
            f"Cross Validation Mean squared error = {pooled.mean_squared_error:g}\n"
            f"Cross Validation Squared correlation coefficient = {correlation:g}"
        )
    elif flags.multilabel:
        from chares.learners.commands.linear_multilabel import score_lines

        text = score_lines(pooled, "Cross Validation ")
    else:
        text = f"Cross Validation Accuracy = {100 * pooled.accuracy:g}%"
    print_result(flags.json, flags.json and dataclasses.asdict(cv()), text)


def _show_search(flags: argparse.Namespace, trials: list[Outcome]) -> None:
    tried, task = [(x.settings, x.figure) for x in trials], SOLVERS[flags.s].plain.task
    if task == "regression":
        rows = [{"C": x["C"], "p": x["epsilon"], "error": error} for x, error in tried]
        best = min(rows, key=lambda row: row["error"])
        details = ["p={p:7.2f}\tMean squared error={error:g}".format(**row) for row in rows]
        verdict = "Best C = {C:g} Best p = {p:g}  CV MSE = {error:g}".format(**best)
    else:
        key, name = ("micro_f1", "micro F1") if flags.multilabel else ("accuracy", "accuracy")
        rows = [{"C": x["C"], key: figure} for x, figure in tried]
        best = max(rows, key=lambda row: row[key])
        details = [f"rate={100 * row[key]:g}" for row in rows]
        verdict = f"Best C = {best['C']:g}  CV {name} = {100 * best[key]:g}%"
    _warn_if_short(trials[rows.index(best)].converged)
    if 2 * best["C"] > MOST_COST[task] and chares.rank() == 0:
        console.warn("the best C is the largest that the search tries; a larger one may be better")
    lines = [
        f"log2c={math.log2(row['C']):7.2f}\t{text}" for row, text in zip(rows, details, strict=True)
    ]
    opening = f"Doing parameter search with {flags.v}-fold cross validation."
    text = "\n".join([opening, *([] if flags.q else lines), verdict])
    print_result(flags.json, {"best": best, "trials": rows}, text)


def _warn_if_short(converged: bool) -> None:
    if chares.rank() == 0 and not converged:
        console.warn(f"a fold stopped short of its tolerance; {ADVICE}")


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = _parser()
    # argparse has no flags with a number in their name, and would take "-1e-3" for a flag.
    joined, rest = [], iter(arguments)
    for word in rest:
        if weighted := re.fullmatch(r"-w([-+]?[\d.]+)", word):
            word = f"-w={weighted[1]} {next(rest, '')}"
        elif re.fullmatch("-[scpneBv]", word):
            word = f"{word}={next(rest, '')}"
        joined.append(word)
    flags = parser.parse_intermixed_args(joined)

    flags.solver_was_given = flags.s is not None
    if flags.s is None:
        flags.s = 2 if flags.C else 1
    if flags.C and not flags.v:
        flags.v = 5
    if flags.C and flags.s not in _SEARCHED:
        parser.error(f"-C searches with {_listed(_SEARCHED)}, not -s {flags.s}")
    if flags.R and flags.s not in _UNPENALISED:
        parser.error(f"-R works with {_listed(_UNPENALISED)}, not -s {flags.s}")
    if flags.R and flags.B != 1:
        parser.error("-R needs -B 1")
    if flags.multilabel and SOLVERS[flags.s].plain.task != "classification":
        parser.error(f"--multilabel needs a classifier, and not -s {flags.s}")
    if flags.s == 21 and flags.B >= 0:
        parser.error("-s 21 takes no -B: its rho is the intercept")
    return flags


def learner_for(flags: argparse.Namespace) -> Linear:
    solver = SOLVERS[flags.s]
    plain, settings = solver.plain, dict[str, object]()
    if plain.task == "detection":
        settings["nu"] = flags.n
    else:
        settings |= {"C": flags.c or 1.0, "bias": max(flags.B, 0.0)}
    if plain.task == "regression":
        settings["epsilon"] = 0.1 if flags.p is None else flags.p
    if plain.task == "classification" and flags.w:
        weights = settings["class_weights"] = {label: 1.0 for label, _ in flags.w}
        for label, weight in flags.w:
            weights[label] *= weight
    if flags.R:
        settings["penalise_bias"] = False
    if flags.e is not None:
        assert plain.tolerance is not None
        least = min(_LEAST_TOLERANCE, plain.tolerance / 10)
        if plain.traits.kind is ProblemKind.SUM:
            least = 1e-12
        settings["tolerance"] = min(max(plain.tolerance * flags.e / solver.epsilon, least), 1e3)
    return solver.make(**settings)


def _parser() -> argparse.ArgumentParser:
    listing = "\n".join(f"  {number:>2}  {each.summary}" for number, each in SOLVERS.items())
    parser = Parser(
        prog="chares linear train",
        description="Trains on a LIBSVM file, and writes a model that LIBLINEAR reads.",
        epilog=f"solvers:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add, positive = parser.add_argument, _number(lambda x: x > 0, "a number above 0")
    add("data", metavar="TRAINING_FILE")
    add("model", nargs="?", metavar="MODEL_FILE", help="default: the first's name and .model, here")
    add("-s", type=int, choices=SOLVERS, metavar="SOLVER", help="default: 1, or 2 with -C")
    add("-c", type=positive, metavar="COST", help="default: 1")
    tube = _number(lambda x: x >= 0, "a number of at least 0")
    add("-p", type=tube, metavar="EPSILON", help="the error that regression ignores; default: 0.1")
    share = _number(lambda x: 0 < x <= 1, "a share above 0 and up to 1; for ranks, write chares -n")
    add("-n", type=share, default=0.5, metavar="NU", help="the share of outliers; default: 0.5")
    add("-e", type=positive, metavar="TOLERANCE", help="the defaults are LIBLINEAR's")
    bias = _number(lambda x: True, "a number")
    summary = "an extra feature; default: -1, for none"
    add("-B", type=bias, default=-1.0, metavar="BIAS", help=summary)
    add("-R", action="store_true", help="do not penalise the bias; needs -B 1")
    summary = "as in -w1 5: scales a class's cost"
    add("-w", type=_weight, action="append", metavar="LABEL WEIGHT", help=summary)
    add("-v", type=_folds, metavar="FOLDS", help="cross-validate, and write no model")
    add("-C", action="store_true", help="search for the best -c and -p, and write no model")
    add("-m", type=int, metavar="THREADS", help="multi-core LIBLINEAR's; ignored, see chares -n")
    add("-q", action="store_true", help="print only results and warnings")
    summary = "a line has any number of labels, joined by commas; default: if the file starts so"
    add("--multilabel", action="store_true", help=summary)
    parser.add_json()
    return parser


def _number(is_allowed: Callable[[float], bool], wanted: str) -> Callable[[str], float]:
    def convert(text: str) -> float:
        try:
            if math.isfinite(number := float(text)) and is_allowed(number):
                return number
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"expected {wanted}, not {text!r}")

    return convert


def _weight(text: str) -> tuple[int, float]:
    label, _, weight = text.partition(" ")
    whole = _number(float.is_integer, "a whole number as the label, as in -w1 5")
    factor = _number(lambda x: x >= 0, "a weight of at least 0, as in -w1 5")
    return int(whole(label)), factor(weight)


def _folds(text: str) -> int:
    return int(_number(lambda x: x.is_integer() and 2 <= x <= 1000, "2 to 1000 folds")(text))


def _listed(solvers: tuple[int, ...]) -> str:
    return f"-s {', '.join(map(str, solvers[:-1]))} or {solvers[-1]}"
