"""Runs a tagger's features: Python for each distinct value or token, and C for all the rest."""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from chares import InputError
from chares.learners.data.blocks import Block, Labels
from chares.learners.data.row import Example, Row, Value
from chares.learners.data.sentences import Categorical, NoColumnError, Sentences
from chares.learners.features.decorators import Batched, BatchSizeError
from chares.learners.features.feature import (
    Column,
    Derived,
    Feature,
    FeatureError,
    FeatureValues,
    Function,
    Memo,
    detached,
)
from chares.learners.features.upstream import Learned
from chares.learners.metrics import tag_schemes
from chares.learners.tagging.features import templates_for
from chares.learners.tagging.gazetteer import Gazetteer
from chares.native.arrays import Ints, Rows
from chares.native.lexicon import Keys, merge
from chares.native.tagging import (
    NOTHING,
    Atom,
    DenseAtom,
    Expansion,
    join_all,
    join_values,
    split_values,
)

_MOST_REMEMBERED, _MOST_NONZEROS, _RUN_NONZEROS = 1 << 20, 1 << 30, 1 << 24

# A feature gives a token discrete values in one string, or names with their amounts.
TokenValue = str | dict[str, float]


class TokenExtractor:
    """Extracts tokens' features. It caches results, so it serves one set of upstream models."""

    def __init__(self, features: Iterable[Feature], label: Feature) -> None:
        self._templates, self._label = templates_for(features), label
        self._of_column: dict[str, list[Function]] = defaultdict(list)
        for atom in self._templates.atoms:
            while isinstance(atom, Derived):
                atom = atom.of
            if isinstance(atom, Function) and (name := _column_read(atom)):
                functions = self._of_column[name]
                if atom not in functions:
                    functions.append(atom)
        # Each feature of a column has its own.
        self._memos: dict[str, list[dict[Value, TokenValue]]] = {}

    def expander(self, sentences: Sentences) -> Callable[[int, int], Expansion]:
        """Runs the features. Any thread can then expand a run of sentences with the result."""
        label = self._label
        visible = sentences.hiding(label.name) if isinstance(label, Column) else sentences
        found: dict[Feature, Categorical] = {}
        atoms = [_atom(self._values(each, visible, found), each) for each in self._templates.atoms]

        def expand(first: int, stop: int) -> Expansion:
            expansion = Expansion(
                self._templates.templates, atoms, sentences.starts[first : stop + 1]
            )
            if expansion.offsets[-1] >= _MOST_NONZEROS:
                raise InputError(
                    f"{sentences.place(sentences.starts[first])}: the tokens from here have over "
                    "2^30 features; join fewer features that each give many values"
                )
            return expansion

        return expand

    def block(self, sentences: Sentences, as_spans: bool) -> Block:
        """Extracts sentences. `as_spans` converts the tags to the scheme that taggers learn."""
        labels, votes = self.labels(sentences), None
        if as_spans:
            labels, votes = tag_schemes.standardised(labels, sentences.starts, sentences.place)
        return Block(*self._named(sentences), labels, starts=sentences.starts, votes=votes)

    def _named(self, sentences: Sentences) -> tuple[Keys, Rows]:
        """Numbers the features a run of sentences at a time, as that takes much memory for each."""
        expand = self.expander(sentences)
        whole = expand(0, len(sentences))
        if whole.offsets[-1] <= _RUN_NONZEROS:
            return whole.named()
        sizes = whole.offsets[sentences.starts]
        cuts = sorted(
            {*sizes.searchsorted(np.arange(0, sizes[-1], _RUN_NONZEROS)).tolist(), len(sentences)}
        )
        runs = [expand(*each).named() for each in itertools.pairwise(cuts)]
        keys = runs[0][0]
        for more, _ in runs[1:]:
            keys, _ = merge(
                keys, np.zeros(len(keys), np.int64), more, np.zeros(len(more), np.int64)
            )
        ids = np.concatenate([keys.match(own)[rows.ids] for own, rows in runs])
        values = [rows.values for _, rows in runs if rows.values is not None]
        return keys, Rows(whole.offsets, ids, np.concatenate(values) if values else None)

    def labels(self, sentences: Sentences) -> Labels:
        label = self._label
        name = label.name if isinstance(label, Column) else _column_read(label)
        if name:
            codes, cells = _column(sentences, name)
            examples: list[Example] = [Row({name: cell}) for cell in cells]
        else:
            codes, examples = _all_codes(sentences), sentences.all_tokens()
        numbers, values = Categorical.of(_map_placed(label.as_label, examples, codes, sentences))
        return Labels(values, numbers[codes])

    def _values(
        self, feature: Feature, sentences: Sentences, found: dict[Feature, Categorical]
    ) -> Categorical:
        if feature not in found:
            found[feature] = self._find(feature, sentences, found)
        return found[feature]

    def _find(
        self, feature: Feature, sentences: Sentences, found: dict[Feature, Categorical]
    ) -> Categorical:
        if isinstance(feature, Column):
            codes, cells = _column(sentences, feature.name)
            return Categorical(codes, _converted(feature, cells, codes, sentences))
        if isinstance(feature, Gazetteer):
            codes, matches = feature.matches(sentences)
            return Categorical(codes, join_all(matches))
        if isinstance(feature, Learned):
            codes, answers = feature.of_tokens(sentences)
            return Categorical(codes, _converted(feature, answers, codes, sentences))
        if isinstance(feature, Derived):
            codes, inner = self._values(feature.of, sentences, found)
            memos: list[Memo] = [{feature.of: (split_values(each), None)} for each in inner]
            return Categorical(codes, [_merged(feature.evaluate(None, memo)) for memo in memos])
        if isinstance(feature, Function) and feature.over:
            return _interned(feature, _over_sequences(feature, sentences), sentences)
        if isinstance(feature, Function) and feature.of:
            found |= self._by_column(feature.of, sentences)
            return found[feature]
        tokens = sentences.all_tokens()
        if isinstance(feature, Batched):
            try:
                return _interned(feature, feature.apply_to_all(tokens), sentences)
            except BatchSizeError:
                raise
            except Exception:  # It runs again, slowly, to find the token.
                pass
        results = _map_guarded(
            feature, lambda token: detached(feature.result(token)), tokens, None, sentences
        )
        return _interned(feature, results, sentences)

    def _by_column(self, name: str, sentences: Sentences) -> dict[Feature, Categorical]:
        """Returns the values of all the features of one column, running them only on new cells."""
        (codes, cells), features = _column(sentences, name), self._of_column[name]
        is_text = set(map(type, cells)) <= {str}  # Otherwise 1 and True would be one cell.
        known = self._memos.get(name) if is_text else None
        if not known or len(known[-1]) > _MOST_REMEMBERED:
            known = [{} for _ in features]
        # The last memo is filled last, so what another thread has put there is in all of them.
        new = list(itertools.filterfalse(known[-1].__contains__, cells)) if known[-1] else cells
        columns: list[list[TokenValue]] = []
        for feature in features if new or not cells else ():
            try:
                results = feature.apply_to_all(new)
                columns.append(_converted(feature, results, codes, sentences))
            except Exception:  # It runs again, slowly, to find the token.
                results = _map_guarded(feature, feature.apply, cells, codes, sentences)
                _converted(feature, results, codes, sentences)
                raise
        if is_text:
            for memo, values in zip(known, columns, strict=False):
                memo.update(zip(new, values, strict=True))
            self._memos[name] = known
        if len(new) < len(cells):
            columns = [list(map(memo.__getitem__, cells)) for memo in known]
        return {x: Categorical(codes, values) for x, values in zip(features, columns, strict=True)}


