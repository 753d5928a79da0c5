"""The readers. Each only describes its data: nothing is opened until a stage needs it."""

import os
from collections.abc import Sequence
from typing import Any

from chares import InputError
from chares.learners.data.folders import Folders
from chares.learners.data.frame import Frame, is_frame
from chares.learners.data.layout import Options, column_names
from chares.learners.data.libsvm import Libsvm
from chares.learners.data.source import Source
from chares.learners.data.table import Table

__all__ = ["folders", "libsvm", "table"]


def table(
    data: Any,
    columns: str | Sequence[str] | None = None,
    *,
    header: bool | None = None,
    delimiter: str | None = None,
    quoted: bool | None = None,
    encoding: str | None = None,
) -> Source:
    """A row an example, from a delimited text file, a glob of them, or a DataFrame.

    Without `columns`, the header names them. The options left as None are worked out from the
    file, except `encoding`, which is then UTF-8.
    """
    names = None if columns is None else column_names(columns)
    if is_frame(data):
        return Frame(data, names)
    if not isinstance(data, str | os.PathLike):
        raise TypeError(f"read.table takes a path or a DataFrame, not a {type(data).__name__}")
    if header is False and not names:
        raise InputError(f"{data}: a table with no header needs columns= to name its columns")
    if delimiter is not None and (
        len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n'
    ):
        raise InputError(f"{data}: the delimiter must be one ASCII character, not {delimiter!r}")
    return Table(os.fspath(data), encoding, given=Options(names, header, delimiter, quoted))


def folders(path: str | os.PathLike[str], *, encoding: str | None = None) -> Source:
    """A folder a class and a file an example, with the fields `label`, `text` and `name`.

    The path may lead into a tar or zip archive, as in `news.tar.gz/train`.
    """
    return Folders(os.fspath(path), encoding)


def libsvm(path: str | os.PathLike[str], *, encoding: str | None = None) -> Source:
    """A line an example, with the fields `label`, `features` (index to value) and `qid`."""
    return Libsvm(os.fspath(path), encoding)
