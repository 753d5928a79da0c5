"""Times the transport and the disk, on every rank. network.py starts it."""

import json
import os
import sys
from pathlib import Path
from statistics import median
from time import perf_counter as now

import numpy as np

from chares.runtime.job.bootstrap import open_transport

transport = open_transport()

from mpi4py import MPI  # noqa: E402

world, rank = MPI.COMM_WORLD, transport.rank
SIZES = [1, 1 << 10, 1 << 14, 1 << 16, 1 << 18, 1 << 20, 1 << 24]
THESIS_SIZES = [32_000, 64_000, 128_000]


def frame_of(size):
    return (bytes(size), ()) if size < 2048 else (bytes(32), [np.ones(size, np.uint8)])


def receive(count=1):
    while (count := count - len(transport.receive())) > 0:
        transport.wait(now() + 1)


def together(act, repeats):
    """Returns the median, over several rounds, of the slowest rank's time for one act."""
    times = []
    for _ in range(9):
        world.Barrier()
        began = now()
        for _ in range(repeats):
            act()
        transport.push(True)
        times.append(world.allreduce((now() - began) / repeats, MPI.MAX))
    return median(times)


def one_way(peer, size):
    frame = frame_of(size)

    def rally():
        if rank == 0:
            transport.send(peer, frame)
        if rank in (0, peer):
            receive()
        if rank == peer:
            transport.send(0, frame)

    return together(rally, max(min(1000, 20_000_000 // size), 3)) / 2


def overhead(peer):
    """Returns a core's time to send or to receive a small message, if it never has to wait."""
    times = []
    for _ in range(200):
        for turn, act in enumerate(
            [lambda: [transport.send(peer, (b"x", ())) for _ in range(16)], lambda: receive(16)]
        ):
            world.Barrier()
            if rank == (0, peer)[turn]:
                began = now()
                act()
                times.append((now() - began) / 16)
    return world.allreduce(median(times) if times else 0) / 2


def all_to_all(size):
    out, back = (np.ones((world.size, size), np.uint8) for _ in range(2))
    return together(lambda: world.Alltoall(out, back), 50)


def write(size):
    path, data = Path(sys.argv[1], str(rank)), bytes(size)

    def save():
        with path.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())

    return together(save, 5)


def crowding():
    """Returns how fast a core computes while the others do, as a share of its speed alone."""

    def compute():
        began, grid = now(), np.ones((64, 64))
        for _ in range(2000):
            grid = (grid + grid.T) / sum(range(3), -1)
        return now() - began

    ratios = []
    for _ in range(25):
        alone = compute() if rank == 0 else 0
        request = world.Ibarrier()
        while not request.Test():
            transport.wait(now() + 0.005)
        ratios.append(alone / compute())
        world.Barrier()
    return median(ratios)


hosts = world.allgather(transport.host)
peers = {
    name: next((at for at in range(1, world.size) if (hosts[at] == hosts[0]) == is_near), None)
    for name, is_near in (("local", True), ("remote", False))
}
peers = {name: peer for name, peer in peers.items() if peer}
figures = {
    "ranks": world.size,
    "host_ranks": hosts.count(hosts[0]),
    "one_way": {
        name: {size: one_way(peer, size) for size in SIZES} for name, peer in peers.items()
    },
    "overhead": overhead([*peers.values()][-1]),
    "all_to_all": {size: all_to_all(size) for size in THESIS_SIZES},
    "write": {size: write(size) for size in THESIS_SIZES},
    "speed": crowding(),
}
transport.close(now() + 10)
if rank == 0:
    print(json.dumps(figures))
