"""The kernels of the LSTM and GRU language models. gated.h has the mathematics."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chares.native._kernels import ffi
from chares.native.arrays import Floats, Ints, Longs, aligned_room, padded, pointer
from chares.native.dispatch import kernels
from chares.native.language import BatchScratch, RnnShape

GATES = {"lstm": 4, "gru": 3}


@dataclass(frozen=True)
class GatedWeights:
    """Holds views of a table. The last column of each has the biases, where it has any."""

    inputs: Floats  # It has a row for each word, and then one for each class.
    outputs: Floats  # It has the same rows, and is the same memory if the vectors are tied.
    matrices: Floats  # [layers, 2, gates, hidden, hidden + 1], from the input and from the state


@dataclass(frozen=True)
class GatedShape:
    """Holds the sizes of a gated network. Each class of its output layer is a run of rows."""

    class_starts: Ints
    rows: Ints  # It has the row of each word.
    hidden: int
    cell: str
    layers: int
    tied: bool

    @property
    def words(self) -> int:
        return len(self.rows)

    @property
    def classes(self) -> int:
        return len(self.class_starts) - 1

    @property
    def first_output(self) -> int:
        return 0 if self.tied else self.words + self.classes

    @property
    def shape(self) -> tuple[int, int]:
        """Gives the shape of the table of weights, which is padded with zeros."""
        width, vectors = padded(self.hidden + 1), self.first_output + self.words + self.classes
        return vectors + 2 * self.layers * GATES[self.cell] * width, width

    def kernel(self, batch: int, longest: int) -> "GatedKernel":
        return GatedKernel(self, batch, longest)

    def weights(self, table: Floats) -> GatedWeights:
        vectors, used = self.words + self.classes, table[:, : self.hidden + 1]
        outputs, rest = np.split(used[self.first_output :], [vectors])
        matrices = rest.reshape(self.layers, 2, GATES[self.cell], -1, self.hidden + 1)
        return GatedWeights(used[:vectors], outputs, matrices[:, :, :, : self.hidden])


@dataclass(frozen=True)
class GatedRates:
    """Says how one batch moves the weights. api.h describes the fields."""

    inputs: float
    outputs: float
    from_input: float
    from_state: float
    limit: float
    scales: Floats  # They multiply the rates of each word's vectors, and then of each class's.
    dropout: float
    key: int
    changed: NDArray[np.uint8]


class GatedKernel:
    """Runs a network on `batch` sequences of up to `longest` tokens. It is not thread-safe."""

    def __init__(self, network: GatedShape, batch: int, longest: int) -> None:
        self.batch, self._longest, self._network = batch, longest, network
        output = RnnShape(network.class_starts, network.hidden + 1)
        self._scratch = BatchScratch(output, batch, longest, network.first_output)
        tokens, width, layers = batch * longest, network.shape[1], network.layers
        units = GATES[network.cell] * width
        stride = 4 * width + 16  # Rows an odd number of cache lines apart use all of its sets.
        # After a step, these are the gradients of the table's last rows, which are the matrices.
        self.gradients = aligned_room((2 * layers * units, width))
        floats = dict.fromkeys(["inputs", "previous", "memory"], layers * tokens * width) | {
            "gates": layers * tokens * stride,
            "carried_deltas": batch * width,
            "transposed": self.gradients.size,
            "panels": max(units, tokens) * width,
            "norms": units + width,
        }
        self._arrays = {name: pointer(aligned_room((size,))) for name, size in floats.items()}
        self._arrays["gradients"] = pointer(self.gradients)
        self._cells = ffi.new("GatedBatch *", self._arrays | {"tokens": tokens, "stride": stride})

    def fresh_states(self) -> Floats:
        return np.zeros((self.batch, self._network.layers, 2, self._network.shape[1]), np.float32)

    def run(
        self,
        table: Floats,
        tokens: Ints,
        firsts: Longs,
        lengths: Ints,
        *,
        rates: GatedRates | None = None,
        logs: Floats | None = None,
        carried: Floats | None = None,
    ) -> float:
        """Returns the log-likelihood of some sequences, and trains on them if given rates. api.h
        describes the arguments, under `run_gated`."""
        network, total = self._network, 0.0
        if table.shape != network.shape or lengths.max(initial=0) > self._longest:
            raise ValueError("the table or the runs are not of the sizes that were planned for")
        output, rows = (pointer(table), *self._scratch.network), pointer(network.rows)
        gated = ffi.new("GatedRnn *", (output, rows, network.layers, GATES[network.cell]))
        steps = self._as_c(rates) if rates else ffi.NULL
        for at in range(0, len(firsts), self.batch):
            states = self.fresh_states() if carried is None else carried
            some, sizes = firsts[at : at + self.batch], lengths[at : at + self.batch]
            total += kernels().language.run_gated(
                *(pointer(logs), pointer(states), gated, self._scratch.batch, self._cells, steps),
                *(pointer(tokens), pointer(some), pointer(sizes), len(some), bool(rates) or not at),
            )
        return total

    def _as_c(self, rates: GatedRates) -> Any:
        words, classes = map(pointer, np.split(rates.scales, [self._network.words]))
        vectors = {
            "inputs": (rates.inputs, rates.limit, words),
            "words": (rates.outputs, rates.limit, words),
            "classes": (rates.outputs, rates.limit, classes),
            "changed": pointer(rates.changed),
        }
        input_classes = rates.inputs, rates.limit, classes
        rest = rates.from_input, rates.from_state, rates.dropout, rates.key
        return ffi.new("GatedRates *", (vectors, input_classes, *rest))
