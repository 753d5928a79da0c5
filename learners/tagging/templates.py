"""Multiplies a tagger's windows and conjunctions out, into templates over plain features."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

from chares import InputError
from chares.learners.features.feature import Conjunction, Derived, Feature, Ngrams, unique_names
from chares.learners.fingerprints.digests import digest
from chares.learners.tagging.features import History, Window
from chares.native.tagging import MAX_PARTS, Templates

_MOST_TEMPLATES = 10_000

# Features at their offsets, whose values are taken together.
Product = tuple[tuple[Feature, int], ...]


@dataclass(frozen=True)
class Layout:
    atoms: list[Feature]  # each gives a token's values by itself
    templates: Templates


def lay_out(features: Iterable[Feature]) -> Layout:
    products = [product for feature in features for product in multiplied(feature)]
    plain = (x for product in products for x, _ in product if not isinstance(x, History))
    alike = {each: _identity(each) for each in plain}
    atoms = {identity: each for each, identity in alike.items()}
    numbers, names = dict(zip(atoms, itertools.count())), list(unique_names(atoms.values()))

    templates: dict[object, tuple[str, int, list[tuple[int, int]]]] = {}
    for product in products:
        lags = sorted({each.lag for each, _ in product if isinstance(each, History)})
        parts = [(numbers[alike[each]], at) for each, at in product if each in alike]
        titles = [names[number] + f"[{at:+}]" * (at != 0) for number, at in parts]
        name = " & ".join(titles + [History(lag).name for lag in lags])
        if len(parts) > MAX_PARTS:
            raise InputError(f"{name} joins {len(parts)} features, and the limit is {MAX_PARTS}")
        bits = sum(1 << lag - 1 for lag in lags)
        templates.setdefault((bits, *sorted(parts)), (name, bits, parts))
    return Layout(list(atoms.values()), Templates(list(templates.values())))


def multiplied(feature: Feature) -> list[Product]:
    if isinstance(feature, Window):
        inner = multiplied(feature.of)
        _check_count(feature, len(inner) * (feature.last - feature.first + 1))
        shifts = range(feature.first, feature.last + 1)
        return [tuple((x, at + shift) for x, at in each) for shift in shifts for each in inner]
    if isinstance(feature, Conjunction):
        left, right = multiplied(feature.left), multiplied(feature.right)
        _check_count(feature, len(left) * len(right))
        return [a + b for a in left for b in right]
    if isinstance(feature, Ngrams) and isinstance(feature.of, Window):
        inner = multiplied(feature.of)
        return [sum(inner[at : at + feature.n], ()) for at in range(len(inner) - feature.n + 1)]
    for each in list(feature.within())[1:]:
        if isinstance(each, Window | History) or (
            isinstance(feature, Derived) and isinstance(each, Conjunction)
        ):
            raise InputError(f"{feature.name} cannot read {each.name}; put that on the outside")
    return [((feature, 0),)]


def _identity(atom: Feature) -> object:
    """Each `column("form")` is a new object, and all are one feature."""
    is_plain = all(isinstance(each, str) for each in atom.definition())
    return digest(atom) if is_plain else atom


def _check_count(feature: Feature, count: int) -> None:
    if count > _MOST_TEMPLATES:
        raise InputError(
            f"{feature.name} has {count:,} combinations, and the limit is {_MOST_TEMPLATES:,}"
        )
