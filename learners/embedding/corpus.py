"""Text as numbers on disk. It is split into words once, and streamed from then on."""

import bisect
import functools
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from chares import InputError, saved_as
from chares.learners.data import lexicon
from chares.learners.data.store import map_arrays, write_arrays
from chares.learners.engine.task_pool import FileTask, TaskWorker
from chares.native.arrays import Ints
from chares.native.lexicon import Keys
from chares.native.parse.words import LINE_END

END_WORD = b"</s>"  # word2vec.c's name for a line's end
_UNKNOWN = -2


@dataclass(frozen=True)
class EncodeWords(FileTask):
    """Renumbers a counted piece by the rows of the vocabulary, and drops the words outside it."""

    vocabulary: str
    piece: str
    output: str

    def run(self, worker: TaskWorker) -> None:
        block, _ = map_arrays(Path(self.piece))
        keys = Keys(block["key_offsets"], block["key_bytes"])
        ids = lexicon.ids_in(lexicon.open_keys(Path(self.vocabulary)), keys)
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
    """Files that each start with tokens, read as if they were one."""

    folder: str  # within the run's directory, which can be moved between a stop and the resume
    starts: list[int]  # of each file among all the tokens, and then the end of the last
    lines: int  # whose ends are among the tokens

    def __len__(self) -> int:
        return self.starts[-1]

    @staticmethod
    def file(folder: Path, number: int) -> Path:
        return folder / f"tokens-{number}"

    def read_into(self, directory: Path, start: int, room: Ints) -> Ints:
        """The part of the room that it fills. A mapping would keep what has been read in memory."""
        at, stop = start, min(start + len(room), len(self))
        while at < stop:
            number = bisect.bisect_right(self.starts, at) - 1
            end = min(stop, self.starts[number + 1])
            descriptor = os.open(_path(directory, self.folder, number), os.O_RDONLY)
            try:
                part = room[at - start : end - start]
                size = os.preadv(descriptor, [part.data], 4 * (at - self.starts[number]))
            finally:
                os.close(descriptor)
            if size < part.nbytes:  # the kernels would take what is left for words
                raise InputError(
                    f"{directory / self.folder} is cut short; start again with --fresh"
                )
            at = end
        return room[: at - start]


@functools.lru_cache(maxsize=1 << 14)
def _path(directory: Path, folder: str, number: int) -> bytes:
    """Kept, since making it takes longer than reading a chunk."""
    return bytes(TokenFiles.file(directory / folder, number))
