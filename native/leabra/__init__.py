"""Leabra's kernels. api.h has their layouts and meanings."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from chares.native._kernels import ffi
from chares.native.arrays import Floats, Longs, aligned_zeros, pointer
from chares.native.dispatch import kernels

_RESTING_POTENTIAL = 0.4


@dataclass(frozen=True)
class Nxx1:
    """Leabra's activation function, which is x / (x + 1) blurred by noise."""

    gain: float = 100.0
    noise: float = 0.005

    def __call__(self, drives: Floats) -> Floats:
        """Applies the function to net inputs, whose count is a multiple of 16."""
        found = np.empty_like(drives)
        kernels().leabra.respond(pointer(found), self.as_c(), pointer(drives), drives.size)
        return found

    def as_c(self) -> Any:
        foot = 0.33 * (self.gain * self.noise) ** 0.8
        return ffi.new("Nxx1 *", (self.gain, self.noise, foot))


@dataclass(frozen=True)
class AreaLayout:
    """Says where an area's units lie among all the units. It is `Area` in api.h."""

    start: int
    pools: int
    units: int
    width: int
    first: int
    stop: int
    is_shared: bool
    inhibition: float
    pool_inhibition: float
    feedback: float

    @property
    def end(self) -> int:
        return self.start + self.pools * self.width

    def of(self, values: Floats) -> Floats:
        """Views the area's part of an array of all the units, as [pools, units]."""
        return values[self.start : self.end].reshape(self.pools, self.width)[:, : self.units]


@dataclass(frozen=True)
class Synapses:
    """Says where one pathway's synapses from one pool lie. api.h describes the fields."""

    sender: int
    units: int
    targets: int
    count: int
    width: int
    weights: int
    norms: int
    pathway: int


class ColumnLayout:
    """Holds the areas and projections of one column, which all its states share."""

    def __init__(
        self, spans: Sequence[AreaLayout], projections: Sequence[Synapses], targets: Longs
    ) -> None:
        self.size, self.area_count = spans[-1].end, len(spans)
        self.fields = {
            "size": self.size,
            "area_count": len(spans),
            "projection_count": len(projections),
            "areas": ffi.new("Area[]", list(map(astuple, spans))),
            "projections": ffi.new(
                "Synapses[]", [tuple(vars(each).values()) for each in projections]
            ),
            "targets": pointer(targets),
        }


class Link:
    """Carries net input between columns. A message starts with a byte that names its sender."""

    def __init__(self, layout: ColumnLayout, starts: Longs, sender: int, receiver: int) -> None:
        self._starts = pointer(starts)
        self.c = ffi.new("Link *", (len(starts), self._starts, sender, sender == receiver))
        self.size: int = 1 + layout.area_count * ffi.sizeof("AreaTotals") + 64 * len(starts)
        self.room = ffi.new("uint8_t[]", self.size)
        self.contents = ffi.buffer(self.room)


@dataclass(frozen=True)
class Plasticity:
    linear: Floats
    momenta: Floats
    norms: Floats | None
    recent: Floats
    slow: Floats
    hebbian: Floats


class ColumnState:
    """Holds a column's units through one trial at a time. It keeps the arrays that it is given."""

    def __init__(
        self,
        layout: ColumnLayout,
        weights: Floats,
        scales: Floats,
        response: Nxx1,
        leak: float,
        delay: int,
        averages: Floats | None = None,
    ) -> None:
        size, areas, self._kernels = layout.size, layout.area_count, kernels().leabra
        self._units = aligned_zeros((6 + delay, size))
        self.activity, _, self.excitation, self.potential, self.given = self._units[:5]
        self._groups = np.zeros((areas + size // 16, ffi.sizeof("Group")), np.uint8)
        self._late_sums = np.zeros((delay, areas))
        groups = ffi.from_buffer("Group[]", self._groups)
        now = *map(pointer, [*self._units[:6], self._units[6:]]), pointer(self._late_sums)
        self._fields = layout.fields | {
            "scales": pointer(scales),
            "weights": pointer(weights),
            "response": (kept := response.as_c())[0],
            "leak": leak,
            "delay": delay,
            "now": (*now, groups, groups + areas),
            "averages": pointer(averages),
            "changed": ffi.new("int64_t[]", size),
            "changes": pointer(aligned_zeros((size,))),
        }
        self._c, self._kept = ffi.new("ColumnState *", self._fields), kept

    def reset(self) -> None:
        for each in (self._units, self._groups, self._late_sums):
            each.fill(0)
        self.potential.fill(_RESTING_POTENTIAL)
        self._c.cycle, self._c.target = 0, ffi.NULL

    def clamp(self, target: Floats) -> None:
        """Clamps the last area to its part of `target`, for the rest of the trial."""
        self._c.target = self._target = pointer(target)

    def inhibition(self, area: int) -> float:
        return float(self._c.now.areas[area].inhibition)

    def run(self, cycles: int) -> None:
        self._kernels.run_cycles(self._c, cycles)

    def send(self) -> None:
        self._kernels.send(self._c)

    def pack_message(self, link: Link) -> bytes:
        self._kernels.pack_message(link.room, self._c, link.c)
        message: bytes = link.contents[:]
        return message

    def unpack_message(self, link: Link, message: bytes) -> None:
        assert len(message) == link.size
        self._kernels.unpack_message(self._c, link.c, message)

    def fire(self) -> None:
        self._kernels.fire(self._c)

    def learn(self, plasticity: Plasticity, rate: float, momentum: float) -> None:
        arrays = [pointer(each) for each in vars(plasticity).values()]
        self._kernels.learn(self._c, ffi.new("Plasticity *", (*arrays, rate, momentum)))


def enhance(weights: Floats, linear: Floats) -> None:
    kernels().leabra.enhance(pointer(weights), pointer(linear), weights.size)


def compete(strengths: Floats, by_neighbours: Floats) -> Floats:
    """Lets V1's simple cells compete. All three arrays are [rows, columns, 4, 16]."""
    found, places = np.empty_like(strengths), strengths.size // 64
    given = (pointer(strengths), pointer(by_neighbours))
    scratch = np.empty((2, places, 16), np.float32)
    kernels().leabra.compete(pointer(found), Nxx1().as_c(), *given, places, pointer(scratch))
    return found
