"""The learners `Leabra` and `LVis`. docs/leabra.md is their manual."""

import dataclasses
import itertools
import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path

import numpy as np

import chares
from chares import InputError, saved_as
from chares.learners.leabra import front_end
from chares.learners.leabra.anatomy import Anatomy, depths
from chares.learners.leabra.column import ColumnWorker
from chares.learners.leabra.model import LeabraModel
from chares.learners.leabra.parts import INPUT, Area, Gabor, Pathway, Physiology
from chares.learners.leabra.problem import LeabraChunks
from chares.learners.leabra.wiring import Wiring
from chares.learners.settings import check_numbers, real_number
from chares.learners.strategies.chunked_problems import DownpourDefaults
from chares.learners.strategies.strategy import ProblemKind
from chares.learners.vision.learner import ImageLearner, ImageProblem, StageSetup
from chares.learners.vision.model import Preprocessing
from chares.native.arrays import Doubles, Floats
from chares.native.vision import Shape3

_USUAL_INHIBITION, _USUAL_ACTIVITY = 1.8, 0.15
_PUSH_EVERY, _ADAGRAD_RATE = 4, 0.01
_STEP_SYNAPSES = 3e8  # A step's chunks times the synapses are about this, a few seconds' work.
_WIDEST_V1 = 16  # LVis's V1 is at most this many pools wide.


@saved_as("chares:LeabraProblem")
@dataclass(frozen=True, kw_only=True)
class LeabraProblem(ImageProblem):
    """The training of a Leabra network. Its loss is the share of wrong answers."""

    schedule: tuple[tuple[float, float], ...]

    def open(self, directory: Path) -> LeabraChunks:
        return LeabraChunks(self, directory)

    def create_columns(self, count: int, delay: int) -> object:
        LeabraModel.load(chares.directory() / self.initial_model_path).anatomy.check_delay(delay)
        return chares.create_array(ColumnWorker, count, self, count, delay)

    def rate_at(self, chunk: int) -> float:
        done = chunk / (self.chunks * self.epochs)
        factors = [factor for start, factor in self.schedule if start <= done]
        return self.rate * factors[-1] if factors else self.rate

    def trained(self, directory: Path, tables: list[Floats]) -> LeabraModel:
        """Adding up the replicas' changes keeps a value only near its bounds, so it is clipped."""
        initial = LeabraModel.load(directory / self.initial_model_path)
        weights = [np.empty_like(each) for each in initial.weights]
        for column, table in enumerate(tables):
            wiring = Wiring(initial.anatomy, column, len(tables))
            wiring.unpack(table.clip(0, 1), weights)
        activities = wiring.activities(table).clip(0, 1)
        return dataclasses.replace(initial, weights=weights, expected_activities=activities)

    def loss_of_guessing(self, shares: Doubles) -> float:
        return 1 - float(shares.max())


@dataclass(frozen=True, kw_only=True)
class LeabraLearner(Physiology, ImageLearner):
    rate: float = 0.04
    schedule: Sequence[tuple[float, float]] = ((0.4, 0.5), (0.6, 0.2), (0.8, 0.05))
    classifies = True
    stacks = False
    kind = ProblemKind.CORTEX

    def __post_init__(self) -> None:
        super().__post_init__()
        check_numbers(self, {"v4": (1, 2**20), "it": (1, 2**20)}, {"rate": (1e-9, 1)})
        vars(self)["schedule"] = _checked_schedule(self.schedule)

    @abstractmethod
    def plan(self, shape: Shape3) -> tuple[Gabor, Sequence[Area], Sequence[Pathway]]: ...

    def begin_stage(self, setup: StageSetup) -> tuple[LeabraModel, LeabraProblem]:
        images = setup.images
        assert images.labels is not None
        gabor, areas, pathways = self.plan(images.shape)
        units, pools = front_end.KINDS * front_end.ANGLES, gabor.pools(*images.shape[:2])
        v1 = Area(INPUT, units, pools, activity=gabor.activity)
        filled = *map(_filled, [v1, *areas[:-1]]), _output(areas[-1], len(images.labels.values))
        shared = {x.name: getattr(self, x.name) for x in dataclasses.fields(Physiology)}
        anatomy = Anatomy(filled, tuple(pathways), Physiology(**shared))
        model = LeabraModel(
            images.shape,
            images.labels.values,
            Preprocessing(*images.bounding()),
            gabor=gabor,
            anatomy=anatomy,
            weights=anatomy.initial_weights(setup.random),
            expected_activities=anatomy.initial_activities(),
        )
        step = min(math.ceil(_STEP_SYNAPSES / anatomy.synapses), 400)
        return model, LeabraProblem(
            **setup.problem_fields(),
            shape=Wiring(anatomy).table_shape,
            examples=len(images.pixels),
            batch=front_end.BATCH,
            rate=self.rate,
            schedule=tuple(self.schedule),
            defaults=DownpourDefaults(_PUSH_EVERY, _ADAGRAD_RATE, step, is_reported=True),
        )


