"""Trains a recurrent language model by gradient steps on samples of the sentences.

A chunk of the epoch loop is one round of the strategy.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from chares import InputError, directory, saved_as
from chares.learners.console import count
from chares.learners.data.store import write_arrays
from chares.learners.engine.epoch_loop import EpochAction, EpochLoop, Validation
from chares.learners.engine.input_changes import unchanged
from chares.learners.engine.stages import Build, Stage
from chares.learners.language import blank_lines
from chares.learners.language.blank_lines import ToolkitText
from chares.learners.language.corpus import END, Corpus
from chares.learners.language.gated import GatedModel
from chares.learners.language.gated_sgd import GatedProblem, gated_shape
from chares.learners.language.learners import RNNLM
from chares.learners.language.model import numbered, rows_of
from chares.learners.language.recurrent import SigmoidModel
from chares.learners.language.settings import LanguageSettings, texts
from chares.learners.language.sigmoid_sgd import SigmoidProblem
from chares.learners.language.word_classes import clustered_classes, frequency_classes
from chares.learners.strategies.chunked_problems import Loss, SampleTrainer
from chares.learners.strategies.shard_worker import run_pass
from chares.learners.strategies.sis_sgd import SisSGD
from chares.native.language import RnnShape

_MOST_RUNS, _TRIAL_TOKENS = 2**31 - 1, 1 << 14


@saved_as("chares:RnnLoop")
@dataclass
class RnnLoop(EpochLoop[SigmoidProblem | GatedProblem, SampleTrainer]):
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
        recipe, learner, path = self._recipe, self._learner, self._corpus
        if isinstance(recipe.data, ToolkitText):
            with unchanged(stage, [recipe.data], build.spool):
                if blank_lines.keeps_blank_lines(recipe.data, build.spool):
                    self._add_blank_lines(path := stage.folder / "corpus", build)
        corpus = Corpus.open(path)
        if (runs := len(corpus.cuts) - 1) > _MOST_RUNS:
            raise InputError(f"{recipe.data} is past the limit of 2^31 sentences")
        shared: dict[str, Any] = {
            "learner": learner,
            "corpus": build.relative(path),
            "dev": build.relative(stage.folder / "dev") if recipe.has_dev else None,
            "examples": runs,
            "tokens": len(corpus.tokens) - 1,
            "epochs": recipe.most_epochs,
            "seed": recipe.seed,
        }
        problem: SigmoidProblem | GatedProblem
        if learner.is_gated:
            class_of = await run_pass(clustered_classes(learner, corpus))
            problem = GatedProblem(network=gated_shape(learner, class_of), **shared)
        else:
            network = RnnShape(frequency_classes(learner, corpus.counts), learner.hidden)
            problem = SigmoidProblem(network=network, **shared)
        [trainer] = await (recipe.parallel or SisSGD()).start([problem], recipe.shards)
        return RnnLoop(problem, trainer, problem.epochs, trainer.chunks, learner.checks)

    async def attach(self, build: Build, stage: Stage, training: RnnLoop) -> None:
        """Writes the development text in the model's vocabulary, for the workers to score."""
        own = stage.folder / "corpus"
        if training.problem.corpus == build.relative(own) and not own.exists():
            self._add_blank_lines(own, build)
        dev, corpus = texts(self._recipe.dev), Corpus.open(self._corpus)
        if not dev or (stage.folder / "dev").exists():
            return
        rows = rows_of(corpus.keys, corpus.is_open)
        with unchanged(stage, dev, build.spool):
            pieces = (each for text in dev for each in blank_lines.encoded(text, build.spool))
            tokens, known = zip(*(numbered(each, rows) for each in pieces), strict=True)
        stream = [np.array([END], np.int32), *(each[1:] for each in tokens)]
        write_arrays(stage.folder / "dev", {"tokens": stream, "known": known})

    def _add_blank_lines(self, path: Path, build: Build) -> None:
        corpus, text = Corpus.open(self._corpus), self._recipe.data
        assert isinstance(text, ToolkitText)
        blank_lines.write_with_blank_lines(path, corpus, text, build.spool)

    def validation(self, build: Build, stage: Stage, loop: RnnLoop) -> Validation | None:
        recipe = self._recipe
        if not recipe.has_dev:
            return None
        return Validation(recipe.measure, loop.dev_perplexity, recipe.patience)

    async def write_model(self, build: Build, stage: Stage, loop: RnnLoop) -> dict[str, object]:
        corpus, network = Corpus.open(directory() / loop.problem.corpus), loop.problem.network
        [table] = await loop.final_tables()
        words, independent = (corpus.keys, corpus.is_open), self._learner.independent
        model: SigmoidModel | GatedModel
        if isinstance(network, RnnShape):
            model = SigmoidModel(*words, network, table, independent)
        else:
            model = GatedModel(*words, network, table, independent)
        model.save(stage.folder / "model")
        replicas = await loop.trainer.replicas()
        effort = f"{count(loop.epoch, 'epoch')} on {count(replicas, 'replica')}"
        warnings = []
        if _is_worse_than_unigrams(model, corpus):
            advice = f"it needs more text or epochs, or else {loop.advice()}"
            warnings.append(f"{stage.part} predicts worse than word counts do; {advice}")
        return corpus.report_fields(f"{model.sizes}, {effort}") | {"warnings": warnings}


def _is_worse_than_unigrams(model: SigmoidModel | GatedModel, corpus: Corpus) -> bool:
    """Says whether the model does worse than unigram counts, even on its own training text."""
    tokens = np.append(corpus.tokens[:_TRIAL_TOKENS], np.int32(END))
    logs = model.natural_logs(tokens, is_running=True)[:-1]
    return bool(logs.sum() < np.log(corpus.counts[tokens[1:-1]] / corpus.counts.sum()).sum())
