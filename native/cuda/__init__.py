"""The GPUs that this process can use, through CuPy. That is optional, and imported when needed."""

import importlib
from dataclasses import dataclass
from typing import Any

_LEAST_CAPABILITY = 8  # for the tensor cores' TF32
INSTALL = "install chares with its cuda extra, or cuda12 for a driver older than 580"


class GpuError(Exception):
    """Something that the user can mend."""


@dataclass(frozen=True)
class Gpu:
    number: int  # in this process
    bus: str  # the same in every process of the host
    processors: int
    shared_bytes: int  # the most for a block


def cupy() -> Any:
    try:
        return importlib.import_module("cupy")
    except ImportError as error:
        raise GpuError(f"CuPy cannot be imported ({first_line(error)}); {INSTALL}") from None


def gpus() -> list[Gpu]:
    """At least one, or else the error says why there is none. It starts no context."""
    runtime = cupy().cuda.runtime
    try:
        devices = list(map(runtime.getDeviceProperties, range(runtime.getDeviceCount())))
    except RuntimeError as error:
        raise GpuError(f"CUDA finds no GPU ({first_line(error)}); see nvidia-smi") from None
    found = [
        Gpu(
            at, runtime.deviceGetPCIBusId(at), x["multiProcessorCount"], x["sharedMemPerBlockOptin"]
        )
        for at, x in enumerate(devices)
        if x["major"] >= _LEAST_CAPABILITY
    ]
    if not found:
        raise GpuError("no GPU has compute capability 8.0 or later, as an A100 or an RTX 30 has")
    return found


def first_line(error: Exception) -> str:
    return next((line for line in str(error).splitlines() if line.strip("= ")), repr(error))
