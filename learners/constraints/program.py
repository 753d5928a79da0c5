"""Finds the best answers that satisfy a formula, as an integer program for HiGHS."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from chares.learners.constraints.logic import AtLeast, Formula, Is, Unknown, conjuncts

# These have a score, or a choice, for each label of each answer.
Scores = Mapping[Unknown, NDArray[np.float64]]
Choice = dict[Unknown, NDArray[np.bool_]]

_INFEASIBLE = 2
_GREATEST_GAIN = 1e4  # Beside this, HiGHS's absolute gap is negligible.


def free_choice(scores: Scores) -> Choice:
    return {
        each: row > 0 if each.multiple else np.arange(len(row)) == row.argmax()
        for each, row in scores.items()
    }


def violated(formulas: list[Formula], choice: Choice) -> list[Formula]:
    """Returns the formulas that do not hold under the choice."""
    known: dict[int, bool] = {}  # It is keyed by id, since formulas share their terms.

    def holds(formula: Formula) -> bool:
        if isinstance(formula, Is):
            return bool(choice[formula.unknown][formula.label]) == formula.holds
        if id(formula) not in known:
            known[id(formula)] = sum(map(holds, formula.terms)) >= formula.count
        return known[id(formula)]

    return [each for each in formulas if not holds(each)]


def best_choice(formula: Formula, scores: Scores) -> Choice | None:
    """Returns the choice with the greatest total score that satisfies the formula, if any does."""
    choice, program, required = free_choice(scores), _Program(scores), set[int]()
    # Only violated terms join the program. Once its optimum violates none, that is the true
    # optimum.
    while terms := violated(conjuncts(formula), choice):
        if not required.isdisjoint(map(id, terms)):
            raise RuntimeError("HiGHS gave answers that break a constraint")
        required.update(map(id, terms))
        for term in terms:
            program.require(term, None)
        if (found := program.solve()) is None:
            return None
        choice |= found
    return choice


class _Program:
    """An integer program, with a 0-1 variable for each label of an answer and each inner
    formula."""

    def __init__(self, scores: Scores) -> None:
        self._scores = scores
        self._firsts: dict[Unknown, int] = {}
        # It has each inner formula's variable, by the formula's id.
        self._inner: dict[int, int] = {}
        self._gains: list[float] = []
        self._cells: list[tuple[float, int, int]] = []
        self._bounds: list[tuple[float, float]] = []

    def require(self, formula: Formula, given: int | None) -> None:
        """Requires the formula to hold. With a variable `given`, it need hold only if that is 1."""
        if isinstance(formula, AtLeast) and formula.needs_all:
            for term in formula.terms:
                self.require(term, given)
            return
        count, terms = 1, list[Formula]([formula])
        if isinstance(formula, AtLeast):
            count, terms = formula.count, formula.terms
        cells = [self._literal(term) for term in terms]
        negatives = sum(sign < 0 for sign, _ in cells)
        if given is None:
            self._add_row(cells, count - negatives, np.inf)
        else:
            self._add_row([*cells, (-count, given)], -negatives, np.inf)

    def solve(self) -> Choice | None:
        from scipy import optimize, sparse

        if not self._cells:  # It was given a formula that is plainly false.
            return None
        factors, rows, columns = zip(*self._cells, strict=True)
        matrix = sparse.csr_array((factors, (rows, columns)), (len(self._bounds), len(self._gains)))
        gains = np.array(self._gains)
        result = optimize.milp(
            -gains * _GREATEST_GAIN / (np.abs(gains).max() or 1),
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
        """Returns a sign and a variable. With -1, the term holds when the variable is 0."""
        if isinstance(term, AtLeast):
            if id(term) not in self._inner:
                self._inner[id(term)] = len(self._gains)
                self._gains.append(0)
                self.require(term, self._inner[id(term)])
            return 1, self._inner[id(term)]
        if term.unknown not in self._firsts:
            first = self._firsts[term.unknown] = len(self._gains)
            scores = self._scores[term.unknown]
            self._gains += (scores if term.unknown.multiple else scores - scores.max()).tolist()
            if not term.unknown.multiple:
                self._add_row([(1, at) for at in range(first, len(self._gains))], 1, 1)
        return 1 if term.holds else -1, self._firsts[term.unknown] + term.label

    def _add_row(self, cells: list[tuple[float, int]], low: float, high: float) -> None:
        self._cells += [(factor, len(self._bounds), variable) for factor, variable in cells]
        self._bounds.append((low, high))
