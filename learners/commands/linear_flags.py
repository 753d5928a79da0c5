"""The flags of LIBLINEAR's `train`, and the learner that they ask for."""

import argparse
import math
import re
from collections.abc import Callable
from typing import Any

from chares.learners.commands.flags import Parser
from chares.learners.liblinear.solvers import SOLVERS
from chares.learners.linear.solving import Linear
from chares.learners.strategies.strategy import ProblemKind

_UNPENALISED, _SEARCHED = (0, 2, 5, 6, 11), (0, 2, 11)
# Single precision can bear out no less, and an objective this near is the optimum for any use.
_LEAST_TOLERANCE = 1e-5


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
    flags.s = (2 if flags.C else 1) if flags.s is None else flags.s
    flags.v = flags.v or (5 if flags.C else None)
    if flags.C and flags.s not in _SEARCHED:
        parser.error(f"-C searches with {_listed(_SEARCHED)}, not -s {flags.s}")
    if flags.R and flags.s not in _UNPENALISED:
        parser.error(f"-R works with {_listed(_UNPENALISED)}, not -s {flags.s}")
    if flags.R and flags.B != 1:
        parser.error("-R needs -B 1")
    if flags.s == 21 and flags.B >= 0:
        parser.error("-s 21 takes no -B: its rho is the intercept")
    return flags


def learner_for(flags: argparse.Namespace) -> Linear:
    solver = SOLVERS[flags.s]
    plain, settings = solver.plain, dict[str, Any]()
    if plain.task == "detection":
        settings["nu"] = flags.n
    else:
        settings |= {"C": flags.c or 1.0, "bias": max(flags.B, 0.0)}
    if plain.task == "regression":
        settings["epsilon"] = 0.1 if flags.p is None else flags.p
    if plain.task == "classification" and flags.w:
        weights = settings["class_weights"] = dict.fromkeys(dict(flags.w), 1.0)
        for label, weight in flags.w:
            weights[label] *= weight
    if flags.R:
        settings["penalise_bias"] = False
    if flags.e is not None:
        assert plain.tolerance is not None
        least = (
            1e-12
            if plain.traits.kind is ProblemKind.SUM
            else min(_LEAST_TOLERANCE, plain.tolerance / 10)
        )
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
    add(
        "-B",
        type=bias,
        default=-1.0,
        metavar="BIAS",
        help="an extra feature; default: -1, for none",
    )
    add("-R", action="store_true", help="do not penalise the bias; needs -B 1")
    add(
        "-w",
        type=_weight,
        action="append",
        metavar="LABEL WEIGHT",
        help="as in -w1 5: scales a class's cost",
    )
    add("-v", type=_folds, metavar="FOLDS", help="cross-validate, and write no model")
    add("-C", action="store_true", help="search for the best -c and -p, and write no model")
    add("-m", type=int, metavar="THREADS", help="multi-core LIBLINEAR's; ignored, see chares -n")
    add("-q", action="store_true", help="print only results and warnings")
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
    return int(whole(label)), _number(lambda x: x >= 0, "a weight of at least 0, as in -w1 5")(
        weight
    )


def _folds(text: str) -> int:
    return int(_number(lambda x: x.is_integer() and 2 <= x <= 1000, "2 to 1000 folds")(text))


def _listed(solvers: tuple[int, ...]) -> str:
    return f"-s {', '.join(map(str, solvers[:-1]))} or {solvers[-1]}"
