"""The base class of language models, and mixtures of them.

A model never changes, so any number of threads can use it.
"""

import functools
import itertools
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from chares import InputError, temporary_directory
from chares.learners.data import model_file
from chares.learners.data.model_file import StoredModel
from chares.learners.data.outputs import checked_path
from chares.learners.data.source import TextSource
from chares.learners.data.text import Text
from chares.learners.features.upstream import Upstream, model_in_use
from chares.learners.language import arpa, rescoring, toolkit_file
from chares.learners.language.corpus import (
    END,
    END_WORD,
    UNKNOWN,
    UNKNOWN_WORD,
    EncodedText,
    Sentence,
    TokenScores,
    words_in,
)
from chares.learners.language.nbest import NBest
from chares.learners.language.rescoring import Rescoring, Weights
from chares.learners.metrics.unlabelled import Perplexity
from chares.learners.settings import listed, real_number, whole_number
from chares.native.arrays import Doubles, Ints, Longs
from chares.native.lexicon import Keys

_MOST_STEPS, _SETTLED = 1000, 1e-6
_LEAST_PROBABILITY = 1e-300

# What a model remembers of the words so far. Each kind of model has its own type for it.
State = Any


class LanguageModel(Upstream, ABC):
    """Gives the probability of each word after those before it. Every score is a log10."""

    _KIND: ClassVar[str] = "language model"  # A subclass's files record this.
    # If this is not set, a word that the model alone knows is unknown to a mixture.
    _adds_words: ClassVar[bool] = True

    def __init__(self, keys: Keys, is_open: bool) -> None:
        self._keys = keys
        self._is_open = is_open  # If so, training met <unk>, which is a word like any other.

    @staticmethod
    def load(
        path: str | os.PathLike[str], *, encoding: str | None = None, errors: str | None = None
    ) -> "LanguageModel":
        """Reads a file that `save` wrote, an ARPA file, or a model of the RNNLM toolkit."""

        file = model_file.located(path)
        if file.is_file() and model_file.is_model(file):
            return LanguageModel.revive(model_file.read(file, mapped=True, checked=True))
        if file.is_file() and toolkit_file.is_model(file):
            return LanguageModel.revive(toolkit_file.read(file, encoding, errors))
        return LanguageModel.revive(arpa.read(TextSource(str(file), encoding, errors=errors)))

    def save(self, path: str | os.PathLike[str]) -> None:
        model_file.save(self, self.to_stored(), checked_path(self, path))

    def save_arpa(self, path: str | os.PathLike[str]) -> None:
        raise InputError(f"only an n-gram model can be written as ARPA, and not {self!r}")

    def quantised(self) -> "LanguageModel":
        """Returns a smaller n-gram model, with 8 bits for each value above the unigrams."""
        raise InputError(f"only an n-gram model can be quantised, and not {self!r}")

    @functools.cached_property
    def words(self) -> list[str]:
        """The vocabulary, which starts with `</s>` and `<unk>`."""
        return [key.decode(errors="replace") for key in self._keys]

    def __contains__(self, word: object) -> bool:
        return isinstance(word, str) and word.encode(errors="surrogatepass") in self._rows

    def perplexity(
        self, text: Text | Iterable[Sentence], *, count_unknown: bool = False
    ) -> Perplexity:
        """Returns the perplexity of a text, counting the end of each sentence.

        An unknown word is `<unk>` to the words after it. It is itself left out of the figure,
        unless `count_unknown` is set.
        """
        name = str(text) if isinstance(text, Text) else "the text"
        parts = [perplexity_of(self, each, count_unknown) for each in encoded_pieces(text)]
        return Perplexity.total(name, parts)

    def score(self, sentence: Sentence, *, unknown: float | None = None) -> float:
        """Returns the log10 probability of the sentence and its end. A word outside the vocabulary
        gets the score `unknown`, or else that of `<unk>`."""
        return float(self.scores([sentence], unknown=unknown)[0])

    def scores(self, text: Text | Iterable[Sentence], *, unknown: float | None = None) -> Doubles:
        """Returns the `score` of each sentence, far faster than a call for each would."""
        found = [np.zeros(0)]
        for encoded in encoded_pieces(text):
            logs, known = self.score_tokens(encoded, is_running=False)
            if unknown is not None:
                logs[~known] = real_number("unknown=", unknown, -math.inf, 0)
            found.append(np.add.reduceat(logs, encoded.ends[:-1]))
        return np.concatenate(found)

    def score_lines(self, text: bytes) -> Doubles:
        """Returns a row for each line, with its score, its tokens and its unknown words."""
        encoded = EncodedText.of(map(bytes.decode, text.splitlines()))
        logs, known = self.score_tokens(encoded, is_running=False)
        return np.add.reduceat(np.stack([logs, np.ones(len(logs)), ~known], 1), encoded.ends[:-1])

    def start(self) -> State:
        """Returns the state at the start of a sentence, for `advance`."""
        return self._state_after([])

    def advance(self, state: State, word: str) -> tuple[float, State]:
        """Returns the score of a word, or of `</s>`, after a state; and then the next state."""
        key = word.encode(errors="surrogatepass")
        probability = self._next_probabilities(state)[self._rows.get(key, UNKNOWN)]
        return math.log10(max(probability, _LEAST_PROBABILITY)), self._advance(state, key)

    def next_word(self, start: Sentence = "") -> Doubles:
        """Returns the probability of each of `words`, after the given start of a sentence."""
        return self._next_probabilities(self._state_after(words_in(start)))

    def sample(
        self,
        sentences: int = 1,
        *,
        start: Sentence = "",
        temperature: float = 1.0,
        longest: int = 200,
        seed: int | None = None,
    ) -> list[str]:
        """Returns random sentences, each of which continues `start` for at most `longest` words."""
        real_number("temperature=", temperature, 1e-3, 1e3)
        whole_number("longest=", longest, 1, 2**63 - 1)
        random, given, found = np.random.default_rng(seed), words_in(start), []
        state = self._state_after(given)
        for _ in range(whole_number("the number of sentences", sentences, 0, 2**63 - 1)):
            drawn = itertools.islice(self._draw(state, random, temperature), longest)
            words = [*given, *itertools.takewhile(END_WORD.__ne__, drawn)]
            found.append(b" ".join(words).decode(errors="replace"))
        return found

    def interpolate(
        self,
        other: "LanguageModel",
        *,
        dev: Text | Iterable[Sentence] | None = None,
        weight: float | None = None,
    ) -> "LanguageModel":
        """Returns a mixture in which this model has the given `weight`, or the best for `dev`."""

        if not isinstance(other := getattr(other, "model", other), LanguageModel):
            raise TypeError(f"interpolate takes another language model, not {other!r:.40}")
        if (dev is None) == (weight is None):
            raise TypeError("interpolate takes either dev=, to tune the weight on, or weight=")
        if dev is None:
            weight = real_number("weight=", weight, 0, 1)
            return Mixture([self, other], [weight, 1 - weight])
        return Mixture.tuned([self, other], encoded_pieces(dev))

    def rescore(
        self,
        lists: NBest,
        *,
        dev: NBest | Sequence[NBest] | None = None,
        weights: Weights | None = None,
    ) -> Rescoring:
        """Reranks n-best lists, with weights that are tuned on `dev` or from an earlier result."""
        if (dev is None) == (weights is None):
            raise TypeError("rescore takes either dev=, to tune the weights on, or weights=")
        if not isinstance(weights, Weights | None):
            raise TypeError(f"weights= takes those of an earlier result, not {weights!r:.40}")
        tuning = listed(dev)
        if not all(isinstance(each, NBest) for each in (lists, *tuning)):
            raise TypeError("rescore takes lists from read.nbest(…)")
        with temporary_directory() as spool:
            asked, *known = (each.load(spool) for each in (lists, *tuning))
        weights = weights or rescoring.tune(self.score_tokens, known)
        return rescoring.rescore(self.score_tokens, asked, weights)

    def indices_of(self, encoded: EncodedText) -> Ints:
        """Returns each token's number in the model's own list of words, or -1 if it has none."""
        rows = np.array([self._rows.get(word, -1) for word in encoded.words], np.int32)
        return rows[encoded.tokens]

    def endless_text(self, random: np.random.Generator) -> Iterator[bytes]:
        """Yields random words for ever, with END_WORD after each sentence."""
        return self._draw(self._state_after([]), random, 1.0)

    @property
    def keeps_context(self) -> bool:
        """Says whether the score of a sentence in running text depends on those before it."""
        return False

    @abstractmethod
    def score_tokens(self, encoded: EncodedText, is_running: bool) -> TokenScores:
        """Scores each token. If the text `is_running`, a model may remember earlier sentences."""

    @abstractmethod
    def _advance(self, state: State, word: bytes) -> State:
        """Returns the state after a word. A text starts with the state None, and then END_WORD."""

    @abstractmethod
    def _next_probabilities(self, state: State) -> Doubles:
        """Returns the probability of each word of the vocabulary, as the next word."""

    @abstractmethod
    def to_stored(self) -> StoredModel: ...

    @classmethod
    @abstractmethod
    def build_from(cls, stored: StoredModel) -> Self: ...

    @staticmethod
    def revive(stored: StoredModel) -> "LanguageModel":
        kinds = LanguageModel.__subclasses__()  # Importing the package defines them all.
        for kind in kinds:
            if stored.kind == kind._KIND != LanguageModel._KIND:
                return model_file.keeping_provenance(kind.build_from(stored), stored)
            kinds += kind.__subclasses__()
        raise InputError(f"{stored.path} holds a {stored.kind}, not a language model")

    title = "the language model"

    def trained(self) -> "LanguageModel":
        copy = model_in_use(self)
        return self if copy is None else copy

    def fingerprint_parts(self) -> list[object]:
        return [self.to_stored().checksum()]

    @functools.cached_property
    def _rows(self) -> dict[bytes, int]:
        return rows_of(self._keys, self._is_open)

    def _state_after(self, words: list[bytes]) -> State:
        return functools.reduce(self._advance, [END_WORD, *words], None)

    def _draw(
        self, state: State, random: np.random.Generator, temperature: float
    ) -> Iterator[bytes]:
        while True:
            probabilities = self._next_probabilities(state)
            sums = np.cumsum((probabilities / probabilities.max()) ** (1 / temperature))
            word = self._keys.key(int(sums.searchsorted(random.random() * sums[-1])))
            yield word
            state = self._advance(state, word)


