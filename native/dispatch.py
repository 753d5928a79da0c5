"""Picks the kernels' instruction set at run time."""

import functools
import os
from typing import Any

from chares.native._kernels import ffi, lib


@functools.cache
def instruction_sets() -> dict[str, Any]:
    """Maps each instruction set that this processor runs to its kernels, fastest first."""
    tables = {
        "avx512": lib.avx512_kernels(),
        "avx2": lib.avx2_kernels(),
        "baseline": lib.baseline_kernels(),
    }
    return {name: table for name, table in tables.items() if table != ffi.NULL}


def instruction_set() -> str:
    """Returns the fastest instruction set, unless `CHARES_ISA` names another."""
    usable = list(instruction_sets())
    name = os.environ.get("CHARES_ISA") or usable[0]
    if name not in usable:
        raise ValueError(f"CHARES_ISA is {name!r}, but this processor runs {', '.join(usable)}")
    return name


def kernels() -> Any:
    return instruction_sets()[instruction_set()]
