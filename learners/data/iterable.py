"""Reads examples, or sentences, from any Python iterable."""

import itertools
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import msgpack
import xxhash

import chares
from chares.learners.data.conll import Conll
from chares.learners.data.jsonl import JsonLines
from chares.learners.data.row import Row
from chares.learners.data.sentences import Sentences, SentenceSource
from chares.learners.data.source import Source, spooled
from chares.learners.spec.fingerprint import digest

_PIECE_ITEMS, _ITEM_BYTES = 2048, 200


@dataclass(frozen=True)
class ItemPiece:
    start: int
    digest: str
    path: str | None  # of the items as msgpack, if they are plain data


class Items(Source):
    """Rank 0 spools plain data. Other objects cannot travel, so each rank takes its own from the
    spec, and checks that they are the same."""

    def __init__(self, items: Iterable[Any], columns: tuple[str, ...] | None) -> None:
        self._items, self._columns = items, columns
        self._is_spent = False
        self._digests: list[str] = []
        self._objects: dict[int, list[Any]] = {}
        self._packed: tempfile.TemporaryDirectory[str] | None = None

    def __str__(self) -> str:
        return f"the {type(self._items).__name__}"

    def definition(self) -> str:
        return self.fingerprint(Path()) if isinstance(self._items, Sized) else str(self)

    def size(self) -> int:
        return _ITEM_BYTES * len(self._items) + 1 if isinstance(self._items, Sized) else 0

    def fingerprint(self, spool: Path) -> str:
        self._scan()
        return digest([self._columns, self._digests])

    def split(self, spool: Path) -> list[ItemPiece]:
        if self._packed is None:
            self._scan()
        assert self._packed is not None
        pieces = []
        for number, each in enumerate(self._digests):
            path = None if number in self._objects else spooled(spool, each)
            if path:
                path.write_bytes(Path(self._packed.name, each).read_bytes())
            pieces.append(ItemPiece(number * _PIECE_ITEMS, each, str(path) if path else None))
        return pieces

    def examples(self, piece: ItemPiece) -> Iterator[tuple[int, Any]]:
        if piece.path:
            items = msgpack.unpackb(Path(piece.path).read_bytes(), strict_map_key=False)
        else:
            items = self._own(piece)
        for position, item in enumerate(items, piece.start):
            if self._columns and type(item) in (tuple, list):
                if len(item) != len(self._columns):
                    raise chares.InputError(
                        f"{self.place(piece, position)}: expected {len(self._columns)} values "
                        f"({', '.join(self._columns)}), found {len(item)}"
                    )
                item = dict(zip(self._columns, item, strict=True))
            yield position, Row(item) if isinstance(item, Mapping) else item

    def place(self, piece: ItemPiece, position: int) -> str:
        return f"{self}, item {position}"

    def at(self, path: str) -> JsonLines:
        return JsonLines(path)

    def _own(self, piece: ItemPiece) -> list[Any]:
        number = piece.start // _PIECE_ITEMS
        if self._packed is None or self._digests[number : number + 1] != [piece.digest]:
            self._scan()
        if self._digests[number : number + 1] != [piece.digest]:
            raise chares.InputError(
                f"{self} differs from rank to rank, as each rank builds its own; give any "
                "shuffling or sampling in the spec a fixed seed, or yield dicts of plain values"
            )
        return self._objects[number]

    def _scan(self) -> None:
        """What an iterator gave is kept, since it cannot give it again."""
        if self._is_spent:
            if self._packed is None:
                raise chares.InputError(f"{self} failed partway, and cannot be read again")
            return
        stream, self._packed = iter(self._items), None
        self._is_spent, self._digests, self._objects = stream is self._items, [], {}
        folder = tempfile.TemporaryDirectory(prefix="chares-")
        while chunk := list(itertools.islice(stream, _PIECE_ITEMS)):
            try:
                packed = msgpack.packb(chunk, strict_types=True)
            except (TypeError, ValueError, OverflowError):
                self._objects[len(self._digests)] = chunk
                self._digests.append(digest(chunk))
            else:
                self._digests.append(xxhash.xxh3_64_hexdigest(packed))
                Path(folder.name, self._digests[-1]).write_bytes(packed)
        self._packed = folder


@dataclass(frozen=True)
class AsSentences(SentenceSource):
    """Another source, each of whose examples is a sentence."""

    source: Source
    columns: tuple[str, ...]

    def __str__(self) -> str:
        return str(self.source)

    def names(self) -> tuple[str, ...]:
        return self.columns

    def definition(self) -> str:
        return f"{self.source.definition()} as {self.columns}"

    def size(self) -> int:
        return self.source.size()

    def can_be_reread(self) -> bool:
        return self.source.can_be_reread()

    def beside(self, folder: Path) -> Self:
        return type(self)(self.source.beside(folder), self.columns)

    def fingerprint(self, spool: Path) -> str:
        return digest([self.source.fingerprint(spool), self.columns])

    def split(self, spool: Path) -> list[Any]:
        return self.source.split(spool)

    def sentences(self, piece: Any) -> Sentences:
        found = [(at, each) for at, each in self.source.examples(piece) if each not in ([], ())]
        return Sentences.of(
            [each for _, each in found],
            self.columns,
            lambda number: self.source.place(piece, found[number][0]),
        )

    def at(self, path: str) -> SentenceSource:
        if self.columns and isinstance(self.source, Items) and ".json" not in path:
            return Conll(path, columns=self.columns)
        return AsSentences(self.source.at(path), self.columns)
