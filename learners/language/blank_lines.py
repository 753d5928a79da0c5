"""Reads a text as the RNNLM toolkit does, in which a blank line is a sentence of no words."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from chares.learners.data.store import Array, write_arrays
from chares.learners.data.text import Text
from chares.learners.language.corpus import (
    END,
    END_WORD,
    LONGEST_RUN,
    START_WORD,
    Corpus,
    EncodedText,
    cut_runs,
    pieces_of,
)
from chares.learners.language.model import numbered, rows_of
from chares.native.arrays import Ints, Longs

_BLANK_LINE = re.compile(rb"(\n|\r(?!\n))[ \t\v\f]*[\r\n]")


@dataclasses.dataclass(frozen=True)
class ToolkitText(Text):
    """A network that trains on this text learns its blank lines too."""

    def options(self) -> str:
        """Its words are counted as a plain text's are, so the two have one fingerprint."""
        return Text(self.path, self.encoding, errors=self.errors).options()


def keeps_blank_lines(text: Text, spool: Path) -> bool:
    """Says whether the text has any blank line that is to count as a sentence."""
    if not isinstance(text, ToolkitText):
        return False
    # No piece is cut within white space, and so only a file's first can start with a blank line.
    return any(_BLANK_LINE.search(b"\n" + piece.checked()) for piece in text.split(spool))


def encoded(text: Text, spool: Path) -> Iterator[EncodedText]:
    """Yields the pieces of a text, with any blank lines that it keeps."""
    if keeps_blank_lines(text, spool):
        return _encoded_lines(text, spool, _sentences)
    return EncodedText.all_of([text], spool)


def verbatim(text: Text, spool: Path) -> Iterator[EncodedText]:
    """Does the same, but also takes `<s>` for a word, and a written `</s>` for one more end."""
    return _encoded_lines(text, spool, lambda words: [*words, END_WORD])


def _encoded_lines(
    text: Text, spool: Path, tokens_of: Callable[[list[bytes]], list[bytes]]
) -> Iterator[EncodedText]:
    for piece in pieces_of(text, spool, keeps_context=True):
        numbers, tokens = {END_WORD: END}, [END]
        for _, line in piece.all_lines():
            tokens += (numbers.setdefault(word, len(numbers)) for word in tokens_of(line.split()))
        if len(tokens) > 1:
            yield EncodedText(list(numbers), np.array(tokens, np.int32))


def _sentences(words: list[bytes]) -> list[bytes]:
    """Returns a line's sentences, each with one end. There is always at least one."""
    runs = itertools.groupby(filter(START_WORD.__ne__, words), END_WORD.__ne__)
    found = [word for is_words, run in runs if is_words for word in (*run, END_WORD)]
    return found or [END_WORD]


def write_with_blank_lines(path: Path, corpus: Corpus, text: Text, spool: Path) -> None:
    """Writes the corpus of a text again, in the same vocabulary but with the blank lines."""
    rows, counts = rows_of(corpus.keys, corpus.is_open), corpus.counts.copy()
    ends = [np.zeros(1, np.int64)]

    def tokens() -> Iterator[Ints]:
        yield np.array([END], np.int32)
        for each in encoded(text, spool):
            ends.append(ends[-1][-1] + each.ends[1:])
            yield numbered(each, rows)[0][1:]
        counts[END] = sum(map(len, ends)) - 1

    def cuts() -> Iterator[Longs]:
        yield cut_runs(np.concatenate(ends), LONGEST_RUN)

    # Writing the tokens is what finds the cuts and the count of the ends, so they come first.
    arrays: dict[str, Iterator[Array] | Array] = {"tokens": tokens(), "cuts": cuts()}
    keys = corpus.keys
    write_arrays(path, arrays | {"counts": counts, "offsets": keys.offsets, "bytes": keys.data})
