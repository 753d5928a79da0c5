"""Takes an embedding through the stages of its plan that are not done."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

import chares
from chares.learners import console, gpus
from chares.learners.embedding import preparation
from chares.learners.embedding.corpus import Corpus
from chares.learners.embedding.descent import Descent
from chares.learners.embedding.exams import Score
from chares.learners.embedding.plan import EmbeddingPlan
from chares.learners.embedding.problem import Word2Vec
from chares.learners.embedding.report import EmbeddingReport
from chares.learners.embedding.vectors import Vectors
from chares.learners.embedding.vocabulary import Vocabulary
from chares.learners.protocols import DivergedError, StreamGraph
from chares.learners.report import count
from chares.learners.spec.plan import model_path
from chares.learners.stepper import Stepper
from chares.learners.strategies.downpour import Downpour, Habits
from chares.learners.strategies.hogwild import Hosts
from chares.native.arrays import Floats

_CHECKED_ROWS = 1 << 16
_HABITS = Habits(push_every=16, adagrad_rate=0.05)


async def build(driver: Stepper, plan: EmbeddingPlan, spool: Path) -> EmbeddingReport:
    exams = plan.recipe.test if plan.evaluate and plan.evaluate.result() is None else []
    questions = [exam.questions(spool) for exam in exams]  # now, so that a fault costs no training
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
    report = EmbeddingReport(
        name=plan.name,
        model=str(model_path(plan.directory, plan.name)),
        test=[Score(**each) for each in plan.evaluate.result()] if plan.evaluate else [],
        **plan.train.result(),
    )
    for warning in report.warnings:
        console.warn(warning)
    return report


async def _train(
    driver: Stepper, plan: EmbeddingPlan, corpus: Corpus, chosen: dict[int, int]
) -> None:
    """`chosen` has the GPU of each rank that is to train on one."""
    recipe, name, purpose = plan.recipe, plan.name, plan.train.folder.name
    words = Vocabulary.open(plan.encode.folder / "vocabulary")
    if name in driver.fittings and driver.fittings[name].purpose != purpose:
        await driver.abandon(name)
    if name not in driver.fittings:
        plan.begin(plan.train)
        problem = Word2Vec(
            recipe.learner.anywhere(), corpus, len(words.rows), recipe.epochs, recipe.seed
        )
        if len(corpus) == corpus.lines:
            raise chares.InputError(f"{recipe.data} has none of the vocabulary's words")
        if isinstance(recipe.parallel, Downpour):
            graph: StreamGraph = await recipe.parallel.pour(problem, _HABITS, recipe.shards)
        else:
            graph = await recipe.parallel.create(problem, recipe.shards)
        driver.fittings[name] = Descent(purpose, problem, graph)
    descent: Descent = driver.fittings[name]
    if isinstance(descent.graph, Hosts):
        await descent.graph.use(chosen)
    if chosen:
        console.note(f"{name} trains on {count(len(chosen), 'GPU')}")
    with console.progress("train", 1) as update:
        await driver.solve(descent, update, name)
    if not any(loss.count for loss in descent.losses):
        raise chares.InputError(
            f"{recipe.data} gives nothing to learn from: no line has two words that are kept; "
            "put whole sentences on each line, or lower the minimum count or the sampling"
        )
    table = await descent.graph.table()
    if not all(
        np.isfinite(x).all() for x in np.array_split(table, len(table) // _CHECKED_ROWS + 1)
    ):
        raise DivergedError(f"training diverged in its last step; {descent.advice()}")
    _vectors(plan, words, table).save(plan.train.begin() / "model")
    plan.train.finish(await _figures(plan, words, descent))


def _vectors(plan: EmbeddingPlan, words: Vocabulary, table: Floats) -> Vectors:
    """Commonest first, by their counts in all that they have been trained on."""
    counts, start = words.counts.copy(), plan.recipe.start
    if start is not None and start.vectors.counts is not None:
        counts[words.rows[words.keys.find(start.vectors._keys)]] += start.vectors.counts
    order = np.argsort(-counts, kind="stable")
    inputs, outputs = np.split(table[:, : plan.recipe.learner.dimension], 2)
    return Vectors._of(words.words.take(order), inputs[order], counts[order], outputs[order])


async def _figures(plan: EmbeddingPlan, words: Vocabulary, descent: Descent) -> dict[str, Any]:
    losses, warnings = [loss.mean for loss in descent.losses], []
    if losses[-1] > 1.001 * descent.blind_loss:
        warnings.append(f"{plan.name} predicts worse than it did untrained; {descent.advice()}")
    elif losses[-1] > 0.99 * descent.blind_loss:
        warnings.append(f"{plan.name} has learned next to nothing; it needs more data or epochs")
    return {
        "tokens": len(descent.problem.corpus) - descent.problem.corpus.lines,
        "vectors": len(words.rows),
        "dimension": plan.recipe.learner.dimension,
        "replicas": await descent.graph.replicas(),
        "losses": losses,
        "seconds": descent.seconds,
        "warnings": warnings,
    }
