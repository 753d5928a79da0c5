"""A trained tagger. It never changes, so any number of threads can use it."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from types import NoneType

import numpy as np
from numpy.typing import NDArray

from chares import InputError
from chares.learners.data.blocks import Block, Label, Labels, sorted_labels
from chares.learners.data.model_file import StoredModel, key_arrays
from chares.learners.linear.learner import Learner
from chares.learners.metrics import tag_schemes
from chares.learners.strategies.sharded_problems import DataShape
from chares.learners.tagging.decoding import MOST_STATES, InfeasibleError
from chares.native import linear
from chares.native.arrays import (
    Doubles,
    Floats,
    Ints,
    Longs,
    Rows,
    aligned_zeros,
    offsets_of,
    pick_runs,
)
from chares.native.crf import Lattice
from chares.native.features import renumbered
from chares.native.lexicon import Keys
from chares.native.online.decoder import MAX_LAG, Decoder, rows_for
from chares.native.online.table import WeightTable, width_for
from chares.native.tagging import AFTER, BEFORE, HashedFeatures, HashTable, hashes_of, lags_of

KIND = "tagger"
MOST_IDS, HASH_BYTES = 1 << 28, 8
_MOST_PREFIXES = 1 << 26


@dataclass(frozen=True)
class TaggerModel:
    labels: list[Label]  # These are the tags as they are learned.
    # It is sorted, and so in order of lags. Each key has the next `rows_for` of the table's ids.
    lexicon: Keys
    table: WeightTable
    decoder: Decoder
    scheme: str | None  # Its spans are written in this scheme.
    is_random_field: bool = False  # If so, its scores give probabilities.

    @staticmethod
    def of(learner: Learner, solutions: Sequence[object], shape: DataShape) -> "TaggerModel":
        """Returns a model with no lexicon, for rows whose features are numbered already."""
        assert shape.decoder is not None
        if not isinstance(table := solutions[0], WeightTable):
            dense = np.vstack(learner.assemble(list(solutions), shape))
            table = WeightTable.of(np.hstack([-dense, dense]) if dense.shape[1] == 1 else dense)
        parts = shape.classes, Keys.of([]), table, shape.decoder, shape.scheme
        return TaggerModel(*parts, learner.traits.is_random_field)

    @property
    def weights(self) -> Floats:
        return self.table.weights

    def with_keys(self, lexicon: Keys, places: Ints) -> "TaggerModel":
        """Adds the lexicon, whose keys' ids start at `places`. Keys with no weight are dropped."""
        sizes = rows_for(lags_of(lexicon), len(self.labels))
        is_used = np.asarray(self.table.weights.any(axis=1))
        slots = np.where(is_used[self.table.slots], self.table.slots, 0)
        before = offsets_of(slots > 0)
        [kept] = (before[places + sizes] > before[places]).nonzero()
        starts = offsets_of(sizes[kept])
        ids = np.repeat(places[kept] - starts[:-1], sizes[kept]) + np.arange(starts[-1])
        table = WeightTable(slots[np.append(ids, [-1])], self.table.weights)
        keys = lexicon.take(kept)
        decoder = Decoder(self.decoder.beam, ends_of(keys, len(self.labels)), self.decoder.allowed)
        return replace(self, lexicon=keys, table=table, decoder=decoder)

    @functools.cached_property
    def tags(self) -> list[Label]:
        """The tags as they are written."""
        return sorted_labels(tag for label in self.labels for tag in self._spellings(label))

    def rows_of(self, block: Block) -> Rows:
        ids = self.lexicon.match(block.keys)
        return renumbered(block.rows, np.where(ids < 0, ids, self._starts[ids].astype(np.int32)))

    def rows_from(self, found: HashedFeatures) -> Rows:
        return self.hash_table.rows(found.offsets, found.hashes, found.amounts)

    def decode(self, rows: Rows, starts: Longs) -> Ints:
        """Returns each token's position in `labels`, or -1 in a sentence that no tags fit."""
        return self.decoder.tag(self.table, rows, starts)

    @staticmethod
    def checked(codes: Ints, place: Callable[[int], str]) -> Ints:
        """Returns what `decode` gave, unless a sentence has no tags. `place` names a token."""
        if (codes < 0).any():
            raise InfeasibleError(
                f"{place(int(codes.argmin()))}: no tags for this sentence satisfy subject_to="
            )
        return codes

    @staticmethod
    def some_sentences(
        found: HashedFeatures, starts: Longs, chosen: Longs
    ) -> tuple[HashedFeatures, Longs, Longs]:
        """Returns the chosen sentences' features, their starts, and their tokens' old places."""
        packed, tokens = pick_runs(starts, chosen)
        offsets, places = pick_runs(found.offsets, tokens)
        amounts = None if found.amounts is None else found.amounts[places]
        return HashedFeatures(offsets, found.hashes[places], amounts), packed, tokens

    def tag_held_out(self, rows: Rows, starts: Longs) -> Labels:
        codes = self.checked(self.decode(rows, starts), lambda token: "a held-out sentence")
        return self.written(Labels(self.labels, codes), starts)

    def written(self, learned: Labels, starts: Longs) -> Labels:
        if self.scheme is None:
            return learned
        is_own = learned.values is self.labels
        writer = self._writer if is_own else tag_schemes.SchemeWriter(learned.values, self.scheme)
        return writer.write(learned.codes, starts)

    def written_one(self, codes: list[int]) -> list[Label]:
        if self.scheme is None:
            return list(map(self.labels.__getitem__, codes))
        return self._writer.write_one(codes)

    def marginals(self, rows: Rows, starts: Longs) -> Doubles:
        """Returns an array of [tokens, tags] of probabilities, for sentences that some tags fit."""
        lattice = Lattice(self.decoder, self.table, rows, starts)
        if self.scheme is None:
            return lattice.marginals(np.arange(len(self.labels), dtype=np.int32))[:, 0].clip(0, 1)
        found = np.zeros((len(rows), len(self.tags)))
        for tag, share in self._writer.shares(lattice.marginals(self._writer.types)):
            found[:, self.tags.index(tag)] += share
        return found.clip(0, 1)

    def span_chances(self, rows: Rows, starts: Longs, codes: Ints) -> Doubles:
        """Returns the probability of each span that `codes` mark, at its first token."""
        return Lattice(self.decoder, self.table, rows, starts).span_chances(codes, *self._links)

    @functools.cached_property
    def _links(self) -> tuple[Ints, NDArray[np.bool_]]:
        return tag_schemes.types_and_joins(self.labels)

    def best_sequences(self, rows: Rows, most: int) -> list[tuple[list[Label], float]]:
        """Returns the likeliest tags for one sentence, each with their probability."""
        if not len(rows):
            return [([], 1.0)]
        if len(rows) * len(self.labels) * most > _MOST_PREFIXES:
            raise InputError(
                f"the {most:,} best of {len(rows):,} tokens with {len(self.labels)} tags are past "
                f"the limit of {_MOST_PREFIXES:,} for the product of those; ask for fewer"
            )
        lattice = Lattice(self.decoder, self.table, rows, np.array([0, len(rows)]))
        codes, probabilities = (each.tolist() for each in lattice.best_sequences(most))
        return list(zip(map(self.written_one, codes), probabilities, strict=True))

    def scores(self, rows: Rows, starts: Longs, codes: Ints) -> Floats:
        """Returns an array of [tokens, tags], given the earlier tags in `codes`."""
        rows, table = self.decoder.given(rows, starts, codes), self.table
        scores = linear.scores(renumbered(rows, table.slots), table.weights, self._bias)
        meanings = [
            [at for at, label in enumerate(self.labels) if tag in self._spellings(label)]
            for tag in self.tags
        ]
        return np.stack([scores[:, each].max(axis=1) for each in meanings], axis=1)

    def top_features(self, count: int) -> Iterator[tuple[Label, list[tuple[str, float]]]]:
        [ids] = self.table.slots[:-1].nonzero()
        for column, label in enumerate(self.labels):
            weights = self.table.weights[self.table.slots[ids], column]
            best = np.argsort(-weights, kind="stable")[:count]
            positive = [at for at in best if weights[at] > 0]
            yield label, [(self._name(ids[at]), float(weights[at])) for at in positive]

    def to_stored(self) -> StoredModel:
        [used] = self.table.slots.nonzero()
        rows = self.table.slots[used]
        order = np.argsort(rows)  # This is the order of first update, roughly commonest first.
        weights = self.table.weights.take(rows[order], axis=0)[:, : len(self.labels)]
        cells = np.flatnonzero(weights != 0)
        arrays = key_arrays(self.lexicon)
        arrays |= {"ids": used[order], "cells": cells, "weights": weights.flat[cells]}
        arrays["allowed"] = self.decoder.allowed.view(np.uint8)
        fields = {"labels": self.labels, "beam": self.decoder.beam, "scheme": self.scheme}
        fields |= {"crf": True} if self.is_random_field else {}
        return StoredModel(KIND, fields, arrays)

    @staticmethod
    def revive(stored: StoredModel) -> "TaggerModel":
        stored.expect(KIND)
        keys, labels, beam = stored.keys(), stored.labels(), stored.field("beam", int)
        scheme, size = stored.field("scheme", str, NoneType), len(labels)
        stored.check(size and (not scheme or all(map(tag_schemes.is_learned, labels))), "labels")
        stored.check(scheme in (None, *tag_schemes.SCHEMES), "scheme")
        stored.check(0 < beam <= MOST_STATES, "beam")
        stored.check((np.diff(keys.offsets) > HASH_BYTES).all(), "key_offsets")
        allowed, ends = stored.array("allowed", np.uint8, size + 1, size + 1), ends_of(keys, size)
        stored.check((np.diff(lags_of(keys)) >= 0).all() and ends[-1] <= MOST_IDS, "key_bytes")
        ids = stored.places("ids", np.int64, None, ends[-1] + 1)
        cells = stored.places("cells", np.int64, None, len(ids) * size)
        values = stored.array("weights", np.float32, len(cells))
        table = WeightTable(
            np.zeros(ends[-1] + 1, np.int32), aligned_zeros((len(ids) + 1, width_for(size)))
        )
        table.slots[ids] = np.arange(1, len(ids) + 1)
        table.weights[1:][np.divmod(cells, size)] = values
        decoder, is_random_field = Decoder(beam, ends, allowed != 0), "crf" in stored.fields
        stored.check(decoder.order == 1 or not is_random_field, "crf")
        model = TaggerModel(labels, keys, table, decoder, scheme, is_random_field)
        # It is built now, so that a server's first call is as quick as the rest.
        _ = model.hash_table
        return model

    @functools.cached_property
    def _starts(self) -> Longs:
        return offsets_of(rows_for(lags_of(self.lexicon), len(self.labels)))

    @functools.cached_property
    def hash_table(self) -> HashTable:
        return HashTable(hashes_of(self.lexicon), self._starts[:-1].astype(np.int32))

    @functools.cached_property
    def _writer(self) -> tag_schemes.SchemeWriter:
        assert self.scheme is not None
        return tag_schemes.SchemeWriter(self.labels, self.scheme)

    @property
    def _bias(self) -> Floats:
        bias: Floats = self.table.weights[self.table.slots[-1]]
        return bias

    def _spellings(self, label: Label) -> list[Label]:
        return [*tag_schemes.spellings(str(label), self.scheme)] if self.scheme else [label]

    def _name(self, row: int) -> str:
        number = int(self._starts.searchsorted(row, "right")) - 1
        key, tags = self.lexicon.key(number), [*map(str, self.labels), BEFORE]
        name, *values = key[HASH_BYTES:].decode(errors="replace").split("\0")
        lags = (key[0] >> (8 - MAX_LAG)).bit_count()
        earlier = np.unravel_index(row - self._starts[number], [len(tags)] * lags)
        text = " ".join([*values, *(tags[each] for each in earlier)]).replace("\x1f", " ")
        return f"{name} = {text.replace(BEFORE, '<start>').replace(AFTER, '<end>')}"


def ends_of(lexicon: Keys, labels: int) -> list[int]:
    """Returns where the ids end for the keys of each set of lags."""
    lags = np.arange(1 << MAX_LAG)
    counts = np.bincount(lags_of(lexicon), minlength=len(lags)).tolist()
    ends, total = [], 0
    for count, rows in zip(counts, rows_for(lags, labels).tolist(), strict=True):
        ends.append(total := total + count * rows)
    return ends


def places_with_history(lexicon: Keys, places: Ints, labels: int) -> tuple[Ints, list[int]]:
    """Returns each key's first id, in order of lags and then of `places`, and also `ends_of`."""
    ends = ends_of(lexicon, labels)
    if ends[-1] > MOST_IDS:
        raise InputError(
            f"with {labels} tags, the features and their histories come to {ends[-1]:,}, and "
            f"the limit is {MOST_IDS:,}; join history with less, or raise prune="
        )
    lags, order = lags_of(lexicon), np.empty_like(places)
    order[places] = np.arange(len(places))
    order = order[np.argsort(lags[order].astype(np.int8), kind="stable")]
    starts = np.empty_like(places)
    starts[order] = offsets_of(rows_for(lags[order], labels))[:-1]
    return starts, ends
