"""The kernels of a linear-chain conditional random field."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chares.native._kernels import ffi, lib
from chares.native.arrays import Doubles, Floats, Ints, Longs, Rows, aligned_zeros, padded, pointer
from chares.native.dispatch import kernels
from chares.native.online.decoder import Decoder, SearchBuffers
from chares.native.online.table import WeightTable, width_for


@dataclass(frozen=True)
class WeightLayout:
    """Says where each weight lies in a flat vector.

    First come the full rows: the common features', those of the features that read the tag before,
    and the bias's. Then each rare feature has a weight for the tags that it was seen with.
    """

    labels: int
    common: int
    histories: int  # It counts the rows that follow the common features'.
    pair_starts: Ints
    pair_tags: NDArray[np.uint16]

    @property
    def full_rows(self) -> int:
        return self.common + self.histories + 1

    @property
    def size(self) -> int:
        return self.full_rows * self.labels + len(self.pair_tags)

    def split(self, vector: Floats) -> tuple[Floats, Floats]:
        """Returns views of the full rows and of the rare features' weights."""
        cut = self.full_rows * self.labels
        return vector[:cut].reshape(-1, self.labels), vector[cut:]

    def blank_table(self, spare_rows: int = 0) -> WeightTable:
        """Returns a table that has the full rows, and zeros for the rare features."""
        rare = np.zeros(len(self.pair_starts) - 1, np.int32)
        rows = np.arange(1, self.full_rows + 1, dtype=np.int32)
        slots = np.concatenate([rows[: self.common], rare, rows[self.common :]])
        shape = 1 + self.full_rows + spare_rows, width_for(self.labels)
        return WeightTable(slots, aligned_zeros(shape))

    def table_of(self, vector: Floats) -> WeightTable:
        """Returns the weights as a tagger has them. A rare feature with none has no row."""
        full, pairs = self.split(vector)
        [used] = pairs.nonzero()
        owners = np.repeat(np.arange(len(self.pair_starts) - 1), np.diff(self.pair_starts))[used]
        rows = np.cumsum(np.diff(owners, prepend=-1) > 0)
        table = self.blank_table(int(rows.max(initial=0)))
        table.weights[1 : 1 + len(full), : self.labels] = full
        table.slots[self.common + owners] = len(full) + rows
        table.weights[len(full) + rows, self.pair_tags[used]] = pairs[used]
        return table


class FeatureSurvey(NamedTuple):
    seen: NDArray[np.uint8]  # A feature's row has a bit for each tag that it occurs with.
    sums: Floats  # A feature's row has its count, and the sum of its squared values.


class TaggedSentences:
    """Sentences with their true tags, from which the kernels learn."""

    def __init__(
        self,
        rows: Rows,
        tags: Ints,
        starts: Longs,
        decoder: Decoder,
        margin: float = 0,
        negligible: float = 0,
    ) -> None:
        self._search = SearchBuffers(decoder, rows, starts)
        self._scratch = _scratch_for(decoder, starts)
        self._arrays = rows, tags, starts
        most = int(np.diff(rows.offsets[starts]).max(initial=0))
        self._rare = ffi.new("Term[]", most + 1)
        self._rare_ends = ffi.new("int64_t[]", int(np.diff(starts).max(initial=0)) + 1)
        self._c = ffi.new("CrfData *", (rows.as_c()[0], pointer(tags), pointer(starts)))
        self._c.rare, self._c.rare_ends = self._rare, self._rare_ends
        self._c.margin, self._c.negligible = margin, negligible

    def add_survey(self, survey: FeatureSurvey, chosen: Ints) -> None:
        seen, sums = pointer(survey.seen), pointer(survey.sums)
        lib.survey_features(seen, survey.seen.shape[1], sums, self._c, pointer(chosen), len(chosen))

    def add_gradient(
        self,
        gradient: tuple[Floats, Floats],
        weights: tuple[WeightTable, Floats],
        layout: WeightLayout,
        chosen: Ints,
        factor: float = 1,
    ) -> float:
        """Returns the chosen sentences' loss. Each pair is a table and the rare features' part."""
        data = self._c
        data.common = layout.common
        data.pair_starts, data.pair_tags = pointer(layout.pair_starts), pointer(layout.pair_tags)
        loss: float = kernels().crf.add_gradient(
            ffi.new("CrfGradient *", [*map(pointer, gradient), factor]),
            weights[0].as_c(),
            pointer(weights[1]),
            data,
            self._search.c,
            self._scratch,
            pointer(chosen),
            len(chosen),
        )
        return loss


class Lattice(NamedTuple):
    """A trained field, on some sentences. Wherever `tags` are given, they must be allowed."""

    decoder: Decoder
    table: WeightTable
    rows: Rows
    starts: Longs

    def span_chances(self, tags: Ints, types: Ints, joins: NDArray[np.bool_]) -> Doubles:
        """Returns, at the first token of each span in `tags`, the probability of just that span.

        A tag outside any span has a negative type. `joins[a, b]` says if `b` goes on after `a`.
        """
        found = np.zeros(len(self.rows))
        self._run(kernels().crf.find_span_chances, found, tags, types, joins.view(np.uint8))
        return found.clip(0, 1)

    def marginals(self, types: Ints) -> Doubles:
        """Returns [tokens, 3, labels]: each tag's probability at all, after a tag of the same type,
        and before one."""
        found = np.zeros((len(self.rows), 3, self.decoder.labels))
        self._run(kernels().crf.find_marginals, found, types)
        return found

    def best_sequences(self, most: int) -> tuple[Ints, Doubles]:
        """Returns the likeliest tags of its one sentence, in rows, and their probabilities."""
        length, labels = len(self.rows), self.decoder.labels
        tags, probabilities = np.empty((most, length), np.int32), np.empty(most)
        search = SearchBuffers(self.decoder, self.rows, self.starts)
        count = kernels().crf.find_best(
            pointer(tags),
            pointer(probabilities),
            most,
            *self._as_c(search),
            ffi.new("Prefix[]", (length * labels + 1) * most),
            ffi.new("int32_t[]", labels),
        )
        return tags[:count], probabilities[:count]

    def _run(self, kernel: Any, *arrays: NDArray[Any]) -> None:
        search = SearchBuffers(self.decoder, self.rows, self.starts)
        sentences = pointer(self.starts), len(self.starts) - 1
        kernel(*map(pointer, arrays), *self._as_c(search), *sentences)

    def _as_c(self, search: SearchBuffers) -> tuple[Any, ...]:
        scratch = _scratch_for(self.decoder, self.starts)
        return self.table.as_c(), self.rows.as_c(), search.c, scratch


def add_and_dot(to: Floats, factor: float, added: Floats, other: Floats) -> float:
    """Adds a multiple of one vector to another, and returns its dot product with a third."""
    return float(
        kernels().crf.add_and_dot(pointer(to), factor, pointer(added), pointer(other), len(to))
    )


def _scratch_for(decoder: Decoder, starts: Longs) -> Any:
    longest = int(np.diff(starts).max(initial=0))
    size = (2 * longest + 3 * decoder.labels + 8) * padded(decoder.labels)
    return pointer(aligned_zeros((2 * size,)).view(np.float64))
