"""`chares rnnlm` trains or applies an RNN, with the flags and output of the RNNLM toolkit."""

import argparse
import dataclasses
import functools
import itertools
import math
from pathlib import Path

import numpy as np

import chares
from chares.learners import RNNLM, console, learn
from chares.learners.commands.flags import CompatibleParser, settings_from
from chares.learners.commands.launching import job_beside
from chares.learners.data.outputs import check_outputs
from chares.learners.data.source import TextSource
from chares.learners.data.store import copy_file, is_stream
from chares.learners.data.text import Text
from chares.learners.engine import driver
from chares.learners.language import blank_lines
from chares.learners.language.blank_lines import ToolkitText
from chares.learners.language.corpus import END_WORD, EncodedText
from chares.learners.language.learners import CELLS
from chares.learners.language.model import LanguageModel
from chares.learners.language.nbest import moses_fields, numbered_lines
from chares.learners.language.toolkit import UNKNOWN_LOG10, ToolkitModel
from chares.learners.settings import real_number, whole_number
from chares.native.arrays import Doubles

_NAME = "model"
_TOOLKIT_SIZES = {"hidden": 30, "classes": 100}  # A gated network has the defaults of RNNLM.
# The toolkit gives an unknown word these log10 probabilities: the first in an n-best list, and the
# second in a text, if the other model knows the word.
_UNKNOWN_IN_LIST, _UNKNOWN_IN_TEXT = -5.0, UNKNOWN_LOG10

_Output = tuple[dict[str, object], list[str]]  # It is printed as JSON, or else as these lines.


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
        scores, more = _test(load(), flags)
        figures, lines = figures | scores, lines + more
    if flags.json or lines:
        console.print_result(flags.json, figures, "\n".join(lines))
    if flags.gen:
        _generate(load(), flags.gen, flags.seed)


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
        TextSource(path).paths()  # A missing file is reported now, and not after training.


def _train(parser: CompatibleParser, flags: argparse.Namespace, arguments: list[str]) -> _Output:
    def text(path: str) -> Text:
        return ToolkitText(path, flags.encoding, errors=flags.errors).beside(Path.cwd())

    train = text(flags.train)
    dev = text(flags.valid) if flags.valid else None
    with parser.naming_flags():
        schedule = "halving" if flags.epochs is None else "linear"
        settings = settings_from(flags, RNNLM)
        if flags.cell == "sigmoid":
            settings = _TOOLKIT_SIZES | {"shuffle": flags.independent} | settings
        learner = RNNLM(**settings, schedule=schedule)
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
    parser.number("-hidden", "hidden", int, "units; default 30, or 200 gated ones")
    parser.number("-class", "classes", int, "of words; default 100, or for a gated cell 2√words")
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
    parser.number("-debug", "debug", int, "0 leaves out progress; 2 lists the words of -test")
    parser.number("--epochs", "epochs", int, "so many, at a falling rate, in place of halving")
    parser.add_argument("--cell", choices=CELLS, default="sigmoid", help="default sigmoid")
    parser.number("--layers", "layers", int, "of a gated network; default 1")
    parser.number("--dropout", "dropout", float, "of a gated network; default by the epochs")
    parser.add_argument("--tied", action="store_true", help="share input and output vectors")
    parser.set_defaults(weight=0.75, gen=0, seed=1, debug=1)
    return parser


def _test(model: LanguageModel, flags: argparse.Namespace) -> _Output:
    """Scores the text or the n-best list by the toolkit's rules, mixed with any `-lm-prob`."""
    text = ToolkitText(flags.test, flags.encoding, errors=flags.errors)
    with chares.temporary_directory() as folder:
        hypotheses = _hypotheses(text, folder) if flags.nbest else None
        passages = _passages(model, text, hypotheses, folder)
        scored = [model.score_tokens(each, is_running=not flags.nbest) for each in passages]
        logs, known = map(np.concatenate, zip(*scored, strict=True))
        other = np.zeros(len(logs))
        if flags.lm_prob:
            other = _read_probabilities(TextSource(flags.lm_prob), len(logs), folder)
    weight = flags.weight if flags.lm_prob else 1
    floor = _UNKNOWN_IN_LIST if flags.nbest else _UNKNOWN_IN_TEXT
    # In a list, the other model alone scores a word that the RNN does not know.
    other_weight = np.where(known, 1 - weight, 1) if flags.nbest else 1 - weight
    both = _log10(weight * known * 10**logs + other_weight * other, floor)
    totals = {"net": np.where(known, logs, floor), "other": _log10(other, floor), "combine": both}
    counted = known | (other > 0) | flags.nbest
    names = list(totals) if flags.lm_prob else ["net"]
    sums = {name: float(totals[name][counted].sum()) for name in names}
    perplexities = {name: 10 ** min(-each / int(counted.sum()), 300) for name, each in sums.items()}
    scores = []
    if hypotheses:  # A blank line gets the score of no words, and is in no total.
        found = iter(np.add.reduceat(both, passages[0].ends[:-1]).tolist())
        empty = model.score("")
        scores = [empty if words is None else next(found) for words in hypotheses]
    lines = [f"{score:f}" for score in scores]
    if flags.debug > 1 and not (flags.nbest or flags.json):
        lines += _table(model, passages, [10**logs, other] if flags.lm_prob else [10**logs])
    if flags.debug or not flags.nbest:
        lines += _summary(sums, perplexities, weight)
    return {"scores": scores, "log10": sums, "perplexity": perplexities}, lines


