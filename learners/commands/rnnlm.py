"""`chares rnnlm -train FILE -valid FILE -rnnlm FILE [FLAGS]`, or with `-test FILE` or `-gen N`"""

import argparse
import dataclasses
import functools
from pathlib import Path

import chares
from chares.learners import RNNLM, LanguageModel, console, learn, read
from chares.learners.commands import rnnlm_use
from chares.learners.commands.flags import CompatibleParser, given
from chares.learners.commands.launching import job_beside
from chares.learners.console import print_result
from chares.learners.data.outputs import check_outputs
from chares.learners.data.source import TextSource
from chares.learners.data.store import copy_file, is_stream
from chares.learners.engine import driver
from chares.learners.settings import real_number, whole_number

_NAME = "model"


def main(arguments: list[str]) -> None:
    parser = _parser()
    flags = parser.parse_args(arguments)
    _check(parser, flags)
    figures, lines = _train(parser, flags, arguments) if flags.train else ({}, [])
    if chares.rank() != 0:
        return
    load = functools.cache(
        lambda: LanguageModel.load(flags.rnnlm, encoding=flags.encoding, errors=flags.errors)
    )
    if flags.test:
        scores, more = rnnlm_use.test(load(), flags)
        figures, lines = figures | scores, lines + more
    if flags.json or lines:
        print_result(flags.json, figures, "\n".join(lines))
    if flags.gen:
        rnnlm_use.generate(load(), flags.gen, flags.seed)


def _check(parser: CompatibleParser, flags: argparse.Namespace) -> None:
    if not (flags.train or flags.test or flags.gen):
        parser.error("one of -train, -test and -gen is needed")
    if flags.train and not (flags.valid or flags.epochs):
        parser.error("-train needs -valid, or else --epochs")
    if (flags.nbest or flags.lm_prob) and not flags.test:
        parser.error("-nbest and -lm-prob go with -test")
    if flags.gen and flags.json:
        parser.error("-gen prints text, so it takes no --json")
    if is_stream(flags.rnnlm):
        parser.error("-rnnlm names a file, and not a stream")
    if flags.train and flags.test == "-":
        parser.error("-test - cannot follow -train in one command")
    with parser.naming_flags():
        real_number("weight", flags.weight, 0, 1)
        whole_number("gen", flags.gen, 0, 2**63 - 1)
        whole_number("seed", flags.seed, 0, 2**63 - 1)
    for path in filter(None, [flags.test, flags.lm_prob]):
        TextSource(path).paths()  # now, so that a slip costs no training


def _train(
    parser: CompatibleParser, flags: argparse.Namespace, arguments: list[str]
) -> rnnlm_use.Outcome:
    train, dev = (
        path and read.text(path, encoding=flags.encoding, errors=flags.errors).beside(Path.cwd())
        for path in (flags.train, flags.valid)
    )
    with parser.naming_flags():
        schedule = "halving" if flags.epochs is None else "linear"
        learner = RNNLM(**given(flags, RNNLM), schedule=schedule, shuffle=flags.independent)
        declared = learn(data=train, dev=dev, learner=learner, epochs=flags.epochs, seed=flags.seed)
    inputs = flags.train, flags.valid, flags.test, flags.lm_prob
    check_outputs([flags.rnnlm], [TextSource(each) for each in inputs if each])
    with (
        job_beside(flags.rnnlm, arguments, declared.recipe) as directory,
        console.showing("warnings" if flags.debug == 0 else "all"),
    ):
        report = driver.build({_NAME: declared.recipe}, directory)[_NAME]
        if chares.rank() == 0:
            copy_file(Path(report.model), flags.rnnlm)
    report = dataclasses.replace(report, name=flags.train, model=str(flags.rnnlm))
    return dataclasses.asdict(report), [str(report)] if flags.debug else []


def _parser() -> CompatibleParser:
    parser = CompatibleParser(
        "rnnlm", "Trains or applies an RNN, with the flags of the RNNLM toolkit."
    )
    parser.add_argument("-rnnlm", type=Path, required=True, metavar="FILE", help="the model")
    parser.add_argument("-train", metavar="FILE", help="the text, with a sentence on each line")
    parser.add_argument("-valid", metavar="FILE", help="text that says when to halve the rate")
    parser.number("-hidden", "hidden", int, "units; default 30")
    parser.number("-class", "classes", int, "of words; default 100")
    parser.number("-bptt", "bptt", int, "steps that an error goes back; default: to the start")
    parser.number("-alpha", "rate", float, "the first rate of the outputs; default 0.1")
    parser.number("-beta", "decay", float, "weight decay a word; default 4.6 / the text's tokens")
    parser.number("-min-improvement", "min_improvement", float, "of an epoch; default 1.003")
    parser.add_argument("-independent", action="store_true", help="start each sentence afresh")
    parser.add_argument("-test", metavar="FILE", help="text to score, or - for standard input")
    parser.add_argument("-nbest", action="store_true", help="score each line of `id words`")
    parser.add_argument("-lm-prob", metavar="FILE", help="another model's probability a token")
    parser.number("-lambda", "weight", float, "the RNN's weight beside -lm-prob; default 0.75")
    parser.number("-gen", "gen", int, "print so many random words")
    parser.number("-rand-seed", "seed", int, "default 1")
    parser.number("-debug", "debug", int, "0 leaves out progress, and the totals after -nbest")
    parser.number("--epochs", "epochs", int, "so many, at a falling rate, in place of halving")
    parser.set_defaults(hidden=30, classes=100, weight=0.75, gen=0, seed=1, debug=1)
    return parser
