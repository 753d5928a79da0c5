"""Chooses the defaults of regression that depend on the scale of its targets."""

import math
from dataclasses import dataclass, replace

from chares import saved_as
from chares.learners.data.blocks import Magnitudes


@saved_as("chares:Scaling")
@dataclass(frozen=True)
class Scaling:
    """A learner is trained on `(target - offset) / scale`, and its weights are then scaled back."""

    offset: float = 0.0
    scale: float = 1.0

    def of_magnitudes(self, found: Magnitudes, examples: int) -> Magnitudes:
        if self == Scaling():
            return found
        targets = Targets.of(found, examples)
        mean, spread = (targets.mean - self.offset) / self.scale, targets.spread / self.scale
        squares = examples * (mean**2 + spread**2)
        return replace(found, targets=examples * mean, squared_targets=squares)


@dataclass(frozen=True)
class Targets:
    mean: float = 0.0
    spread: float = 1.0  # This is the standard deviation.

    @staticmethod
    def of(found: Magnitudes, examples: int) -> "Targets":
        mean = found.targets / examples
        return Targets(mean, math.sqrt(max(found.squared_targets / examples - mean**2, 0)))

    @property
    def epsilon(self) -> float:
        """Returns SVR's epsilon, which is LIBLINEAR's 0.1 unless that is large for the spread."""
        return 0.1 if self.spread >= 0.5 else 0.0

    def scaling(self, centres: bool, scales: bool) -> Scaling:
        """Decides how to standardise the targets.

        They are centred if their mean is far from 0, since an intercept that is penalised or
        learned in steps would fall short. If C limits each weight or step, the learner `scales`
        them too.
        """
        scales = scales and self.spread > 0 and not 0.1 <= self.spread <= 10
        offset = self.mean if centres and (scales or abs(self.mean) > 5 * self.spread) else 0.0
        return Scaling(offset, self.spread if scales else 1.0)
