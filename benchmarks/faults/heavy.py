"""Saves 1 GB of arrays and exits; or, run again, restores them. Prints the time and the memory."""

import json
import resource
import sys
import time

import numpy as np

import chares

BLOCKS, BLOCK_BYTES = 16, 62_500_000
began = time.perf_counter()


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


class Block(chares.Chare):
    def __init__(self) -> None:
        self.values = np.random.default_rng(self.index).random(BLOCK_BYTES // 8)


class Gauge(chares.Chare):
    def growth(self) -> int:
        return peak_bytes() - baseline


class Idle(chares.Chare):
    async def main(self) -> None:
        pass


class Main(chares.Chare):
    blocks = None

    async def main(self) -> None:
        since = began
        if self.blocks is None:
            self.blocks = chares.create_array(Block, BLOCKS)
            await chares.quiescence()
            since = time.perf_counter()
            await chares.checkpoint()
        seconds = time.perf_counter() - since
        memory = await chares.create_group(Gauge).growth.reduce(chares.SUM)
        print(json.dumps({"seconds": seconds, "memory": memory / (BLOCKS * BLOCK_BYTES)}))
        sys.exit(0)  # Unlike a return, this keeps the checkpoint.


if __name__ == "__main__":
    chares.run(Idle, resumable=False)  # This starts MPI, so that its start is not timed.
    baseline, began = peak_bytes(), time.perf_counter()
    chares.run(Main)
