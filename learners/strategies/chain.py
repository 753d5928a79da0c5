"""Solution 1 of Jindal, Roth and Kale: the weights pass from shard to shard."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

import chares
from chares.learners.strategies.epochs import graph_over
from chares.learners.strategies.momentum import Momentum
from chares.learners.strategies.problems import (
    Assignment,
    DataShape,
    PassSettings,
    PassStatistics,
    Solver,
)
from chares.learners.strategies.sweeping import Route
from chares.learners.strategies.worker import (
    ShardWorker,
    create_workers,
    fewest_shards,
    own_copy,
    run_pass,
)
from chares.native.arrays import Floats
from chares.native.linear import shuffle

# A lone shard takes up momentum if so many passes have each done this part of the first's work.
_PLAIN_PASSES, _BUSY = 8, 0.9


@dataclass(frozen=True, kw_only=True)
class Chain:
    """The serial algorithm: one shard works at a time, so shards spread memory and not time.

    Class groups and folds are chains of their own, and those do run at the same time.
    """

    momentum: bool = True

    @property
    def serves(self) -> Literal["sweeps"]:
        return "sweeps"

    def default_shards(self, shape: DataShape, ranks: int, problems: int) -> int:
        return fewest_shards(shape)

    async def create(
        self, assignments: list[Assignment], starts: list[Floats] | None
    ) -> list[Solver]:
        chains = create_workers(ChainWorker, assignments)

        def route(at: int, each: Assignment) -> Route:
            links = chains[at]
            if len(links) == 1:
                return SingleShardRoute(links[0], self.momentum and each.problem.tolerance > 0)
            # Among the problems of one fold, so that each fold's chains turn as the model's do.
            problems = sum(other.held_out == each.held_out for other in assignments)
            turn = at % problems * len(links) // problems
            return RingRoute(links, Momentum(each.problem, self.momentum), each.seed, turn)

        return [graph_over(route(at, each), each) for at, each in enumerate(assignments)]

    def describe(self) -> str:
        return (
            "Fit → ChainWorker[one shard] → ChainWorker[another] → … → Fit, handing on the weights"
        )


@chares.saved_as("chares:SingleShardRoute")
@dataclass
class SingleShardRoute:
    """With one shard, the weights never leave it.

    Momentum keeps examples from resting, so it is only for a problem in which few would.
    """

    link: Any
    may_hurry: bool
    works: list[int] = dataclasses.field(default_factory=list)  # of the first passes

    async def sweep(self) -> PassStatistics:
        hurries = len(self.works) == _PLAIN_PASSES and min(self.works) > _BUSY * self.works[0]
        tally: PassStatistics = await (
            self.link.hurry() if hurries else self.link.visit(PassSettings())
        )
        if self.may_hurry and len(self.works) < _PLAIN_PASSES:
            self.works.append(tally.work)
        return tally

    async def measure(self) -> PassStatistics:
        tally: PassStatistics = await self.link.visit(None)
        return tally

    async def peek(self) -> Any:
        return await self.link.peek()

    async def finish(self) -> Floats:
        weights: Floats = await self.link.solution()
        await chares.destroy(self.link)
        return weights

    async def discard(self) -> None:
        await chares.destroy(self.link)


@chares.saved_as("chares:RingRoute")
@dataclass
class RingRoute:
    links: list[Any]
    momentum: Momentum
    seed: int
    turn: int  # keeps chains that run at the same time on different ranks
    passes: int = 0

    async def sweep(self) -> PassStatistics:
        # A fixed order converges several times more slowly, as a fixed order of examples does.
        order = np.arange(len(self.links), dtype=np.int32)
        shuffle(order, self.seed, len(self.links), self.passes)
        order = (order + self.turn) % len(order)
        self.passes += 1
        share = PassSettings(momentum=self.momentum.leap())
        weights, tally = await self._go_round([self.links[at] for at in order], share)
        self.momentum.land(weights, tally)
        return tally

    async def measure(self) -> PassStatistics:
        return (await self._go_round(self.links, None))[1]

    async def peek(self) -> Any:
        return self.momentum.weights

    async def finish(self) -> Floats:
        owned = await chares.gather(*(link.own() for link in self.links))
        await chares.gather(*map(chares.destroy, self.links))
        return self.momentum.finish(owned)

    async def discard(self) -> None:
        await chares.gather(*map(chares.destroy, self.links))

    async def _go_round(
        self, links: list[Any], share: PassSettings | None
    ) -> tuple[Floats, PassStatistics]:
        await links[0].take(self.momentum.weights)
        tallies = [
            await link.visit(share, successor)
            for link, successor in zip(links, [*links[1:], None], strict=True)
        ]
        weights, tally = await links[-1].give(), sum(tallies[1:], tallies[0])
        return weights, dataclasses.replace(tally, work=tally.work + len(links) * weights.size // 4)


@chares.saved_as("chares:ChainWorker")
class ChainWorker(ShardWorker):
    def __init__(self, assignments: list[Assignment]) -> None:
        super().__init__(assignments)
        alone = len(self.assignment.shards) == 1
        first = self.assignment.problem.first_weights
        self.weights: Floats | None = first() if alone else None
        self.momentum = Momentum(self.assignment.problem, enabled=True)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if state.get("weights") is not None:
            self.take(state["weights"])

    async def visit(self, share: PassSettings | None, successor: Any = None) -> PassStatistics:
        """Sweeps or, without a share, measures. Then hands the weights to the successor, if any."""
        weights = self.weights
        assert weights is not None
        steps = self.part.sweep(weights, share) if share else self.part.measure(weights)
        tally: PassStatistics = await run_pass(steps)
        if successor is not None:
            await successor.take(self.give())
        return tally

    async def hurry(self) -> PassStatistics:
        """A sweep with momentum, by the only link."""
        self.momentum.current = self.weights
        tally = await self.visit(PassSettings(momentum=self.momentum.leap()))
        self.momentum.land(self.momentum.weights, tally)
        self.momentum.current = None  # or a checkpoint would hold the weights twice
        return tally

    def take(self, weights: Floats) -> None:
        self.weights = own_copy(weights)

    def peek(self) -> Any:
        return self.weights

    def give(self) -> Floats:
        weights, self.weights = self.weights, None
        assert weights is not None
        return weights

    def solution(self) -> Floats:
        solution: Floats = self.assignment.problem.solution(self.give(), [self.own()])
        return solution
