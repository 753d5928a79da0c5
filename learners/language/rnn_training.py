"""Trains a recurrent language model. A chunk is a round, and the learning rates may halve."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from chares import InputError, saved_as
from chares.learners.console import count
from chares.learners.data.store import write_arrays
from chares.learners.engine.epoch_loop import EpochAction, EpochLoop, Validation
from chares.learners.engine.input_changes import unchanged
from chares.learners.engine.stages import Build, Stage
from chares.learners.language.corpus import Corpus
from chares.learners.language.learners import RNNLM
from chares.learners.language.model import numbered, rows_of
from chares.learners.language.passage import END, Passage
from chares.learners.language.problem import RnnProblem, network_for
from chares.learners.language.recurrent import RecurrentModel, natural_logs
from chares.learners.language.settings import LanguageSettings, texts
from chares.learners.strategies.chunked_problems import Loss, SampleTrainer
from chares.learners.strategies.sis_sgd import SisSGD

_MOST_RUNS, _TRIAL_TOKENS = 2**31 - 1, 1 << 14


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
        return self.problem.runaway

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
        self.least_loss, self.is_settled = (
            min(loss, self.least_loss),
            has_stalled and self.scale < 1,
        )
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
            passages = (each for text in dev for each in Passage.all_of(text, build.spool))
            tokens, known = zip(*(numbered(each, rows) for each in passages), strict=True)
        stream = [np.array([END], np.int32), *(each[1:] for each in tokens)]
        write_arrays(stage.folder / "dev", {"tokens": stream, "known": known})

    def validation(self, build: Build, stage: Stage, loop: RnnLoop) -> Validation | None:
        recipe = self._recipe
        return (
            Validation(recipe.measure, loop.dev_perplexity, recipe.patience)
            if recipe.has_dev
            else None
        )

    async def write_model(self, build: Build, stage: Stage, loop: RnnLoop) -> dict[str, object]:
        corpus, network = Corpus.open(self._corpus), loop.problem.network
        [table] = await loop.final_tables()
        model = RecurrentModel(
            corpus.keys, corpus.is_open, network, table, self._learner.independent
        )
        model.save(stage.folder / "model")
        sizes = f"{count(network.hidden, 'hidden unit')} and {count(network.classes, 'class')}"
        effort = (
            f"{count(loop.epoch, 'epoch')} on {count(await loop.trainer.replicas(), 'replica')}"
        )
        warning = (
            f"{stage.part} predicts worse than word counts do; it needs more text or epochs, or "
            f"else {loop.advice()}"
        )
        warnings = [warning] if _is_poor(model, corpus) else []
        return corpus.report_fields(f"{sizes}, {effort}") | {"warnings": warnings}


def _is_poor(model: RecurrentModel, corpus: Corpus) -> bool:
    """Whether it does worse than the words' counts, even on some of its own text."""
    tokens = np.append(corpus.tokens[:_TRIAL_TOKENS], np.int32(END))
    logs = natural_logs(model._network, model._table, tokens, not model._independent)[:-1]
    return bool(logs.sum() < np.log(corpus.counts[tokens[1:-1]] / corpus.counts.sum()).sum())
