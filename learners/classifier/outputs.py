"""Runs the user's features on a few inputs, and reduces each result to something small that can be
stored and compared."""

import contextlib
import functools
import math
import operator
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import xxhash

from chares.learners.constraints.logic import asking
from chares.learners.data.sentences import Sentences
from chares.learners.features.feature import (
    Column,
    Derived,
    Feature,
    FeatureValues,
    Function,
    Ngrams,
)
from chares.learners.features.upstream import Models, using

# Discrete values give a digest. Real ones give two random projections, each with the length of the
# vector behind it, so that rounding can be told from a change. An input that failed gives None.
Output = str | list[float] | None
# What matters of a feature's values to the feature around it.
Matters = Literal["presence", "counts", "order"]

_SHORTEST_VECTOR = 16


@dataclass(frozen=True)
class UserFeature:
    """A function of the user's, as one place in `using=` has it."""

    function: Function
    matters: Matters
    takes_sentences: bool

    def outputs(self, inputs: Sequence[Any], upstream: Models) -> list[Output | Exception]:
        """An input of a tagger is a sentence, as a list of dicts."""
        with _running(upstream):
            return list(map(self._output, inputs))

    def gives_a_vector(self, given: Any, upstream: Models) -> bool:
        """Returns whether it gives this input many numbers by position, as an encoder does."""
        with contextlib.suppress(Exception, SystemExit), _running(upstream):
            names, values = self.function.converted(self._results(given)[0])
            return len(values or ()) >= _SHORTEST_VECTOR and all(map(str.isdigit, names))
        return False

    def _output(self, given: Any) -> Output | Exception:
        try:
            found = list(map(self.function.converted, self._results(given)))
        except Exception as error:
            return error
        except SystemExit as error:  # the feature's way to refuse an input
            return RuntimeError(error)
        return _projections(found) if self.function.is_real else self._digest(found)

    def _results(self, given: Any) -> list[Any]:
        function = self.function
        if not self.takes_sentences:
            return [function.result(given)]
        tokens = Sentences.of([given], (), str).all_tokens()
        if function.over is None:
            return list(map(function.result, tokens))
        whole = list(map(Column(function.of), tokens)) if function.of else tokens
        return list(function.function(whole if function.over == "sentence" else [whole]))

    def _digest(self, found: list[FeatureValues]) -> str:
        lists = [names for names, _ in found]
        if self.matters != "order":
            lists = [sorted(set(each) if self.matters == "presence" else each) for each in lists]
        return xxhash.xxh3_64_hexdigest(repr(lists).encode(errors="surrogatepass"))[:6]


def user_features(
    feature: Feature, takes_sentences: bool, matters: Matters | None = None
) -> list[UserFeature]:
    """Returns the user's functions in a feature. The built-in ones around them need no check."""
    matters = matters or ("counts" if takes_sentences else "presence")
    if isinstance(feature, Function):
        return [UserFeature(feature, matters, takes_sentences)] * feature.is_users
    if isinstance(feature, Derived) and matters != "order":
        matters = "order" if isinstance(feature, Ngrams) else "counts"
    inner = (each for each in feature.definition() if isinstance(each, Feature))
    return [found for each in inner for found in user_features(each, takes_sentences, matters)]


def sample_outputs(
    features: Mapping[str, Feature],
    takes_sentences: bool,
    sample: list[Any],
    upstream: Models,
    step: int = 1,
) -> dict[str, list[Output]]:
    """Returns the outputs of the user's functions, under titles such as "the feature words".

    With a `step` of -1 they see the sample backwards, and the outputs are still in its order.
    """
    titles: dict[UserFeature, str] = {}
    for title, feature in features.items():
        for each in user_features(feature, takes_sentences):
            titles.setdefault(each, title.replace(feature.name, each.function.name))
    found: dict[str, list[Output]] = {}
    for each, title in titles.items():
        # Each function runs once. What is the same in order is the same in every other way.
        if each.matters != "order" and replace(each, matters="order") in titles:
            continue
        found.setdefault(title, []).extend(storable(each.outputs(sample[::step], upstream))[::step])
    return found


def storable(outputs: Iterable[Output | Exception]) -> list[Output]:
    return [None if isinstance(each, Exception) else each for each in outputs]


def agree(one: Output, other: Output, tolerance: float) -> bool:
    """`tolerance` is the share by which a vector of real values may have moved."""
    if not (isinstance(one, list) and isinstance(other, list)):
        return one == other
    pairs = zip(one[::2], one[1::2], other[::2], other[1::2], strict=True)
    return all(max(abs(x - y), abs(a - b)) <= tolerance * max(a, b) for x, a, y, b in pairs)


def summary(values: Iterable[float], names: Iterable[str]) -> list[float]:
    """The second projection is of compressed values, in which a large one hides no small one."""
    plain, weights = list(values), list(map(_weight, names))
    vectors = plain, list(map(math.asinh, plain))
    figures = ((math.fsum(map(operator.mul, x, weights)), math.hypot(*x)) for x in vectors)
    return [float(f"{figure:.8g}") for pair in figures for figure in pair]


def _projections(found: list[FeatureValues]) -> list[float]:
    totals: dict[str, float] = {}
    for token, (names, values) in enumerate(found):
        for name, value in zip(names, values or (), strict=True):
            key = f"{token} {name}"
            totals[key] = totals.get(key, 0.0) + value
    return summary(totals.values(), totals)


@functools.lru_cache(1 << 14)
def _weight(name: str) -> float:
    return xxhash.xxh3_64_intdigest(name.encode(errors="surrogatepass")) / 2**63 - 1


@contextlib.contextmanager
def _running(upstream: Models) -> Iterator[None]:
    """Keeps what the features say about inputs that the user never gave out of the results."""
    with (
        warnings.catch_warnings(action="ignore"),
        np.errstate(all="ignore"),
        contextlib.redirect_stdout(sys.stderr),
        using(upstream),
        asking(None),
    ):
        yield
