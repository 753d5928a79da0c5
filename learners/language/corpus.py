"""Text as token numbers: some sentences in memory, or a training corpus that every rank maps.

One END comes before the first sentence, and one after each.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from chares.learners.data import lexicon
from chares.learners.data.span import Span
from chares.learners.data.store import Array, map_arrays, write_arrays
from chares.learners.data.text import Text, words_of
from chares.native.arrays import Doubles, Ints, Longs, offsets_of
from chares.native.lexicon import Keys

END, UNKNOWN = 0, 1  # Every vocabulary gives them these numbers.
START = -1  # This stands for `<s>`, where a text marks the start of a sentence.
END_WORD, START_WORD, UNKNOWN_WORD = b"</s>", b"<s>", b"<unk>"
_MARKS = {END_WORD: END, START_WORD: START}
_LONG_PIECE, _SHORT_PIECE = 1 << 23, 1 << 19
MARKS = Keys.of([END_WORD, START_WORD, UNKNOWN_WORD])  # They are in sorted order.
# Gradients go back at most this many tokens, and a longer sentence is several runs.
LONGEST_RUN = 128

Sentence = str | Sequence[str]
# For each token that is predicted, it has the log10 probability and whether the word is known. An
# unknown word has the probability of <unk>.
TokenScores = tuple[Doubles, NDArray[np.bool_]]


@dataclass(frozen=True)
class EncodedText:
    """Holds some sentences as numbers into a vocabulary of their own."""

    words: list[bytes]  # The first is END_WORD.
    tokens: Ints

    @staticmethod
    def of(sentences: Iterable[Sentence]) -> "EncodedText":
        """Encodes the sentences. Each stays one sentence, even if it is empty."""
        numbers, tokens = {END_WORD: END}, [END]
        for sentence in sentences:
            tokens += (numbers.setdefault(word, len(numbers)) for word in words_in(sentence))
            tokens.append(END)
        return EncodedText(list(numbers), np.array(tokens, np.int32))

    @staticmethod
    def of_piece(piece: Span) -> "EncodedText":
        """Encodes a piece of a file. Empty sentences are left out, so there may be none."""
        found = words_of(piece)
        words = list(found.keys)
        numbers = [_MARKS.get(word, at) for at, word in enumerate(words, 1)]
        tokens = drop_empty_sentences(np.array([*numbers, END], np.int32)[found.tokens], END)
        return EncodedText([END_WORD, *words], np.insert(tokens, 0, END))

    @staticmethod
    def all_of(texts: Sequence[Text], spool: Path) -> Iterator["EncodedText"]:
        """Yields each piece of the texts that has any sentence."""
        pieces = (piece for text in texts for piece in pieces_of(text, spool, keeps_context=True))
        return (each for each in map(EncodedText.of_piece, pieces) if len(each.tokens) > 1)

    @property
    def ends(self) -> Longs:
        return np.flatnonzero(self.tokens == END)


def pieces_of(text: Text, spool: Path, keeps_context: bool) -> list[Span]:
    """A model that `keeps_context` forgets it at each cut, so its pieces are long."""
    size = _LONG_PIECE if keeps_context else _SHORT_PIECE
    return [piece for span in text.spans(spool) for piece in span.cut(size)]


def words_in(sentence: Sentence) -> list[bytes]:
    """Returns the words without `<s>` and `</s>`. A string is split as a file's line is."""
    if isinstance(sentence, str):
        words = sentence.encode(errors="surrogatepass").split()
    else:
        try:
            words = [str.encode(word, errors="surrogatepass") for word in sentence]
        except TypeError:
            message = f"a sentence is a string or a list of words, not {sentence!r:.40}"
            raise TypeError(message) from None
    return [word for word in words if word not in _MARKS]


def drop_empty_sentences(tokens: Ints, before: int) -> Ints:
    """Drops the marks of starts, and empty sentences. `before` is the token before the first."""
    tokens = tokens[tokens != START]
    is_kept = (tokens != END) | (np.insert(tokens, 0, before)[:-1] != END)
    return np.compress(is_kept, tokens)


def cut_runs(ends: Longs, longest: int) -> Longs:
    """Returns the cuts between runs: the `ends`, and more wherever those are too far apart."""
    runs = (np.diff(ends) + longest - 1) // longest
    within = np.arange(runs.sum()) - np.repeat(offsets_of(runs)[:-1], runs)
    return np.append(np.repeat(ends[:-1], runs) + longest * within, ends[-1:])


@dataclass(frozen=True)
class Corpus:
    keys: Keys  # END_WORD and UNKNOWN_WORD come first, and then the rest from the commonest down.
    counts: Longs
    tokens: Ints
    cuts: Longs  # These are the positions of the token before each run, and then of the last token.

    @staticmethod
    def open(path: Path) -> "Corpus":
        arrays, _ = map_arrays(path)
        return Corpus(lexicon.open_keys(path), arrays["counts"], arrays["tokens"], arrays["cuts"])

    @property
    def is_open(self) -> bool:
        return bool(self.counts[UNKNOWN])

    def report_fields(self, model: str, words: int | None = None) -> dict[str, object]:
        """Returns what a report says of it, and of the `model` that was trained on it."""
        words, tokens = words or len(self.keys), len(self.tokens) - 1
        summary = f"{words:,} words in {tokens:,} tokens; {model}"
        return {"words": words, "tokens": tokens, "summary": summary, "warnings": []}


def write_corpus(path: Path, chosen: Keys, seen: Longs, pieces: Sequence[str]) -> None:
    """Writes the corpus one piece at a time. The `chosen` words are sorted, and include MARKS."""
    end, start, unknown = marks = chosen.find(MARKS)
    ranked = np.argsort(-seen, kind="stable")
    order = np.concatenate([[end, unknown], ranked[~np.isin(ranked, marks)]])
    # The last row is for the words that were not chosen.
    rows = np.full(len(chosen) + 1, UNKNOWN, np.int32)
    rows[order], rows[start] = np.arange(len(order)), START
    counts, ends = np.zeros(len(order), np.int64), [np.zeros(1, np.int64)]

    def tokens() -> Iterator[Ints]:
        yield np.array([END], np.int32)
        written, last = 1, END
        for block, _ in map(map_arrays, map(Path, pieces)):
            numbers = rows[chosen.match(Keys(block["key_offsets"], block["key_bytes"]))]
            some = drop_empty_sentences(np.append(numbers, np.int32(END))[block["tokens"]], last)
            counts[:] += np.bincount(some, minlength=len(counts))
            ends.append(np.flatnonzero(some == END) + written)
            written += len(some)
            if len(some):
                last = some[-1]
            yield some

    def cuts() -> Iterator[Longs]:
        yield cut_runs(np.concatenate(ends), LONGEST_RUN)

    keys = chosen.take(order)
    # The order matters, since writing the tokens is what finds the cuts and the counts.
    arrays: dict[str, Iterable[Array] | Array] = {
        "tokens": tokens(),
        "cuts": cuts(),
        "counts": counts,
    }
    write_arrays(path, {**arrays, "offsets": keys.offsets, "bytes": keys.data})
