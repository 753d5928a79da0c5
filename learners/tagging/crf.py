"""The learner of a linear-chain conditional random field."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from chares import InputError, saved_as
from chares.learners.linear.learner import Learner, Traits, check_norm
from chares.learners.metrics import tag_schemes
from chares.learners.settings import check_numbers
from chares.learners.strategies.shard_worker import fewest_shards
from chares.learners.strategies.sharded_problems import DataShape
from chares.learners.strategies.strategy import ProblemKind
from chares.learners.strategies.sum_gradients import Sum
from chares.learners.tagging.crf_problem import CrfProblem

_RANGES = {"l1": (0, 1e9), "l2": (0, 1e9), "margin": (0, 100), "tolerance": (1e-9, 0.5)}
# A shard is worth having if its pass takes longer than sending it the weights.
_SHARD_NONZEROS, _NONZEROS_A_FEATURE, _MOST_SHARDS = 500_000, 3, 16


@saved_as("chares:CRF")
@dataclass(frozen=True, kw_only=True)
class CRF(Learner):
    """A tagger that gives the probabilities of whole sequences of tags.

    It minimises the negative log-likelihood plus `l1` |w|₁ + `l2` |w|². In training, every wrong
    tag's score is raised by `margin`.
    """

    l1: float = 0.0
    l2: float = 0.1
    margin: float = 0.0
    tolerance: float = 0.02

    def __post_init__(self) -> None:
        check_numbers(self, {}, _RANGES)
        if not (self.l1 or self.l2):
            raise InputError("CRF needs an l1 or an l2 above 0, or its weights grow without end")

    @property
    def traits(self) -> Traits:
        return Traits(
            "classification",
            ProblemKind.SUM,
            "relative fall",
            sums_over_tokens=True,
            is_structured=True,
            is_random_field=True,
            epochs=1000,
        )

    def default_strategy(self, shape: DataShape) -> Sum:
        return Sum()

    def default_shards(self, shape: DataShape) -> int:
        """Goes by the data alone, so that the model has the same bits on any ranks."""
        worthwhile = shape.nonzeros // (_SHARD_NONZEROS + _NONZEROS_A_FEATURE * shape.features)
        shards = max(min(worthwhile, _MOST_SHARDS), fewest_shards(shape))
        return 1 << shards.bit_length() - 1

    def problems(self, shape: DataShape) -> list[Any]:
        """Trains under `valid_bio`, but under no other constraint, as the data may break that."""
        assert shape.decoder is not None
        check_norm(shape.magnitudes.longest)
        tags = [*map(str, shape.classes), None]
        allowed = np.array(
            [[not shape.scheme or tag_schemes.may_follow(x, y) for y in tags] for x in tags]
        )
        decoder = dataclasses.replace(shape.decoder, beam=1, allowed=allowed)
        return [CrfProblem(decoder, shape.examples, self.l1, self.l2, self.margin, self.tolerance)]

    def data_warnings(self, shape: DataShape) -> list[str]:
        return []
