"""Folds of a text, and a model that scores each sentence by the fold's model that never saw it."""

import string
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from chares.learners.data.model_file import StoredModel
from chares.learners.data.source import spool_path
from chares.learners.data.store import replacing
from chares.learners.data.text import Text
from chares.learners.engine.folds import HELD_OUT_FOLDS, Fold, content_hashes
from chares.learners.language.corpus import EncodedText, TokenScores, words_in
from chares.learners.language.model import LanguageModel, Mixture
from chares.native.arrays import Longs

_IGNORED = (string.whitespace + string.punctuation).encode()


def part_of(text: Text, fold: Fold, is_held_out: bool, spool: Path) -> Text:
    """Copies the lines of the fold, or else those of all the other folds, to the spool."""

    def lines() -> Iterable[bytes]:
        return (line for _, _, line in text.lines(spool))

    if fold.is_by_content:
        is_in_fold = _content_folds(words_in(x.decode()) for x in lines()) == fold.index
        if is_in_fold.all():  # The text may be one long line, which no feature would ask about.
            is_in_fold[:] = False
    else:  # Sentences that are near each other share their names, which must not cross the folds.
        size = sum(1 for _ in lines())
        is_in_fold = fold.by_position(size, "sequential", f"lines in {text}") == fold.index
    path = spool_path(spool, repr([text, fold, is_held_out]))
    with replacing(path) as draft, draft.open("wb") as file:
        chosen = zip(lines(), (is_in_fold == is_held_out).tolist(), strict=True)
        file.writelines(line + b"\n" for line, is_chosen in chosen if is_chosen)
    return Text(str(path))


def _content_folds(sentences: Iterable[list[bytes]]) -> Longs:
    """Case, spaces and punctuation do not count, since a feature may tokenise in its own way."""
    plain = (b"".join(words).lower().translate(None, _IGNORED) for words in sentences)
    return content_hashes(plain) % HELD_OUT_FOLDS


class HeldOutLanguageModel(Mixture):
    """Scores each sentence by a fold's model, and otherwise is a mixture of the whole one alone.

    A sentence that was not in the training text goes to a fold's model too. Otherwise, with a model
    for each class, only an example's own class would be trained on less data.
    """

    def __init__(self, whole: LanguageModel, folds: Sequence[LanguageModel]) -> None:
        super().__init__([whole], [1.0])
        self._whole, self._folds = whole, folds

    def score_tokens(self, encoded: EncodedText, is_running: bool) -> TokenScores:
        ends, tokens = encoded.ends, encoded.tokens.tolist()
        spans = zip(ends[:-1].tolist(), ends[1:].tolist(), strict=True)
        sentences = ([encoded.words[x] for x in tokens[start + 1 : stop]] for start, stop in spans)
        folds = np.repeat(_content_folds(sentences), np.diff(ends))
        logs, known = np.zeros(len(folds)), np.zeros(len(folds), bool)
        for fold in np.unique(folds).tolist():
            fold_logs, fold_known = self._folds[fold].score_tokens(encoded, is_running)
            logs = np.where(folds == fold, fold_logs, logs)
            known = np.where(folds == fold, fold_known, known)
        return logs, known

    def to_stored(self) -> StoredModel:
        return self._whole.to_stored()
