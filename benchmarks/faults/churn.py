"""An actor program in which a lost, repeated or reordered call changes the bits of the answer."""

import hashlib
import sys

import numpy as np

import chares


class Cell(chares.Endpoint):
    def __init__(self) -> None:
        self.values = np.random.default_rng(self.index).random(40_000)

    async def mix(self) -> float:
        cells = chares.array_of(self.proxy)
        chares.Channel(self, cells[(self.index + 1) % len(cells)]).send(self.values)
        theirs = await chares.Channel(self, cells[(self.index - 1) % len(cells)]).receive()
        for _ in range(1 + self.index % 3):
            self.values = np.sin(3 * self.values + theirs)
        return float(self.values.sum())

    def digest(self) -> bytes:
        return hashlib.sha256(self.values).digest()


class Main(chares.Chare):
    def __init__(self) -> None:
        self.cells, self.totals = chares.create_array(Cell, 12), []

    async def main(self) -> None:
        while len(self.totals) < int(sys.argv[1]):
            self.totals.append(await self.cells.mix.reduce(chares.SUM))
            await chares.balance()
            await chares.checkpoint()
        digests = b"".join(await self.cells.digest())
        print(hashlib.sha256(digests + np.array(self.totals).tobytes()).hexdigest())


if __name__ == "__main__":
    chares.run(Main)
