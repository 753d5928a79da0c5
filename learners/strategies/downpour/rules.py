"""Downpour's settings, and the messages that pass between its chares."""

import math
from dataclasses import dataclass

from chares import InputError
from chares.learners.settings import check_numbers
from chares.learners.strategies.chunked_problems import DownpourDefaults
from chares.native.arrays import Floats, Longs
from chares.native.embedding.changes import Changes

_WHOLE = {"push_every": (1, 2**31), "fetch_every": (1, 2**31), "parameter_shards": (1, 65_536)}
_REAL = {
    "rate": (1e-9, 1e3),
    "momentum": (0, 0.999),
    "max_staleness": (0, math.inf),
    "warm_start": (0, 1e9),
}
_LAGS = 4  # a replica is slow once it is so many times as stale as its equals would make it


@dataclass(frozen=True)
class StepSettings:
    """Of one step."""

    replicas: int  # that train in it
    push_every: int
    fetch_every: int
    rate: float
    momentum: float | None  # or None, for AdaGrad
    max_staleness: float
    synchronous: bool
    rate_scale: float = 1.0  # of the learner's own rate


@dataclass(frozen=True)
class ShardRequest:
    push: Changes | None
    fetches: bool
    version: int  # of the shard, when the replica last fetched; -1 if it never has
    own: int  # the pushes that it has made since


@dataclass(frozen=True)
class FetchedRows:
    """The rows that have changed since a replica's version."""

    version: int
    rows: Longs
    values: Floats
    is_refresh: bool  # its push was dropped, so it is to give up what it has learned since


@dataclass(frozen=True, kw_only=True)
class DownpourSettings:
    """The fields of `Downpour`, which says what they mean."""

    rule: str = "momentum"
    rate: float | None = None
    momentum: float = 0.0
    push_every: int | None = None
    fetch_every: int | None = None
    max_staleness: float | None = None
    warm_start: float = 0.0
    synchronous: bool = False
    parameter_shards: int | None = None

    def __post_init__(self) -> None:
        check_numbers(self, _WHOLE, _REAL)
        if self.rule not in ("adagrad", "momentum"):
            raise InputError(f"Downpour's rule is 'adagrad' or 'momentum', not {self.rule!r}")
        if self.rule == "adagrad" and self.momentum:
            raise InputError("Downpour's momentum goes with rule='momentum', and not 'adagrad'")

    def rules(self, defaults: DownpourDefaults, replicas: int) -> StepSettings:
        is_alone = replicas == 1 and self.rule == "momentum" and not (self.rate or self.momentum)
        often = (
            defaults.step_chunks if is_alone else defaults.push_every
        )  # its shards would add nothing
        push = self.push_every or min(often, self.fetch_every or often)
        fetch = self.fetch_every or push
        usual = _LAGS * (replicas - 1) * math.ceil(fetch / push)
        most = usual if self.max_staleness is None else self.max_staleness
        is_paced = self.synchronous or replicas == 1
        if self.rule == "adagrad":
            update: tuple[float, float | None] = self.rate or defaults.adagrad_rate, None
        else:
            # Where the loss is steep, every replica takes the same step, and their sum would swing.
            share = min(2 / (replicas + 0.5), 1)
            update = self.rate or share * (1 - self.momentum), self.momentum
        return StepSettings(
            replicas, push, fetch, *update, math.inf if is_paced else most, is_paced
        )
