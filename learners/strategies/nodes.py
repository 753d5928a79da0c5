"""Each node of a tree is a chare, and the load balancer evens out their very different sizes.

A problem hands out its jobs in generations. A job's result depends only on the job and the data,
so neither the placement nor the timing can change the model.
"""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

import chares
from chares.learners.data.shards import Shard
from chares.learners.settings import check_numbers
from chares.learners.strategies.shard_worker import PASS_WORK, fewest_shards, open_training_rows
from chares.learners.strategies.sharded_problems import (
    Assignment,
    DataShape,
    ShardedStrategy,
    Solver,
    SolverStatus,
)
from chares.learners.strategies.strategy import ChareProxy, ProblemKind
from chares.native.arrays import Ints, Longs

# A step does about half of the work that is left, within these limits on its seconds.
_SHORTEST_STEP, _LONGEST_STEP = 0.05, 2.0
_FIRST_RATE = 2e8  # Until it is measured, a rank is taken to do this much work in a second.
_LEAST_GAIN = 0.01  # Balancing must promise to save this many seconds.

# While a runner is at work, this has its data under it and its rank, for the nodes that are there.
_open_data: dict[tuple[ChareProxy, int], object] = {}


class NodeJob(Protocol):
    """A job is a dataclass, whose fields are its saved state."""

    @property
    def work(self) -> float:
        """It estimates the non-zeros that are still to be visited, and is 0 once it is done."""

    def steps(self, data: Any) -> Iterator[None]:
        """Goes on from its fields. Whenever it yields, they may be saved."""

    def result(self) -> object: ...


class Growth(Protocol):
    """A dataclass that records how far a tree has grown."""

    @property
    def is_last(self) -> bool:
        """Whether the latest generation of jobs completes the tree."""

    def next_jobs(self, results: list[Any], most_passes: int) -> Sequence[NodeJob]:
        """Takes the results of the latest generation, in order, and returns the next."""

    def solution(self, results: list[Any]) -> object:
        """Takes the results of the last generation."""


class TreeProblem(Protocol):
    @property
    def tolerance(self) -> float: ...

    def open(self, shards: list[tuple[Shard, Ints]]) -> object:
        """Returns the data that its jobs read, given each shard and the rows to train on."""

    def growth(self, seed: int) -> Growth: ...


@dataclass(frozen=True, kw_only=True)
class Nodes(ShardedStrategy):
    """Trains a tree's nodes on all the ranks. Without `balance`, each stays where it was made."""

    accepts = (ProblemKind.TREE,)
    balance: bool = True

    def __post_init__(self) -> None:
        check_numbers(self, {}, {})

    def default_shards(self, shape: DataShape, ranks: int, problems: int) -> int:
        return fewest_shards(shape)

    async def start(self, problems: Sequence[Assignment], shards: int | None) -> list[Solver]:
        return [
            TreeSolver(x.problem.growth(x.seed), chares.create_group(NodeRunner, x), self.balance)
            for x in problems
        ]

    def describe(self) -> str:
        return "Fit → NodeRunner[every rank] → TreeNode[that rank's], balanced between steps"


