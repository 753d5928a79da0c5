"""Running text that is made from an iterable or a column, or is tokenised, or has phrases joined.

It is written to the spool as a plain file of sentences, which is then read as any other is.
"""

import dataclasses
import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from chares import InputError
from chares.learners.data.phrases import join_phrases
from chares.learners.data.row import Row, is_missing
from chares.learners.data.source import Source, spool_path
from chares.learners.data.span import Span
from chares.learners.data.store import replacing
from chares.learners.data.text import Text
from chares.learners.fingerprints.digests import digest
from chares.native.features import Node, TermError, TermGraph
from chares.native.features.characters import encoded


@dataclass(frozen=True, kw_only=True)
class PreparedText(Text):
    source: Source | Text
    column: str | None
    tokenise: bool
    phrases: float  # This is the score above which two words are joined, or 0 for never.

    def __str__(self) -> str:
        return f"{self.column} in {self.source}" if self.column else str(self.source)

    def _settings(self) -> list[object]:
        return [self.column, self.tokenise, self.phrases]

    def definition(self) -> str:
        return f"the text of {self.source.definition()}, {self._settings()}"

    def fingerprint(self, spool: Path) -> str:
        return digest([self.source.fingerprint(spool), *self._settings()])

    def size(self) -> int:
        return self.source.size()

    def files(self) -> list[Path]:
        return self.source.files()

    def can_be_reread(self) -> bool:
        return self.source.can_be_reread()

    def beside(self, folder: Path) -> Self:
        return dataclasses.replace(self, source=self.source.beside(folder))

    def at(self, path: str) -> Any:
        return Text(path)

    def spans(self, spool: Path) -> list[Span]:
        if not (path := spool_path(spool, "text", self.fingerprint(spool))).exists():
            with replacing(path) as draft:
                with draft.open("wb") as file:
                    file.writelines(self._lines(spool))
                if self.phrases:
                    join_phrases(draft, str(self), self.phrases)
        return [Span(str(self), str(path), 0, path.stat().st_size)]

    def _lines(self, spool: Path) -> Iterator[bytes]:
        tokeniser = TermGraph(1, [Node("tokens", 0)], []) if self.tokenise else None
        for place, item in self._items(spool):
            try:
                text = _text_of(self._cell_of(item))
                if tokeniser:
                    text = " ".join(tokeniser.terms(encoded(text)))
                yield text.encode().replace(b"\n", b" ").replace(b"\r", b" ") + b"\n"
            except TermError:
                raise InputError(f"{place()}: the text is too long to tokenise; split it") from None
            except (InputError, UnicodeEncodeError) as error:
                raise InputError(f"{place()}: {error}") from None

    def _items(self, spool: Path) -> Iterator[tuple[Callable[[], str], Any]]:
        """Yields each sentence or row, after a function that describes its place until the next."""
        if isinstance(source := self.source, Text):
            for span, number, line in source.lines(spool):
                yield (lambda: span.place(number)), line.decode()  # noqa: B023
        else:
            for piece in source.split(spool):
                for position, item in source.examples(piece):
                    yield (lambda: source.place(piece, position)), item  # noqa: B023

    def _cell_of(self, item: Any) -> Any:
        if self.column is None:
            return item
        try:
            is_keyed = isinstance(item, Row | Mapping)
            return item[self.column] if is_keyed else getattr(item, self.column)
        except (LookupError, AttributeError) as error:
            raise InputError(f"cannot read the column {self.column} ({error})") from None


def _text_of(sentence: Any) -> str:
    if isinstance(sentence, str):
        return sentence
    if isinstance(sentence, Row | Mapping):
        raise InputError("this is a row; name the column that holds the text, with column=")
    if isinstance(sentence, numbers.Number) or sentence is None:
        return "" if is_missing(sentence) else str(sentence)
    if isinstance(sentence, bytes) or not isinstance(sentence, Iterable):
        if is_missing(sentence):
            return ""
        raise InputError(f"a sentence is a string or a list of words, not {sentence!r:.40}")
    words = list(sentence)
    if not set(map(type, words)) <= {str}:
        words = list(map(_word_of, words))
    text = " ".join(words)
    if text.split() != words:
        for word in words:
            if len(word.encode().split()) > 1:
                raise InputError(f"the word {word!r:.40} has white space; put _ in its place")
    return text


def _word_of(word: object) -> str:
    """A whole number stands for its digits, as the name of an item or a node."""
    if not isinstance(word, str | numbers.Integral):
        raise InputError(f"a word is a string or a whole number, not {word!r:.40}")
    return str(word)
