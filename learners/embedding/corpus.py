"""Text as numbers on disk. It is split into words once, and streamed from then on."""

import bisect
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from chares.learners.data import lexicon
from chares.learners.data.source import Span
from chares.learners.data.store import map_arrays, write_arrays
from chares.learners.data.text import words_of
from chares.native.arrays import Ints
from chares.native.lexicon import Keys
from chares.native.parse.words import LINE_END

END_WORD = b"</s>"  # word2vec.c's name for a line's end
_UNKNOWN = -2


def count_words(piece: Span, path: str) -> None:
    words = words_of(piece)
    keys: dict[str, Any] = {"key_offsets": words.keys.offsets, "key_bytes": words.keys.data}
    write_arrays(Path(path), keys | {"key_counts": words.counts, "tokens": words.tokens})


def encode_words(lexicon_path: str, block_path: str, path: str) -> None:
    """Renumbers a counted piece by the rows of the vocabulary, and drops the words outside it."""
    block, _ = map_arrays(Path(block_path))
    keys = Keys(block["key_offsets"], block["key_bytes"])
    ids = lexicon.ids_in(lexicon.open_keys(Path(lexicon_path)), keys)
    rows = np.where(ids >= 0, lexicon.open_numbers(Path(lexicon_path))[ids], _UNKNOWN)
    [end] = keys.find(Keys.of([END_WORD]))
    if end >= 0:
        rows[end] = LINE_END
    tokens = np.append(rows, LINE_END).astype(np.int32).take(block["tokens"])
    lines = int(np.count_nonzero(tokens == LINE_END))
    write_arrays(Path(path), {"tokens": tokens[tokens != _UNKNOWN]}, notes=lines)


@dataclass(frozen=True)
class Corpus:
    """Files that each start with tokens, read as if they were one."""

    folder: str  # within the run's directory, which can be moved between a stop and the resume
    starts: list[int]  # of each file among all the tokens, and then the end of the last
    lines: int  # whose ends are among the tokens

    def __len__(self) -> int:
        return self.starts[-1]

    @staticmethod
    def file(folder: Path, number: int) -> Path:
        return folder / f"tokens-{number}"

    def read(self, directory: Path, start: int, stop: int) -> Ints:
        """Not through a mapping, so that what has been read takes up no memory."""
        parts, stop = [], min(stop, len(self))
        while start < stop:
            number = bisect.bisect_right(self.starts, start) - 1
            count = min(stop, self.starts[number + 1]) - start
            with open(self.file(directory / self.folder, number), "rb", buffering=0) as file:
                parts.append(os.pread(file.fileno(), 4 * count, 4 * (start - self.starts[number])))
            start += count
        return np.frombuffer(b"".join(parts), np.int32)
