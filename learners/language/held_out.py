"""Folds of a text, and a model that scores each sentence by the fold's model that never saw it."""

import functools
import string
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from chares.learners.data.model_file import StoredModel
from chares.learners.data.source import spool_path
from chares.learners.data.store import map_arrays, replacing, write_arrays
from chares.learners.data.text import Text
from chares.learners.engine.folds import HELD_OUT_FOLDS, Fold, content_hashes, positions_in
from chares.learners.features.upstream import current_fields
from chares.learners.language.corpus import EncodedText, TokenScores
from chares.learners.language.model import LanguageModel, Mixture, State
from chares.native.arrays import Doubles, Longs

_IGNORED = (string.whitespace + string.punctuation).encode()


def part_of(text: Text, fold: Fold, is_held_out: bool, spool: Path) -> Text:
    """Copies the lines of the fold, or else those of all the other folds, to the spool."""

    def lines() -> Iterable[bytes]:
        return (line for _, _, line in text.lines(spool))

    if fold.is_by_content:
        is_in_fold = _hashes_of_lines(text, spool) % HELD_OUT_FOLDS == fold.index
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


def write_seen(folder: Path, text: Text, spool: Path) -> None:
    write_arrays(folder / "seen", {"hashes": np.unique(_hashes_of_lines(text, spool))})


def _hashes_of_lines(text: Text, spool: Path) -> Longs:
    return _hashes(line.split() for _, _, line in text.lines(spool))


def _hashes(sentences: Iterable[list[bytes]]) -> Longs:
    """Case, spaces and punctuation do not count, since a feature may tokenise in its own way."""
    return content_hashes(b"".join(words).lower().translate(None, _IGNORED) for words in sentences)


class HeldOutLanguageModel(Mixture):
    """Scores each sentence by a fold's model, and otherwise is a mixture of the whole one alone.

    A line of the training text goes to its own fold. Anything else that a feature asks about, such
    as a fragment, goes to the fold of the current example, if a field of that is such a line.
    The rest goes to a fold's model too. Otherwise, with a model for each class, only an example's
    own class would be trained on less data.
    """

    def __init__(self, whole: LanguageModel, folds: Sequence[LanguageModel], folder: Path) -> None:
        super().__init__([whole], [1.0])
        self._whole, self._folds = whole, folds
        self._seen = map_arrays(folder / "seen")[0]["hashes"]

    def score_tokens(self, encoded: EncodedText, is_running: bool) -> TokenScores:
        ends, tokens = encoded.ends, encoded.tokens.tolist()
        spans = zip(ends[:-1].tolist(), ends[1:].tolist(), strict=True)
        sentences = ([encoded.words[x] for x in tokens[start + 1 : stop]] for start, stop in spans)
        hashes = _hashes(sentences)
        folds, is_new = hashes % HELD_OUT_FOLDS, positions_in(self._seen, hashes) < 0
        if is_new.any() and (own := self._fold_of_example()) is not None:
            folds[is_new] = own
        folds = np.repeat(folds, np.diff(ends))
        logs, known = np.zeros(len(folds)), np.zeros(len(folds), bool)
        for fold in np.unique(folds).tolist():
            fold_logs, fold_known = self._folds[fold].score_tokens(encoded, is_running)
            logs = np.where(folds == fold, fold_logs, logs)
            known = np.where(folds == fold, fold_known, known)
        return logs, known

    def to_stored(self) -> StoredModel:
        return self._whole.to_stored()

    def _advance(self, state: State, word: bytes) -> list[State]:
        """Its state is the words so far, since the model that answers is chosen only later."""
        return [] if state is None else [*state, word.decode(errors="replace")]

    def _next_probabilities(self, state: list[State]) -> Doubles:
        if (fold := self._fold_of_example()) is None:
            return self._whole.next_word(state)
        found, places = self._folds[fold].next_word(state), self._places_in_folds[fold]
        # A word that the fold's model never met is as likely as the least likely that it did.
        probabilities = np.where(places < 0, found[found > 0].min(), found[places])
        return probabilities / float(probabilities.sum())

    @functools.cached_property
    def _places_in_folds(self) -> list[Longs]:
        tables = ({word: at for at, word in enumerate(each.words)} for each in self._folds)
        return [np.array([table.get(word, -1) for word in self.words]) for table in tables]

    def _fold_of_example(self) -> int | None:
        """Goes by the example's longest field that is a line of the training text."""
        texts = sorted((x for x in current_fields() if isinstance(x, str)), key=len, reverse=True)
        hashes = _hashes(text.encode(errors="replace").split() for text in texts)
        seen = hashes[positions_in(self._seen, hashes) >= 0]
        return int(seen[0]) % HELD_OUT_FOLDS if len(seen) else None
