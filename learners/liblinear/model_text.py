"""LIBLINEAR's model file: a few named fields, then a line of weights for each index from 1.

A model of data whose indices start from 0 says so in a comment after its weights. LIBLINEAR refuses
an unknown field, but its `load_model` stops reading at the last weight.
"""

import dataclasses
import itertools
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash

from chares import InputError, temporary_directory
from chares.learners.data.blocks import Label
from chares.learners.data.indexed import indices_of_keys
from chares.learners.data.source import Input, TextSource
from chares.learners.data.span import Span
from chares.learners.data.store import writing
from chares.learners.liblinear.solvers import SOLVERS, LiblinearSolver
from chares.learners.linear.model import LinearModel
from chares.learners.threads import map_in_threads
from chares.native.arrays import Doubles, Floats, Longs
from chares.native.parse import format_table

_JOINT = SOLVERS[4]  # Only this solver has a column for each of two classes.
_NUMBERS_AT_ONCE = 1 << 16
_ZERO_BASED = b"# zero-based: the first weight is for the index 0"
_WHITE_SPACE = b" \t\r\n"  # A side file's digest leaves these out.
_COMMENT = re.compile(rb"#\s*zero-based\b[^\r\n]*\s*\Z")
_FIELDS = "solver_type", "nr_class", "label", "nr_feature", "bias", "rho"
_MOST_HEADER_LINES, _PIECE_BYTES, _TAIL_BYTES = 20, 1 << 22, 1 << 12


class TextModel(NamedTuple):
    solver: LiblinearSolver
    labels: list[int]  # There are none in regression, or for one class.
    first_index: int
    weights: Doubles  # Its shape is [features, columns]. A lone column favours the first label.
    intercepts: Doubles


def files_of(path: Path) -> list[Input | Path]:
    """Lists what reading the model would open."""
    source = TextSource(str(path))
    return [source, *map(_side_file, source.files())]


def _side_file(path: Path) -> Path:
    """Returns the file in which the first release left a zero-based model's digest."""
    return path.with_name(f"{path.name}.zero-based")


