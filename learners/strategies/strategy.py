"""A strategy is a graph of chares that trains some kinds of problem, and this is its interface.

It knows nothing of a learner's mathematics, and the learner knows nothing of ranks.
"""

import enum
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Generic, TypeVar

from chares import InputError

# A proxy of a chare, or of an array of them, makes its methods as they are looked up.
ChareProxy = Any

ProblemT = TypeVar("ProblemT", contravariant=True)
TrainerT = TypeVar("TrainerT", covariant=True)


class DivergedError(InputError):
    exit_status = 1


class ProblemKind(enum.Enum):
    """Each learner poses one kind of problem, and each strategy lists the kinds that it accepts."""

    EXACT_SWEEP = "sweeps over shards towards an optimum, with a variable for each example"
    ONLINE_SWEEP = "sweeps over shards, whose updates may be scaled or dropped"
    PLAIN_SWEEP = "sweeps over shards, whose updates must be kept as they are, as counts must"
    SUM = "sums over shards, such as gradients"
    TREE = "the nodes of a tree, each of which reads some of the examples"
    STREAM = "chunks that each move a few rows of a large table"
    SAMPLE = "samples of any size from an epoch"
    BATCH = "mini-batches that each move the whole table"
    CORTEX = "mini-batches through a network that can be cut into columns"


class Strategy(ABC, Generic[ProblemT, TrainerT]):
    """A subclass is a frozen dataclass, whose fields are the user's settings."""

    accepts: ClassVar[tuple[ProblemKind, ...]]

    @abstractmethod
    async def start(self, problems: Sequence[ProblemT], shards: int | None) -> Sequence[TrainerT]:
        """Creates the chares that train each problem. `shards` is the spec's, if it has one."""

    @abstractmethod
    def describe(self) -> str:
        """Returns the chare graph in one line, for `chares plan`."""
