"""What a user's own learner is written against. docs/adding-a-learner.md is its manual."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from chares.learners.grids import Tunable
from chares.native.arrays import Floats, Ints

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Weights = dict[str, Floats]


@dataclass(frozen=True, kw_only=True)
class Batch:
    """Some of one shard's examples, and where training stands."""

    x: "csr_array"  # [examples, features]
    y: Floats  # [examples, outputs]: 1 for each true label and 0 for the rest, or the number
    rows: Ints  # the examples' places in their shard
    shard_size: int
    shards: int  # whose weights are averaged after this pass; 1 under `Chain`
    epoch: float  # the passes made so far, with this one's fraction
    random: np.random.Generator
    state: dict[str, Any]  # the shard's own, which is kept in checkpoints and never averaged


class Sweep(Tunable, ABC):
    """The base class of a learner of your own. It knows the mathematics, and nothing of ranks.

    Its attributes are its settings, and must not change. All that training changes belongs in the
    weights or in `Batch.state`.
    """

    batch: int = 64  # the examples in one call of `sweep`

    @abstractmethod
    def first_weights(
        self, features: int, outputs: int, random: np.random.Generator
    ) -> Mapping[str, ArrayLike]:
        """The arrays to start from, by name. There is an output for each label, or one number."""

    @abstractmethod
    def sweep(self, weights: Weights, batch: Batch) -> float:
        """Improves the weights, and returns the examples' summed loss."""

    @abstractmethod
    def scores(self, weights: Weights, x: "csr_array") -> ArrayLike:
        """[examples, outputs]. The highest wins, or with several labels any above 0."""
