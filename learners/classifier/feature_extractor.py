"""Runs a recipe's features, on examples or on sentences, with one set of upstream models."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from chares.learners.classifier.settings import ClassifierSettings
from chares.learners.constraints.logic import asking
from chares.learners.data.blocks import Block
from chares.learners.data.sentences import Sentences, SentenceSource
from chares.learners.data.source import Source
from chares.learners.features.extraction import extract, extract_piece
from chares.learners.features.upstream import Models, extracting, using
from chares.learners.tagging.extractor import Extractor
from chares.native.tagging import Expansion


class FeatureExtractor:
    def __init__(self, recipe: ClassifierSettings, upstream: Models) -> None:
        self.recipe, self.upstream = recipe, upstream
        if recipe.is_tagger:
            self.extractor = Extractor(recipe.features.values(), recipe.label)

    def of_piece(self, source: Source, piece: Any, role: str | None) -> Block:
        """Its labels are read as those of the `data`, the `dev` or the `test`, or not at all."""
        recipe = self.recipe
        with self._running():
            if isinstance(source, SentenceSource):
                return self.extractor.block(source.sentences(piece), recipe.learns_spans)
            labelling = recipe.labelling(role) if role else None
            with extracting() if role == "data" and recipe.called_parts() else nullcontext() as now:
                return extract_piece(source, piece, recipe.features, recipe.label, labelling, now)

    def of_examples(
        self, examples: Iterable[tuple[int, Any]], place: Callable[[int], str]
    ) -> Block:
        with self._running():
            return extract(examples, self.recipe.features, None, place)

    def of_sentences(self, sentences: Sentences) -> Callable[[int, int], Expansion]:
        with self._running():
            return self.extractor.expander(sentences)

    @contextmanager
    def _running(self) -> Iterator[None]:
        """A classifier that a feature calls answers at once, even within a constraint."""
        with using(self.upstream), asking(None):
            yield
