"""An array of chares, a reduction and a checkpoint: chares -n 2 run docs/examples/cells.py"""

import numpy as np

import chares


class Cell(chares.Chare):
    def __init__(self, size: int) -> None:
        self.values = np.full(size, float(self.index))

    def grow(self, by: float) -> float:
        self.values += by
        return float(self.values.sum())


class Main(chares.Chare):
    def __init__(self) -> None:
        self.cells = chares.create_array(Cell, 64, size=1000)
        self.step = 0
        self.total = 0.0

    async def main(self) -> None:  # entered again after a restart
        while self.step < 100:
            self.total = await self.cells.grow.reduce(chares.SUM, 1.0)
            self.step += 1
            await chares.balance()
            await chares.checkpoint(every_seconds=30)
        print(self.total)


if __name__ == "__main__":
    chares.run(Main)
