"""The scale of each key under the fitted features of a model, such as its inverse frequency."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from chares.learners.data.blocks import Block
from chares.learners.data.model_file import StoredModel
from chares.learners.data.store import map_arrays, write_arrays
from chares.native.arrays import Floats, Ints, Longs, Rows
from chares.native.features import weighted

_FIELD = "unit_length"


@dataclass(frozen=True)
class Weighting:
    """A key's value becomes `(value - shift) * scale`. A plain feature's keys have the scale 1."""

    scales: Floats
    shifts: Floats | None
    # The keys of each of these prefixes are then scaled to length 1 together. A key that the model
    # lacks counts in that length with the scale given here, which is 0 unless some were pruned.
    unit_length: dict[str, float]

    def of_block(self, block: Block, ids: Ints) -> Rows:
        """Weights a block's rows. `ids` gives each of its keys' place here, or else -1."""
        prefixes = sorted(self.unit_length.items())
        unit = [(block.keys.starting_with(x.encode()), unknown) for x, unknown in prefixes]
        return weighted(block.rows, ids, self.scales, self.shifts, unit)

    def take(self, places: Ints | Longs) -> "Weighting":
        shifts = None if self.shifts is None else self.shifts[places]
        return replace(self, scales=self.scales[places], shifts=shifts)

    def write(self, path: Path) -> None:
        write_arrays(path, {"scales": self.scales, "shifts": self.shifts}, self.unit_length)

    @staticmethod
    def open(path: Path) -> "Weighting":
        arrays, unit_length = map_arrays(path)
        return Weighting(arrays["scales"], arrays.get("shifts"), unit_length)

    def added_to(self, stored: StoredModel) -> StoredModel:
        arrays = {**stored.arrays, "scales": self.scales}
        if self.shifts is not None:
            arrays["shifts"] = self.shifts
        return replace(stored, fields=stored.fields | {_FIELD: self.unit_length}, arrays=arrays)

    @staticmethod
    def revive(stored: StoredModel, keys: int) -> "Weighting | None":
        if _FIELD not in stored.fields:
            return None
        given = replace(stored, fields=stored.field(_FIELD, dict))
        stored.check(all(x.isascii() and x.endswith("\0") for x in given.fields), _FIELD)
        stored.check(keys, "scales")
        return Weighting(
            stored.array("scales", np.float32, keys),
            stored.array("shifts", np.float32, keys) if "shifts" in stored.arrays else None,
            {prefix: given.field(prefix, float) for prefix in given.fields},
        )
