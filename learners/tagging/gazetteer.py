"""The feature that finds a user's phrases in a sentence."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from chares import InputError, temporary_directory
from chares.learners.data.model_file import StoredModel
from chares.learners.data.source import TextSource
from chares.learners.features.lookup import Lookup
from chares.learners.features.upstream import Upstream, model_in_use
from chares.learners.tagging.features import InSentence

Phrases = str | os.PathLike[str] | Iterable[str | Iterable[str]]


class Gazetteer(InSentence, Upstream):
    """Marks the words of listed phrases. A model holds the lists, so a server needs no files."""

    def __init__(
        self, lists: dict[str, TextSource | list[str]], of: str, ignore_case: bool
    ) -> None:
        self._lists, self.of, self._ignores_case = lists, of, ignore_case
        self.name = f"gazetteer({', '.join(lists)})"
        self.title, self._identity = f"a list of {self.name}", object()

    @property
    def identity(self) -> object:
        return self._identity

    def definition(self) -> list[object]:
        return ["gazetteer", self.of, self._ignores_case]

    def upstream(self) -> list[Upstream]:
        return [self]

    def matches(self, sentences: Iterable[Sequence[object]]) -> Iterator[tuple[str, ...]]:
        """Yields each word's place in each phrase that covers it, as in `B-city`."""
        lookup = self.trained()
        phrases, beginnings = lookup.table, lookup.beginnings
        for sentence in sentences:
            words = [self._plain(str(word)) for word in sentence]
            found: list[tuple[str, ...]] = [()] * len(words)
            for first, phrase in enumerate(words):
                for last in range(first, len(words)):
                    phrase += f" {words[last]}" if last > first else ""
                    for name in phrases.get(phrase, ()):
                        roles = "S" if last == first else f"B{'I' * (last - first - 1)}E"
                        for at, role in enumerate(roles, first):
                            found[at] += (f"{role}-{name}",)
                    if phrase not in beginnings:
                        break
            yield from found

    def _plain(self, phrase: str) -> str:
        return " ".join((phrase.casefold() if self._ignores_case else phrase).split())

    def trained(self) -> Lookup:
        copy: Lookup | None = model_in_use(self)
        return copy or Lookup.of(
            {x: filter(None, map(self._plain, _phrases(y))) for x, y in self._lists.items()}
        )

    def revive(self, stored: StoredModel) -> Lookup:
        return Lookup.revive(stored)


def gazetteer(
    lists: Mapping[str, Phrases],
    *,
    of: str = "form",
    ignore_case: bool = False,
    encoding: str | None = None,
    errors: str | None = None,
) -> Gazetteer:
    """Marks the tokens that lie in a phrase of each list.

    A list is a file with a phrase on each line, or the phrases themselves. Their words are
    separated by spaces.
    """
    if not isinstance(lists, Mapping) or not lists:
        raise TypeError('gazetteer takes a dict of lists or files, as in {"city": "cities.txt"}')
    folder = Path(sys._getframe(1).f_globals.get("__file__", "interactive")).absolute().parent
    given = {
        str(name): TextSource(os.fspath(each), encoding, folder, errors=errors)
        if isinstance(each, str | os.PathLike)
        else [phrase if isinstance(phrase, str) else " ".join(phrase) for phrase in each]
        for name, each in lists.items()
    }
    return Gazetteer(given, of, bool(ignore_case))


def _phrases(given: TextSource | list[str]) -> list[str]:
    if isinstance(given, list):
        return given
    with temporary_directory() as spool:
        lines = [line.decode() for _, _, line in given.lines(spool)]
    if not any(map(str.strip, lines)):
        raise InputError(f"{given} has no phrases; a gazetteer's file has one on each line")
    return lines
