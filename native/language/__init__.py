"""The kernels of the recurrent language model. network.h has the mathematics."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chares.native._kernels import ffi, lib
from chares.native.arrays import Floats, Ints, Longs, aligned_room, padded, pointer
from chares.native.dispatch import kernels
from chares.native.embedding.changes import Changes


@dataclass(frozen=True)
class RnnShape:
    """Holds the sizes of a network. Each class of its output layer is a run of words."""

    class_starts: Ints
    hidden: int

    @property
    def words(self) -> int:
        return int(self.class_starts[-1])

    @property
    def classes(self) -> int:
        return len(self.class_starts) - 1

    @property
    def shape(self) -> tuple[int, int]:
        """Gives the shape of the table of weights, in which the columns past `hidden` are zeros."""
        return 2 * self.words + self.classes + self.hidden, padded(self.hidden)

    def kernel(self, batch: int, longest: int) -> "RnnKernel":
        return RnnKernel(self, batch, longest)

    def layers(self, table: Floats) -> list[Floats]:
        """Returns views of the input, word output, class output and recurrent weights."""
        return np.split(table[:, : self.hidden], np.cumsum([self.words, self.words, self.classes]))


@dataclass(frozen=True)
class LearningRates:
    """Gives each layer a learning rate, and a limit on the norm of a row's gradient."""

    inputs: tuple[float, float]
    words: tuple[float, float]
    classes: tuple[float, float]
    recurrent: tuple[float, float]
    reach: int
    changed: NDArray[np.uint8]


class BatchScratch:
    """Holds the `Batch` of api.h, and the fields of an `Rnn` that follow its table."""

    def __init__(self, network: RnnShape, batch: int, longest: int, outputs: int) -> None:
        tokens, width = batch * longest, padded(network.hidden)
        sizes = np.diff(network.class_starts)
        classes = padded(network.classes)
        floats = dict.fromkeys(["states", "previous", "deltas", "older_deltas"], tokens * width) | {
            "scores": max(tokens * classes, lib.CLASS_TOKENS * padded(int(sizes.max()))),
            "gathered": 2 * lib.CLASS_TOKENS * width,
            "gradients": max(classes, width) * width,
            "classes_transposed": width * classes,
            "recurrent_transposed": width * width,
            "log_probs": tokens,
        }
        ints = dict.fromkeys(["inputs", "targets", "by_class"], tokens)
        ints |= {"order": batch, "starts": longest + 2, "class_ends": classes + 1}
        ints["first_of"] = network.words
        self._scratch: dict[str, Any] = {"places": ffi.new("int64_t[]", tokens)}
        self._scratch |= {x: pointer(aligned_room((y,))) for x, y in floats.items()}
        self._scratch |= {x: ffi.new("int32_t[]", y) for x, y in ints.items()}
        self.batch = ffi.new("Batch *", self._scratch | {"runs": batch})
        class_of = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        lists = pointer(class_of), pointer(network.class_starts)
        self.network = *lists, network.words, network.classes, network.hidden, width, outputs


class RnnKernel:
    """Runs a network on `batch` sequences of up to `longest` tokens. It is not thread-safe."""

    def __init__(self, network: RnnShape, batch: int, longest: int) -> None:
        self.batch, self._longest, self._shape = batch, longest, network.shape
        self._scratch = BatchScratch(network, batch, longest, network.words)

    def fresh_states(self) -> Floats:
        return np.zeros((self.batch, self._shape[1]), np.float32)

    def run(
        self,
        table: Floats,
        tokens: Ints,
        firsts: Longs,
        lengths: Ints,
        *,
        rates: LearningRates | None = None,
        logs: Floats | None = None,
        carried: Floats | None = None,
    ) -> float:
        """Returns the log-likelihood of some sequences, and trains on them if given rates. api.h
        describes the arguments, under `run_network`."""
        if table.shape != self._shape or lengths.max(initial=0) > self._longest:
            raise ValueError("the table or the runs are not of the sizes that were planned for")
        steps = ffi.NULL
        if rates:
            steps = ffi.new("LearningRates *", vars(rates) | {"changed": pointer(rates.changed)})
        network = ffi.new("Rnn *", (pointer(table), *self._scratch.network))
        outputs = pointer(logs), pointer(carried)
        runs = pointer(tokens), pointer(firsts), pointer(lengths)
        batch = self._scratch.batch
        return float(
            kernels().language.run_network(*outputs, network, batch, steps, *runs, len(firsts))
        )


@dataclass(frozen=True)
class GlobalWeights:
    """Holds the agreed weights in `base`, their velocity, and the `table` that a worker trains."""

    table: Floats
    base: Floats
    velocity: Floats

    def changes(self, rows: Longs, weight: float) -> Changes:
        room = Changes.room(len(rows), self.table.shape[1])
        room.rows[:] = rows
        kernels().language.scaled_changes(room.as_c(), self._as_c(), weight)
        return room

    def follow(self, total: Changes, factor: float, momentum: float, shrink: float) -> None:
        kernels().language.apply_momentum(self._as_c(), total.as_c(), factor, momentum, shrink)

    def _as_c(self) -> Any:
        tables = map(pointer, (self.table, self.base, self.velocity))
        return ffi.new("GlobalWeights *", (*tables, len(self.table)))
