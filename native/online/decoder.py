"""Searches for a sentence's best tags, by beam search or by Viterbi's algorithm."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chares.native._kernels import ffi, lib
from chares.native.arrays import Floats, Ints, Longs, Rows, pointer
from chares.native.dispatch import kernels
from chares.native.online.table import WeightTable, width_for

MAX_LAG: int = lib.MAX_LAG
_USUAL_LENGTH = 64


def rows_for(lags: NDArray[np.integer], labels: int) -> Longs:
    """Counts each feature's rows: one for each value of the earlier tags that `lags` names."""
    rows: Longs = np.int64(labels + 1) ** np.bitwise_count(lags)
    return rows


@dataclass(frozen=True)
class Decoder:
    beam: int
    ends: list[int]  # The rows of the features with the lags m lie from ends[m - 1] to ends[m].
    # It is [tag before, tag], and the last of each is a sentence's edge.
    allowed: NDArray[np.bool_]

    @property
    def labels(self) -> int:
        return len(self.allowed) - 1

    @property
    def order(self) -> int:
        """Counts the earlier tags that matter."""
        return max(self.ends.index(self.ends[-1]).bit_length(), 1)

    @functools.cached_property
    def _usual(self) -> tuple[Floats, Floats]:
        return self._penalties_for(_USUAL_LENGTH)

    def penalties(self, longest: int) -> tuple[Floats, Floats]:
        """Returns the tables that the kernels take as `transitions` and `finishes`."""
        is_enough = longest <= _USUAL_LENGTH or len(self._usual[1]) < _USUAL_LENGTH
        return self._usual if is_enough else self._penalties_for(longest)

    def _penalties_for(self, longest: int) -> tuple[Floats, Floats]:
        masks = self.allowed[:, :-1], _can_finish(self.allowed, longest)
        transitions, finishes = (_penalties(mask, width_for(self.labels)) for mask in masks)
        return transitions, finishes

    def tag(self, table: WeightTable, rows: Rows, starts: Longs) -> Ints:
        """Returns a tag for each row, or -1 in a sentence for which none are allowed."""
        tags, search = np.empty(len(rows), np.int32), SearchBuffers(self, rows, starts)
        sentences = pointer(starts), len(starts) - 1
        kernels().online.tag_sentences(
            pointer(tags), table.as_c(), rows.as_c(), search.c, *sentences
        )
        return tags

    def given(self, rows: Rows, starts: Longs, tags: Ints) -> Rows:
        """Returns the rows, with each feature that reads earlier tags resolved for these tags."""
        [places] = (rows.ids >= self.ends[0]).nonzero()
        tokens = rows.offsets.searchsorted(places, "right") - 1
        positions = tokens - starts[starts.searchsorted(tokens, "right") - 1]
        lags = np.searchsorted(self.ends, rows.ids[places], "right")
        states, ids = np.zeros(len(places), np.int32), rows.ids.copy()
        for back in range(self.order):
            earlier = np.where(
                positions > back, tags.take(tokens - back - 1, mode="clip"), self.labels
            )
            states = np.where(lags >> back & 1, states * (self.labels + 1) + earlier, states)
        ids[places] += states
        return Rows(rows.offsets, ids, rows.values)


class SearchBuffers:
    """Holds a decoder's C struct, with buffers large enough for any of the given sentences."""

    def __init__(self, decoder: Decoder, rows: Rows, starts: Longs) -> None:
        labels, beam, width = decoder.labels, decoder.beam, width_for(decoder.labels)
        longest, most = _longest(starts), _longest(rows.offsets[starts])
        transitions, finishes = decoder.penalties(longest)
        self._arrays: dict[str, tuple[str, NDArray[Any]]] = {
            "transitions": ("float", transitions),
            "finishes": ("float", finishes),
            "scores": ("float", np.empty((2 * longest + labels + beam + 2, width), np.float32)),
            "paths": ("Path", np.empty((longest + 1) * beam * ffi.sizeof("Path"), np.uint8)),
            "terms": ("Term", np.empty((most + lib.TERMS_AHEAD) * ffi.sizeof("Term"), np.uint8)),
            "term_ends": ("int64_t", np.empty(longest + 1, np.int64)),
            "histories": ("History", np.empty((most + 1) * ffi.sizeof("History"), np.uint8)),
            "history_ends": ("int64_t", np.empty(longest + 1, np.int64)),
            "links": ("int32_t", np.empty(beam * (width + 2) + labels + 1, np.int32)),
            "guesses": ("int32_t", np.empty(longest, np.int32)),
        }
        fields = {name: ffi.from_buffer(f"{kind}[]", x) for name, (kind, x) in self._arrays.items()}
        sizes = {"labels": labels, "beam": beam, "order": decoder.order, "horizon": len(finishes)}
        self.c = ffi.new("Decoder *", fields | sizes | {"ends": decoder.ends})


def _longest(starts: Longs) -> int:
    return int((starts[1:] - starts[:-1]).max(initial=1))


def _can_finish(allowed: NDArray[np.bool_], longest: int) -> NDArray[np.bool_]:
    """Says whether each tag can be followed by 0 tokens, by 1, and so on until nothing changes."""
    found = [allowed[:-1, -1]]
    while len(found) < longest:
        earlier = allowed[:-1, :-1] @ found[-1]
        if np.array_equal(earlier, found[-1]):
            break
        found.append(earlier)
    return np.array(found)


def _penalties(allowed: NDArray[np.bool_], width: int) -> Floats:
    penalties = np.full((len(allowed), width), -np.inf, np.float32)
    penalties[:, : allowed.shape[1]][allowed] = 0
    return penalties
