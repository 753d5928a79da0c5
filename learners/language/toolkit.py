"""A network that Mikolov's RNNLM toolkit trained, which is scored by that program's arithmetic."""

import itertools
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from chares.learners.console import count
from chares.learners.data.model_file import StoredModel, key_arrays
from chares.learners.language.corpus import END, END_WORD, UNKNOWN, EncodedText, TokenScores
from chares.learners.language.model import LanguageModel, stored_words
from chares.learners.language.recurrent import stored_class_starts
from chares.learners.language.toolkit_file import KIND
from chares.native.arrays import Doubles, Floats, Ints, Longs
from chares.native.lexicon import Keys

UNKNOWN_LOG10 = -8.0  # The toolkit charges this for a word outside the vocabulary.
_BLOCK_TOKENS = 1 << 13  # The states of about this many tokens are held at a time.


@dataclass(frozen=True)
class ToolkitWeights:
    """The words are in the toolkit's order, in which each class is a run."""

    first_state: Floats  # [hidden]; training ended in this state.
    inputs: Floats  # [words, hidden]
    recurrent: Floats  # [hidden, hidden], with a row for each unit of the old state
    compression: Floats  # [hidden, compressed], which has no columns if there is no such layer
    outputs: Floats  # [words + classes, compressed or hidden]


