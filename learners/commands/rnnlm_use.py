"""What `chares rnnlm` prints for `-test`, `-nbest` and `-gen`, by the toolkit's rules."""

import argparse
import itertools
import math
from pathlib import Path
from typing import Any

import numpy as np

from chares import InputError, temporary_directory
from chares.learners.data.source import TextSource
from chares.learners.data.text import Text
from chares.learners.language.corpus import END_WORD, EncodedText
from chares.learners.language.model import LanguageModel
from chares.learners.language.nbest import moses_fields, numbered_lines
from chares.native.arrays import Doubles

# The log10 probability of an unknown word: in a list, and in a text if another model knows it.
_IN_A_LIST, _IN_A_TEXT = -5.0, -8.0

Outcome = tuple[dict[str, Any], list[str]]  # as JSON, and as lines


def test(model: LanguageModel, flags: argparse.Namespace) -> Outcome:
    text = Text(flags.test, flags.encoding, errors=flags.errors)
    with temporary_directory() as folder:
        hypotheses = _hypotheses(text, folder) if flags.nbest else None
        passages = _passages(text, hypotheses, folder)
        judged = [model.score_tokens(each, is_running=not flags.nbest) for each in passages]
        logs, known = map(np.concatenate, zip(*judged, strict=True))
        other = np.zeros(len(logs))
        if flags.lm_prob:
            other = _chances(TextSource(flags.lm_prob), len(logs), folder)
    weight, floor = flags.weight if flags.lm_prob else 1, _IN_A_LIST if flags.nbest else _IN_A_TEXT
    share = np.where(known, 1 - weight, 1 if flags.nbest else 1 - weight)
    both = _log10(weight * known * 10**logs + share * other, floor)
    totals = {"net": np.where(known, logs, floor), "other": _log10(other, floor), "combine": both}
    counted = known | (other > 0) | flags.nbest
    names = list(totals) if flags.lm_prob else ["net"]
    sums = {name: float(totals[name][counted].sum()) for name in names}
    perplexities = {name: 10 ** min(-each / int(counted.sum()), 300) for name, each in sums.items()}
    scores = []
    if hypotheses:  # a blank line gets the score of no words, and is in no total
        found, empty = iter(np.add.reduceat(both, passages[0].ends[:-1]).tolist()), model.score("")
        scores = [empty if words is None else next(found) for words in hypotheses]
    lines = [f"{score:f}" for score in scores]
    if flags.debug or not flags.nbest:
        lines += _summary(sums, perplexities, weight)
    figures: dict[str, Any] = {"scores": scores, "log10": sums, "perplexity": perplexities}
    return figures, lines


def generate(model: LanguageModel, tokens: int, seed: int) -> None:
    drawn = model.endless_text(np.random.default_rng(seed))
    for word in itertools.islice(drawn, tokens):
        print("\n" if word == END_WORD else word.decode(errors="replace") + " ", end="")


def _summary(sums: dict[str, float], perplexities: dict[str, float], weight: float) -> list[str]:
    mix = f" {weight:f}*rnn + {1 - weight:f}*other_lm"
    titles = {"net": "", "other": " given by other lm", "combine": mix}
    lines = [f"test log probability{titles[name]}: {each:f}" for name, each in sums.items()]
    return ["", *lines, "", *(f"PPL {name}: {each:f}" for name, each in perplexities.items())]


def _hypotheses(text: Text, spool: Path) -> list[str | None]:
    """The words of each line of `id words`, or of Moses's list. A blank line has None."""
    found: list[str | None] = []
    for span in text.spans(spool):
        for _, line in span.without_blank_end().all_lines():
            fields = moses_fields(line) or [each.decode() for each in line.split(None, 1)]
            found.append("".join(fields[1:2]) if fields else None)
    return found


def _passages(text: Text, listed: list[str | None] | None, spool: Path) -> list[EncodedText]:
    if listed is not None:
        hypotheses = [words for words in listed if words is not None]
        passages = [EncodedText.of(hypotheses)] if hypotheses else []
    else:
        passages = list(EncodedText.all_of(text, spool))
    if not passages:
        raise InputError(f"{text} has no sentences")
    return passages


def _chances(source: TextSource, tokens: int, spool: Path) -> Doubles:
    chances = []
    for span, line, cells in numbered_lines(source, spool):
        try:
            chances.append(float(cells[0]))
        except ValueError:
            chances.append(math.nan)
        if not 0 <= chances[-1] <= 1:
            raise InputError(f"{span.place(line)}: expected a probability, not {cells[0][:40]!r}")
    if len(chances) != tokens:
        raise InputError(
            f"{source} has {len(chances):,} probabilities, but the text has {tokens:,} tokens, "
            "with the end of each sentence"
        )
    return np.array(chances)


def _log10(chances: Doubles, floor: float) -> Doubles:
    logs: Doubles = np.log10(chances, out=np.full(len(chances), floor), where=chances > 0)
    return logs
