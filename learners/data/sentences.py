"""Holds sentences by columns, with one column for each field of their tokens."""

import contextlib
import functools
import itertools
import operator
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np

from chares import InputError
from chares.learners.data.row import Example, Row, Value, as_example, is_missing, plain_name
from chares.learners.data.source import PieceT, Source
from chares.native.arrays import Ints, Longs, offsets_of

T = TypeVar("T")
LONGEST_SENTENCE = 100_000


class Categorical(NamedTuple):
    """A dictionary-encoded column, in which token `i` has `values[codes[i]]`."""

    codes: Ints
    values: list[Value]

    @staticmethod
    def of(cells: Sequence[Hashable]) -> "Categorical":
        numbers: dict[Hashable, int] = defaultdict(itertools.count().__next__)
        codes = np.fromiter(map(numbers.__getitem__, cells), np.int32, len(cells))
        return Categorical(codes, list(numbers))

    def cells(self) -> list[Value]:
        return list(map(self.values.__getitem__, self.codes.tolist()))


class NoColumnError(InputError, AttributeError):
    pass


@dataclass(frozen=True)
class Sentences:
    """Sentence `s` is the tokens from `starts[s]` to `starts[s + 1]`. In the same way, `documents`
    gives each document's sentences."""

    column: Callable[[str], Categorical]
    starts: Longs
    documents: Longs
    place: Callable[[int], str]  # It describes a token's position for a message.
    # If this gives a column's cells, they are all strings, and need not be encoded.
    words: Callable[[str], list[str] | None] = lambda name: None
    _cells: dict[str, list[Value]] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        lengths = np.diff(self.starts) if self.size > LONGEST_SENTENCE else None
        if lengths is not None and lengths.max() > LONGEST_SENTENCE:
            raise InputError(
                f"{self.place(int(self.starts[lengths.argmax()]))}: a sentence of {lengths.max():,}"
                f" tokens is past the limit of {LONGEST_SENTENCE:,}; a blank line ends a sentence"
            )

    @staticmethod
    def of(
        sentences: Iterable[Example],
        names: Sequence[str],
        place: Callable[[int], str],
        as_document: bool = False,
    ) -> "Sentences":
        """Converts a program's sentences. Each is a list of words, of tuples with these `names`, of
        dicts or of objects; or it holds a list for each column. `place` describes a sentence."""
        lists = [_tokens_of(each, names, at, place) for at, each in enumerate(sentences)]
        starts = offsets_of(list(map(len, lists)))
        documents = np.array([0, len(lists)]) if as_document else np.arange(len(lists) + 1)

        def place_token(token: int) -> str:
            number = int(starts.searchsorted(token, "right")) - 1
            return f"{place(number)}, token {token - starts[number]}"

        tokens = list(itertools.chain.from_iterable(lists))
        return Sentences.of_tokens(tokens, names, starts, documents, place_token)

    @staticmethod
    def of_tokens(
        tokens: list[Example],
        names: Sequence[str],
        starts: Longs,
        documents: Longs,
        place: Callable[[int], str],
    ) -> "Sentences":
        columns = _TokenColumns(tokens, names, place)
        return Sentences(functools.cache(columns.read), starts, documents, place, columns.words)

    @staticmethod
    def joined(parts: Sequence["Sentences"]) -> "Sentences":
        if len(parts) == 1:
            return parts[0]
        firsts = offsets_of([part.size for part in parts])

        def column(name: str) -> Categorical:
            return Categorical.of([x for part in parts if part.size for x in part.cells(name)])

        def place(token: int) -> str:
            number = int(firsts.searchsorted(token, "right")) - 1
            return parts[number].place(token - int(firsts[number]))

        starts = offsets_of(np.concatenate([np.diff(part.starts) for part in parts]))
        documents = offsets_of(np.concatenate([np.diff(part.documents) for part in parts]))
        return Sentences(functools.cache(column), starts, documents, place)

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def size(self) -> int:
        return int(self.starts[-1])

    def hiding(self, name: str) -> "Sentences":
        def column(wanted: str) -> Categorical:
            if plain_name(wanted) == plain_name(name):
                raise NoColumnError(
                    f"{wanted} is the label, so no feature may read it; see history(1)"
                )
            return self.column(wanted)

        return Sentences(column, self.starts, self.documents, self.place)

    def cells(self, name: str) -> list[Value]:
        if name not in self._cells:
            self._cells[name] = self.words(name) or self.column(name).cells()
        return self._cells[name]

    def cut(self, items: list[T]) -> list[list[T]]:
        """Groups a list that has an item for each token into a list for each sentence."""
        return [items[start:stop] for start, stop in itertools.pairwise(self.starts.tolist())]

    @functools.cached_property
    def tokens(self) -> list[list[list["Token"]]]:
        """Makes the token objects, grouped by document and then by sentence."""
        starts, documents = self.starts.tolist(), []
        for first, stop in itertools.pairwise(self.documents.tolist()):
            document: list[list[Token]] = []
            for start, end in itertools.pairwise(starts[first : stop + 1]):
                line: list[Token] = []
                line += [Token(self, at, at - start, line, document) for at in range(start, end)]
                document.append(line)
            documents.append(document)
        return documents

    def all_tokens(self) -> list["Token"]:
        return [token for document in self.tokens for line in document for token in line]


