"""Runs a coroutine on the modelled network, for the simulated benchmarks."""

import tempfile
from pathlib import Path

from matplotlib import pyplot

import chares
from chares.runtime import scheduler
from chares.runtime.job.coordinator import ActorProgram
from chares.runtime.job.simulation import simulate
from chares.runtime.transport.modelled import ModelledNetwork
from chares.runtime.transport.network_model import NetworkModel

RANKS = [4, 16, 64, 256, 1024]


def run(body, ranks: int, model: NetworkModel):
    class Main(chares.Chare):
        async def main(self):
            return await body()

    with tempfile.TemporaryDirectory() as folder:
        return simulate(ActorProgram(Main, (), Path(folder), "1"), ModelledNetwork(ranks, model))


def plot(name: str, label: str, curves: dict[str, list[float]], *, logarithmic: bool) -> None:
    figure, axes = pyplot.subplots(figsize=(6.4, 3.6), layout="constrained")
    for title, values in curves.items():
        axes.plot(RANKS, values, "o-", label=title)
    axes.set(xscale="log", yscale="log" if logarithmic else "linear", xlabel="Simulated ranks")
    axes.set(ylabel=label, xticks=RANKS, xticklabels=[f"{each:,}" for each in RANKS])
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    path = Path(__file__).parents[2] / "build" / f"{name}.png"
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=100)


def spend(seconds: float) -> None:
    """Advances this rank's virtual clock, as a kernel that took so long would."""
    scheduler.current().aggregator.transport.now += seconds


def frames() -> list[int]:
    """Returns the messages that each rank has sent or received so far."""
    return [each.frames for each in scheduler.current().aggregator.transport.network.transports]


def busiest(before: list[int]) -> int:
    return max(now - earlier for now, earlier in zip(frames(), before, strict=True))
