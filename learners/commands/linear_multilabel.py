"""What `chares linear` does differently for data with several labels a line.

LIBLINEAR's model file has no place for such a model, so it is a chares model.
"""

import argparse
import dataclasses
from collections.abc import Callable
from pathlib import Path

import numpy as np

import chares
from chares.learners import console
from chares.learners.classifier.models import score_answers
from chares.learners.data import model_file
from chares.learners.data.blocks import Block, Labels
from chares.learners.data.indexed import has_index_keys, indices_of_keys
from chares.learners.data.label_sets import as_set, members_of_each
from chares.learners.data.libsvm import Libsvm
from chares.learners.data.libsvm_counts import Counts
from chares.learners.data.model_file import StoredModel
from chares.learners.data.span import Lines, Span
from chares.learners.data.store import writing
from chares.learners.linear import sparse_model
from chares.learners.linear.model import KIND, LinearModel
from chares.learners.linear.scorer import Candidates, Scorer
from chares.learners.metrics.classification import Scores
from chares.learners.metrics.scoring import Scoring
from chares.native.arrays import Doubles

_MODELS: dict[str, Callable[[StoredModel], Scorer]] = {
    KIND: LinearModel.revive,
    sparse_model.KIND: sparse_model.SparseLinearModel.revive,
}
_RANKS = 1, 3, 5
_SCORES_AT_ONCE = 1 << 22


def score_lines(scores: Scores, prefix: str = "") -> str:
    figures = {"Micro F1": scores.micro_f1}
    figures |= {f"Precision at {k}": scores.precision_at_k[k - 1] for k in _RANKS}
    return "\n".join(f"{prefix}{name} = {100 * value:g}%" for name, value in figures.items())


def predict(flags: argparse.Namespace, source: Libsvm) -> None:
    model, scoring = _read(flags), Scoring(multiple=True, depth=_RANKS[-1])
    are_whole = all(isinstance(label, int) for label in model.labels)
    source = dataclasses.replace(source, whole_classes=are_whole)
    parts, at_once = [], _SCORES_AT_ONCE // len(model.labels) + 1
    with chares.temporary_directory() as spool, writing(flags.output) as file:
        if flags.b:
            file.write(f"labels {' '.join(map(str, model.labels))}\n".encode())
        bases = _FirstIndexCheck(source, model, flags.model)
        for piece in source.split(spool):
            block = source.block(piece, "sets")
            bases.add(piece, block)
            rows, sets = model.rows_of(block), block.labels
            assert sets is not None
            # A blank line gets an answer and no score, since training and `chares eval` skip it.
            has_no_label = np.array([each == as_set([]) for each in sets.values], bool)[sets.codes]
            is_blank = has_no_label & (np.diff(block.rows.offsets) == 0)
            for start in range(0, len(rows), at_once):
                chosen = np.arange(start, min(start + at_once, len(rows)))
                found = model.candidates(rows.take(chosen))
                answers = model.choose(*found)
                assert isinstance(answers, Labels)
                file.write(_lines(answers, model.probabilities(found.scores) if flags.b else None))
                if len(kept := np.flatnonzero(~is_blank[chosen])):
                    truth = Labels.of([sets.values[at] for at in sets.codes[chosen[kept]]])
                    answers = Labels(answers.values, answers.codes[kept])
                    scored = Candidates(found.scores[kept])
                    parts.append(score_answers(model, scoring, truth, answers, None, scored))
        if not parts:
            raise chares.InputError(f"{source} has no examples")
        bases.finish()
    scores = scoring.combine(parts)
    assert isinstance(scores, Scores)
    if not any(each.examples for each in scores.labels):
        console.note(f"{source} has no labels to score against")
    elif flags.json or not flags.q:
        console.print_result(flags.json, dataclasses.asdict(scores), score_lines(scores))


class _FirstIndexCheck:
    """Refuses test data whose indices start from 0 if the model's start from 1, and the reverse."""

    def __init__(self, source: Libsvm, model: Scorer, name: Path) -> None:
        self._source, self._name = source, name
        self._known = indices_of_keys(model.lexicon)
        self._has_zero, self._highest = False, -1
        self._highest_piece: Lines | None = None

    def add(self, piece: Lines, block: Block) -> None:
        if not len(block.keys):
            return
        lowest, highest = indices_of_keys(block.keys)[[0, -1]].tolist()
        if lowest == 0 and self._known[0]:
            raise self._refusal(piece, 0, "shows that the indices start from 0", 1, "add 1 to")
        self._has_zero |= lowest == 0
        if highest > self._highest:
            self._highest, self._highest_piece = highest, piece

    def finish(self) -> None:
        """Data that starts from 1 has no index 0, and ends one past the last of the features."""
        piece = self._highest_piece
        if piece is None or self._has_zero or self._known[0]:
            return
        counts = Counts.of_file(piece) if isinstance(piece, Span) else None
        if self._highest == (counts.features if counts else self._known[-1] + 1):
            sign = "is one past the last feature and none is 0, so the indices seem to start from 1"
            raise self._refusal(piece, self._highest, sign, 0, "subtract 1 from")

    def _refusal(
        self, piece: Lines, index: int, sign: str, first: int, remedy: str
    ) -> chares.InputError:
        parsed = self._source.parse(piece)
        line = parsed.line_of_entry(int(np.argmax(parsed.rows.ids == index)))
        return chares.InputError(
            f"{piece.place(line)}: the index {index} {sign}, but those of {self._name} start from "
            f"{first}; {remedy} each index or, if they are right, use chares predict"
        )


def _read(flags: argparse.Namespace) -> Scorer:
    stored = model_file.read(flags.model)
    revive = _MODELS.get(stored.kind)
    model = revive(stored) if revive else None
    if model is None or not (model.multiple and has_index_keys(model.lexicon)):
        raise chares.InputError(
            f"{flags.model} is not a model of chares linear train; apply it with chares predict"
        )
    if flags.b and not model.has_probabilities:
        raise chares.InputError(
            f"-b 1 needs logistic regression (-s 0, 6 or 7), and {flags.model} is an SVM"
        )
    return model


def _lines(answers: Labels, chances: Doubles | None) -> bytes:
    texts = [",".join(map(str, each)) for each in members_of_each(answers.values)]
    lines = [texts[at] for at in answers.codes.tolist()]
    if chances is not None:
        numbers = " %g" * chances.shape[1]
        lines = [x + numbers % tuple(y) for x, y in zip(lines, chances.tolist(), strict=True)]
    return "".join(f"{line}\n" for line in lines).encode()
