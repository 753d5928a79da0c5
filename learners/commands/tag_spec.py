"""The spec behind `chares tag`. Models know its features by name, so those can never change."""

import functools
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from chares.learners import AveragedPerceptron, column, history, learn, ngrams, valid_bio, window
from chares.learners.classifier.recipe import Classifier
from chares.learners.data.conll import CONLLU, Conll
from chares.learners.features.feature import Feature, Function


def lower(word: str) -> str:
    return word.lower()


def shape(word: str) -> str:
    """In any script: `McDonald's` is `XxXx'x`, and a letter that has no case is `c`."""
    return "".join([kind for kind, _ in itertools.groupby(map(_kind, word))])


@functools.cache
def _kind(character: str) -> str:
    if character.isalpha():
        return "X" if character.isupper() else "x" if character.islower() else "c"
    return "0" if character.isdigit() else character


def _of_word(name: str, function: Callable[[str], Any]) -> Feature:
    feature = Function(function, is_real=False, of="form", built_in=True)
    feature.name = name
    return feature


def _affix(name: str, part: slice) -> Feature:
    return _of_word(name, lambda word: word[part].lower())


def columns_for(width: int, is_conllu: bool) -> tuple[str, ...]:
    return CONLLU if is_conllu else ("form", *(f"column{at}" for at in range(2, width)), "tag")


def declare(
    path: str, encoding: str | None, columns: tuple[str, ...], has_spans: bool, **options: Any
) -> Classifier:
    """It learns the last column from the others or, in CoNLL-U, the UPOS from the word."""
    words, shapes = _of_word("lower", lower), _of_word("shape", shape)
    prefixes = [_affix(f"prefix{size}", slice(size)) for size in (1, 2, 3, 4)]
    suffixes = [_affix(f"suffix{size}", slice(-size, None)) for size in (1, 2, 3, 4)]
    using: list[Any] = [column("form"), window(words, -2, 2), ngrams(window(words, -1, 1), 2)]
    using += [window(shapes, -1, 1), ngrams(window(shapes, -1, 1), 3), prefixes, suffixes]
    using += [window(suffixes[2], -1, 1), history(1)]
    for other in map(column, () if columns == CONLLU else columns[1:-1]):
        using += [window(other, -2, 2), ngrams(window(other, -2, 2), 2)]
        using += [ngrams(window(other, -1, 1), 3)]
    return learn(
        column("upos" if columns == CONLLU else "tag"),
        using=using,
        data=Conll(path, encoding, Path.cwd(), columns),
        learner=AveragedPerceptron(),
        subject_to=[valid_bio] * has_spans,
        name="tagger",
        **options,
    )
