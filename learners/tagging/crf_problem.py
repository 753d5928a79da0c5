"""Trains a linear-chain CRF (Lafferty, McCallum and Pereira, 2001) on sums over the shards.

The objective is the sentences' negative log-likelihood, plus l1 |w|₁ + l2 |w|². The first pass
finds which weights there are. In the second, each shard runs stochastic gradient descent, and the
mean of their weights is the start. Each later pass gives the gradient for a step of L-BFGS or,
under the L1 penalty, of OWL-QN.
"""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Self

import numpy as np

from chares import saved_as
from chares.learners.data.shards import Shard
from chares.learners.data.store import release_pages
from chares.learners.linear.objective import row_work, slices
from chares.learners.linear.owlqn import Evaluation, OrthantSearch
from chares.learners.strategies.sharded_problems import SolverStatus
from chares.learners.tagging.lbfgs import Lbfgs
from chares.native.arrays import Floats, Ints, aligned_zeros, offsets_of
from chares.native.crf import FeatureSurvey, TaggedSentences, WeightLayout, add_and_dot
from chares.native.linear import shuffle
from chares.native.online.decoder import Decoder
from chares.native.online.table import WeightTable

_COMMON = 16  # A feature that occurs this often has a weight for every tag.
_FEW_WEIGHTS = 1 << 16  # So has any feature, if that comes to no more than this.
_EPOCHS, _RATE = 2, 2.0  # The descent's rate is this over a token's mean squared length.
_NEGLIGIBLE = 0.01  # A token whose error is under this share of the tolerance is not counted.
_CURVATURE = 0.2
_LAST_STEPS = 5  # The fall of the objective is measured over this many steps.

# The kernels know nothing of checkpoints, so their class gets its saved name here.
saved_as("chares:WeightLayout")(WeightLayout)


@saved_as("chares:CrfProblem")
@dataclass(frozen=True)
class CrfProblem:
    decoder: Decoder  # It allows every sequence that the data may have.
    tokens: int
    l1: float
    l2: float
    margin: float
    tolerance: float

    def open(self, shard: Shard, rows: Ints, seed: int, state: "CrfState | None") -> "CrfShard":
        return CrfShard(self, shard, rows, seed, state or CrfState())

    def optimiser(self, start: Floats | None) -> "CrfOptimiser":
        return CrfOptimiser(self)


@saved_as("chares:CrfState")
@dataclass
class CrfState:
    layout: WeightLayout | None = None


@dataclass
class CrfQuery:
    weights: Floats | None  # With none, it asks for a survey of the features.
    layout: WeightLayout | None = None  # It is sent once, and asks for a start.
    rate: float = 0.0


@dataclass
class SurveyTotal:
    survey: FeatureSurvey
    work: int

    def __iadd__(self, other: Self) -> Self:
        seen, sums = self.survey
        seen |= other.survey.seen
        sums += other.survey.sums
        self.work += other.work
        return self


@dataclass
class GradientTotal:
    loss: float
    gradient: Floats
    work: int

    def __iadd__(self, other: Self) -> Self:
        self.loss += other.loss
        self.gradient += other.gradient
        self.work += other.work
        return self


