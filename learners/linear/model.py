"""A trained linear model. It never changes, so any number of threads can use it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chares.learners import model_file
from chares.learners.data.blocks import Block, Label
from chares.learners.data.lexicon import ids_in
from chares.learners.embedding.vectors import Vectors
from chares.native import linear
from chares.native.arrays import Doubles, Floats, Rows
from chares.native.lexicon import Keys

_KIND = "linear model"


@dataclass(frozen=True)
class LinearModel:
    labels: list[Label]  # none in regression
    lexicon: Keys
    weights: Floats  # [features, labels]; one column for none, or in favour of the second of two
    intercepts: Floats
    signature: dict[str, Any]  # of the features that it was trained with
    logistic: bool = False
    upstream: list[Vectors] = field(default_factory=list)  # that its features read

    def rows_of(self, block: Block) -> Rows:
        return block.rows.renumber(ids_in(self.lexicon, block.keys))

    def scores(self, rows: Rows) -> Floats:
        scores = linear.scores(rows, self.weights, self.intercepts)
        return np.hstack([0 - scores, scores]) if len(self.labels) == 2 else scores

    def answers(self, scores: Floats) -> list[Label]:
        """The best labels, of which a tie goes to the earlier; or in regression, the numbers."""
        if not self.labels:
            return list(scores[:, 0].tolist())
        return [self.labels[best] for best in scores.argmax(axis=1).tolist()]

    def save(self, path: Path) -> None:
        arrays: dict[str, NDArray[Any]] = {
            "weights": self.weights,
            "intercepts": self.intercepts,
            "key_offsets": self.lexicon.offsets,
            "key_bytes": self.lexicon.data,
        }
        fields = {"labels": self.labels, "signature": self.signature, "logistic": self.logistic}
        for number, vectors in enumerate(self.upstream):
            arrays |= vectors._arrays(f"upstream/{number}/")
        model_file.write(path, _KIND, fields | {"upstream": len(self.upstream)}, arrays)

    @staticmethod
    def load(path: Path) -> "LinearModel":
        fields, arrays = model_file.read(path, _KIND)
        try:
            lexicon = Keys(arrays["key_offsets"], arrays["key_bytes"])
            weights, intercepts = arrays["weights"], arrays["intercepts"]
            prefixes = (f"upstream/{number}/" for number in range(fields.get("upstream", 0)))
            upstream = [Vectors._from_arrays(path, arrays, prefix) for prefix in prefixes]
            rest = fields["signature"], fields["logistic"], upstream
            model = LinearModel(fields["labels"], lexicon, weights, intercepts, *rest)
        except KeyError as error:
            raise model_file.damaged(path, f"it has no {error}") from None
        if not model._is_sound():
            raise model_file.damaged(path, "its arrays do not fit together")
        return model

    def _is_sound(self) -> bool:
        """The kernels trust their arguments, and a checksum shows only that nothing has changed."""
        columns = 1 if len(self.labels) <= 2 else len(self.labels)
        found = [(each.dtype, each.shape) for each in (self.weights, self.intercepts)]
        expected: list[object] = [
            (np.float32, (self.lexicon.offsets.size - 1, columns)),
            (np.float32, (columns,)),
        ]
        return found == expected and self.lexicon.is_sound()


def probabilities(scores: NDArray[np.floating]) -> Doubles:
    """Each label's chance against the rest, scaled so that a row's add up to 1."""
    logs = -np.logaddexp(0, -scores.astype(np.float64))
    chances = np.exp(logs - logs.max(axis=1, keepdims=True))
    shares: Doubles = chances / chances.sum(axis=1, keepdims=True)
    return shares
