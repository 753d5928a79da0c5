"""`Leabra` and `LVis`, as a spec declares them. docs/leabra.md is their manual."""

import dataclasses
import itertools
import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

import chares
from chares import InputError, saved_as
from chares.learners.leabra import front
from chares.learners.leabra.anatomy import Anatomy, depths
from chares.learners.leabra.column import ColumnWorker
from chares.learners.leabra.model import LeabraModel
from chares.learners.leabra.parts import INPUT, Area, Gabor, Pathway, Physiology
from chares.learners.leabra.trials import Trials
from chares.learners.settings import check_numbers, real_number
from chares.learners.strategies.chunked_problems import DownpourDefaults
from chares.learners.strategies.strategy import ProblemKind
from chares.learners.vision.learner import ImageLearner, ImageProblem, StageSetup, StageStart
from chares.native.arrays import Doubles, Floats
from chares.native.nets import Shape3

_USUAL_INHIBITION, _USUAL_ACTIVITY = 1.8, 0.15
_PUSH_EVERY, _ADAGRAD_RATE = 4, 0.01
_STEP_SYNAPSES = 3e8  # times its chunks: a few seconds' work
_WIDEST_V1 = 16  # pools, in LVis


@saved_as("chares:LeabraProblem")
@dataclass(frozen=True, kw_only=True)
class LeabraProblem(ImageProblem):
    """Its loss is the share of wrong answers."""

    schedule: tuple[tuple[float, float], ...]

    def open(self, directory: Path) -> Trials:
        return Trials(self, directory)

    def create_columns(self, count: int, delay: int) -> Any:
        LeabraModel.load(chares.directory() / self.first)._anatomy.check_delay(delay)
        return chares.create_array(ColumnWorker, count, self, count, delay)

    def rate_at(self, chunk: int) -> float:
        done = chunk / (self.chunks * self.epochs)
        return self.rate * [1, *(factor for start, factor in self.schedule if start <= done)][-1]

    def trained(self, directory: Path, tables: list[Floats]) -> LeabraModel:
        return LeabraModel.load(directory / self.first)._with_tables(tables)

    def loss_of_guessing(self, shares: Doubles) -> float:
        return 1 - float(shares.max())


@dataclass(frozen=True, kw_only=True)
class Cortical(Physiology, ImageLearner):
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

    def outset(self, setup: StageSetup) -> StageStart:
        album, (gabor, areas, pathways) = setup.album, self.plan(setup.album.shape)
        assert album.labels is not None
        v1 = Area(
            INPUT,
            front.KINDS * front.ANGLES,
            gabor.pools(*album.shape[:2]),
            activity=gabor.activity,
        )
        filled = *map(_filled, [v1, *areas[:-1]]), _output(areas[-1], len(album.labels.values))
        shared = Physiology(
            **{x.name: getattr(self, x.name) for x in dataclasses.fields(Physiology)}
        )
        anatomy, (gain, offset) = Anatomy(filled, tuple(pathways), shared), album.bounding()
        model = LeabraModel(
            album.shape,
            album.labels.values,
            _gain=gain,
            _offset=offset,
            _gabor=gabor,
            _anatomy=anatomy,
            _weights=anatomy.first_weights(setup.random),
            _activities=anatomy.first_activities(),
        )
        problem = LeabraProblem(
            **setup.exercise(),
            shape=model._wiring.table_shape,
            examples=len(album.pixels),
            batch=front.BATCH,
            rate=self.rate,
            schedule=tuple(self.schedule),
        )
        step = min(math.ceil(_STEP_SYNAPSES / anatomy.synapses), 400)
        return StageStart(model, problem, DownpourDefaults(_PUSH_EVERY, _ADAGRAD_RATE, step))


@dataclass(frozen=True)
class Leabra(Cortical):
    """A `Gabor` front end, which is named "V1", and then areas, the last of which is the output."""

    layers: Sequence[Gabor | Area]
    pathways: Sequence[Pathway]

    def __post_init__(self) -> None:
        super().__post_init__()
        layers, pathways = self.layers, self.pathways
        is_list = isinstance(layers, list | tuple) and len(layers) > 1
        if not is_list or list(map(type, layers)) != [Gabor] + [Area] * (len(layers) - 1):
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
class LVis(Cortical):
    """V1, V4 with `v4` units a pool, IT with `it` units, and the output, to suit the images."""

    v4: int = 64
    it: int = 192
    _: KW_ONLY
    rate: float = 0.08
    leak: float = 0.2
    gain: float = 40.0

    def plan(self, shape: Shape3) -> tuple[Gabor, Sequence[Area], Sequence[Pathway]]:
        stride = -(-max(shape[:2]) // (2 * _WIDEST_V1))
        gabor = Gabor(max(4, 3 * stride), stride)
        rows, columns = (-(-each // 2) for each in gabor.pools(*shape[:2]))
        v4, it = (
            Area("V4", self.v4, (rows, columns), activity=0.05),
            Area("IT", self.it, activity=0.1),
        )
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
    inhibition = 2.6 if labels < 20 else 2.8  # which leaves about one unit active
    return _filled(dataclasses.replace(area, units=labels), inhibition, 1 / labels)


def _checked_schedule(given: Any) -> tuple[tuple[float, float], ...]:
    is_list = isinstance(given, list | tuple)
    if not is_list or not all(isinstance(x, list | tuple) and len(x) == 2 for x in given):
        raise TypeError(f"schedule= takes pairs of a share of training and a factor, not {given!r}")
    pairs = tuple(
        (
            real_number("a schedule's share of training", x, 0, 1),
            real_number("its factor", y, 0, 10),
        )
        for x, y in given
    )
    if any(before[0] >= after[0] for before, after in itertools.pairwise(pairs)):
        raise InputError(f"a schedule's shares of training go upward, unlike in {given!r}")
    return pairs
