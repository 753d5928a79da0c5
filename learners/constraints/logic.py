"""Statements about classifiers' answers, which are made before the answers are chosen."""

import numbers
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from chares import InputError
from chares.learners.data.blocks import Label, spelling
from chares.learners.spec.settings import whole_number


class Statement:
    def __and__(self, other: object) -> "Formula":
        return for_all([self, other])

    def __or__(self, other: object) -> "Formula":
        return exists([self, other])

    __rand__, __ror__ = __and__, __or__

    def __invert__(self) -> "Formula":
        return as_formula(self).negated()

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "in a constraint, a classifier's answer is not known yet; write &, |, ~, implies, "
            "for_all and exists for and, or, not, if, all and any, and put each == in brackets"
        )


@dataclass(frozen=True, eq=False)
class Is(Statement):
    answer: "Answer"
    label: int  # a place among the answer's labels
    holds: bool = True

    def negated(self) -> "Is":
        return Is(self.answer, self.label, not self.holds)


@dataclass(frozen=True, eq=False)
class AtLeast(Statement):
    """Of no terms, at least 0 is true and at least 1 is false."""

    count: int
    terms: tuple["Formula", ...]

    def negated(self) -> "AtLeast":
        return AtLeast(len(self.terms) - self.count + 1, tuple(x.negated() for x in self.terms))


Formula = Is | AtLeast
_TRUE, _FALSE = AtLeast(0, ()), AtLeast(1, ())


class Answer(Statement):
    """What a classifier will say of an example, or a tagger of one token of it."""

    def __init__(self, part: Any, example: Any, labels: list[Label], multiple: bool) -> None:
        self.part, self.example, self.labels, self.multiple = part, example, labels, multiple

    def __eq__(self, other: object) -> Formula:  # type: ignore[override]
        if self.multiple:
            raise TypeError(f"{self.part.name} gives several labels, so ask it .has(label)")
        if isinstance(other, Answer):
            shared = [label for label in self.labels if label in other.labels]
            return exists(self.has(label) & (other == label) for label in shared)
        return self.has(other)

    def __ne__(self, other: object) -> Formula:  # type: ignore[override]
        return (self == other).negated()

    __hash__ = object.__hash__

    def has(self, label: Any) -> Is:
        if label in self.labels:
            return Is(self, self.labels.index(label))
        for at, each in enumerate(self.labels):
            if spelling(each) == spelling(label):
                return Is(self, at)
        known = ", ".join(map(repr, self.labels[:20]))
        raise InputError(f"{self.part.name} has no label {label!r}, only {known}")


class Questions:
    """The answers that a constraint asks for. Equal examples have one answer."""

    def __init__(self) -> None:
        self.asked: dict[object, list[Answer]] = {}

    def ask(self, part: Any, example: Any) -> Any:
        key, predictor = (part._key, identity(example)), part._trained()
        if key not in self.asked:
            recipe = predictor.recipe
            count = predictor.sentences([example]).size if recipe.is_tagger else 1
            given = part, example, predictor.labels, recipe.task == "multilabel"
            self.asked[key] = [Answer(*given) for _ in range(count)]
        return list(self.asked[key]) if predictor.recipe.is_tagger else self.asked[key][0]


_questions: ContextVar[Questions | None] = ContextVar("questions", default=None)
open_questions = _questions.get


@contextmanager
def asking() -> Iterator[Questions]:
    """Meanwhile, a call of a classifier gives an `Answer`."""
    token = _questions.set(questions := Questions())
    try:
        yield questions
    finally:
        _questions.reset(token)


def identity(example: Any) -> object:
    if isinstance(example, Mapping):
        return frozenset((name, identity(value)) for name, value in example.items())
    if type(example) in (list, tuple):
        return tuple(map(identity, example))
    try:
        hash(example)
    except TypeError:
        return "the object at", id(example)
    return example


def as_formula(value: object) -> Formula:
    if isinstance(value, Is | AtLeast):
        return value
    if isinstance(value, bool | np.bool_):
        return _TRUE if value else _FALSE
    if isinstance(value, Answer):
        truths = [x for x in value.labels if str(x).lower() in ("true", "1")]
        if len(value.labels) == 2 and truths:
            return value == truths[0]
        raise TypeError(f"{value.part.name} is not true or false, so compare it with a label")
    hint = "; on a plain bool, write `not` for ~" * isinstance(value, numbers.Integral)
    raise TypeError(f"a constraint is made of comparisons and bools, not {value!r:.40}{hint}")


def at_least(count: int, statements: Iterable[object]) -> Formula:
    """So many of the statements hold, or more."""
    count, terms = whole_number("at_least", count, 0, 2**62), []
    for formula in map(as_formula, statements):
        if isinstance(formula, Is) or formula.terms:
            terms.append(formula)
        else:
            count -= formula.count <= 0
    if not 0 < count <= len(terms):
        return _TRUE if count <= 0 else _FALSE
    if len(terms) == 1:
        return terms[0]
    if count not in (1, len(terms)):
        return AtLeast(count, tuple(terms))
    flat: list[Formula] = []  # an "or" of "or"s is one, and likewise for "and"
    for term in terms:
        is_alike = isinstance(term, AtLeast) and term.count == (
            1 if count == 1 else len(term.terms)
        )
        flat += term.terms if is_alike and isinstance(term, AtLeast) else [term]
    return AtLeast(1 if count == 1 else len(flat), tuple(flat))


def at_most(count: int, statements: Iterable[object]) -> Formula:
    """So many of the statements hold, or fewer."""
    return at_least(whole_number("at_most", count, 0, 2**61) + 1, statements).negated()


def for_all(statements: Iterable[object]) -> Formula:
    return at_least(len(terms := list(statements)), terms)


def exists(statements: Iterable[object]) -> Formula:
    return at_least(1, statements)


def implies(condition: object, consequence: object) -> Formula:
    return exists([as_formula(condition).negated(), consequence])
