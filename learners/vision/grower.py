"""The learners whose models are chains of layers."""

import math
from abc import abstractmethod

import numpy as np

from chares.learners.strategies.chunked_problems import DownpourDefaults
from chares.learners.vision import growing
from chares.learners.vision.circuit import Design
from chares.learners.vision.growing import Draft
from chares.learners.vision.image_set import ImageSet
from chares.learners.vision.layered import LayeredModel
from chares.learners.vision.layers.base import Settings
from chares.learners.vision.learner import ImageLearner, StageSetup, StageStart
from chares.learners.vision.problem import NetworkProblem

# An exchange costs about so many multiplications a weight, and should be a small part of the work.
_EXCHANGE_PRODUCTS, _EXCHANGE_OVERHEAD, _EXCHANGE_SHARE, _LONGEST_INTERVAL = 250, 2e7, 0.1, 16
_ADAGRAD_RATE = 0.01


class LayeredLearner(ImageLearner, Settings):
    """It grows the model below it by its own layers, and says how those are to be trained."""

    batch: int

    @abstractmethod
    def grow(self, below: LayeredModel, album: ImageSet, random: np.random.Generator) -> Draft: ...

    def outset(self, setup: StageSetup) -> StageStart:
        album = setup.album
        below = setup.below or growing.blank(album, getattr(self, "patch", None))
        draft = self.grow(below, album, setup.random)
        draft.model._design.check_size(self.batch)
        design, patch = draft.model._design.part(draft.frozen), below._patch
        patches = math.prod(size // patch for size in album.shape[:2]) if patch else 1
        problem = NetworkProblem(
            **setup.exercise(),
            frozen=draft.frozen,
            goal=draft.goal,
            shape=design.table_shape,
            examples=len(album.pixels) * patches,
            batch=self.batch,
            rate=draft.rate,
            l1=getattr(self, "l1", 0.0),
            l2=getattr(self, "l2", 0.0),
            decorrelates=getattr(self, "decorrelate", False),
        )
        return StageStart(draft.model, problem, self._habits(design))

    def _habits(self, design: Design) -> DownpourDefaults:
        exchange = _EXCHANGE_PRODUCTS * design.weights + _EXCHANGE_OVERHEAD
        interval = math.ceil(exchange / _EXCHANGE_SHARE / (3 * design.products * self.batch))
        return DownpourDefaults(min(interval, _LONGEST_INTERVAL), _ADAGRAD_RATE)
