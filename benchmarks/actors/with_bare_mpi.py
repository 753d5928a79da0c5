"""Times the least possible cost: mpi4py and msgpack in lockstep, with no scheduler or copies."""

import json
from collections import deque
from time import perf_counter as now

import msgpack
import numpy as np
import sizes
from mpi4py import MPI

world, status, inbox = MPI.COMM_WORLD, MPI.Status(), memoryview(bytearray(8000))
leads, other = world.rank == 0, 1 - world.rank
listener = world.Recv_init(inbox, other)
pack, figures = msgpack.Packer().pack, {}


class Echo:
    def __init__(self):
        self.count = 0

    def echo(self, value):
        return value

    def add(self, amount):
        self.count += amount


def receive():
    listener.Start()
    while not listener.Test(status):
        pass
    return msgpack.unpackb(inbox[: status.Get_count()])


def create():
    global created
    created = [Echo() for _ in range(sizes.CREATED // 2)]
    world.allreduce(sum(each.count for each in created))


def reply():
    for number in range(sizes.ROUND_TRIPS):
        if leads:
            world.Send(pack(("echo", number)), other)
            receive()
        else:
            method, value = receive()
            world.Send(pack(getattr(target, method)(value)), other)


def one_way():
    for _ in range(sizes.ONE_WAY_CALLS // 100):
        if leads:
            world.Send(pack([("add", amount) for amount in [1] * 100]), other)
        else:
            for method, amount in receive():
                getattr(target, method)(amount)


def local():
    queue = deque(("add", amount) for amount in [1] * sizes.ONE_WAY_CALLS * leads)
    while queue:
        method, amount = queue.popleft()
        getattr(target, method)(amount)


def array():
    for _ in range(sizes.ARRAY_TRIPS):
        if leads:
            world.Send(sizes.ARRAY, other)
        world.Recv(landing, other)
        if not leads:
            world.Send(landing, other)


def allreduce():
    for _ in range(sizes.ALLREDUCES):
        world.Allreduce(sizes.GRADIENT, total)


def reduce():
    elements = created[: sizes.REDUCED // 2]
    for number in range(sizes.REDUCTIONS):
        method, value = world.bcast(("echo", number))
        world.reduce(sum([getattr(each, method)(value) for each in elements]))


def timed(name, work, count):
    world.Barrier()
    began = now()
    work()
    world.Barrier()
    figures[name] = (now() - began) / count


before = world.allreduce(sizes.resident_mib())
timed("create", create, 1)
figures["memory"] = world.allreduce(sizes.resident_mib()) - before
target, landing = Echo(), np.ones_like(sizes.ARRAY)
timed("reply", reply, sizes.ROUND_TRIPS)
timed("one-way", one_way, sizes.ONE_WAY_CALLS)
timed("local", local, sizes.ONE_WAY_CALLS)
array()
timed("array", array, sizes.ARRAY_TRIPS)
total = np.ones_like(sizes.GRADIENT)
allreduce()
timed("allreduce", allreduce, sizes.ALLREDUCES)
timed("reduce", reduce, sizes.REDUCTIONS)
listener.Free()
if leads:
    print(json.dumps(figures))
