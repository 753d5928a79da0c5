"""A trained language model of LSTM or GRU layers."""

import dataclasses
from typing import Self

import numpy as np

from chares.learners.console import count
from chares.learners.data.model_file import StoredModel
from chares.learners.language.corpus import END_WORD, UNKNOWN
from chares.learners.language.model import stored_words
from chares.learners.language.recurrent import (
    MASKED,
    RecurrentModel,
    factored_softmax,
    stored_class_starts,
)
from chares.native.arrays import Doubles, Floats
from chares.native.language.gated import GATES, GatedShape


class GatedModel(RecurrentModel[GatedShape]):
    """Its state has the shape [layers, 2, hidden], for each layer's output and memory."""

    _KIND = "gated language model"

    def _mask_unknown(self) -> None:
        network, row = self._network, self._network.rows[UNKNOWN]
        biases, own = network.weights(self._table).outputs[:, -1], self._class_at(row)
        biases[row] = MASKED
        if network.class_starts[own + 1] - network.class_starts[own] == 1:
            biases[network.words + own] = MASKED

    @property
    def sizes(self) -> str:
        network = self._network
        layers = f"{network.layers} layers of " if network.layers > 1 else ""
        units = count(network.hidden, f"{network.cell.upper()} unit")
        return f"{layers}{units} and {count(network.classes, 'class')}"

    def _class_at(self, row: int) -> int:
        return int(self._network.class_starts.searchsorted(row, "right")) - 1

    def _advance(self, state: Floats | None, word: bytes) -> Floats:
        network, weights = self._network, self._network.weights(self._table)
        if state is None or (word == END_WORD and self._independent):
            state = np.zeros((network.layers, 2, network.hidden), np.float32)
        row, following = network.rows[self._rows.get(word, UNKNOWN)], state.copy()
        below = (weights.inputs[row] + weights.inputs[network.words + self._class_at(row)])[:-1]
        for (inward, around), layer in zip(weights.matrices, following, strict=True):
            new, old = inward[..., :-1] @ below + inward[..., -1], around[..., :-1] @ layer[0]
            if network.cell == "lstm":
                write, keep, candidate, show = new + old
                layer[1] = _sigmoid(keep) * layer[1] + _sigmoid(write) * np.tanh(candidate)
                layer[0] = _sigmoid(show) * np.tanh(layer[1])
            else:
                reset, keep = _sigmoid(new[1:] + old[:2])
                layer[0] = keep * layer[0] + (1 - keep) * np.tanh(new[0] + reset * old[2])
            below = layer[0]
        return following

    def _next_probabilities(self, state: Floats) -> Doubles:
        network, outputs = self._network, self._network.weights(self._table).outputs
        words, classes = np.split(outputs[:, :-1] @ state[-1, 0] + outputs[:, -1], [network.words])
        by_row = factored_softmax(classes, words, network.class_starts)
        return self._with_unseen(by_row[network.rows])

    def to_stored(self) -> StoredModel:
        network, stored = self._network, self._stored(self._network.hidden + 1)
        fields = {"cell": network.cell, "layers": network.layers, "tied": network.tied}
        arrays = {**stored.arrays, "rows": network.rows}
        return dataclasses.replace(stored, fields=stored.fields | fields, arrays=arrays)

    @classmethod
    def build_from(cls, stored: StoredModel) -> Self:
        keys, is_open = stored_words(stored)
        rows = stored.array("rows", np.int32, len(keys))
        stored.check((np.sort(rows) == np.arange(len(keys))).all(), "rows")
        cell, layers = stored.field("cell", str), stored.field("layers", int)
        stored.check(cell in GATES, "cell")
        stored.check(layers > 0, "layers")
        weights = stored.array("weights", np.float32, None, None)
        starts, hidden = stored_class_starts(stored, len(keys)), weights.shape[1] - 1
        network = GatedShape(starts, rows, hidden, cell, layers, stored.field("tied", bool))
        stored.check(hidden > 0 and len(weights) == network.shape[0], "weights")
        return cls(keys, is_open, network, weights, stored.field("independent", bool))


def _sigmoid(sums: Floats) -> Floats:
    squashed: Floats = (1 + np.tanh(sums / 2)) / 2
    return squashed
