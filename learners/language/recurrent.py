"""A trained recurrent language model."""

import math

import numpy as np

from chares.learners.data.model_file import StoredModel
from chares.learners.language.model import Judged, LanguageModel, numbered, stored_words
from chares.learners.language.passage import END, END_WORD, UNKNOWN, Passage, cut_runs
from chares.native.arrays import Doubles, Floats, Ints, Longs, aligned_zeros
from chares.native.language import Network, Runner
from chares.native.lexicon import Keys

KIND = "recurrent language model"
LONGEST_RUN = 128  # tokens; an error goes no farther back, and a longer sentence is several runs
_BATCH = 128
_UNMET, _SHUT = 0.01, -1e4  # a share of the mean word's probability; a weight


class RecurrentModel(LanguageModel):
    def __init__(
        self, keys: Keys, is_open: bool, network: Network, weights: Floats, independent: bool
    ) -> None:
        super().__init__(keys, is_open)
        self._network, self._independent = network, independent
        self._table = aligned_zeros(network.shape)
        self._table[:, : network.hidden] = weights[:, : network.hidden]
        # Never having met <unk>, the network leaves it likelier than most words. So it is shut off
        # there, and gets a fixed probability.
        self._unmet = 0 if is_open else _UNMET / len(keys)
        if not is_open:
            _, words, classes, _ = network.layers(self._table)
            words[UNKNOWN] = _SHUT
            if network.class_starts[1:3].tolist() == [UNKNOWN, UNKNOWN + 1]:
                classes[1] = _SHUT

    def __repr__(self) -> str:
        sizes = f"{self._network.hidden:,} hidden units and {self._network.classes:,} classes"
        return f"<RNN language model of {len(self._keys):,} words, with {sizes}>"

    @property
    def keeps_context(self) -> bool:
        return not self._independent

    def _judge(self, passage: Passage, is_running: bool) -> Judged:
        tokens, known = numbered(passage, self._rows)
        remembers = is_running and not self._independent
        logs = natural_logs(self._network, self._table, tokens, remembers)
        tens = (logs.astype(np.float64) + math.log1p(-self._unmet)) / math.log(10)
        if self._unmet:
            tens[~known] = math.log10(self._unmet)
        return tens, known

    def _advance(self, state: Floats | None, word: bytes) -> Doubles:
        inputs, _, _, recurrent = self._network.layers(self._table)
        total = inputs[self._rows.get(word, UNKNOWN)].astype(np.float64)
        if state is not None and not (word == END_WORD and self._independent):
            total += state @ recurrent
        squashed: Doubles = (1 + np.tanh(total / 2)) / 2
        return squashed

    def _chances(self, state: Doubles) -> Doubles:
        _, words, classes, _ = self._network.layers(self._table)
        starts, hidden = self._network.class_starts, state.astype(np.float32)
        of_classes = _softmax(classes @ hidden, np.array([0, len(classes)], np.int32))
        shares = np.repeat(of_classes * (1 - self._unmet), np.diff(starts))
        chances: Doubles = shares * _softmax(words @ hidden, starts)
        chances[UNKNOWN] += self._unmet
        return chances

    def to_stored(self) -> StoredModel:
        starts = self._network.class_starts.astype(np.int64)
        arrays = {"class_starts": starts, "weights": self._table[:, : self._network.hidden]}
        return self._stored_as(KIND, {"independent": self._independent}, arrays)


def revive(stored: StoredModel) -> RecurrentModel:
    keys, is_open = stored_words(stored)
    starts = stored.places("class_starts", np.int64, None, len(keys) + 1)
    ends, is_rising = [*starts[:1], *starts[-1:]], (np.diff(starts) > 0).all()
    stored.check(ends == [0, len(keys)] and is_rising, "class_starts")
    weights = stored.array("weights", np.float32, None, None)
    network = Network(starts.astype(np.int32), weights.shape[1])
    stored.check(weights.size and len(weights) == network.shape[0], "weights")
    return RecurrentModel(keys, is_open, network, weights, stored.field("independent", bool))


def natural_logs(network: Network, table: Floats, tokens: Ints, remembers: bool) -> Floats:
    """For each token but the first."""
    logs = np.zeros(len(tokens), np.float32)
    ends = np.array([0, len(tokens) - 1]) if remembers else np.flatnonzero(tokens == END)
    lengths = np.diff(ends)

    def run(runner: Runner, befores: Longs, sizes: Longs, carried: Floats | None) -> None:
        runner.run(table, tokens, befores + 1, sizes.astype(np.int32), logs=logs, carried=carried)

    if len(short := np.flatnonzero(lengths <= LONGEST_RUN)):
        runner = Runner(network, min(len(short), _BATCH), int(lengths[short].max()))
        run(runner, ends[short], lengths[short], None)
    for long in np.flatnonzero(lengths > LONGEST_RUN):
        runner, cuts = Runner(network, 1, LONGEST_RUN), cut_runs(ends[long : long + 2], LONGEST_RUN)
        run(runner, cuts[:-1], np.diff(cuts), runner.fresh_states())
    return logs[1:]


def _softmax(scores: Floats, starts: Ints) -> Doubles:
    """Within each run."""
    sizes, firsts = np.diff(starts), starts[:-1]
    powers = np.exp(
        scores - np.repeat(np.maximum.reduceat(scores, firsts), sizes), dtype=np.float64
    )
    shares: Doubles = powers / np.repeat(np.add.reduceat(powers, firsts), sizes)
    return shares
