"""Reads examples, or sentences, from any Python iterable."""

import dataclasses
import itertools
import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sized
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import msgpack
import numpy as np
import xxhash

import chares
from chares import refresh
from chares.learners.data.conll import Conll
from chares.learners.data.jsonl import JsonLines
from chares.learners.data.row import Example, FillerRow, as_example
from chares.learners.data.sentences import Sentences, SentenceSource
from chares.learners.data.source import PieceT, Source, spool_path
from chares.learners.fingerprints.digests import digest

_PIECE_ITEMS, _ITEM_BYTES = 2048, 200


@dataclass(frozen=True)
class ItemPiece:
    start: int
    digest: str
    path: str | None  # If the items are plain data, this file holds them as msgpack.


class _Snapshot:
    """The items of one pass over an iterable. Plain data is kept on disk, and objects in memory."""

    def __init__(self, items: Iterable[Example]) -> None:
        self.items = items
        self.digests: list[str] = []
        self.objects: dict[int, list[Example]] = {}
        self.is_whole = self.is_exhausted = False
        self._ends = [0]
        # It has no name, so that nothing is left however the process ends.
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def fill(self) -> None:
        stream = iter(self.items)
        self.is_exhausted = stream is self.items
        settled = map(self._copied, stream)
        while chunk := list(itertools.islice(settled, _PIECE_ITEMS)):
            try:
                packed = msgpack.packb(chunk, strict_types=True)
            except (TypeError, ValueError, OverflowError):
                self.objects[len(self.digests)] = chunk
                self.digests.append(digest(chunk))
            else:
                self.digests.append(xxhash.xxh3_64_hexdigest(packed))
                self._file.write(packed)
            self._ends.append(self._file.tell())
        self._file.flush()
        self.is_whole = True

    def packed(self, number: int) -> bytes:
        start, stop = self._ends[number : number + 2]
        return os.pread(self._file.fileno(), stop - start, start)

    def _copied(self, item: Example) -> Example:
        """Copies an item, since a generator may refill one dict and a `zip` is read only once."""
        if type(item) in (dict, list):
            return item.copy()
        if isinstance(item, Iterator):
            self.is_exhausted = True
            return list(item)
        return item


# By an iterable's id, this keeps the items that cannot be read again for other parts that use it.
_exhausted: weakref.WeakValueDictionary[int, _Snapshot] = weakref.WeakValueDictionary()


class Items(Source[ItemPiece]):
    """Reads an iterable. Rank 0 writes plain data to the spool. Other objects cannot be sent, so
    each rank takes its own from the spec, and checks that they equal rank 0's."""

    def __init__(self, items: Iterable[Example], columns: tuple[str, ...] | None) -> None:
        self._items, self._columns = items, columns
        self._record: _Snapshot | None = None

    def __str__(self) -> str:
        return f"the {type(self._items).__name__}"

    def __getstate__(self) -> dict[str, object]:
        """Another process reads the items for itself, so none must have been used up."""
        if id(self._items) in _exhausted:
            raise TypeError(f"{self} has been read, and cannot be read again")
        return vars(self) | {"_record": None}

    def definition(self) -> str:
        return self.fingerprint(Path()) if isinstance(self._items, Sized) else str(self)

    def size(self) -> int:
        return _ITEM_BYTES * len(self._items) + 1 if isinstance(self._items, Sized) else 0

    def fingerprint(self, spool: Path) -> str:
        return digest([self._columns, self._scan().digests])

    def split(self, spool: Path) -> list[ItemPiece]:
        record, pieces = self._latest(), []
        for number, each in enumerate(record.digests):
            path = None if number in record.objects else spool_path(spool, each)
            if path:
                path.write_bytes(record.packed(number))
            pieces.append(ItemPiece(number * _PIECE_ITEMS, each, str(path) if path else None))
        return pieces

    def examples(self, piece: ItemPiece) -> Iterator[tuple[int, Example]]:
        if piece.path:
            items = msgpack.unpackb(refresh(piece.path).read_bytes(), strict_map_key=False)
        else:
            items = self._own(piece)
        for position, item in enumerate(items, piece.start):
            if self._columns and type(item) in (tuple, list, np.ndarray):
                if len(item) != len(self._columns):
                    raise chares.InputError(
                        f"{self.place(piece, position)}: expected {len(self._columns)} values "
                        f"({', '.join(self._columns)}), found {len(item)}"
                    )
                item = dict(zip(self._columns, item, strict=True))
            yield position, as_example(item)

    def place(self, piece: ItemPiece, position: int) -> str:
        return f"{self}, item {position}"

    def at(self, path: str) -> JsonLines:
        return JsonLines(path)

    def _own(self, piece: ItemPiece) -> list[Example]:
        number = piece.start // _PIECE_ITEMS
        for look in (self._latest, self._scan):
            if (record := look()).digests[number : number + 1] == [piece.digest]:
                return record.objects[number]
        raise chares.InputError(
            f"{self} differs from rank to rank, as each rank builds its own; give any "
            "shuffling or sampling in the spec a fixed seed, or yield dicts of plain values"
        )

    def _latest(self) -> _Snapshot:
        return self._record if self._record and self._record.is_whole else self._scan()

    def _scan(self) -> _Snapshot:
        """Reads the iterable again if that is possible, since a list may have changed."""
        record = self._record = _exhausted.get(id(self._items)) or _Snapshot(self._items)
        if not record.is_exhausted:
            try:
                record.fill()
            finally:
                if record.is_exhausted:
                    _exhausted[id(self._items)] = record
        if not record.is_whole:
            raise chares.InputError(f"{self} failed partway, and cannot be read again")
        return record


@dataclass(frozen=True)
class AsSentences(SentenceSource[PieceT]):
    """Wraps a source in which each example is a sentence."""

    source: Source[PieceT]
    columns: tuple[str, ...]
    keeps_empty: bool = False  # Prediction answers empty sentences too.

    def __str__(self) -> str:
        return str(self.source)

    def names(self) -> tuple[str, ...]:
        return self.columns

    def definition(self) -> str:
        return f"{self.source.definition()} as {self.columns}"

    def size(self) -> int:
        return self.source.size()

    def files(self) -> list[Path]:
        return self.source.files()

    def can_be_reread(self) -> bool:
        return self.source.can_be_reread()

    def beside(self, folder: Path) -> Self:
        return dataclasses.replace(self, source=self.source.beside(folder))

    def encoded(self, encoding: str | None, errors: str | None = None) -> Self:
        return dataclasses.replace(self, source=self.source.encoded(encoding, errors))

    def for_prediction(self) -> Self:
        return dataclasses.replace(self, source=self.source.for_prediction(), keeps_empty=True)

    def fingerprint(self, spool: Path) -> str:
        return digest([self.source.fingerprint(spool), self.columns])

    def split(self, spool: Path) -> list[PieceT]:
        return self.source.split(spool)

    def sentences(self, piece: PieceT) -> Sentences:
        source = self.source
        found = list(source.values(piece))
        sentences = Sentences.of(
            [[] if isinstance(each, FillerRow) else each for _, each in found],
            self.columns,
            lambda number: source.place(piece, found[number][0]),
        )
        starts = sentences.starts if self.keeps_empty else np.unique(sentences.starts)
        return dataclasses.replace(sentences, starts=starts, documents=np.arange(len(starts)))

    def at(self, path: str) -> SentenceSource:
        if self.columns and isinstance(self.source, Items) and ".json" not in Path(path).name:
            return Conll(path, columns=self.columns)
        return AsSentences(self.source.at(path), self.columns)
