"""Gives each of the job's GPUs to one rank that can see it."""

from collections.abc import Sequence
from dataclasses import dataclass

import chares
from chares.native import cuda


@dataclass(frozen=True)
class VisibleGpus:
    """One rank sees these GPUs. A scheduler may show each rank another under the same number."""

    host: str
    buses: dict[int, str]  # It maps a GPU's number to its address on the bus.
    problem: str | None = None


def visible_gpus() -> VisibleGpus:
    try:
        return VisibleGpus(chares.host(), {each.number: each.bus for each in cuda.gpus()})
    except cuda.GpuError as error:
        return VisibleGpus(chares.host(), {}, str(error))


def assign(by_rank: Sequence[VisibleGpus]) -> dict[int, int]:
    """Maps each chosen rank to its GPU's number. Every host needs one, as any may have to save."""
    chosen, taken = dict[int, int](), set[tuple[str, str]]()
    for rank, visible in enumerate(by_rank):
        for number, bus in visible.buses.items():
            if rank not in chosen and (visible.host, bus) not in taken:
                chosen[rank] = number
                taken.add((visible.host, bus))
    served = {host for host, _ in taken}
    for visible in by_rank:
        if visible.host not in served:
            raise chares.InputError(
                f"cannot train with device='cuda' on {visible.host}: {visible.problem}"
            )
    return chosen
