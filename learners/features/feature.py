"""Defines features, which map an example to named values, and the ways to combine them."""

import functools
import itertools
import os
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, NoReturn, TypeVar

import numpy as np

from chares import InputError
from chares.learners.data.blocks import Label
from chares.learners.data.decimals import NotationError
from chares.learners.data.row import DecimalRow, Example, NoFieldError, Row, Value, is_missing
from chares.learners.data.source import TextSource
from chares.learners.features import values as convert
from chares.learners.features.values import JOINER
from chares.learners.fingerprints.digests import Declared
from chares.learners.settings import whole_number

T = TypeVar("T")
# A feature gives one example a list of names and, unless it is discrete, a value for each.
FeatureValues = tuple[list[str], list[float] | None]
# A memo holds each feature's result for the current example, so that a shared feature runs once.
Memo = dict["Feature", FeatureValues]
Files = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
Over = Literal["sentence", "document"] | None
UserFunction = Callable[[Example], Value]

_MUTABLE = frozenset({np.ndarray, list, dict, set})


class FeatureError(InputError):
    """A feature met or gave something that cannot be learned from."""


class BrokenFeatureError(FeatureError):
    """A feature's own code raised."""

    exit_status = 1


class Feature(Declared, ABC):
    name: str
    is_real = False
    is_fitted = False  # If so, its values depend on the training data.
    has_short_keys = False  # If so, a number stands for its name in the lexicon.
    needs_sentences = False
    files: tuple[TextSource, ...] = ()

    @abstractmethod
    def __call__(self, example: Example) -> Value:
        """Returns the feature's raw result, so that one feature can call another."""

    @abstractmethod
    def definition(self) -> list[object]:
        """Lists everything that decides the feature's results, for its fingerprint."""

    def within(self) -> Iterator["Feature"]:
        """Yields this feature and all the features that it is made of."""
        yield self
        for each in self.definition():
            if isinstance(each, Feature):
                yield from each.within()

    def batch(self, examples: Sequence[Example]) -> list[FeatureValues] | None:
        """Returns each example's values, or None if computing many at once is no quicker."""
        return None

    def result(self, example: Example) -> Value:
        return self(example)

    def converted(self, result: Value) -> FeatureValues:
        return convert.real(result) if self.is_real else (convert.discrete(result), None)

    def __and__(self, other: object) -> "Feature":
        """Makes a feature of every pair of the two features' values. Real values multiply."""
        return Conjunction(*(as_feature(each, "each side of &") for each in (self, other)))

    def __repr__(self) -> str:
        return f"<feature {self.name}>"

    def evaluate(self, example: Example, memo: Memo) -> FeatureValues:
        found = memo.get(self)
        if found is None:
            found = memo[self] = self.guarded(self._find, example, memo)
        return found

    def as_label(self, example: Example) -> Label:
        label = self.guarded(lambda: convert.label(self.result(example)))
        if label is None:
            raise FeatureError(f"the label ({self.name}) is missing")
        return label

    def as_target(self, example: Example) -> float:
        label = self.as_label(example)
        try:
            return convert.target(label)
        except convert.UnusableError as unusable:
            raise FeatureError(f"the label ({self.name}) is {unusable}") from None

    def as_weight(self, example: Example) -> float:
        return self.guarded(lambda: convert.weight(self.result(example)))

    def refuse(self, what: str) -> NoReturn:
        raise FeatureError(f"the feature {self.name} gave {what}")

    def _find(self, example: Example, memo: Memo) -> FeatureValues:
        return self.converted(self.result(example))

    def guarded(self, function: Callable[..., T], *args: object) -> T:
        """Calls a function, and turns what it raises into an error that names this feature."""
        try:
            return function(*args)
        except FeatureError:
            raise
        except convert.UnusableError as error:
            raise FeatureError(f"the feature {self.name} gave {error}") from None
        except NoFieldError as error:
            message = f"in the feature {self.name}, {error}\n{users_frames(error)}"
            raise FeatureError(message.rstrip()) from None
        except Exception as error:
            trace = users_frames(error)
            message = f"the feature {self.name} raised {type(error).__name__}: {error}\n{trace}"
            raise BrokenFeatureError(message.rstrip()) from error


