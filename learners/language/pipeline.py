"""Plans a language model's stages: count, encode, train and evaluate."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from chares import InputError
from chares.learners.console import count
from chares.learners.data.span import Span
from chares.learners.data.store import from_json
from chares.learners.data.text import Text
from chares.learners.engine.counting import (
    CountWords,
    choose_words,
    count_pieces,
    counted_pieces,
    merge_keys,
    reading_parts,
)
from chares.learners.engine.input_changes import unchanged
from chares.learners.engine.pipeline import Pipeline, PlanContext
from chares.learners.engine.report import ReportBasics
from chares.learners.engine.stages import Action, Build, Ingredients, Stage, settings_of
from chares.learners.engine.task_pool import Task, TaskWorker
from chares.learners.language import held_out, rescoring
from chares.learners.language.corpus import MARKS, EncodedText, pieces_of, write_corpus
from chares.learners.language.interpolating import interpolate
from chares.learners.language.learners import RNNLM, Interpolation
from chares.learners.language.model import LanguageModel, perplexity_of
from chares.learners.language.nbest import NBest, NBestLists
from chares.learners.language.ngram_learner import KneserNey
from chares.learners.language.ngram_training import train_ngrams
from chares.learners.language.rnn_training import TrainRnn
from chares.learners.language.settings import LanguageReport, LanguageSettings, texts
from chares.learners.metrics.unlabelled import Perplexity
from chares.learners.strategies.sis_sgd import SisSGD


class LanguagePipeline(Pipeline):
    def __init__(self, recipe: LanguageSettings, context: PlanContext) -> None:
        self.recipe, self.context, learner = recipe, context, recipe.learner
        for text in recipe.inputs():
            # A model is asked about sentences as they are, and could not prepare them likewise.
            if getattr(text, "tokenise", False) or getattr(text, "phrases", False):
                raise InputError(
                    f"{text}: a language model takes no tokenise= or phrases=; give it the words "
                    "as it will be asked about them"
                )
        action: Action
        summary, encode = str(learner), None
        if isinstance(learner, Interpolation):
            order = repr([each.title for each in recipe.upstream()])
            trained = context.upstream | {"the order of the models": order}
            action = self._interpolate
        else:
            trained, encode = self._plan_corpus(learner)
            if isinstance(learner, KneserNey):
                action = partial(self._count_ngrams, learner, encode.folder / "corpus")
            else:
                action = TrainRnn(recipe, learner, encode.folder / "corpus")
                summary += f" under {recipe.parallel or SisSGD()}, epochs={recipe.most_epochs}"
        trained |= settings_of(recipe, "learner", "parallel", "shards", "epochs", "seed")
        if not isinstance(learner, KneserNey):
            trained |= self._digests("development text", texts(recipe.dev))
        stopping = recipe.early_stopping(context.fingerprint(*texts(recipe.dev)))
        self.train = context.stage("train", trained, action, summary, [encode], stopping)

        def scoring(
            kind: str, action: Action, sets: Sequence[Text | NBest], read: Ingredients
        ) -> Stage:
            summary = f"the model's scores on {', '.join(map(str, sets))}"
            return context.stage(kind, trained | read, action, summary, [self.train], stopping)

        dev = self._digests("development data", recipe.dev)
        if recipe.has_dev:
            self.evaluate_dev = scoring("evaluate dev", self._evaluate_dev, texts(recipe.dev), dev)
        if recipe.test:
            test = self._digests("test data", recipe.test)
            self.evaluate = scoring("evaluate", self._evaluate_test, recipe.test, dev | test)

    def _plan_corpus(self, learner: RNNLM | KneserNey) -> tuple[Ingredients, Stage]:
        text, fold, context = self._text, self.recipe.fold, self.context
        data = self._digests("data", [text])
        if fold:
            data["the fold"] = repr(fold)

        def split(spool: Path) -> list[Span]:
            return (held_out.part_of(text, fold, False, spool) if fold else text).split(spool)

        action = count_pieces(text, split, CountWords, "words")
        summary = f"the words of {text}, without one fold" if fold else f"the words of {text}"
        read = context.stage("count", data, action, summary, variant=str(fold or ""))
        self.reads = [read]
        data = data | settings_of(learner, "min_count", "max_vocab")
        summary = "the vocabulary, and the text as its numbers"
        return data, context.stage("encode", data, partial(self._encode, learner), summary, [read])

    def _digests(self, title: str, inputs: Sequence[Text | NBest]) -> Ingredients:
        return {f"the {title}": self.context.fingerprint(*inputs)} if inputs else {}

    @property
    def _text(self) -> Text:
        assert isinstance(self.recipe.data, Text)
        return self.recipe.data

    async def prepare(self, build: Build, replan: Callable[[], Sequence[Stage]]) -> None:
        """Reads all the development and test data now, so that a fault costs no training."""
        recipe = self.recipe
        dev_stage = self.evaluate_dev or self.train
        for stage, sets in (dev_stage, recipe.dev), (self.evaluate, recipe.test):
            if stage and not stage.is_done():
                with unchanged(stage, sets if stage is not self.train else [], build.spool):
                    self._lists()
                    for text in texts(sets):
                        if not sum(1 for _ in EncodedText.all_of([text], build.spool)):
                            raise InputError(f"{text} has no sentences")

    def _lists(self) -> tuple[list[NBestLists], list[NBestLists]]:
        load = partial(self.recipe.load_lists, self.context.spool)
        return self.context.once(("n-best lists", self.context.name), load)

    async def _encode(self, learner: RNNLM | KneserNey, build: Build, stage: Stage) -> int:
        (pieces, keys), least = counted_pieces(self.reads[0]), learner.min_count
        most = learner.max_vocab and learner.max_vocab + 1  # <s> is chosen, and then left out.
        with reading_parts(await merge_keys(build.pool, stage, pieces, keys, least)) as counted:
            chosen, counts = choose_words(counted, least, most, MARKS)
        if len(chosen) == len(MARKS):
            advice = "; lower the minimum count" if least > 1 else ""
            raise InputError(
                f"no word of {self._text} occurs {count(max(least, 1), 'time')}{advice}"
            )
        write_corpus(stage.folder / "corpus", chosen, counts, pieces)
        return len(chosen) - 1

    async def _count_ngrams(
        self, learner: KneserNey, path: Path, build: Build, stage: Stage
    ) -> object:
        return await train_ngrams(learner, path, self.model_path, build, stage)

    async def _interpolate(self, build: Build, stage: Stage) -> object:
        return await interpolate(self.recipe, self.context, self.model_path, build, stage)

    async def _partial_scores(self, build: Build, text: Text) -> list[Perplexity]:
        pieces = pieces_of(text, build.spool, self.recipe.keeps_context)
        return await build.pool.map([_ScorePiece(str(self.model_path), each) for each in pieces])

    async def _perplexities(self, build: Build, stage: Stage, sets: list[Text]) -> list[object]:
        with unchanged(stage, sets, build.spool):
            totals = [Perplexity.total(str(x), await self._partial_scores(build, x)) for x in sets]
        return list(map(asdict, totals))

    async def _evaluate_dev(self, build: Build, stage: Stage) -> object:
        return {"dev": await self._perplexities(build, stage, texts(self.recipe.dev))}

    async def _evaluate_test(self, build: Build, stage: Stage) -> object:
        dev, test = self._lists()
        rescored = []
        if test:
            model = LanguageModel.load(self.model_path)
            rescored = rescoring.rescore_all(model.score_tokens, dev, test)
        perplexities = await self._perplexities(build, stage, texts(self.recipe.test))
        return {"test": perplexities, "rescoring": list(map(asdict, rescored))}

    async def score_held_out(self, build: Build) -> list[Perplexity]:
        assert self.recipe.fold is not None
        with unchanged(self.train, [self._text], build.spool):
            text = held_out.part_of(self._text, self.recipe.fold, True, build.spool)
        return await self._partial_scores(build, text)

    def write_held_out(self, folder: Path) -> None:
        held_out.write_seen(folder, self._text, self.context.spool)

    def dev_score(self) -> float:
        assert self.evaluate_dev is not None
        scores = [Perplexity(**each) for each in self.evaluate_dev.result()["dev"]]
        return self.recipe.total(scores).perplexity

    def shard_count(self) -> int | None:
        replicas: int | None = self.train.result().get("replicas")
        return replicas

    def describe_chares(self) -> list[str]:
        is_rnn = isinstance(self.recipe.learner, RNNLM)
        return [(self.recipe.parallel or SisSGD()).describe()] if is_rnn else []

    def report(self, basics: ReportBasics) -> LanguageReport:
        fields = self.train.result() | basics
        for stage in filter(None, [self.evaluate_dev, self.evaluate]):
            fields |= stage.result()
        return from_json(LanguageReport, fields)


@dataclass(frozen=True)
class _ScorePiece(Task[Perplexity]):
    model: str
    piece: Span

    def run(self, worker: TaskWorker) -> Perplexity:
        model = worker.cached(self.model, lambda: LanguageModel.load(self.model))
        return perplexity_of(model, EncodedText.of_piece(self.piece))
