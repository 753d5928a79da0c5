"""Allocates memory that the ranks of one host share.

One rank of each host makes a file with no name, and the others open it through /proc. So nothing is
left behind however the job ends, and the size of /dev/shm is no limit.
"""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chares.runtime.buffers import Buffer
from chares.runtime.cgroups import usable_memory
from chares.runtime.codec.wire import SharedMemory
from chares.runtime.memfd import create_memfd
from chares.runtime.reductions import MERGE
from chares.runtime.scheduler import Scheduler
from chares.runtime.services import Service


class SharedMemoryService(Service):
    """Holds this rank's mapping of each shared array."""

    ID = -3

    def __init__(self, scheduler: Scheduler) -> None:
        super().__init__(scheduler)
        self.memory: dict[int, SharedMemory] = {}
        self._descriptors: dict[int, int] = {}

    async def create(self, number: int, size: int) -> list[int]:
        """Gives every host `size` zero bytes. Returns a rank of each host."""
        leaders = list((await self.reduce(MERGE, "host_and_rank")).values())
        paths = await self.reduce(MERGE, "allocate", leaders, number, size)
        await self.call_all("attach", number, paths)
        await self.call_all("close", number)
        return leaders

    def bytes_of(self, number: int) -> Buffer:
        return np.ndarray(len(self.memory[number]), np.uint8, self.memory[number])

    def host(self) -> str:
        return self.scheduler.aggregator.transport.host

    def host_and_rank(self) -> dict[str, int]:
        return {self.host(): self.scheduler.rank}

    def allocate(self, leaders: list[int], number: int, size: int) -> dict[str, str]:
        if self.scheduler.rank not in leaders:
            return {}
        # The kernel would accept any size, and kill the job once too much of it was touched.
        if size > (memory := usable_memory()):
            raise MemoryError(
                f"cannot share {size:,} bytes: the job can use {memory:,} on {self.host()}"
            )
        descriptor = self._descriptors[number] = create_memfd("chares")
        os.ftruncate(descriptor, max(size, 1))
        return {self.host(): f"/proc/{os.getpid()}/fd/{descriptor}"}

    def attach(self, number: int, paths: dict[str, str]) -> None:
        with open(paths[self.host()], "r+b") as file:
            self.memory[number] = SharedMemory(file.fileno(), 0)

    def close(self, number: int) -> None:
        if number in self._descriptors:
            os.close(self._descriptors.pop(number))

    def fill(
        self, leaders: list[int], number: int, shape: tuple[int, ...], values: NDArray[Any]
    ) -> None:
        if self.scheduler.rank in leaders:
            np.ndarray(shape, values.dtype, self.memory[number])[...] = values

    def free(self, number: int) -> None:
        """Drops this rank's mapping. The memory is released when the last view of it is."""
        self.memory.pop(number, None)