class Token:
    """A tagger's features are given this. Its columns are `token.form` or `token["form"]`."""

    __slots__ = "_at", "_of", "document", "position", "sentence"

    def __init__(
        self,
        of: Sentences,
        at: int,
        position: int,
        sentence: list["Token"],
        document: list[list["Token"]],
    ) -> None:
        self._of, self._at = of, at
        self.position, self.sentence, self.document = position, sentence, document

    def __getattr__(self, name: str) -> Value:
        if name.startswith("__"):
            raise AttributeError(name)
        return self._of.cells(name)[self._at]

    __getitem__ = __getattr__


class SentenceSource(Source[PieceT]):
    """A source whose examples are tokens, which come in sentences."""

    @abstractmethod
    def sentences(self, piece: PieceT) -> Sentences: ...

    @abstractmethod
    def names(self) -> tuple[str, ...]:
        """Returns the columns that the spec declares, in order, if it declares any."""

    def examples(self, piece: PieceT) -> Iterator[tuple[int, Token]]:
        """Yields the first token of each sentence."""
        sentences = self.sentences(piece)
        tokens = sentences.all_tokens()
        return ((start, tokens[start]) for start in sentences.starts[:-1].tolist())

    def place(self, piece: PieceT, position: int) -> str:
        return self.sentences(piece).place(position)


def position_of(name: str, names: Sequence[str]) -> int:
    for at, each in enumerate(names):
        if plain_name(each) == plain_name(name):
            return at
    raise NoColumnError(f"the tokens have no column {name!r}, only {', '.join(names) or 'unnamed'}")


def _tokens_of(
    sentence: Example, names: Sequence[str], number: int, place: Callable[[int], str]
) -> Sequence[Example]:
    if type(sentence) is list:
        return sentence
    # A DataFrame has columns.
    if isinstance(sentence, Mapping | Row) or hasattr(sentence, "columns"):
        fields: Example = sentence
        columns = {name: _listed(fields[name]) for name in fields if _is_list(fields[name])}
        if len(set(map(len, columns.values()))) > 1:  # Some may be other lists, such as spans.
            wanted = set(map(plain_name, names))
            columns = {x: y for x, y in columns.items() if plain_name(str(x)) in wanted} or columns
        if len(set(map(len, columns.values()))) != 1:
            sizes = ", ".join(f"{len(cells)} in {name}" for name, cells in columns.items())
            raise InputError(
                f"{place(number)}: expected lists of one length, an item a token; found "
                + (sizes or "no list")
            )
        return [dict(zip(columns, x, strict=True)) for x in zip(*columns.values(), strict=True)]
    if not _is_list(sentence):
        raise InputError(
            f"{place(number)}: a sentence is a list of words or tokens, not {sentence!r:.40}"
        )
    return _listed(sentence)


