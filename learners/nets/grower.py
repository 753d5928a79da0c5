"""The learners whose models are chains of layers."""

import math
from abc import abstractmethod

import numpy as np

from chares.learners.nets import growing
from chares.learners.nets.album import Album
from chares.learners.nets.circuit import Design
from chares.learners.nets.growing import Draft
from chares.learners.nets.layered import LayeredModel
from chares.learners.nets.layers.base import Settings
from chares.learners.nets.problem import Practice
from chares.learners.nets.viewer import Outset, Setup, Viewer
from chares.learners.strategies.downpour import Habits

# An exchange costs about so many multiplications a weight, and should be a small part of the work.
_EXCHANGE_PRODUCTS, _EXCHANGE_OVERHEAD, _EXCHANGE_SHARE, _LONGEST_INTERVAL = 250, 2e7, 0.1, 16
_ADAGRAD_RATE = 0.01


class Grower(Settings, Viewer):
    """It grows the model below it by its own layers, and says how those are to be trained."""

    batch: int

    @abstractmethod
    def grow(self, below: LayeredModel, album: Album, random: np.random.Generator) -> Draft: ...

    def outset(self, setup: Setup) -> Outset:
        album = setup.album
        below = setup.below or growing.blank(album, getattr(self, "patch", None))
        draft = self.grow(below, album, setup.random)
        draft.model._design.check_size(self.batch)
        design, patch = draft.model._design.part(draft.frozen), below._patch
        patches = math.prod(size // patch for size in album.shape[:2]) if patch else 1
        problem = Practice(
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
        return Outset(draft.model, problem, self._habits(design))

    def _habits(self, design: Design) -> Habits:
        exchange = _EXCHANGE_PRODUCTS * design.weights + _EXCHANGE_OVERHEAD
        interval = math.ceil(exchange / _EXCHANGE_SHARE / (3 * design.products * self.batch))
        return Habits(min(interval, _LONGEST_INTERVAL), _ADAGRAD_RATE)