@chares.saved_as("chares:TreeSolver")
@dataclass
class TreeSolver(Solver):
    """Its status counts the last generation's finished nodes as passes, and the gap is the share of
    that generation's work that is left."""

    growth: Growth
    runners: ChareProxy
    balances: bool
    nodes: ChareProxy = None
    total_work: float = 0.0  # This is the work of the present generation.
    rate: float = _FIRST_RATE

    async def advance(self, status: SolverStatus, most_passes: int) -> tuple[SolverStatus, int]:
        if self.nodes is None:
            self._create_nodes(self.growth.next_jobs([], most_passes))
        ranks, work = await self._balanced()
        queues = defaultdict(list)
        # The heaviest go first, so that the last to finish is a light one.
        for at in np.argsort(-work, kind="stable")[: np.count_nonzero(work)].tolist():
            queues[int(ranks[at])].append(at)
        ideal = work.sum() / self.rate / chares.rank_count()
        seconds = min(max(ideal / 2, _SHORTEST_STEP), _LONGEST_STEP)
        calls = (self.runners[x].run(self.nodes, y, seconds) for x, y in queues.items())
        busy, done, unfinished = np.sum(await chares.gather(*calls), axis=0).tolist()
        if busy > 0 and done > 0:
            self.rate = done / busy
        if self.growth.is_last:
            status.passes = len(self.nodes) - int(unfinished)
            status.gap = max(float(work.sum()) - done, 0) / self.total_work if unfinished else 0
            status.stopped = status.converged = not unfinished
        elif not unfinished:
            self._create_nodes(self.growth.next_jobs(await self._take_results(), most_passes))
        return status, int(done) + PASS_WORK

    async def finish(self) -> object:
        await chares.destroy(self.runners)
        return self.growth.solution(await self._take_results())

    async def discard(self) -> None:
        await chares.gather(*(chares.destroy(x) for x in (self.runners, self.nodes) if x))

    def _create_nodes(self, jobs: Sequence[NodeJob]) -> None:
        self.nodes = chares.create_array(TreeNode, len(jobs))
        self.total_work = sum(job.work for job in jobs)
        for node, job in zip(self.nodes, jobs, strict=True):
            node.take.send(job)

    async def _balanced(self) -> tuple[Longs, Any]:
        """Returns each node's rank and the work that it has left, after any balancing."""
        ranks, work = map(np.array, zip(*await self.nodes.declare_load(self.rate), strict=True))
        seconds = np.bincount(ranks, work, chares.rank_count()) / self.rate
        gain = seconds.max() - max(seconds.mean(), work.max() / self.rate)
        if self.balances and gain > _LEAST_GAIN and await chares.balance(_by_loads, force=True):
            ranks = np.array([rank for rank, _ in await self.nodes.declare_load(self.rate)])
        return ranks, work

    async def _take_results(self) -> list[object]:
        results: list[object] = await self.nodes.take_result()
        await chares.destroy(self.nodes)
        return results


def _by_loads(loads: chares.Loads) -> Longs:
    """What cannot move is the time of the earlier stages, which says nothing of the next step."""
    return chares.refine(dataclasses.replace(loads, fixed=np.zeros_like(loads.fixed)))


@chares.saved_as("chares:NodeRunner")
class NodeRunner(chares.Chare):
    """Gives its rank's nodes their turns, so that only one at a time has its tables in memory."""

    def __init__(self, assignment: Assignment) -> None:
        self.assignment = assignment

    def __getstate__(self) -> dict[str, object]:
        return {"assignment": self.assignment}

    @functools.cached_property
    def data(self) -> object:
        numbers = range(len(self.assignment.shards))
        return self.assignment.problem.open(
            [open_training_rows(self.assignment, x) for x in numbers]
        )

    async def run(
        self, nodes: ChareProxy, queue: list[int], seconds: float
    ) -> tuple[float, float, int]:
        """Returns the seconds that it took, the work that it did, and how many nodes are left."""
        _open_data[self.proxy, chares.rank()] = self.data
        began, done, finished = chares.clock(), 0.0, 0
        try:
            for at in queue:
                if (outcome := await nodes[at].run(self.proxy, began + seconds)) is None:
                    continue
                work, is_done = outcome
                done, finished = done + work, finished + is_done
                if not is_done or chares.clock() >= began + seconds:
                    break
        finally:
            del _open_data[self.proxy, chares.rank()]
        return chares.clock() - began, done, len(queue) - finished


@chares.saved_as("chares:TreeNode")
class TreeNode(chares.Chare):
    job: NodeJob
    _steps: Iterator[None] | None = None

    def __getstate__(self) -> dict[str, object]:
        """Balancing for another tree may move it before it has its job, or after it is done."""
        return {name: value for name, value in vars(self).items() if name == "job"}

    def take(self, job: NodeJob) -> None:
        self.job = job

    def declare_load(self, rate: float) -> tuple[int, float]:
        """A node runs only once, so the time that it has taken is no guide to what it will take."""
        chares.set_load(self, self.job.work / rate)
        return chares.rank(), self.job.work

    def run(self, runner: ChareProxy, deadline: float) -> tuple[float, bool] | None:
        """Returns the work that it has done, and whether that was all.

        Balancing for another tree, such as another fold's, may have moved it away from the runner.
        It then returns None, and waits for the next step.
        """
        if (data := _open_data.get((runner, chares.rank()))) is None:
            return None
        before = self.job.work
        self._steps = self._steps or self.job.steps(data)
        for _ in self._steps:
            if chares.clock() >= deadline:
                return before - self.job.work, False
        self._steps = None
        return before, True

    def take_result(self) -> object:
        return vars(self).pop("job").result()