class Function(Feature):
    def __init__(
        self,
        function: UserFunction,
        is_real: bool,
        of: str | None = None,
        over: Over = None,
        files: Files = (),
        built_in: bool = False,
    ) -> None:
        if not callable(function):
            raise TypeError(f"a feature is a function of one example, not {function!r}")
        if isinstance(function, Feature):
            as_feature(function, "what real() or discrete() wraps")
        if not isinstance(of, str | None):
            raise TypeError(f"of= takes a column's name, not {of!r}")
        if over not in (None, "sentence", "document"):
            raise InputError(f'over= is "sentence" or "document", not {over!r}')
        self.function, self.is_real, self._built_in = function, is_real, built_in
        self.of, self.over, self.needs_sentences = of, over, over is not None
        home = Path(getattr(function, "__globals__", {}).get("__file__", "interactive"))
        self.files = text_sources(files, home.absolute().parent)
        own_name = function.name if isinstance(function, Feature) else type(function).__name__
        self.name = getattr(function, "__name__", own_name)
        self.__doc__ = function.__doc__

    def __call__(self, example: Example) -> Value:
        return self.function(example)

    @property
    def is_users(self) -> bool:
        """Says whether it runs a function of the user's, and not only built-in features."""
        if isinstance(self.function, Feature):
            return any(isinstance(x, Function) and x.is_users for x in self.function.within())
        return not self._built_in

    def definition(self) -> list[object]:
        # Our own code may change between releases, and models must outlive that.
        code = self.name if self._built_in else self.function
        return ["function", self.is_real, code, self.of, self.over]

    def batch(self, examples: Sequence[Example]) -> list[FeatureValues] | None:
        if self.of is None:
            return None
        find = functools.lru_cache(None, typed=True)(lambda cell: self.converted(self.apply(cell)))
        return list(map(find, map(Column(self.of), examples)))

    def result(self, example: Example) -> Value:
        if self.of is not None:
            return self.apply(Column(self.of)(example))
        if self.is_real and isinstance(self.function, Column):
            return self.function.number(example)
        return getattr(self.function, "result", self.function)(example)

    def apply(self, cell: Value) -> Value:
        return None if cell is None else self.function(cell)

    def apply_to_all(self, cells: Sequence[Value]) -> list[Value]:
        return [None if each is None else detached(self.function(each)) for each in cells]

    def apply_to_wholes(self, wholes: Sequence[Value]) -> Iterator[Iterable[Value]]:
        """Yields the results for the tokens of each sentence or document, as they are needed."""
        return map(self.function, wholes)


class Column(Feature):
    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, example: Example) -> Value:
        is_keyed = isinstance(example, Row | Mapping)
        value = example[self.name] if is_keyed else getattr(example, self.name)
        if isinstance(value, str):
            return value.strip() or None
        return None if is_missing(value) else value

    def number(self, example: Example) -> Value:
        """Returns the field, already parsed as a number if its file may use decimal commas."""
        if not isinstance(example, DecimalRow):
            return self(example)
        try:
            found = DecimalRow.read_decimal_cell(example, self.name)
        except NotationError as error:
            raise FeatureError(f"the column {self.name} has {error}") from None
        return self(example) if found is None else found

    def as_target(self, example: Example) -> float:
        if isinstance(example, DecimalRow):
            example = Row({self.name: self.guarded(self.number, example)})
        return super().as_target(example)

    def as_weight(self, example: Example) -> float:
        return self.guarded(lambda: convert.weight(self.number(example)))

    def definition(self) -> list[object]:
        return ["column", self.name]


class Composite(Feature):
    def __call__(self, example: Example) -> Value:
        names, values = self.evaluate(example, {})
        return names if values is None else list(zip(names, values, strict=True))


class Conjunction(Composite):
    def __init__(self, left: Feature, right: Feature) -> None:
        self.left, self.right = left, right
        self.name, self.is_real = f"{left.name} & {right.name}", left.is_real or right.is_real

    def definition(self) -> list[object]:
        return ["&", self.left, self.right]

    def _find(self, example: Example, memo: Memo) -> FeatureValues:
        left, right = (_weighted(side.evaluate(example, memo)) for side in (self.left, self.right))
        names = list(map(JOINER.join, itertools.product(left[0], right[0])))
        if not self.is_real:
            return names, None
        return names, convert.finite([a * b for a, b in itertools.product(left[1], right[1])])


