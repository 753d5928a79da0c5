"""Solution 1 of Jindal, Roth and Kale: the weights pass from shard to shard."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import chares
from chares.learners.protocols import Assignment, Shape, Share, Tally
from chares.learners.strategies.worker import Worker, run_pass
from chares.native.arrays import Floats, aligned_copy

_SHARD_NONZEROS = 32_000_000


@dataclass(frozen=True)
class Chain:
    """The serial algorithm, exactly. Shards spread its memory and not its time.

    Class groups and folds are chains of their own, and those do run at the same time.
    """

    def default_shards(self, shape: Shape, ranks: int) -> int:
        return max(math.ceil(shape.nonzeros / _SHARD_NONZEROS), 1)

    def default_passes(self, shards: int) -> int:
        return 10_000

    def create(self, assignments: list[Assignment]) -> list["Ring"]:
        # One array for all chains spreads them as their fits are spread, so each starts beside its.
        shards = len(assignments[0].shards)
        links = list(chares.create_array(Link, len(assignments) * shards, assignments))
        return [Ring(links[start : start + shards]) for start in range(0, len(links), shards)]

    def describe(self) -> str:
        return "Fit → Link[0] → Link[1] → … → Link[0], handing on the weights"


@dataclass
class Ring:
    """Between passes, the first link holds the weights."""

    links: list[Any]

    async def sweep(self) -> Tally:
        return await self._go_round(descend=True)

    async def measure(self) -> Tally:
        return await self._go_round(descend=False)

    async def finish(self) -> Floats:
        weights: Floats = await self.links[0].solution()
        await chares.gather(*(link.release() for link in self.links))
        return weights

    async def _go_round(self, *, descend: bool) -> Tally:
        successors = self.links[1:] + self.links[:1]
        tallies: list[Tally] = []
        for link, successor in zip(self.links, successors, strict=True):
            tallies.append(await link.visit(descend, successor if len(self.links) > 1 else None))
        return sum(tallies[1:], tallies[0])


class Link(Worker):
    def __init__(self, assignments: list[Assignment]) -> None:
        chain, shard = divmod(self.index, len(assignments[0].shards))
        super().__init__(assignments[chain], shard)
        self.weights = self.assignment.problem.first_weights() if shard == 0 else None

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if state.get("weights") is not None:
            self.take(state["weights"])

    async def visit(self, descend: bool, successor: Any) -> Tally:
        weights = self.weights
        assert weights is not None
        steps = self.part.sweep(weights, Share()) if descend else self.part.measure(weights)
        tally = await run_pass(steps)
        if successor is None:
            return tally
        self.weights = None
        await successor.take(weights)
        return dataclasses.replace(tally, work=tally.work + weights.size // 4)

    def take(self, weights: Floats) -> None:
        self.weights = aligned_copy(weights)

    def solution(self) -> Floats:
        assert self.weights is not None
        return self.assignment.problem.trim(self.weights)
