"""Every shard adds its part of a sum at once, and a method then asks for the next sum."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import chares
from chares.learners.strategies.shard_worker import (
    PASS_WORK,
    ShardWorker,
    check_finite,
    create_workers,
    fewest_shards,
    run_pass,
)
from chares.learners.strategies.sharded_problems import (
    Assignment,
    DataShape,
    Optimiser,
    ShardedStrategy,
    Solver,
    SolverStatus,
)
from chares.learners.strategies.strategy import ProblemKind
from chares.native.arrays import Floats

# A shard is worth a rank if its pass takes longer than sending it a row for each feature.
_LEAST_NONZEROS, _NONZEROS_A_FEATURE = 100_000, 3


@dataclass(frozen=True)
class Sum(ShardedStrategy):
    """The serial algorithm, exactly: more shards change only the order in which it adds."""

    accepts = (ProblemKind.SUM,)

    def default_shards(self, shape: DataShape, ranks: int, problems: int) -> int:
        worthwhile = shape.nonzeros // (_LEAST_NONZEROS + _NONZEROS_A_FEATURE * shape.features)
        side_by_side = max(min(ranks // problems, worthwhile), 1)
        return side_by_side * math.ceil(fewest_shards(shape) / side_by_side)

    async def start(self, problems: Sequence[Assignment], shards: int | None) -> list[Solver]:
        trees, calls = create_workers(SumWorker, problems), []
        for tree in trees:
            calls += [tree[n].adopt(tree[2 * n + 1 : 2 * n + 3]) for n in range(len(tree) // 2)]
            calls.append(tree[0].lead(None))
        await chares.gather(*calls)
        return [SumSolver(tree) for tree in trees]

    def describe(self) -> str:
        return "Fit → SumWorker[every shard], in a tree that sends queries down and sums up"


@chares.saved_as("chares:SumSolver")
@dataclass
class SumSolver(Solver):
    workers: list[Any]

    async def warm_start(self, solution: Floats) -> None:
        await self.workers[0].lead(solution)

    async def advance(self, status: SolverStatus, most_passes: int) -> tuple[SolverStatus, int]:
        status, work = await self.workers[0].advance(status)
        check_finite(status.objective)
        status.passes += 1
        status.stopped |= status.passes >= most_passes
        return status, work + PASS_WORK

    async def finish(self) -> Floats:
        solution: Floats = await self.workers[0].solution()
        await chares.gather(*map(chares.destroy, self.workers))
        return solution

    async def discard(self) -> None:
        await chares.gather(*map(chares.destroy, self.workers))


@chares.saved_as("chares:SumWorker")
class SumWorker(ShardWorker):
    """The root of each tree also holds the method, so with one shard no table is ever copied."""

    def __init__(self, assignments: list[Assignment]) -> None:
        super().__init__(assignments)
        self.children: list[Any] = []

    def adopt(self, children: list[Any]) -> None:
        self.children = children

    def lead(self, start: Floats | None) -> None:
        self.method: Optimiser = self.assignment.problem.optimiser(start)

    async def advance(self, status: SolverStatus) -> tuple[SolverStatus, int]:
        total = await self.add_up(self.method.query())
        self.method.advance(total, status)
        return status, total.work

    async def add_up(self, query: Any) -> Any:
        parts = [child.add_up(query) for child in self.children]
        if parts:
            await chares.sleep(0)  # lets the queries leave
        total = await run_pass(self.part.partial_sum(query))
        for part in parts:
            total += await part
        return total

    def solution(self) -> Floats:
        return self.method.solution()
