"""Features that give every example the same count of numbers, and so need no Python for each."""

import functools
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from chares.learners.features.feature import Feature, Found
from chares.learners.features.values import UnusableError
from chares.native.arrays import Floats, Rows, offsets_of
from chares.native.lexicon import Keys


class Vector(Feature):
    is_real = True

    @abstractmethod
    def rows(self, examples: Sequence[Any]) -> Floats: ...

    def __call__(self, example: Any) -> Floats:
        row: Floats = self._checked([example])[0]
        return row

    def converted(self, result: Floats) -> Found:
        return _names(len(result)), result.tolist()

    def batch(self, examples: Sequence[Any]) -> list[Found]:
        return list(map(self.converted, self._checked(examples)))

    def _checked(self, examples: Sequence[Any]) -> Floats:
        if not np.isfinite(rows := self.rows(examples)).all():
            raise UnusableError("a number that is not finite")
        return rows


def side_by_side(features: Mapping[str, Vector], examples: Sequence[Any]) -> tuple[Keys, Rows]:
    """What extraction would make of them."""
    tables = {name: features[name]._checked(examples) for name in sorted(features)}
    keys = [f"{x}\0{y}".encode() for x, table in tables.items() for y in _names(table.shape[1])]
    joined = np.hstack(list(tables.values()))
    is_used = joined != 0
    ids = np.broadcast_to(np.arange(len(keys), dtype=np.int32), joined.shape)[is_used]
    return Keys.of(keys), Rows(offsets_of(is_used.sum(axis=1)), ids, joined[is_used])


@functools.lru_cache(maxsize=16)
def _names(count: int) -> list[str]:
    """Padded with zeros, they sort as numbers do."""
    return [f"{at:08}" for at in range(count)]
