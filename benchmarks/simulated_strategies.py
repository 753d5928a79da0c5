"""How far each strategy's throughput scales on simulated ranks: [MODEL [STRATEGY…]]"""

import sys
from statistics import median

from simulation.stage import RANKS, busiest, frames, plot, run
from simulation.workloads import Dual, DualReplica, Samples, Table, worked

import chares
from chares.learners import CoCoA, Downpour, Hogwild, SisSGD
from chares.learners.strategies.merge_weights import StarTopology
from chares.learners.strategies.momentum import Momentum
from chares.learners.strategies.sharded_problems import Assignment
from chares.runtime.transport.network_model import NetworkModel


async def cocoa(ranks):
    problem = Dual(features=250_000, seconds=10 / ranks)
    replicas = chares.create_array(DualReplica, ranks, [Assignment(problem, [], 0)])
    return StarTopology(
        replicas, CoCoA().pass_settings(ranks), Momentum(problem, enabled=False)
    ).sweep


async def hogwild(ranks):
    problem = Table((40_000, 128), seconds=0.002, touched=64)
    [trainer] = await Hogwild().start([problem], None)
    return lambda: trainer.advance(0, problem.chunks)


async def sis_sgd(ranks):
    [trainer] = await SisSGD().start([Samples((2000, 128), seconds=0.025)], ranks)
    return lambda: trainer.advance(0, 2)


async def downpour(ranks):
    problem = Table((2000, 128), seconds=0.003)
    [trainer] = await Downpour().start([problem], ranks)
    return lambda: trainer.advance(0, problem.chunks)


STRATEGIES = {"CoCoA": cocoa, "Hogwild": hogwild, "SisSGD": sis_sgd, "Downpour": downpour}


def measure(begin, ranks: int, model: NetworkModel) -> tuple[float, int]:
    async def body():
        step = await begin(ranks)
        await step()  # the first also makes the tables
        samples = []
        for _ in range(5 if begin is cocoa else 1):  # whose steps are short
            await chares.quiescence()
            worked[0], before, began = 0.0, frames(), chares.clock()
            await step()
            samples.append((worked[0] / (chares.clock() - began), busiest(before)))
        return tuple(map(median, zip(*samples, strict=True)))

    return run(body, ranks, model)


def main() -> None:
    model = NetworkModel.parse(sys.argv[1]) if sys.argv[1:] else NetworkModel()
    print(f"| Ranks | {' | '.join(f'{each:,}' for each in RANKS)} |\n|---|{'---|' * len(RANKS)}")
    curves = {}
    for name in sys.argv[2:] or STRATEGIES:
        cells = [measure(STRATEGIES[name], ranks, model) for ranks in RANKS]
        curves[name] = [cores for cores, _ in cells]
        print(f"| `{name}` | {' | '.join(f'{x:,.1f} ({y:,})' for x, y in cells)} |", flush=True)
    plot("simulated-strategies", "Cores' worth of training", curves, logarithmic=True)


if __name__ == "__main__":
    main()
