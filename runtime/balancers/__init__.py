"""The built-in load balancers: pure functions from measured loads to a rank for each chare.

`by_load` has those that ignore traffic. `partitioning` keeps neighbours together, by `bisection` of
their `graph` and then `rebalancing`. In a large job, each of the `groups` of ranks has a `leader`,
which holds one of the `shares` of the graph. `hierarchy` and `spilling` have the leaders' steps.
"""

from chares.runtime.balancers.by_load import greedy, refine
from chares.runtime.balancers.loads import Balancer, Loads
from chares.runtime.balancers.partitioning import partition

__all__ = ["Balancer", "Loads", "greedy", "partition", "refine"]
