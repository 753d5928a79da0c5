"""What a word looks like. The taggers beside this file share these features."""

import re

from chares.learners import column, discrete, ngrams, window

LETTERS = "abcdefghijklmnopqrstuvwxyz"
KINDS = str.maketrans(LETTERS + LETTERS.upper() + "0123456789", "x" * 26 + "X" * 26 + "0" * 10)


@discrete(of="form")
def word(form):
    return form.lower()


@discrete(of="form")
def shape(form):
    """McDonald's is XxXx'x."""
    return re.sub(r"(.)\1+", r"\1", form.translate(KINDS))


@discrete(of="form")
def prefixes(form):
    return [form[:size].lower() for size in (1, 2, 3, 4)]


@discrete(of="form")
def suffixes(form):
    return [form[-size:].lower() for size in (1, 2, 3, 4, 5)]


@discrete(of="form")
def ending(form):
    return form[-3:].lower()


spelling = [
    [column("form"), prefixes, suffixes],
    [window(word, -2, 2), ngrams(window(word, -1, 1), 2)],
    [window(shape, -1, 1), window(ending, -1, 1)],
]
