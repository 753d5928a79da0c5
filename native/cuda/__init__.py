"""Finds the usable GPUs, and sizes the kernel for them. CuPy is imported only when needed."""

import importlib
from dataclasses import dataclass, replace
from typing import Any

_LEAST_CAPABILITY = 8  # The tensor cores' TF32 format needs this.
INSTALL = "install chares with its cuda extra, or cuda12 for a driver older than 580"


class GpuError(Exception):
    """The GPU cannot be used, for a reason that the user can mend."""


@dataclass(frozen=True)
class Gpu:
    number: int  # This is its number in this process.
    bus: str  # Its PCI address is the same in every process of the host.
    processors: int
    shared_bytes: int  # A block may use this much shared memory.


def cupy() -> Any:
    try:
        return importlib.import_module("cupy")
    except ImportError as error:
        raise GpuError(f"CuPy cannot be imported ({first_line(error)}); {INSTALL}") from None


def gpus() -> list[Gpu]:
    """Lists the usable GPUs without creating a context, or raises to say why there is none."""
    runtime = cupy().cuda.runtime
    try:
        devices = list(map(runtime.getDeviceProperties, range(runtime.getDeviceCount())))
    except RuntimeError as error:
        raise GpuError(f"CUDA finds no GPU ({first_line(error)}); see nvidia-smi") from None
    found = []
    for number, device in enumerate(devices):
        if device["major"] >= _LEAST_CAPABILITY:
            sizes = device["multiProcessorCount"], device["sharedMemPerBlockOptin"]
            found.append(Gpu(number, runtime.deviceGetPCIBusId(number), *sizes))
    if not found:
        raise GpuError("no GPU has compute capability 8.0 or later, as an A100 or an RTX 30 has")
    return found


def first_line(error: Exception) -> str:
    return next((line for line in str(error).splitlines() if line.strip("= ")), repr(error))


THREADS = 512


@dataclass(frozen=True)
class Tiling:
    batch: int
    window: int
    shared: int  # A batch shares this many negatives.
    stride: int
    slice: int = 16

    @property
    def bytes(self) -> int:
        """Computes the size of a `Tile` in skipgram.cu."""
        inputs = self.batch + -self.batch % 8
        used = self.batch + 2 * self.window + self.shared
        outputs = used + -used % 16
        rows = (inputs + outputs) * (4 * (self.slice + 4) + 12)
        return rows + 4 * outputs * (inputs + 4) + 8 * inputs

    def fitted(self, shared_bytes: int) -> "Tiling":
        """Returns the tiling with the fewest slices that fit, which are about equally wide."""
        if replace(self, slice=16).bytes > shared_bytes:
            raise GpuError(
                f"a batch of {self.batch} words with a window of {self.window} and {self.shared} "
                f"shared negatives does not fit a block's {shared_bytes:,} bytes of shared memory; "
                "lower one of them"
            )
        options = (replace(self, slice=-(-self.stride // (16 * x)) * 16) for x in range(1, 1025))
        return next(each for each in options if each.bytes <= shared_bytes)

    def definitions(self) -> tuple[str, ...]:
        sizes = vars(self) | {"threads": THREADS, "tile_bytes": self.bytes}
        return tuple(f"-D{name.upper()}={value}" for name, value in sizes.items())
