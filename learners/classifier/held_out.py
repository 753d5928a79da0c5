"""Out-of-fold answers: each training example is answered by a model that never saw it.

An example is known again by a hash of its features, so it can come from any source, in any order.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from chares.learners import model_file
from chares.learners.classifier.assembling import Model, revive
from chares.learners.classifier.recipe import ClassifierRecipe
from chares.learners.data.blocks import Block
from chares.learners.data.store import map_arrays, write_arrays
from chares.native.arrays import Floats, Hashes, Longs
from chares.native.sequence import hashes_of

FOLDS = 5
# So many copies of an example are held out together. More are a pattern that new data will have
# too, and a model that saw none of them would answer worse than the real one does.
_MOST_COPIES = 10
_ONE = np.float32(1).view(np.uint32)


@dataclass(frozen=True)
class HeldOut:
    prints: Hashes  # sorted
    folds: NDArray[np.int16]
    models: list[Model]

    @staticmethod
    def open(folder: Path, recipe: ClassifierRecipe) -> "HeldOut":
        arrays, _ = map_arrays(folder / "folds")
        files = (model_file.read(folder / f"model-{fold}") for fold in range(FOLDS))
        models = [revive(each, recipe) for each in files]
        return HeldOut(arrays["prints"], arrays["first_folds"], models)

    def route(self, prints: Hashes, whole: Model) -> Iterator[tuple[Model, Longs]]:
        """Each model, and the examples that it is to answer. New ones go to the `whole`."""
        places = self.prints.searchsorted(prints).clip(max=len(self.prints) - 1)
        folds = np.where(self.prints[places] == prints, self.folds[places], FOLDS)
        for fold in np.unique(folds).tolist():
            yield [*self.models, whole][fold], np.flatnonzero(folds == fold)


def write_folds(path: Path, prints: Hashes, folds: NDArray[np.int16]) -> None:
    distinct, firsts, which, copies = np.unique(prints, True, True, True)
    together = np.where(copies[which] <= _MOST_COPIES, folds[firsts][which], folds)
    if not np.ptp(together):  # that fold's model would have nothing to learn from
        together[:] = FOLDS
    write_arrays(path, {"folds": together, "prints": distinct, "first_folds": folds[firsts]})


def prints_of(hashes: Hashes, amounts: Floats | None, offsets: Longs) -> Hashes:
    """A hash of each run of features."""
    if amounts is not None:
        hashes = hashes * (2 * (amounts.view(np.uint32) ^ _ONE).astype(np.uint64) + np.uint64(1))
    sums = np.zeros(len(hashes) + 1, np.uint64)
    np.cumsum(hashes, out=sums[1:])
    return np.diff(sums[offsets])


def block_prints(block: Block) -> Hashes:
    rows, starts = block.rows, block.starts
    hashes = block.keys.hashes() if starts is None else hashes_of(block.keys)
    offsets = rows.offsets if starts is None else rows.offsets[starts]
    return prints_of(hashes[rows.ids], rows.values, offsets)
