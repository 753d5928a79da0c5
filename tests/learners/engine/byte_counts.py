"""A whole family of learners, as small as one can be: a model of the frequency of each byte.

test_new_family.py puts this file in a copy of the package.
"""

import math
from dataclasses import dataclass

import numpy as np

from chares.learners.data import model_file
from chares.learners.data.span import Span
from chares.learners.data.text import Text
from chares.learners.engine.applying import Prediction
from chares.learners.engine.part import Part
from chares.learners.engine.pipeline import Pipeline
from chares.learners.engine.recipe import Recipe, checked_input
from chares.learners.engine.report import Report
from chares.learners.engine.stages import settings_of
from chares.learners.engine.task_pool import Task
from chares.learners.grids import Tunable
from chares.learners.metrics.unlabelled import Perplexity, perplexity


@dataclass(frozen=True)
class ByteCounts(Tunable):
    """This is the learner, which a spec names."""

    smoothing: float = 1.0


class ByteModel:
    def __init__(self, logs):
        self.logs = logs

    def score(self, line):
        return float(self.logs[list(line)].sum())

    def to_stored(self):
        return model_file.StoredModel("model of bytes", {}, {"logs": self.logs})

    def save(self, path):
        model_file.save(self, self.to_stored(), path)


@dataclass(frozen=True)
class CountBytes(Task):
    """Any rank can run this. It returns a row of counts for each line."""

    piece: Span

    def run(self, worker):
        return [np.bincount(list(line), minlength=256) for _, line in self.piece.lines()]


@dataclass(frozen=True, kw_only=True)
class ByteReport(Report):
    lines: int

    def training_lines(self):
        return [f"{self.lines} lines"]


class BytePipeline(Pipeline):
    def __init__(self, recipe, context):
        self.recipe, self.context = recipe, context
        data = {"the data": context.fingerprint(recipe.data)}
        self.count = context.stage("count", data, self._count, "each line's bytes", variant="")
        trained = data | settings_of(recipe, "learner", "fold")
        self.train = context.stage("train", trained, self._train, "their logs", [self.count])

    async def _count(self, build, stage):
        tasks = list(map(CountBytes, self.recipe.data.pieces(build.spool)))
        np.save(stage.folder / "counts", np.vstack(await build.pool.map(tasks, stage.kind)))
        return True

    def _counts(self, is_held_out):
        counts, fold = np.load(self.count.folder / "counts.npy"), self.recipe.fold
        if fold is None:
            return counts
        return counts[(fold.by_position(len(counts), "kth", "lines") == fold.index) == is_held_out]

    async def _train(self, build, stage):
        counts = self._counts(is_held_out=False)
        totals = counts.sum(axis=0) + self.recipe.learner.smoothing
        ByteModel(np.log10(totals / totals.sum()).astype(np.float32)).save(self.model_path)
        return len(counts)

    async def score_held_out(self, build):
        totals = self._counts(is_held_out=True).sum(axis=0)
        logs = self.recipe.revive(model_file.read(self.model_path)).logs
        return [Perplexity.of("", math.fsum(totals * logs), int(totals.sum()), 0, False)]

    def report(self, basics):
        return ByteReport(**basics, warnings=[], lines=self.train.result())


class BytePrediction(Prediction):
    def __init__(self, model, text):
        self.model, self.inputs = model, [text]

    def pieces(self, spool):
        return self.inputs[0].pieces(spool)

    def apply(self, piece):
        return "".join(f"{self.model.score(line):.2f}\n" for _, line in piece.all_lines())


@dataclass(frozen=True, kw_only=True)
class ByteRecipe(Recipe):
    report_type = ByteReport
    default_metric = perplexity
    data: Text

    @classmethod
    def arguments(cls, learner):
        return {"cv"}

    @classmethod
    def convert(cls, given, folder):
        return given | {"data": checked_input(given["data"], Text, "data", "read.text(…)", folder)}

    def inputs(self):
        return [self.data]

    def pipeline(self, context):
        return BytePipeline(self, context)

    def revive(self, stored):
        model = ByteModel(stored.array("logs", np.float32, 256))
        return model_file.keeping_provenance(model, stored)

    def total(self, partial_scores):
        return Perplexity.total("the held-out lines", partial_scores)

    def prediction(self, model, request):
        return BytePrediction(model, self.data.at(request.data))


class Bytes(Part, learner=ByteCounts, recipe=ByteRecipe):
    """This is what `learn` returns."""

    def __call__(self, line):
        return self.trained().score(line.encode())
