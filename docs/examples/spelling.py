"""What a word looks like. The taggers beside this file share these features."""

import re

from chares.learners import column, discrete, ngrams, window

LETTERS = "abcdefghijklmnopqrstuvwxyz"
KINDS = str.maketrans(LETTERS + LETTERS.upper() + "0123456789", "x" * 26 + "X" * 26 + "0" * 10)
REPEATS = re.compile(r"(.)(?=\1)")


@discrete(of="form")
def word(form):
    return form.lower()


@discrete(of="form")
def shape(form):
    """McDonald's is XxXx'x."""
    return REPEATS.sub("", form.translate(KINDS))


@discrete(of="form")
def prefixes(form):
    small = form.lower()
    return small[:1], small[:2], small[:3], small[:4]


@discrete(of="form")
def suffixes(form):
    small = form.lower()
    return small[-1:], small[-2:], small[-3:], small[-4:], small[-5:]


@discrete(of="form")
def ending(form):
    return form[-3:].lower()


spelling = [
    [column("form"), prefixes, suffixes],
    [window(word, -2, 2), ngrams(window(word, -1, 1), 2)],
    [window(shape, -1, 1), window(ending, -1, 1)],
]
