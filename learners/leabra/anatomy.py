"""The structure of a Leabra network: its areas, and which of their pools are connected."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from chares import InputError
from chares.learners.data.store import Json
from chares.learners.leabra.parts import INPUT, Area, Pathway, Physiology
from chares.learners.vision.layers.base import pinned_digest_parts
from chares.native.arrays import Floats, Longs, padded

T = TypeVar("T")

MINUS_CYCLES, PLUS_CYCLES = 75, 25
_RISING_CYCLES = 8  # An area needs this many cycles to pass its input on.
_MOST_UNITS, _MOST_SYNAPSES, _MOST_BLOCKS = 2**24, 2**30, 2**22


@dataclass(frozen=True)
class Projection:
    """A pathway in one direction. Its weights have the shape [blocks, senders, receivers]."""

    sender: int
    receiver: int
    blocks: Longs  # Each row has the numbers of a sending pool and a receiving pool.
    strength: float
    share: float
    mirrors: bool  # If set, it is the way back of the projection before it.

    def fingerprint_parts(self) -> list[object]:
        return pinned_digest_parts("Tract", vars(self))


@dataclass(frozen=True)
class Anatomy:
    """A network's structure, with every default filled in. The first area is the input."""

    areas: tuple[Area, ...]
    pathways: tuple[Pathway, ...]
    physiology: Physiology

    def __post_init__(self) -> None:
        self.check_delay(0)
        sizes = zip(self.areas, self.units, strict=True)
        units = sum(area.pool_count * padded(size) for area, size in sizes)
        blocks = synapses = 0
        for pathway in self.pathways:
            sender, receiver = self._ends(pathway)
            count = math.prod(self._tile(pathway)) * self.areas[receiver].pool_count
            for ends in _directions(sender, receiver, pathway):
                blocks += count
                synapses += count * self.units[ends[0]] * padded(self.units[ends[1]])
        for title, size, most in (
            ("units", units, _MOST_UNITS),
            ("synapses", synapses, _MOST_SYNAPSES),
            ("pairs of joined pools", blocks, _MOST_BLOCKS),
        ):
            if size > most:
                raise InputError(
                    f"a Leabra network has at most {most:,} {title}, and this one needs {size:,}; "
                    "use smaller areas or images, or give its pathways a tile="
                )

    @functools.cached_property
    def units(self) -> list[int]:
        """The number of units in one pool of each area."""
        return [each.units or 0 for each in self.areas]

    @functools.cached_property
    def sizes(self) -> list[int]:
        return [x.pool_count * y for x, y in zip(self.areas, self.units, strict=True)]

    @functools.cached_property
    def projections(self) -> list[Projection]:
        found = []
        for each in self.pathways:
            ends, blocks = self._ends(each), self._blocks(each)
            found.append(Projection(*ends, blocks, each.strength, each.share, mirrors=False))
            if each.leads_back:
                found.append(Projection(*ends[::-1], blocks[:, ::-1], 1.0, each.back, mirrors=True))
        return found

    @functools.cached_property
    def shapes(self) -> list[tuple[int, int, int]]:
        """The shape of each projection's weights."""
        return [
            (len(x.blocks), self.units[x.sender], self.units[x.receiver]) for x in self.projections
        ]

    @property
    def synapses(self) -> int:
        return sum(map(math.prod, self.shapes))

    def check_delay(self, crossing: int) -> None:
        """Refuses a delay that is too long, once `crossing` cycles are added on each pathway."""
        steps = depths([each.name for each in self.areas], self.pathways)[self.areas[-1].name]
        most = max(MINUS_CYCLES // steps - _RISING_CYCLES, 0)
        if (delay := self.physiology.delay + crossing) > most:
            raise InputError(
                f"with a delay of {delay}, the input would not get through {steps} pathways within "
                f"{MINUS_CYCLES} cycles; this network takes at most {most}"
            )

    def initial_weights(self, random: np.random.Generator) -> list[Floats]:
        """Returns linear weights that contrast enhancement makes uniform from 0.25 to 0.75."""
        found: list[Floats] = []
        for projection, shape in zip(self.projections, self.shapes, strict=True):
            if projection.mirrors:
                found.append(found[-1].transpose(0, 2, 1).copy())
            else:
                found.append(linear_of(random.uniform(0.25, 0.75, shape).astype(np.float32)))
        return found

    def initial_activities(self) -> Floats:
        return np.array([each.activity for each in self.areas], np.float32)

    def scales(self, activities: Sequence[float]) -> list[float]:
        """Returns the factor on each projection's net input, given each area's mean activity.

        It is the projection's share of its receiver's input, divided by the number of senders that
        are expected to be active.
        """
        found = []
        for projection, (part, fan_in) in zip(self.projections, self._inputs, strict=True):
            activity, size = activities[projection.sender], self.sizes[projection.sender]
            active = max(1, int(activity * size + 0.5))
            if fan_in < size:
                found.append(part / min(max(1, int(activity * fan_in + 0.5)) + 2, fan_in, active))
            else:
                found.append(part / active)
        return found

    def fingerprint_parts(self) -> list[object]:
        """The digest covers what loading a model caches, and nothing that using it does."""
        names = "areas", "pathways", "physiology", "units", "sizes", "shapes"
        state = {name: getattr(self, name) for name in names}
        return pinned_digest_parts("Anatomy", state | {"tracts": self.projections})

    @staticmethod
    def from_json(fields: Json) -> "Anatomy":
        areas = tuple(Area(**each) for each in fields["areas"])
        is_incomplete = any(None in (x.units, x.inhibition, x.activity) for x in areas)
        if len(areas) < 2 or is_incomplete:
            raise ValueError("its areas are not complete")
        pathways = tuple(Pathway(**each) for each in fields["pathways"])
        return Anatomy(areas, pathways, Physiology(**fields["physiology"]))

    @functools.cached_property
    def _inputs(self) -> list[tuple[float, int]]:
        """Each projection's share of its receiver's input, and the mean fan-in of its units."""
        found = []
        for each in self.projections:
            shares = sum(x.share for x in self.projections if x.receiver == each.receiver)
            senders = len(each.blocks) * self.units[each.sender]
            fan_in = max(round(senders / self.areas[each.receiver].pool_count), 1)
            found.append((each.strength * each.share / shares, fan_in))
        return found

    def _ends(self, pathway: Pathway) -> tuple[int, int]:
        names = [each.name for each in self.areas]
        return names.index(pathway.sender), names.index(pathway.receiver)

    def _tile(self, pathway: Pathway) -> list[int]:
        grid = self.areas[self._ends(pathway)[0]].grid
        return [int(each) for each in np.minimum(grid, pathway.tile or grid)]

    def _blocks(self, pathway: Pathway) -> Longs:
        """Pairs each receiving pool with a tile of senders, centred on it and wrapped round."""
        sending, receiving = (self.areas[at].grid for at in self._ends(pathway))
        rows, columns = map(_tiles, sending, receiving, self._tile(pathway))
        senders = rows[:, None, :, None] * sending[1] + columns[None, :, None, :]
        receivers = np.arange(math.prod(receiving)).repeat(senders[0, 0].size)
        return np.stack([senders.ravel(), receivers], axis=1)


def depths(names: Sequence[str], pathways: Sequence[Pathway]) -> dict[str, int]:
    """Returns the fewest pathways from the first area to each, or refuses an invalid network."""
    if repeated := [name for at, name in enumerate(names) if name in names[:at]]:
        raise InputError(f"two areas are named {repeated[0]!r}")
    joined: list[tuple[str, str]] = []
    for each in pathways:
        ends = each.sender, each.receiver
        if unknown := [name for name in ends if name not in names]:
            raise InputError(
                f"a pathway names {unknown[0]!r}, but the areas are {', '.join(names)}"
            )
        if each.receiver == names[0]:
            raise InputError(f"{INPUT} is set by the image, so no pathway leads into it")
        for pair in _directions(each.sender, each.receiver, each):
            if pair in joined:
                raise InputError(
                    f"two pathways lead from {pair[0]} to {pair[1]}; each brings its own way "
                    "back, unless it has back=0"
                )
            joined.append(pair)
    reached = {names[0]: 0}
    while more := {receiver for sender, receiver in joined if sender in reached} - set(reached):
        reached |= dict.fromkeys(more, max(reached.values()) + 1)
    if missed := [name for name in names if name not in reached]:
        raise InputError(f"no pathways lead from {names[0]} to {missed[0]}")
    return reached


def _directions(sender: T, receiver: T, pathway: Pathway) -> list[tuple[T, T]]:
    return [(sender, receiver), (receiver, sender)] if pathway.leads_back else [(sender, receiver)]


def linear_of(weights: Floats) -> Floats:
    """Inverts contrast enhancement."""
    found: Floats = 1 / (1 + np.cbrt(np.sqrt((1 - weights) / weights)))
    return found


def _tiles(sending: int, receiving: int, tile: int) -> Longs:
    """Returns the sending pools along one axis, with the shape [receiving pools, tile]."""
    firsts = ((2 * np.arange(receiving) + 1) * sending + (1 - tile) * receiving) // (2 * receiving)
    found: Longs = (firsts[:, None] + np.arange(tile)) % sending
    return found
