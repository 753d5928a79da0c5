"""The built-in features of text: its tokens, and its n-grams of characters."""

import functools

from chares import InputError
from chares.learners.data.row import Example
from chares.learners.features.feature import (
    Column,
    Derived,
    Feature,
    FeatureValues,
    Memo,
    as_feature,
    lengths,
)
from chares.learners.features.values import UnusableError
from chares.native.features import MOST_TERMS, Node, TermError, TermGraph
from chares.native.features.characters import encoded

TOO_MANY = f"more values than the limit of {MOST_TERMS:,} for one example; shorten or split it"


class OfText(Derived):
    """A feature that the kernels compute from a text, which is what another feature gives."""

    has_short_keys = True
    node: Node  # It reads the field 0.

    def text(self, example: Example, memo: Memo) -> bytes:
        if example is not None and isinstance(self.of, Column):
            cell = self.guarded(self.of, example)
            if isinstance(cell, str):
                return encoded(cell)
            if isinstance(cell, bytes):
                self.refuse("bytes, and not text; decode them")
        return encoded(" ".join(self.of.evaluate(example, memo)[0]))

    def _find(self, example: Example, memo: Memo) -> FeatureValues:
        try:
            return _graph_of(self.node).terms(self.text(example, memo)), None
        except TermError:
            raise UnusableError(TOO_MANY) from None


class Tokens(OfText):
    node = Node("tokens", 0)

    def __init__(self, of: Feature) -> None:
        self.of, self.name = of, f"tokens({of.name})"

    def definition(self) -> list[object]:
        return ["tokens", self.of]


class CharNgrams(OfText):
    def __init__(self, of: Feature, low: int, high: int) -> None:
        self.of, self.node = of, Node("char_ngrams", 0, low=low, high=high)
        self.name = f"char_ngrams({of.name}, {low}, {high})"

    def definition(self) -> list[object]:
        return ["char_ngrams", self.of, self.node.low, self.node.high]


def tokens(field: str | Feature) -> Feature:
    """Makes a feature of the words and punctuation marks in a field, in lower case.

    In a script without spaces, each character is a token. In place of a field's name, it takes a
    feature that gives the text.
    """
    return Tokens(_text_of(field, "tokens"))


def char_ngrams(field: str | Feature, low: int, high: int | None = None) -> Feature:
    """Makes a feature of each run of `low` to `high` characters in a field, in lower case."""
    return CharNgrams(_text_of(field, "char_ngrams"), *lengths("char_ngrams", low, high))


def _text_of(field: str | Feature, function: str) -> Feature:
    if isinstance(field, str):
        return Column(field)
    if (feature := as_feature(field, f"the first argument of {function}")).is_real:
        raise InputError(f"{function} needs text, and {feature.name} is real")
    return feature


@functools.cache
def _graph_of(node: Node) -> TermGraph:
    return TermGraph(1, [node], [])
