"""Applies a trained classifier to pieces of data that are read straight from their source."""

import bisect
import dataclasses
import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import chares
from chares.learners.classifier import models
from chares.learners.classifier.mistakes import Mistake, mistakes_among, surest_first
from chares.learners.classifier.predictor import Predictor
from chares.learners.classifier.settings import settings_named
from chares.learners.classifier.typed_data import typed_source
from chares.learners.data.blocks import Label, Labels
from chares.learners.data.folders import FolderPiece
from chares.learners.data.label_sets import as_set
from chares.learners.data.sentences import Sentences, SentenceSource
from chares.learners.data.source import Source, TextSource
from chares.learners.engine.applying import Evaluation, Printout, Request, RowPrediction
from chares.learners.engine.pipeline import Built, ModelFile
from chares.learners.engine.registry import models_of
from chares.learners.engine.task_pool import Task, TaskWorker
from chares.learners.linear.scorer import Candidates, Scorer
from chares.learners.metrics.classification import Scores, printable
from chares.learners.metrics.scoring import PartialScore
from chares.learners.settings import whole_number
from chares.native.arrays import Doubles, Ints, offsets_of

_EFFORT_ON_THREADS = 1 / 32  # Threads are quicker than starting ranks, up to 128 MB of text.
# These pieces are answered together, since a constraint's groups may span them.
Pieces = list[Any]
# These are a batch's score, and those of its mistakes that may be among the surest.
Findings = tuple[PartialScore, list[Mistake]]


class ClassifierEvaluation(Evaluation[Pieces, Findings]):
    def __init__(self, predictor: Predictor, request: Request) -> None:
        self._predictor, self._request, recipe = predictor, request, predictor.recipe
        self._top_features = (
            {} if request.heaviest is None else predictor.top_features(request.heaviest)
        )
        source = typed_source(predictor, request) if request.data else recipe.test
        if source is None and not self._top_features:
            raise chares.InputError(f"{request.name} has no test=; name the data after the spec")
        if request.mistakes is not None:
            whole_number("--mistakes", request.mistakes, 1, 2**63 - 1)
        if request.labels:
            from chares.learners.data.images import Images

            if not isinstance(source, Images):
                raise chares.InputError("--labels goes with DATA, for a spec that reads images")
            source = source.with_labels(request.labels)
        self.inputs: list[Source] = (
            [source.encoded(request.encoding, request.errors)] if source else []
        )
        if source and recipe.custom_metric:
            recipe.custom_metric.check_what_it_is_given()

    def pieces(self, spool: Path) -> list[Pieces]:
        return [x for source in self.inputs for x in batches(self._predictor, source, spool)]

    def apply(self, piece: Pieces) -> Findings:
        given, count = (self._predictor, self.inputs[0], piece), self._request.mistakes
        partial = score(*given)
        return partial, [
            x.sendable() for x in surest_first(mistakes(*given))[:count]
        ] if count else []

    def summarise(self, found: list[Findings]) -> Printout:
        fields, texts, scores = dict[str, object](), list[str](), [each for each, _ in found]
        if self.inputs:
            if not any(scores):
                raise chares.InputError(f"{self.inputs[0]} has no examples")
            total = self._predictor.recipe.scoring.combine(scores)
            fields, texts = dataclasses.asdict(total), [str(total)]
            if self._request.confusion and isinstance(total, Scores):
                texts.append(total.confusion_table())
        if count := self._request.mistakes:
            surest = surest_first(x for _, each in found for x in each)[:count]
            fields["mistakes"] = list(map(dataclasses.asdict, surest))
            texts.append("\n".join(map(str, surest)) or "It made no mistakes.")
        if self._top_features:
            fields["heaviest"], lines = self._top_features, []
            for label, features in self._top_features.items():
                lines += [printable(label), *(f"{y:10.3f}  {printable(x)}" for x, y in features)]
            texts.append("\n".join(lines))
        return fields, "\n\n".join(texts)


