"""A back-off n-gram model."""

import dataclasses
import math
import os
from typing import Self

import numpy as np

from chares import InputError
from chares.learners.data.model_file import StoredModel
from chares.learners.data.outputs import checked_path
from chares.learners.language import arpa_writing, ngram_tables
from chares.learners.language.corpus import (
    UNKNOWN,
    EncodedText,
    Sentence,
    TokenScores,
    words_in,
)
from chares.learners.language.model import LanguageModel, stored_words
from chares.learners.language.quantising import quantised_level
from chares.learners.settings import real_number
from chares.native.arrays import Doubles
from chares.native.lexicon import Keys
from chares.native.ngram import NgramState, Tables


class NgramModel(LanguageModel):
    _KIND = ngram_tables.KIND

    def __init__(self, tables: Tables) -> None:
        super().__init__(tables.words, tables.is_open)
        self.tables = tables

    def __repr__(self) -> str:
        sizes = f"{len(self._keys):,} words, with {sum(self.tables.sizes):,} n-grams"
        return f"<{self.tables.order}-gram language model of {sizes}>"

    def save_arpa(self, path: str | os.PathLike[str]) -> None:
        arpa_writing.write(checked_path(self, path), self.tables)

    def quantised(self) -> "NgramModel":
        levels = list(map(quantised_level, self.tables.levels))
        return NgramModel(dataclasses.replace(self.tables, levels=levels))

    def score(self, sentence: Sentence, *, unknown: float | None = None) -> float:
        penalty = math.nan if unknown is None else real_number("unknown=", unknown, -math.inf, 0)
        if isinstance(sentence, str):
            return self.tables.score_sentence(sentence.encode(errors="surrogatepass"), penalty)
        text = b" ".join(words := words_in(sentence))
        if text.split() == words:
            return self.tables.score_sentence(text, penalty)
        return super().score([x.decode(errors="surrogatepass") for x in words], unknown=unknown)

    def start(self) -> NgramState:
        return self.tables.start()

    def advance(self, state: NgramState, word: str) -> tuple[float, NgramState]:
        log, after = self.tables.advance(state, word.encode(errors="surrogatepass"))
        if math.isnan(log):
            raise InputError(f"{state!r:.60} is not a state of {self!r}")
        return log, after

    def score_tokens(self, encoded: EncodedText, is_running: bool) -> TokenScores:
        tokens = self.tables.find(Keys.of(encoded.words))[encoded.tokens[1:]]
        known = tokens >= 0
        return self.tables.score_tokens(np.where(known, tokens, np.int32(UNKNOWN))), known

    def score_lines(self, text: bytes) -> Doubles:
        return self.tables.score_lines(text)

    def _advance(self, state: NgramState | None, word: bytes) -> NgramState:
        return self.tables.advance(state or self.tables.start(), word)[1]

    def _next_probabilities(self, state: NgramState) -> Doubles:
        return 10 ** self.tables.score_next_words(state)

    def to_stored(self) -> StoredModel:
        return ngram_tables.stored_form(self.tables)

    @classmethod
    def build_from(cls, stored: StoredModel) -> Self:
        return cls(ngram_tables.tables_in(stored, *stored_words(stored)))
