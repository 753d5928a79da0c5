"""Runs a tagger's features: Python for each distinct value or token, and C for all the rest."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from chares import InputError
from chares.learners.data.blocks import Block, Label, Labels
from chares.learners.data.row import Row
from chares.learners.data.sentences import Coded, NoColumnError, Sentences
from chares.learners.sequence import schemes
from chares.learners.sequence.gazetteer import Gazetteer
from chares.learners.sequence.templates import lay_out
from chares.learners.spec.features import Column, Derived, Feature, FeatureError, Found, Function
from chares.learners.spec.learned import Learned
from chares.native.arrays import Ints
from chares.native.sequence import Atom, Expansion

_MOST_REMEMBERED, _MOST_NONZEROS = 1 << 20, 1 << 31

# What a feature gives a token, in which a lone discrete value stands for itself.
Value = str | Found
_NOTHING: Found = ([], None)


class Extractor:
    """It remembers what features of one column gave, so it is for one set of upstream models."""

    def __init__(self, features: Iterable[Feature], label: Feature) -> None:
        self._layout, self._label = lay_out(features), label
        self._known: dict[Feature, dict[Any, Value]] = {}

    def expand(self, sentences: Sentences) -> Expansion:
        label = self._label
        visible = sentences.hiding(label.name) if isinstance(label, Column) else sentences
        found: dict[Feature, Coded] = {}
        atoms = [_atom(self._values(each, visible, found), each) for each in self._layout.atoms]
        expansion = Expansion(self._layout.templates, atoms, sentences.starts)
        if expansion.offsets[-1] > _MOST_NONZEROS:
            raise InputError(
                f"{sentences.place(0)}: the next {sentences.size:,} tokens have over 2^31 "
                "features; join fewer features that each give many values"
            )
        return expansion

    def block(self, sentences: Sentences, as_spans: bool) -> Block:
        """With `as_spans`, the tags are put in the one scheme that taggers learn."""
        labels, votes = self.labels(sentences), None
        if as_spans:
            labels, votes = schemes.standardised(labels, sentences.starts, sentences.place)
        return Block(*self.expand(sentences).named(), labels, starts=sentences.starts, votes=votes)

    def labels(self, sentences: Sentences) -> Labels:
        label = self._label
        if (
            name := label.name
            if isinstance(label, Column)
            else isinstance(label, Function) and label.of
        ):
            codes, cells = _column(sentences, name)
            examples: list[Any] = [Row({name: cell}) for cell in cells]
        else:
            codes, examples = _every(sentences), sentences.all_tokens()
        numbers, values = Coded.of(_each(label.as_label, examples, codes, sentences))
        return Labels(values, numbers[codes])

    def _values(self, feature: Feature, sentences: Sentences, found: dict[Feature, Coded]) -> Coded:
        if feature not in found:
            found[feature] = self._find(feature, sentences, found)
        return found[feature]

    def _find(self, feature: Feature, sentences: Sentences, found: dict[Feature, Coded]) -> Coded:
        if isinstance(feature, Column):
            codes, cells = _column(sentences, feature.name)
            return Coded(codes, _plain(feature, cells, codes, sentences))
        if isinstance(feature, Gazetteer):
            words = sentences.cut(sentences.cells(feature.of))
            codes, matches = Coded.of(list(feature.matches(words)))
            return Coded(codes, [(list(dict.fromkeys(each)), None) for each in matches])
        if isinstance(feature, Learned):
            codes, answers = feature.of_tokens(sentences)
            return Coded(codes, _plain(feature, answers, codes, sentences))
        if isinstance(feature, Derived):
            codes, inner = self._values(feature.of, sentences, found)
            memos = [{feature.of: ([x], None) if isinstance(x, str) else x} for x in inner]
            return Coded(codes, [_merged(feature.evaluate(None, memo)) for memo in memos])
        if isinstance(feature, Function) and feature.over:
            return _interned(feature, _spread(feature, sentences), sentences)
        if isinstance(feature, Function) and feature.of:
            return self._by_column(feature, feature.of, sentences)
        tokens = sentences.all_tokens()
        return _interned(feature, _run(feature, feature.result, tokens, None, sentences), sentences)

    def _by_column(self, feature: Function, name: str, sentences: Sentences) -> Coded:
        codes, cells = _column(sentences, name)
        if not set(map(type, cells)) <= {str}:
            results = _run(feature, feature.apply, cells, codes, sentences)
            return Coded(codes, _plain(feature, results, codes, sentences))
        known = self._known.get(feature)
        if known is None or len(known) > _MOST_REMEMBERED:
            known = self._known[feature] = {}
        new = [cell for cell in cells if cell not in known] if known else cells
        try:
            results = _plain(feature, list(map(feature.function, new)), codes, sentences)
        except Exception:  # again and slowly, to find the token
            _plain(feature, _run(feature, feature.apply, cells, codes, sentences), codes, sentences)
            raise
        known.update(zip(new, results, strict=True))
        return Coded(codes, results if new is cells else list(map(known.__getitem__, cells)))


def _column(sentences: Sentences, name: str) -> Coded:
    try:
        return sentences.column(name)
    except NoColumnError as error:
        is_placed = not sentences.size or ": cannot read" in str(error)
        raise InputError(str(error) if is_placed else f"{sentences.place(0)}: {error}") from None


def _every(sentences: Sentences) -> Ints:
    return np.arange(sentences.size, dtype=np.int32)


def _each(
    function: Callable[[Any], Any], items: Sequence[Any], codes: Ints | None, sentences: Sentences
) -> list[Any]:
    """An error names the first token whose code is that of the item."""
    results: list[Any] = []
    try:
        results += map(function, items)
    except FeatureError as error:
        token = len(results) if codes is None else int((codes == len(results)).argmax())
        error.args = (f"{sentences.place(token)}: {error}",)
        raise
    return results


def _run(
    feature: Feature,
    function: Callable[[Any], Any],
    items: Sequence[Any],
    codes: Ints | None,
    sentences: Sentences,
) -> list[Any]:
    return _each(lambda item: feature.guarded(function, item), items, codes, sentences)


def _spread(feature: Function, sentences: Sentences) -> list[Any]:
    """A result for each token, from a function of a whole sentence or document."""
    wholes: list[Any] = sentences.cut(sentences.cells(feature.of)) if feature.of else []
    wholes = wholes or [sentence for document in sentences.tokens for sentence in document]
    edges = sentences.starts.tolist()
    if feature.over == "document":
        cuts = sentences.documents.tolist()
        wholes = [wholes[first:stop] for first, stop in itertools.pairwise(cuts)]
        edges = [edges[cut] for cut in cuts]
    results: list[Any] = []
    for whole, start, stop in zip(wholes, edges, edges[1:], strict=False):
        try:
            results += feature.guarded(lambda x: list(feature.function(x)), whole) if whole else ()
            if len(results) != stop:
                raise FeatureError(
                    f"the feature {feature.name} gave {len(results) - start} results for a "
                    f"{feature.over} of {stop - start} tokens; give one for each, or None"
                )
        except FeatureError as error:
            error.args = (f"{sentences.place(start)}: {error}",)
            raise
    return results


def _plain(
    feature: Feature, results: list[Any], codes: Ints | None, sentences: Sentences
) -> list[Value]:
    kinds = set(map(type, results))
    if not feature.is_real and kinds <= {str}:
        return results
    if not feature.is_real and kinds <= {str, bool, int, type(None)}:
        return [_NOTHING if each is None else str(each) for each in results]
    return _run(
        feature, lambda result: _merged(feature.converted(result)), results, codes, sentences
    )


def _interned(feature: Feature, results: list[Any], sentences: Sentences) -> Coded:
    if set(map(type, results)) <= {str, type(None)}:
        codes, distinct = Coded.of(results)
        return Coded(codes, _plain(feature, distinct, codes, sentences))
    return Coded(_every(sentences), _plain(feature, results, None, sentences))


def _merged(found: Found) -> Found:
    """A discrete value counts once, and real values of one name add up."""
    names, amounts = found
    if len(names) < 2 or len(set(names)) == len(names):
        return found
    if amounts is None:
        return list(dict.fromkeys(names)), None
    totals: dict[Label, Any] = Counter()
    for name, amount in zip(names, amounts, strict=True):
        totals[name] += amount
    return list(map(str, totals)), list(totals.values())


def _atom(coded: Coded, feature: Feature) -> Atom:
    codes, values = coded
    if set(map(type, values)) <= {str}:
        return Atom(codes, values)
    lists = [(each,) if type(each) is str else each[0] for each in values]
    amounts = [amount for each in values for amount in each[1]] if feature.is_real else None
    return Atom(codes, [name for each in lists for name in each], list(map(len, lists)), amounts)
