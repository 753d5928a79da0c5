"""A parameter shard: some rows of the true table, and the rule's memory of each weight."""

from typing import Any

import numpy as np

import chares
from chares.learners.strategies.downpour.rules import FetchedRows, ShardRequest, StepSettings
from chares.native.arrays import Floats, aligned_copy, aligned_zeros
from chares.native.downpour import apply_push


@chares.saved_as("chares:ParameterShard")
class ParameterShard(chares.Chare):
    def __init__(self) -> None:
        self.version = 0  # the pushes that it has followed
        self.waiting: dict[
            int, tuple[Any, ShardRequest]
        ] = {}  # for the rest of a synchronous round

    def load(self, weights: Floats) -> None:
        self.version += 1
        self.weights, self.memory = aligned_copy(weights), aligned_zeros(weights.shape)
        self.stamps = np.full(len(weights), self.version)  # the version that last moved each row

    def whole(self) -> Floats:
        return self.weights

    def trade(self, replica: Any, index: int, request: ShardRequest, rules: StepSettings) -> None:
        self.waiting[index] = replica, request
        if rules.synchronous and len(self.waiting) < rules.replicas:
            return
        asked, self.waiting = [self.waiting[each] for each in sorted(self.waiting)], {}
        dropped = [not self._follow(request, rules) for _, request in asked]
        for (replica, request), is_dropped in zip(asked, dropped, strict=True):
            since = -1 if is_dropped else request.version if request.fetches else None
            fresh = None if since is None else self._fresh(since, is_dropped)
            replica.hear.send(self.index, fresh)

    def _follow(self, request: ShardRequest, rules: StepSettings) -> bool:
        """Unless the push is too stale."""
        if request.push is None:
            return True
        if self.version - request.version - request.own > rules.max_staleness:
            return False
        apply_push(self.weights, self.memory, request.push, rules.rate, rules.momentum)
        self.version += 1
        self.stamps[request.push.rows] = self.version
        return True

    def _fresh(self, since: int, is_refresh: bool) -> FetchedRows:
        rows = np.flatnonzero(self.stamps > since)
        is_most = 2 * len(rows) > len(self.stamps)  # then picking them out costs more than it saves
        if is_most:
            return FetchedRows(self.version, np.arange(len(self.stamps)), self.weights, is_refresh)
        return FetchedRows(self.version, rows, self.weights[rows], is_refresh)
