"""Statements about classifiers' answers, which are made before the answers are chosen."""

import numbers
import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NoReturn, SupportsIndex

import numpy as np

from chares import InputError
from chares.learners.data.blocks import Label, spelling
from chares.learners.data.row import Value

_BRACKETS = "put each == in brackets"
_DEEPEST = 200  # Python's stack has room for this depth.


@dataclass(frozen=True, eq=False)
class Unknown:
    """What a classifier will say of an example, or a tagger of one token of it."""

    name: str  # This is the classifier's name.
    labels: list[Label]
    multiple: bool

    def place_of(self, label: Value) -> int | None:
        if label in self.labels:
            return self.labels.index(label)
        spellings = list(map(spelling, self.labels))
        return spellings.index(spelling(label)) if spelling(label) in spellings else None


class Statement:
    """A statement about answers. Making Python decide one at once is an error, not a wrong bool."""

    __array_ufunc__ = None  # This makes NumPy's bools leave & and | to this class.

    def __and__(self, other: object) -> "Formula":
        return for_all([self, other])

    def __or__(self, other: object) -> "Formula":
        return exists([self, other])

    def __xor__(self, other: object) -> "Formula":
        return (self | other) & ~(self & other)

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__

    def __invert__(self) -> "Formula":
        return ~as_formula(self)

    def __eq__(self, other: object) -> "Formula":  # type: ignore[override]
        return implies(self, other) & implies(other, self)

    def __ne__(self, other: object) -> "Formula":  # type: ignore[override]
        return ~(self == other)

    def __bool__(self) -> NoReturn:
        _refuse(
            "write &, |, ~, implies, for_all and exists for and, or, not, if, all and any, and "
            + _BRACKETS
        )

    def __hash__(self) -> int:
        _refuse("it cannot be looked up; write exists(answer == label for label in labels)")

    def __add__(self, other: object) -> NoReturn:
        _refuse("it cannot be added up; count with at_least or at_most")

    __radd__ = __add__


class Is(Statement):
    """States that an unknown has, or lacks, the label at a position among its labels."""

    depth = 0

    def __init__(self, unknown: Unknown, label: int, holds: bool = True) -> None:
        self.unknown, self.label, self.holds = unknown, label, holds

    def __invert__(self) -> "Is":
        return Is(self.unknown, self.label, not self.holds)


class AtLeast(Statement):
    """States that at least `count` of the terms hold. With no terms, it is plainly true or
    false."""

    def __init__(self, count: int, terms: list["Formula"]) -> None:
        self.count, self.terms = count, terms
        self.depth: int = 1 + max((each.depth for each in terms), default=0)
        if self.depth > _DEEPEST:
            raise InputError(f"statements are nested more than {_DEEPEST} deep")
        # It is cached, or shared terms would multiply with depth.
        self._opposite: AtLeast | None = None

    @property
    def needs_all(self) -> bool:
        return self.count == len(self.terms)

    def __invert__(self) -> "AtLeast":
        if self._opposite is None:
            self._opposite = AtLeast(len(self.terms) - self.count + 1, [~x for x in self.terms])
            self._opposite._opposite = self
        return self._opposite


Formula = Is | AtLeast
_TRUE, _FALSE = AtLeast(0, []), AtLeast(1, [])


