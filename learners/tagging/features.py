"""The features that only a token has, and their expansion into templates over plain features."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple, NoReturn

from chares import InputError
from chares.learners.features.feature import (
    Conjunction,
    Derived,
    Feature,
    Function,
    Ngrams,
    as_feature,
    unique_names,
)
from chares.learners.fingerprints.digests import digest
from chares.learners.settings import whole_number
from chares.native.online.decoder import MAX_LAG
from chares.native.tagging import MAX_PARTS, Templates

_FARTHEST = 100
_MOST_TEMPLATES = 10_000


class InSentence(Feature):
    needs_sentences = True

    def __call__(self, example: object) -> NoReturn:
        raise TypeError(f"{self.name} cannot be called; list it in using=, or read token.sentence")


class Window(InSentence):
    def __init__(self, of: Feature, first: int, last: int) -> None:
        self.of, self.first, self.last = of, first, last
        self.name = f"window({of.name}, {first}, {last})"
        if first == last:
            self.name = f"offset({of.name}, {first})"

    def definition(self) -> list[object]:
        return ["window", self.of, self.first, self.last]


class History(InSentence):
    def __init__(self, lag: int) -> None:
        self.lag, self.name = lag, f"history({lag})"

    def definition(self) -> list[object]:
        return ["history", self.lag]


def window(feature: Feature, first: int, last: int) -> Feature:
    """Gives the feature at each offset from `first` to `last`, kept apart. 0 is the token
    itself."""
    feature = as_feature(feature, "what a window or an offset reads")
    first = whole_number("an offset", first, -_FARTHEST, _FARTHEST)
    last = whole_number("the end of a window", last, first, _FARTHEST)
    if any(isinstance(each, History) for each in feature.within()):
        raise InputError("history has no window or offset; history(2) is the tag two tokens back")
    return Window(feature, first, last)


def offset(feature: Feature, by: int) -> Feature:
    """Gives the feature of the token so many places later, or earlier if `by` is negative."""
    return window(feature, by, by)


def history(lag: int = 1) -> Feature:
    """Gives the tag that the tagger itself chose for the token so many places earlier."""
    return History(whole_number("history", lag, 1, MAX_LAG))


# A product is some features at their offsets, whose values are taken together.
Product = tuple[tuple[Feature, int], ...]


class TemplateSet(NamedTuple):
    atoms: list[Feature]  # Each of these gives a token's values by itself.
    templates: Templates


def templates_for(features: Iterable[Feature]) -> TemplateSet:
    products = [product for feature in features for product in products_of(feature)]
    plain = (x for product in products for x, _ in product if not isinstance(x, History))
    alike = {each: _identity(each) for each in plain}
    atoms = {identity: each for each, identity in alike.items()}
    numbers, names = dict(zip(atoms, itertools.count())), list(unique_names(atoms.values()))

    templates: dict[object, tuple[str, int, list[tuple[int, int]]]] = {}
    for product in products:
        lags = sorted({each.lag for each, _ in product if isinstance(each, History)})
        parts = [(numbers[alike[each]], at) for each, at in product if each in alike]
        titles = [f"{names[number]}[{at:+}]" if at else names[number] for number, at in parts]
        name = " & ".join(titles + [History(lag).name for lag in lags])
        if len(parts) > MAX_PARTS:
            raise InputError(f"{name} joins {len(parts)} features, and the limit is {MAX_PARTS}")
        bits = sum(1 << (lag - 1) for lag in lags)
        templates.setdefault((bits, *sorted(parts)), (name, bits, parts))
    return TemplateSet(list(atoms.values()), Templates(list(templates.values())))


def products_of(feature: Feature) -> list[Product]:
    if isinstance(feature, Window):
        inner = products_of(feature.of)
        _check_count(feature, len(inner) * (feature.last - feature.first + 1))
        shifts = range(feature.first, feature.last + 1)
        return [tuple((x, at + shift) for x, at in each) for shift in shifts for each in inner]
    if isinstance(feature, Conjunction):
        left, right = products_of(feature.left), products_of(feature.right)
        _check_count(feature, len(left) * len(right))
        return [a + b for a in left for b in right]
    if isinstance(feature, Ngrams) and isinstance(feature.of, Window):
        return [sum(run, ()) for run in feature.runs_in(products_of(feature.of))]
    for each in list(feature.within())[1:]:
        if isinstance(each, Window | History) or (
            isinstance(feature, Derived) and isinstance(each, Conjunction)
        ):
            raise InputError(f"{feature.name} cannot read {each.name}; put that on the outside")
    return [((feature, 0),)]


def _identity(atom: Feature) -> object:
    """Returns a key under which equal features, such as every `column("form")`, are one."""
    definition = atom.definition()
    is_plain = all(isinstance(each, str) for each in definition)
    is_plain |= isinstance(atom, Function) and isinstance(definition[2], str)  # It is built in.
    return digest(atom) if is_plain else atom


def _check_count(feature: Feature, count: int) -> None:
    if count > _MOST_TEMPLATES:
        raise InputError(
            f"{feature.name} has {count:,} combinations, and the limit is {_MOST_TEMPLATES:,}"
        )
