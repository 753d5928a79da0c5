"""The templates' kernels beside the same work on strings."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import example, given, strategies as st

from chares.native.arrays import offsets_of
from chares.native.lexicon import Keys
from chares.native.tagging import (
    AFTER,
    BEFORE,
    MAX_PARTS,
    Atom,
    Expansion,
    HashTable,
    Templates,
    hashes_of,
    join_all,
    join_values,
    lags_of,
)

# A token has a word, a set of words, and words with amounts.
words = st.sampled_from(["", "a", "b", "é", "日本語", "\ud800", "more than eight bytes"])
tokens = st.tuples(
    words,
    st.lists(words, max_size=3, unique=True),
    st.dictionaries(words, st.sampled_from([-2.0, 0.0, 0.5, 3.0]), max_size=2),
)
sentences = st.lists(st.lists(tokens, max_size=4), max_size=3)
parts = st.lists(st.tuples(st.integers(0, 2), st.integers(-2, 2)), max_size=3)
templates = st.lists(st.tuples(st.integers(0, 15), parts), max_size=4).map(
    lambda found: [(f"ñ{number}", *each) for number, each in enumerate(found)]
)


def coded(values):
    kinds = list(dict.fromkeys(values))
    return np.array([kinds.index(value) for value in values], np.int32), kinds


def expansion(templates, sentences):
    flat = list(itertools.chain(*sentences))
    atoms = [Atom(*coded([token[0] for token in flat]))]
    codes, sets = coded([tuple(token[1]) for token in flat])
    atoms.append(Atom(codes, join_all(sets)))
    codes, maps = coded([tuple(token[2].items()) for token in flat])
    amounts = [amount for _, amount in itertools.chain(*maps)]
    atoms.append(Atom(codes, [join_values(dict(each)) for each in maps], amounts))
    return Expansion(Templates(templates), atoms, offsets_of(list(map(len, sentences))))


def values_at(sentence, at, atom):
    if not 0 <= at < len(sentence):
        return {BEFORE if at < 0 else AFTER: 1}
    word, several, weighted = sentence[at]
    return [{word: 1}, dict.fromkeys(several, 1), weighted][atom]


def features_at(templates, sentence, at):
    for name, lags, parts in templates:
        choices = [values_at(sentence, at + offset, atom).items() for atom, offset in parts]
        for picked in itertools.product(*choices):
            text = name + "\0" * bool(parts) + "\x1f".join(value for value, _ in picked)
            yield text.encode("utf-8", "surrogatepass"), lags, math.prod(x for _, x in picked)


@given(templates, sentences)
@example([("w", 0, [(0, 0)])], [])
@example([("w", 0, [(0, 0)])], [[], []])
@example([("w", 3, [(0, 0)] * MAX_PARTS)], [[("a", [], {})]])
@example([("w", 0, [(1, 0), (1, 1)])], [[("", [*"ab"], {}), ("", [*"ac"], {}), ("", [*"ab"], {})]])
def test_features_are_those_that_strings_give(templates, sentences):
    expanded = expansion(templates, sentences)
    keys, rows = expanded.named()
    names, lags = [key[8:] for key in keys], lags_of(keys)
    found = [
        sorted((names[rows.ids[n]], lags[rows.ids[n]], rows.values[n]) for n in range(*pair))
        for pair in itertools.pairwise(rows.offsets)
    ]
    assert found == [
        sorted(features_at(templates, sentence, at))
        for sentence in sentences
        for at in range(len(sentence))
    ]
    assert list(keys) == sorted(keys)
    assert len(set(names)) == len(names) == len(set(rows.ids))
    assert hashes_of(keys)[rows.ids].tolist() == expanded.hashed().hashes.tolist()


def test_the_hashes_that_models_hold_never_change():
    templates = [("w", 0, [(0, 0)]), ("pair", 5, [(0, -1), (0, 0)]), ("tag", 1, [])]
    hashes = expansion(templates, [[("é", [], {})]]).hashed().hashes
    assert hashes.tolist() == [0x0B402811BB6B04AB, 0x5AE64ABA3BB5D82F, 0x1BAAA044FE7D9AF0]


def test_a_hash_depends_on_the_value_alone():
    templates, starts = Templates([("w", 0, [(0, 0)])]), offsets_of([1])
    atoms = [
        Atom(np.array([0], np.int32), ["a"]),
        Atom(np.array([1], np.int32), ["zero\0byte", "a"]),
        Atom(np.array([1], np.int32), join_all([["b", "c"], ["a", "a"]])),
        Atom(np.array([0], np.int32), ["a"], amounts=[2.5]),
    ]
    found = [Expansion(templates, [atom], starts).hashed() for atom in atoms]
    assert len({each.hashes.item() for each in found}) == 1
    assert [each.amounts for each in found] == [None, None, None, [2.5]]


def test_every_pair_of_two_large_sets_gets_its_own_name():
    values = [str(number) for number in range(200)]
    keys, _ = expansion([("w", 0, [(1, 0), (1, 0)])], [[("", values, {})]]).named()
    assert {key[10:].decode() for key in keys} == {f"{a}\x1f{b}" for a in values for b in values}


def test_a_count_that_would_overflow_stays_huge():
    token = "", [str(number) for number in range(256)], {}
    offsets = expansion([("w", 0, [(1, 0)] * MAX_PARTS)], [[token] * 3]).offsets
    assert (offsets[1:] >= 2**40).all()


def test_hashes_are_read_from_a_part_of_the_keys():
    keys = Keys.of([bytes(range(n, n + 8 + n)) for n in range(4)]).between(1, 3)
    assert hashes_of(keys).tolist() == [0x0102030405060708, 0x0203040506070809]


@pytest.mark.parametrize("size", [0, 1, 2, 63, 64, 500])
@pytest.mark.parametrize("real", [False, True])
def test_buckets_agree_with_a_dict(size, real):
    random = np.random.default_rng(size)
    pool = random.integers(2**64, size=2 * size + 5, dtype=np.uint64)
    pool[::3] |= np.uint64(0xFFFF)  # these crowd the last bucket, and spill round to the first
    pool[1] = 0
    ids = random.permutation(size).astype(np.int32)
    known = dict(zip(pool[:size], ids, strict=True))
    offsets = offsets_of(random.integers(9, size=40))
    hashes = random.choice(pool, offsets[-1])
    amounts = np.arange(len(hashes), dtype=np.float32) if real else None
    rows = HashTable(pool[:size], ids).rows(offsets, hashes, amounts)
    kept = np.array([each in known for each in hashes])
    assert rows.offsets.tolist() == offsets_of(kept)[offsets].tolist()
    assert rows.ids.tolist() == [known[each] for each in hashes[kept]]
    assert np.array_equal(rows.values, amounts[kept] if real else None)


@pytest.mark.parametrize("size", [2, 33, 70])
def test_a_repeated_value_counts_once_however_far_apart(size):
    values = [*map(str, range(size)), "", "\x01", "\x04"]
    atom = Atom(np.array([1, 0], np.int32), join_all([values * 2, []]))
    found = Expansion(Templates([("w", 0, [(0, 0)])]), [atom], offsets_of([2])).hashed()
    assert found.offsets.tolist() == [0, 0, len(set(found.hashes))] == [0, 0, size + 3]
