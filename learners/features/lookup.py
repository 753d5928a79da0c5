"""A table from words or phrases to their classes, which can be stored in a model's file."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from chares.learners.data import model_file
from chares.learners.data.model_file import StoredModel, key_arrays
from chares.native.arrays import Ints
from chares.native.lexicon import Keys

if TYPE_CHECKING:
    from chares.native.tagging.phrases import PhraseTable

_KIND = "lookup table"


@dataclass(frozen=True, eq=False)
class Lookup:
    """Key `i` is in the class `classes[codes[i]]`. A key is repeated for each of its classes."""

    keys: Keys
    codes: Ints
    classes: list[str]

    @staticmethod
    def of(members: Mapping[str, Iterable[str]]) -> "Lookup":
        lists = [sorted(set(each)) for each in members.values()]
        keys = Keys.of([key.encode("utf-8", "replace") for each in lists for key in each])
        codes = np.repeat(np.arange(len(lists), dtype=np.int32), list(map(len, lists)))
        return Lookup(keys, codes, list(members))

    def __call__(self, word: str | int) -> tuple[str, ...]:
        """Returns the classes that a word is in."""
        return self.table.get(str(word), ())

    @functools.cached_property
    def table(self) -> dict[str, tuple[str, ...]]:
        table: dict[str, tuple[str, ...]] = {}
        keys = (each.decode(errors="replace") for each in self.keys)
        for key, code in zip(keys, self.codes.tolist(), strict=True):
            table[key] = (*table.get(key, ()), self.classes[code])
        return table

    @functools.cached_property
    def phrases(self) -> "PhraseTable":
        from chares.native.tagging.phrases import PhraseTable

        return PhraseTable(self.keys, self.codes, len(self.classes))

    def save(self, path: Path) -> None:
        model_file.save(self, self.to_stored(), path)

    def to_stored(self) -> StoredModel:
        arrays = key_arrays(self.keys) | {"codes": self.codes}
        return StoredModel(_KIND, {"classes": self.classes}, arrays)

    @staticmethod
    def revive(stored: StoredModel) -> "Lookup":
        stored.expect(_KIND)
        keys, classes = stored.keys(), stored.items("classes", str)
        codes = stored.places("codes", np.int32, len(keys), len(classes))
        return model_file.keeping_provenance(Lookup(keys, codes, classes), stored)
