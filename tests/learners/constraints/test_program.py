"""The integer program against brute force, which has its own reading of each formula."""

import itertools
import random

import numpy as np
import pytest

from chares import InputError
from chares.learners import at_least, at_most, exists, for_all, implies
from chares.learners.constraints import program
from chares.learners.constraints.logic import Answer, Unknown, as_formula

UNKNOWNS = [
    Unknown("kind", ["a", "b", "c"], False),
    Unknown("kind", ["a", "b", "c"], False),
    Unknown("other", ["b", "c", "d"], False),
    Unknown("same", [False, True], False),
    Unknown("topics", ["x", "y"], True),
]
ANSWERS = list(map(Answer, UNKNOWNS))
# Every way to answer: for each unknown, a row a way and a column a label.
_OPTIONS = [
    list(itertools.product([0, 1], repeat=len(x.labels))) if x.multiple else np.eye(len(x.labels))
    for x in UNKNOWNS
]
WAYS = [np.array(each, bool) for each in zip(*itertools.product(*_OPTIONS), strict=True)]


def has(at, label):
    return WAYS[at][:, UNKNOWNS[at].labels.index(label)]


def random_leaf(draw):
    """Returns a statement, and whether it is true under each way to answer."""
    at, other = draw.randrange(3), draw.randrange(3)
    label = draw.choice(UNKNOWNS[at].labels)
    topic = draw.choice("xy")
    constant = draw.random() < 0.5
    shared = set(UNKNOWNS[at].labels) & set(UNKNOWNS[other].labels)
    agree = np.any([has(at, each) & has(other, each) for each in shared], axis=0)
    return draw.choice(
        [
            (ANSWERS[at] == label, has(at, label)),
            (ANSWERS[at] != label, ~has(at, label)),
            (ANSWERS[at] == ANSWERS[other], agree),
            (ANSWERS[at] != ANSWERS[other], ~agree),
            (ANSWERS[3], has(3, True)),
            (ANSWERS[4].has(topic), has(4, topic)),
            (draw.choice([bool, np.bool_])(constant), np.full(len(agree), constant)),
        ]
    )


def random_statement(draw, depth):
    if not depth or draw.random() < 0.1:
        return random_leaf(draw)
    (a, p), (b, q) = pool = [random_statement(draw, depth - 1) for _ in range(2)]
    picked = draw.choices([*pool, random_leaf(draw), random_leaf(draw)], k=draw.randrange(6))
    terms, count = [term for term, _ in picked], draw.randint(-1, len(picked) + 1)
    true = sum((truth.astype(int) for _, truth in picked), np.zeros(len(p), int))
    b = as_formula(b)  # On two plain bools, Python's own operators would answer.
    return draw.choice(
        [
            (a & b, p & q),
            (a | b, p | q),
            (a ^ b, p ^ q),
            (a == b, p == q),
            (b != a, p != q),
            (~b, ~q),
            (implies(a, b), ~p | q),
            (for_all(iter(terms)), true == len(terms)),
            (exists(iter(terms)), true > 0),
            (at_least(count, iter(terms)), true >= count),
            (at_most(count, iter(terms)), true <= count),
        ]
    )


@pytest.mark.parametrize(
    ("scale", "offset", "rounded"), [(1, 0, False), (1, 0, True), (1e-9, 0, False), (1, 1e6, False)]
)
def test_the_best_choice_is_that_of_brute_force(scale, offset, rounded, capfd):
    outcomes = set()
    for case in range(60):
        draw = random.Random(f"{scale} {offset} {rounded} {case}")
        parts = [random_statement(draw, draw.randrange(4)) for _ in range(draw.randint(1, 3))]
        allowed = np.all([truth for _, truth in parts], axis=0)
        rows = [np.array([draw.gauss(0, scale) for _ in each.labels]) for each in UNKNOWNS]
        rows = [row.round() if rounded else row for row in rows]
        totals = sum(way @ row for way, row in zip(WAYS, rows, strict=True))
        scores = {x: row + offset * (not x.multiple) for x, row in zip(UNKNOWNS, rows, strict=True)}

        choice = program.best_choice(for_all(statement for statement, _ in parts), scores)

        assert (choice is not None) == allowed.any(), case
        if choice is None:
            outcomes.add("infeasible")
            continue
        matches = [(way == choice[x]).all(axis=1) for way, x in zip(WAYS, UNKNOWNS, strict=True)]
        [chosen] = np.flatnonzero(np.all(matches, axis=0))
        assert allowed[chosen], case
        assert totals[chosen] >= totals[allowed].max() - 1e-8 * scale, case
        outcomes.add("free" if totals[chosen] == totals.max() else "bound")
    assert outcomes == {"infeasible", "free", "bound"}
    assert capfd.readouterr() == ("", "")


def test_terms_that_are_shared_at_every_depth_do_not_multiply():
    bits = [Unknown("bit", [0, 1], False) for _ in range(40)]
    is_odd = False
    for bit in bits:
        is_odd ^= Answer(bit)
    scores = {bit: np.array([1.0 + abs(at - 7), 0]) for at, bit in enumerate(bits)}
    choice = program.best_choice(is_odd, scores)
    assert [at for at, bit in enumerate(bits) if choice[bit][1]] == [7]


def test_labels_that_are_spelled_differently_can_agree():
    number, text = Unknown("number", [1, 2], False), Unknown("text", ["1", "2.0"], False)
    scores = {number: np.array([0.0, 5]), text: np.array([1.0, 0])}
    choice = program.best_choice(Answer(number) == Answer(text), scores)
    assert choice[text].tolist() == [False, True]


def test_the_deepest_statement_is_solved_and_a_deeper_one_is_refused():
    a, b = (Answer(each) == "a" for each in UNKNOWNS[:2])
    statement = a
    for _ in range(100):
        statement = (statement & a) | b
    scores = {each: np.array([1.0, 0, -1]) for each in UNKNOWNS[:2]}
    assert [row.argmax() for row in program.best_choice(~statement, scores).values()] == [1, 1]
    with pytest.raises(InputError, match="more than 200 deep"):
        statement & a
