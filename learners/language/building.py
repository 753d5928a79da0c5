"""Takes a language model through the stages of its plan that are not done."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from chares import InputError
from chares.learners import console
from chares.learners.console import count
from chares.learners.data import lexicon
from chares.learners.data.store import from_json, write_arrays
from chares.learners.embedding import vocabulary
from chares.learners.embedding.preparation import read_pieces
from chares.learners.engine.hand import recipes
from chares.learners.engine.input_changes import unchanged
from chares.learners.engine.stacking import Shelf
from chares.learners.engine.task_pool import TaskPool
from chares.learners.engine.training import Stepper
from chares.learners.language import kneser_ney
from chares.learners.language.corpus import MARKS, Corpus, write_corpus
from chares.learners.language.course import RnnLoop
from chares.learners.language.examining import Examiner
from chares.learners.language.learners import RNNLM, Interpolation, KneserNey
from chares.learners.language.mixture import Mixture
from chares.learners.language.model import LanguageModel, numbered, rows_of
from chares.learners.language.ngram import NgramModel
from chares.learners.language.passage import END, Passage
from chares.learners.language.plan import LanguagePlan, texts
from chares.learners.language.problem import RnnProblem, network_for
from chares.learners.language.recurrent import RecurrentModel, natural_logs
from chares.learners.language.report import LanguageReport
from chares.learners.strategies.sis_sgd import SisSGD

# A model, and what the report says of its training.
Trained = tuple[LanguageModel, dict[str, Any]]
_MOST_RUNS, _TRIAL_TOKENS = 2**31 - 1, 1 << 14


async def build(driver: Stepper, plan: LanguagePlan, spool: Path) -> LanguageReport:
    is_due = plan.evaluate and plan.evaluate.result() is None
    held_out = plan.recipe.dev + plan.recipe.test if is_due else []
    with unchanged(plan.evaluate or plan.train, held_out, spool):
        examiner, model = Examiner.of(plan.recipe, spool) if is_due else None, None
    if plan.train.result() is None:
        model, figures = await _train(driver, plan, spool)
        model.save(plan.train.begin() / "model")
        plan.train.finish({"words": len(model._keys), "warnings": []} | figures)
    await driver.abandon(plan.name)
    if plan.evaluate and examiner:
        plan.begin(plan.evaluate)
        with unchanged(plan.evaluate, texts(held_out), spool):
            found = examiner.scores(model or LanguageModel.load(plan.train.folder / "model"))
        plan.evaluate.finish(found)
    scores = plan.evaluate.result() if plan.evaluate else {}
    return from_json(LanguageReport, plan.naming | plan.train.result() | scores)


async def _train(driver: Stepper, plan: LanguagePlan, spool: Path) -> Trained:
    learner = plan.recipe.learner
    if isinstance(learner, Interpolation):
        return _interpolate(plan, spool)
    path = await _encode(driver.crew, plan, learner, spool)
    if isinstance(learner, KneserNey):
        return await _count(driver.crew, plan, learner, path)
    return await _descend(driver, plan, learner, path, spool)


async def _encode(
    crew: TaskPool, plan: LanguagePlan, learner: RNNLM | KneserNey, spool: Path
) -> Path:
    assert plan.read is not None
    assert plan.encode is not None
    path, data = plan.encode.folder / "corpus", plan.recipe.data
    if plan.encode.result() is None:
        pieces, keys = await read_pieces(crew, plan, plan.read, data, spool)
        folder, least = plan.begin(plan.encode), learner.min_count
        parts = await crew.merge_keys(pieces, keys, least, folder, plan.encode.kind)
        counted = ((lexicon.open_keys(part), lexicon.open_numbers(part)) for part in parts)
        most = learner.max_vocab and learner.max_vocab + 1  # <s> is chosen, and then left out
        chosen, counts = vocabulary.choose(counted, least, most, MARKS)
        if len(chosen) == len(MARKS):
            advice = "; lower the minimum count" * (least > 1)
            raise InputError(f"no word of {data} occurs {count(max(least, 1), 'time')}{advice}")
        write_corpus(path, chosen, counts, pieces)
        plan.encode.finish(len(chosen) - 1)
        for part in parts:
            part.unlink()
    return path


async def _count(crew: TaskPool, plan: LanguagePlan, learner: KneserNey, path: Path) -> Trained:
    corpus, folder, order = Corpus.open(path), plan.begin(plan.train), learner.order
    parts = {folder / f"ngrams-{x[0]}": x for x in kneser_ney.ranges(corpus.counts)}
    tasks = [(str(path), order, *words, str(part)) for part, words in parts.items()]
    await crew.write_missing("count_ngrams", tasks, plan.train.kind)
    levels, scarce = kneser_ney.smooth(list(parts), order, len(corpus.keys))
    for part in parts:
        part.unlink()
    if scarce:
        orders = ", ".join(map(str, scarce))
        console.note(f"{plan.name}: too few rare n-grams of order {orders} to fit their discounts")
    sizes = f"{sum(len(each.keys) for each in levels):,} n-grams up to order {order}"
    return NgramModel(corpus.keys, corpus.is_open, levels), _figures(corpus, sizes)


async def _descend(
    driver: Stepper, plan: LanguagePlan, learner: RNNLM, path: Path, spool: Path
) -> Trained:
    corpus, name = Corpus.open(path), plan.name
    course: RnnLoop | None = await driver.resumed(name, plan.train)
    purpose = plan.begin(plan.train).name
    dev = _write_dev(plan, corpus, spool)
    if course is None:
        recipe, network = plan.recipe, network_for(learner, corpus.counts)
        sizes = len(corpus.cuts) - 1, len(corpus.tokens) - 1, recipe.most_epochs
        if sizes[0] > _MOST_RUNS:
            raise InputError(f"{recipe.data} is past the limit of 2^31 sentences")
        files = str(path.relative_to(plan.directory)), dev
        problem = RnnProblem(learner, network, *files, *sizes, recipe.seed)
        team = await (recipe.parallel or SisSGD()).team(problem, recipe.shards)
        span = problem.epochs, team.rounds, learner.checks
        course = RnnLoop(purpose, "train", problem, team, *span)
    await driver.follow(name, course, course.title)
    table, network = course.finite(await course.graph.table()), course.problem.network
    model = RecurrentModel(corpus.keys, corpus.is_open, network, table, learner.independent)
    replicas, is_poor = course.graph.size, _is_poor(model, corpus)
    warning = f"{name} predicts worse than word counts do; it needs more text or epochs, or else"
    sizes_said = f"{count(network.hidden, 'hidden unit')} and {count(network.classes, 'class')}"
    effort = f"{count(course.epoch, 'epoch')} on {count(replicas, 'replica')}"
    figures = _figures(corpus, f"{sizes_said}, {effort}") | {
        "replicas": replicas,
        "curve": list(map(asdict, course.curve)),
        "warnings": [f"{warning} {course.advice()}"] if is_poor else [],
    }
    return model, figures


def _is_poor(model: RecurrentModel, corpus: Corpus) -> bool:
    """Whether it does worse than the words' counts, even on some of its own text."""
    tokens = np.append(corpus.tokens[:_TRIAL_TOKENS], np.int32(END))
    logs = natural_logs(model._network, model._table, tokens, not model._independent)[:-1]
    return bool(logs.sum() < np.log(corpus.counts[tokens[1:-1]] / corpus.counts.sum()).sum())