@dataclass(frozen=True)
class Leabra(LeabraLearner):
    """A Leabra network: a `Gabor` front end named "V1", and then areas, ending with the output."""

    layers: Sequence[Gabor | Area]
    pathways: Sequence[Pathway]

    def __post_init__(self) -> None:
        super().__post_init__()
        layers, pathways = self.layers, self.pathways
        kinds = list(map(type, layers)) if isinstance(layers, list | tuple) else []
        if kinds[:1] != [Gabor] or set(kinds[1:]) != {Area}:
            raise TypeError(f"Leabra's layers are a Gabor() and then Area(…)s, not {layers!r}")
        if not isinstance(pathways, list | tuple) or {type(x) for x in pathways} - {Pathway}:
            raise TypeError(f"Leabra's pathways are a list of Pathway(…), not {pathways!r}")
        vars(self).update(layers=tuple(layers), pathways=tuple(pathways))
        *hidden, output = self._areas
        if bare := [each.name for each in hidden if each.units is None]:
            raise InputError(f"{bare[0]} needs its units; only the last area has one a label")
        if output.pool_count > 1:
            raise InputError(f"{output.name} is the output, so it is a single pool")
        depths([INPUT, *(each.name for each in self._areas)], pathways)

    def plan(self, shape: Shape3) -> tuple[Gabor, Sequence[Area], Sequence[Pathway]]:
        assert isinstance(self.layers[0], Gabor)
        return self.layers[0], self._areas, self.pathways

    @property
    def _areas(self) -> list[Area]:
        return [each for each in self.layers if isinstance(each, Area)]


@dataclass(frozen=True)
class LVis(LeabraLearner):
    """The vision model LVis, sized to suit the images. It has V1, V4 with `v4` units in each pool,
    IT with `it` units, and the output."""

    v4: int = 64
    it: int = 192
    _: KW_ONLY
    rate: float = 0.08
    leak: float = 0.2
    gain: float = 40.0

    def plan(self, shape: Shape3) -> tuple[Gabor, Sequence[Area], Sequence[Pathway]]:
        stride = math.ceil(max(shape[:2]) / (2 * _WIDEST_V1))
        gabor = Gabor(max(4, 3 * stride), stride)
        rows, columns = (math.ceil(each / 2) for each in gabor.pools(*shape[:2]))
        v4 = Area("V4", self.v4, (rows, columns), activity=0.05)
        it = Area("IT", self.it, activity=0.1)
        pathways = Pathway(INPUT, "V4", tile=4), Pathway("V4", "IT"), Pathway("IT", "Output")
        return gabor, [v4, it, Area("Output")], pathways


def _filled(
    area: Area, inhibition: float = _USUAL_INHIBITION, activity: float = _USUAL_ACTIVITY
) -> Area:
    inhibition = inhibition if area.inhibition is None else area.inhibition
    return dataclasses.replace(area, inhibition=inhibition, activity=area.activity or activity)


def _output(area: Area, labels: int) -> Area:
    if area.units not in (None, labels):
        raise InputError(f"{area.name} has {area.units} units for {labels} labels; leave them out")
    inhibition = 2.6 if labels < 20 else 2.8  # This leaves about one unit active.
    return _filled(dataclasses.replace(area, units=labels), inhibition, 1 / labels)


def _checked_schedule(given: Sequence[tuple[float, float]]) -> tuple[tuple[float, float], ...]:
    is_list = isinstance(given, list | tuple)
    if not is_list or not all(isinstance(x, list | tuple) and len(x) == 2 for x in given):
        raise TypeError(f"schedule= takes pairs of a share of training and a factor, not {given!r}")
    share = "a schedule's share of training"
    pairs = tuple(
        (real_number(share, x, 0, 1), real_number("its factor", y, 0, 10)) for x, y in given
    )
    if any(before[0] >= after[0] for before, after in itertools.pairwise(pairs)):
        raise InputError(f"a schedule's shares of training go upward, unlike in {given!r}")
    return pairs