class ClassifierPrediction(RowPrediction):
    def __init__(self, predictor: Predictor, source: Source, request: Request) -> None:
        self._predictor, self.source, self._as_json = predictor, source, request.as_json
        self.inputs, self._top = [source], request.top
        if request.top is not None:
            whole_number("--top", request.top, 1, 2**63 - 1)
            if not predictor.recipe.gives_labels:
                request.refuse("top")
        if predictor.runs_in_kernels and isinstance(source, TextSource) and not request.as_json:
            self.uses_threads, self.effort = True, _EFFORT_ON_THREADS

    def pieces(self, spool: Path) -> list[Pieces]:
        return batches(self._predictor, self.source, spool)

    def apply(self, piece: Pieces) -> str | bytes | None:
        answers, found = self._answer(piece)
        if tagged := self._with_tags(piece[0], answers):
            return tagged if answers else None
        files = [name for each in piece if isinstance(each, FolderPiece) for name in each.files]
        if self._as_json:
            lines = list(map(json.dumps, self._objects(answers, found, files)))
        elif not files and not any(isinstance(each, list) for each in answers[:1]):
            lines = list(map(functools.cache(printable), answers))
        else:
            lines = []
            for row, answer in enumerate(answers):
                cells = answer if isinstance(answer, list) else [answer]
                if self._top:
                    cells = [" ".join(map(str, cells))]
                lines.append("\t".join(map(printable, [*files[row : row + 1], *cells])))
        return "".join(f"{line}\n" for line in lines) or None

    def _answer(self, piece: Pieces) -> tuple[list[Any], Candidates | None]:
        """With `--top`, an answer is a list of the likeliest labels."""
        if not self._top:
            return _answer(self._predictor, self.source, piece)
        model, found = self._predictor.model, _candidates(self._predictor, self.source, piece)
        assert isinstance(model, Scorer)
        best = np.take_along_axis(found.numbers(), model.ranking(found.scores, self._top), axis=1)
        return [[model.labels[at] for at in row] for row in best.tolist()], found

    def without_examples(self, piece: Pieces) -> bytes:
        return self._with_tags(piece[0], [])

    def _with_tags(self, piece: object, answers: list[Any]) -> bytes:
        """Returns a piece of a column file with one more column, and nothing for other formats."""
        if self._as_json or not isinstance(self.source, SentenceSource):
            return b""
        from chares.learners.data.conll import ConllPiece, with_column

        return with_column(piece, answers) if isinstance(piece, ConllPiece) else b""

    def column_names(self) -> list[str]:
        if isinstance(self.source, SentenceSource):
            raise chares.InputError(
                "--output and --keep are for rows, and a tagger reads sentences"
            )
        return ["prediction", "probability"] if self._gives_probabilities() else ["prediction"]

    def columns(self, piece: Pieces) -> list[list[Any]]:
        """Returns the answers, and their probabilities. A set of labels has a list of those."""
        answers, found = self._answer(piece)
        model, more = self._predictor.model, []
        assert isinstance(model, Scorer)
        assert found is not None
        if self._gives_probabilities():
            places = {label: at for at, label in enumerate(model.labels)}
            rows = zip(answers, found.numbers(), model.probabilities(found.scores), strict=True)
            more.append([_picked(y, z, _for_each(places.get, x)) for x, y, z in rows])
        if len(set(map(type, model.labels))) > 1:  # A column has one type.
            answers = [_for_each(str, answer) for answer in answers]
        return [answers, *more]

    def _gives_probabilities(self) -> bool:
        model = self._predictor.model
        return isinstance(model, Scorer) and model.has_probabilities

    def _objects(
        self, answers: list[object], found: Candidates | None, files: list[str]
    ) -> list[dict[str, object]]:
        objects: list[dict[str, object]] = [{"label": answer} for answer in answers]
        if files:
            objects = [{"name": x} | y for x, y in zip(files, objects, strict=True)]
        model = self._predictor.model
        if not (isinstance(model, Scorer) and model.labels and found):
            return objects
        tables: dict[str, NDArray[np.floating]] = {"scores": found.scores}
        if model.has_probabilities:
            tables["probabilities"] = model.probabilities(found.scores)
        numbers = found.numbers()
        if self._top:
            best = model.ranking(found.scores, self._top)
            tables = {name: np.take_along_axis(x, best, axis=1) for name, x in tables.items()}
            numbers = np.take_along_axis(numbers, best, axis=1)
        for row, fields in enumerate(objects):
            labels = [model.labels[at] for at in numbers[row].tolist()]
            for name, table in tables.items():
                fields[name] = dict(zip(labels, table[row].tolist(), strict=True))
        return objects


