"""The label of a multi-label task, which gives a set of labels for each example."""

from collections.abc import Mapping

from chares.learners.data.label_sets import as_set
from chares.learners.data.row import Example
from chares.learners.features import values as convert
from chares.learners.features.feature import Feature, as_feature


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
