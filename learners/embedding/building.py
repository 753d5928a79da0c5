"""Takes an embedding through the stages of its plan that are not done."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

import chares
from chares.learners import console
from chares.learners.console import count
from chares.learners.data.store import from_json
from chares.learners.embedding import preparation
from chares.learners.embedding.corpus import TokenFiles
from chares.learners.embedding.course import EmbeddingLoop
from chares.learners.embedding.plan import EmbeddingPlan
from chares.learners.embedding.problem import Word2VecProblem
from chares.learners.embedding.report import EmbeddingReport
from chares.learners.embedding.vectors import Vectors
from chares.learners.embedding.vocabulary import Vocabulary
from chares.learners.engine.input_changes import unchanged
from chares.learners.engine.training import Stepper
from chares.learners.strategies import gpus
from chares.learners.strategies.downpour import Downpour, DownpourDefaults
from chares.learners.strategies.hogwild import HogwildTrainer
from chares.learners.strategies.problems import StreamGraph
from chares.native.arrays import Floats

_HABITS = DownpourDefaults(push_every=16, adagrad_rate=0.05)


async def build(driver: Stepper, plan: EmbeddingPlan, spool: Path) -> EmbeddingReport:
    exams = plan.recipe.test if plan.evaluate and plan.evaluate.result() is None else []
    with unchanged(plan.evaluate or plan.train, exams, spool):  # now, so a fault costs no training
        questions = [exam.questions(spool) for exam in exams]
    needs_gpus = plan.recipe.learner.device == "cuda" and plan.train.result() is None
    chosen = gpus.assign(await driver.crew.hands.look_for_gpus()) if needs_gpus else {}
    corpus = await preparation.prepare(driver.crew, plan, spool)
    if plan.train.result() is None:
        await _train(driver, plan, corpus, chosen)
    await driver.abandon(plan.name)
    if plan.evaluate and exams:
        plan.begin(plan.evaluate)
        vectors = Vectors.load(plan.train.folder / "model", mmap=True)
        scores = [exam.score(vectors, asked) for exam, asked in zip(exams, questions, strict=True)]
        plan.evaluate.finish(list(map(dataclasses.asdict, scores)))
    found = plan.train.result() | {"test": plan.evaluate.result() if plan.evaluate else []}
    return from_json(EmbeddingReport, plan.naming | found)


async def _train(
    driver: Stepper, plan: EmbeddingPlan, corpus: TokenFiles, chosen: dict[int, int]
) -> None:
    """`chosen` has the GPU of each rank that is to train on one."""
    recipe, name = plan.recipe, plan.name
    words = Vocabulary.open(plan.encode.folder / "vocabulary")
    problem = Word2VecProblem(
        recipe.learner.anywhere(), corpus, len(words.rows), recipe.epochs, recipe.seed
    )
    course: EmbeddingLoop | None = await driver.resumed(name, plan.train)
    if course is not None and course.problem != problem:
        console.note(f"{name}: train starts afresh: {recipe.data} is now read differently")
        await driver.abandon(name)
        course = None
    if course is None:
        purpose = plan.begin(plan.train).name
        if len(corpus) == corpus.lines:
            raise chares.InputError(f"{recipe.data} has none of the vocabulary's words")
        if isinstance(recipe.parallel, Downpour):
            graph: StreamGraph = await recipe.parallel.pour(problem, _HABITS, recipe.shards)
        else:
            graph = await recipe.parallel.create(problem, recipe.shards)
        course = EmbeddingLoop(purpose, "train", problem, graph, recipe.epochs, problem.chunks)
    if isinstance(course.graph, HogwildTrainer):
        await course.graph.use(chosen)
    if chosen:
        console.note(f"{name} trains on {count(len(chosen), 'GPU')}")
    await driver.follow(name, course, course.title)
    if not any(point.loss for point in course.curve):
        raise chares.InputError(
            f"{recipe.data} gives nothing to learn from: no line has two words that are kept; "
            "put whole sentences on each line, or lower the minimum count or the sampling"
        )
    table = course.finite(await course.graph.table())
    _vectors(plan, words, table).save(plan.train.begin() / "model")
    plan.train.finish(await _figures(plan, words, course))


def _vectors(plan: EmbeddingPlan, words: Vocabulary, table: Floats) -> Vectors:
    """Commonest first, by their counts in all that they have been trained on."""
    counts, start = words.counts.copy(), plan.recipe.start
    if start is not None and (start := start.trained()).counts is not None:
        counts[words.rows[words.keys.find(start._keys)]] += start.counts
    order = np.argsort(-counts, kind="stable")
    inputs, outputs = np.split(table[:, : plan.recipe.learner.dimension], 2)
    return Vectors._of(words.words.take(order), inputs[order], counts[order], outputs[order])


async def _figures(plan: EmbeddingPlan, words: Vocabulary, course: EmbeddingLoop) -> dict[str, Any]:
    loss, warnings = course.curve[-1].loss, []
    if loss > 1.001 * course.blind_loss:
        warnings.append(f"{plan.name} predicts worse than it did untrained; {course.advice()}")
    elif loss > 0.99 * course.blind_loss:
        warnings.append(f"{plan.name} has learned next to nothing; it needs more data or epochs")
    return {
        "tokens": course.tokens,
        "vectors": len(words.rows),
        "dimension": plan.recipe.learner.dimension,
        "replicas": await course.graph.replicas(),
        "curve": list(map(dataclasses.asdict, course.curve)),
        "warnings": warnings,
    }
