"""Runs skipgram.cu on a table that stays on the GPU.

Two slots take turns, each with its own stream. While the GPU trains on one slot's chunks, the host
fills the other, whose copy and subsampling then overlap with that training.
"""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from importlib import resources
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chares.native.arrays import Doubles, Floats, Ints, Longs
from chares.native.cuda import INSTALL, THREADS, Gpu, GpuError, Tiling, cupy, first_line

CHUNK = np.dtype([("number", "<u8"), ("count", "<i4"), ("rate", "<f4")])
_WARP = 32


@dataclass(frozen=True)
class GpuSettings:
    tiling: Tiling
    negatives: int
    chances: Floats  # Each word is kept with this probability.
    noise: NDArray[np.uint32]  # It has an `Alias` for each word.
    crowding: Floats  # It says how many blocks are expected to update each row at once.
    blocks: int  # This many blocks train at once.
    slot_chunks: int
    chunk_tokens: int  # A chunk has at most this many tokens.
    seed: int


class Slot:
    def __init__(self, setup: GpuSettings) -> None:
        cp, pinned = cupy(), importlib.import_module("cupyx").empty_pinned
        shape = setup.slot_chunks, setup.chunk_tokens
        header_bytes = setup.slot_chunks * CHUNK.itemsize
        self.tokens, self.headers = pinned(shape, np.int32), pinned((header_bytes,), np.uint8)
        self.words, self.lines = cp.empty(shape, np.int32), cp.empty(shape, np.int32)
        self.chunks = cp.empty(header_bytes, np.uint8)
        self.stream = cp.cuda.Stream(non_blocking=True)
        self.copied, self.trained = (cp.cuda.Event(disable_timing=True) for _ in range(2))


class GpuSkipGram:
    def __init__(self, gpu: Gpu, setup: GpuSettings) -> None:
        cp, self._setup = cupy(), setup
        self._device, tiling = cp.cuda.Device(gpu.number), setup.tiling.fitted(gpu.shared_bytes)
        self._tile_bytes, shape = tiling.bytes, (len(setup.crowding), tiling.stride)
        with self._device:
            self._subsample, self._train = _compiled(tiling)
            try:
                self._table, self._totals = cp.empty(shape, np.float32), cp.empty(2, np.float64)
                given: tuple[Any, ...] = setup.chances, setup.noise, setup.crowding
                self._chances, self._noise, self._crowding = kept = [
                    cp.empty(each.shape, each.dtype) for each in given
                ]
                self._slots = [Slot(setup), Slot(setup)]  # The one that was used last is first.
            except cp.cuda.memory.OutOfMemoryError:
                needed, (free, total) = 4 * shape[0] * shape[1], self._device.mem_info
                raise GpuError(
                    f"the model's {needed:,} bytes do not fit on GPU {gpu.number}, which has "
                    f"{free:,} free of {total:,}; lower the dimension or the vocabulary"
                ) from None
        for array, values in zip([*kept, self._totals], [*given, np.zeros(2)], strict=True):
            self._put(array, values)

    def upload(self, table: Floats) -> None:
        self._put(self._table, table)

    def download(self, table: Floats) -> None:
        """Copies the table to the host, after all the training that has been started."""
        with self._device:
            self._table.get(stream=self._slots[0].stream, out=table)

    def take_totals(self) -> tuple[float, int]:
        """Returns the loss and the number of true pairs since the last call."""
        with self._device:
            loss, pairs = self._totals.get(stream=self._slots[0].stream)
        self._put(self._totals, np.zeros(2))
        return float(loss), int(pairs)

    def start(self, chunks: Longs, rates: Doubles, read: Callable[[int, Ints], Ints]) -> None:
        """Starts training on at most a slot's chunks. It waits only if the GPU is a slot behind.

        `read` puts a chunk's tokens in the buffer that it is given, and returns the part filled.
        """
        setup, (earlier, slot), count = self._setup, self._slots, len(chunks)
        room, seed = np.int32(setup.chunk_tokens), np.uint64(setup.seed)
        with self._device, slot.stream:
            slot.copied.synchronize()
            headers = slot.headers.view(CHUNK)[:count]
            headers["number"], headers["rate"] = chunks, rates
            headers["count"] = list(map(len, map(read, chunks.tolist(), slot.tokens)))
            slot.words[:count].set(slot.tokens[:count])
            slot.chunks.set(slot.headers)
            slot.copied.record()
            text = slot.words, slot.lines, slot.chunks
            self._subsample((count,), (_WARP,), (*text, self._chances, room, seed))
            # If both slots' blocks ran at once, more would collide than the crowding allows for.
            slot.stream.wait_event(earlier.trained)
            sizes = np.int32(count), room, np.int32(len(setup.chances)), np.int32(setup.negatives)
            arguments = self._table, self._totals, *text, self._noise, self._crowding, *sizes, seed
            grid = (min(setup.blocks, count),)
            self._train(grid, (THREADS,), arguments, shared_mem=self._tile_bytes)
            slot.trained.record()
        self._slots.reverse()

    def _put(self, array: Any, values: NDArray[Any]) -> None:
        with self._device:
            array.set(values, stream=(stream := self._slots[0].stream))
            stream.synchronize()


def source() -> str:
    return resources.files(__package__).joinpath("skipgram.cu").read_text("utf-8")


def _compiled(tiling: Tiling) -> tuple[Any, Any]:
    """Compiles the two kernels. CuPy caches the result on disk."""
    cp = cupy()
    try:
        module = cp.RawModule(code=source(), options=("-std=c++17", *tiling.definitions()))
        subsample, train = module.get_function("subsample"), module.get_function("train")
    except (cp.cuda.compiler.CompileException, RuntimeError, ImportError) as error:
        raise GpuError(f"the kernel cannot be compiled ({first_line(error)}); {INSTALL}") from None
    train.max_dynamic_shared_size_bytes = tiling.bytes
    return subsample, train
