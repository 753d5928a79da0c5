"""Tells `chares doctor` which instruction set the kernels use."""

from chares.native.dispatch import instruction_set, instruction_sets


def describe() -> str:
    return f"{instruction_set()} (this processor runs {', '.join(instruction_sets())})"
