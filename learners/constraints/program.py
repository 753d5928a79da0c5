"""Finds the best answers that satisfy a formula, as an integer program for HiGHS."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from chares.learners.constraints.logic import Answer, AtLeast, Formula, Is

# For each answer, something of each of its labels.
Scores = Mapping[Answer, NDArray[np.floating]]
Choice = dict[Answer, NDArray[np.bool_]]

_INFEASIBLE = 2


def free_choice(scores: Scores) -> Choice:
    return {
        answer: row > 0 if answer.multiple else np.arange(len(row)) == row.argmax()
        for answer, row in scores.items()
    }


def holds(formula: Formula, choice: Choice) -> bool:
    if isinstance(formula, Is):
        return bool(choice[formula.answer][formula.label]) == formula.holds
    return sum(holds(term, choice) for term in formula.terms) >= formula.count


def best_choice(formula: Formula, scores: Scores) -> Choice | None:
    """That with the greatest sum of scores, or None if no choice satisfies the formula."""
    choice = free_choice(scores)
    is_all = isinstance(formula, AtLeast) and formula.count == len(formula.terms)
    waiting = list(formula.terms) if is_all and isinstance(formula, AtLeast) else [formula]
    program = _Program(scores)
    # Only the terms that are broken join the program. Its best is the whole's once it breaks none.
    while broken := {id(term): term for term in waiting if not holds(term, choice)}:
        waiting = [term for term in waiting if id(term) not in broken]
        for term in broken.values():
            program.require(term, None)
        if (found := program.solve()) is None:
            return None
        choice |= found
    return choice


class _Program:
    """A 0-1 variable for each label of an answer, and one for each formula inside another."""

    def __init__(self, scores: Scores) -> None:
        self._scores = scores
        self._firsts: dict[Answer, int] = {}
        self._gains: list[float] = []
        self._cells: list[tuple[float, int, int]] = []
        self._bounds: list[tuple[float, float]] = []

    def require(self, formula: Formula, given: int | None) -> None:
        """The formula must hold or, with a variable `given`, must hold if that is 1."""
        if isinstance(formula, AtLeast) and formula.count == len(formula.terms):
            for term in formula.terms:
                self.require(term, given)
            return
        count, terms = (
            (1, (formula,)) if isinstance(formula, Is) else (formula.count, formula.terms)
        )
        cells = [self._literal(term) for term in terms]
        negatives = sum(sign < 0 for sign, _ in cells)
        if given is None:
            self._add_row(cells, count - negatives, np.inf)
        else:
            self._add_row([*cells, (-count, given)], -negatives, np.inf)

    def solve(self) -> Choice | None:
        from scipy import optimize, sparse

        if not self._cells:  # then it was given a formula that is simply false
            return None
        factors, rows, columns = zip(*self._cells, strict=True)
        matrix = sparse.csr_array((factors, (rows, columns)), (len(self._bounds), len(self._gains)))
        gains = np.array(self._gains)
        result = optimize.milp(
            -gains
            * 1e4
            / (np.abs(gains).max() or 1),  # to which HiGHS's absolute gap is as nothing
            constraints=optimize.LinearConstraint(matrix, *np.transpose(self._bounds)),
            integrality=1,
            bounds=optimize.Bounds(0, 1),
            options={"mip_rel_gap": 0},
        )
        if result.status == _INFEASIBLE:
            return None
        if not result.success:
            raise RuntimeError(f"HiGHS could not solve a constraint: {result.message}")
        chosen = result.x > 0.5
        return {each: chosen[at : at + len(each.labels)] for each, at in self._firsts.items()}

    def _literal(self, term: Formula) -> tuple[float, int]:
        """A variable, after 1 if the term holds when it is 1, and -1 if when it is 0."""
        if isinstance(term, AtLeast):
            self._gains.append(0)
            self.require(term, variable := len(self._gains) - 1)
            return 1, variable
        if term.answer not in self._firsts:
            first = self._firsts[term.answer] = len(self._gains)
            scores = self._scores[term.answer].astype(float)
            self._gains += (scores if term.answer.multiple else scores - scores.max()).tolist()
            if not term.answer.multiple:
                self._add_row([(1, at) for at in range(first, len(self._gains))], 1, 1)
        return 1 if term.holds else -1, self._firsts[term.answer] + term.label

    def _add_row(self, cells: list[tuple[float, int]], low: float, high: float) -> None:
        self._cells += [(factor, len(self._bounds), variable) for factor, variable in cells]
        self._bounds.append((low, high))
