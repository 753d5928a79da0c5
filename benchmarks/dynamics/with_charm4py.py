"""The molecular dynamics example in Charm4py, with the example's own functions for the physics.

with_charm4py.py STEPS sections|calls
"""

import hashlib
import itertools
import json
import sys
from time import perf_counter as now

import numpy as np
from charm4py import Array, Chare, Future, Reducer, charm
from molecules import (
    CELLS,
    STEPS_A_SYNC,
    TIME_STEP,
    by_new_cell,
    first_atoms,
    forces_between,
    pair_keys,
)

ALL_CELLS = list(itertools.product(range(CELLS), repeat=3))


class Pair(Chare):
    def __init__(self, cells):
        self.key = self.thisIndex[:3], self.thisIndex[3:]
        self.cells, self.positions = [cells[cell] for cell in self.key], {}

    def add_positions(self, cell, positions):
        first, second = self.key
        self.positions[cell] = positions
        if first == second or len(self.positions) == 2:
            forces = forces_between(self.positions[first], self.positions[second])
            self.positions.clear()
            self.cells[0].add_forces(self.key, forces[0])
            if first != second:
                self.cells[1].add_forces(self.key, forces[1])


class Cell(Chare):
    """Plain methods drive its steps, since they are quicker than a coroutine."""

    def __init__(self, pairs):
        self.cell, self.keys = self.thisIndex, pair_keys(self.thisIndex)
        self.pairs = [pairs[first + second] for first, second in self.keys]
        self.atoms, self.arrivals, self.forces, self.step = first_atoms(self.cell), {}, {}, 0

    def use_section(self, section):
        self.pairs = [section]

    def run_to_sync(self):
        self.take_arrivals()
        self.send_positions()

    def send_positions(self):
        positions = self.atoms[:, :3].copy()
        for pair in self.pairs:
            pair.add_positions(self.cell, positions)

    def add_forces(self, key, forces):
        self.forces[key] = forces
        if len(self.forces) == len(self.keys):
            self.atoms[:, 3:] += TIME_STEP * sum(map(self.forces.pop, self.keys))
            self.atoms[:, :3] += TIME_STEP * self.atoms[:, 3:]
            self.step += 1
            if self.step % STEPS_A_SYNC:
                self.send_positions()
            else:
                self.send_atoms()

    def send_atoms(self):
        for cell, atoms in by_new_cell(self.atoms):
            self.thisProxy[cell].add_atoms(self.cell, atoms)
        self.atoms = self.atoms[:0]

    def add_atoms(self, cell, atoms):
        self.arrivals[cell] = atoms

    def take_arrivals(self):
        if self.arrivals:
            self.atoms = np.vstack([self.arrivals.pop(cell) for cell in sorted(self.arrivals)])

    def report(self, future):
        self.take_arrivals()
        self.reduce(future, self.atoms, Reducer.gather)


def main(_):
    began, steps = now(), int(sys.argv[1])
    pairs = Array(Pair, ndims=6)
    cells = Array(Cell, (CELLS, CELLS, CELLS), args=[pairs])
    for first, second in sorted({key for cell in ALL_CELLS for key in pair_keys(cell)}):
        pairs.ckInsert(first + second, [cells])
    pairs.ckDoneInserting()
    charm.waitQD()
    if sys.argv[2] == "sections":
        members = [[first + second for first, second in pair_keys(cell)] for cell in ALL_CELLS]
        sections = charm.split(pairs, len(members), elems=members)
        for cell, section in zip(ALL_CELLS, sections, strict=True):
            cells[cell].use_section(section)
        charm.waitQD()
    for _ in range(steps // STEPS_A_SYNC):
        cells.run_to_sync()
        charm.waitQD()
    cells.report(future := Future())
    atoms = np.vstack(future.get())
    print(json.dumps({"seconds": now() - began, "atoms": hashlib.sha256(atoms).hexdigest()}))
    charm.exit()


charm.start(main)
