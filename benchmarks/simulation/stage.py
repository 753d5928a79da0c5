"""What the simulated benchmarks share: running a coroutine on the modelled network."""

import tempfile
from pathlib import Path

import chares
from chares.runtime import scheduler
from chares.runtime.job.conductor import Program
from chares.runtime.job.simulation import simulate
from chares.runtime.transport.model import Model
from chares.runtime.transport.modelled import ModelledNetwork

RANKS = [4, 16, 64, 256, 1024]


def run(body, ranks: int, model: Model):
    class Main(chares.Chare):
        async def main(self):
            return await body()

    with tempfile.TemporaryDirectory() as folder:
        return simulate(Program(Main, (), Path(folder), "1"), ModelledNetwork(ranks, model))


def spend(seconds: float) -> None:
    """In place of a kernel."""
    scheduler.current().post.transport.now += seconds


def frames() -> list[int]:
    """The messages that each rank has sent or received so far."""
    return [each.frames for each in scheduler.current().post.transport.network.transports]


def busiest(before: list[int]) -> int:
    return max(now - earlier for now, earlier in zip(frames(), before, strict=True))
