"""In a multi-label task, each set of labels passes through the stages as one label, its JSON."""

import itertools
import json
from collections.abc import Iterable

import numpy as np

from chares.learners.data.blocks import Label, sorted_labels
from chares.native.arrays import Rows, offsets_of


def as_set(labels: Iterable[Label]) -> str:
    return json.dumps(sorted_labels(labels))


def members(label: Label) -> list[Label]:
    found: list[Label] = json.loads(str(label))
    return found


def classes_in(sets: Iterable[Label]) -> list[Label]:
    return sorted_labels(itertools.chain.from_iterable(_decoded(sets)))


def numbered_sets(sets: Iterable[Label]) -> tuple[list[Label], Rows]:
    """Returns the classes in sorted order, and a row for each set with its members' positions."""
    lists = _decoded(sets)
    flat = list(itertools.chain.from_iterable(lists))
    numbers = {label: at for at, label in enumerate(sorted_labels(flat))}
    ids = np.fromiter(map(numbers.__getitem__, flat), np.int32, len(flat))
    return list(numbers), Rows(offsets_of(list(map(len, lists))), ids, None)


def _decoded(sets: Iterable[Label]) -> list[list[Label]]:
    """Decodes many sets in one call, since there can be as many as there are examples."""
    lists: list[list[Label]] = json.loads(f"[{','.join(map(str, sets))}]")
    return lists
