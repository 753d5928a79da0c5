"""What every language model can do. None changes, so any number of threads can use one."""

import functools
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chares import InputError
from chares.learners.data import model_file
from chares.learners.data.model_file import StoredModel, key_arrays
from chares.learners.data.outputs import checked_path
from chares.learners.data.source import TextSource, own_spool
from chares.learners.data.text import Text
from chares.learners.features.upstream import model_in_use
from chares.learners.fingerprints.upstream import Upstream
from chares.learners.language import rescoring
from chares.learners.language.nbest import NBest
from chares.learners.language.passage import (
    END,
    END_WORD,
    UNKNOWN,
    UNKNOWN_WORD,
    Passage,
    Sentence,
    words_in,
)
from chares.learners.language.rescoring import Rescoring, Weights
from chares.learners.metrics.unlabelled import Perplexity
from chares.learners.settings import listed, real_number, whole_number
from chares.native.arrays import Doubles, Ints
from chares.native.lexicon import Keys

# For each token that a passage predicts: its log10 probability, which for an unknown word is that
# of <unk>, and whether it is known.
Judged = tuple[Doubles, NDArray[np.bool_]]


class LanguageModel(Upstream, ABC):
    """The probability of each word, given those before it. Every score is a log10."""

    def __init__(self, keys: Keys, is_open: bool) -> None:
        self._keys = keys
        self._is_open = is_open  # it has met <unk>, which is then a word like any other

    @staticmethod
    def load(
        path: str | os.PathLike[str], *, encoding: str | None = None, errors: str | None = None
    ) -> "LanguageModel":
        """From a file that `save` wrote, or an ARPA file."""
        from chares.learners.language import arpa

        file = model_file.located(path)
        if file.is_file() and model_file.is_model(file):
            return LanguageModel.revive(model_file.read(file))
        return arpa.read(TextSource(str(file), encoding, errors=errors))

    def save(self, path: str | os.PathLike[str]) -> None:
        model_file.save(self, self.to_stored(), checked_path(self, path))

    def save_arpa(self, path: str | os.PathLike[str]) -> None:
        raise InputError(f"only an n-gram model can be written as ARPA, and not {self!r}")

    @functools.cached_property
    def words(self) -> list[str]:
        """The vocabulary, which starts with `</s>` and `<unk>`."""
        return [key.decode(errors="replace") for key in self._keys]

    def __contains__(self, word: object) -> bool:
        return isinstance(word, str) and word.encode(errors="surrogatepass") in self._rows

    def perplexity(
        self, text: Text | Iterable[Sentence], *, count_unknown: bool = False
    ) -> Perplexity:
        """Ends of sentences count. An unknown word is `<unk>` to the words after it, and is itself
        left out, unless `count_unknown`."""
        name = str(text) if isinstance(text, Text) else "the text"
        parts = [perplexity_of(self, each, count_unknown) for each in passages(text)]
        return Perplexity.total(name, parts)

    def score(self, sentence: Sentence, *, unknown: float | None = None) -> float:
        """Of the sentence and its end. A word outside the vocabulary gets the score `unknown`, or
        else that of `<unk>`."""
        return float(self.scores([sentence], unknown=unknown)[0])

    def scores(self, text: Text | Iterable[Sentence], *, unknown: float | None = None) -> Doubles:
        """The `score` of each sentence, and far sooner."""
        found = [np.zeros(0)]
        for passage in passages(text):
            logs, known = self._judge(passage, is_running=False)
            if unknown is not None:
                logs[~known] = real_number("unknown=", unknown, -math.inf, 0)
            found.append(np.add.reduceat(logs, passage.ends[:-1]))
        return np.concatenate(found)

    def next_word(self, start: Sentence = "") -> Doubles:
        """The probability of each of `words`, after the start of a sentence."""
        return self._chances(self._state_after(words_in(start)))

    def sample(
        self,
        sentences: int = 1,
        *,
        start: Sentence = "",
        temperature: float = 1.0,
        longest: int = 200,
        seed: int | None = None,
    ) -> list[str]:
        """Random sentences, which each go on from `start` for at most `longest` words."""
        real_number("temperature=", temperature, 1e-3, 1e3)
        whole_number("longest=", longest, 1, 2**63 - 1)
        random, given, found = np.random.default_rng(seed), words_in(start), []
        state = self._state_after(given)
        for _ in range(whole_number("the number of sentences", sentences, 0, 2**63 - 1)):
            words = list(given)
            drawn = iter(self._draw(state, random, temperature).__next__, END_WORD)
            words += (word for _, word in zip(range(longest), drawn, strict=False))
            found.append(b" ".join(words).decode(errors="replace"))
        return found

    def interpolate(
        self,
        other: "LanguageModel",
        *,
        dev: Text | Iterable[Sentence] | None = None,
        weight: float | None = None,
    ) -> "LanguageModel":
        """A mixture, in which this model has the given `weight`, or the best one for `dev`."""
        from chares.learners.language.mixture import Mixture

        if not isinstance(other := getattr(other, "model", other), LanguageModel):
            raise TypeError(f"interpolate takes another language model, not {other!r:.40}")
        if (dev is None) == (weight is None):
            raise TypeError("interpolate takes either dev=, to tune the weight on, or weight=")
        if dev is None:
            weight = real_number("weight=", weight, 0, 1)
            return Mixture([self, other], [weight, 1 - weight])
        return Mixture.tuned([self, other], passages(dev))

    def rescore(
        self,
        lists: NBest,
        *,
        dev: NBest | Sequence[NBest] | None = None,
        weights: Weights | None = None,
    ) -> Rescoring:
        """Chooses anew from n-best lists, with weights tuned on `dev` or from an earlier result."""
        if (dev is None) == (weights is None):
            raise TypeError("rescore takes either dev=, to tune the weights on, or weights=")
        if not isinstance(weights, Weights | None):
            raise TypeError(f"weights= takes those of an earlier result, not {weights!r:.40}")
        tuning = listed(dev)
        if not all(isinstance(each, NBest) for each in (lists, *tuning)):
            raise TypeError("rescore takes lists from read.nbest(…)")
        with own_spool() as spool:
            asked, *known = (each.load(spool) for each in (lists, *tuning))
        return rescoring.rescore(self._judge, asked, weights or rescoring.tune(self._judge, known))

    @property
    def keeps_context(self) -> bool:
        """Whether a sentence of running text is scored by those before it."""
        return False

    @abstractmethod
    def _judge(self, passage: Passage, is_running: bool) -> Judged:
        """In running text, a model may remember the sentences before."""

    @abstractmethod
    def _advance(self, state: Any, word: bytes) -> Any:
        """A text starts with the state None, and then END_WORD."""

    @abstractmethod
    def _chances(self, state: Any) -> Doubles: ...

    @abstractmethod
    def to_stored(self) -> StoredModel: ...

    @staticmethod
    def revive(stored: StoredModel) -> "LanguageModel":
        from chares.learners.language import mixture, ngram, recurrent

        for each in (recurrent, ngram, mixture):
            if stored.kind == each.KIND:
                model: LanguageModel = each.revive(stored)
                return model_file.keeping_provenance(model, stored)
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

    def _stored_as(self, kind: str, fields: dict[str, Any], arrays: dict[str, Any]) -> StoredModel:
        return StoredModel(kind, fields | {"open": self._is_open}, arrays | key_arrays(self._keys))

    def _state_after(self, words: list[bytes]) -> Any:
        return functools.reduce(self._advance, [END_WORD, *words], None)

    def _draw(self, state: Any, random: np.random.Generator, temperature: float) -> Iterator[bytes]:
        while True:
            chances = self._chances(state)
            sums = np.cumsum((chances / chances.max()) ** (1 / temperature))
            yield (word := self._keys.key(int(sums.searchsorted(random.random() * sums[-1]))))
            state = self._advance(state, word)


