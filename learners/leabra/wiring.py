"""How one column of a network lies in memory, and what crosses its borders.

Each area's pools are cut into a run for each column. The input and the areas of one pool are on
every column. A block of synapses lies with its sender or, if that is everywhere, with its receiver.
"""

import functools
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from chares.learners.leabra.anatomy import Anatomy, Tract
from chares.native.arrays import Floats, Longs, offsets_of
from chares.native.leabra import Fan, Layout, Link, Span
from chares.native.nets import whole_vectors

ROW = 64  # weights, in a row of the table
_EVERY = -1


class Wiring:
    """Its table holds the column's linear weights, and then each area's expected activity."""

    def __init__(self, anatomy: Anatomy, column: int = 0, columns: int = 1) -> None:
        self.anatomy, self.column, self.columns = anatomy, column, columns
        self.is_cut = [at > 0 and x.pool_count > 1 for at, x in enumerate(anatomy.areas)]
        self.spans = list(self._spans())
        self._norm_starts = offsets_of([self._extent(each.sender) for each in anatomy.tracts])
        self.norm_count = int(self._norm_starts[-1])
        self._holders = [self._holders_of(at, each) for at, each in enumerate(anatomy.tracts)]
        self._fans, targets = self._lay_fans()
        self.layout = Layout(self.spans, [fan for fan, _ in self._fans], targets)
        self.weight_count = sum(x.units * x.count * x.width for x, _ in self._fans)
        self.table_shape = -(-self.weight_count // ROW) + -(-len(self.spans) // ROW), ROW

    def linear(self, table: Floats) -> Floats:
        return table.reshape(-1)[: self.weight_count]

    def activities(self, table: Floats) -> Floats:
        return table[-(-self.weight_count // ROW) :].reshape(-1)[: len(self.spans)]

    def pack(self, table: Floats, weights: Sequence[Floats], activities: Floats) -> None:
        """Into a table of zeros, from every tract's."""
        for tract, blocks, own in self._parts(table):
            own[...] = weights[tract][blocks]
        self.activities(table)[:] = activities

    def unpack(self, table: Floats, weights: Sequence[Floats]) -> None:
        for tract, blocks, own in self._parts(table):
            weights[tract][blocks] = own

    def link(self, sender: int, receiver: int) -> Link:
        """The net input that one column gives to another, or to its own copy of a shared area."""
        owners = [_EVERY] if sender == receiver else [_EVERY, receiver]
        return Link(self.layout, self._fed(sender, owners)[::16].copy(), sender, receiver)

    def watched(self, watcher: int, owner: int) -> Longs:
        """The units of one column whose activity another needs, to change its synapses."""
        return self._fed(watcher, [owner])

    @functools.cached_property
    def shared_norms(self) -> Longs:
        """Those of the senders whose synapses of one tract lie on several columns."""
        found = [np.zeros(0, np.int64)]
        for at, (tract, holders) in enumerate(zip(self.anatomy.tracts, self._holders, strict=True)):
            pairs = np.unique(tract.blocks[:, 0] * self.columns + holders)
            pools, span = np.bincount(pairs // self.columns) > 1, self.spans[tract.sender]
            firsts = self._norm_starts[at] + np.flatnonzero(pools) * span.width
            found.append((firsts[:, None] + np.arange(span.units)).ravel())
        return np.concatenate(found)

    def holds_norms(self, norms: Longs) -> NDArray[np.bool_]:
        """Which of those belong to synapses here."""
        is_held = np.zeros(self.norm_count, bool)
        for fan, _ in self._fans:
            is_held[fan.norms : fan.norms + fan.units] = True
        return is_held[norms]

    def _extent(self, area: int) -> int:
        return self.spans[area].end - self.spans[area].start

    def _owners(self, area: int, pools: Longs) -> Longs:
        if not self.is_cut[area]:
            return np.full_like(pools, _EVERY)
        return pools * self.columns // self.anatomy.areas[area].pool_count

    def _holders_of(self, number: int, tract: Tract) -> Longs:
        if self.is_cut[tract.sender]:
            return self._owners(tract.sender, tract.blocks[:, 0])
        if self.is_cut[tract.receiver]:
            return self._owners(tract.receiver, tract.blocks[:, 1])
        return np.full(len(tract.blocks), number % self.columns)

    def _spans(self) -> Iterator[Span]:
        start = 0
        for area, units, is_cut in zip(
            self.anatomy.areas, self.anatomy.units, self.is_cut, strict=True
        ):
            pools = area.pool_count
            run = [
                -(-(self.column + x) * pools // self.columns) if is_cut else x * pools
                for x in (0, 1)
            ]
            gains = area.inhibition or 0, area.pool_inhibition * (pools > 1), area.feedback
            is_shared = self.columns > 1 and not is_cut
            yield (
                span := Span(
                    start, pools, units, whole_vectors(units), run[0], run[1], is_shared, *gains
                )
            )
            start = span.end

    def _lay_fans(self) -> tuple[list[tuple[Fan, Longs]], Longs]:
        """Each with the numbers of its blocks; and all their targets."""
        groups = []
        for number, tract in enumerate(self.anatomy.tracts):
            own = np.flatnonzero(self._holders[number] == self.column)
            own = own[np.argsort(tract.blocks[own, 0], kind="stable")]
            pools, firsts = np.unique(tract.blocks[own, 0], return_index=True)
            runs = zip(pools.tolist(), np.split(own, firsts[1:]), strict=False)
            groups += [(tract.sender, pool, number, blocks) for pool, blocks in runs]
        fans, targets, weights = [], list[int](), 0
        for sender, pool, number, blocks in sorted(groups, key=lambda each: each[:3]):
            tract = self.anatomy.tracts[number]
            source, sink = self.spans[sender], self.spans[tract.receiver]
            sizes = source.units, len(targets), len(blocks), sink.width
            norms = int(self._norm_starts[number]) + pool * source.width
            fans.append(
                (Fan(source.start + pool * source.width, *sizes, weights, norms, number), blocks)
            )
            targets += (sink.start + tract.blocks[blocks, 1] * sink.width).tolist()
            weights += source.units * len(blocks) * sink.width
        return fans, np.array(targets, np.int64)

    def _parts(self, table: Floats) -> Iterator[tuple[int, Longs, Floats]]:
        """For each fan: its tract, its blocks, and a view of their weights."""
        linear = self.linear(table)
        for fan, blocks in self._fans:
            shape, receivers = (
                (fan.units, fan.count, fan.width),
                self.anatomy.shapes[fan.pathway][2],
            )
            own = linear[fan.weights :][: fan.units * fan.count * fan.width].reshape(shape)
            yield fan.pathway, blocks, own[..., :receivers].transpose(1, 0, 2)

    def _fed(self, holder: int, owners: list[int]) -> Longs:
        """The units, with their padding, of those owners that the holder's synapses lead to."""
        is_fed = np.zeros(self.layout.size, bool)
        for tract, holders in zip(self.anatomy.tracts, self._holders, strict=True):
            pools, span = tract.blocks[holders == holder, 1], self.spans[tract.receiver]
            pools = pools[np.isin(self._owners(tract.receiver, pools), owners)]
            is_fed[span.start : span.end].reshape(span.pools, -1)[pools] = True
        return np.flatnonzero(is_fed)
