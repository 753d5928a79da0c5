"""Reads a recogniser's n-best lists, and what was really said."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from chares import InputError
from chares.learners.data.source import Input, TextSource
from chares.learners.data.span import Span
from chares.learners.language.passage import Passage, Sentence
from chares.learners.spec.fingerprint import digest

_LAYOUT = "expected an utterance's id, a rank, a score and then the words"
_AS = "write them as in `utt1 2 -34.5 a word`, with no header"


@dataclass(frozen=True)
class Lists:
    """Each list is in the order of its ranks."""

    name: str
    texts: dict[str, list[str]]  # by the utterance's id
    scores: list[float]  # of all the hypotheses, list by list
    passage: Passage  # all of them, in the model's words
    references: list[str] | None


@dataclass(frozen=True)
class NBest(Input):
    lists: TextSource
    references: TextSource | None
    words: Callable[[str], Sentence] | None

    def __str__(self) -> str:
        return str(self.lists)

    def size(self) -> int:
        return self.lists.size()

    def fingerprint(self, spool: Path) -> str:
        return digest([[each.fingerprint(spool) for each in self._files()], self.words])

    def definition(self) -> str:
        return digest([list(map(repr, self._files())), self.words])

    def files(self) -> list[Path]:
        return [path for each in self._files() for path in each.files()]

    def can_be_reread(self) -> bool:
        return all(each.can_be_reread() for each in self._files())

    def beside(self, folder: Path) -> Self:
        references = self.references and self.references.beside(folder)
        return dataclasses.replace(self, lists=self.lists.beside(folder), references=references)

    def load(self, spool: Path) -> Lists:
        found: dict[str, dict[int, tuple[float, str, Sentence]]] = {}
        for span, line, cells in numbered_lines(self.lists, spool):
            try:
                rank, score, text = int(cells[1]), float(cells[2]), " ".join(cells[3:])
            except (ValueError, IndexError):
                start = " ".join(cells[:3])[:60]
                raise InputError(f"{span.place(line)}: {_LAYOUT}, not {start!r}; {_AS}") from None
            if not math.isfinite(score):
                raise InputError(f"{span.place(line)}: the score {cells[2]} is not a finite number")
            if rank in (ranks := found.setdefault(cells[0], {})):
                raise InputError(f"{span.place(line)}: {cells[0]} has the rank {rank} twice")
            ranks[rank] = score, text, self._words_of(text, span, line)
        if not found:
            raise InputError(f"{self} has no hypotheses")
        ranked = {name: [each[rank] for rank in sorted(each)] for name, each in found.items()}
        scores, _, sentences = zip(
            *(each for some in ranked.values() for each in some), strict=True
        )
        texts = {name: [each[1] for each in some] for name, some in ranked.items()}
        references = self._said(list(texts), spool)
        return Lists(str(self), texts, list(scores), Passage.of(sentences), references)

    def _words_of(self, text: str, span: Span, line: int) -> Any:
        try:
            words = text if self.words is None else self.words(text)
            return words if isinstance(words, str) else list(words)
        except Exception as error:
            raise InputError(f"{span.place(line)}: words= raised {error!r}") from error

    def _said(self, names: list[str], spool: Path) -> list[str] | None:
        if self.references is None:
            return None
        said: dict[str, str] = {}
        for span, line, (name, *words) in numbered_lines(self.references, spool):
            if name in said:
                raise InputError(f"{span.place(line)}: {name} has a reference already")
            said[name] = " ".join(words)
        if missing := [name for name in names if name not in said]:
            raise InputError(f"{self.references} has no line for {missing[0]}, which is in {self}")
        return [said[name] for name in names]

    def _files(self) -> list[TextSource]:
        return [each for each in (self.lists, self.references) if each]


def numbered_lines(source: TextSource, spool: Path) -> Iterator[tuple[Span, int, list[str]]]:
    """The cells of each line that has any, between ASCII white space."""
    for span, number, line in source.lines(spool):
        yield span, number, list(map(bytes.decode, line.split()))