class Answer(Statement):
    """What a call of a classifier gives inside a constraint."""

    def __init__(self, unknown: Unknown) -> None:
        self._unknown = unknown

    def __repr__(self) -> str:
        return f"<an answer of {self._unknown.name}>"

    def __str__(self) -> NoReturn:
        _refuse("it has no text; compare it with a label")

    def __eq__(self, other: object) -> Formula:  # type: ignore[override]
        if isinstance(other, Is | AtLeast):
            return other == self
        if not isinstance(other, Answer):
            self._expect_one_label()
            return self.has(other)
        ours, theirs = self._expect_one_label(), other._expect_one_label()
        places = [(at, theirs.place_of(label)) for at, label in enumerate(ours.labels)]
        if all(place is None for _, place in places):
            raise InputError(f"{ours.name} and {theirs.name} have no label in common")
        # As clauses, it needs no variables of its own in the program.
        return for_all(
            implies(Is(ours, at), place is not None and Is(theirs, place)) for at, place in places
        )

    __hash__ = Statement.__hash__

    def __contains__(self, label: object) -> NoReturn:
        _refuse("write answer.has(label) for `label in answer`")

    def has(self, label: Value) -> Is:
        unknown = self._unknown
        if (place := unknown.place_of(label)) is None:
            known = ", ".join(map(repr, unknown.labels[:20]))
            raise InputError(f"{unknown.name} has no label {label!r}, only {known}")
        return Is(unknown, place)

    def _expect_one_label(self) -> Unknown:
        if self._unknown.multiple:
            raise TypeError(f"{self._unknown.name} gives several labels, so ask it .has(label)")
        return self._unknown

    def _is_true(self) -> Is:
        unknown = self._expect_one_label()
        truths = [x for x in unknown.labels if str(x).lower() == "true" or spelling(x) == "1"]
        if len(unknown.labels) != 2 or not truths:
            raise TypeError(
                f"{unknown.name} is not true or false, so compare it with a label, and {_BRACKETS}"
            )
        return self.has(truths[0])


def as_formula(value: object) -> Formula:
    if isinstance(value, Is | AtLeast):
        return value
    if isinstance(value, bool | np.bool_):
        return _TRUE if value else _FALSE
    if isinstance(value, Answer):
        return value._is_true()
    hint = ""
    if isinstance(value, numbers.Integral) and int(value) in (~1, ~0):
        hint = "; on a plain bool, write `not` for ~"
    elif isinstance(value, str):
        hint = f"; {_BRACKETS}"
    elif is_several(value):
        hint = "; join several with for_all or exists"
    raise TypeError(f"expected a comparison or a bool, not {value!r:.40}{hint}")


def is_several(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def at_least(count: int, statements: Iterable[object]) -> Formula:
    """States that so many of the statements hold, or more."""
    count, terms = _checked_count(count), list[Formula]()
    for formula in _formulas(statements):
        if isinstance(formula, Is) or formula.terms:
            terms.append(formula)
        elif formula.count == 0:  # It is plainly true.
            count -= 1
    if not 0 < count <= len(terms):
        return _TRUE if count <= 0 else _FALSE
    if len(terms) == 1:
        return terms[0]
    if count == len(terms):
        terms = [each for term in terms for each in conjuncts(term)]
        return AtLeast(len(terms), terms)
    if count == 1:
        terms = [each for term in terms for each in _disjuncts(term)]
    return AtLeast(count, terms)


def at_most(count: int, statements: Iterable[object]) -> Formula:
    """States that so many of the statements hold, or fewer."""
    return ~at_least(_checked_count(count) + 1, statements)


def for_all(statements: Iterable[object]) -> Formula:
    """States that every one of the statements holds, which is true if there are none."""
    terms = _formulas(statements)
    return at_least(len(terms), terms)


def exists(statements: Iterable[object]) -> Formula:
    """States that at least one of the statements holds."""
    return at_least(1, statements)


def implies(condition: object, consequence: object) -> Formula:
    """States that if the first statement holds, so does the second."""
    return exists([~as_formula(condition), consequence])


def conjuncts(formula: Formula) -> list[Formula]:
    return formula.terms if isinstance(formula, AtLeast) and formula.needs_all else [formula]


def _disjuncts(formula: Formula) -> list[Formula]:
    return formula.terms if isinstance(formula, AtLeast) and formula.count == 1 else [formula]


def _formulas(statements: Iterable[object]) -> list[Formula]:
    if not is_several(statements):
        raise TypeError("for_all, exists, at_least and at_most take a list of statements, not one")
    return list(map(as_formula, statements))


def _checked_count(count: SupportsIndex) -> int:
    if not hasattr(count, "__index__"):
        raise TypeError(f"at_least and at_most take a whole number first, not {count!r:.40}")
    return operator.index(count)


def _refuse(advice: str) -> NoReturn:
    raise TypeError(f"a classifier's answer is not known yet, so {advice}")
