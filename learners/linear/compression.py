"""Makes a linear model small, by pruning its least useful keys and quantising the others."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from chares.learners.data.weighting import Weighting
from chares.learners.linear.model import LinearModel
from chares.learners.linear.sparse_model import SparseLinearModel
from chares.native.arrays import Doubles, Floats, Ints

_MANTISSA_BITS = 3
_LEAST_SHARE = 1 / 16  # A weight that is smaller than this share of its key's largest becomes 0.


class Pruner:
    def __init__(
        self,
        model: LinearModel | SparseLinearModel,
        octaves: NDArray[np.uint8] | None,
        exact: Collection[bytes],
    ) -> None:
        """`octaves` has the binary digits in each key's count of examples.

        The keys of the `exact` prefixes may have values of any size, so they are kept first, and
        are never rounded.
        """
        self._model, self._is_exact = model, np.zeros(len(model.lexicon), bool)
        for keys in map(model.lexicon.starting_with, exact):
            self._is_exact[keys.start : keys.stop] = True
        self._counts = np.ones(len(model.lexicon)) if octaves is None else np.exp2(octaves / 1.0)
        # This is about how much a key adds to the squared scores of the training examples.
        effects: Doubles = model.squared_norms() * self._counts
        if model.weighting:
            effects *= np.square(model.weighting.scales, dtype=np.float64)
        self._order = np.lexsort([-effects, ~self._is_exact])

    def keeping(self, count: int) -> LinearModel | SparseLinearModel:
        model, kept = self._model, np.sort(self._order[:count]).astype(np.int32)
        small, is_exact = model.with_keys(model.lexicon.take(kept), kept), self._is_exact[kept]
        small = replace(small, weighting=model.weighting and self._pruned(model.weighting, kept))
        if isinstance(small, SparseLinearModel):
            values, sizes = small.weights["values"], np.diff(small.weights["offsets"])
            values = np.where(np.repeat(is_exact, sizes), values, _rounded(values))
            return replace(small, weights=small.weights | {"values": values})
        weights = small.weights
        is_slight = np.abs(weights) < _LEAST_SHARE * np.abs(weights).max(axis=1, keepdims=True)
        weights = np.where(is_exact[:, None], weights, _rounded(np.where(is_slight, 0, weights)))
        return replace(small, weights=weights)

    def _pruned(self, weighting: Weighting, kept: Ints) -> Weighting:
        """Lets an unknown key count in an example's length as the pruned ones did, on average."""
        dropped, unknown = self._counts.copy(), {}
        dropped[kept] = 0
        for prefix, earlier in weighting.unit_length.items():
            keys = self._model.lexicon.starting_with(prefix.encode())
            own = slice(keys.start, keys.stop)
            # As Good and Turing found, unseen keys are about as common as the rarest seen ones.
            counts = self._counts[own]
            unseen = counts.sum(where=counts == counts.min(initial=np.inf)) / 2
            squares = dropped[own] @ np.square(weighting.scales[own], dtype=np.float64)
            total = squares + unseen * earlier**2
            unknown[prefix] = float(np.sqrt(total / max(dropped[own].sum() + unseen, 1)))
        small = weighting.take(kept)
        scales = np.where(self._is_exact[kept], small.scales, _rounded(small.scales))
        return Weighting(scales, small.shifts, unknown)


def _rounded(values: Floats) -> Floats:
    """Rounds numbers to a few bits. They stay float32, and compression drops the zero bits."""
    dropped = 23 - _MANTISSA_BITS
    bits = (values.view(np.uint32) + (1 << (dropped - 1))) >> dropped << dropped
    return bits.view(np.float32)
