"""Multi-label targets. Each set of labels passes through the stages as one label, its JSON."""

import itertools
import json
from collections.abc import Iterable, Mapping

import numpy as np

from chares.learners.data.blocks import Label, sorted_labels
from chares.learners.data.row import Example
from chares.learners.features import values as convert
from chares.learners.features.feature import Feature, as_feature
from chares.native.arrays import Rows, offsets_of


class Multilabel(Feature):
    def __init__(self, of: Feature, separator: str | None) -> None:
        self.of, self.separator, self.name = of, separator, of.name

    def __call__(self, example: Example) -> str:
        given = self.of.result(example)
        if isinstance(given, Mapping):
            raise convert.UnusableError("a dict, and several labels are a list or a set")
        labels = map(convert.label, convert.as_list(given))
        if self.separator:
            texts = [str(each) for each in labels if each is not None]
            labels = map(convert.label, [x for text in texts for x in text.split(self.separator)])
        return as_set(label for label in labels if label is not None)

    def definition(self) -> list[object]:
        return ["multilabel", self.of, self.separator]


def multilabel(feature: Feature, separator: str | None = None) -> Feature:
    """Makes a multi-label target of a feature's values, or of their parts between separators."""
    if not isinstance(separator, str | None) or separator == "":
        raise TypeError(f"the separator is a string such as ',', not {separator!r}")
    return Multilabel(as_feature(feature, "the first argument of multilabel"), separator)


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
