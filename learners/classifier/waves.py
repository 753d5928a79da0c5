"""Trains a model's classes in waves, when their weights would not fit in memory together.

After each wave only the weights that are not 0 are kept, so memory follows what has been learned.
A model that cannot fit is refused before it is trained, or after its first wave.
"""

import resource
from dataclasses import dataclass, field, replace

import numpy as np

import chares
from chares.learners.classifier.stages import ClassifierStages
from chares.learners.console import count
from chares.learners.linear.base import class_groups
from chares.learners.linear.scorer import Scorer
from chares.learners.linear.sparse_model import SparseLinearModel, is_large, nonzero_rows
from chares.learners.strategies.sharded_problems import DataShape, SolverStatus
from chares.native.arrays import Floats, Rows

_WAVE_BYTES = 128 << 20  # This is for one copy of a wave's weights and its examples' variables.
# A solver keeps up to so many copies of those, and putting a model together needs so many of it.
_TRAINING_COPIES, _MODEL_COPIES = 4, 3


@chares.saved_as("chares:Waves")
@dataclass
class Waves:
    edges: list[int]  # Each wave has the classes from one of these up to the next.
    # For each fold, this has the weights and the intercepts of each finished wave.
    kept: list[list[tuple[Rows, Floats]]]
    statuses: list[SolverStatus] = field(default_factory=list)  # These are of the finished waves.
    finished: int = 0

    @staticmethod
    def of(stages: ClassifierStages, folds: int) -> "Waves | None":
        """Returns None if all the classes can be trained at once, or must be."""
        recipe, shape = stages.recipe, stages.shape
        traits, classes = recipe.learner.traits, len(shape.classes)
        is_sparse = traits.counts_sparsely and is_large(shape.features, classes)
        if recipe.is_tree or recipe.is_tagger or traits.is_custom or is_sparse:
            return None
        class_bytes, folds = 4 * (shape.features + shape.examples), max(folds, 1)
        # The groups are those that would train at once, so the waves do not change the model.
        firsts = [first for first, _ in class_groups(max(classes, 1))]
        edges = [*firsts[:: 2 * max(_WAVE_BYTES // (32 * class_bytes * folds), 1)], classes]
        if not traits.is_one_vs_rest or len(edges) < 3:
            _check_room(stages, 4 * shape.features * classes)
            return None
        hosts = max(chares.rank_count() // chares.usable_cores(), 1)
        fits = _TRAINING_COPIES * class_bytes * classes * folds <= hosts * _memory()
        fits &= _MODEL_COPIES * 4 * shape.features * classes <= _memory()
        return (
            None if fits and recipe.min_weight is None else Waves(edges, [[] for _ in range(folds)])
        )

    @property
    def is_last(self) -> bool:
        return self.finished + 2 == len(self.edges)

    def shape(self, whole: DataShape) -> DataShape:
        return replace(whole, wave=(self.edges[self.finished], self.edges[self.finished + 1]))

    def progress(self, of_wave: float) -> tuple[float, str]:
        waves = len(self.edges) - 1
        return (self.finished + of_wave) / waves, f"wave {self.finished + 1:,} of {waves:,}"

    def keep(self, stages: ClassifierStages, fold: int, solutions: list[Floats]) -> None:
        """Takes one fold's solutions for the present wave."""
        first, stop = self.edges[self.finished : self.finished + 2]
        weights, intercepts = stages.recipe.learner.assemble(solutions, self.shape(stages.shape))
        self.kept[fold].append((nonzero_rows(weights, stages.recipe.min_weight, first), intercepts))
        so_far = sum(8 * len(rows.ids) for rows, _ in self.kept[fold])
        _check_room(stages, so_far * self.edges[-1] // stop, stop)

    def model(self, stages: ClassifierStages, fold: int) -> Scorer:
        """Joins a fold's waves, all of which it has kept, and lets go of them."""
        parts, self.kept[fold] = self.kept[fold], []
        intercepts = np.concatenate([each for _, each in parts])
        offsets = np.sum([rows.offsets for rows, _ in parts], axis=0)
        ids, values = np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.float32)
        ends = offsets[:-1].copy()
        while parts:
            rows, _ = parts.pop(0)
            sizes = np.diff(rows.offsets)
            places = np.repeat(ends - rows.offsets[:-1], sizes) + np.arange(len(rows.ids))
            ids[places], values[places] = rows.ids, rows.values
            ends += sizes
        like = stages.recipe.learner.linear_model(np.zeros((0, 0), "f4"), intercepts, stages.shape)
        return SparseLinearModel.of(like, Rows(offsets, ids, values), intercepts)


def _memory() -> int:
    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    return chares.usable_memory() if limit < 0 else min(limit, chares.usable_memory())


def _check_room(stages: ClassifierStages, size: int, trained: int = 0) -> None:
    if _MODEL_COPIES * size <= (memory := _memory()):
        return
    shape, recipe = stages.shape, stages.recipe
    basis = f", going by its first {count(trained, 'class')}" if trained else ""
    ways = "use LabelTree(), which is made for many classes, or keep fewer features with prune="
    if recipe.learner.traits.is_one_vs_rest:
        higher = "a higher min_weight=" if recipe.min_weight else "min_weight=0.01"
        ways = f"drop the small weights with {higher}, {ways}"
    raise chares.InputError(
        f"the model of {stages.name}, with {count(shape.features, 'feature')} and "
        f"{count(len(shape.classes), 'class')}, would take {size / 1e9:,.1f} GB{basis}. Making it "
        f"needs {_MODEL_COPIES} times that, and there are {memory / 1e9:,.1f} GB; {ways}"
    )
