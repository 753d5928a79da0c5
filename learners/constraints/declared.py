"""What `@constraint` declares, and the answers that obey it."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from chares import InputError
from chares.learners.constraints import asking, logic, open_questions, program
from chares.learners.constraints.logic import Formula
from chares.learners.constraints.questions import Questions, identity, scores_for
from chares.learners.data.frame import is_frame, rows_of
from chares.learners.data.row import as_example
from chares.learners.features.feature import Feature, as_feature, column, users_frames
from chares.learners.tagging.decoding import InfeasibleError, Neighbours

Place = Callable[[int], str]
_BATCH = 2048  # questions, from as many problems as it takes, that are scored at once


class ConstraintError(InputError):
    """A constraint raised, or gave something that is not a statement."""

    exit_status = 1


@dataclass(frozen=True, repr=False)
class Constraint:
    function: Callable[[Any], Any]
    by: Feature | None

    @property
    def name(self) -> str:
        return str(getattr(self.function, "__name__", type(self.function).__name__))

    def __repr__(self) -> str:
        return f"<constraint {self.name}>"

    def __call__(self, head: Any) -> Any:
        """Whether the classifiers' own answers obey it; or inside a constraint, its statement."""
        if open_questions():
            return self._formula(self._seen(head, as_example))
        problem = self._posed(head)
        own = program.free_choice(scores_for([problem.questions]))
        return not program.violated([problem.formula], own)

    def solve(self, head: Any) -> "Solution":
        """The best answers of all its classifiers together that obey it."""
        problem = self._posed(head)
        return problem.solve(scores_for([problem.questions]))

    def _posed(self, head: Any) -> "_Problem":
        problem = _Problem("this input")
        problem.pose(self, self._seen(head, problem.questions.admit))
        return problem

    def _seen(self, head: Any, convert: Callable[[Any], Any]) -> Any:
        if not self.by:
            return convert(head)
        if not logic.is_several(head):
            raise TypeError(f"{self.name} has by=, so it takes a list of examples")
        return list(map(convert, rows_of(head) if is_frame(head) else head))

    def _formula(self, head: Any) -> Formula:
        if (result := self.function(head)) is None:
            raise TypeError(f"{self.name} returned None; return or yield a statement, or True")
        return logic.for_all(result if logic.is_several(result) else [result])


@dataclass(frozen=True, repr=False)
class Solution:
    _questions: Questions
    _choice: program.Choice

    def __call__(self, classifier: Any, example: Any) -> Any:
        """The classifier's answer, which is its own if the constraint never asked for it."""
        if not hasattr(getattr(classifier, "recipe", None), "is_tagger"):
            raise TypeError(f"a solution takes a classifier and an example, not {classifier!r:.40}")
        if question := self._questions.find(classifier, example):
            return question.answer(self._choice)
        return classifier.trained().unconstrained_answers([as_example(example)])[0]


class _Problem:
    """Constraints on some input, which are solved together."""

    def __init__(self, where: str) -> None:
        self.questions = Questions(where)
        self._posed: dict[str, list[Formula]] = defaultdict(list)  # by the constraint's name

    @property
    def formula(self) -> Formula:
        return logic.for_all(each for formulas in self._posed.values() for each in formulas)

    def pose(self, rule: Constraint, head: Any, where: str | None = None) -> None:
        try:
            with asking(self.questions):
                self._posed[rule.name].append(rule._formula(head))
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
        # Leaves out each constraint that the others conflict without.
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
        hint = f"; write by={function!r}" * isinstance(function, str)
        raise TypeError(f"constraint takes a function, not {function!r}{hint}")
    if neighbours:
        if by is not None:
            raise TypeError("constraint takes by= or neighbours=True, not both")
        return Neighbours(function)
    grouping = column(by) if isinstance(by, str) else None if by is None else as_feature(by, "by=")
    return Constraint(function, grouping)


def constrained_answers(
    constraints: Sequence[Constraint], part: Any, examples: Sequence[Any], place: Place
) -> list[Any]:
    """The part's answers. Examples that any constraint takes together are solved together."""
    answers = [None] * len(examples)
    for batch in _batches(_problems(constraints, part, examples, place)):
        scores = scores_for([problem.questions for problem, _ in batch])
        for problem, members in batch:
            solution = problem.solve(scores)
            for at in members:
                answers[at] = solution(part, examples[at])
    return answers


# A problem, and the positions of its examples.
_Posed = tuple[_Problem, list[int]]


def _problems(
    constraints: Sequence[Constraint], part: Any, examples: Sequence[Any], place: Place
) -> Iterator[_Posed]:
    groupings = [_groups(each, examples, place) for each in constraints]
    for members in _joined(groupings, len(examples)):
        problem = _Problem(place(members[0]))
        for at in members:
            problem.questions.admit(examples[at])
        for rule, groups in zip(constraints, groupings, strict=True):
            for at in filter(groups.__contains__, members):
                head = [examples[each] for each in groups[at]] if rule.by else examples[at]
                problem.pose(rule, head, place(at))
        for at in members:
            problem.questions.ask(part, examples[at])
        yield problem, members


def _batches(problems: Iterator[_Posed]) -> Iterator[list[_Posed]]:
    batch, size = [], 0
    for posed in problems:
        batch.append(posed)
        if (size := size + len(posed[0].questions.asked)) >= _BATCH:
            yield batch
            batch, size = [], 0
    yield batch


def _groups(rule: Constraint, examples: Sequence[Any], place: Place) -> dict[int, list[int]]:
    """The positions of the examples that it takes together, under the first of each group."""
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


def _group_of(by: Feature, example: Any) -> object:
    result = by.result(example)
    return identity(list(result) if isinstance(result, Iterator) else result)


def _joined(groupings: list[dict[int, list[int]]], count: int) -> list[list[int]]:
    """The positions, in sets that no group crosses."""
    roots = list(range(count))

    def root(at: int) -> int:
        while roots[at] != at:
            roots[at] = at = roots[roots[at]]
        return at

    for groups in groupings:
        for first, *rest in groups.values():
            for at in rest:
                roots[root(at)] = root(first)
    sets: dict[int, list[int]] = defaultdict(list)
    for at in range(count):
        sets[root(at)].append(at)
    return list(sets.values())
