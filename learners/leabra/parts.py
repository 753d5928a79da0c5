"""The classes from which a Leabra network is declared. docs/leabra.md is their manual."""

import math
from dataclasses import KW_ONLY, dataclass

from chares.learners.grids import GridAware
from chares.learners.settings import check_numbers, whole_number

INPUT = "V1"

_WHOLE = {"size": (2, 256), "stride": (1, 256), "units": (1, 2**20), "delay": (0, 24)}
_REAL = {
    "contrast": (1e-3, 1e3),
    "activity": (1e-6, 1),
    "inhibition": (0, 100),
    "pool_inhibition": (0, 100),
    "feedback": (0, 100),
    "strength": (1e-3, 100),
    "share": (1e-6, 1e3),
    "back": (0, 1e3),
    "leak": (0, 1),
    "gain": (1, 1e4),
    "noise": (1e-4, 0.1),
    "long_term_gain": (0.5, 100),
}


@dataclass(frozen=True)
class Gabor(GridAware):
    """The input area "V1". It has edge detectors of `size` pixels at every `stride`, and complex
    cells over each 2 × 2 of those positions."""

    size: int = 6
    stride: int = 2
    _: KW_ONLY
    contrast: float = 2.0
    activity: float = 0.1

    def __post_init__(self) -> None:
        check_numbers(self, _WHOLE, _REAL)

    def pools(self, height: int, width: int) -> tuple[int, int]:
        return math.ceil(height / (2 * self.stride)), math.ceil(width / (2 * self.stride))


@dataclass(frozen=True)
class Area(GridAware):
    """An area is a grid of `pools` of `units` each. The last area has a unit for each label."""

    name: str
    units: int | None = None
    pools: int | tuple[int, int] = 1
    _: KW_ONLY
    inhibition: float | None = None
    pool_inhibition: float = 1.8
    feedback: float = 1.0
    activity: float | None = None
    adapts: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise TypeError(
                f"an Area starts with its name, as in Area('IT', 100): not {self.name!r}"
            )
        check_numbers(self, _WHOLE, _REAL)
        vars(self)["pools"] = _grid("Area's pools", self.pools)

    @property
    def grid(self) -> tuple[int, int]:
        return _grid("pools", self.pools)

    @property
    def pool_count(self) -> int:
        return self.grid[0] * self.grid[1]


@dataclass(frozen=True)
class Pathway(GridAware):
    """Connects two areas. Each receiving pool sees a `tile` of sending pools, or all of them.

    Unless `back` is 0, a feedback pathway with that share connects the same pools.
    """

    sender: str
    receiver: str
    _: KW_ONLY
    tile: int | tuple[int, int] | None = None
    strength: float = 1.0
    share: float = 1.0
    back: float = 0.1

    def __post_init__(self) -> None:
        if not (isinstance(self.sender, str) and isinstance(self.receiver, str)):
            raise TypeError("a Pathway takes the names of two areas, as in Pathway('V4', 'IT')")
        check_numbers(self, _WHOLE, _REAL)
        if self.tile is not None:
            vars(self)["tile"] = _grid("Pathway's tile", self.tile)

    @property
    def leads_back(self) -> bool:
        return self.back > 0 and self.sender not in (INPUT, self.receiver)


@dataclass(frozen=True, kw_only=True)
class Physiology:
    """The settings that all of a network's neurons and synapses have in common."""

    leak: float = 0.1
    gain: float = 100.0
    noise: float = 0.005
    long_term_gain: float = 2.5
    normalise: bool = True
    momentum: bool = True
    delay: int = 0

    def __post_init__(self) -> None:
        check_numbers(self, _WHOLE, _REAL)


def _grid(title: str, given: int | tuple[int, int]) -> tuple[int, int]:
    sides = given if isinstance(given, list | tuple) and len(given) == 2 else (given, given)
    rows, columns = (whole_number(title, each, 1, 1024) for each in sides)
    return rows, columns
