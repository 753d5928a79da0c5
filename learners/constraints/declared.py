"""What `@constraint` declares, and the answers that obey it."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from chares import InputError
from chares.learners.constraints import asking, logic, open_questions, program
from chares.learners.constraints.logic import Formula
from chares.learners.constraints.questions import AskedClassifier, Questions, identity, scores_for
from chares.learners.data.frame import is_frame, rows_of
from chares.learners.data.row import Example, Value, as_example
from chares.learners.features.feature import Feature, as_feature, column, users_frames
from chares.learners.tagging.decoding import InfeasibleError, Neighbours

Place = Callable[[int], str]
_BATCH = 2048  # This many questions are scored at once, from as many problems as it takes.


class ConstraintError(InputError):
    """A constraint raised, or gave something that is not a statement."""

    exit_status = 1


@dataclass(frozen=True, repr=False)
class Constraint:
    function: Callable[[Example], Value]
    by: Feature | None

    @property
    def name(self) -> str:
        return str(getattr(self.function, "__name__", type(self.function).__name__))

    def __repr__(self) -> str:
        return f"<constraint {self.name}>"

    def __call__(self, given: Example) -> "bool | Formula":
        """Says whether the classifiers' own answers obey it. In a constraint, it gives a
        statement."""
        if open_questions():
            return self._formula(self._argument(given, as_example))
        problem = self._posed(given)
        own = program.free_choice(scores_for([problem.questions]))
        return not program.violated([problem.formula], own)

    def solve(self, given: Example) -> "Solution":
        """Returns the best answers of all its classifiers together that obey it."""
        problem = self._posed(given)
        return problem.solve(scores_for([problem.questions]))

    def _posed(self, given: Example) -> "_Problem":
        problem = _Problem("this input")
        problem.pose(self, self._argument(given, problem.questions.admit))
        return problem

    def _argument(self, given: Example, convert: Callable[[Example], Example]) -> Example:
        if not self.by:
            return convert(given)
        if not logic.is_several(given):
            raise TypeError(f"{self.name} has by=, so it takes a list of examples")
        return list(map(convert, rows_of(given) if is_frame(given) else given))

    def _formula(self, given: Example) -> Formula:
        if (result := self.function(given)) is None:
            raise TypeError(f"{self.name} returned None; return or yield a statement, or True")
        return logic.for_all(result if logic.is_several(result) else [result])


@dataclass(frozen=True, repr=False)
class Solution:
    _questions: Questions
    _choice: program.Choice

    def __call__(self, classifier: Any, example: Example) -> Any:
        """Returns the classifier's answer, which is its own if the constraint never asked."""
        if not hasattr(getattr(classifier, "recipe", None), "is_tagger"):
            raise TypeError(f"a solution takes a classifier and an example, not {classifier!r:.40}")
        if question := self._questions.find(classifier, example):
            return question.answer(self._choice)
        return classifier.trained().unconstrained_answers([as_example(example)])[0]


class _Problem:
    """Constraints on some input, which are solved together."""

    def __init__(self, where: str) -> None:
        self.questions = Questions(where)
        # It is keyed by the constraint's name.
        self._posed: dict[str, list[Formula]] = defaultdict(list)

    @property
    def formula(self) -> Formula:
        return logic.for_all(each for formulas in self._posed.values() for each in formulas)

    def pose(self, rule: Constraint, given: Example, where: str | None = None) -> None:
        try:
            with asking(self.questions):
                self._posed[rule.name].append(rule._formula(given))
        except Exception as error:
            kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
            where = where or self.questions.where
            message = f"{where}: in the constraint {rule.name}, {kind}{error}"
            raise ConstraintError(f"{message}\n{users_frames(error)}".rstrip()) from error

    def solve(self, scores: program.Scores) -> Solution:
        unknowns = (each for asked in self.questions.asked.values() for each in asked.unknowns)
        scores = {each: scores[each] for each in unknowns}
        if (choice := program.best_choice(self.formula, scores)) is not None:
            return Solution(self.questions, choice)
        # This drops each constraint without which the others still conflict.
        conflicting = dict(self._posed)
        for name in reversed(self._posed):
            others = logic.for_all(
                x for key in conflicting if key != name for x in conflicting[key]
            )
            if program.best_choice(others, scores) is None:
                del conflicting[name]
        names = " together with ".join(conflicting)
        raise InfeasibleError(f"{self.questions.where}: no answers satisfy {names}")


