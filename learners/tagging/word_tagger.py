"""Runs a tagger's features and its model wholly in the kernels, if they are all built in."""

import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from chares.learners.data.blocks import Label, Labels
from chares.learners.data.row import Example, plain_name
from chares.learners.data.sentences import Sentences
from chares.learners.features.feature import Column, Derived, Feature
from chares.learners.tagging.features import templates_for
from chares.learners.tagging.gazetteer import Gazetteer
from chares.learners.tagging.model import TaggerModel
from chares.learners.tagging.spelling import WordFeature
from chares.native.arrays import Rows, offsets_of
from chares.native.tagging.spelling import Spelling
from chares.native.tagging.words import WordAtom, WordModel

# The kernels read a column's cells as they are, or as a gazetteer compares them.
_Reading = tuple[str, Callable[[str], str] | None]


class WordTagger:
    """Each method returns None for tokens that are not plain words, which take the general path."""

    def __init__(
        self, features: Iterable[Feature], model: TaggerModel, names: Sequence[str]
    ) -> None:
        """Takes features that `are_built_in`, while their upstream models are in use."""
        atoms, templates = templates_for(features)
        self._readings: list[_Reading] = []
        search = model.decoder, model.table
        self._kernel = WordModel(list(map(self._atom, atoms)), templates, model.hash_table, search)
        self._model = model
        columns = [plain_name(name) for name, _ in self._readings]
        self._reads_one_column = len(set(columns)) == 1
        # A token's tuple has the `names`, of which the last may be left out.
        known = list(map(plain_name, names))
        self._places = list(map(known.index, columns)) if set(columns) <= set(known) else []
        fewest = len(known) if known[:1] == ["id"] else 1 + max(self._places, default=len(known))
        self._widths = range(fewest, len(known) + 1)

    def rows(self, sentences: Sentences) -> Callable[[int, int], Rows | None]:
        """Reads the columns. Any thread can then make the rows of a run of sentences."""
        columns = [sentences.cells(name) for name, _ in self._readings]

        def rows_of(first: int, stop: int) -> Rows | None:
            starts = sentences.starts[first : stop + 1]
            text = self._text([cells[starts[0] : starts[-1]] for cells in columns])
            return None if text is None else self._kernel.rows(text, starts - starts[0])

        return rows_of

    def tag(self, sentence: Example) -> list[Label] | None:
        """Tags a list of words or of tuples."""
        text = self._text_of(sentence) if type(sentence) is list else None
        codes = None if text is None else self._kernel.tag_short(text, len(sentence))
        return self._model.written_one(codes) if codes and codes[0] >= 0 else None

    def tag_each(self, sentences: list[list[Example]]) -> list[list[Label]] | None:
        """Tags such lists. Most of its time is in the kernels, which free the GIL."""
        model, starts = self._model, offsets_of(list(map(len, sentences)))
        text = self._text_of(list(itertools.chain.from_iterable(sentences)))
        rows = None if text is None else self._kernel.rows(text, starts)
        if rows is None or (codes := model.decode(rows, starts)).min() < 0:
            return None
        tags, edges = model.written(Labels(model.labels, codes), starts).listed(), starts.tolist()
        return list(map(tags.__getitem__, map(slice, edges, edges[1:])))

    def _text_of(self, tokens: list[Example]) -> bytes | None:
        if tokens and type(tokens[0]) is str and self._reads_one_column:
            return self._text([tokens] * len(self._readings))
        if set(map(type, tokens)) != {tuple}:
            return None
        width, *others = set(map(len, tokens))
        if others or width not in self._widths:
            return None
        return self._text([map(operator.itemgetter(place), tokens) for place in self._places])

    def _text(self, columns: list[Iterable[Any]]) -> bytes | None:
        try:
            texts = list(map("\0".join, columns))
        except TypeError:
            return None
        for at, (_, normalise) in enumerate(self._readings):
            if normalise:
                texts[at] = normalise(texts[at])
        return "\0".join(texts).encode("utf-8", "surrogatepass")

    def _atom(self, feature: Any) -> WordAtom:
        if isinstance(feature, Gazetteer):
            lookup = feature.trained()
            column = self._column(feature.of, feature.normalised)
            return WordAtom(column, phrases=lookup.phrases, names=feature.value_names(lookup))
        if _is_embed(feature):
            vectors = feature.upstream()[0].trained()
            axes = list(map(str, range(vectors.dimension)))
            return self._atom(feature.of)._replace(
                vectors=(vectors.encoded_words, vectors.array), names=axes
            )
        if isinstance(feature, WordFeature):
            return WordAtom(self._column(str(feature.of)), feature.spelling)
        return WordAtom(self._column(feature.name), Spelling("itself"))

    def _column(self, name: str, normalise: Callable[[str], str] | None = None) -> int:
        if (name, normalise) not in self._readings:
            self._readings.append((name, normalise))
        return self._readings.index((name, normalise))


def are_built_in(features: Iterable[Feature]) -> bool:
    atoms = templates_for(features).atoms
    inner = (each.of if isinstance(each, Derived) and _is_embed(each) else None for each in atoms)
    return bool(atoms) and all(
        isinstance(atom, Column | WordFeature | Gazetteer) or isinstance(word, Column | WordFeature)
        for atom, word in zip(atoms, inner, strict=True)
    )


def _is_embed(feature: Feature) -> bool:
    """It goes by the definition, since the embeddings are a layer above this one."""
    return feature.definition()[0] == "embed"
