"""Heat spreads from the top edge of a plate that is cut into tiles.

chares -n 2 run docs/examples/stencil.py [STEPS]

Kill it, and run it again on any number of ranks: the plate ends with the same bits.
"""

import hashlib
import sys

import numpy as np

import chares

TILES, SIDE = 4, 64  # tiles along each edge of the plate, and points along each edge of a tile
STEPS_A_CALL = 10  # between calls, tiles can be moved and saved

# For each neighbour: the way to it, the points that it needs, and where its own points go.
BORDERS = [
    ((-1, 0), np.s_[1, 1:-1], np.s_[0, 1:-1]),
    ((1, 0), np.s_[-2, 1:-1], np.s_[-1, 1:-1]),
    ((0, -1), np.s_[1:-1, 1], np.s_[1:-1, 0]),
    ((0, 1), np.s_[1:-1, -2], np.s_[1:-1, -1]),
]


class Tile(chares.Endpoint):
    def __init__(self) -> None:
        self.heat = np.zeros((SIDE + 2, SIDE + 2))  # with a halo one point wide
        if self.index[0] == 0:
            self.heat[0] = 100.0

    async def relax(self, steps: int) -> None:
        tiles, (row, column), heat = chares.array_of(self.proxy), self.index, self.heat
        links = [
            (chares.Channel(self, tiles[row + down, column + right]), edge, halo)
            for (down, right), edge, halo in BORDERS
            if 0 <= row + down < TILES and 0 <= column + right < TILES
        ]
        for _ in range(steps):
            for channel, edge, _ in links:
                channel.send(heat[edge])
            for channel, _, halo in links:
                heat[halo] = await channel.receive()
            around = heat[:-2, 1:-1] + heat[2:, 1:-1] + heat[1:-1, :-2] + heat[1:-1, 2:]
            heat[1:-1, 1:-1] = around / 4

    def interior(self) -> np.ndarray:
        return self.heat[1:-1, 1:-1]


class Main(chares.Chare):
    def __init__(self) -> None:
        self.tiles = chares.create_array(Tile, (TILES, TILES))
        self.left = int(sys.argv[1]) if sys.argv[1:] else 2000

    async def main(self) -> None:
        while self.left > 0:
            await self.tiles.relax(min(STEPS_A_CALL, self.left))
            self.left -= STEPS_A_CALL
            await chares.balance()
            await chares.checkpoint(every_seconds=1)
        plate = np.block([await self.tiles[row, :].interior() for row in range(TILES)])
        print(f"mean {plate.mean():.6f}, SHA-256 {hashlib.sha256(plate).hexdigest()}")


if __name__ == "__main__":
    chares.run(Main)
