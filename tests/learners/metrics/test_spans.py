"""Against conlleval's rules, applied a line at a time."""

import random
from collections import Counter

import pytest

from chares import InputError
from chares.learners import span_f1
from chares.learners.data.blocks import Labels
from chares.learners.metrics.scoring import Scoring
from chares.native.arrays import offsets_of

OUTSIDE = "O", ""


def parsed(tag):
    letter, _, kind = tag.partition("-")
    return {"L": "E", "U": "S", "M": "I"}.get(letter, letter), kind


def ends(before, now):
    if before[0] == "O":
        return False
    return before[0] in "ES" or now[0] in "BSO" or before[1] != now[1]


def starts(before, now):
    if now[0] == "O":
        return False
    return now[0] in "BS" or before[0] in "ESO" or before[1] != now[1]


def conlleval(truth, predicted):
    """By type: the true spans, the predicted ones and the right ones."""
    lines = []
    for tags, guesses in zip(truth, predicted, strict=True):
        lines += [*zip(map(parsed, tags), map(parsed, guesses), strict=True), (OUTSIDE, OUTSIDE)]
    true, found, right = Counter(), Counter(), Counter()
    last_tag, last_guess, is_right = OUTSIDE, OUTSIDE, False
    for tag, guess in lines:
        tag_ends, guess_ends = ends(last_tag, tag), ends(last_guess, guess)
        if is_right and (tag_ends or guess_ends):
            right[last_tag[1]] += tag_ends and guess_ends
            is_right = False
        tag_starts, guess_starts = starts(last_tag, tag), starts(last_guess, guess)
        is_right |= tag_starts and guess_starts and tag[1] == guess[1]
        true[tag[1]] += tag_starts
        found[guess[1]] += guess_starts
        last_tag, last_guess = tag, guess
    return +true, +found, +right


@pytest.mark.parametrize("endings", [["-NP", "-B-X"], [""]], ids=["typed", "bare"])
@pytest.mark.parametrize("letters", ["BI", "IE", "BIES", "BILU", "BMES", "BIESLUM"])
def test_any_tags_valid_or_not_are_counted_as_conlleval_counts_them(letters, endings):
    draw = random.Random(letters)
    tags = ["O", *(letter + ending for letter in letters for ending in endings)]
    truth = [draw.choices(tags, k=draw.randrange(8)) for _ in range(200)]
    predicted = [[x if draw.random() < 0.7 else draw.choice(tags) for x in s] for s in truth]
    true, found, right = conlleval(truth, predicted)
    assert span_f1(truth, predicted) == 2 * right.total() / (true.total() + found.total())

    def mark(some):
        sides = (Labels.of([x for s in side[some] for x in s]) for side in (truth, predicted))
        return Scoring().partial_score(*sides, offsets_of(list(map(len, truth[some]))))

    types = Scoring().combine([mark(slice(70)), mark(slice(70, None))]).spans.types
    assert {x.label: (x.examples, x.precision, x.recall) for x in types} == {
        x: (true[x], right[x] / found[x], right[x] / true[x]) for x in true
    }


def test_with_no_spans_the_score_is_0():
    assert span_f1([["O", "O"]], [["O", "O"]]) == 0


@pytest.mark.parametrize("answers", [[["NN", "O"]], ["B-NP", "O"]])
def test_it_needs_sentences_of_span_tags(answers):
    with pytest.raises(InputError, match="needs sentences whose tags"):
        span_f1(answers, answers)
