"""Features that give every example the same number of values, and are computed in batches."""

import functools
from abc import abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np

from chares.learners.data.row import Example
from chares.learners.features.feature import Feature, FeatureValues
from chares.learners.features.values import UnusableError
from chares.native.arrays import Floats, Rows, offsets_of
from chares.native.lexicon import Keys


class Vector(Feature):
    is_real = True

    @abstractmethod
    def rows(self, examples: Sequence[Example]) -> Floats: ...

    def __call__(self, example: Example) -> Floats:
        row: Floats = self.finite_rows([example])[0]
        return row

    def converted(self, result: Floats) -> FeatureValues:
        return _names(len(result)), result.tolist()

    def batch(self, examples: Sequence[Example]) -> list[FeatureValues]:
        return list(map(self.converted, self.finite_rows(examples)))

    def finite_rows(self, examples: Sequence[Example]) -> Floats:
        if not np.isfinite(rows := self.rows(examples)).all():
            raise UnusableError("a number that is not finite")
        return rows


def concatenate_vectors(
    features: Mapping[str, Vector], examples: Sequence[Example]
) -> tuple[Keys, Rows]:
    """Concatenates the features' vectors into the keys and rows that extraction would give."""
    tables = {name: features[name].finite_rows(examples) for name in sorted(features)}
    keys = [f"{x}\0{y}".encode() for x, table in tables.items() for y in _names(table.shape[1])]
    joined = np.hstack(list(tables.values()))
    is_used = joined != 0
    ids = np.broadcast_to(np.arange(len(keys), dtype=np.int32), joined.shape)[is_used]
    return Keys.of(keys), Rows(offsets_of(is_used.sum(axis=1)), ids, joined[is_used])


@functools.lru_cache(maxsize=16)
def _names(count: int) -> list[str]:
    """Names a vector's entries by their positions, padded so that they sort as numbers."""
    return [f"{at:08}" for at in range(count)]