def _column_read(feature: Feature) -> str | None:
    """Returns the column that a function of one cell reads, or None for any other feature."""
    return feature.of if isinstance(feature, Function) and not feature.over else None


def _column(sentences: Sentences, name: str) -> Categorical:
    try:
        return sentences.column(name)
    except NoColumnError as error:
        is_placed = not sentences.size or ": cannot read" in str(error)
        raise InputError(str(error) if is_placed else f"{sentences.place(0)}: {error}") from None


def _all_codes(sentences: Sentences) -> Ints:
    return np.arange(sentences.size, dtype=np.int32)


def _map_placed(
    function: Callable[[Value], Value],
    items: Sequence[Value],
    codes: Ints | None,
    sentences: Sentences,
) -> list[Value]:
    """Maps a function over the items. An error names the first token with that item's code."""
    results: list[Value] = []
    try:
        results += map(function, items)
    except FeatureError as error:
        token = len(results) if codes is None else int((codes == len(results)).argmax())
        error.args = (f"{sentences.place(token)}: {error}",)
        raise
    return results


def _map_guarded(
    feature: Feature,
    function: Callable[[Value], Value],
    items: Sequence[Value],
    codes: Ints | None,
    sentences: Sentences,
) -> list[Value]:
    return _map_placed(lambda item: feature.guarded(function, item), items, codes, sentences)