def _picked(labels: Ints, chances: Doubles, wanted: int | list[int]) -> Any:
    """Returns the probability of one label or of several, which is 0 if it was not a candidate."""
    return ((labels == np.array(wanted)[..., None]) @ chances).tolist()


def _for_each(function: Callable[[Label], object], answer: Label | list[Label]) -> Any:
    return list(map(function, answer)) if isinstance(answer, list) else function(answer)


@dataclasses.dataclass(frozen=True)
class ScorePieces(Task[PartialScore]):
    """Scores pieces of the test data under constraints, which need the examples themselves."""

    name: str
    model: ModelFile
    built: dict[str, Built]
    pieces: Pieces

    def run(self, worker: TaskWorker) -> PartialScore:
        recipe = settings_named(self.name)

        def load() -> Predictor:
            predictor = Predictor(recipe, self.model.read())
            predictor.partners = dict(models_of(recipe.partners(), self.built))
            return predictor

        assert recipe.test is not None
        predictor = worker.cached([self.name, self.model, self.built], load)
        return score(predictor, recipe.test, self.pieces)


def batches(predictor: Predictor, source: Source, spool: Path) -> list[Pieces]:
    recipe = predictor.recipe
    pieces = recipe.as_read_by(predictor.to_stored(), source).split(spool)
    return list(filter(None, recipe.batches(pieces)))


def _answer(
    predictor: Predictor, source: Source, pieces: Pieces
) -> tuple[list[Any], Candidates | None]:
    """Returns each answer and, unless it is a tagger's, the scores before any constraint."""
    if isinstance(source, SentenceSource):
        return [x for piece in pieces for x in _tags(predictor, source.sentences(piece))], None
    assert isinstance(predictor.model, Scorer)
    scores = _candidates(predictor, source, pieces)
    if not predictor.recipe.constraints:
        return predictor.model.answers(*scores), scores
    found = [list(source.examples(piece)) for piece in pieces]
    firsts = offsets_of(list(map(len, found))).tolist()

    def place(at: int) -> str:
        number = bisect.bisect(firsts, at) - 1
        return source.place(pieces[number], found[number][at - firsts[number]][0])

    return predictor.answers([x for each in found for _, x in each], place), scores


def _candidates(predictor: Predictor, source: Source, pieces: Pieces) -> Candidates:
    return Candidates.joined([predictor.piece_scores(source, piece) for piece in pieces])


def score(predictor: Predictor, source: Source, pieces: Pieces) -> PartialScore:
    recipe = predictor.recipe
    blocks = [predictor.extractor.of_piece(source, piece, "test") for piece in pieces]
    if not recipe.constraints:
        [block] = blocks
        return models.score_block(predictor.model, recipe.scoring, block)
    truth = Labels.of(
        [label for block in blocks if block.labels for label in block.labels.listed()]
    )
    answers, scores = _answer(predictor, source, pieces)
    if recipe.is_tagger:
        answers = [tag for tags in answers for tag in tags]
    chosen = Labels.of(list(map(as_set, answers)) if recipe.task == "multilabel" else answers)
    return models.score_answers(
        predictor.model, recipe.scoring, truth, chosen, blocks[0].starts, scores
    )


def mistakes(predictor: Predictor, source: Source, pieces: Pieces) -> list[Mistake]:
    if not predictor.recipe.gives_labels:
        raise chares.InputError("only a classifier of labelled examples lists its mistakes")
    answers, scores = _answer(predictor, source, pieces)
    assert scores is not None
    return mistakes_among(predictor, source, pieces, answers, scores)


def _tags(predictor: Predictor, sentences: Sentences) -> list[list[Label]]:
    if not predictor.recipe.constraints:
        return sentences.cut(predictor.tag(sentences).listed())
    lines = [line for document in sentences.tokens for line in document]
    return predictor.answers(lines, lambda at: sentences.place(int(sentences.starts[at])))
