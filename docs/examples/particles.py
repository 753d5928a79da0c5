"""Particles that repel each other, crowded at one end of a tube that is cut into cells.

chares -n 2 run docs/examples/particles.py

The crowded cells start on the first ranks. Watch the time of a round fall after the first balance.
"""

import numpy as np

import chares

CELLS, PARTICLES = 64, 24_000
STEP = 1e-5


class Cell(chares.Chare):
    """Holds the particles from x = index up to index + 1."""

    def __init__(self) -> None:
        shares = 0.96 ** np.arange(CELLS)
        count = round(PARTICLES * shares[self.index] / shares.sum())
        self.places = np.random.default_rng(self.index).random((count, 2)) + np.array(
            [self.index, 0]
        )
        self.arrivals: dict[int, np.ndarray] = {}

    def push(self) -> None:
        dx, dy = (axis[:, None] - axis for axis in self.places.T)
        strength = STEP / (dx * dx + dy * dy + 1e-3)
        self.places += np.column_stack([(dx * strength).sum(1), (dy * strength).sum(1)])
        self.places = self.places.clip(0, [CELLS - 1e-9, 1])
        homes = self.places[:, 0].astype(int)
        for home in set(homes) - {self.index}:
            chares.array_of(self.proxy)[home].admit.send(self.index, self.places[homes == home])
        self.places = self.places[homes == self.index]

    def admit(self, sender: int, places: np.ndarray) -> None:
        self.arrivals[sender] = places

    def settle(self) -> tuple[int, float]:
        """Takes arrivals in the senders' order, so that timing cannot change the result."""
        self.places = np.vstack([self.places, *map(self.arrivals.pop, sorted(self.arrivals))])
        return len(self.places), float(self.places[:, 0].sum())


class Main(chares.Chare):
    async def main(self) -> None:
        cells = chares.create_array(Cell, CELLS)
        for number in range(1, 5):
            began = chares.clock()
            for _ in range(5):
                cells.push.send()
                await chares.quiescence()
                count, moment = await cells.settle.reduce(chares.SUM)
            seconds = chares.clock() - began
            print(f"round {number}: {seconds:.2f} s; {await chares.balance()} cells moved")
        print(f"{count} particles, centred on x = {moment / count:.6f}")


if __name__ == "__main__":
    chares.run(Main)
