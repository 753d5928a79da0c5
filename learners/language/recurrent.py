"""What all trained recurrent language models share, and the sigmoid network."""

import math
from abc import abstractmethod
from typing import Generic, Self, TypeVar

import numpy as np

from chares.learners.console import count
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
from chares.native.language.gated import GatedKernel, GatedShape
from chares.native.lexicon import Keys

_BATCH = 128
_UNSEEN_SHARE = 0.01  # An unseen <unk> gets this share of the mean word's probability.
MASKED = -1e4  # This weight leaves an output no probability.

ShapeT = TypeVar("ShapeT", RnnShape, GatedShape)


class RecurrentModel(LanguageModel, Generic[ShapeT]):
    """A network that never saw <unk> leaves it likelier than most words. So a subclass masks that
    output, and <unk> gets a fixed probability."""

    def __init__(
        self, keys: Keys, is_open: bool, network: ShapeT, weights: Floats, independent: bool
    ) -> None:
        super().__init__(keys, is_open)
        self._network: ShapeT = network
        self._independent, self._table = independent, aligned_zeros(network.shape)
        self._table[:, : weights.shape[1]] = weights
        self._unseen = 0 if is_open else _UNSEEN_SHARE / len(keys)
        if not is_open:
            self._mask_unknown()

    @abstractmethod
    def _mask_unknown(self) -> None: ...

    @property
    @abstractmethod
    def sizes(self) -> str:
        """Describes the network's units and classes."""

    def __repr__(self) -> str:
        return f"<RNN language model of {len(self._keys):,} words, with {self.sizes}>"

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

    def _with_unseen(self, probabilities: Doubles) -> Doubles:
        probabilities *= 1 - self._unseen
        probabilities[UNKNOWN] += self._unseen
        return probabilities

    def _stored(self, columns: int) -> StoredModel:
        starts = self._network.class_starts.astype(np.int64)
        arrays: dict[str, Array] = {"class_starts": starts, "weights": self._table[:, :columns]}
        fields = {"independent": self._independent, "open": self._is_open}
        return StoredModel(self._KIND, fields, arrays | key_arrays(self._keys))


class SigmoidModel(RecurrentModel[RnnShape]):
    _KIND = "recurrent language model"

    def _mask_unknown(self) -> None:
        _, words, classes, _ = self._network.layers(self._table)
        words[UNKNOWN] = MASKED
        if self._network.class_starts[1:3].tolist() == [UNKNOWN, UNKNOWN + 1]:
            classes[1] = MASKED

    @property
    def sizes(self) -> str:
        network = self._network
        return f"{count(network.hidden, 'hidden unit')} and {count(network.classes, 'class')}"

    def _advance(self, state: Floats | None, word: bytes) -> Doubles:
        inputs, _, _, recurrent = self._network.layers(self._table)
        total = inputs[self._rows.get(word, UNKNOWN)].astype(np.float64)
        if state is not None and not (word == END_WORD and self._independent):
            total += state @ recurrent
        squashed: Doubles = (1 + np.tanh(total / 2)) / 2
        return squashed

    def _next_probabilities(self, state: Doubles) -> Doubles:
        _, words, classes, _ = self._network.layers(self._table)
        hidden = state.astype(np.float32)
        return self._with_unseen(
            factored_softmax(classes @ hidden, words @ hidden, self._network.class_starts)
        )

    def to_stored(self) -> StoredModel:
        return self._stored(self._network.hidden)

    @classmethod
    def build_from(cls, stored: StoredModel) -> Self:
        keys, is_open = stored_words(stored)
        weights = stored.array("weights", np.float32, None, None)
        network = RnnShape(stored_class_starts(stored, len(keys)), weights.shape[1])
        stored.check(weights.size and len(weights) == network.shape[0], "weights")
        return cls(keys, is_open, network, weights, stored.field("independent", bool))


def stored_class_starts(stored: StoredModel, words: int) -> Ints:
    starts = stored.places("class_starts", np.int64, None, words + 1)
    ends, is_rising = [*starts[:1], *starts[-1:]], (np.diff(starts) > 0).all()
    stored.check(ends == [0, words] and is_rising, "class_starts")
    return starts.astype(np.int32)


def natural_logs(
    network: RnnShape | GatedShape, table: Floats, tokens: Ints, remembers: bool
) -> Floats:
    """Returns the natural log of the probability of each token but the first."""
    logs = np.zeros(len(tokens), np.float32)
    ends = np.array([0, len(tokens) - 1]) if remembers else np.flatnonzero(tokens == END)
    lengths = np.diff(ends)

    def run(
        runner: RnnKernel | GatedKernel, befores: Longs, sizes: Longs, carried: Floats | None
    ) -> None:
        runner.run(table, tokens, befores + 1, sizes.astype(np.int32), logs=logs, carried=carried)

    if len(short := np.flatnonzero(lengths <= LONGEST_RUN)):
        runner = network.kernel(min(len(short), _BATCH), int(lengths[short].max()))
        run(runner, ends[short], lengths[short], None)
    for long in np.flatnonzero(lengths > LONGEST_RUN):
        runner = network.kernel(1, LONGEST_RUN)
        cuts = cut_runs(ends[long : long + 2], LONGEST_RUN)
        run(runner, cuts[:-1], np.diff(cuts), runner.fresh_states())
    return logs[1:]


def factored_softmax(of_classes: Floats, of_words: Floats, starts: Ints) -> Doubles:
    """Turns scores into the probability of each word's class, times that of the word within it."""
    shares = _softmax(of_classes, np.array([0, len(of_classes)], np.int32))
    probabilities: Doubles = np.repeat(shares, np.diff(starts)) * _softmax(of_words, starts)
    return probabilities


def _softmax(scores: Floats, starts: Ints) -> Doubles:
    """Takes a softmax within each run of scores, from one of the `starts` to the next."""
    sizes, firsts = np.diff(starts), starts[:-1]
    largest = np.repeat(np.maximum.reduceat(scores, firsts), sizes)
    powers = np.exp(scores - largest, dtype=np.float64)
    shares: Doubles = powers / np.repeat(np.add.reduceat(powers, firsts), sizes)
    return shares
