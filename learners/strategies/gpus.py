"""Gives each of the job's GPUs to one rank that can see it."""

from collections.abc import Sequence
from dataclasses import dataclass

import chares
from chares.native import cuda


@dataclass(frozen=True)
class VisibleGpus:
    """What one rank sees. A scheduler may show each rank another GPU, under the same number."""

    host: str
    buses: dict[int, str]  # by the GPU's number
    problem: str | None = None


def visible_gpus() -> VisibleGpus:
    try:
        return VisibleGpus(chares.host(), {each.number: each.bus for each in cuda.gpus()})
    except cuda.GpuError as error:
        return VisibleGpus(chares.host(), {}, str(error))


def assign(sights: Sequence[VisibleGpus]) -> dict[int, int]:
    """The number of each chosen rank's GPU. Every host needs one, as any may have to save."""
    chosen, taken = dict[int, int](), set[tuple[str, str]]()
    for rank, sight in enumerate(sights):
        for number, bus in sight.buses.items():
            if rank not in chosen and (sight.host, bus) not in taken:
                chosen[rank] = number
                taken.add((sight.host, bus))
    served = {host for host, _ in taken}
    for sight in (each for each in sights if each.host not in served):
        raise chares.InputError(f"cannot train with device='cuda' on {sight.host}: {sight.problem}")
    return chosen