class Mixture(LanguageModel):
    """Interpolates language models linearly.

    The vocabulary is the union of theirs. A model gives nothing to a word that only others know, so
    the probabilities still sum to 1.
    """

    _KIND = "mixture of language models"

    def __init__(self, parts: Sequence[LanguageModel], weights: Sequence[float]) -> None:
        super().__init__(*self.vocabulary_of(parts))
        self._parts, self.weights = list(parts), list(weights)

    @staticmethod
    def vocabulary_of(parts: Sequence[LanguageModel]) -> tuple[Keys, bool]:
        """Returns the union of the models' words, and whether any of them met <unk>."""
        words = dict.fromkeys(word for part in parts for word in part._keys)
        return Keys.of(list(words)), any(part._is_open for part in parts)

    def replacing_first(self, parts: Sequence[LanguageModel]) -> "Mixture":
        """Returns a mixture of the same weights, with these in place of its first models."""
        return Mixture([*parts, *self._parts[len(parts) :]], self.weights)

    @staticmethod
    def tuned(parts: Sequence[LanguageModel], text: Iterable[EncodedText]) -> "Mixture":
        """Fits the weights by expectation-maximisation, on the words that any model knows."""
        each = [_part_probabilities(parts, encoded, True) for encoded in text]
        if not each:
            raise InputError("the text to tune the weights on has no sentences")
        probabilities = np.hstack([found[:, known] for found, known in each])
        weights = np.full(len(parts), 1 / len(parts))
        for _ in range(_MOST_STEPS):
            before = weights
            weights = weights * (probabilities / (weights @ probabilities)).mean(axis=1)
            if abs(weights - before).max() < _SETTLED:
                break
        return Mixture(parts, weights.tolist())

    def __repr__(self) -> str:
        terms = (f"{x:.3f} × {y!r}" for x, y in zip(self.weights, self._parts, strict=True))
        return f"<{' + '.join(terms)}>"

    @property
    def keeps_context(self) -> bool:
        return any(part.keeps_context for part in self._parts)

    def score_tokens(self, encoded: EncodedText, is_running: bool) -> TokenScores:
        parts = list(itertools.compress(self._parts, self.weights))
        probabilities, known = _part_probabilities(parts, encoded, is_running)
        return np.log10(np.array([x for x in self.weights if x]) @ probabilities), known

    def _advance(self, state: list[State] | None, word: bytes) -> list[State]:
        states = state or [None] * len(self._parts)
        return [part._advance(each, word) for part, each in zip(self._parts, states, strict=True)]

    def _next_probabilities(self, state: list[State]) -> Doubles:
        total = np.zeros(len(self._keys))
        for at, part in enumerate(self._parts):
            total[self._places[at]] += self.weights[at] * part._next_probabilities(state[at])
        return total

    def to_stored(self) -> StoredModel:
        parts = (part.to_stored() for part in self._parts)
        return StoredModel(self._KIND, {"weights": self.weights}, {}).holding("parts", parts)

    @classmethod
    def build_from(cls, stored: StoredModel) -> Self:
        weights, parts = stored.items("weights", int, float), stored.held("parts")
        stored.check(len(weights) == len(parts) and all(0 <= x <= 1 for x in weights), "weights")
        stored.check(abs(sum(weights) - 1) < 1e-6, "weights")
        return cls(list(map(LanguageModel.revive, parts)), weights)

    @functools.cached_property
    def _places(self) -> list[Longs]:
        rows = self._rows | {UNKNOWN_WORD: UNKNOWN}
        return [np.array([rows[word] for word in part._keys]) for part in self._parts]


