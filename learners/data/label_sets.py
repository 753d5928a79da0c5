"""In a multi-label task, each set of labels passes through the stages as one label, its JSON."""

import itertools
import json
from collections.abc import Iterable

import numpy as np

from chares.learners.data.blocks import Label, sorted_labels
from chares.native.arrays import Rows


def as_set(labels: Iterable[Label]) -> str:
    return json.dumps(sorted_labels(labels))


def members(label: Label) -> list[Label]:
    found: list[Label] = json.loads(str(label))
    return found


def members_of_each(sets: Iterable[Label]) -> list[list[Label]]:
    """Decodes many sets in one call, since there can be as many as there are examples."""
    lists: list[list[Label]] = json.loads(f"[{','.join(map(str, sets))}]")
    return lists


def classes_in(sets: Iterable[Label]) -> list[Label]:
    return _distinct(_flattened(sets))


def numbered_sets(sets: Iterable[Label]) -> tuple[list[Label], Rows]:
    """Returns the classes in sorted order, and a row for each set with its members' positions."""
    classes = _distinct(flat := _flattened(sets))
    numbers: dict[Label | None, int] = {None: -1, **dict(zip(classes, itertools.count()))}
    ids = np.fromiter(map(numbers.__getitem__, flat), np.int32, len(flat))
    ends = np.flatnonzero(ids < 0)
    return classes, Rows(np.append(0, ends - np.arange(len(ends))), ids[ids >= 0], None)


def _flattened(sets: Iterable[Label]) -> list[Label | None]:
    """Lists each set's members and then None. A list for each would keep the collector busy."""
    parts = ["null" if each == "[]" else f"{str(each)[1:-1]},null" for each in sets]
    flat: list[Label | None] = json.loads(f"[{','.join(parts)}]")
    return flat


def _distinct(flat: list[Label | None]) -> list[Label]:
    return sorted_labels(each for each in dict.fromkeys(flat) if each is not None)
