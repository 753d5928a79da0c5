"""An embedding's vocabulary, and its corpus as files of token numbers that training streams."""

import bisect
import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from chares import InputError, saved_as
from chares.learners.data import lexicon
from chares.learners.data.span import Span
from chares.learners.data.store import Array, map_arrays, write_arrays, writing
from chares.learners.embedding.vectors import Vectors
from chares.learners.engine.counting import Counted
from chares.learners.engine.task_pool import FileTask, TaskWorker
from chares.native.arrays import Ints, Longs
from chares.native.lexicon import Keys
from chares.native.parse import LINE_END

END_WORD = b"</s>"  # This is word2vec.c's name for the end of a line.
_UNKNOWN = -2


@dataclass(frozen=True)
class Vocabulary:
    """Holds the words that get vectors, and the row of each in the table."""

    keys: Keys  # They are sorted.
    rows: Ints  # Each key has one.
    counts: Longs  # Each row has its word's count in this corpus.

    @staticmethod
    def of(keys: Keys, counts: Longs) -> "Vocabulary":
        """Gives the commonest words the first rows, so that the rows most in use share pages."""
        order = np.argsort(-counts, kind="stable")
        return Vocabulary(keys, np.argsort(order).astype(np.int32), counts[order])

    @property
    def words(self) -> Keys:
        return self.keys.take(np.argsort(self.rows))

    def write(self, path: Path) -> None:
        keys: dict[str, Array] = {"offsets": self.keys.offsets, "bytes": self.keys.data}
        write_arrays(path, keys | {"numbers": self.rows, "counts": self.counts})

    @staticmethod
    def open(path: Path) -> "Vocabulary":
        arrays, _ = map_arrays(path)
        return Vocabulary(lexicon.open_keys(path), arrays["numbers"], arrays["counts"])


def sorted_keys(vectors: Vectors | None) -> Keys:
    return Keys.of(sorted(vectors.encoded_words) if vectors else [])


def read_counts(spans: Sequence[Span]) -> Counted:
    """Reads word2vec.c's vocabulary file, which has a word and its count on each line."""
    counts: dict[bytes, int] = {}
    for span in spans:
        for line, text in span.lines():
            if len(cells := text.split()) != 2 or not cells[1].isdigit() or len(cells[1]) > 15:
                raise InputError(f"{span.place(line)}: expected a word and its count")
            counts[cells[0]] = counts.get(cells[0], 0) + int(cells[1])
    words = sorted(counts)
    return Keys.of(words), np.array([counts[word] for word in words], np.int64)


def write_counts(path: Path, vocabulary: Vocabulary, lines: int) -> None:
    """Writes word2vec.c's vocabulary file, whose first entry stands for the end of a line."""
    with writing(path) as file:
        entries = zip(vocabulary.words, vocabulary.counts.tolist(), strict=True)
        file.writelines(b"%s %d\n" % entry for entry in [(END_WORD, lines), *entries])


@dataclass(frozen=True)
class EncodeWords(FileTask):
    """Renumbers a counted piece by the rows of the vocabulary, and drops the words outside it."""

    vocabulary: str
    piece: str
    output: str

    def run(self, worker: TaskWorker) -> None:
        block, _ = map_arrays(Path(self.piece))
        keys = Keys(block["key_offsets"], block["key_bytes"])
        ids = lexicon.open_keys(Path(self.vocabulary)).match(keys)
        rows = np.where(ids >= 0, lexicon.open_numbers(Path(self.vocabulary))[ids], _UNKNOWN)
        [end] = keys.find(Keys.of([END_WORD]))
        if end >= 0:
            rows[end] = LINE_END
        tokens = np.append(rows, [LINE_END]).astype(np.int32).take(block["tokens"])
        lines = int(np.count_nonzero(tokens == LINE_END))
        write_arrays(Path(self.output), {"tokens": tokens[tokens != _UNKNOWN]}, notes=lines)


@saved_as("chares:TokenFiles")
@dataclass(frozen=True)
class TokenFiles:
    """Reads several files of tokens as if they were one."""

    folder: str  # It is relative to the run's directory, which may be moved before a resume.
    starts: list[int]  # These are each file's offset among all the tokens, and then the total.
    lines: int  # The end of each line counts as a token.

    def __len__(self) -> int:
        return self.starts[-1]

    @staticmethod
    def file(folder: Path, number: int) -> Path:
        return folder / f"tokens-{number}"

    def read_into(self, directory: Path, start: int, buffer: Ints) -> Ints:
        """Reads tokens into the buffer, and returns the part that they fill.

        The files are not mapped, since that would keep what has been read in memory.
        """
        at, stop = start, min(start + len(buffer), len(self))
        while at < stop:
            number = bisect.bisect_right(self.starts, at) - 1
            end = min(stop, self.starts[number + 1])
            descriptor = os.open(_path(directory, self.folder, number), os.O_RDONLY)
            try:
                part = buffer[at - start : end - start]
                size = os.preadv(descriptor, [part.data], 4 * (at - self.starts[number]))
            finally:
                os.close(descriptor)
            if size < part.nbytes:  # The kernels would take the rest of the buffer for words.
                raise InputError(
                    f"{directory / self.folder} is cut short; start again with --fresh"
                )
            at = end
        return buffer[: at - start]


@functools.lru_cache(maxsize=1 << 14)
def _path(directory: Path, folder: str, number: int) -> bytes:
    """The path is cached, since building it takes longer than reading a chunk."""
    return bytes(TokenFiles.file(directory / folder, number))
