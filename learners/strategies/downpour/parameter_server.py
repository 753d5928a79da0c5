"""The parameter server is an array of shards, which merge the changes that replicas push."""

from dataclasses import dataclass

import numpy as np

import chares
from chares.learners.strategies.strategy import ChareProxy
from chares.native.arrays import Floats, Longs, aligned_copy, aligned_zeros
from chares.native.downpour import apply_push
from chares.native.embedding.changes import Changes


@dataclass(frozen=True)
class StepSettings:
    """These are Downpour's settings for one step, with the defaults filled in."""

    replicas: int  # This many train in the step.
    push_every: int
    fetch_every: int
    rate: float
    momentum: float | None  # None selects AdaGrad.
    max_staleness: float
    synchronous: bool
    rate_scale: float  # It multiplies the learner's own rate.


@dataclass(frozen=True)
class ShardRequest:
    push: Changes | None
    fetches: bool
    version: int  # The shard had this version when the replica last fetched, or else it is -1.
    own_pushes: int  # The replica has pushed this often since then.


@dataclass(frozen=True)
class FetchedRows:
    """A shard answers a fetch with the rows that have changed since the replica's version."""

    version: int
    rows: Longs
    values: Floats
    was_dropped: bool  # If its push was dropped, the replica gives up what it has learned since.


@chares.saved_as("chares:ParameterShard")
class ParameterShard(chares.Chare):
    """Holds some rows of the true table, with their velocities or AdaGrad's sums of squares."""

    def __init__(self) -> None:
        self.version = 0  # It rises with each change to the weights.
        # By a replica's index, these requests wait for the rest of a synchronous round.
        self.waiting: dict[int, tuple[ChareProxy, ShardRequest]] = {}

    def load(self, weights: Floats) -> None:
        self.version += 1
        self.weights = aligned_copy(weights)
        self.optimiser_state = aligned_zeros(weights.shape)
        self.row_versions = np.full(len(weights), self.version)

    def all_rows(self) -> Floats:
        return self.weights

    def serve(
        self, replica: ChareProxy, index: int, request: ShardRequest, settings: StepSettings
    ) -> None:
        """Applies a replica's push and answers it, or first waits for all if synchronous."""
        self.waiting[index] = replica, request
        if settings.synchronous and len(self.waiting) < settings.replicas:
            return
        in_order = [self.waiting[each] for each in sorted(self.waiting)]
        self.waiting = {}
        applied = [self._apply(request, settings) for _, request in in_order]
        for (replica, request), was_applied in zip(in_order, applied, strict=True):
            reply = None
            if not was_applied:
                reply = self._changed_since(-1, was_dropped=True)
            elif request.fetches:
                reply = self._changed_since(request.version, was_dropped=False)
            replica.on_reply.send(self.index, reply)

    def _apply(self, request: ShardRequest, settings: StepSettings) -> bool:
        """Applies the request's push, if it has one. Returns False if that is too stale."""
        push = request.push
        if push is None:
            return True
        staleness = self.version - request.version - request.own_pushes
        if staleness > settings.max_staleness:
            return False
        apply_push(self.weights, self.optimiser_state, push, settings.rate, settings.momentum)
        self.version += 1
        self.row_versions[push.rows] = self.version
        return True

    def _changed_since(self, version: int, was_dropped: bool) -> FetchedRows:
        rows, count = np.flatnonzero(self.row_versions > version), len(self.weights)
        if 2 * len(rows) > count:  # Picking out most of the rows would cost more than it saves.
            return FetchedRows(self.version, np.arange(count), self.weights, was_dropped)
        return FetchedRows(self.version, rows, self.weights[rows], was_dropped)
