"""Reads a model file of Mikolov's RNNLM toolkit, from its releases 0.3e to 0.4b.

Lines of `name: value` come first, and then the vocabulary, with a line of `number count word class`
for each word. The last hidden state and the weights follow, as text under headings or as floats.
"""

import re
from pathlib import Path
from typing import BinaryIO

import numpy as np

from chares import InputError, temporary_directory
from chares.learners.data import file_types
from chares.learners.data.model_file import StoredModel, key_arrays
from chares.learners.data.source import TextSource, open_binary
from chares.learners.data.store import Array
from chares.learners.language.corpus import END_WORD, UNKNOWN_WORD
from chares.native.arrays import Floats
from chares.native.lexicon import Keys

KIND = "network of the RNNLM toolkit"
_VERSION = 10
_START = re.compile(rb"(\xef\xbb\xbf)?\s*version: *\d+\s")
_HEADING = re.compile(rb"(?m)^(Hidden layer activation|Weights \w->\w|Direct connections):")
_BLOCK_BYTES = 1 << 22


def is_model(path: Path) -> bool:
    with open_binary(path) as file:
        try:
            return bool(_START.match(next(iter(file_types.decompressed_chunks("", file)), b"")))
        except (file_types.CorruptFileError, InputError):
            return False  # The reader of ARPA files explains these.


def read(path: Path, encoding: str | None = None, errors: str | None = None) -> StoredModel:
    """The encoding and the handler of errors apply to the words."""
    with temporary_directory() as spool:
        [plain] = TextSource(str(path), encoding, errors=errors).binaries(spool).values()
        with open_binary(plain) as file:
            return _Reader(path, file).model(encoding or "utf-8", errors or "strict")


class _Reader:
    def __init__(self, path: Path, file: BinaryIO) -> None:
        self._path, self._file, self._line = path, file, 0
        self._header: dict[str, str] = {}

    def model(self, encoding: str, errors: str) -> StoredModel:
        self._read_header()
        words, classes = self._number("vocabulary size", 1), self._number("class size", 1)
        hidden = self._number("hidden layer size", 1)
        compressed = self._number("compression layer size")
        names, class_of = self._vocabulary(words, classes, encoding, errors)
        shapes = [(1, hidden), (hidden, words + hidden), (compressed, hidden)]
        state, lower, compression, outputs = self._matrices(
            [*shapes, (words + classes, compressed or hidden)]
        )
        others = [at for at, name in enumerate(names) if at and name != UNKNOWN_WORD]
        unknown = names.index(UNKNOWN_WORD) if UNKNOWN_WORD in names else -1
        arrays: dict[str, Array] = {
            "indices": np.array([0, unknown, *others], np.int32),
            "class_starts": np.searchsorted(class_of, np.arange(class_of[-1] + 2)).astype(np.int64),
            "first_state": state[0],
            "inputs": lower[:, :words].T.copy(),
            "recurrent": lower[:, words:].T.copy(),
            "compression": compression.T.copy(),
            "outputs": outputs,
        }
        keys = Keys.of([END_WORD, UNKNOWN_WORD, *(names[at] for at in others)])
        independent = bool(self._number("independent sentences mode"))
        fields = {"independent": independent, "open": unknown >= 0, "classes": classes}
        return StoredModel(KIND, fields, arrays | key_arrays(keys), self._path)

    def _read_header(self) -> None:
        while (line := self._next_line().decode("utf-8-sig", "replace").strip()) != "Vocabulary:":
            name, _, value = line.partition(":")
            self._header[name] = value.strip()
        if (version := self._number("version")) != _VERSION:
            raise InputError(
                f"{self._path} has version {version} of the RNNLM toolkit's format, and chares "
                f"reads only version {_VERSION}, which its releases 0.3e to 0.4b write"
            )
        if self._number("direct connections"):
            raise InputError(
                f"{self._path} has direct connections (the toolkit's -direct, a maximum entropy "
                "model), which chares cannot read; use a network that was trained without them"
            )

    def _number(self, name: str, least: int = 0) -> int:
        value = self._header.get(name, "")
        if not re.fullmatch("[0-9]{1,18}", value) or int(value) < least:
            raise InputError(f"{self._path}: expected `{name}:` and a number of at least {least}")
        return int(value)

    def _next_line(self) -> bytes:
        for line in self._file:
            self._line += 1
            if line.strip():
                return line
        raise InputError(f"{self._path} is cut short, or lacks the line `Vocabulary:`")

    def _vocabulary(
        self, words: int, classes: int, encoding: str, errors: str
    ) -> tuple[list[bytes], list[int]]:
        class_of: dict[bytes, int] = {}
        last = 0
        while len(class_of) < words:
            found = re.fullmatch(rb"\s*(\d+)\s+\d+\s+(\S+)\s+(\d{1,9})\s*", self._next_line())
            if not found or found[1] != b"%d" % len(class_of):
                raise self._fault(
                    f"expected the number {len(class_of)}, a count, a word and a class"
                )
            try:
                name, own = found[2].decode(encoding, errors).encode(), int(found[3])
            except UnicodeError:
                advice = "name its encoding with encoding=, or to a command with --encoding"
                raise self._fault(f"the word is not {encoding}; {advice}") from None
            if name in class_of or (name == END_WORD) == bool(class_of):
                raise self._fault("expected </s> as the first word, and no word twice")
            if not last <= own <= min(last + bool(class_of), classes - 1):
                raise self._fault(f"the class {own} is out of order, or past the class size")
            class_of[name] = last = own
        return list(class_of), list(class_of.values())

    def _matrices(self, shapes: list[tuple[int, int]]) -> list[Floats]:
        if self._number("file format"):
            data = self._file.read()
            values = np.frombuffer(data, "<f4", len(data) // 4)
        else:
            values = self._numbers_in_text()
        sizes = [rows * columns for rows, columns in shapes]
        if len(values) != sum(sizes):
            raise InputError(
                f"{self._path} is damaged or cut short: its sizes call for {sum(sizes):,} weights, "
                f"and it has {len(values):,}"
            )
        if not np.isfinite(values).all():
            raise InputError(
                f"{self._path} has weights that are not finite, so its training failed"
            )
        return list(map(np.reshape, np.split(values, np.cumsum(sizes)[:-1]), shapes))

    def _numbers_in_text(self) -> Floats:
        blocks = [np.zeros(0, np.float32)]
        while block := self._file.read(_BLOCK_BYTES) + self._file.readline():
            block = _HEADING.sub(b"", block)
            try:
                blocks.append(np.array(list(map(float, block.split())), np.float32))
            except ValueError:
                raise self._first_non_number(block) from None
            self._line += block.count(b"\n")
        return np.concatenate(blocks)

    def _first_non_number(self, block: bytes) -> InputError:
        for line in block.split(b"\n"):
            self._line += 1
            try:
                list(map(float, line.split()))
            except ValueError:
                break
        return self._fault(f"expected a weight, not {line.decode(errors='replace')[:40]!r}")

    def _fault(self, message: str) -> InputError:
        return InputError(f"{self._path}, line {self._line}: {message}")
