"""Times the molecular dynamics example's own chares: with_chares.py STEPS"""

import hashlib
import json
import sys
from time import perf_counter as now

import numpy as np
from molecules import CELLS, Cell, Pair

import chares


class Main(chares.Chare):
    async def main(self):
        began = now()
        cells = chares.create_array(Cell, (CELLS, CELLS, CELLS), chares.create_array(Pair, None))
        atoms = np.vstack(await cells.run(int(sys.argv[1])))
        print(json.dumps({"seconds": now() - began, "atoms": hashlib.sha256(atoms).hexdigest()}))


chares.run(Main, resumable=False)
