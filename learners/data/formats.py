"""Chooses the reader for a path that a user has typed, from the file's first bytes and its name."""

import contextlib
import re
from collections.abc import Sequence
from pathlib import Path, PurePath

from chares import InputError
from chares.learners.data import file_types
from chares.learners.data.fasttext import FastText, has_label_lines
from chares.learners.data.folders import Folders
from chares.learners.data.indexed import Indexed
from chares.learners.data.jsonl import JsonLines
from chares.learners.data.layout import SAMPLE_BYTES, Options, column_names
from chares.learners.data.parquet import Parquet, has_parquet_files
from chares.learners.data.sentences import SentenceSource
from chares.learners.data.source import Source, TextSource, is_pipe
from chares.learners.data.table import Table


def source_for(
    path: str,
    *,
    columns: str | Sequence[str] | None = None,
    encoding: str | None = None,
    errors: str | None = None,
) -> Source:
    """Returns the reader of Parquet, a folder of classes, JSON Lines, fastText's lines or a table.

    `columns` is as for `read.table`, and the other formats ignore it. A glob goes by its first
    file. A pipe can be read only once, so it goes by its name alone.
    """
    given = Options(None if columns is None else column_names(columns))
    head = head_of(path)
    if _is_parquet(path, head):
        return Parquet(path, given=given)
    if not file_types.is_workbook(head):
        if _is_folder(path, head):
            return Folders(path, encoding, errors=errors)
        if {".jsonl", ".ndjson"} & set(PurePath(path.lower()).suffixes):
            return JsonLines(path, encoding, errors=errors)
        lines = FastText(path, encoding, errors=errors)
        with contextlib.suppress(UnicodeError):  # The reader will explain it.
            if has_label_lines(head.decode(encoding or "utf-8", "ignore").lstrip("\ufeff")):
                return lines
    return Table(path, encoding, given=given, errors=errors)


def source_like(like: Source, path: str) -> Source:
    """Returns a reader in the format of `like`. But where the examples are rows, a Parquet file or
    a workbook is read as what it is."""
    source = like.at(path)
    if isinstance(like, Indexed | SentenceSource) or like.has_images:
        return source
    head = head_of(path)
    if _is_parquet(path, head):
        if isinstance(like, Table):
            return Parquet(path, given=like.given, as_text=True)
        return source if isinstance(like, Parquet) else Parquet(path)
    if isinstance(like, Parquet):
        return source_for(path, columns=like.given.columns)
    return Table(path) if file_types.is_workbook(head) and not isinstance(like, Table) else source


def head_of(path: str) -> bytes:
    """Returns the first bytes of a file, decompressed, or none if it cannot be looked at."""
    with contextlib.suppress(InputError, OSError, file_types.CorruptFileError):
        if not is_pipe(first := TextSource(path).files()[0]):
            with first.open("rb") as file:
                head = b""
                for chunk in file_types.decompressed_chunks(path, file):
                    if len(head := head + chunk) >= SAMPLE_BYTES:
                        break
                return head[:SAMPLE_BYTES]
    return b""


def _is_parquet(path: str, head: bytes) -> bool:
    if (folder := Path(path).expanduser()).is_dir():
        return has_parquet_files(folder)
    return bool(re.match(file_types.PARQUET, head)) or file_types.is_named_as_parquet(path)


def _is_folder(path: str, head: bytes) -> bool:
    """Returns whether the path is a folder or an archive, or leads into an archive."""
    place = Path(path).expanduser()
    is_archive = re.match(file_types.ARCHIVE, head, re.DOTALL)
    return bool(is_archive) or place.is_dir() or any(each.is_file() for each in place.parents)