def constraint(
    function: Any = ..., *, by: str | Feature | None = None, neighbours: bool = False
) -> Any:
    """Declares a function that returns, or yields, statements about classifiers' answers.

    It takes one example or, with `by`, a list of all those that agree in that field or feature.
    With `neighbours`, it takes a tag and the next, and says whether they may stand together.
    """
    if function is ...:
        return functools.partial(constraint, by=by, neighbours=neighbours)
    if not callable(function):
        hint = f"; write by={function!r}" if isinstance(function, str) else ""
        raise TypeError(f"constraint takes a function, not {function!r}{hint}")
    if neighbours:
        if by is not None:
            raise TypeError("constraint takes by= or neighbours=True, not both")
        return Neighbours(function)
    if by is None:
        return Constraint(function, None)
    return Constraint(function, column(by) if isinstance(by, str) else as_feature(by, "by="))


def constrained_answers(
    constraints: Sequence[Constraint],
    part: AskedClassifier,
    examples: Sequence[Example],
    place: Place,
) -> list[object]:
    """Returns the part's answers. Examples that a constraint groups are solved together."""
    answers: list[object] = [None] * len(examples)
    for batch in _batches(_problems(constraints, part, examples, place)):
        scores = scores_for([problem.questions for problem, _ in batch])
        for problem, positions in batch:
            solution = problem.solve(scores)
            for at in positions:
                answers[at] = solution(part, examples[at])
    return answers


# This is a problem with the positions of its examples.
_Posed = tuple[_Problem, list[int]]


def _problems(
    constraints: Sequence[Constraint],
    part: AskedClassifier,
    examples: Sequence[Example],
    place: Place,
) -> Iterator[_Posed]:
    groupings = [_groups(each, examples, place) for each in constraints]
    for positions in _connected_sets(groupings, len(examples)):
        problem = _Problem(place(positions[0]))
        for at in positions:
            problem.questions.admit(examples[at])
        for rule, groups in zip(constraints, groupings, strict=True):
            for at in filter(groups.__contains__, positions):
                given = [examples[each] for each in groups[at]] if rule.by else examples[at]
                problem.pose(rule, given, place(at))
        for at in positions:
            problem.questions.ask(part, examples[at])
        yield problem, positions


def _batches(problems: Iterator[_Posed]) -> Iterator[list[_Posed]]:
    batch, size = [], 0
    for posed in problems:
        batch.append(posed)
        if (size := size + len(posed[0].questions.asked)) >= _BATCH:
            yield batch
            batch, size = [], 0
    yield batch


def _groups(rule: Constraint, examples: Sequence[Example], place: Place) -> dict[int, list[int]]:
    """Returns the positions in each of a constraint's groups, keyed by the first of them."""
    if rule.by is None:
        return {at: [at] for at in range(len(examples))}
    groups: dict[object, list[int]] = defaultdict(list)
    for at, example in enumerate(examples):
        try:
            key = rule.by.guarded(_group_of, rule.by, example)
            if key is None:
                raise InputError(f"{rule.by.name} is missing")
        except InputError as error:
            error.args = (f"{place(at)}: for the by= of {rule.name}, {error}",)
            raise
        groups[key].append(at)
    return {group[0]: group for group in groups.values()}


def _group_of(by: Feature, example: Example) -> object:
    result = by.result(example)
    return identity(list(result) if isinstance(result, Iterator) else result)


def _connected_sets(groupings: list[dict[int, list[int]]], count: int) -> list[list[int]]:
    """Joins the positions into the smallest sets that no group crosses, by union-find."""
    roots = list(range(count))

    def root(at: int) -> int:
        while roots[at] != at:
            roots[at] = roots[roots[at]]
            at = roots[at]
        return at

    for groups in groupings:
        for first, *rest in groups.values():
            for at in rest:
                roots[root(at)] = root(first)
    sets: dict[int, list[int]] = defaultdict(list)
    for at in range(count):
        sets[root(at)].append(at)
    return list(sets.values())