def perplexity_of(
    model: LanguageModel, passage: Passage, count_unknown: bool = False
) -> Perplexity:
    """Returns the partial score of one passage, which has no name."""
    logs, known = model._judge(passage, is_running=True)
    counted = logs if count_unknown else logs[known]
    return Perplexity.of("", float(counted.sum()), len(counted), int((~known).sum()), count_unknown)


def passages(text: Text | Iterable[Sentence]) -> Iterator[Passage]:
    if isinstance(text, Text):
        with own_spool() as spool:
            yield from Passage.all_of(text, spool)
    elif isinstance(text, str | bytes | os.PathLike) or not isinstance(text, Iterable):
        raise TypeError(f"expected read.text(path) or a list of sentences, not {text!r:.40}")
    elif len((passage := Passage.of(text)).tokens) > 1:
        yield passage


def rows_of(keys: Keys, is_open: bool) -> dict[bytes, int]:
    return {key: row for row, key in enumerate(keys) if is_open or row != UNKNOWN}


def numbered(passage: Passage, rows: dict[bytes, int]) -> tuple[Ints, NDArray[np.bool_]]:
    """Its tokens in a model's vocabulary, and whether each that is predicted is known."""
    tokens = np.array([rows.get(word, -1) for word in passage.words], np.int32)[passage.tokens]
    return np.where(tokens < 0, np.int32(UNKNOWN), tokens), tokens[1:] >= 0


def stored_words(stored: StoredModel) -> tuple[Keys, bool]:
    keys = stored.keys()
    marks = len(keys) > UNKNOWN and (keys.key(END), keys.key(UNKNOWN)) == (END_WORD, UNKNOWN_WORD)
    stored.check(marks and len(set(keys)) == len(keys), "key_bytes")
    return keys, stored.field("open", bool)
