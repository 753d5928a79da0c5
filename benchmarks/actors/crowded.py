"""Times broadcasts and reductions on more ranks than cores, and then the cost of waiting."""

import json
import time

import chares

SECONDS = 5


class Meter(chares.Chare):
    def one(self):
        return 1

    def used(self):
        return time.process_time()


class Main(chares.Chare):
    async def main(self):
        group, rounds = chares.create_group(Meter), []
        await group.one()
        for _ in range(SECONDS):
            until = time.perf_counter() + 1
            rounds.append(0)
            while time.perf_counter() < until:
                rounds[-1] += await group.one.reduce(chares.SUM) // len(group)
        before = await group.used()
        await chares.sleep(SECONDS)
        used = map(float.__sub__, await group.used(), before)
        print(
            json.dumps(
                {"slowest": min(rounds), "fastest": max(rounds), "idle": max(used) / SECONDS}
            )
        )


chares.run(Main)
