import json
from time import perf_counter as now

import sizes
from charm4py import Array, Chare, Future, Group, Reducer, charm, coro


class Echo(Chare):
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

    def give(self, future, value):
        self.reduce(future, value, Reducer.sum)

    def memory(self):
        return sizes.resident_mib()


class Replica(Chare):
    @coro
    def add_up(self, count):
        for _ in range(count):
            total = self.allreduce(sizes.GRADIENT, Reducer.sum).get()
        assert total[0] == total[-1] == 2


def reduced(elements, value):
    future = Future()
    elements.give(future, value)
    return future.get()


def main(_):
    group, figures = Group(Echo), {}
    near, far = group[0], group[1]

    before, began = sum(group.memory(ret=True).get()), now()
    reduced(Array(Echo, sizes.CREATED), 0)
    figures["create"] = now() - began
    figures["memory"] = sum(group.memory(ret=True).get()) - before

    began = now()
    for number in range(sizes.ROUND_TRIPS):
        far.echo(number, ret=True).get()
    figures["reply"] = (now() - began) / sizes.ROUND_TRIPS

    for name, target in [("one-way", far), ("local", near)]:
        began = now()
        for _ in range(sizes.ONE_WAY_CALLS):
            target.add(1)
        assert target.total(ret=True).get() == sizes.ONE_WAY_CALLS
        figures[name] = (now() - began) / sizes.ONE_WAY_CALLS

    grid = Array(Echo, (2, 2))
    charm.awaitCreation(grid)
    began = now()
    for _ in range(sizes.ONE_WAY_CALLS):
        far.nothing()
    far.total(ret=True).get()
    figures["empty"] = (now() - began) / sizes.ONE_WAY_CALLS

    began = now()
    for _ in range(sizes.ONE_WAY_CALLS):
        grid[1, 1].take((0, 1), sizes.POSITIONS)
    assert grid[1, 1].total(ret=True).get() == sizes.ONE_WAY_CALLS
    figures["indexed"] = (now() - began) / sizes.ONE_WAY_CALLS

    for trip in range(-sizes.UNTIMED_TRIPS, sizes.ARRAY_TRIPS):
        began = began if trip else now()
        assert far.echo(sizes.ARRAY, ret=True).get()[-1] == 1
    figures["array"] = (now() - began) / sizes.ARRAY_TRIPS

    replicas = Group(Replica)
    replicas.add_up(sizes.UNTIMED_TRIPS, awaitable=True).get()
    began = now()
    replicas.add_up(sizes.ARRAY_TRIPS, awaitable=True).get()
    figures["allreduce"] = (now() - began) / sizes.ARRAY_TRIPS

    elements = Array(Echo, sizes.REDUCED)
    reduced(elements, 0)
    began = now()
    for number in range(sizes.REDUCTIONS):
        assert reduced(elements, number) == number * sizes.REDUCED
    figures["reduce"] = (now() - began) / sizes.REDUCTIONS
    print(json.dumps(figures))
    charm.exit()


charm.start(main)