def _generate(model: LanguageModel, tokens: int, seed: int) -> None:
    drawn = model.endless_text(np.random.default_rng(seed))
    for word in itertools.islice(drawn, tokens):
        print("\n" if word == END_WORD else word.decode(errors="replace") + " ", end="")


def _table(model: LanguageModel, passages: list[EncodedText], columns: list[Doubles]) -> list[str]:
    """Lists each token's number, its probability under each model, and its word."""
    is_mixed = len(columns) > 1
    lines = [f"Index   P(NET)          {'P(LM)           ' * is_mixed}Word"]
    lines.append("-" * (50 if is_mixed else 34))
    words = (each.words[token] for each in passages for token in each.tokens[1:].tolist())
    indices = np.concatenate([model.indices_of(each)[1:] for each in passages]).tolist()
    for index, word, *chances in zip(indices, words, *columns, strict=True):
        if index < 0:
            lines.append("-1\t" + "0\t\t" * len(columns) + "OOV")
        else:
            cells = (f"{each:.10f}" for each in chances)
            lines.append("\t".join([str(index), *cells, word.decode()]))
    return lines


def _summary(sums: dict[str, float], perplexities: dict[str, float], weight: float) -> list[str]:
    mix = f" {weight:f}*rnn + {1 - weight:f}*other_lm"
    titles = {"net": "", "other": " given by other lm", "combine": mix}
    lines = [f"test log probability{titles[name]}: {each:f}" for name, each in sums.items()]
    return ["", *lines, "", *(f"PPL {name}: {each:f}" for name, each in perplexities.items())]


def _hypotheses(text: Text, spool: Path) -> list[str | None]:
    """Returns the words of each line of `id words` or of Moses's list, or None if it is blank."""
    found: list[str | None] = []
    for span in text.spans(spool):
        for _, line in span.without_blank_end().all_lines():
            fields = moses_fields(line) or [each.decode() for each in line.split(None, 1)]
            found.append("".join(fields[1:2]) if fields else None)
    return found


def _passages(
    model: LanguageModel, text: Text, listed: list[str | None] | None, spool: Path
) -> list[EncodedText]:
    if listed is not None:
        hypotheses = [words for words in listed if words is not None]
        passages = [EncodedText.of(hypotheses)] if hypotheses else []
    elif isinstance(model, ToolkitModel):
        passages = list(blank_lines.verbatim(text, spool))
    else:
        passages = list(blank_lines.encoded(text, spool))
    if not passages:
        raise chares.InputError(f"{text} has no sentences")
    return passages


def _read_probabilities(source: TextSource, tokens: int, spool: Path) -> Doubles:
    probabilities = []
    for span, line, cells in numbered_lines(source, spool):
        try:
            probabilities.append(float(cells[0]))
        except ValueError:
            probabilities.append(math.nan)
        if not 0 <= probabilities[-1] <= 1:
            raise chares.InputError(
                f"{span.place(line)}: expected a probability, not {cells[0][:40]!r}"
            )
    if len(probabilities) != tokens:
        raise chares.InputError(
            f"{source} has {len(probabilities):,} probabilities, but the text has {tokens:,} "
            "tokens, with the end of each sentence"
        )
    return np.array(probabilities)


def _log10(probabilities: Doubles, floor: float) -> Doubles:
    logs: Doubles = np.log10(
        probabilities, out=np.full(len(probabilities), floor), where=probabilities > 0
    )
    return logs
