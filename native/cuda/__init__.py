"""Finds the GPUs that this process can use. CuPy is optional, and is imported when needed."""

import importlib
from dataclasses import dataclass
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
