"""What Downpour's chares go by, and what passes between them."""

from dataclasses import dataclass

from chares import saved_as
from chares.native.arrays import Floats, Longs
from chares.native.embedding.changes import Changes


@saved_as("chares:DownpourDefaults")
@dataclass(frozen=True)
class DownpourDefaults:
    """What suits a learner, for the settings that a spec leaves open."""

    push_every: int  # chunks
    adagrad_rate: float
    step_chunks: int = 400  # for each replica, between the points at which all of them meet
    is_reported: bool = False  # a report has its traffic, so the log need not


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
    boost: float = 1.0  # of the learner's own rate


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
