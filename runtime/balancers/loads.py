"""The measurements that a balancer is given."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from chares.runtime.class_names import set_saved_name

Doubles = NDArray[np.float64]
Longs = NDArray[np.int64]


@dataclass(frozen=True)
class Loads:
    """The measurements that a balancer is given. Work is in seconds on a rank of speed 1.

    The first four arrays have an entry for each chare that can move, sorted by array and index. The
    next two and `hosts` have one for each rank. The three between have one for each chare that has
    called another.
    """

    work: Doubles
    ranks: Longs  # This is the rank that each chare is on now.
    arrays: Longs  # The elements of one array share a number here.
    indices: Longs  # It is a position in row-major order, an integer key, or another key's rank.
    speeds: Doubles  # The fastest rank has the speed 1.
    fixed: Doubles  # This is the work of the chares that cannot move.
    senders: Longs = field(default_factory=lambda: np.zeros(0, np.int64))  # A position in `work`.
    receivers: Longs = field(default_factory=lambda: np.zeros(0, np.int64))
    bytes: Doubles = field(default_factory=lambda: np.zeros(0))  # It includes the replies.
    hosts: Longs = field(default_factory=lambda: np.zeros(0, np.int64))  # Empty means one host.

    def seconds(self, ranks: ArrayLike) -> Doubles:
        """Returns how long each rank would take, if the chares were on the given ranks."""
        work = np.bincount(np.asarray(ranks, np.int64), self.work, len(self.speeds))
        return (work + self.fixed) / self.speeds


set_saved_name(Loads, "chares:Loads")

Balancer = Callable[[Loads], ArrayLike]
