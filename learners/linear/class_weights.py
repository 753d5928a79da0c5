"""Checks a learner's `class_weights`, and works out the weight of each label in the data."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from chares import InputError
from chares.learners.data.blocks import Label, spelling
from chares.learners.data.shards import Shard
from chares.learners.settings import real_number
from chares.native.arrays import Floats

ClassWeights = Mapping[Label, float] | Literal["balanced"] | None


def checked_class_weights(given: object, learner: str) -> ClassWeights:
    if given is None:
        return None
    if isinstance(given, str) and given == "balanced":
        return "balanced"
    if not isinstance(given, Mapping):
        raise InputError(
            f'{learner}: class_weights is a dict from label to weight, or "balanced", '
            f"not {given!r:.40}"
        )
    return {
        label: real_number(f"{learner}'s weight for {label!r}", weight, 0, 1e12)
        for label, weight in given.items()
    }


def label_weights(given: ClassWeights, counts: Mapping[Label, int]) -> list[float]:
    """Returns each label's weight. Balancing leaves out the labels that no example has."""
    if given == "balanced":
        share = sum(counts.values()) / sum(map(bool, counts.values()))
        return [share / count if count else 1.0 for count in counts.values()]
    weights = {spelling(label): weight for label, weight in (given or {}).items()}
    return [weights.get(spelling(label), 1.0) for label in counts]


def weights_with_and_without(
    given: ClassWeights, counts: Mapping[Label, int], examples: int
) -> tuple[list[float], list[float]]:
    """Returns, for each of several labels, the weights of the examples that have it and lack it."""
    if given != "balanced":
        return label_weights(given, counts), [1.0] * len(counts)
    sides = [label_weights(given, {1: count, 0: examples - count}) for count in counts.values()]
    return [each[0] for each in sides], [each[1] for each in sides]


def unknown_label_warnings(given: ClassWeights, counts: Mapping[Label, int]) -> list[str]:
    known = set(map(spelling, counts))
    return [
        f"the label {label!r} is given a weight, but no example has it"
        for label in (given if isinstance(given, Mapping) else ())
        if spelling(label) not in known
    ]


def times_label_weights(
    costs: Floats | None, shard: Shard, weights: list[float] | None
) -> Floats | None:
    """Multiplies each example's weight by its label's. None stands for weights that are all 1."""
    if not weights:
        return costs
    by_label = np.array(weights, np.float32)[shard.labels]
    return by_label if costs is None else by_label * costs