class Derived(Composite):
    """A feature that depends only on the values of one other feature."""

    of: Feature


class Ngrams(Derived):
    def __init__(self, of: Feature, low: int, high: int) -> None:
        self.of, self.low, self.high, self.has_short_keys = of, low, high, low < high
        self.name = f"ngrams({of.name}, {', '.join(map(str, self.definition()[2:]))})"

    def definition(self) -> list[object]:
        return ["ngrams", self.of, *sorted({self.low, self.high})]

    def _find(self, example: Example, memo: Memo) -> FeatureValues:
        names, _ = self.of.evaluate(example, memo)
        return list(map(JOINER.join, self.runs_in(names))), None

    def runs_in(self, items: Sequence[T]) -> Iterator[Sequence[T]]:
        for size in range(self.low, min(self.high, len(items)) + 1):
            yield from (items[at : at + size] for at in range(len(items) - size + 1))


def column(name: str) -> Feature:
    """Makes a discrete feature of one field. For a number, use `real(column(name))`."""
    if not isinstance(name, str):
        raise TypeError(f"a column's name is a string, not {name!r}")
    return Column(name)


def ngrams(feature: Feature, n: int, high: int | None = None) -> Feature:
    """Makes a feature of each run of `n` consecutive values of a discrete feature, or of each run
    of `n` to `high`."""
    if (feature := as_feature(feature, "the first argument of ngrams")).is_real:
        raise InputError(f"ngrams needs a discrete feature, and {feature.name} is real")
    return Ngrams(feature, *lengths("ngrams", n, high))


def lengths(function: str, low: int, high: int | None) -> tuple[int, int]:
    """Checks the shortest and the longest length of some n-grams."""
    if not isinstance(low, int) or not 1 <= low < 2**31:
        raise InputError(f"{function} needs a length of at least 1, not {low!r}")
    title = f"the longest length of {function}"
    return low, low if high is None else whole_number(title, high, low, 2**31 - 1)


def unique_names(features: Iterable[Feature]) -> dict[str, Feature]:
    """Maps names to features. Different features of one name, such as lambdas, are numbered."""
    named: dict[str, Feature] = {}
    for feature in dict.fromkeys(features):
        name, number = feature.name, 1
        while name in named:
            number += 1
            name = f"{feature.name}#{number}"
        named[name] = feature
    return named


def text_sources(files: Files, folder: Path) -> tuple[TextSource, ...]:
    paths = [files] if isinstance(files, str | os.PathLike) else files
    return tuple(TextSource(os.fspath(path), folder=folder) for path in paths)


def as_feature(feature: object, role: str, may_be_fitted: bool = False) -> Feature:
    if isinstance(feature, Feature):
        if feature.is_fitted and not may_be_fitted:
            raise InputError(
                f"{role} cannot be {feature.name}, which is fitted to the data; put tfidf, "
                "nb_weighted or scaled on the outside, directly in using="
            )
        return feature
    if make_feature := getattr(type(feature), "as_feature", None):
        learned: Feature = make_feature(feature)
        return learned
    hint = "use @discrete or @real"
    if isinstance(feature, str):
        hint = (
            f"write column({feature!r}) for the whole field, or tokens({feature!r}) for its words"
        )
    raise TypeError(f"{role} must be a feature, not {feature!r}; {hint}")


def _weighted(found: FeatureValues) -> tuple[list[str], list[float]]:
    names, values = found
    if values is None:
        names = list(dict.fromkeys(names))
    return names, [1.0] * len(names) if values is None else values


def users_frames(error: Exception) -> str:
    walked = traceback.walk_tb(error.__traceback__)
    frames = (x for x in walked if not x[0].f_globals.get("__name__", "").startswith("chares."))
    return "".join(traceback.StackSummary.extract(frames).format())


def detached(result: Value) -> Value:
    """Copies a result that is kept for a while, since a function may use its buffer again."""
    return result.copy() if type(result) in _MUTABLE else result
