"""Starts nine tenths of the work on the first of 2 ranks, and compares that with an even start."""

import json
from statistics import median
from time import perf_counter as now

import chares

COUNT, STEPS = 200, 3


def work(units):
    return sum(range(20_000 * units))


class Skewed(chares.Chare):
    def step(self):
        work(9 if self.index < COUNT // 2 else 1)


class Even(Skewed, placement=lambda index, _, ranks: index % ranks):
    pass


async def timed(array, steps=1):
    began = now()
    for _ in range(steps):
        await array.step()
    return (now() - began) / steps


class Main(chares.Chare):
    async def main(self):
        skewed = chares.create_array(Skewed, COUNT)
        before, began = await timed(skewed, STEPS), now()
        moved = await chares.balance()
        figures = {"before": before, "moved": moved, "balance": now() - began}
        even = chares.create_array(Even, COUNT)
        pairs = [(await timed(skewed), await timed(even)) for _ in range(7)]
        after, ideal = zip(*pairs, strict=True)
        print(json.dumps(figures | {"after": median(after), "ideal": median(ideal)}))


chares.run(Main)
