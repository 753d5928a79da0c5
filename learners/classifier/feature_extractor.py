"""Runs a recipe's features, on examples or on sentences, with one set of upstream models."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

from chares.learners.classifier.settings import ClassifierSettings
from chares.learners.constraints import asking
from chares.learners.data.blocks import Block
from chares.learners.data.row import Example
from chares.learners.data.sentences import Sentences, SentenceSource
from chares.learners.data.source import Source
from chares.learners.features.extraction import Extractor, Supervision
from chares.learners.features.upstream import Models, extracting, using

if TYPE_CHECKING:
    from chares.native.tagging import Expansion


class FeatureExtractor:
    def __init__(self, recipe: ClassifierSettings, upstream: Models) -> None:
        self.recipe, self.upstream = recipe, upstream
        if recipe.is_tagger:
            from chares.learners.tagging.extractor import TokenExtractor

            self._tokens = TokenExtractor(recipe.features.values(), recipe.label)
        else:
            self.examples = Extractor(recipe.features)

    def of_piece(self, source: Source, piece: object, role: str | None) -> Block:
        """Extracts a piece. `role` says how to read its labels, and with None they are not read."""
        return self.of_pieces(source, [piece], role)

    def of_pieces(self, source: Source, pieces: list[object], role: str | None) -> Block:
        """Extracts one block. Sentences and numbered features come one piece at a time."""
        recipe = self.recipe
        with self.running():
            if isinstance(source, SentenceSource):
                return self._tokens.block(source.sentences(pieces[0]), recipe.learns_spans)
            labelling = recipe.labelling(role) if role else None
            weight = recipe.weight if role == "data" else None
            wanted = Supervision(recipe.label if labelling else None, labelling, weight)
            with extracting() if role == "data" and recipe.called_parts() else nullcontext() as now:
                return self.examples.of_pieces(source, pieces, wanted, now)

    def of_examples(
        self, examples: Iterable[tuple[int, Example]], place: Callable[[int], str]
    ) -> Block:
        with self.running():
            return self.examples.block(examples, place, Supervision())

    def of_sentences(self, sentences: Sentences) -> Callable[[int, int], "Expansion"]:
        with self.running():
            return self._tokens.expander(sentences)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Makes a classifier that a feature calls answer at once, even within a constraint."""
        with using(self.upstream), asking(None):
            yield
