"""The answers that constraints ask of classifiers, and the scores by which those are chosen."""

import dataclasses
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from chares import InputError
from chares.learners.constraints import asking
from chares.learners.constraints.logic import Answer, Unknown
from chares.learners.constraints.program import Choice, Scores
from chares.learners.data.blocks import Label
from chares.learners.data.row import Example, Row, Value, as_example
from chares.native.arrays import Doubles

_ATOMS = frozenset({str, int, float, bool, type(None)})


class AskedClassifier(Protocol):
    """A classifier that a constraint calls. Its trained model is a `Predictor`."""

    @property
    def name(self) -> str: ...

    @property
    def identity(self) -> object: ...

    def trained(self) -> Any: ...


class Question(NamedTuple):
    part: AskedClassifier
    example: Example
    unknowns: list[Unknown]  # A tagger has one for each token, and any other classifier just one.
    is_sentence: bool

    def answer(self, choice: Choice) -> Label | list[Label]:
        chosen = [list(itertools.compress(each.labels, choice[each])) for each in self.unknowns]
        if self.is_sentence:
            return [tag for [tag] in chosen]
        return chosen[0] if self.unknowns[0].multiple else chosen[0][0]


class Questions:
    """The questions of one problem. Equal examples share an answer, unless each was admitted."""

    def __init__(self, where: str) -> None:
        self.where = where
        self.asked: dict[object, Question] = {}
        self._copies: Counter[object] = Counter()
        # It is keyed by id. Holding each example keeps its id from being used again.
        self._admitted: dict[int, tuple[object, Example]] = {}

    def admit(self, given: Example) -> Example:
        """Registers an example of the input, which stays apart from others that are equal to it."""
        example = as_example(given)
        if id(given) not in self._admitted:
            contents = identity(example)
            self._admitted[id(given)] = (contents, self._copies[contents]), given
            self._copies[contents] += 1
        self._admitted[id(example)] = self._admitted[id(given)][0], example
        return example

    def find(self, part: AskedClassifier, example: Example) -> Question | None:
        return self.asked.get(self._question_key(part, example))

    def ask(self, part: AskedClassifier, example: Example) -> Answer | list[Answer]:
        if (key := self._question_key(part, example)) not in self.asked:
            self.asked[key] = _question(part, part.trained().example(example))
        answers = list(map(Answer, self.asked[key].unknowns))
        return answers if self.asked[key].is_sentence else answers[0]

    def _question_key(self, part: AskedClassifier, example: Example) -> object:
        admitted = self._admitted.get(id(example))
        return part.identity, admitted[0] if admitted else (identity(example), 0)


def identity(value: Value) -> object:
    """Returns something hashable that is equal for equal values."""
    if type(value) in _ATOMS:
        return value
    if isinstance(value, Row | Mapping):
        return frozenset([(name, identity(value[name])) for name in value])
    if isinstance(value, list | tuple):
        kind = type(value) if hasattr(value, "_fields") else tuple  # A named tuple keeps its type.
        return kind, *map(identity, value)
    if isinstance(value, Set):
        return frozenset(value)
    try:
        hash(value)
    except TypeError:
        if dataclasses.is_dataclass(value):
            compared = [each.name for each in dataclasses.fields(value) if each.compare]
            return type(value), *(identity(getattr(value, name)) for name in compared)
        return _Unhashable(value)
    return value


@dataclass(frozen=True)
class _Unhashable:
    value: object

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Unhashable) and self.value is other.value

    def __hash__(self) -> int:
        return id(self.value)


def scores_for(problems: list[Questions]) -> Scores:
    """Has each classifier score its examples of all the problems at once."""
    by_part: dict[object, list[tuple[str, Question]]] = defaultdict(list)
    for each in problems:
        for question in each.asked.values():
            by_part[question.part.identity].append((each.where, question))
    with asking(None):
        return dict(itertools.chain.from_iterable(map(_scored, by_part.values())))


def _scored(asked: list[tuple[str, Question]]) -> Iterator[tuple[Unknown, Doubles]]:
    unknowns = [each for _, question in asked for each in question.unknowns]
    if not unknowns:
        return
    predictor = asked[0][1].part.trained()
    try:
        rows = predictor.scores([question.example for _, question in asked]).astype(float)
    except InputError as error:
        # The predictor counts what it was handed, which means nothing to the user.
        if found := re.match(r"(?:example|sentence) (\d+)", str(error)):
            where, question = asked[int(found[1])]
            about = f"{where}: {question.part.name}, asked about {question.example!r:.60}"
            error.args = (about + str(error)[found.end() :],)
        raise
    if not predictor.recipe.is_tagger:
        rows = predictor.model.margins(rows)
    if predictor.is_logistic and not unknowns[0].multiple:
        rows = -np.logaddexp(0, -rows)
    yield from zip(unknowns, rows, strict=True)


def _question(part: AskedClassifier, example: Example) -> Question:
    predictor, count = part.trained(), 1
    if predictor.recipe.is_tagger:
        if not predictor.tags_freely:
            raise InputError(
                f"the tags of {part.name} depend on each other, through history or a constraint "
                "on neighbours, so an integer program cannot choose them"
            )
        count = predictor.sentences([example]).size
    kind = part.name, predictor.labels, predictor.recipe.task == "multilabel"
    return Question(
        part, example, [Unknown(*kind) for _ in range(count)], predictor.recipe.is_tagger
    )
