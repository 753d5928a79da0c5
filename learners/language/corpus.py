"""A language model's training text, as one file of numbers that every rank maps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from chares.learners.data import lexicon
from chares.learners.data.store import map_arrays, write_arrays
from chares.learners.language.passage import (
    END,
    END_WORD,
    START,
    START_WORD,
    UNKNOWN,
    UNKNOWN_WORD,
    cut_runs,
    tidy,
)
from chares.learners.language.recurrent import LONGEST_RUN
from chares.native.arrays import Ints, Longs
from chares.native.lexicon import Keys

MARKS = Keys.of([END_WORD, START_WORD, UNKNOWN_WORD])  # sorted


@dataclass(frozen=True)
class Corpus:
    keys: Keys  # END_WORD, UNKNOWN_WORD, and the rest with the commonest first
    counts: Longs
    tokens: Ints  # as in a passage
    cuts: Longs  # the place of the token before each run, and then of the last token

    @staticmethod
    def open(path: Path) -> "Corpus":
        arrays, _ = map_arrays(path)
        return Corpus(lexicon.open_keys(path), arrays["counts"], arrays["tokens"], arrays["cuts"])

    @property
    def is_open(self) -> bool:
        return bool(self.counts[UNKNOWN])

    def report_fields(self, model: str) -> dict[str, object]:
        """Returns what a report says of it, and of the `model` that was trained on it."""
        words, tokens = len(self.keys), len(self.tokens) - 1
        summary = f"{words:,} words in {tokens:,} tokens; {model}"
        return {"words": words, "tokens": tokens, "summary": summary, "warnings": []}


def write_corpus(path: Path, chosen: Keys, seen: Longs, pieces: Sequence[str]) -> None:
    """The `chosen` words are sorted, and include the MARKS. Only one piece is held at a time."""
    end, start, unknown = marks = chosen.find(MARKS)
    ranked = np.argsort(-seen, kind="stable")
    order = np.concatenate([[end, unknown], ranked[~np.isin(ranked, marks)]])
    rows = np.full(len(chosen) + 1, UNKNOWN, np.int32)  # the last is for words not chosen
    rows[order], rows[start] = np.arange(len(order)), START
    counts, ends = np.zeros(len(order), np.int64), [np.zeros(1, np.int64)]

    def tokens() -> Iterator[Ints]:
        yield np.array([last := END], np.int32)
        written = 1
        for block, _ in map(map_arrays, map(Path, pieces)):
            numbers = rows[lexicon.ids_in(chosen, Keys(block["key_offsets"], block["key_bytes"]))]
            some = tidy(np.append(numbers, np.int32(END))[block["tokens"]], last)
            counts[:] += np.bincount(some, minlength=len(counts))
            ends.append(np.flatnonzero(some == END) + written)
            written, last = written + len(some), some[-1] if len(some) else last
            yield some

    def cuts() -> Iterator[Longs]:
        yield cut_runs(np.concatenate(ends), LONGEST_RUN)

    keys = chosen.take(order)
    # In this order, since writing the tokens is what finds the rest.
    arrays: dict[str, Any] = {"tokens": tokens(), "cuts": cuts(), "counts": counts}
    write_arrays(path, {**arrays, "offsets": keys.offsets, "bytes": keys.data})
