"""A trained recurrent language model."""

import math
from typing import Self

import numpy as np

from chares.learners.data.model_file import StoredModel, key_arrays
from chares.learners.data.store import Array
from chares.learners.language.corpus import (
    END,
    END_WORD,
    LONGEST_RUN,
    UNKNOWN,
    EncodedText,
    TokenScores,
    cut_runs,
)
from chares.learners.language.model import LanguageModel, numbered, stored_words
from chares.native.arrays import Doubles, Floats, Ints, Longs, aligned_zeros
from chares.native.language import RnnKernel, RnnShape
from chares.native.lexicon import Keys

_BATCH = 128
_UNSEEN_SHARE = 0.01  # An unseen <unk> gets this share of the mean word's probability.
_MASKED = -1e4  # This weight leaves an output no probability.


class RecurrentModel(LanguageModel):
    _KIND = "recurrent language model"

    def __init__(
        self, keys: Keys, is_open: bool, network: RnnShape, weights: Floats, independent: bool
    ) -> None:
        super().__init__(keys, is_open)
        self._network, self._independent = network, independent
        self._table = aligned_zeros(network.shape)
        self._table[:, : network.hidden] = weights[:, : network.hidden]
        # A network that never saw <unk> leaves it likelier than most words. So that output is
        # masked, and <unk> gets a fixed probability.
        self._unseen = 0 if is_open else _UNSEEN_SHARE / len(keys)
        if not is_open:
            _, words, classes, _ = network.layers(self._table)
            words[UNKNOWN] = _MASKED
            if network.class_starts[1:3].tolist() == [UNKNOWN, UNKNOWN + 1]:
                classes[1] = _MASKED

    def __repr__(self) -> str:
        sizes = f"{self._network.hidden:,} hidden units and {self._network.classes:,} classes"
        return f"<RNN language model of {len(self._keys):,} words, with {sizes}>"

    @property
    def keeps_context(self) -> bool:
        return not self._independent

    def natural_logs(self, tokens: Ints, is_running: bool) -> Floats:
        remembers = is_running and not self._independent
        return natural_logs(self._network, self._table, tokens, remembers)

    def score_tokens(self, encoded: EncodedText, is_running: bool) -> TokenScores:
        tokens, known = numbered(encoded, self._rows)
        logs = self.natural_logs(tokens, is_running)
        log10s = (logs.astype(np.float64) + math.log1p(-self._unseen)) / math.log(10)
        if self._unseen:
            log10s[~known] = math.log10(self._unseen)
        return log10s, known

    def _advance(self, state: Floats | None, word: bytes) -> Doubles:
        inputs, _, _, recurrent = self._network.layers(self._table)
        total = inputs[self._rows.get(word, UNKNOWN)].astype(np.float64)
        if state is not None and not (word == END_WORD and self._independent):
            total += state @ recurrent
        squashed: Doubles = (1 + np.tanh(total / 2)) / 2
        return squashed

    def _next_probabilities(self, state: Doubles) -> Doubles:
        _, words, classes, _ = self._network.layers(self._table)
        starts, hidden = self._network.class_starts, state.astype(np.float32)
        of_classes = _softmax(classes @ hidden, np.array([0, len(classes)], np.int32))
        shares = np.repeat(of_classes * (1 - self._unseen), np.diff(starts))
        probabilities: Doubles = shares * _softmax(words @ hidden, starts)
        probabilities[UNKNOWN] += self._unseen
        return probabilities

    def to_stored(self) -> StoredModel:
        starts = self._network.class_starts.astype(np.int64)
        arrays: dict[str, Array] = {
            "class_starts": starts,
            "weights": self._table[:, : self._network.hidden],
        }
        fields = {"independent": self._independent, "open": self._is_open}
        return StoredModel(self._KIND, fields, arrays | key_arrays(self._keys))

    @classmethod
    def build_from(cls, stored: StoredModel) -> Self:
        keys, is_open = stored_words(stored)
        starts = stored.places("class_starts", np.int64, None, len(keys) + 1)
        ends, is_rising = [*starts[:1], *starts[-1:]], (np.diff(starts) > 0).all()
        stored.check(ends == [0, len(keys)] and is_rising, "class_starts")
        weights = stored.array("weights", np.float32, None, None)
        network = RnnShape(starts.astype(np.int32), weights.shape[1])
        stored.check(weights.size and len(weights) == network.shape[0], "weights")
        return cls(keys, is_open, network, weights, stored.field("independent", bool))


def natural_logs(network: RnnShape, table: Floats, tokens: Ints, remembers: bool) -> Floats:
    """Returns the natural log of the probability of each token but the first."""
    logs = np.zeros(len(tokens), np.float32)
    ends = np.array([0, len(tokens) - 1]) if remembers else np.flatnonzero(tokens == END)
    lengths = np.diff(ends)

    def run(runner: RnnKernel, befores: Longs, sizes: Longs, carried: Floats | None) -> None:
        runner.run(table, tokens, befores + 1, sizes.astype(np.int32), logs=logs, carried=carried)

    if len(short := np.flatnonzero(lengths <= LONGEST_RUN)):
        runner = RnnKernel(network, min(len(short), _BATCH), int(lengths[short].max()))
        run(runner, ends[short], lengths[short], None)
    for long in np.flatnonzero(lengths > LONGEST_RUN):
        runner = RnnKernel(network, 1, LONGEST_RUN)
        cuts = cut_runs(ends[long : long + 2], LONGEST_RUN)
        run(runner, cuts[:-1], np.diff(cuts), runner.fresh_states())
    return logs[1:]


def _softmax(scores: Floats, starts: Ints) -> Doubles:
    """Takes a softmax within each run of scores, from one of the `starts` to the next."""
    sizes, firsts = np.diff(starts), starts[:-1]
    largest = np.repeat(np.maximum.reduceat(scores, firsts), sizes)
    powers = np.exp(scores - largest, dtype=np.float64)
    shares: Doubles = powers / np.repeat(np.add.reduceat(powers, firsts), sizes)
    return shares
