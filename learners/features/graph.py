"""Compiles a learner's features into a graph for the kernels, and reads its fields from examples.

Tokens, n-grams and pairs are nodes that run in C. Any other feature runs in Python, and its values
are a field of the graph.
"""

import functools
from collections.abc import Callable, Mapping

from chares.learners.data.row import Example, Row
from chares.learners.features import values as convert
from chares.learners.features.feature import (
    Column,
    Conjunction,
    Feature,
    FeatureError,
    Memo,
    Ngrams,
)
from chares.learners.features.fitted import Fitted
from chares.learners.features.text import TOO_MANY, OfText
from chares.native.features import FIELD_END, VALUE_END, GraphOutput, Node, TermError, TermGraph
from chares.native.features.characters import encoded

# It returns one field of an example, and appends the amounts of a real one.
_Reader = Callable[[Example, Memo, list[float]], bytes]


class FeatureGraph:
    def __init__(self, features: Mapping[str, Feature]) -> None:
        self._readers: list[_Reader] = []
        self._text_fields: dict[object, int] = {}
        self._numbers: dict[Feature, int] = {}  # It has each feature's node, in their order.
        self._nodes: list[Node] = []
        outputs = [self._output(features[x], y) for x, y in key_prefixes(features).items()]
        # Stopped runs of the first release know their examples again by blocks with sorted rows.
        sorts_rows = not any(map(has_short_keys, features.values()))
        self.native = TermGraph(len(self._readers), self._nodes, outputs, sorts_rows)
        self.blank = FIELD_END * (len(self._readers) - 1)  # These are an example's empty fields.
        columns = [each for each in self._text_fields if isinstance(each, str)]
        self.reads_only_text = len(columns) == len(self._readers)
        # If all the features read the text of one column, this is its name.
        self.text_column = columns[0] if self.reads_only_text and len(columns) == 1 else None

    def fields(self, example: Example, memo: Memo, amounts: list[float]) -> bytes:
        if self.text_column and type(example) is Row:
            text = vars(example).get(self.text_column)
            if type(text) is str:
                return encoded(text)
        return FIELD_END.join([read(example, memo, amounts) for read in self._readers])

    def explained(self, error: TermError, place: str) -> FeatureError:
        name = list(self._numbers)[error.node].name
        what = TOO_MANY if error.product is None else convert.too_large(error.product)
        return FeatureError(f"{place}: the feature {name} gave {what}")

    def _output(self, feature: Feature, prefix: bytes) -> GraphOutput:
        if isinstance(feature, Fitted):
            return GraphOutput(
                self._node(feature.of), feature.total, feature.has_unit_length, prefix
            )
        return GraphOutput(
            self._node(feature), "sum" if feature.is_real else "presence", False, prefix
        )

    def _node(self, feature: Feature) -> int:
        if feature not in self._numbers:
            self._nodes.append(self._new_node(feature))
            self._numbers[feature] = len(self._nodes) - 1
        return self._numbers[feature]

    def _new_node(self, feature: Feature) -> Node:
        if isinstance(feature, Ngrams):
            return Node("ngrams", self._node(feature.of), low=feature.low, high=feature.high)
        if isinstance(feature, Conjunction):
            sides = self._node(feature.left), self._node(feature.right)
            return Node("pairs", *sides, is_real=feature.is_real)
        if isinstance(feature, OfText):
            source = feature.of.name if isinstance(feature.of, Column) else feature.of
            if source not in self._text_fields:
                self._text_fields[source] = len(self._readers)
                self._readers.append(lambda example, memo, _: feature.text(example, memo))
            return feature.node._replace(left=self._text_fields[source])
        self._readers.append(functools.partial(_listed_values, feature))
        return Node("values", len(self._readers) - 1, is_real=feature.is_real)


def key_prefixes(features: Mapping[str, Feature]) -> dict[str, bytes]:
    """Returns what each feature's keys start with, in the order of the keys.

    That is its name and a zero byte. A feature of text has a long name and millions of keys, so
    its place among the sorted names stands for it.
    """
    prefixes = {}
    for number, name in enumerate(sorted(features)):
        prefix = f"\1{number}\0" if has_short_keys(features[name]) else f"{name}\0"
        prefixes[name] = prefix.encode("utf-8", "surrogatepass")
    return dict(sorted(prefixes.items(), key=lambda item: item[1]))


def has_short_keys(feature: Feature) -> bool:
    return any(each.has_short_keys for each in feature.within())


def _listed_values(feature: Feature, example: Example, memo: Memo, amounts: list[float]) -> bytes:
    names, values = feature.evaluate(example, memo)
    if values:
        amounts += values
    joined = "\0".join(names).encode("utf-8", "surrogatepass")
    if joined.count(0) == len(names) - 1:
        return joined.replace(b"\0", VALUE_END) + VALUE_END
    return b"".join(each.encode("utf-8", "surrogatepass") + VALUE_END for each in names)
