"""The shards' gradients, or other partial sums, are added up a tree for an optimiser."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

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
    PartialSum,
    ShardedStrategy,
    Solver,
    SolverStatus,
    Summand,
)
from chares.learners.strategies.strategy import ChareProxy, ProblemKind
from chares.native.arrays import Floats

# A shard is worth a rank if its pass takes longer than sending it a row for each feature.
_LEAST_NONZEROS, _NONZEROS_A_FEATURE = 100_000, 3


@dataclass(frozen=True)
class Sum(ShardedStrategy):
    """Runs the serial algorithm exactly: more shards change only the order in which it adds."""

    accepts = (ProblemKind.SUM,)

    def default_shards(self, shape: DataShape, ranks: int, problems: int) -> int:
        worthwhile = shape.nonzeros // (_LEAST_NONZEROS + _NONZEROS_A_FEATURE * shape.features)
        side_by_side = max(min(ranks // problems, worthwhile), 1)
        return side_by_side * math.ceil(fewest_shards(shape) / side_by_side)

    async def start(self, problems: Sequence[Assignment], shards: int | None) -> list[Solver]:
        trees = create_workers(SumWorker, problems)
        calls = []
        for tree in trees:
            for parent in range(len(tree) // 2):
                calls.append(tree[parent].set_children(tree[2 * parent + 1 : 2 * parent + 3]))
            calls.append(tree[0].start_optimiser(None))
        await chares.gather(*calls)
        return [SumSolver(tree) for tree in trees]

    def describe(self) -> str:
        return "Fit → SumWorker[every shard], in a tree that sends queries down and sums up"


@chares.saved_as("chares:SumSolver")
@dataclass
class SumSolver(Solver):
    workers: list[ChareProxy]  # They form a binary tree, whose root is the first.

    async def warm_start(self, solution: Floats) -> None:
        await self.workers[0].start_optimiser(solution)

    async def advance(self, status: SolverStatus, most_passes: int) -> tuple[SolverStatus, int]:
        status, work = await self.workers[0].advance(status)
        check_finite(status.objective)
        status.passes += 1
        status.stopped |= status.passes >= most_passes
        return status, work + PASS_WORK

    async def finish(self) -> Floats:
        solution: Floats = await self.workers[0].solution()
        await self.discard()
        return solution

    async def discard(self) -> None:
        await chares.gather(*map(chares.destroy, self.workers))


@chares.saved_as("chares:SumWorker")
class SumWorker(ShardWorker[Summand]):
    """The root of each tree also holds the optimiser, so with one shard nothing is copied."""

    def __init__(self, assignments: list[Assignment]) -> None:
        super().__init__(assignments)
        self.children: list[ChareProxy] = []

    def set_children(self, children: list[ChareProxy]) -> None:
        self.children = children

    def start_optimiser(self, start: Floats | None) -> None:
        self.optimiser: Optimiser = self.assignment.problem.optimiser(start)

    async def advance(self, status: SolverStatus) -> tuple[SolverStatus, int]:
        total = await self.subtree_sum(self.optimiser.query())
        self.optimiser.advance(total, status)
        return status, total.work

    async def subtree_sum(self, query: object) -> PartialSum:
        replies = [child.subtree_sum(query) for child in self.children]
        if replies:
            await chares.sleep(0)  # This lets the queries leave before the kernel starts.
        total = await run_pass(self.local.partial_sum(query))
        for reply in replies:
            total += await reply
        return total

    def solution(self) -> Floats:
        return self.optimiser.solution()
