"""The one interface to training that is under way, whether by an exact solver or in epochs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

# The fields of one point on a learning curve, by their names.
CurveFields = dict[str, float | None]


@dataclass(frozen=True)
class StepResult:
    """What one step of training got through."""

    amount: float
    unit: str  # This is what the amount counts, such as "words".
    points: list[CurveFields]  # These are the new points of its learning curve.
    is_notable: bool  # If so, the points are recorded however small the step was.


class Training(ABC):
    """A subclass is a dataclass that the driver keeps in its checkpoints.

    It holds the place in training, and proxies of the chares that hold the weights.
    """

    evidence = ""  # This is a digest of its stage's evidence. Checkpoints of format 1 lack it.

    @abstractmethod
    def is_done(self) -> bool: ...

    @abstractmethod
    def progress(self) -> tuple[float, str]:
        """Returns the fraction that is done, and a few words on its state."""

    @abstractmethod
    async def discard(self) -> None:
        """Destroys its chares."""
