"""Molecular dynamics in the manner of LeanMD: Lennard-Jones atoms in a periodic box.

chares -n 2 run docs/examples/molecules.py [STEPS]

Each cell of the box holds some atoms and runs its own loop. The forces between two neighbouring
cells are computed by an element of a sparse array, and those elements are most of the work to
balance. Kill it, and run it again on any number of ranks: the atoms end with the same bits.
"""

import hashlib
import itertools
import sys

import numpy as np

import chares

CELLS, SIDE = 4, 3.0  # cells along each edge of the box, and the length of a cell's edge
CUTOFF = 2.5  # It is less than SIDE, so that an atom may stray for a few steps before it is moved.
TIME_STEP, STEPS_A_SYNC = 0.004, 10
OFFSETS = list(itertools.product((-1, 0, 1), repeat=3))


def first_atoms(cell):
    """Returns positions and velocities on a lattice, which is thinner in half of the box."""
    along = [0.75, 2.25] if cell[0] >= CELLS // 2 else [0.5, 1.5, 2.5]
    across = [0.75, 2.25]
    places = np.array(list(itertools.product(along, across, across))) + SIDE * np.array(cell)
    return np.hstack([places, np.random.default_rng(cell).normal(0, 0.8, places.shape)])


def pair_keys(cell):
    """Lists the pairs that a cell is in: one with itself, and one with each of 26 neighbours."""
    others = [
        tuple((x + step) % CELLS for x, step in zip(cell, way, strict=True)) for way in OFFSETS
    ]
    return sorted((min(cell, other), max(cell, other)) for other in others)


def forces_between(first, second):
    """Returns the forces on the atoms at the first positions, and on those at the second."""
    gaps = first[:, None] - second
    gaps -= CELLS * SIDE * np.rint(gaps / (CELLS * SIDE))
    squares = np.einsum("ijk,ijk->ij", gaps, gaps)
    squares[(squares > CUTOFF**2) | (squares == 0)] = np.inf
    sixths = squares**-3
    strengths = (48 * sixths - 24) * sixths / squares
    return np.einsum("ij,ijk->ik", strengths, gaps), np.einsum("ij,ijk->jk", -strengths, gaps)


def by_new_cell(atoms):
    """Yields each cell that some of the atoms are in, with those atoms."""
    homes = (atoms[:, :3] // SIDE).astype(int) % CELLS
    for cell in sorted(set(map(tuple, homes.tolist()))):
        yield cell, atoms[(homes == cell).all(axis=1)]


class Pair(chares.Chare):
    def __init__(self, cells):
        self.key, self.cells = self.index, [cells[cell] for cell in self.index]
        self.positions = {}

    def add_positions(self, cell, positions):
        first, second = self.key
        self.positions[cell] = positions
        if first == second or len(self.positions) == 2:
            forces = forces_between(self.positions[first], self.positions[second])
            self.positions.clear()
            self.cells[0].add_forces.send(self.key, forces[0])
            if first != second:
                self.cells[1].add_forces.send(self.key, forces[1])


class Cell(chares.Chare):
    def __init__(self, pairs):
        self.cell, self.keys = self.index, pair_keys(self.index)
        self.pairs = pairs[self.keys]  # a section
        self.atoms, self.arrivals, self.forces, self.step = first_atoms(self.cell), {}, {}, 0
        for key in self.keys:
            if key[0] == self.cell:
                chares.insert(pairs, key, chares.array_of(self.proxy))

    async def run(self, steps):
        while self.step < steps:  # After a move or a restart, the method starts again.
            self.take_arrivals()
            self.pairs.add_positions.send(self.cell, self.atoms[:, :3])
            await chares.until(lambda: len(self.forces) == len(self.keys), key="forces")
            # The sum is in the order of the keys, as the order of arrival would change its bits.
            self.atoms[:, 3:] += TIME_STEP * sum(map(self.forces.pop, self.keys))
            self.atoms[:, :3] += TIME_STEP * self.atoms[:, 3:]
            self.step += 1
            if self.step % STEPS_A_SYNC == 0:
                self.send_atoms()
                await chares.at_sync(self, every_seconds=1)  # Every atom has arrived after this.
        self.take_arrivals()
        return self.atoms

    def add_forces(self, key, forces):
        self.forces[key] = forces
        if len(self.forces) == len(self.keys):
            chares.notify("forces")

    def send_atoms(self):
        for cell, atoms in by_new_cell(self.atoms):
            chares.array_of(self.proxy)[cell].add_atoms.send(self.cell, atoms)
        self.atoms = self.atoms[:0]

    def add_atoms(self, cell, atoms):
        self.arrivals[cell] = atoms

    def take_arrivals(self):
        if self.arrivals:
            self.atoms = np.vstack([self.arrivals.pop(cell) for cell in sorted(self.arrivals)])


class Main(chares.Chare):
    def __init__(self):
        pairs = chares.create_array(Pair, None)
        self.cells = chares.create_array(Cell, (CELLS, CELLS, CELLS), pairs)

    async def main(self):
        atoms = np.vstack(await self.cells.run(int(sys.argv[1]) if sys.argv[1:] else 200))
        temperature = (atoms[:, 3:] ** 2).mean()
        print(
            f"{len(atoms)} atoms at {temperature:.4f}, SHA-256 {hashlib.sha256(atoms).hexdigest()}"
        )


if __name__ == "__main__":
    chares.run(Main)
