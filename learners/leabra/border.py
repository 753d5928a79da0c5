"""What columns tell each other. It sends nothing itself."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from chares.learners.leabra.anatomy import MINUS_CYCLES, PLUS_CYCLES
from chares.learners.leabra.cortex import Pupil
from chares.native.arrays import Doubles, Floats

CYCLES = MINUS_CYCLES + PLUS_CYCLES


@dataclass(frozen=True)
class Summary:
    """Of a trial, from one column to another."""

    sums: Doubles
    averages: Floats  # the short and medium ones, of the units that the other's synapses lead to
    norms: Floats


class Border:
    """One column's side. Its lists have an item for each column, itself included."""

    def __init__(self, pupil: Pupil) -> None:
        self._pupil, wiring = pupil, pupil.wiring
        here, columns = wiring.column, range(wiring.columns)
        self._outward = [wiring.link(here, each) for each in columns]
        self._inward = [wiring.link(each, here) for each in columns]
        self._shown = [wiring.watched(each, here) for each in columns]
        self._watched = [wiring.watched(here, each) for each in columns]
        self._holds = wiring.holds_norms(wiring.shared_norms)  # the others do not fade here
        self.bytes_a_cycle = sum(x.size for at, x in enumerate(self._outward) if at != here)

    def tell(self) -> list[bytes]:
        """Once a cycle, after sending."""
        return list(map(self._pupil.sheet.tell, self._outward))

    def hear(self, messages: Iterable[bytes]) -> None:
        for link, message in zip(self._inward, messages, strict=True):
            self._pupil.sheet.hear(link, message)

    def summarise(self) -> list[Summary]:
        pupil = self._pupil
        sums, norms = pupil.sums(), pupil.norms[pupil.wiring.shared_norms] * self._holds
        return [Summary(sums, pupil.averages[1:].take(x, axis=1), norms) for x in self._shown]

    def conclude(self, summaries: Sequence[Summary], rate: float) -> None:
        pupil, wiring = self._pupil, self._pupil.wiring
        for units, each in zip(self._watched, summaries, strict=True):
            pupil.averages[1, units], pupil.averages[2, units] = each.averages
        pupil.norms[wiring.shared_norms] = np.max([each.norms for each in summaries], axis=0)
        total = sum(each.sums for each in summaries)
        pupil.learn(np.where(np.c_[wiring.is_cut], total, summaries[0].sums), rate)