def _over_sequences(feature: Function, sentences: Sentences) -> list[Value]:
    """Returns a result for each token, from a function of a whole sentence or document."""
    wholes: list[Value] = sentences.cut(sentences.cells(feature.of)) if feature.of else []
    wholes = wholes or [sentence for document in sentences.tokens for sentence in document]
    edges = sentences.starts.tolist()
    if feature.over == "document":
        cuts = sentences.documents.tolist()
        wholes = [wholes[first:stop] for first, stop in itertools.pairwise(cuts)]
        edges = [edges[cut] for cut in cuts]
    results: list[Value] = []
    given = feature.apply_to_wholes([each for each in wholes if each])
    for whole, start, stop in zip(wholes, edges, edges[1:], strict=False):
        try:
            results += feature.guarded(lambda: [*map(detached, next(given))]) if whole else ()
            if len(results) != stop:
                raise FeatureError(
                    f"the feature {feature.name} gave {len(results) - start} results for a "
                    f"{feature.over} of {stop - start} tokens; give one for each, or None"
                )
        except FeatureError as error:
            error.args = (f"{sentences.place(start)}: {error}",)
            raise
    return results


def _converted(
    feature: Feature, results: list[Value], codes: Ints | None, sentences: Sentences
) -> list[TokenValue]:
    """Converts a feature's results. The usual types are converted in bulk, which is quicker."""
    if not feature.is_real:
        kinds = set(map(type, results))
        if kinds <= {str}:
            return results
        if kinds <= {str, bool, int, type(None)}:
            return [NOTHING if each is None else str(each) for each in results]
        if kinds <= {list, tuple, set, type(None)}:
            with contextlib.suppress(TypeError):
                lists = [each or () for each in results] if type(None) in kinds else results
                if set in kinds:  # A set's order differs from process to process.
                    lists = [sorted(each) if type(each) is set else each for each in lists]
                return [*join_all(lists)]
    return _map_guarded(feature, lambda x: _merged(feature.converted(x)), results, codes, sentences)


def _interned(feature: Feature, results: list[Value], sentences: Sentences) -> Categorical:
    if feature.is_real and _are_vectors(results):
        return Categorical(_all_codes(sentences), results)
    if set(map(type, results)) <= {str, type(None)}:
        codes, distinct = Categorical.of(results)
        return Categorical(codes, _converted(feature, distinct, codes, sentences))
    return Categorical(_all_codes(sentences), _converted(feature, results, None, sentences))


def _are_vectors(results: list[Value]) -> bool:
    """Says whether all are arrays of finite floats, and of one length, as an encoder's are."""
    if set(map(type, results)) != {np.ndarray} or len({(x.shape, x.dtype) for x in results}) > 1:
        return False
    first = results[0]
    if first.ndim != 1 or not first.size or first.dtype.kind != "f":
        return False
    runs = (results[at : at + 4096] for at in range(0, len(results), 4096))
    return all(np.abs(np.concatenate(run)).max() <= np.finfo(np.float32).max for run in runs)


def _merged(found: FeatureValues) -> TokenValue:
    """Packs a token's values, adding up any real values that share a name."""
    names, amounts = found
    if amounts is None:
        return join_values(names)
    totals = dict.fromkeys(names, 0.0)
    for name, amount in zip(names, amounts, strict=True):
        totals[name] += amount
    return totals


def _atom(coded: Categorical, feature: Feature) -> Atom:
    codes, values = coded
    if not feature.is_real:
        return Atom(codes, values)
    if values and type(values[0]) is np.ndarray:
        return DenseAtom(values)
    amounts = [amount for each in values for amount in each.values()]
    return Atom(codes, join_all(values), amounts)
