"""The objective that a linear learner minimises, whichever solver it uses."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from numpy.typing import NDArray

from chares import saved_as
from chares.learners.data.shards import Scalar, Shard
from chares.learners.linear.class_weights import times_label_weights
from chares.learners.linear.start import StartingWeights
from chares.native.arrays import Floats, Rows, aligned_zeros
from chares.native.linear.descent import Examples, width_for

_SLICE_WORK = 4_000_000  # One kernel call does this much work, which takes 10 to 30 ms.
_ROW_WORK = 10  # This is the fixed cost of a row, counted in non-zeros.


@saved_as("chares:Objective")
@dataclass(frozen=True)
class Objective:
    """A penalty plus the examples' losses, for each of a few outputs that share SIMD lanes."""

    loss: str  # It names a `Loss` of native/linear/api.h, in lower case.
    features: int
    bias: float
    margin: float
    positive: list[float]  # It has the C of each output's positive examples.
    negative: list[float]
    first_class: int = 0
    penalise_bias: bool = True
    class_weights: list[float] | None = None  # They weight a class's examples in every output.
    start: StartingWeights | None = None  # The penalty is on the distance from these, or from 0.

    @property
    def outputs(self) -> int:
        return len(self.positive)

    @property
    def columns(self) -> int:
        is_joint = self.loss == "joint_hinge"
        return len(self.class_weights or ()) if is_joint else self.outputs

    @property
    def width(self) -> int:
        return width_for(self.columns)

    def origin(self) -> Floats:
        """Returns a new table of the weights at which the penalty is 0."""
        table = aligned_zeros((self.features + 1, self.width))
        if self.start:
            self.start.write_to(table[:, : self.columns], self.first_class, self.bias)
        return table

    def alone(self, output: int) -> "Objective":
        positive, negative = [self.positive[output]], [self.negative[output]]
        first = self.first_class + output
        return replace(self, first_class=first, positive=positive, negative=negative)

    def bind(self, shard: Shard, costs: Floats | None = None) -> Examples:
        costs = shard.costs if costs is None else costs
        classes = range(self.first_class, self.first_class + self.columns)
        return Examples(
            shard.rows,
            labels=shard.labels,
            masks=None if shard.label_sets is None else shard.lane_masks(classes),
            targets=shard.targets,
            costs=times_label_weights(costs, shard, self.class_weights),
            classes=classes,
            features=self.features,
            loss=self.loss,
            margin=self.margin,
            bias=self.bias,
            positive=self.positive,
            negative=self.negative,
        )


def row_work(rows: Rows) -> int:
    return _ROW_WORK + len(rows.ids) // max(len(rows), 1)


def passes_in_a_call(work_each: int) -> int:
    """Returns how many whole passes make one short kernel call, which may be none."""
    return _SLICE_WORK // max(work_each, 1)


def slices(order: NDArray[Scalar], work_each: int) -> Iterator[NDArray[Scalar]]:
    """Cuts the rows to visit into views that each make one short kernel call."""
    size = max(_SLICE_WORK // work_each, 1)
    return (order[start : start + size] for start in range(0, max(len(order), 1), size))
