"""Balances a skewed stencil on simulated ranks: balancing.py [quality | RANKS…]

It prints how even the ranks are and how many bytes pass between them, and then what planning costs.
"""

import gc
import math
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from unittest import mock

import numpy as np

import chares
from chares.runtime.balancers.bisection import load_metis
from chares.runtime.job.coordinator import ActorProgram
from chares.runtime.job.rank import current
from chares.runtime.job.simulation import simulate
from chares.runtime.services import load_balancing
from chares.runtime.services.pause import while_paused
from chares.runtime.transport import size_of
from chares.runtime.transport.modelled import ModelledNetwork
from chares.runtime.transport.network_model import NetworkModel

TILES_A_RANK, EDGE_BYTES, REPEATS = 16, 4096, 3


class CountingNetwork(ModelledNetwork):
    """Adds up the time that each rank computes, and the bytes that it receives from others."""

    def __init__(self, ranks):
        super().__init__(ranks, NetworkModel())
        self.busy, self.received = np.zeros(ranks), np.zeros(ranks)

    def run(self, steps):
        def timed(rank):
            began = time.perf_counter()
            goes_on = steps[rank]()
            self.busy[rank] += time.perf_counter() - began
            return goes_on

        super().run([lambda rank=rank: timed(rank) for rank in range(len(steps))])

    def submit(self, source, destination, frame):
        self.received[destination] += size_of(frame) * (destination != source.rank)
        super().submit(source, destination, frame)


def seconds_of(place, side):
    """A tile takes from 0.1 s, up to 0.8 s at the middle of a hot spot."""
    distance = math.hypot(place[0] / side - 0.3, place[1] / side - 0.3)
    return 0.1 + 0.7 * math.exp(-((distance / 0.2) ** 2))


class Tile(chares.Chare):
    def step(self, tiles, side):
        x, y = self.index
        for place in (x - 1, y), (x + 1, y), (x, y - 1), (x, y + 1):
            if min(place) >= 0 and max(place) < side:
                tiles[place].hear.send(bytes(EDGE_BYTES))
        chares.set_load(self, seconds_of(self.index, side))

    def hear(self, edge):
        pass

    def where(self):
        return chares.rank()


def run(ranks, measure):
    """Takes a step of the stencil, and then awaits `measure(network, tiles, step)`."""
    network, side = CountingNetwork(ranks), math.isqrt(TILES_A_RANK * ranks)

    class Main(chares.Chare):
        async def main(self):
            tiles = chares.create_array(Tile, (side, side))

            async def step():
                await tiles.step.reduce(chares.ANY, tiles, side)
                await chares.quiescence()

            await step()
            return await measure(network, tiles, step)

    with tempfile.TemporaryDirectory() as folder:
        return simulate(ActorProgram(Main, (), Path(folder), "1"), network)


def quality(ranks, balancer):
    async def measure(network, tiles, step):
        moved = await chares.balance(balancer) if balancer else 0
        before = network.received.sum()
        await step()
        sent = network.received.sum() - before
        side = math.isqrt(len(tiles))
        work = [seconds_of(place, side) for place in np.ndindex(side, side)]
        seconds = np.bincount(np.ravel(await tiles.where()), work, ranks)
        return seconds.max() / seconds.mean(), sent, moved

    return run(ranks, measure)


def print_quality(ranks=64):
    print(f"{ranks} ranks\n\n| Balancer | Busiest rank ÷ mean | MB between ranks | Tiles moved |")
    print("|---|---|---|---|")
    results = {}
    for balancer in None, chares.refine, chares.greedy, chares.partition:
        name = f"`{balancer.__name__}`" if balancer else "None"
        imbalance, sent, moved = results[balancer] = quality(ranks, balancer)
        print(f"| {name} | {imbalance:.3f} | {sent / 1e6:.2f} | {moved:,} |")
    time_ratio, byte_ratio, _ = np.divide(results[chares.partition], results[chares.greedy])
    print(f"\npartition has {time_ratio:.3f} of greedy's time and {byte_ratio:.3f} of its bytes\n")


async def planning(network, tiles, step):
    """Makes each kind of plan from the same measurements, and carries none of them out."""
    service, rows = current().load_balancing, []

    async def plan_once(balancer):
        busy, received, began = network.busy.copy(), network.received.copy(), chares.clock()
        plan = await service.plan(balancer, [])
        seconds = chares.clock() - began
        await chares.sleep(1e-6)  # This ends the rank's turn, so that its time is counted.
        return (
            1e3 * seconds,
            1e3 * (network.busy - busy).max(),
            (network.received - received).max() / 1e3,
            plan.planned.max() / plan.planned.mean(),
            len(plan.moves),
        )

    async def plan_all():
        for balancer in chares.partition, chares.refine:
            for name, most_ranks in ("one rank", math.inf), ("groups", 1):
                with mock.patch.object(load_balancing, "MOST_CENTRAL_RANKS", most_ranks):
                    samples = [await plan_once(balancer) for _ in range(REPEATS)]
                rows.append((balancer.__name__, name, *map(median, zip(*samples, strict=True))))

    gc.disable()  # A collection covers every rank's objects, and would be charged to one.
    await service.spawn(while_paused(current().quiescence, plan_all), "planning")
    gc.enable()
    return rows


def print_planning(rank_counts):
    print(
        "| Ranks | Balancer | Planned by | Plan, ms | Busiest rank, ms | Most received, kB "
        "| Busiest rank ÷ mean | Moves |\n|---|---|---|---|---|---|---|---|"
    )
    for ranks in rank_counts:
        for name, how, elapsed, busy, received, imbalance, moves in run(ranks, planning):
            figures = (
                f"{elapsed:,.0f} | {busy:,.0f} | {received:,.0f} | {imbalance:.3f} | {moves:,}"
            )
            print(f"| {ranks:,} | `{name}` | {how} | {figures} |", flush=True)


def main():
    load_metis()
    words = sys.argv[1:] or ["quality", "64", "256", "1024"]
    if "quality" in words:
        print_quality()
    if rank_counts := [int(word) for word in words if word != "quality"]:
        print_planning(rank_counts)


if __name__ == "__main__":
    main()