class CrfShard:
    """Gives one shard's part of each sum."""

    def __init__(
        self, problem: CrfProblem, shard: Shard, rows: Ints, seed: int, state: CrfState
    ) -> None:
        assert shard.starts is not None
        assert shard.labels is not None
        self.state, self._problem, self._shard, self._seed = state, problem, shard, seed
        self._sentences = TaggedSentences(
            shard.rows,
            shard.labels,
            shard.starts,
            problem.decoder,
            problem.margin,
            _NEGLIGIBLE * problem.tolerance,
        )
        chosen = np.flatnonzero(np.diff(rows.searchsorted(shard.starts))).astype(np.int32)
        labels = problem.decoder.labels
        self._work = (row_work(shard.rows) + labels) * -(-labels // 16) * len(rows)
        self._chosen, self._work_each = chosen, self._work // max(len(chosen), 1) + 1
        self._tables: tuple[WeightTable, Floats, Floats] | None = None

    def partial_sum(self, query: CrfQuery) -> Generator[None, None, SurveyTotal | GradientTotal]:
        if query.layout:
            self.state.layout = query.layout
            return self._descent(query.layout, query.rate)
        return self._survey() if query.weights is None else self._gradient(query.weights)

    def _survey(self) -> Generator[None, None, SurveyTotal]:
        decoder = self._problem.decoder
        seen = np.zeros((decoder.ends[-1], -(-decoder.labels // 8)), np.uint8)
        survey = FeatureSurvey(seen, np.zeros((len(seen), 2), np.float32))
        for some in slices(self._chosen, self._work_each):
            self._sentences.add_survey(survey, some)
            yield
        return SurveyTotal(survey, self._work)

    def _descent(self, layout: WeightLayout, rate: float) -> Generator[None, None, GradientTotal]:
        """Returns this shard's part of the mean weights, in place of a gradient."""
        table, weights = layout.blank_table(), np.zeros(layout.size, np.float32)
        full, pairs = layout.split(weights)
        parts = (table.weights, pairs), (table, pairs)
        for epoch in range(_EPOCHS):
            shuffle(order := self._chosen.copy(), self._seed, self._shard.number, epoch)
            factor = -rate / (1 + epoch)
            for some in slices(order, self._work_each):
                self._sentences.add_gradient(*parts, layout, some, factor)
                yield
        full[:] = table.weights[1:, : layout.labels]
        return GradientTotal(0, weights / np.float32(self._shard.shards), _EPOCHS * self._work)

    def _gradient(self, weights: Floats) -> Generator[None, None, GradientTotal]:
        layout, loss = self.state.layout, 0.0
        assert layout is not None
        if self._tables is None:
            table = layout.blank_table()
            self._tables = table, aligned_zeros(table.weights.shape), np.empty_like(weights)
        table, of_rows, gradient = self._tables
        table.weights[1:, : layout.labels], pairs = layout.split(weights)
        of_full_rows, of_pairs = layout.split(gradient)
        of_rows[:], of_pairs[:] = 0, 0
        for some in slices(self._chosen, self._work_each):
            parts = (of_rows, of_pairs), (table, pairs)
            loss += self._sentences.add_gradient(*parts, layout, some)
            yield
        of_full_rows[:] = of_rows[1:, : layout.labels]
        if self._shard.shards > 2:
            release_pages(self._shard.rows.ids)
        return GradientTotal(loss, gradient, self._work)


@saved_as("chares:CrfOptimiser")
@dataclass
class CrfOptimiser:
    problem: CrfProblem
    layout: WeightLayout | None = None
    trial: Floats | None = None
    diagonal: Floats | None = None  # It stands for the Hessian's.
    rate: float = 0.0
    search: Lbfgs | OrthantSearch | None = None

    def query(self) -> CrfQuery:
        if self.layout and self.trial is None:
            return CrfQuery(None, self.layout, self.rate)
        return CrfQuery(self.trial)

    def advance(self, total: SurveyTotal | GradientTotal, status: SolverStatus) -> None:
        if isinstance(total, SurveyTotal):
            self._begin(total.survey)
            status.objective = 0.0
            return
        if self.trial is None:
            self.trial = np.nan_to_num(total.gradient, posinf=0, neginf=0)
            if isinstance(self.search, OrthantSearch):
                self.search.features = np.flatnonzero(self.trial).astype(np.int32)
            return
        problem, search, trial, gradient = self.problem, self.search, self.trial, total.gradient
        assert search is not None
        assert self.diagonal is not None
        smooth = total.loss + problem.l2 * add_and_dot(trial, 0, trial, trial)
        add_and_dot(gradient, 2 * problem.l2, trial, trial)
        if isinstance(search, Lbfgs):
            search.advance(smooth, gradient, trial)
        else:
            is_working = (trial != 0) | (np.abs(gradient) > problem.l1)
            penalties = np.broadcast_to(np.float32(problem.l1), trial.shape)
            search.advance(
                Evaluation(smooth, penalties, trial, gradient, self.diagonal, is_working)
            )
        recent = search.objectives[-1 - _LAST_STEPS :]
        status.objective = recent[-1]
        status.gap = 1 - recent[-1] / recent[0] if len(recent) > _LAST_STEPS else 1.0
        status.stopped = status.converged = search.stopped or status.gap <= problem.tolerance

    def solution(self) -> WeightTable:
        assert self.layout is not None
        weights = np.zeros(self.layout.size, np.float32)
        if isinstance(self.search, Lbfgs):
            weights = self.search.weights
        elif self.search is not None:
            weights[self.search.features] = self.search.weights
        return self.layout.table_of(weights)

    def _begin(self, survey: FeatureSurvey) -> None:
        decoder = self.problem.decoder
        self.layout = layout = _layout_for(decoder, survey)
        self.rate = (
            _RATE
            * self.problem.tokens
            / float(survey.sums[:, 1].sum(dtype=np.float64) + self.problem.tokens)
        )
        self.diagonal = _curvatures(layout, survey) + np.float32(2 * self.problem.l2)
        self.search = OrthantSearch(0.0) if self.problem.l1 else Lbfgs.at_zero(self.diagonal)


def _layout_for(decoder: Decoder, survey: FeatureSurvey) -> WeightLayout:
    """Features are numbered commonest first, so the common ones come before all the rare."""
    plain, labels = decoder.ends[0], decoder.labels
    common = int((survey.sums[:plain, 0] >= _COMMON).sum())
    if plain * labels <= _FEW_WEIGHTS:
        common = plain
    seen = survey.seen[common:plain]
    rows, columns = seen.nonzero()
    places, bits = np.unpackbits(seen[rows, columns, None], axis=1, bitorder="little").nonzero()
    starts = offsets_of(np.bincount(rows[places], minlength=len(seen))).astype(np.int32)
    tags = (8 * columns[places] + bits).astype(np.uint16)
    return WeightLayout(labels, common, decoder.ends[-1] - plain, starts, tags)


def _curvatures(layout: WeightLayout, survey: FeatureSurvey) -> Floats:
    """Estimates the loss's curvature along each weight, from its feature's count and scale.

    It grows as the root of the count, since most of a common feature's tokens are soon certain.
    """
    sums, states = np.maximum(survey.sums, np.float32(1e-20)), layout.labels + 1
    plain = len(sums) - layout.histories
    sums[plain:] = np.repeat(sums[plain::states], states, axis=0) / states
    counts, squares = sums.T
    own = _CURVATURE * squares / counts * np.sqrt(np.maximum(counts, 1))
    bias = _CURVATURE * np.sqrt(states * counts[plain:].max(initial=1))
    full = np.concatenate([own[: layout.common], own[plain:], [bias]])
    rare = np.repeat(own[layout.common : plain], np.diff(layout.pair_starts))
    return np.concatenate([np.repeat(full, layout.labels), rare], dtype=np.float32)
