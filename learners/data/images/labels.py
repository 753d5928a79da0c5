"""Reads the labels of images, from a file of their own or from a sequence."""

import csv
import re
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import numpy as np
import xxhash

from chares import InputError
from chares.learners.data.blocks import Label
from chares.learners.data.images import files
from chares.learners.data.images.arrays import first_bytes, read_array_header
from chares.learners.data.row import Value
from chares.learners.data.source import Input, TextSource
from chares.learners.data.span import Span
from chares.learners.data.store import Array

_LARGEST = 2**63 - 1
# numpy.savetxt writes 1.0e+00. A number with a leading zero is a code, and stays text.
_NUMBER = re.compile(r"[+-]?(0|[1-9][0-9]*)(\.[0-9]*)?(e[+-][0-9]{1,3})?", re.IGNORECASE)
_MISSING = re.compile(r"nan|n/?a|-?inf", re.IGNORECASE)
_NAMED = re.compile(r"\.(png|jpe?g) ", re.IGNORECASE)  # It matches lines such as "001.png cat".
_ORDER = "the images come first, as in read.images(images, labels)"


@dataclass(frozen=True, eq=False, repr=False)
class Listed(Input):
    values: list[Label]

    @staticmethod
    def of(given: object) -> "Listed":
        if isinstance(given, bytes | Mapping | Set) or not isinstance(given, Iterable):
            raise TypeError(f"labels= takes a path or a sequence, not a {type(given).__name__}")
        return Listed(_labels_of("labels=", given))

    def __str__(self) -> str:
        return "labels="

    def __repr__(self) -> str:
        return f"Listed({self.fingerprint(Path())})"

    def size(self) -> int:
        return len(self.values)

    def fingerprint(self, spool: Path) -> str:
        return xxhash.xxh3_64_hexdigest(ascii(self.values).encode())


def read_labels(source: TextSource, spool: Path) -> list[Label]:
    plain = {name: path for name, path in source.binaries(spool).items() if path.stat().st_size}
    if not plain:
        raise InputError(f"{source} is empty")
    arrays = [read_array_header(name, path) for name, path in plain.items()]
    if all(arrays):
        return [x for each in arrays if each for x in _labels_of(each.name, each.mapped())]
    for (name, path), array in zip(plain.items(), arrays, strict=True):
        if array:
            raise InputError(f"{source} matches both text and arrays, such as {name}; narrow it")
        if files.is_image(first_bytes(path)):
            raise InputError(f"{name} is an image, and not labels; {_ORDER}")
    return _parsed(str(source), [line for span in source.spans(spool) for line in _lines(span)])


def _labels_of(name: str, given: Value) -> list[Label]:
    """Converts an array or any other sequence to a list of labels."""
    array = np.asarray(given) if hasattr(given, "__array__") else np.array(list(given), object)
    if array.ndim == 2:
        array = array[:, 0] if array.shape[1] == 1 else _from_one_hot(name, array)
    if array.ndim != 1:
        raise InputError(
            f"{name} has the shape {array.shape}, and labels are (N,), (N, 1) or one-hot (N, K); "
            + _ORDER
        )
    if array.dtype.kind == "U":  # NumPy does not check a file's characters.
        try:
            np.ascontiguousarray(array, array.dtype.newbyteorder("<")).tobytes().decode("utf-32-le")
        except UnicodeError:
            raise InputError(f"{name} holds names that are not text; save it again") from None
    if array.dtype.kind in "iu":
        return list(array.tolist())
    return [_label(name, at, each) for at, each in enumerate(array.tolist())]


def _from_one_hot(name: str, rows: Array) -> Array:
    is_hot = ((rows == 1).sum(axis=1) == 1) & ((rows != 0).sum(axis=1) == 1)
    if not is_hot.all():
        raise InputError(
            f"{name}, row {is_hot.argmin()}: labels of the shape {rows.shape} must be one-hot, "
            "with a single 1 among 0s; or else give one label an image"
        )
    return np.asarray((rows == 1).argmax(axis=1))


def _label(name: str, at: int, value: Value) -> Label:
    value = value.item() if getattr(value, "ndim", None) == 0 else value
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, str) and value.strip():
        return value.strip()
    if isinstance(value, int | float) and abs(value) <= _LARGEST and value % 1 == 0:
        return int(value)
    raise InputError(f"{name}, label {at}: expected a whole number or a name, found {value!r:.40}")


def _lines(span: Span) -> list[str]:
    """Returns the label on each line that is not blank. A missing one shows in the count."""
    found: dict[bytes, str] = {}
    labels = []
    for number, line in span.lines():
        if line not in found:
            cells = _cells(text := line.decode().strip())
            if len(cells) > 1 or _NAMED.search(text):
                raise InputError(
                    f"{span.place(number)}: expected one label, found {text!r:.40}; keep only the "
                    "labels, in the order of the images, and quote any with , or ; or a tab"
                )
            found[line] = "".join(cells)
        labels.append(found[line])
    return list(filter(None, labels))


def _cells(line: str) -> list[str]:
    """Returns a line's cells that are not empty. A spreadsheet saves even one column as CSV."""
    delimiter = next((each for each in "\t;" if each in line), ",")
    try:
        cells = next(csv.reader([line], delimiter=delimiter, strict=True))
    except csv.Error:  # An unbalanced quote is just text.
        cells = line.split(delimiter)
    return [cell.strip() for cell in cells if cell.strip()]


def _parsed(name: str, lines: list[str]) -> list[Label]:
    whole = {line: _whole(line) for line in dict.fromkeys(lines)}
    others = [line for line, number in whole.items() if number is None]
    if 0 < len(others) < len(whole) and all(map(_MISSING.fullmatch, others)):
        raise InputError(
            f"{name}, label {lines.index(others[0])}: expected a whole number like the others, "
            f"found {others[0]!r}; give that image a label, or leave it out"
        )
    return list(lines) if others else [whole[line] or 0 for line in lines]


def _whole(line: str) -> int | None:
    """Parses a whole number. Decimal keeps every digit, where a float would merge large ones."""
    if _NUMBER.fullmatch(line) and abs(number := Decimal(line)) < 10**18:
        return int(number) if number == int(number) else None
    return None