def _is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping | Set)


def _listed(items: Value) -> list[Value]:
    """Converts a sequence to a list. An array's items become Python values."""
    return list(items.tolist() if hasattr(items, "tolist") else items)


class _TokenColumns:
    """Reads columns from tokens that a program gave as words, tuples, dicts or objects."""

    def __init__(self, tokens: list[Example], names: Sequence[str], place: Callable[[int], str]):
        self._tokens, self._names, self._place = tokens, names, place
        self._bare: str | None = None  # Bare words stand for whichever column is read first.
        self._kinds, self._are_checked = set(map(type, tokens)), False

    def read(self, name: str) -> Categorical:
        if (kinds := self._kinds) <= {str}:
            return Categorical.of(self._words(name))
        cells: list[Value] = []
        try:
            if kinds <= {tuple, list}:
                at = self._position(name)
                cells += map(operator.itemgetter(at), self._tokens)
            else:
                cells += (self._field(token, name) for token in self._tokens)
        except (AttributeError, LookupError) as error:
            raise NoColumnError(
                f"{self._place(len(cells))}: cannot read {name} from "
                f"{self._tokens[len(cells)]!r:.60} ({error})"
            ) from None
        try:
            codes, values = Categorical.of(cells)
        except TypeError:  # The cells are unhashable, as lists are.
            codes, values = np.arange(len(cells), dtype=np.int32), cells
        return Categorical(codes, [None if is_missing(each) else each for each in values])

    def words(self, name: str) -> list[str] | None:
        if self._kinds <= {str}:
            return self._words(name)
        if self._kinds == {tuple}:
            with contextlib.suppress(LookupError, NoColumnError):  # `read` will explain it.
                cells = list(map(operator.itemgetter(self._position(name)), self._tokens))
                return cells if set(map(type, cells)) == {str} else None
        return None

    def _position(self, name: str) -> int:
        if not self._names:
            raise NoColumnError("give read.sentences columns= to name a tuple's values")
        if not self._are_checked:
            self._check_tuples()
            self._are_checked = True
        return position_of(name, self._names)

    def _check_tuples(self) -> None:
        """Checks that the tuples have one length, since a gap would shift the columns."""
        tuples = self._tokens
        if not self._kinds <= {tuple, list}:
            tuples = [token for token in tuples if type(token) in (tuple, list)]
        first, names = tuples[0], self._names
        lacks_id = names[0] == "id" and 0 < len(first) < len(names) and not str(first[0]).isdigit()
        width = len(names) if lacks_id else min(len(first), len(names))
        if set(map(len, tuples)) != {width}:
            odd = next(token for token in tuples if len(token) != width)
            at = next(at for at, token in enumerate(self._tokens) if token is odd)
            raise InputError(
                f"{self._place(at)}: expected ({', '.join(names[:width])}) or a dict, "
                f"found {odd!r:.60}"
            )

    def _words(self, name: str) -> list[str]:
        self._bare = self._bare or name
        if self._tokens and plain_name(self._bare) != plain_name(name):
            raise NoColumnError(
                f"bare words are one column, and the features read {self._bare} and {name}; give "
                "each token as a tuple or a dict"
            )
        return self._tokens

    def _field(self, token: Example, name: str) -> Value:
        if isinstance(token, Mapping):
            return token[name] if name in token else Row(token)[name]
        if is_missing(token):
            return None
        if isinstance(token, str):
            self._words(name)
            return token
        if type(token) in (tuple, list):
            return token[self._position(name)]
        return getattr(as_example(token), name)
