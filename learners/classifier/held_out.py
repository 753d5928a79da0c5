"""Out-of-fold answers: each training example is answered by a model that never saw it.

An example is known again by a hash of its features, so it can come from any source, in any order.
Where folds go by groups, it is known by its group, and its model saw none of that group.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar, cast

import numpy as np
import xxhash
from numpy.typing import NDArray

from chares.learners.classifier.models import Model, revive
from chares.learners.classifier.settings import ClassifierSettings
from chares.learners.data import model_file
from chares.learners.data.blocks import Block, Label, Labels, spelling
from chares.learners.data.row import Example
from chares.learners.data.store import map_arrays, write_arrays
from chares.learners.engine.folds import HELD_OUT_FOLDS
from chares.learners.engine.pipeline import Built
from chares.learners.engine.registry import recipes
from chares.learners.features.feature import Feature, FeatureError
from chares.native.arrays import Floats, Hashes, Longs
from chares.native.tagging import hashes_of

ModelT = TypeVar("ModelT", bound=Model)

# Up to this many copies of an example are held out together. More copies are a pattern that new
# data will have too, and a model that saw none would answer worse than the real one.
_MOST_COPIES = 10
_ONE = np.float32(1).view(np.uint32)


class HeldOut(NamedTuple):
    """The models of a classifier's folds, and the fold of each of its training examples."""

    hashes: Hashes  # They are sorted.
    folds: NDArray[np.int16]
    models: list[Model]
    groups: list[Feature]  # The hashes of their values are among the `hashes`.

    @staticmethod
    def open(built: Built, recipe: ClassifierSettings) -> "HeldOut":
        assert built.held_out is not None
        arrays, grouped_by = map_arrays(Path(built.held_out) / "folds")
        files = (model_file.read(Path(each)) for each in built.fold_models)
        models = [revive(each, recipe) for each in files]
        known = (x.cv.groups for x in recipes.values() if x.cv and x.cv.groups)
        groups = [each for each in known if each.name in (grouped_by or ())]
        return HeldOut(arrays["prints"], arrays["first_folds"], models, groups)

    def route(
        self,
        hashes: Hashes,
        examples: Sequence[Example],
        whole: ModelT,
        otherwise: int = HELD_OUT_FOLDS,
    ) -> Iterator[tuple[ModelT, Longs]]:
        """Yields each model with the positions of the examples that it is to answer.

        Unknown examples go to the fold `otherwise`, which by default stands for the `whole` model.
        """
        folds = self.folds_of(hashes, examples)
        folds = np.where(folds < HELD_OUT_FOLDS, folds, otherwise)
        for fold in np.unique(folds).tolist():
            model = cast(ModelT, self.models[fold]) if fold < HELD_OUT_FOLDS else whole
            yield model, np.flatnonzero(folds == fold)

    def folds_of(self, hashes: Hashes, examples: Sequence[Example]) -> NDArray[np.int16]:
        folds = self._looked_up(hashes)
        for feature in self.groups if examples else ():
            by_group = self._looked_up(
                group_hashes(feature, [_group(feature, x) for x in examples])
            )
            folds = np.where(by_group < HELD_OUT_FOLDS, by_group, folds)
        return folds

    def _looked_up(self, hashes: Hashes) -> NDArray[np.int16]:
        places = self.hashes.searchsorted(hashes).clip(max=len(self.hashes) - 1)
        return np.where(self.hashes[places] == hashes, self.folds[places], HELD_OUT_FOLDS)


def write_folds(path: Path, hashes: Hashes, folds: NDArray[np.int16]) -> None:
    distinct, firsts, which, copies = np.unique(
        hashes, return_index=True, return_inverse=True, return_counts=True
    )
    together = np.where(copies[which] <= _MOST_COPIES, folds[firsts][which], folds)
    # One fold has them all, so its model would have nothing to learn from.
    if not np.ptp(together):
        together[:] = HELD_OUT_FOLDS
    write_arrays(path, {"folds": together, "prints": distinct, "first_folds": folds[firsts]})


def write_grouped_folds(
    path: Path, hashes: Hashes, folds: NDArray[np.int16], groups: Mapping[Feature, Labels]
) -> None:
    """Writes folds that keep each group together. Copies of an example stay with their groups."""
    keys = [hashes, *(group_hashes(x, y.values)[y.codes] for x, y in groups.items())]
    distinct, firsts = np.unique(np.concatenate(keys), return_index=True)
    arrays = {"folds": folds, "prints": distinct, "first_folds": folds[firsts % len(folds)]}
    write_arrays(path, arrays, [each.name for each in groups])


def group_hashes(feature: Feature, values: Sequence[Label | None]) -> Hashes:
    keys = (f"{feature.name}\0{'' if x is None else spelling(x)}" for x in values)
    encoded = (each.encode(errors="surrogatepass") for each in keys)
    return np.fromiter(map(xxhash.xxh3_64_intdigest, encoded), np.uint64, len(values))


def _group(feature: Feature, example: Example) -> Label | None:
    """Returns None for an example that has no group, as one made up by a feature may not."""
    try:
        group: Label = feature.as_label(example)
    except FeatureError:
        return None
    return group


def combined_hashes(hashes: Hashes, amounts: Floats | None, offsets: Longs) -> Hashes:
    """Returns one hash for each run of features, whatever their order."""
    if amounts is not None:  # Each amount's bits give an odd factor, which is 1 for 1.0.
        hashes = hashes * (2 * (amounts.view(np.uint32) ^ _ONE).astype(np.uint64) + np.uint64(1))
    sums = np.zeros(len(hashes) + 1, np.uint64)
    np.cumsum(hashes, out=sums[1:])
    return np.diff(sums[offsets])


def example_hashes(block: Block) -> Hashes:
    rows, starts = block.rows, block.starts
    hashes = block.keys.hashes() if starts is None else hashes_of(block.keys)
    offsets = rows.offsets if starts is None else rows.offsets[starts]
    return combined_hashes(hashes[rows.ids], rows.values, offsets)
