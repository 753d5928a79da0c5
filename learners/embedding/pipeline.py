"""An embedding's training and evaluation, which follow the stages of `preparation`."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np

import chares
from chares.learners import console
from chares.learners.console import count
from chares.learners.data import lexicon
from chares.learners.data.store import from_json
from chares.learners.embedding.evaluation_sets import AnyEvaluationSet, Score
from chares.learners.embedding.graph import open_graph
from chares.learners.embedding.preparation import READERS, CorpusStages
from chares.learners.embedding.problem import Word2VecProblem
from chares.learners.embedding.settings import EmbeddingReport, EmbeddingSettings
from chares.learners.embedding.smoothing import smoothed
from chares.learners.embedding.subwords import SubwordRows
from chares.learners.embedding.vectors import Vectors, vectors_of
from chares.learners.engine.epoch_loop import EpochAction, EpochLoop, Validation
from chares.learners.engine.input_changes import unchanged
from chares.learners.engine.pipeline import ROLE_TITLES, PlanContext
from chares.learners.engine.report import ReportBasics
from chares.learners.engine.stages import Build, Stage, settings_of
from chares.learners.engine.task_pool import Task, TaskWorker
from chares.learners.strategies import gpus
from chares.learners.strategies.chunked_problems import ChunkTrainer, Loss
from chares.native.arrays import Floats

# Vectors of zeros lose log 2 on each pair. A step that loses this many times that has diverged.
_DIVERGENCE = 3


class EmbeddingPipeline(CorpusStages):
    def __init__(self, recipe: EmbeddingSettings, context: PlanContext) -> None:
        super().__init__(recipe, context)
        self._trained = self.ingredients | {"learner=": repr(recipe.learner.without_device())}
        self._trained |= settings_of(recipe, "parallel", "shards")
        self._trained |= {"epochs=": repr(recipe.most_epochs)} | settings_of(recipe, "seed")
        summary = f"{recipe.learner} under {recipe.parallel}, epochs={recipe.most_epochs}"
        self._stopping = recipe.early_stopping(context.fingerprint(*recipe.dev))
        action = _TrainVectors(self)
        self.train = context.stage(
            "train", self._trained, action, summary, [self.encode], self._stopping
        )
        self.evaluate_dev = self._scoring("evaluate dev", "dev", recipe.dev)
        self.evaluate = self._scoring("evaluate", "test", recipe.test)

    def _scoring(self, kind: str, role: str, sets: list[AnyEvaluationSet]) -> Stage | None:
        if not sets:
            return None
        ingredients = self._trained | {ROLE_TITLES[role]: self.context.fingerprint(*sets)}
        summary = f"the vectors' scores on {', '.join(map(str, sets))}"
        action, evidence = partial(self._evaluate, sets), READERS | self._stopping
        return self.context.stage(kind, ingredients, action, summary, [self.train], evidence)

    async def prepare(self, build: Build, replan: Callable[[], Sequence[Stage]]) -> None:
        """Looks for faults now, so that they cost no training."""
        for stage, sets in (self.evaluate_dev, self.recipe.dev), (self.evaluate, self.recipe.test):
            if stage and not stage.is_done():
                with unchanged(stage, sets, build.spool):
                    for each in sets:
                        self._questions(each)
        if not self.train.is_done():
            await self.assign_gpus(build)
            self.start()
        await super().prepare(build, replan)

    async def assign_gpus(self, build: Build) -> dict[int, int]:
        if self.recipe.learner.device != "cuda":
            return {}
        return gpus.assign(await build.pool.on_every_rank(_LookForGpus()))

    def scores(self, vectors: Vectors, sets: list[AnyEvaluationSet]) -> list[Score]:
        return [each.score(vectors, self._questions(each)) for each in sets]

    def _questions(self, each: AnyEvaluationSet) -> list[object]:
        read = partial(each.questions, self.context.spool)
        return self.context.once(("questions", id(each)), read)

    async def _evaluate(self, sets: list[AnyEvaluationSet], build: Build, stage: Stage) -> object:
        vectors = Vectors.load(self.model_path, mmap=True)
        return list(map(dataclasses.asdict, self.scores(vectors, sets)))

    def dev_score(self) -> float:
        assert self.evaluate_dev is not None
        return self.recipe.measure.read([Score(**each) for each in self.evaluate_dev.result()])

    def shard_count(self) -> int:
        return int(self.train.result()["replicas"])

    def describe_chares(self) -> list[str]:
        return [self.recipe.parallel.describe()]

    def report(self, basics: ReportBasics) -> EmbeddingReport:
        scored = {"dev": self.evaluate_dev, "test": self.evaluate}
        scores = {role: stage.result() for role, stage in scored.items() if stage}
        return from_json(EmbeddingReport, self.train.result() | scores | basics)


@dataclasses.dataclass(frozen=True)
class _LookForGpus(Task[gpus.VisibleGpus]):
    def run(self, worker: TaskWorker) -> gpus.VisibleGpus:
        return gpus.visible_gpus()


@chares.saved_as("chares:EmbeddingLoop")
class EmbeddingLoop(EpochLoop[Word2VecProblem, ChunkTrainer]):
    unit = "words"

    @property
    def untrained_loss(self) -> float:
        return (1 + self.problem.learner.negatives) * math.log(2)

    @property
    def divergent_loss(self) -> float:
        return _DIVERGENCE * self.untrained_loss

    @property
    def tokens(self) -> int:
        return len(self.problem.corpus) - self.problem.corpus.lines

    def amount(self, chunks: int, loss: Loss) -> float:
        return self.tokens * chunks / self.chunks

    def advice(self) -> str:
        advice = f"lower the rate from {self.problem.learner.rate:g}"
        if self.problem.learner.kernel == "batches":
            return f"{advice}, or share negatives less widely with a smaller batch"
        return advice


class _TrainVectors(EpochAction[EmbeddingLoop]):
    def __init__(self, pipeline: EmbeddingPipeline) -> None:
        self._pipeline, self._recipe = pipeline, pipeline.recipe

    def _problem(self) -> Word2VecProblem:
        recipe, corpus = self._recipe, self._pipeline.token_files()
        words = len(self._pipeline.vocabulary().rows)
        learner = recipe.learner.without_device()
        subwords = len(self._subword_rows.used) if self._subword_rows else 0
        return Word2VecProblem(learner, corpus, words, recipe.most_epochs, recipe.seed, subwords)

    @cached_property
    def _subword_rows(self) -> SubwordRows | None:
        hashing = self._recipe.learner.hashing
        return SubwordRows.of(self._pipeline.vocabulary().words, hashing) if hashing else None

    async def create(self, build: Build, stage: Stage) -> EmbeddingLoop:
        recipe, problem = self._recipe, self._problem()
        if len(problem.corpus) == problem.corpus.lines:
            raise chares.InputError(f"{recipe.data} has none of the vocabulary's words")
        [trainer] = await recipe.parallel.start([problem], recipe.shards)
        return EmbeddingLoop(problem, trainer, problem.epochs, problem.chunks)

    def can_resume(self, training: EmbeddingLoop) -> bool:
        return training.problem == self._problem()

    async def attach(self, build: Build, stage: Stage, training: EmbeddingLoop) -> None:
        chosen = await self._pipeline.assign_gpus(build)
        await training.trainer.use_gpus(chosen)
        if chosen:
            console.note(f"{stage.part} trains on {count(len(chosen), 'GPU')}")

    def memory(self, training: EmbeddingLoop) -> float:
        """Training on GPUs leaves no room for another that would start after it."""
        return math.inf if self._recipe.learner.device == "cuda" else super().memory(training)

    def validation(self, build: Build, stage: Stage, loop: EmbeddingLoop) -> Validation | None:
        recipe = self._recipe

        async def score() -> float:
            vectors = self._vectors(*await loop.tables())
            return recipe.measure.read(self._pipeline.scores(vectors, recipe.dev))

        return Validation(recipe.measure, score, recipe.patience) if recipe.dev else None

    async def write_model(
        self, build: Build, stage: Stage, loop: EmbeddingLoop
    ) -> dict[str, object]:
        if not any(point.loss for point in loop.curve):
            raise chares.InputError(
                f"{self._recipe.data} gives nothing to learn from: no line has two words that are "
                "kept; put whole sentences on each line, or lower the minimum count or the sampling"
            )
        self._vectors(*await loop.final_tables()).save(stage.folder / "model")
        name, loss, warnings = stage.part, loop.curve[-1].loss, []
        if loss > 1.001 * loop.untrained_loss:
            warnings.append(f"{name} predicts worse than it did untrained; {loop.advice()}")
        elif loss > 0.99 * loop.untrained_loss:
            warnings.append(f"{name} has learned next to nothing; it needs more data or epochs")
        sizes = {"vectors": loop.problem.words, "dimension": self._recipe.learner.dimension}
        return {"tokens": loop.tokens, **sizes, "warnings": warnings}

    def _vectors(self, table: Floats) -> Vectors:
        """The commonest words come first, by their counts in all that they have been trained on."""
        words, start = self._pipeline.vocabulary(), self._pipeline.start()
        counts = words.counts.copy()
        if start is not None and start.counts is not None:
            counts[words.rows[words.keys.find(start.encoded_words)]] += start.counts
        order = np.argsort(-counts, kind="stable")
        keys, dimension = words.words.take(order), self._recipe.learner.dimension
        inputs, outputs = table[order, :dimension], table[len(order) + order, :dimension]
        subwords = self._subword_rows.trained(table, dimension) if self._subword_rows else None
        if subwords:
            subwords.compose(inputs, keys)
        # Vectors that go on from unsmoothed ones have to stay comparable with those.
        if not self._recipe.learner.smooth or (start and start.input_weights is None):
            return vectors_of(keys, inputs, counts[order], outputs, subwords)
        graph = open_graph(self._pipeline.merge.folder / "graph")
        vectors = smoothed(graph, *np.split(table[:, :dimension], 2))
        if start:
            rows = words.rows[words.keys.find(start.encoded_words)]
            is_absent = lexicon.open_numbers(self._pipeline.merge.folder / "nodes")[rows] == 0
            vectors[rows[is_absent]] = start.array[is_absent]
        return vectors_of(keys, vectors[order], counts[order], outputs, inputs=inputs)
