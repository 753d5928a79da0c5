"""Applies a tagger's model and features to sentences: their tags, scores and probabilities."""

import itertools
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

import chares
from chares.learners.classifier.feature_extractor import FeatureExtractor
from chares.learners.classifier.held_out import HeldOut, combined_hashes
from chares.learners.data.blocks import Label, Labels
from chares.learners.data.row import Example
from chares.learners.data.sentences import LONGEST_SENTENCE, Sentences, SentenceSource
from chares.learners.tagging.model import TaggerModel
from chares.learners.tagging.word_tagger import WordTagger, are_built_in
from chares.native.arrays import Doubles, Floats, Ints, Longs, Rows, offsets_of
from chares.native.tagging import Expansion

_RUN_TOKENS, _MOST_THREADS = 2048, 4

T = TypeVar("T")


class SentenceTagger:
    """The part of a `Predictor` that only a tagger has. Any number of threads can use one."""

    def __init__(
        self, model: TaggerModel, extractor: FeatureExtractor, held_out: HeldOut | None
    ) -> None:
        self.model, self._extractor, self._held_out = model, extractor, held_out
        self.in_kernels: WordTagger | None = None
        features, data = extractor.recipe.features.values(), extractor.recipe.data
        assert isinstance(data, SentenceSource)
        if not held_out and are_built_in(features):
            with extractor.running():
                self.in_kernels = WordTagger(features, model, data.names())

    def tag(self, sentences: Sentences) -> Labels:
        return self.model.written(
            Labels(self.model.labels, self._codes(sentences)), sentences.starts
        )

    def tag_lists(self, sentences: list[Example]) -> list[list[Label]] | None:
        """Tags lists of plain words or tuples in the quickest way, or returns None for others."""
        if not (quick := self.in_kernels) or set(map(type, sentences)) != {list}:
            return None
        starts = offsets_of(list(map(len, sentences)))
        if np.diff(starts).max() > LONGEST_SENTENCE:
            return None
        runs = _in_runs(starts, lambda first, stop: quick.tag_each(sentences[first:stop]))
        return None if None in runs else [tags for run in runs for tags in run or ()]

    def scores(self, sentences: Sentences) -> Floats:
        """Returns each token's score for each tag, given the tags that were chosen before it."""
        rows = self._row_maker(sentences)(0, len(sentences))
        codes = self._codes(sentences) if self._held_out else self._decoded(rows, sentences)
        return self.model.scores(rows, sentences.starts, codes)

    def marginals(self, sentences: Sentences) -> Doubles:
        """Returns each token's probability of each tag, as it is written."""
        rows = self._row_maker(sentences)(0, len(sentences))
        self._decoded(rows, sentences)  # It raises if no tags are allowed.
        return self.model.marginals(rows, sentences.starts)

    def best_sequences(self, sentence: Sentences, most: int) -> list[tuple[list[Label], float]]:
        rows = self._row_maker(sentence)(0, 1)
        self._decoded(rows, sentence)  # It raises if no tags are allowed.
        return self.model.best_sequences(rows, most)

    def with_chances(self, sentences: Sentences) -> tuple[Ints, Doubles | None]:
        """Returns the tags as they are learned and, from a CRF, their `span_chances`."""
        if not self.model.is_random_field or self._held_out:
            return self._codes(sentences), None
        rows_of = self._row_maker(sentences)

        def measure(first: int, stop: int) -> tuple[Ints, Doubles]:
            rows, starts = rows_of(first, stop), _starts_of(sentences, first, stop)
            codes = self.model.decode(rows, starts)
            return codes, self.model.span_chances(rows, starts, codes.clip(0))

        codes, chances = map(np.concatenate, zip(*_in_runs(sentences.starts, measure), strict=True))
        return self.model.checked(codes, sentences.place), chances

    def _decoded(self, rows: Rows, sentences: Sentences) -> Ints:
        return self.model.checked(self.model.decode(rows, sentences.starts), sentences.place)

    def _codes(self, sentences: Sentences) -> Ints:
        if self._held_out:
            expand = self._extractor.of_sentences(sentences)
            lines = [x for each in sentences.tokens for x in each] if self._held_out.groups else []
            firsts = [each[0] if each else None for each in lines]
            parts = _in_runs(
                sentences.starts, lambda x, y: self._decode_held_out(expand(x, y), firsts[x:y])
            )
        else:
            rows_of, decode = self._row_maker(sentences), self.model.decode
            parts = _in_runs(
                sentences.starts, lambda x, y: decode(rows_of(x, y), _starts_of(sentences, x, y))
            )
        return self.model.checked(np.concatenate(parts), sentences.place)

    def _row_maker(self, sentences: Sentences) -> Callable[[int, int], Rows]:
        """Returns a function that any thread can call for the rows of a run of sentences."""
        quickly = self.in_kernels.rows(sentences) if self.in_kernels else None
        expanders = [] if quickly else [self._extractor.of_sentences(sentences)]

        def rows_of(first: int, stop: int) -> Rows:
            if quickly and (rows := quickly(first, stop)) is not None:
                return rows
            if not expanders:
                expanders.append(self._extractor.of_sentences(sentences))
            return self.model.rows_from(expanders[0](first, stop).hashed())

        return rows_of

    def _decode_held_out(self, expansion: Expansion, first_tokens: Sequence[Example]) -> Ints:
        assert self._held_out is not None
        found, starts = expansion.hashed(), expansion.starts
        codes = np.empty(starts[-1], np.int32)
        hashes = combined_hashes(found.hashes, found.amounts, found.offsets[starts])
        for model, chosen in self._held_out.route(hashes, first_tokens, self.model):
            some, packed, tokens = model.some_sentences(found, starts, chosen)
            codes[tokens] = model.decode(model.rows_from(some), packed)
        return codes


def _starts_of(sentences: Sentences, first: int, stop: int) -> Longs:
    starts: Longs = sentences.starts[first : stop + 1] - sentences.starts[first]
    return starts


def _in_runs(starts: Longs, work: Callable[[int, int], T]) -> list[T]:
    """Works on a run of sentences at a time, which fits in the cache. The kernels free the GIL."""
    if starts[-1] <= _RUN_TOKENS:
        return [work(0, len(starts) - 1)]
    from concurrent.futures import ThreadPoolExecutor

    cuts = starts.searchsorted(np.arange(0, starts[-1], _RUN_TOKENS)).tolist()
    runs = itertools.pairwise(sorted({*cuts, len(starts) - 1}))
    with ThreadPoolExecutor(min(chares.usable_cores(), _MOST_THREADS)) as pool:
        return list(pool.map(lambda run: work(*run), runs))
