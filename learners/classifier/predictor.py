"""A classifier's model, joined to its features and to the upstream models that those read."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

import chares
from chares.learners.classifier import models
from chares.learners.classifier.feature_extractor import FeatureExtractor
from chares.learners.classifier.held_out import HeldOut, example_hashes
from chares.learners.classifier.settings import ClassifierSettings
from chares.learners.classifier.signature import held_partners, held_upstream
from chares.learners.data.blocks import Block, Label, Labels, spelling
from chares.learners.data.frame import is_frame, rows_of
from chares.learners.data.indexed import Indexed
from chares.learners.data.model_file import StoredModel
from chares.learners.data.row import Example, as_example, is_missing
from chares.learners.data.sentences import Sentences, SentenceSource
from chares.learners.data.source import Source
from chares.learners.engine.folds import HELD_OUT_FOLDS
from chares.learners.engine.pipeline import Built
from chares.learners.features.dense import Vector
from chares.learners.features.extraction import INDICES, packed_indices
from chares.learners.features.feature import FeatureError
from chares.learners.features.graph import key_prefixes
from chares.learners.features.upstream import Models, Upstream, extraction, using
from chares.learners.features.values import JOINER
from chares.learners.linear.model import LinearModel
from chares.learners.linear.scorer import Candidates, Scorer
from chares.learners.settings import whole_number
from chares.native.arrays import Floats, Rows
from chares.native.features import LinearScorer, RowMaker
from chares.native.features.characters import encoded

if TYPE_CHECKING:
    from chares.learners.classifier.sentence_tagger import SentenceTagger
    from chares.learners.data.images import Images
    from chares.learners.tree.model import TreeModel

_BATCH, _SENTENCES = 2048, 1 << 14
Place = Callable[[int], str]
_EXAMPLE: Place = "example {}".format


class Predictor:
    """Applies a classifier's features and model to examples. Any number of threads can use one."""

    def __init__(
        self,
        recipe: ClassifierSettings,
        stored: StoredModel,
        upstream: Models | None = None,
        built: Built | None = None,
    ) -> None:
        """Uses the upstream models in `stored`, unless others are given.

        With `built`, each training example is answered by the fold's model that never saw it.
        """
        self.recipe, self.model = recipe, models.revive(stored, recipe)
        self._file, self._held_out = stored, HeldOut.open(built, recipe) if built else None
        if upstream is None:
            upstream = _revived(held_upstream(recipe, stored))
        self.extractor = FeatureExtractor(recipe, upstream)
        self.partners = _revived(held_partners(recipe, stored))
        graph = None if recipe.is_tagger else self.extractor.examples.graph
        self._text_column = graph.text_column if graph else None
        self._reads_only_text = bool(graph and graph.reads_only_text)
        self._reads_indices = [*recipe.features.values()] == [INDICES]
        self._word_tagger = self.tagger.in_kernels if recipe.is_tagger else None

    @property
    def labels(self) -> list[Label]:
        return self.model.labels if isinstance(self.model, Scorer) else self.model.tags

    @property
    def is_logistic(self) -> bool:
        return isinstance(self.model, Scorer) and self.model.logistic

    @property
    def runs_in_kernels(self) -> bool:
        """Whether it reads only text, and runs no code of the user's."""
        return self._reads_only_text and bool(self._kernel) and not self.recipe.constraints

    @functools.cached_property
    def tagger(self) -> "SentenceTagger":
        from chares.learners.classifier.sentence_tagger import SentenceTagger

        assert not isinstance(self.model, Scorer)
        return SentenceTagger(self.model, self.extractor, self._held_out)

    @property
    def tags_freely(self) -> bool:
        """Whether each token's tag is independent of the other tags."""
        decoder = self.tagger.model.decoder
        return decoder.ends[0] == decoder.ends[-1] and bool(decoder.allowed.all())

    def top_features(self, count: int) -> dict[Label, list[tuple[str, float]]]:
        found = self.model.top_features(whole_number("the count", count, 1, 2**31))
        return {
            label: [(self._title(key), weight) for key, weight in best] for label, best in found
        }

    def explanation(self, example: Example, label: Label | None) -> list[tuple[str, float]]:
        """Lists what each of an example's features adds to a label's score, the largest first."""
        model = self.model
        assert isinstance(model, Scorer)
        [block] = self._blocks([self.example(example)])
        scores = self.block_scores(block).of_all_labels(len(model.labels))
        column = int(model.margins(scores).argmax())
        if label is not None:
            if spelling(label) not in (known := list(map(spelling, model.labels))):
                raise chares.InputError(f"the model has no label {label!r}")
            column = known.index(spelling(label))
        found = [(self._title(key), amount) for key, amount in model.contributions(block, column)]
        blank = Rows(np.zeros(2, np.int64), np.zeros(0, np.int32), None)
        found.append(("the intercept", float(model.scores(blank)[0, column])))
        return sorted((each for each in found if each[1]), key=lambda each: -abs(each[1]))

    def _title(self, key: bytes | str) -> str:
        """Names a key as `words = free` or, if its feature is real, as `counts[free]`."""
        if isinstance(key, str):  # A tagger has named it already.
            name, _, value = key.partition(" = ")
        else:
            prefix, _, rest = key.partition(b"\0")
            name = self._names.get(prefix + b"\0") or prefix.decode(errors="replace")
            value = rest.decode(errors="replace").replace(JOINER, " ")
        if name in self.recipe.features and self.recipe.features[name].is_real:
            return f"{name}[{value}]"
        return key if isinstance(key, str) else f"{name} = {value}"

    @functools.cached_property
    def _names(self) -> dict[bytes, str]:
        return {prefix: name for name, prefix in key_prefixes(self.recipe.features).items()}

    def save(self, path: Path) -> None:
        self.with_partners().save(path)

    def with_partners(self) -> StoredModel:
        """Returns the model, holding the other classifiers that its constraints ask."""
        whole = self._file
        if parts := self.recipe.partners():
            with using(self.partners):
                whole = whole.holding("partners", [each.trained().to_stored() for each in parts])
            whole.fields["partner_titles"] = [each.title for each in parts]
        return whole

    def examples_in(self, given: Iterable[Example]) -> Iterator[Example]:
        return rows_of(given) if is_frame(given) else map(self.example, given)

    def example(self, given: Example) -> Example:
        if type(given) is list and self._word_tagger:
            return given
        if self._text_column and (isinstance(given, str | bytes) or is_missing(given)):
            return as_example({self._text_column: given})
        if self._reads_only_text and (isinstance(given, list) or is_frame(given)):
            raise TypeError(
                "this takes one example; for many, call predict or predict_probabilities"
            )
        return as_example(given)

    def answer(self, example: Example) -> Any:
        """Answers one example. That takes microseconds, so it avoids NumPy wherever it can."""
        if self._word_tagger:
            if (tags := self._word_tagger.tag(example)) is not None:
                return tags
        elif kernel := self._kernel:
            if (scores := kernel.scores_of_one(*self._fields(example))) is not None:
                return self._linear.answer(scores)
        elif self._row_maker and (row := self._row_maker.row(*self._fields(example))):
            return cast("TreeModel", self.model).answer_of_one(row[0])
        return self.unconstrained_answers([self.example(example)])[0]  # This names any fault.

    def top(self, example: Example, count: int) -> list[tuple[Label, float]]:
        """Returns one example's likeliest labels, with their probabilities."""
        if self._row_maker and (row := self._row_maker.row(*self._fields(example))):
            return cast("TreeModel", self.model).top_of_one(row[0], count)
        model, [found] = self.model, self._batches([self.example(example)])
        assert isinstance(model, Scorer)
        [best] = model.ranking(found.scores, count)
        labels = [model.labels[at] for at in found.numbers()[0, best]]
        return list(zip(labels, model.probabilities(found.scores)[0, best].tolist(), strict=True))

    def _fields(self, example: Example) -> tuple[bytes, list[float]]:
        """Returns one example as the kernels take it."""
        column, is_dict = self._text_column, type(example) is dict
        text = example.get(column) if is_dict else example
        if column and type(text) is str:
            return encoded(text), []
        if is_dict and self._reads_indices and (packed := packed_indices(example)):
            return packed
        amounts: list[float] = []
        try:
            with self.extractor.running():
                graph = self.extractor.examples.graph
                return graph.fields(self.example(example), {}, amounts), amounts
        except FeatureError as error:
            error.args = (f"{_EXAMPLE(0)}: {error}",)
            raise

    def answers(self, examples: Sequence[Example], place: Place = _EXAMPLE) -> list[Any]:
        """Returns the best answers that obey its constraints."""
        from chares.learners.constraints.declared import constrained_answers

        with using({**self.partners, self.recipe.origin: self}):
            own = _OwnClassifier(self)
            return constrained_answers(self.recipe.constraints, own, examples, place)

    def unconstrained_answers(
        self, examples: Iterable[Example], as_document: bool = False
    ) -> list[Any]:
        if isinstance(self.model, Scorer):
            return [x for found in self._batches(examples) for x in self.model.answers(*found)]
        answers: list[list[Label]] = []
        stream = iter(examples)
        while batch := list(itertools.islice(stream, None if as_document else _SENTENCES)):
            if (tags := self.tagger.tag_lists(batch)) is None:
                sentences = self.sentences(batch, len(answers), as_document)
                tags = sentences.cut(self.tag(sentences).listed())
            answers += tags
        return answers

    def scores(self, examples: Iterable[Example]) -> Floats:
        """Returns a row of scores for each example, or for each token of the sentences."""
        if isinstance(self.model, Scorer):
            width = len(self.labels) or 1
            parts = (found.of_all_labels(width) for found in self._batches(examples))
            return np.concatenate([np.zeros((0, width), np.float32), *parts])
        return self.tagger.scores(self.sentences(examples))

    def piece_scores(self, source: Source, piece: object) -> Candidates:
        if self._kernel is None or isinstance(source, Indexed):
            return self.block_scores(self.extractor.of_piece(source, piece, None))
        return self._kernel_scores(source.examples(piece), functools.partial(source.place, piece))

    def block_scores(self, block: Block, examples: Sequence[Example] = ()) -> Candidates:
        assert isinstance(self.model, Scorer)
        found = self.model.candidates(self.model.rows_of(block))
        if self._held_out:
            hashes, fold = example_hashes(block), self._fold_of_source(examples)
            for model, chosen in self._held_out.route(hashes, examples, self.model, fold):
                found.scores[chosen], among = model.candidates(model.rows_of(block).take(chosen))
                if found.among is not None and among is not None:
                    found.among[chosen] = among
        return found

    def sentences(
        self, given: Iterable[Example], first: int = 0, as_document: bool = False
    ) -> Sentences:
        assert isinstance(self.recipe.data, SentenceSource)
        names = self.recipe.data.names()
        return Sentences.of(given, names, lambda at: f"sentence {first + at}", as_document)

    def tag(self, sentences: Sentences) -> Labels:
        return self.tagger.tag(sentences)

    def _fold_of_source(self, examples: Sequence[Example]) -> int:
        """Returns the fold of the training example from which a feature has made these."""
        assert self._held_out is not None
        current = extraction.get()
        source = current.example if current else None
        if source is None or any(each is source for each in examples):
            return HELD_OUT_FOLDS
        try:
            hashes = example_hashes(self.extractor.of_examples([(0, source)], _EXAMPLE))
        except FeatureError:  # This part's features do not fit it, but its group may be known.
            hashes = np.zeros(1, np.uint64)
        return int(self._held_out.folds_of(hashes, [source])[0])

    def to_stored(self) -> StoredModel:
        return self._file

    @functools.cached_property
    def _linear(self) -> LinearModel:
        assert isinstance(self.model, LinearModel)
        return self.model

    @functools.cached_property
    def _kernel(self) -> LinearScorer | None:
        """Scores examples without making a block of them, where that is possible and quicker."""
        if not (isinstance(self.model, LinearModel) and self._can_skip_blocks):
            return None
        return self.model.scorer(self.extractor.examples.graph.native)

    @functools.cached_property
    def _row_maker(self) -> RowMaker | None:
        """Does as much for one example of a label tree's."""
        if not (self._file.kind == "label tree" and self._can_skip_blocks):
            return None
        return cast("TreeModel", self.model).row_maker(self.extractor.examples.graph.native)

    @property
    def _can_skip_blocks(self) -> bool:
        is_dense = any(isinstance(each, Vector) for each in self.recipe.features.values())
        return not (self._held_out or is_dense or self.recipe.data.has_images)

    def _kernel_scores(self, examples: Iterable[tuple[int, Example]], place: Place) -> Candidates:
        assert self._kernel is not None
        extractor = self.extractor.examples
        with self.extractor.running():
            packed = extractor.packed(examples, place)
        return Candidates(self._linear.by_label(extractor.run(self._kernel.scores, packed, place)))

    def _batches(self, examples: Iterable[Example]) -> Iterator[Candidates]:
        for first, batch in self._in_batches(examples):
            if self._kernel:
                yield self._kernel_scores(enumerate(batch, first), _EXAMPLE)
            else:
                block = self.extractor.of_examples(enumerate(batch, first), _EXAMPLE)
                yield self.block_scores(block, batch)

    def _blocks(self, examples: Iterable[Example]) -> Iterator[Block]:
        for first, batch in self._in_batches(examples):
            yield self.extractor.of_examples(enumerate(batch, first), _EXAMPLE)

    def _in_batches(self, examples: Iterable[Example]) -> Iterator[tuple[int, list[Example]]]:
        """Yields each batch after the number of its first example."""
        stream, first = iter(examples), 0
        while batch := list(itertools.islice(stream, _BATCH)):
            if self.recipe.data.has_images and (images := self.recipe.image_input(self._file)):
                batch = images.examples(batch, cast("Images", self.recipe.data))
            yield first, batch
            first += len(batch)


class _OwnClassifier:
    """Stands for a predictor's own classifier, where a constraint's solver asks for its answers."""

    name = "the classifier"

    def __init__(self, predictor: Predictor) -> None:
        self.recipe, self.identity = predictor.recipe, predictor.recipe.origin
        self._predictor = predictor

    def trained(self) -> Predictor:
        return self._predictor


def _revived(held: list[tuple[Upstream, StoredModel]]) -> Models:
    return {part.identity: part.revive(stored) for part, stored in held}
