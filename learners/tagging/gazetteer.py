"""The feature that finds a user's phrases in a sentence."""

import itertools
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from chares import InputError, temporary_directory
from chares.learners.data.model_file import StoredModel
from chares.learners.data.sentences import Categorical, Sentences
from chares.learners.data.source import TextSource
from chares.learners.data.store import is_stream
from chares.learners.features.lookup import Lookup
from chares.learners.features.upstream import Upstream, model_in_use
from chares.learners.tagging.features import InSentence
from chares.native.tagging.phrases import ROLES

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

    def matches(self, sentences: Sentences) -> Categorical:
        """Returns each token's place in each phrase that covers it, as in `B-city`."""
        lookup, (codes, cells) = self.trained(), sentences.column(self.of)
        words = Categorical(codes, [self.normalised(str(each)) for each in cells]).cells()
        roles = lookup.phrases.roles(words, sentences.starts)
        codes, distinct = Categorical.of(roles.view(f"V{roles.shape[1]}").ravel().tolist())
        table = np.frombuffer(b"".join(distinct), np.uint8).reshape(-1, roles.shape[1], 1)
        bits = (table >> np.arange(len(ROLES)) & 1).reshape(-1, roles.shape[1] * len(ROLES))
        names = self.value_names(lookup)
        return Categorical(codes, [[*itertools.compress(names, row)] for row in bits.tolist()])

    def value_names(self, lookup: Lookup) -> list[str]:
        return [f"{role}-{name}" for name in lookup.classes for role in ROLES]

    def normalised(self, text: str) -> str:
        return " ".join((text.casefold() if self._ignores_case else text).split())

    def trained(self) -> Lookup:
        copy: Lookup | None = model_in_use(self)
        return copy or Lookup.of(
            {x: filter(None, map(self.normalised, _phrases(y))) for x, y in self._lists.items()}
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
    given: dict[str, TextSource | list[str]] = {}
    for name, each in lists.items():
        if isinstance(each, str | os.PathLike):
            file = TextSource(os.fspath(each), encoding, folder, errors=errors)
            # A pipe can be read only once, and a file is read whenever its phrases are needed.
            is_pipe = is_stream(Path(each)) and not os.path.isdir(each)
            given[str(name)] = _phrases(file) if is_pipe else file
        else:
            given[str(name)] = [x if isinstance(x, str) else " ".join(x) for x in each]
    return Gazetteer(given, of, bool(ignore_case))


def _phrases(given: TextSource | list[str]) -> list[str]:
    if isinstance(given, list):
        return given
    with temporary_directory() as spool:
        lines = [line.decode() for _, _, line in given.lines(spool)]
    if not any(map(str.strip, lines)):
        raise InputError(f"{given} has no phrases; a gazetteer's file has one on each line")
    return lines
