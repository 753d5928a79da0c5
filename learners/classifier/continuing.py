"""Continues from an earlier model, whose keys, labels and weights the new one takes over."""

import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from chares import InputError
from chares.learners.data import model_file
from chares.learners.data.blocks import Label, spelling
from chares.learners.data.label_sets import as_set, classes_in
from chares.learners.data.model_file import StoredModel
from chares.learners.data.store import write_arrays
from chares.learners.data.weighting import Weighting
from chares.learners.linear.model import LinearModel
from chares.learners.linear.sparse_model import dense_model
from chares.learners.strategies.sharded_problems import DataShape, TaskKind
from chares.native.arrays import Ints
from chares.native.lexicon import Keys


@dataclass(frozen=True)
class Start:
    """What `start=` names. A file is read only when a build needs it."""

    source: Path | StoredModel

    def fingerprint_parts(self) -> list[object]:
        return [self.source if isinstance(self.source, Path) else self.checksum]

    @functools.cached_property
    def stored(self) -> StoredModel:
        return model_file.read(self.source) if isinstance(self.source, Path) else self.source

    @functools.cached_property
    def checksum(self) -> str:
        return self.stored.checksum()

    @functools.cached_property
    def model(self) -> LinearModel:
        return dense_model(self.stored)

    def check_task(self, task: TaskKind) -> None:
        gives = {"classification": "one label", "multilabel": "labels", "regression": "a number"}
        own = "multilabel" if self.model.multiple else "classification"
        if (own := own if self.model.labels else "regression") != task:
            raise InputError(
                f"start= names {self.stored.path}, which gives {gives[own]}, and this model is to "
                f"give {gives[task]}"
            )

    def absent_labels(self, labels: list[Label]) -> list[Label]:
        """Returns its labels that the new data lacks, as extraction would have given them."""
        multiple = self.model.multiple
        new = classes_in(labels) if multiple else labels
        known = set(map(spelling, new))
        absent = [each for each in self.model.labels if spelling(each) not in known]
        if new and all(isinstance(each, str) for each in new):  # They are to be of one type.
            absent = list(map(str, absent))
        return [as_set([each]) for each in absent] if multiple else absent

    def check_labels(self, counts: dict[Label, int], data: object) -> None:
        """Refuses data from which the model would learn to stop giving its own labels."""
        if self.model.multiple or not (known := set(map(spelling, self.model.labels))):
            return
        if 2 * len(absent := self.absent_labels(list(counts))) >= len(known):
            raise InputError(
                f"{data} has no example of {len(absent):,} of the {len(known):,} labels of start=, "
                f"such as {absent[0]!r}, and the model would forget them; add examples of them"
            )
        new = sum(count for label, count in counts.items() if spelling(label) not in known)
        if 2 * new > sum(counts.values()):
            raise InputError(
                f"most examples in {data} have a label that start= lacks, and the model would "
                f"forget its own; give it at least {new:,} examples of those, and better twice that"
            )

    def write_weights(self, path: Path, lexicon: Keys, places: Ints, shape: DataShape) -> None:
        """Writes the file that `DataShape.start` names."""
        model = self.model
        old = model.by_label(np.vstack([model.weights, model.intercepts]))
        table = np.zeros((shape.features + 1, len(shape.classes) or 1), np.float32)
        numbers = {spelling(label): at for at, label in enumerate(shape.classes)}
        columns = np.array([numbers[spelling(label)] for label in model.labels] or [0])
        table[np.ix_(np.append(self._ids(lexicon, places), -1), columns)] = old
        if len(shape.classes) == 2 and not model.multiple:
            table = np.diff(table, axis=1) / np.float32(2)
        write_arrays(path, {"weights": table[:-1].ravel(), "intercepts": table[-1]})

    def keeping_scales(self, new: Weighting, lexicon: Keys, places: Ints) -> Weighting:
        """Gives its keys their old scales again, since its weights were learned for those."""
        if (old := self.model.weighting) is None:
            return new
        ids, scales = self._ids(lexicon, places), new.scales.copy()
        scales[ids] = old.scales
        shifts = np.zeros_like(scales) if new.shifts is None else new.shifts.copy()
        shifts[ids] = 0 if old.shifts is None else old.shifts
        return Weighting(scales, shifts if shifts.any() else None, new.unit_length)

    def _ids(self, lexicon: Keys, places: Ints) -> Ints:
        return places[lexicon.find(self.model.lexicon)]
