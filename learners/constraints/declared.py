"""What `@constraint` declares, and the answers that obey it."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from chares import InputError
from chares.learners.constraints import logic, program
from chares.learners.constraints.logic import Answer, Formula, Questions
from chares.learners.data.row import as_example
from chares.learners.sequence.decoding import InfeasibleError, Neighbours
from chares.learners.spec.features import Feature, checked, column


@dataclass(frozen=True)
class Constraint:
    function: Callable[[Any], object]
    by: Feature | None

    @property
    def name(self) -> str:
        return str(getattr(self.function, "__name__", "the constraint"))

    def __call__(self, head: Any) -> Any:
        """Whether the classifiers' own answers obey it; or inside a constraint, its statement."""
        if logic.open_questions():
            return self._formula(head)
        with logic.asking() as questions:
            formula = self._formula(head)
        return program.holds(formula, program.free_choice(_scores(questions)))

    def solve(self, head: Any) -> "Solution":
        """The best answers of all its classifiers together that obey it."""
        return _solve([(self, head)], [], "this input")

    def _formula(self, head: Any) -> Formula:
        result = self.function(head)
        return logic.for_all(result) if isinstance(result, Iterable) else logic.as_formula(result)


@dataclass(frozen=True)
class Solution:
    _questions: Questions
    _choice: program.Choice

    def __call__(self, classifier: Any, example: Any) -> Any:
        """The classifier's answer, which is its own if the constraint never asked for it."""
        answers = self._questions.asked.get((classifier._key, logic.identity(example)))
        if answers is None:
            return classifier._trained().free_answers([as_example(example)])[0]
        chosen = [list(itertools.compress(each.labels, self._choice[each])) for each in answers]
        if classifier._recipe.is_tagger:
            return [tag for [tag] in chosen]
        return chosen[0] if answers[0].multiple else chosen[0][0]


def constraint(
    function: Any = None, *, by: str | Feature | None = None, neighbours: bool = False
) -> Any:
    """Declares a function that returns, or yields, statements about classifiers' answers.

    It takes one example or, with `by`, a list of all those that agree in that field or feature.
    With `neighbours`, it takes a tag and the next, and says whether they may stand together.
    """
    if function is None:
        return functools.partial(constraint, by=by, neighbours=neighbours)
    if not callable(function) or (neighbours and by is not None):
        raise TypeError("constraint takes a function, and either by= or neighbours=True")
    if neighbours:
        return Neighbours(function)
    grouping = column(by) if isinstance(by, str) else by and checked(by, "by=")
    return Constraint(function, grouping)


def obeying(
    constraints: Sequence[Constraint],
    part: Any,
    examples: Sequence[Any],
    place: Callable[[int], str],
) -> list[Any]:
    """The part's answers. Examples that any constraint takes together are solved together."""
    roots = list(range(len(examples)))

    def root(at: int) -> int:
        while roots[at] != at:
            roots[at] = at = roots[roots[at]]
        return at

    heads: list[tuple[int, Constraint, Any]] = []
    for each in constraints:
        groups: dict[object, list[int]] = defaultdict(list)
        for at, example in enumerate(examples):
            groups[logic.identity(each.by.result(example)) if each.by else at].append(at)
        for first, *rest in groups.values():
            for at in rest:
                roots[root(at)] = root(first)
            head = [examples[at] for at in (first, *rest)] if each.by else examples[first]
            heads.append((first, each, head))
    problems: dict[int, tuple[list[int], list[tuple[Constraint, Any]]]] = {}
    for at in range(len(examples)):
        problems.setdefault(root(at), ([], []))[0].append(at)
    for first, each, head in heads:
        problems[root(first)][1].append((each, head))

    answers = [None] * len(examples)
    for members, posed in problems.values():
        solution = _solve(posed, [(part, examples[at]) for at in members], place(members[0]))
        for at in members:
            answers[at] = solution(part, examples[at])
    return answers


def _solve(posed: list[tuple[Constraint, Any]], wanted: list[Any], where: str) -> Solution:
    with logic.asking() as questions:
        formulas = [(each, each._formula(head)) for each, head in posed]
        for part, example in wanted:
            questions.ask(part, example)
    scores = _scores(questions)
    choice = program.best_choice(logic.for_all(formula for _, formula in formulas), scores)
    if choice is None:
        alone = [x.name for x, formula in formulas if program.best_choice(formula, scores) is None]
        names = alone[:1] or list(dict.fromkeys(each.name for each, _ in formulas))
        raise InfeasibleError(f"{where}: no answers satisfy {' together with '.join(names)}")
    return Solution(questions, choice)


def _scores(questions: Questions) -> program.Scores:
    by_part: dict[object, list[list[Answer]]] = defaultdict(list)
    for answers in filter(None, questions.asked.values()):
        by_part[answers[0].part._key].append(answers)
    scores: dict[Answer, Any] = {}
    for asked in by_part.values():
        predictor = asked[0][0].part._trained()
        if predictor.recipe.is_tagger and not predictor.tags_freely:
            raise InputError(
                f"the tags of {asked[0][0].part.name} depend on each other, through history or a "
                "constraint on neighbours, so an integer program cannot choose them"
            )
        rows = predictor.scores([as_example(answers[0].example) for answers in asked])
        if predictor.is_logistic and not asked[0][0].multiple:
            rows = -np.logaddexp(0, -rows)
        scores |= zip(itertools.chain.from_iterable(asked), rows, strict=True)
    return scores
