"""Trains a recurrent language model by gradient steps on samples of the sentences.

A chunk of the epoch loop is one round of the strategy.
"""

import functools
import math
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from chares import InputError, saved_as
from chares.learners.console import count
from chares.learners.data.store import map_arrays, write_arrays
from chares.learners.engine.epoch_loop import EpochAction, EpochLoop, Validation
from chares.learners.engine.input_changes import unchanged
from chares.learners.engine.stages import Build, Stage
from chares.learners.language.corpus import END, LONGEST_RUN, Corpus, EncodedText
from chares.learners.language.learners import RNNLM
from chares.learners.language.model import numbered, rows_of
from chares.learners.language.recurrent import RecurrentModel, natural_logs
from chares.learners.language.settings import LanguageSettings, texts
from chares.learners.strategies.chunked_problems import Loss, Sample, SampleTrainer
from chares.learners.strategies.sis_sgd import SisSGD
from chares.native.arrays import Floats, Ints, Longs, offsets_of, pick_runs
from chares.native.language import LearningRates, RnnKernel, RnnShape
from chares.native.linear import shuffle

_MOST_RUNS, _TRIAL_TOKENS = 2**31 - 1, 1 << 14
_INPUT_RATE, _RECURRENT_RATE = 20, 0.3  # These multiply the output layer's learning rate.
_SHARED_CLIP = 0.375  # The rows that every token moves are clipped at this share of the limit.
_DECAY_AN_EPOCH = 4.6
_STEADY_SHARE = 0.25  # A linear schedule holds the learning rate for this share of training.
_LEAST_SAMPLE, _BATCHES_A_YIELD = 768, 4
_SHORTEST_RUN = 16  # This applies where the state carries on across sentences.
_DEV_TOKENS = 1 << 13  # One part of the development text has about this many.
# An untrained network loses about log(words) on a token. This many times that is divergence.
_DIVERGENCE = 3

# The kernels know nothing of checkpoints, so their class gets its saved name here.
saved_as("chares:RnnShape")(RnnShape)


def network_for(learner: RNNLM, counts: Longs) -> RnnShape:
    """Assigns the words to classes, so that each has about the same share of counts ** binning."""
    words = len(counts)
    classes = min(learner.classes or round(math.sqrt(words)), words)
    # By plain frequency, the last classes of a large vocabulary would be too large to be quick.
    usual = min(max(1 - 0.5 * math.log10(words / 10_000), 0.5), 1)
    sums = np.cumsum(counts ** float(usual if learner.binning is None else learner.binning))
    ends = sums.searchsorted(np.arange(classes) * sums[-1] / classes) + 1
    ends[0] = 0
    # Every class gets at least one word.
    steps = np.arange(classes)
    starts = np.minimum(np.maximum.accumulate(ends - steps), words - classes) + steps
    return RnnShape(np.append(starts, [words]).astype(np.int32), learner.hidden)


