"""Measures the time and memory that an array of so many elements takes: many.py COUNT"""

import json
import sys
from time import perf_counter as now

import psutil

import chares

COUNT = int(sys.argv[1])


class Counter(chares.Chare):
    def __init__(self):
        self.count = 0

    def add(self, amount):
        self.count += amount
        return self.count

    def toil(self):
        if self.index < COUNT // 100:
            sum(range(3000))

    def memory(self):
        return psutil.Process().memory_info().rss


class Main(chares.Chare):
    async def main(self):
        group = chares.create_group(Counter)
        before, times = sum(await group.memory()), [now()]
        array = chares.create_array(Counter, COUNT)
        await chares.drain(array)
        times.append(now())
        assert await array.add.reduce(chares.SUM, 1) == COUNT
        times.append(now())
        memory = sum(await group.memory()) - before
        await array.toil.reduce(chares.ANY)
        times.append(now())
        await chares.balance(force=True)
        times.append(now())
        await chares.checkpoint()
        times.append(now())
        assert await array.add.reduce(chares.SUM, 1) == 2 * COUNT
        create, reduce, _, balance, save = map(float.__sub__, times[1:], times)
        figures = {"create": create, "reduce": reduce, "balance": balance, "save": save}
        print(json.dumps(figures | {"memory": memory}))


chares.run(Main)
