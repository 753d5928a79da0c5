"""Adaptive mesh refinement: a wave steepens into a shock, under Burgers' equation on a ring.

chares -n 2 run docs/examples/refinement.py [ROUNDS]

The mesh is a sparse array of blocks, and a block's key is the place where it starts. A block that
the shock reaches inserts another for its right half. Once the shock has passed, the two merge, and
one is destroyed. Kill it, and run it again on any number of ranks: it ends with the same bits.
"""

import hashlib
import sys

import numpy as np

import chares

RING, WIDEST = 256, 32  # These widths are in units of the narrowest block.
POINTS = 32  # Every block has this many, so a narrow block has a fine mesh.
TIME_STEP, STEPS_A_ROUND = 0.5 / POINTS, 32
# A block splits if two of its points differ by the first, and may merge if none do by the second.
STEEP, FLAT = 0.01, 0.002


class Block(chares.Chare):
    def __init__(self, width, speeds):
        self.width, self.speeds = width, speeds
        self.inflows, self.right_half = [], None

    def right(self):
        return chares.array_of(self.proxy)[(self.index + self.width) % RING]

    async def advance(self, steps):
        """The wave moves to the right, so a block needs only the flux from its left neighbour."""
        right = self.right()
        for _ in range(steps):
            fluxes = self.speeds**2 / 2
            right.add_inflow.send(float(fluxes[-1]))
            await chares.until(lambda: self.inflows)
            change = np.diff(fluxes, prepend=self.inflows.pop(0))
            self.speeds -= TIME_STEP * POINTS / self.width * change

    def add_inflow(self, flux):
        self.inflows.append(flux)

    def steepness(self):
        return np.abs(np.diff(self.speeds)).max()

    async def refine(self):
        if self.width > 1 and self.steepness() > STEEP:
            self.width //= 2
            self.speeds, right_half = np.split(self.speeds.repeat(2), 2)
            blocks = chares.array_of(self.proxy)
            added = chares.insert(blocks, self.index + self.width, self.width, right_half)
            await chares.drain(added)  # The next broadcast, which is main's, must find it.

    async def plan_merge(self):
        is_left_half = self.width < WIDEST and self.index % (2 * self.width) == 0
        if is_left_half and self.steepness() < FLAT:
            self.right_half = await self.right().speeds_if_flat(self.width)

    def speeds_if_flat(self, width):
        return self.speeds if self.width == width and self.steepness() < FLAT else None

    async def merge(self):
        if self.right_half is not None:
            await chares.destroy(self.right())
            self.speeds = np.concatenate([self.speeds, self.right_half]).reshape(-1, 2).mean(axis=1)
            self.width, self.right_half = 2 * self.width, None

    def finest(self):
        return self.speeds.repeat(self.width)


class Main(chares.Chare):
    def __init__(self):
        self.blocks, self.round, self.sizes = chares.create_array(Block, None), 0, []
        places = (np.arange(RING // WIDEST * POINTS) + 0.5) / (RING // WIDEST * POINTS)
        speeds = 1 + 0.6 * np.sin(2 * np.pi * places)
        for number, own in enumerate(speeds.reshape(-1, POINTS)):
            chares.insert(self.blocks, number * WIDEST, WIDEST, own)

    async def main(self):
        while self.round < (int(sys.argv[1]) if sys.argv[1:] else 400):
            await self.blocks.advance(STEPS_A_ROUND)
            await self.blocks.plan_merge()  # Every block decides before any changes.
            await self.blocks.merge()
            await self.blocks.refine()
            self.sizes.append(len(await chares.keys(self.blocks)))
            self.round += 1
            await chares.balance()
            await chares.checkpoint(every_seconds=1)
        speeds = np.concatenate(list((await self.blocks.finest()).values()))
        changes = np.diff(self.sizes)
        print(f"blocks: {changes[changes > 0].sum()} gained, {-changes[changes < 0].sum()} lost")
        print(f"mean {speeds.mean():.12f}, SHA-256 {hashlib.sha256(speeds).hexdigest()}")


if __name__ == "__main__":
    chares.run(Main)