def _part_probabilities(
    parts: Sequence[LanguageModel], encoded: EncodedText, is_running: bool
) -> TokenScores:
    """Returns a row of probabilities for each model, and whether any model knows each token."""
    scores = [part.score_tokens(encoded, is_running) for part in parts]
    logs, knows = map(np.array, zip(*scores, strict=True))
    deciding = [at for at, part in enumerate(parts) if part._adds_words]
    known = np.logical_or.reduce(knows[deciding or slice(None)])
    return np.maximum(np.where(knows | ~known, 10**logs, 0), _LEAST_PROBABILITY), known


def perplexity_of(
    model: LanguageModel, encoded: EncodedText, count_unknown: bool = False
) -> Perplexity:
    """Returns the partial score of one piece of a text. The score has no name."""
    logs, known = model.score_tokens(encoded, is_running=True)
    counted = logs if count_unknown else logs[known]
    return Perplexity.of("", float(counted.sum()), len(counted), int((~known).sum()), count_unknown)


def encoded_pieces(text: Text | Iterable[Sentence]) -> Iterator[EncodedText]:
    if isinstance(text, Text):
        with temporary_directory() as spool:
            yield from EncodedText.all_of([text], spool)
    elif isinstance(text, str | bytes | os.PathLike) or not isinstance(text, Iterable):
        raise TypeError(f"expected read.text(path) or a list of sentences, not {text!r:.40}")
    else:
        encoded = EncodedText.of(text)
        if len(encoded.tokens) > 1:
            yield encoded


def rows_of(keys: Keys, is_open: bool) -> dict[bytes, int]:
    return {key: row for row, key in enumerate(keys) if is_open or row != UNKNOWN}


def numbered(encoded: EncodedText, rows: dict[bytes, int]) -> tuple[Ints, NDArray[np.bool_]]:
    """Returns the tokens in a model's vocabulary, and whether it knows each that is predicted."""
    tokens = np.array([rows.get(word, -1) for word in encoded.words], np.int32)[encoded.tokens]
    return np.where(tokens < 0, np.int32(UNKNOWN), tokens), tokens[1:] >= 0


def stored_words(stored: StoredModel) -> tuple[Keys, bool]:
    keys = stored.keys()
    marks = len(keys) > UNKNOWN and (keys.key(END), keys.key(UNKNOWN)) == (END_WORD, UNKNOWN_WORD)
    # Hashes that all differ show as much far sooner than a set of the words does.
    are_distinct = np.diff(np.sort(keys.hashes())).all() or len(set(keys)) == len(keys)
    stored.check(marks and are_distinct, "key_bytes")
    return keys, stored.field("open", bool)
