"""Runs the user's features on a few inputs, and reduces each result to a small, comparable value.

The inputs are a model's probes, or a sample of the real examples, which is also drawn here.
"""

import contextlib
import functools
import itertools
import math
import operator
import sys
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, TypeVar

import msgpack
import numpy as np
import xxhash

from chares import InputError
from chares.learners.constraints import asking
from chares.learners.data.row import Example, Row, Value, as_example
from chares.learners.data.sentences import NoColumnError, Sentences, SentenceSource
from chares.learners.data.source import Source
from chares.learners.data.store import replacing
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
# It says what the enclosing feature can see of a feature's values.
Matters = Literal["presence", "counts", "order"]

T = TypeVar("T")

_SHORTEST_VECTOR = 16
_PIECES, _EXAMPLES, _SENTENCES = 4, 200, 40
_SPREAD = 10  # Examples are taken from the start of a piece, at most this far apart.
_MOST_CHARACTERS = 1 << 20


@dataclass(frozen=True)
class UserFeature:
    """One of the user's functions, as it is used in one place in `using=`."""

    function: Function
    matters: Matters
    takes_sentences: bool

    def outputs(self, inputs: Sequence[Example], upstream: Models) -> list[Output | Exception]:
        """Returns each input's output or error. A tagger's input is a list of dicts."""
        with _running(upstream):
            return list(map(self._output, inputs))

    def gives_a_vector(self, given: Example, upstream: Models) -> bool:
        """Returns whether it gives this input many numbers by position, as an encoder does."""
        with contextlib.suppress(Exception, SystemExit), _running(upstream):
            names, values = self.function.converted(self._results(given)[0])
            return len(values or ()) >= _SHORTEST_VECTOR and all(map(str.isdigit, names))
        return False

    def _output(self, given: Example) -> Output | Exception:
        try:
            found = list(map(self.function.converted, self._results(given)))
        except Exception as error:
            return error
        except SystemExit as error:  # This is the feature's way to refuse an input.
            return RuntimeError(error)
        return _projections(found) if self.function.is_real else self._digest(found)

    def _results(self, given: Example) -> list[Value]:
        function = self.function
        if not self.takes_sentences:
            return [function.result(given)]
        tokens = Sentences.of([given], (), str).all_tokens()
        if function.over is None:
            return list(map(function.result, tokens))
        whole = list(map(Column(function.of), tokens)) if function.of else tokens
        return list(
            next(function.apply_to_wholes([whole if function.over == "sentence" else [whole]]))
        )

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
        return [UserFeature(feature, matters, takes_sentences)] if feature.is_users else []
    if isinstance(feature, Derived) and matters != "order":
        matters = "order" if isinstance(feature, Ngrams) else "counts"
    inner = (each for each in feature.definition() if isinstance(each, Feature))
    return [found for each in inner for found in user_features(each, takes_sentences, matters)]


def sample_outputs(
    features: Mapping[str, Feature],
    takes_sentences: bool,
    sample: list[Example],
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
    """Says whether two outputs match. Real values may have moved by the share `tolerance`."""
    if not (isinstance(one, list) and isinstance(other, list)):
        return one == other
    pairs = zip(one[::2], one[1::2], other[::2], other[1::2], strict=True)
    return all(max(abs(x - y), abs(a - b)) <= tolerance * max(a, b) for x, a, y, b in pairs)


def summary(values: Iterable[float], names: Iterable[str]) -> list[float]:
    """Returns two random projections of a vector, each followed by its norm.

    The second is of the values' inverse hyperbolic sines, so that a large value hides no small one.
    """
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


def draw_sample(source: Source, pieces: list[object], names: Collection[str]) -> list[Example]:
    """Draws some examples. A sentence is a list of dicts, of the columns among `names`."""
    chosen = _spread(pieces, _PIECES)
    sample: list[Example] = []
    for piece in chosen:
        # Extraction reports a fault, and it reports the first one in the data.
        with contextlib.suppress(InputError):
            if isinstance(source, SentenceSource):
                sample += _sentences(source, piece, _SENTENCES // len(chosen), names)
            else:
                sample += _examples(source, piece, _EXAMPLES // len(chosen))
    sizes = itertools.accumulate(map(_characters, sample))
    return sample[: 2 + sum(size <= _MOST_CHARACTERS for size in sizes)]


def save_sample(path: Path, sample: list[Example]) -> None:
    """Writes plain data, so that checking the cache need not open and unpack the input."""
    plain = [{name: x[name] for name in x} if type(x) is Row else x for x in sample]
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        packed = msgpack.packb(plain, strict_types=True)
        with replacing(path) as draft:
            draft.write_bytes(packed)


def load_sample(path: Path) -> list[Example] | None:
    """Returns None if the examples were not plain data, and so must be drawn again."""
    if not path.exists():
        return None
    return list(map(as_example, msgpack.unpackb(path.read_bytes(), strict_map_key=False)))


def _examples(source: Source, piece: object, count: int) -> list[Example]:
    first = [example for _, example in itertools.islice(source.examples(piece), count * _SPREAD)]
    return _spread(first, count)


def _sentences(
    source: SentenceSource, piece: object, count: int, names: Collection[str]
) -> list[Example]:
    sentences, columns = source.sentences(piece), {}
    for name in sorted(names):
        with contextlib.suppress(NoColumnError):
            codes, values = sentences.column(name)
            if not any(map(callable, values[:1])):  # A method of the tokens' class is no column.
                columns[name] = codes, values
    edges = list(itertools.pairwise(sentences.starts.tolist()))
    return [
        [{x: values[codes[at]] for x, (codes, values) in columns.items()} for at in range(*span)]
        for span in _spread(edges, count)
    ]


def _spread(items: list[T], most: int) -> list[T]:
    """Returns evenly spaced items, and no more than `most` of them."""
    return items[:: math.ceil(len(items) / most) or 1]


def _characters(example: Example) -> int:
    cells = [example[name] for name in example] if isinstance(example, Row) else [example]
    return sum(len(each) for each in cells if isinstance(each, str))
