"""Memory that the ranks of one host share.

The first rank of each host makes a file with no name, and the others open it through /proc. So
nothing is left behind however the job ends, and the size of /dev/shm is no limit.
"""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chares.runtime.buffers import Buffer
from chares.runtime.codec import SharedMemory
from chares.runtime.scheduler import Scheduler
from chares.runtime.services import Service


class Sharer(Service):
    ID = -3

    def __init__(self, scheduler: Scheduler) -> None:
        super().__init__(scheduler)
        self.memory: dict[int, SharedMemory] = {}
        self._descriptors: dict[int, int] = {}

    async def create(self, number: int, size: int) -> list[int]:
        """Gives every host `size` zero bytes. Returns the first rank of each host."""
        leaders: dict[str, int] = {}
        for rank, host in enumerate(await self.ask(None, "host")):
            leaders.setdefault(host, rank)
        calls = [self.ask(rank, "allocate", number, size) for rank in leaders.values()]
        paths = await self.scheduler.gather(calls)
        await self.ask(None, "attach", number, dict(zip(leaders, paths, strict=True)))
        await self.ask(None, "close", number)
        return list(leaders.values())

    def bytes_of(self, number: int) -> Buffer:
        return np.ndarray(len(self.memory[number]), np.uint8, self.memory[number])

    def host(self) -> str:
        return self.scheduler.post.transport.host

    def allocate(self, number: int, size: int) -> str:
        # The kernel would accept any size, and kill the job once too much of it was touched.
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        if size > memory:
            raise MemoryError(f"cannot share {size:,} bytes: {self.host()} has {memory:,}")
        descriptor = self._descriptors[number] = os.memfd_create("chares")
        os.ftruncate(descriptor, max(size, 1))
        return f"/proc/{os.getpid()}/fd/{descriptor}"

    def attach(self, number: int, paths: dict[str, str]) -> None:
        with open(paths[self.host()], "r+b") as file:
            self.memory[number] = SharedMemory(file.fileno(), 0)

    def close(self, number: int) -> None:
        if number in self._descriptors:
            os.close(self._descriptors.pop(number))

    def fill(self, number: int, shape: tuple[int, ...], values: NDArray[Any]) -> None:
        np.ndarray(shape, values.dtype, self.memory[number])[...] = values

    def free(self, number: int) -> None:
        """The memory goes with the last view of it."""
        self.memory.pop(number, None)