class ToolkitModel(LanguageModel):
    """Unlike our own sigmoid network, it gives an unknown word no input, and starts a sentence from
    a state of ones. Its exponential is the toolkit's approximation, which it was trained with."""

    _KIND = KIND

    def __init__(
        self,
        keys: Keys,
        is_open: bool,
        indices: Ints,
        class_starts: Ints,
        weights: ToolkitWeights,
        independent: bool,
    ) -> None:
        super().__init__(keys, is_open)
        self._indices = indices  # It has the toolkit's number for each word, or -1 for no <unk>.
        self._starts, self._weights, self._independent = class_starts, weights, independent

    def __repr__(self) -> str:
        units = count(len(self._weights.first_state), "hidden unit")
        sizes = f"{units} and {count(len(self._starts) - 1, 'class')}"
        return f"<{KIND}, of {len(self._weights.inputs):,} words, with {sizes}>"

    @property
    def keeps_context(self) -> bool:
        return not self._independent

    def indices_of(self, encoded: EncodedText) -> Ints:
        return np.append(self._indices, np.int32(-1))[super().indices_of(encoded)]

    def score_tokens(self, encoded: EncodedText, is_running: bool) -> TokenScores:
        tokens, logs = self.indices_of(encoded), np.zeros(len(encoded.tokens) - 1)
        targets = np.where(tokens < 0, self._indices[UNKNOWN], tokens)[1:]
        ends, state = encoded.ends, self._first_state
        cuts = np.unique([*ends[ends.searchsorted(range(0, ends[-1], _BLOCK_TOKENS))], ends[-1]])
        for start, stop in itertools.pairwise(cuts):
            states = self._inputs(tokens[start:stop])
            if is_running and not self._independent:
                for at, inputs in enumerate(states):
                    state = states[at] = self._following(state, inputs)
            else:
                self._run_sentences(states, np.flatnonzero(tokens[start : stop + 1] == END))
            logs[start:stop] = self._log10s(self._top(states), targets[start:stop])
        return logs, tokens[1:] >= 0

    @property
    def _first_state(self) -> Floats:
        saved = self._weights.first_state
        return np.ones_like(saved) if self._independent else saved

    def _inputs(self, tokens: Ints) -> Floats:
        inputs: Floats = self._weights.inputs[tokens] * (tokens >= 0)[:, None]
        return inputs

    def _following(self, states: Floats, inputs: Floats) -> Floats:
        return _sigmoid(inputs + states @ self._weights.recurrent)

    def _run_sentences(self, states: Floats, ends: Longs) -> None:
        """Turns the inputs into states, a step of all the sentences at a time."""
        starts, lengths = ends[:-1], np.diff(ends)
        for step in range(lengths.max()):
            places = starts[lengths > step] + step
            before = states[places - 1] if step else self._first_state
            states[places] = self._following(before, states[places])

    def _top(self, states: Floats) -> Floats:
        compression = self._weights.compression
        return _sigmoid(states @ compression) if compression.size else states

    def _log10s(self, tops: Floats, targets: Ints) -> Doubles:
        outputs, logs = self._weights.outputs, np.full(len(targets), UNKNOWN_LOG10)
        classes = self._starts.searchsorted(targets, "right") - 1
        shares = _softmax(tops @ outputs[self._starts[-1] :].T)
        for own in np.unique(classes[targets >= 0]):
            members, (first, stop) = np.flatnonzero(classes == own), self._starts[own : own + 2]
            within = _softmax(tops[members] @ outputs[first:stop].T)
            chosen = within[np.arange(len(members)), targets[members] - first]
            logs[members] = np.log10(shares[members, own] * chosen)
        return logs

    def _advance(self, state: Floats | None, word: bytes) -> Floats:
        if state is None or (word == END_WORD and self._independent):
            state = self._first_state
        index = self._indices[self._rows[word]] if word in self._rows else -1
        return self._following(state, self._inputs(np.array([index]))[0])

    def _next_probabilities(self, state: Floats) -> Doubles:
        *words, classes = np.split(self._weights.outputs @ self._top(state), self._starts[1:])
        shares = zip(_softmax(classes), words, strict=False)
        by_index = [share * _softmax(scores) for share, scores in shares]
        probabilities: Doubles = np.concatenate([*by_index, [10**UNKNOWN_LOG10]])[self._indices]
        return probabilities

    def to_stored(self) -> StoredModel:
        places = {"indices": self._indices, "class_starts": self._starts.astype(np.int64)}
        arrays: dict[str, Any] = vars(self._weights) | places
        classes = len(self._weights.outputs) - len(self._weights.inputs)  # Some may have no words.
        settings = {"independent": self._independent, "open": self._is_open, "classes": classes}
        return StoredModel(KIND, settings, arrays | key_arrays(self._keys))

    @classmethod
    def build_from(cls, stored: StoredModel) -> Self:
        keys, is_open = stored_words(stored)
        words, indices = len(keys) - (not is_open), stored.array("indices", np.int32, len(keys))
        stored.check((np.sort(indices) == np.arange(words - len(keys), words)).all(), "indices")
        stored.check(indices[END] == END and (is_open or indices[UNKNOWN] < 0), "indices")
        starts = stored_class_starts(stored, words)
        hidden = len(state := stored.array("first_state", np.float32, None))
        compression = stored.array("compression", np.float32, hidden, None)
        outputs = stored.array("outputs", np.float32, None, compression.shape[1] or hidden)
        stored.check(hidden and len(outputs) == words + stored.field("classes", int), "outputs")
        stored.check(len(outputs) >= words + len(starts) - 1, "classes")
        weights = ToolkitWeights(
            state,
            stored.array("inputs", np.float32, words, hidden),
            stored.array("recurrent", np.float32, hidden, hidden),
            compression,
            outputs,
        )
        return cls(keys, is_open, indices, starts, weights, stored.field("independent", bool))


def _rough_exp(x: Floats) -> Floats:
    """Schraudolph's (1999) exponential, which interpolates linearly between the powers of 2."""
    exponents = np.maximum(x * np.float32(1 / np.log(2)), -125) + np.float32(127 - 0.057305)
    powers: Floats = (exponents * np.float32(1 << 23)).astype(np.int32).view(np.float32)
    return powers


def _sigmoid(sums: Floats) -> Floats:
    squashed: Floats = np.reciprocal(_rough_exp(-np.maximum(sums, -50)) + np.float32(1))
    return squashed


def _softmax(scores: Floats) -> Doubles:
    powers = _rough_exp(scores - scores.max(axis=-1, keepdims=True)).astype(np.float64)
    shares: Doubles = powers / powers.sum(axis=-1, keepdims=True)
    return shares
