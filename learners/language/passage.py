"""Sentences as numbers. One END comes before the first, and one after each."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from chares.learners.data.span import Span
from chares.learners.data.text import Text, words_of
from chares.native.arrays import Ints, Longs, offsets_of

END, UNKNOWN = 0, 1  # in every vocabulary
START = -1  # of a sentence, where a text marks it
END_WORD, START_WORD, UNKNOWN_WORD = b"</s>", b"<s>", b"<unk>"
_MARKS = {END_WORD: END, START_WORD: START}
_LONG_PIECE, _SHORT_PIECE = 1 << 23, 1 << 19

Sentence = str | Sequence[str]


@dataclass(frozen=True)
class Passage:
    words: list[bytes]  # its own; the first is END_WORD
    tokens: Ints

    @staticmethod
    def of(sentences: Iterable[Sentence]) -> "Passage":
        """Each stays one sentence, even if it is empty."""
        numbers, tokens = {END_WORD: END}, [END]
        for sentence in sentences:
            tokens += (numbers.setdefault(word, len(numbers)) for word in words_in(sentence))
            tokens.append(END)
        return Passage(list(numbers), np.array(tokens, np.int32))

    @staticmethod
    def of_piece(piece: Span) -> "Passage":
        """It leaves out empty sentences, so it may have none."""
        found = words_of(piece)
        words = list(found.keys)
        numbers = [_MARKS.get(word, at) for at, word in enumerate(words, 1)]
        tokens = tidy(np.array([*numbers, END], np.int32)[found.tokens], END)
        return Passage([END_WORD, *words], np.insert(tokens, 0, END))

    @staticmethod
    def all_of(text: Text, spool: Path) -> Iterator["Passage"]:
        passages = map(Passage.of_piece, pieces_of(text, spool, keeps_context=True))
        return (each for each in passages if len(each.tokens) > 1)

    @property
    def ends(self) -> Longs:
        return np.flatnonzero(self.tokens == END)


def pieces_of(text: Text, spool: Path, keeps_context: bool) -> list[Span]:
    """A model that `keeps_context` forgets it at each cut, so its pieces are long."""
    size = _LONG_PIECE if keeps_context else _SHORT_PIECE
    return [piece for span in text.spans(spool) for piece in span.cut(size)]


def words_in(sentence: Sentence) -> list[bytes]:
    """Without any marks of its start and end. A string is split as a file's line is."""
    if isinstance(sentence, str):
        words = sentence.encode(errors="surrogatepass").split()
    else:
        try:
            words = [str.encode(word, errors="surrogatepass") for word in sentence]
        except TypeError:
            message = f"a sentence is a string or a list of words, not {sentence!r:.40}"
            raise TypeError(message) from None
    return [word for word in words if word not in _MARKS]


def tidy(tokens: Ints, before: int) -> Ints:
    """Without the marks of starts, and without empty sentences."""
    tokens = tokens[tokens != START]
    is_kept = (tokens != END) | (np.insert(tokens, 0, before)[:-1] != END)
    return np.compress(is_kept, tokens)


def cut_runs(ends: Longs, longest: int) -> Longs:
    """The places between runs: the `ends`, and more wherever those are too far apart."""
    runs = -(-np.diff(ends) // longest)
    within = np.arange(runs.sum()) - np.repeat(offsets_of(runs)[:-1], runs)
    return np.append(np.repeat(ends[:-1], runs) + longest * within, ends[-1:])
