"""Problems for the real strategies. Their tables are real, and their kernels only pass time."""

import contextlib
from dataclasses import dataclass

import numpy as np
from simulation.stage import spend

import chares
from chares.learners.strategies.chunked_problems import DownpourDefaults, Loss
from chares.learners.strategies.merge_weights import MergeWorker
from chares.learners.strategies.sharded_problems import PassStatistics

worked = [0.0]  # the seconds in kernels, on all the ranks


@contextlib.contextmanager
def kernel(seconds: float):
    began = chares.clock()
    yield
    spend(max(seconds - (chares.clock() - began), 0))
    worked[0] += seconds


def slices(seconds: float):
    """A long pass yields between kernel calls."""
    calls = int(seconds / 0.02) + 1
    for _ in range(calls):
        with kernel(seconds / calls):
            pass
        yield


@dataclass(frozen=True)
class Dual:
    features: int
    seconds: float  # of a pass over one shard

    def first_weights(self):
        return np.zeros((self.features, 1), np.float32)

    def sweep(self, weights, settings):
        yield from slices(self.seconds)
        return PassStatistics(*np.ones((4, 1)), 0)


class DualReplica(MergeWorker):
    @property
    def local(self):
        return self.assignment.problem


@dataclass(frozen=True)
class Table:
    """A chunk or a sample moves some rows, which are drawn by Zipf's law, or else all of them."""

    defaults = DownpourDefaults(16, 0.1, step_chunks=100)
    shape: tuple[int, int]
    seconds: float
    touched: int | None = None
    chunks: int = 10**9

    def open(self, directory):
        return self

    def initialise(self, table):
        pass

    def convergence_rates(self, chunk):
        """As in skip-gram, a chunk takes a row about 1 / 6,000 of its way for each pair."""
        ranks = np.arange(1, self.shape[0] + 1)
        return 250_000 / 6000 / (ranks * np.log(self.shape[0]))

    def stiff_axes(self, table):
        return np.full((1, self.shape[1]), self.shape[1] ** -0.5, np.float32)

    def rows(self):
        if self.touched is None:
            return slice(None)
        return (self.shape[0] ** np.random.random(self.touched)).astype(np.int64) - 1

    def train(self, table, chunk, rate_scale):
        with kernel(self.seconds):
            table[self.rows(), 0] += 1e-3
        return Loss(1, 1)


@dataclass(frozen=True)
class Samples(Table):
    examples: int = 10**12
    usual_sample: int = 64

    def train(self, table, changed, sample):
        yield from slices(self.seconds)
        table[:, 0] += 1e-3
        changed[:] = 1
        return Loss(5, 1), 0.0
