"""Builds the tables of an n-gram model from lists of n-grams, and keeps them in a model file.

END also stands for the start of a sentence: so the unigram END has the probability of `</s>` and
the back-off weight of `<s>`. native/ngram/api.h describes the tables.
"""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from chares.learners.data.model_file import StoredModel, key_arrays
from chares.learners.data.store import Array
from chares.learners.language.corpus import END
from chares.native import ngram
from chares.native.arrays import Floats, Ints, Longs
from chares.native.lexicon import Keys
from chares.native.ngram import CODES, MAX_ORDER, Level, Segment, Tables
from chares.native.ngram.estimation import pack

KIND = "n-gram language model"
_SEGMENT_SIZE, _EVEN_SEGMENTS, _SMALLEST_SEGMENT = 1 << 20, 64, 1 << 16
_CODEBOOKS = "log_codebook", "backoff_codebook"


@dataclass(frozen=True)
class Ngrams:
    """Lists the n-grams of one order, in any order."""

    words: Ints  # It has a row for each.
    logs: Floats
    backoffs: Floats


class RepeatedNgramError(ValueError):
    """Its argument is the order that lists an n-gram twice."""


def segment_cuts(counts: Longs) -> Longs:
    """Cuts a vocabulary into ranges of bounded total count, which are the units of all work.

    END is alone. Where the text is large enough, the counts within a range are also alike, which
    keeps its buckets even.
    """
    sums = np.cumsum(counts)
    most, cuts = max(_SEGMENT_SIZE, int(sums[-1]) // _EVEN_SEGMENTS), [END, END + 1]
    while (first := cuts[-1]) < len(counts):
        full, least = sums.searchsorted(sums[first - 1] + [most, _SMALLEST_SEGMENT], "right")
        cuts.append(max(min(int(full), max(3 * first, int(least))), first + 1))
    return np.array(cuts)


def tables_of(
    words: Keys, is_open: bool, logs: Floats, backoffs: Floats, lists: Sequence[Ngrams]
) -> Tables:
    """Builds tables from the unigrams' values, and a list for each order from 2 up.

    A pruned model may lack the context of an n-gram. That gets a blank, whose log is NaN.
    """
    last_words = (np.bincount(each.words[:, -1], minlength=len(words)) for each in lists[:1])
    cuts = segment_cuts(sum(last_words, np.zeros(len(words), np.int64)))
    contexts, levels = len(words), []
    nodes = [each.words[:, 0].astype(np.int64) for each in lists]
    for at, own in enumerate(lists):
        longer = zip(lists[at:], nodes, strict=True)
        wanted = [each.words[:, at + 1].astype(np.int64) * contexts + x for each, x in longer]
        keys, found = np.unique(np.concatenate(wanted), return_inverse=True)
        places, *nodes = np.split(found, np.cumsum([len(each) for each in wanted[:-1]]))
        if len(places) and np.bincount(places).max() > 1:
            raise RepeatedNgramError(at + 2)
        entries = np.empty((len(keys), 3), np.int32)
        entries[:, 0], entries[:, 1] = np.divmod(keys, max(contexts, 1))
        own_logs, weights = entries.view(np.float32)[:, 2], np.zeros(len(keys), np.float32)
        own_logs[:], own_logs[places] = np.nan, own.logs
        if own is lists[-1]:
            weights = weights[:0]
        else:
            weights[places] = np.where(own.words[:, -1] == END, 0, own.backoffs)
        levels.append(Level(list(_segments(entries, weights, cuts, contexts))))
        contexts = len(keys)
    return Tables(words, is_open, logs, backoffs, cuts, levels, has_suffixes=False)


def _segments(entries: Ints, backoffs: Floats, cuts: Longs, contexts: int) -> Iterator[Segment]:
    spans = itertools.starmap(slice, itertools.pairwise(entries[:, 0].searchsorted(cuts)))
    for words, span in zip(ranges_of(cuts), spans, strict=True):
        segment = pack(functools.partial(list, [(entries[span], 0)]), words, contexts)
        yield dataclasses.replace(segment, backoffs=backoffs[span])


def ranges_of(cuts: Longs | list[int]) -> list[range]:
    return list(itertools.starmap(range, itertools.pairwise(cuts)))


def segment_arrays(segment: Segment, prefix: str) -> dict[str, Array]:
    return {prefix + name: each for name, each in vars(segment).items() if name != "shift"}


def stored_form(tables: Tables) -> StoredModel:
    arrays: dict[str, Array] = {
        "logs": tables.logs,
        "backoffs": tables.backoffs,
        "cuts": tables.cuts,
    }
    named = key_arrays(tables.words) | arrays
    for order, level in enumerate(tables.levels, 2):
        for number, segment in enumerate(level.segments):
            named |= segment_arrays(segment, f"{order}/{number}/")
        named |= {f"{order}/{x}": y for x in _CODEBOOKS if (y := getattr(level, x)) is not None}
    shifts = [segment.shift for level in tables.levels for segment in level.segments]
    flags = {"open": tables.is_open, "has_suffixes": tables.has_suffixes}
    return StoredModel(KIND, {"order": tables.order, "shifts": shifts, **flags}, named)


def tables_in(stored: StoredModel, words: Keys, is_open: bool) -> Tables:
    """Checks all that the kernels rely on to stay within the arrays."""
    order = stored.field("order", int)
    stored.check(1 <= order <= MAX_ORDER, "order")
    if "shifts" not in stored.fields:
        return _tables_of_format_1(stored, words, is_open, order)
    cuts = stored.places("cuts", np.int64, None, len(words) + 1)
    stored.check([*cuts[:1], *cuts[-1:]] == [0, len(words)] and (np.diff(cuts) > 0).all(), "cuts")
    ranges, shifts = ranges_of(cuts.tolist()), stored.items("shifts", int)
    stored.check(len(ranges) <= ngram.MOST_SEGMENTS, "cuts")
    stored.check(len(shifts) == (order - 1) * len(ranges), "shifts")
    stored.check(all(0 <= each <= ngram.WIDEST_SHIFT for each in shifts), "shifts")
    contexts, levels, next_shift = len(words), [], iter(shifts).__next__
    for n in range(2, order + 1):
        codebooks = [
            stored.array(f"{n}/{name}", np.float32, CODES, is_finite=False)
            for name in _CODEBOOKS
            if f"{n}/log_codebook" in stored.arrays
        ]
        kind = np.uint8 if codebooks else np.float32
        segments = [
            _segment_in(stored, f"{n}/{at}/", next_shift(), len(x) * contexts, kind, n < order)
            for at, x in enumerate(ranges)
        ]
        levels.append(Level(segments, *codebooks))
        contexts = len(levels[-1])
    logs = stored.array("logs", np.float32, len(words), is_finite=False)
    backoffs = stored.array("backoffs", np.float32, len(words), is_finite=False)
    return Tables(words, is_open, logs, backoffs, cuts, levels, stored.field("has_suffixes", bool))


def _segment_in(
    stored: StoredModel, prefix: str, shift: int, keys: int, kind: type, has_backoffs: bool
) -> Segment:
    logs: Array = stored.array(f"{prefix}logs", kind, None, is_finite=False)
    count = len(logs)
    backoffs: Array = stored.array(f"{prefix}backoffs", kind, count * has_backoffs, is_finite=False)
    remainders = stored.array(f"{prefix}remainders", np.uint8, ngram.remainder_bytes(count, shift))
    buckets = stored.array(f"{prefix}buckets", np.int32, ngram.bucket_count(keys, shift))
    is_rising = buckets[0] == 0 and buckets[-1] == count and (buckets[1:] >= buckets[:-1]).all()
    stored.check(is_rising and count <= keys < 2**63, f"{prefix}buckets")
    return Segment(shift, buckets, remainders, logs, backoffs)


def _tables_of_format_1(stored: StoredModel, words: Keys, is_open: bool, order: int) -> Tables:
    """Format 1 has a sorted key for each n-gram: (the place of its last n - 1 words in the order
    below) x (the size of the vocabulary) + (its first word). A blank's log is NaN."""
    size, lists = len(words), []
    grams = np.arange(size, dtype=np.int32)[:, None]
    for n in range(1, order + 1):
        if n > 1:
            keys = stored.places(f"keys/{n}", np.int64, None, len(grams) * size)
            shorter, firsts = np.divmod(keys, size)
            grams = np.column_stack([firsts.astype(np.int32), grams[shorter]])
        count = len(grams)
        logs = stored.array(f"logs/{n}", np.float32, count, is_finite=False)
        backoffs = stored.array(f"backoffs/{n}", np.float32, count * (n < order), is_finite=False)
        kept = ~np.isnan(logs) | (n == 1)
        backoffs = backoffs if n < order else np.zeros(count, np.float32)
        lists.append(Ngrams(grams[kept], logs[kept], backoffs[kept]))
    with stored.reading("keys"):
        return tables_of(words, is_open, lists[0].logs, lists[0].backoffs, lists[1:])
