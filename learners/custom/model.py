"""The model that a user's learner has trained. Its scores come from the spec's own code."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from chares import InputError
from chares.learners.custom.sweep import Weights, checked_scores, known
from chares.learners.data.blocks import Label
from chares.learners.data.model_file import StoredModel, key_arrays
from chares.learners.linear.scorer import Scorer
from chares.native.arrays import Floats, Ints, Rows
from chares.native.lexicon import Keys

KIND = "custom model"
_PREFIX = "weights/"


@dataclass(frozen=True, kw_only=True)
class CustomModel(Scorer):
    key: str  # Its learner is found by this.
    title: str
    weights: Weights
    features: int
    # It has each key's column. Only the learner knows which weights are whose, so they cannot be
    # sorted.
    columns: Ints | None = None

    def __post_init__(self) -> None:
        for array in self.weights.values():
            array.flags.writeable = False

    def with_keys(self, lexicon: Keys, places: Ints) -> Self:
        return replace(self, lexicon=lexicon, columns=places)

    def columns_of(self, ids: Ints) -> Ints:
        assert self.columns is not None
        return np.where(ids < 0, ids, self.columns[ids])

    def scores(self, rows: Rows) -> Floats:
        sizes = self.features, len(self.labels) or 1
        return checked_scores(known[self.key], self.weights, rows, *sizes)

    def top_features(self, count: int) -> Iterator[tuple[Label, list[tuple[bytes, float]]]]:
        raise InputError(f"only {self.title} knows what its weights mean, so none is heaviest")

    def to_stored(self) -> StoredModel:
        assert self.columns is not None
        arrays = key_arrays(self.lexicon) | {"columns": self.columns}
        arrays |= {_PREFIX + name: each for name, each in self.weights.items()}
        fields = {"labels": self.labels, "multiple": self.multiple, "learner": self.title}
        return self._completed(StoredModel(KIND, fields, arrays))

    @staticmethod
    def revive(stored: StoredModel, keys: Mapping[str, str]) -> "CustomModel":
        """Opens a stored model. `keys` has the keys of the spec's own learners, by their titles."""
        title, lexicon = stored.field("learner", str), stored.keys()
        if title not in keys:
            found = " or ".join(keys) or "no such learner"
            raise InputError(
                f"{stored.path} was trained with {title}, but the spec has {found}; train it "
                "again, or use its own spec"
            )
        return CustomModel(
            labels=stored.labels(),
            lexicon=lexicon,
            multiple=stored.field("multiple", bool),
            key=keys[title],
            title=title,
            weights={
                name.removeprefix(_PREFIX): stored.array(name, np.float32, *array.shape)
                for name, array in stored.arrays.items()
                if name.startswith(_PREFIX)
            },
            features=len(lexicon),
            columns=stored.places("columns", np.int32, len(lexicon), len(lexicon)),
        )._completed_from(stored)
