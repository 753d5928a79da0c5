"""`chares ngram score` prints a line of scores for each line of a text."""

import argparse
import json
from pathlib import Path

from chares.learners.commands.launching import run_and_print
from chares.learners.data.span import Span
from chares.learners.data.text import Text
from chares.learners.engine.applying import Prediction
from chares.learners.language.corpus import pieces_of
from chares.learners.language.model import LanguageModel

_FIELDS = "log10", "tokens", "unknown", "perplexity"


def score(flags: argparse.Namespace) -> None:
    text = Text(flags.text, flags.encoding, Path.cwd(), errors=flags.errors)
    text.paths()  # A missing text is reported before the model is read.
    model = LanguageModel.load(flags.model.absolute())
    run_and_print(LineScores(model, text, flags.json), Path.cwd())


class LineScores(Prediction[Span]):
    """A line's perplexity counts its unknown words, or junk would score better than prose."""

    may_be_empty = uses_threads = True
    effort = 0.05

    def __init__(self, model: LanguageModel, text: Text, as_json: bool) -> None:
        self._model, self._text, self._as_json, self.inputs = model, text, as_json, [text]

    def pieces(self, spool: Path) -> list[Span]:
        return pieces_of(self._text, spool, keeps_context=False)

    def apply(self, piece: Span) -> str:
        logs, tokens, unknown = self._model.score_lines(piece.checked()).T
        perplexities = 10 ** (-logs / tokens).clip(max=300)
        columns = logs, tokens.astype(int), unknown.astype(int), perplexities
        rows = zip(*(each.tolist() for each in columns), strict=True)
        if self._as_json:
            return "".join(json.dumps(dict(zip(_FIELDS, x, strict=True))) + "\n" for x in rows)
        return "".join(map("%.6f\t%d\t%d\t%.4f\n".__mod__, rows))