def write(
    path: Path,
    model: LinearModel,
    solver: LiblinearSolver,
    bias: float,
    seen: list[Label],
    indices: Longs | None = None,
    threads: int = 1,
) -> bool:
    """Writes a model, and says whether its indices start from 0. `seen` has the labels in order.

    A model that has no lexicon needs the `indices` of its rows.
    """
    labels = [1, -1] if seen == [-1, 1] else seen
    indices = indices_of_keys(model.lexicon) if indices is None else indices
    is_zero_based = bool(indices[0] == 0)
    lines = indices if is_zero_based else indices - 1
    intercepts = model.intercepts[None, :]
    size = max(_NUMBERS_AT_ONCE // intercepts.size, 1)

    def arranged(table: Floats) -> Floats:
        if len(labels) > 2:
            return table.take([model.labels.index(label) for label in labels], axis=1)
        if labels and labels[0] == model.labels[0]:  # Our column favours our second label.
            table = -table
        return np.hstack([table, -table]) if solver is _JOINT else table

    def formatted(start: int) -> memoryview:
        table = np.zeros((min(size, lines[-1] + 1 - start), intercepts.size), np.float32)
        used = slice(*lines.searchsorted([start, start + size]))
        table[lines[used] - start] = model.weights[used]
        return format_table(arranged(table))

    def pieces() -> Iterator[bytes | memoryview]:
        header = [f"solver_type {solver.name}", f"nr_class {max(len(labels), 2)}"]
        header += [f"label {' '.join(map(str, labels))}"] if labels else []
        header += [f"nr_feature {lines[-1] + 1}", f"bias {bias:.17g}"]
        header += [f"rho {0 - intercepts.item():.17g}"] if solver.plain.task == "detection" else []
        yield "\n".join([*header, "w\n"]).encode()
        yield from map_in_threads(formatted, range(0, lines[-1] + 1, size), threads)
        if bias >= 0:
            yield format_table(arranged(intercepts / np.float32(bias or 1)))
        if is_zero_based:
            yield _ZERO_BASED + b"\n"

    with writing(path) as file:
        file.writelines(pieces())
    return is_zero_based


def read(path: Path) -> TextModel:
    with temporary_directory() as spool:
        span = (source := TextSource(str(path))).whole(spool, "the model")
        try:
            fields, body = _header(span)
            weights = _before_comment(body)
            is_zero_based = weights != body or _matches(span, _side_file(*source.files()))
            return _parsed(fields, weights, first_index=0 if is_zero_based else 1)
        except InputError:
            raise
        except (ValueError, KeyError) as error:
            fault = f"it has no {error.args[0]} line" if isinstance(error, KeyError) else error
            raise InputError(
                f"{path} is not a whole LIBLINEAR model: {fault}; copy or train it again"
            ) from None


def _header(span: Span) -> tuple[dict[str, str], Span]:
    """Returns the fields, and the text that follows them."""
    fields: dict[str, str] = {}
    for number, line in itertools.islice(span.lines(), _MOST_HEADER_LINES):
        name, *value = map(bytes.decode, line.split())
        if name == "w":
            return fields, span.after(number + 1)
        if "solver_type" in fields and name not in _FIELDS:
            raise ValueError(f"it has the unknown field {name[:40]!r}")
        if name in fields and name in _FIELDS:
            raise ValueError(f"it has the field {name[:40]!r} twice")
        fields[name] = " ".join(value)
    raise KeyError("w" if "solver_type" in fields else "solver_type")


def _before_comment(body: Span) -> Span:
    """Leaves out the comment that marks a zero-based model, if the file ends with it."""
    tail = dataclasses.replace(body, start=max(body.start, body.stop - _TAIL_BYTES))
    found = _COMMENT.search(tail.read())
    return dataclasses.replace(body, stop=tail.start + found.start()) if found else body


def _numbers(text: bytes) -> Doubles | None:
    with warnings.catch_warnings(action="error"):  # Older NumPy only warns of what it cannot read.
        try:
            # NumPy would read white space alone as -1.
            numbers = np.fromstring(text.strip(), sep=" ")
        except (ValueError, DeprecationWarning):
            return None
    return numbers if np.isfinite(numbers).all() else None


def _weights(piece: Span) -> Doubles:
    if (numbers := _numbers(piece.checked())) is None:
        line = next((at for at, line in piece.lines() if _numbers(line) is None), 0)
        raise InputError(
            f"{piece.place(line)}: a weight is not a finite number; copy or train the model again"
        )
    return numbers


def _matches(span: Span, record: Path) -> bool:
    """Compares the side file's digest, which survives compression and Windows line endings."""
    if not record.is_file():
        return False
    digest = xxhash.xxh3_64()
    for piece in span.cut(_PIECE_BYTES):
        digest.update(piece.read().translate(None, _WHITE_SPACE))
    return record.read_bytes().strip() == digest.hexdigest().encode()


def _parsed(fields: dict[str, str], body: Span, first_index: int) -> TextModel:
    solver = next((each for each in SOLVERS.values() if each.name == fields["solver_type"]), None)
    if solver is None:
        raise ValueError(f"there is no solver {fields['solver_type'][:40]!r}")
    task = solver.plain.task
    classes, features = int(fields["nr_class"]), int(fields["nr_feature"])
    bias = float(fields["bias"])
    labels = list(map(int, fields["label"].split())) if task == "classification" else []
    if classes != (len(labels) if task == "classification" else 2) or classes < 1 or features < 0:
        raise ValueError("nr_class, label and nr_feature do not fit together")
    if any(abs(label) > 2**31 for label in labels):
        raise ValueError("a label is past ±2,147,483,647")
    rows = features + 1 if bias >= 0 else features
    columns = 1 if classes == 2 and solver is not _JOINT else classes
    numbers = np.concatenate([[], *map(_weights, body.cut(_PIECE_BYTES))])
    if numbers.size != rows * columns:
        raise ValueError(f"it should have {rows * columns:,} weights, not {numbers.size:,}")
    weights = numbers.reshape(rows, columns)
    with np.errstate(all="ignore"):
        intercepts = weights[-1] * bias if bias >= 0 else np.zeros(columns)
        intercepts -= float(fields["rho"]) if task == "detection" else 0
    if not np.isfinite(intercepts).all():
        raise ValueError("bias or rho is not finite")
    return TextModel(solver, labels, first_index, weights[:features], intercepts)