@saved_as("chares:RnnProblem")
@dataclass(frozen=True)
class RnnProblem:
    """A `SampleProblem`. Its paths are relative to the run's directory, which can be moved."""

    learner: RNNLM
    network: RnnShape
    corpus: str
    dev: str | None
    examples: int  # An example is a run: a sentence, or part of a long one.
    tokens: int
    epochs: int
    seed: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.network.shape

    @property
    def usual_sample(self) -> int:
        """The default size of a sample. It has about a token for each word of the vocabulary, since
        a round costs a pass over the table."""
        return max(_LEAST_SAMPLE, self.network.words * self.examples // self.tokens)

    @property
    def divergent_loss(self) -> float:
        return _DIVERGENCE * math.log(self.network.words + 10)

    def rate_factor(self, epochs_done: float) -> float:
        if self.learner.schedule != "linear":
            return 1
        return min((1 - epochs_done / self.epochs) / (1 - _STEADY_SHARE), 1)

    def open(self, directory: Path) -> "RnnSgd":
        return RnnSgd(self, directory)


class RnnSgd:
    """Takes gradient steps on samples of the corpus, and scores the development text."""

    def __init__(self, problem: RnnProblem, directory: Path) -> None:
        self._problem, self._learner, self._directory = problem, problem.learner, directory
        self._corpus = Corpus.open(directory / problem.corpus)
        self._runner = RnnKernel(problem.network, problem.learner.batch, LONGEST_RUN)
        self._shuffled = functools.lru_cache(1)(self._order)

    def initialise(self, table: Floats) -> None:
        hidden, random = self._learner.hidden, np.random.default_rng(self._problem.seed)
        spread = np.float32(min(0.1, math.sqrt(2 / hidden)))
        for rows in np.array_split(table, len(table) // 4096 + 1):
            rows[:, :hidden] = spread * random.standard_normal((len(rows), hidden), np.float32)

    def train(
        self, table: Floats, changed: NDArray[np.uint8], sample: Sample
    ) -> Generator[None, None, tuple[Loss, float]]:
        problem, learner = self._problem, self._learner
        text, firsts, lengths = self._runs(sample)
        carried = None if learner.independent else self._runner.fresh_states()
        decay = _DECAY_AN_EPOCH / problem.tokens if learner.decay is None else learner.decay
        loss, pending_decay = Loss(), 0.0
        size = _BATCHES_A_YIELD * learner.batch
        decay_every = 2 * problem.usual_sample
        is_long = len(firsts) > 4 * problem.usual_sample
        for at in range(0, len(firsts), size):
            runs = firsts[at : at + size], lengths[at : at + size]
            middle, tokens = at + len(runs[0]) / 2, int(runs[1].sum())
            done = sample.since + (sample.until - sample.since) * middle / len(firsts)
            factor = sample.scale * problem.rate_factor(sample.epoch + done)
            strides = self._strides(factor, changed)
            lost = -self._runner.run(table, text, *runs, rates=strides, carried=carried)
            if not lost <= problem.divergent_loss * tokens:
                return Loss(math.inf, tokens), 0.0
            loss += Loss(lost, tokens)
            pending_decay += factor * learner.rate * decay * tokens
            # Left to the end of a long sample, the decay would come as one harmful jump.
            if is_long and ((at + size) % decay_every < size or at + size >= len(firsts)):
                table *= np.float32(math.exp(-pending_decay))
                changed[:] = 1
                pending_decay = 0.0
            yield
        return loss, pending_decay

    def validate(self, table: Floats, part: int, parts: int) -> Generator[None, None, Loss]:
        assert self._problem.dev is not None
        arrays, _ = map_arrays(self._directory / self._problem.dev)
        tokens, known, loss = arrays["tokens"], arrays["known"], Loss()
        ends = np.flatnonzero(tokens == END)
        cuts = np.unique([*ends[ends.searchsorted(range(0, len(tokens), _DEV_TOKENS))], ends[-1]])
        network, remembers = self._problem.network, not self._learner.independent
        for start, stop in zip(cuts[part::parts], cuts[part + 1 :: parts], strict=False):
            logs = natural_logs(network, table, tokens[start : stop + 1], remembers)
            counted = logs[known[start:stop]]
            loss += Loss(-float(counted.sum(dtype=np.float64)), len(counted))
            yield
        return loss

    def _order(self, epoch: int) -> tuple[Ints, Longs]:
        """Returns the runs in the epoch's order, and the number of tokens before each."""
        order = np.arange(self._problem.examples, dtype=np.int32)
        if self._learner.shuffle:
            shuffle(order, self._problem.seed, 0, epoch)
        return order, offsets_of(np.diff(self._corpus.cuts)[order])

    def _runs(self, sample: Sample) -> tuple[Ints, Longs, Ints]:
        """Returns tokens, and the first position and the length of each of the sample's runs."""
        order, before = self._shuffled(sample.epoch)
        shares = np.ravel(sample.stretches)
        places = before.searchsorted(np.round(shares * before[-1]).astype(np.int64))
        chosen = np.concatenate([order[start:stop] for start, stop in places.reshape(-1, 2)])
        tokens, cuts = self._corpus.tokens, self._corpus.cuts
        if self._learner.independent:
            return tokens, cuts[chosen] + 1, (cuts[chosen + 1] - cuts[chosen]).astype(np.int32)
        joined = np.insert(tokens[pick_runs(cuts, chosen)[1] + 1], 0, END)
        return joined, *self._lanes(len(joined) - 1)

    def _lanes(self, tokens: int) -> tuple[Longs, Ints]:
        """Cuts runs across sentence ends. Each continues the same row of the batch before."""
        length = max(self._problem.tokens // self._problem.examples, _SHORTEST_RUN)
        edges = np.linspace(1, tokens + 1, self._learner.batch + 1).astype(np.int64)
        firsts = edges[:-1] + np.arange(0, np.diff(edges).max(), length)[:, None]
        return firsts.ravel(), np.minimum(edges[1:] - firsts, length).ravel().astype(np.int32)

    def _strides(self, factor: float, changed: NDArray[np.uint8]) -> LearningRates:
        learner, rate, limit = self._learner, self._learner.rate, self._learner.clip
        inputs = _INPUT_RATE * rate if learner.input_rate is None else learner.input_rate
        recurrent = learner.recurrent_rate
        if recurrent is None:
            recurrent = _RECURRENT_RATE * rate
        return LearningRates(
            inputs=(factor * inputs, limit),
            words=(factor * rate, limit),
            classes=(factor * rate, _SHARED_CLIP * limit),
            recurrent=(factor * recurrent, _SHARED_CLIP * limit),
            reach=LONGEST_RUN if learner.bptt is None else learner.bptt,
            changed=changed,
        )


@saved_as("chares:RnnLoop")
@dataclass
class RnnLoop(EpochLoop[RnnProblem, SampleTrainer]):
    unit = "words"
    loss_name = "perplexity"

    scale: float = 1.0  # It multiplies the rates, and is below 1 once they have begun to halve.
    least_loss: float = math.inf  # This is the best on the development text, at an epoch's end.
    is_settled: bool = False

    @property
    def divergent_loss(self) -> float:
        return self.problem.divergent_loss

    def is_done(self) -> bool:
        return self.is_settled or super().is_done()

    async def advance(self, end: int) -> tuple[int, Loss]:
        return await self.trainer.advance(self.chunk, end, self.scale)

    def shown(self, loss: float) -> float:
        return math.exp(loss)

    def advice(self) -> str:
        return f"lower the rate from {self.problem.learner.rate:g}{self.trainer.advice()}"

    async def dev_perplexity(self) -> float:
        loss = self.checked(await self.trainer.validate())
        if self.problem.learner.schedule == "halving" and not self.chunk % self.chunks:
            await self._halve(loss)
        return self.shown(loss)

    async def _halve(self, loss: float) -> None:
        """Follows the RNNLM toolkit: the rates halve after each epoch from the first that gains too
        little, and training stops at the second. An epoch that loses ground is undone."""
        has_stalled = loss * self.problem.learner.min_improvement > self.least_loss
        await (self.trainer.keep() if loss <= self.least_loss else self.trainer.revert())
        self.least_loss = min(loss, self.least_loss)
        self.is_settled = has_stalled and self.scale < 1
        if has_stalled or self.scale < 1:
            self.scale /= 2


class TrainRnn(EpochAction[RnnLoop]):
    def __init__(self, recipe: LanguageSettings, learner: RNNLM, corpus: Path) -> None:
        self._recipe, self._learner, self._corpus = recipe, learner, corpus

    async def create(self, build: Build, stage: Stage) -> RnnLoop:
        recipe, learner, corpus = self._recipe, self._learner, Corpus.open(self._corpus)
        if (runs := len(corpus.cuts) - 1) > _MOST_RUNS:
            raise InputError(f"{recipe.data} is past the limit of 2^31 sentences")
        problem = RnnProblem(
            learner=learner,
            network=network_for(learner, corpus.counts),
            corpus=build.relative(self._corpus),
            dev=build.relative(stage.folder / "dev") if recipe.has_dev else None,
            examples=runs,
            tokens=len(corpus.tokens) - 1,
            epochs=recipe.most_epochs,
            seed=recipe.seed,
        )
        [trainer] = await (recipe.parallel or SisSGD()).start([problem], recipe.shards)
        return RnnLoop(problem, trainer, problem.epochs, trainer.chunks, learner.checks)

    async def attach(self, build: Build, stage: Stage, training: RnnLoop) -> None:
        """Writes the development text in the model's vocabulary, for the workers to score."""
        dev, corpus = texts(self._recipe.dev), Corpus.open(self._corpus)
        if not dev or (stage.folder / "dev").exists():
            return
        rows = rows_of(corpus.keys, corpus.is_open)
        with unchanged(stage, dev, build.spool):
            tokens, known = zip(
                *(numbered(each, rows) for each in EncodedText.all_of(dev, build.spool)),
                strict=True,
            )
        stream = [np.array([END], np.int32), *(each[1:] for each in tokens)]
        write_arrays(stage.folder / "dev", {"tokens": stream, "known": known})

    def validation(self, build: Build, stage: Stage, loop: RnnLoop) -> Validation | None:
        recipe = self._recipe
        if not recipe.has_dev:
            return None
        return Validation(recipe.measure, loop.dev_perplexity, recipe.patience)

    async def write_model(self, build: Build, stage: Stage, loop: RnnLoop) -> dict[str, object]:
        corpus, network = Corpus.open(self._corpus), loop.problem.network
        [table] = await loop.final_tables()
        model = RecurrentModel(
            corpus.keys, corpus.is_open, network, table, self._learner.independent
        )
        model.save(stage.folder / "model")
        sizes = f"{count(network.hidden, 'hidden unit')} and {count(network.classes, 'class')}"
        replicas = await loop.trainer.replicas()
        effort = f"{count(loop.epoch, 'epoch')} on {count(replicas, 'replica')}"
        warnings = []
        if _is_worse_than_unigrams(model, corpus):
            advice = f"it needs more text or epochs, or else {loop.advice()}"
            warnings.append(f"{stage.part} predicts worse than word counts do; {advice}")
        return corpus.report_fields(f"{sizes}, {effort}") | {"warnings": warnings}


def _is_worse_than_unigrams(model: RecurrentModel, corpus: Corpus) -> bool:
    """Says whether the model does worse than unigram counts, even on its own training text."""
    tokens = np.append(corpus.tokens[:_TRIAL_TOKENS], np.int32(END))
    logs = model.natural_logs(tokens, is_running=True)[:-1]
    return bool(logs.sum() < np.log(corpus.counts[tokens[1:-1]] / corpus.counts.sum()).sum())
