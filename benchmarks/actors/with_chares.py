import json
from time import perf_counter as now

import sizes

import chares


class Echo(chares.Chare):
    def __init__(self):
        self.count = 0

    def echo(self, value):
        return value

    def add(self, amount):
        self.count += amount

    def nothing(self):
        self.count += 1

    def take(self, index, positions):
        self.count += 1

    def total(self):
        return self.count

    def memory(self):
        return sizes.resident_mib()


class Replica(chares.Endpoint):
    async def add_up(self):
        for _ in range(sizes.ALLREDUCES):
            total = await chares.allreduce(self, chares.SUM, sizes.GRADIENT)
        assert total[0] == total[-1] == 2


class Main(chares.Chare):
    async def main(self):
        group, figures = chares.create_group(Echo), {}
        near, far = group

        before, began = sum(await group.memory()), now()
        await chares.create_array(Echo, sizes.CREATED).total.reduce(chares.SUM)
        figures["create"] = now() - began
        figures["memory"] = sum(await group.memory()) - before

        began = now()
        for number in range(sizes.ROUND_TRIPS):
            await far.echo(number)
        figures["reply"] = (now() - began) / sizes.ROUND_TRIPS

        for name, target in [("one-way", far), ("local", near)]:
            began = now()
            for _ in range(sizes.ONE_WAY_CALLS):
                target.add.send(1)
            assert await target.total() == sizes.ONE_WAY_CALLS
            figures[name] = (now() - began) / sizes.ONE_WAY_CALLS

        grid = chares.create_array(Echo, (2, 2))
        began = now()
        for _ in range(sizes.ONE_WAY_CALLS):
            far.nothing.send()
        await far.total()
        figures["empty"] = (now() - began) / sizes.ONE_WAY_CALLS

        began = now()
        for _ in range(sizes.ONE_WAY_CALLS):
            grid[1, 1].take.send((0, 1), sizes.POSITIONS)
        assert await grid[1, 1].total() == sizes.ONE_WAY_CALLS
        figures["indexed"] = (now() - began) / sizes.ONE_WAY_CALLS

        for trip in range(-sizes.UNTIMED_TRIPS, sizes.ARRAY_TRIPS):
            began = began if trip else now()
            assert (await far.echo(sizes.ARRAY))[-1] == 1
        figures["array"] = (now() - began) / sizes.ARRAY_TRIPS

        replicas = chares.create_group(Replica)
        await replicas.add_up()
        began = now()
        await replicas.add_up()
        figures["allreduce"] = (now() - began) / sizes.ALLREDUCES

        elements = chares.create_array(Echo, sizes.REDUCED)
        await elements.total()
        began = now()
        for number in range(sizes.REDUCTIONS):
            assert await elements.echo.reduce(chares.SUM, number) == number * sizes.REDUCED
        figures["reduce"] = (now() - began) / sizes.REDUCTIONS
        print(json.dumps(figures))


chares.run(Main)
