"""Wrote the checkpoint beside it, on 2 ranks. Neither may ever change.

It resumes only if this file is the same program, so it uses nothing but the public names.
"""

import dataclasses
import sys
from typing import NamedTuple

import numpy as np

import chares


@dataclasses.dataclass(frozen=True)
class Note:
    text: str
    tags: frozenset


class Pair(NamedTuple):
    left: object
    right: object


class Cell(chares.Endpoint):
    def __init__(self):
        self.values = np.arange(4, dtype=np.int16) * (self.index + 1)

    def post(self):
        """Nobody receives this until after the restart."""
        chares.Channel(self, self._neighbour(1), name="ring").send(Pair(self.index, self.proxy))

    async def collect(self):
        index, sender = await chares.Channel(self, self._neighbour(-1), name="ring").receive()
        return index, sender == self._neighbour(-1)

    async def total(self):
        return (await chares.allreduce(self, chares.SUM, self.values)).tolist()

    def _neighbour(self, step):
        return chares.array_of(self.proxy)[(self.index + step) % 3]


class Tile(chares.Chare):
    def __init__(self):
        self.name = "tile {}, {}".format(*self.index)

    def tell(self):
        return self.name


class Local(chares.Chare):
    def __init__(self, word, *, times):
        self.words = word * times

    def tell(self):
        return self.words


class Table(chares.Chare):
    def __init__(self):
        self.whole = np.arange(12.0).reshape(3, 4)
        self.column = self.whole[::-1, 1]
        self.large = np.asfortranarray(np.arange(600, dtype=">f4").reshape(20, 30))

    def tell(self):
        self.column += 100
        large = self.large
        return self.whole.tolist(), large.dtype.str, large.flags.f_contiguous, int(large[7, 11])


class Counter(chares.Chare):
    def __getstate__(self):
        return 41

    def __setstate__(self, count):
        self.count = count

    def tell(self):
        return self.count + 1


class Main(chares.Chare):
    def __init__(self, note, weights):
        self.cells, self.tiles = chares.create_array(Cell, 3), chares.create_array(Tile, (2, 3))
        self.locals = chares.create_group(Local, "ho", times=2)
        self.table, self.counter = chares.create(Table), chares.create(Counter)
        self.gone, self.row, self.corner = chares.create(Table), self.tiles[0, :], self.tiles[1, 2]
        self.plain = [None, True, -7, 2**70, 0.1, 1 - 2j, "é\udc80", b"\0\xff", (1, [2]), {3}]
        self.keyed = {note: Pair(1, 2), (4, 5): {"six": 7}}
        self.scalars = [np.float32(1.5), np.uint8(200), np.True_, np.datetime64("2001-02-03")]
        self.arrays = [weights, np.array(["ab", "ç"]), np.empty((0, 2), np.int8)]
        self.arrays.append(np.array([(1, [2, 3])], [("key", "<u2"), ("at", "<f8", (2,))]))
        self.shared = None

    async def main(self):
        if self.shared is None:
            self.shared = await chares.create_shared((2, 2), np.int32, fill=[[1, 2], [3, 4]])
            await self.cells.total()
            self.cells.post.send()
            await chares.gather(chares.destroy(self.tiles[1, 0]), chares.destroy(self.gone))
            await chares.migrate(self.cells[0], 1)
            await chares.checkpoint()
            sys.exit(75)
        for name, answer in (await self._answers()).items():
            print(f"{name}: {answer!a}")

    async def _answers(self):
        try:
            gone = await self.gone.tell()
        except ReferenceError:
            gone = "destroyed"
        return {
            "channels": await self.cells.collect(),
            "allreduce": await self.cells.total(),
            "tiles": await self.tiles.tell(),
            "proxies": [await self.row.tell(), await self.corner.tell(), gone],
            "group": await self.locals.tell() == ["hoho"] * chares.rank_count(),
            "singles": [await self.table.tell(), await self.counter.tell()],
            "new": await chares.create_array(Tile, (1, 2)).tell(),
            "plain": self.plain,
            "keyed": self.keyed,
            "scalars": [(each.dtype.str, str(each)) for each in self.scalars],
            "arrays": [(each.dtype.str, each.shape, each.tobytes().hex()) for each in self.arrays],
            "shared": self.shared.array.tolist(),
        }


if __name__ == "__main__":
    chares.run(Main, Note("first", frozenset("a")), np.array([0.5, 2], "<f2"))
