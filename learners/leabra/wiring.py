"""How one column of a network lies in memory, and what crosses its borders.

Each area's pools are cut into a run for each column. The input and the areas of one pool are on
every column. A block of synapses lies with its sender or, if that is everywhere, with its receiver.
"""

import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from chares.learners.leabra.anatomy import Anatomy, Projection
from chares.native.arrays import Floats, Longs, aligned_zeros, offsets_of, padded
from chares.native.leabra import AreaLayout, ColumnLayout, Link, Synapses

ROW = 64  # A row of the table holds this many weights.
_EVERY = -1


class Wiring:
    """The layout of one column. Its table holds linear weights, and then each area's expected
    activity."""

    def __init__(self, anatomy: Anatomy, column: int = 0, columns: int = 1) -> None:
        self.anatomy, self.column, self.columns = anatomy, column, columns
        self.is_cut = [at > 0 and x.pool_count > 1 for at, x in enumerate(anatomy.areas)]
        self.spans = list(self._spans())
        self._norm_starts = offsets_of([self._extent(each.sender) for each in anatomy.projections])
        self.norm_count = int(self._norm_starts[-1])
        self._holders = [self._holders_of(at, each) for at, each in enumerate(anatomy.projections)]
        self._fans, targets = self._lay_fans()
        self.layout = ColumnLayout(self.spans, [fan for fan, _ in self._fans], targets)
        self.weight_count = sum(x.units * x.count * x.width for x, _ in self._fans)
        self._weight_rows = math.ceil(self.weight_count / ROW)
        self.table_shape = self._weight_rows + math.ceil(len(self.spans) / ROW), ROW

    def linear(self, table: Floats) -> Floats:
        return table.reshape(-1)[: self.weight_count]

    def activities(self, table: Floats) -> Floats:
        return table[self._weight_rows :].reshape(-1)[: len(self.spans)]

    def pack(self, weights: Sequence[Floats], activities: Floats) -> Floats:
        """Returns the column's table, given the weights of every projection."""
        table = aligned_zeros(self.table_shape)
        for projection, blocks, own in self._parts(table):
            own[...] = weights[projection][blocks]
        self.activities(table)[:] = activities
        return table

    def unpack(self, table: Floats, weights: Sequence[Floats]) -> None:
        for projection, blocks, own in self._parts(table):
            weights[projection][blocks] = own

    def link(self, sender: int, receiver: int) -> Link:
        """Returns the link for the net input that one column gives to another, or to its own copy
        of a shared area."""
        owners = [_EVERY] if sender == receiver else [_EVERY, receiver]
        return Link(self.layout, self._fed(sender, owners)[::16].copy(), sender, receiver)

    def watched(self, watcher: int, owner: int) -> Longs:
        """Returns the owner's units whose activity the watcher needs, to change its synapses."""
        return self._fed(watcher, [owner])

    @functools.cached_property
    def shared_norms(self) -> Longs:
        """The norms of the senders whose synapses in one projection lie on several columns."""
        found = [np.zeros(0, np.int64)]
        for at, projection in enumerate(self.anatomy.projections):
            pairs = np.unique(projection.blocks[:, 0] * self.columns + self._holders[at])
            pools, span = np.bincount(pairs // self.columns) > 1, self.spans[projection.sender]
            firsts = self._norm_starts[at] + np.flatnonzero(pools) * span.width
            found.append((firsts[:, None] + np.arange(span.units)).ravel())
        return np.concatenate(found)

    def holds_norms(self, norms: Longs) -> NDArray[np.bool_]:
        """Says which of those norms belong to synapses in this column."""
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

    def _holders_of(self, number: int, projection: Projection) -> Longs:
        if self.is_cut[projection.sender]:
            return self._owners(projection.sender, projection.blocks[:, 0])
        if self.is_cut[projection.receiver]:
            return self._owners(projection.receiver, projection.blocks[:, 1])
        return np.full(len(projection.blocks), number % self.columns)

    def _spans(self) -> Iterator[AreaLayout]:
        start = 0
        for at, area in enumerate(self.anatomy.areas):
            pools, units = area.pool_count, self.anatomy.units[at]
            first, stop = 0, pools
            if self.is_cut[at]:
                first = math.ceil(self.column * pools / self.columns)
                stop = math.ceil((self.column + 1) * pools / self.columns)
            pool_inhibition = area.pool_inhibition if pools > 1 else 0.0
            gains = area.inhibition or 0, pool_inhibition, area.feedback
            is_shared = self.columns > 1 and not self.is_cut[at]
            span = AreaLayout(start, pools, units, padded(units), first, stop, is_shared, *gains)
            yield span
            start = span.end

    def _lay_fans(self) -> tuple[list[tuple[Synapses, Longs]], Longs]:
        """Returns the fans, each with the numbers of its blocks, and all the fans' targets."""
        groups = []
        for number, projection in enumerate(self.anatomy.projections):
            own = np.flatnonzero(self._holders[number] == self.column)
            own = own[np.argsort(projection.blocks[own, 0], kind="stable")]
            pools, firsts = np.unique(projection.blocks[own, 0], return_index=True)
            runs = zip(pools.tolist(), np.split(own, firsts[1:]), strict=False)
            groups += [(projection.sender, pool, number, blocks) for pool, blocks in runs]
        fans, targets, weights = [], list[int](), 0
        for sender, pool, number, blocks in sorted(groups, key=lambda each: each[:3]):
            projection = self.anatomy.projections[number]
            source, sink = self.spans[sender], self.spans[projection.receiver]
            sizes = source.units, len(targets), len(blocks), sink.width
            norms = int(self._norm_starts[number]) + pool * source.width
            fan = Synapses(source.start + pool * source.width, *sizes, weights, norms, number)
            fans.append((fan, blocks))
            targets += (sink.start + projection.blocks[blocks, 1] * sink.width).tolist()
            weights += source.units * len(blocks) * sink.width
        return fans, np.array(targets, np.int64)

    def _parts(self, table: Floats) -> Iterator[tuple[int, Longs, Floats]]:
        """Yields each fan's projection, its blocks, and a view of their weights."""
        linear = self.linear(table)
        for fan, blocks in self._fans:
            shape = fan.units, fan.count, fan.width
            receivers = self.anatomy.shapes[fan.pathway][2]
            own = linear[fan.weights :][: fan.units * fan.count * fan.width].reshape(shape)
            yield fan.pathway, blocks, own[..., :receivers].transpose(1, 0, 2)

    def _fed(self, holder: int, owners: list[int]) -> Longs:
        """Returns the owners' units, with their padding, that the holder's synapses lead to."""
        is_fed = np.zeros(self.layout.size, bool)
        for projection, holders in zip(self.anatomy.projections, self._holders, strict=True):
            pools, span = projection.blocks[holders == holder, 1], self.spans[projection.receiver]
            pools = pools[np.isin(self._owners(projection.receiver, pools), owners)]
            is_fed[span.start : span.end].reshape(span.pools, -1)[pools] = True
        return np.flatnonzero(is_fed)