def _write_dev(plan: LanguagePlan, corpus: Corpus, spool: Path) -> str | None:
    if not texts(plan.recipe.dev):
        return None
    if not (path := plan.train.folder / "dev").exists():
        rows = rows_of(corpus.keys, corpus.is_open)
        tokens, known = zip(*(numbered(each, rows) for each in _dev(plan, spool)), strict=True)
        stream = [np.array([END], np.int32), *(each[1:] for each in tokens)]
        write_arrays(path, {"tokens": stream, "known": known})
    return str(path.relative_to(plan.directory))


def _interpolate(plan: LanguagePlan, spool: Path) -> Trained:
    plan.begin(plan.train)
    parts = plan.recipe.upstream()
    models = Shelf(recipes, plan.built).models(parts)
    mixture = Mixture.tuned([models[each.identity] for each in parts], _dev(plan, spool))
    names = (getattr(each, "name", None) or repr(each) for each in parts)
    summary = " + ".join(f"{x:.3f} × {y}" for x, y in zip(mixture.weights, names, strict=True))
    return mixture, {"summary": summary, "weights": mixture.weights}


def _dev(plan: LanguagePlan, spool: Path) -> Iterator[Passage]:
    with unchanged(plan.train, dev := texts(plan.recipe.dev), spool):
        yield from (each for text in dev for each in Passage.all_of(text, spool))


def _figures(corpus: Corpus, model: str) -> dict[str, Any]:
    tokens = len(corpus.tokens) - 1
    return {
        "tokens": tokens,
        "summary": f"{len(corpus.keys):,} words in {tokens:,} tokens; {model}",
    }
