"""The base of sources whose features are numbered already, so that no Python runs per example."""

from abc import abstractmethod
from collections.abc import Mapping

import numpy as np

from chares.learners.data.blocks import Block, Label, Labelling, Labels
from chares.learners.data.row import Example, Row
from chares.learners.data.source import PieceT, Source
from chares.learners.features.feature import Function
from chares.native.arrays import Doubles, Floats, Ints, Longs, Rows
from chares.native.lexicon import Keys

_DIGITS = 10
_POWERS = 10 ** np.arange(_DIGITS - 1, -1, -1)


def index(example: Example) -> dict[str, float]:
    """Returns an example's values by index, with the indices padded so that they sort well."""
    pairs = getattr(example, "features", None)
    if pairs is None and isinstance(example, Row):
        pairs = vars(example)
    if not isinstance(pairs, Mapping):
        raise TypeError("expected a dict from index to value")
    return {f"{int(number):0{_DIGITS}}": value for number, value in pairs.items()}


# This is the default feature of such data. `indexed_block` makes its keys without calling it.
INDICES = Function(index, is_real=True, built_in=True)
_PREFIX = np.frombuffer(f"{INDICES.name}\0".encode(), np.uint8)


class Indexed(Source[PieceT]):
    @abstractmethod
    def block(self, piece: PieceT, labelling: Labelling) -> Block:
        """Returns the block that extracting the default label and feature would give."""


def indexed_block(
    rows: Rows,
    labels: Doubles,
    labelling: Labelling,
    groups: Longs | None = None,
    costs: Floats | None = None,
) -> Block:
    indices, ids = _renumber(rows.ids)
    text = np.empty((len(indices), len(_PREFIX) + _DIGITS), np.uint8)
    text[:, : len(_PREFIX)], left = _PREFIX, indices.astype(np.uint32)
    for place in range(1, _DIGITS + 1):
        tens = left // 10
        text[:, -place], left = left - 10 * tens + ord("0"), tens
    keys = Keys(np.arange(len(indices) + 1) * text.shape[1], text.reshape(-1))
    classes = _classes(labels) if labelling == "classes" else None
    targets = labels if labelling == "numbers" else None
    return Block(keys, Rows(rows.offsets, ids, rows.values), classes, targets, groups, costs)


def indices_of(lexicon: Keys) -> Longs:
    """Returns the index that each key stands for, in a lexicon of `INDICES` alone."""
    digits = lexicon.data.reshape(len(lexicon), -1)[:, -_DIGITS:] - ord("0")
    indices: Longs = np.einsum("ij,j->i", digits, _POWERS)
    return indices


def as_written(label: float) -> Label:
    """Returns a whole number as an int, and any other label as it is."""
    return int(label) if label.is_integer() else label


def _classes(labels: Doubles) -> Labels:
    values, firsts, codes = np.unique(labels, return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    met = [as_written(value) for value in values[order].tolist()]
    return Labels(met, np.argsort(order).astype(np.int32)[codes])


def _renumber(indices: Ints) -> tuple[Longs, Ints]:
    """Returns the distinct indices in order, and each entry's position among them."""
    most = int(indices.max(initial=0))
    if most > 32 * len(indices):  # A lookup table that large would cost more than a sort.
        distinct, places = np.unique(indices, return_inverse=True)
        return distinct.astype(np.int64), places.astype(np.int32)
    used, table = np.zeros(most + 1, bool), np.empty(most + 1, np.int32)
    used[indices] = True
    found = np.flatnonzero(used)
    table[found] = np.arange(len(found))
    return found, table[indices]
