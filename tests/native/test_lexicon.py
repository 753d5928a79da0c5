import bisect
from collections import Counter

import numpy as np
from hypothesis import given, strategies as st

from chares.native.lexicon import Keys, merge

keys = st.lists(st.sampled_from(b"\0a\xff"), max_size=4).map(bytes)
counters = st.dictionaries(keys, st.integers(1, 9))


def counted(counter):
    ordered = sorted(counter)
    return Keys.of(ordered), np.array([counter[key] for key in ordered], np.int64)


@given(counters, counters)
def test_merging_adds_counters(a, b):
    union, counts = merge(*counted(a), *counted(b))
    found = [(union.key(at), count) for at, count in enumerate(counts)]
    assert found == sorted((Counter(a) + Counter(b)).items())


@given(st.sets(keys, max_size=80).map(sorted), st.lists(keys), st.booleans())
def test_finding_agrees_with_bisect(known, wanted, ascending):
    wanted = sorted(wanted) if ascending else wanted
    places = [bisect.bisect_left(known, key) for key in wanted]
    expected = [at if key in known else -1 - at for at, key in zip(places, wanted, strict=True)]
    assert Keys.of(known).find(Keys.of(wanted)).tolist() == expected


@given(st.lists(keys, min_size=4), st.lists(st.integers(0, 3)))
def test_taking_agrees_with_indexing(known, chosen):
    assert list(Keys.of(known).take(np.array(chosen, np.int32))) == [known[at] for at in chosen]


def test_keys_that_differ_in_any_byte_or_in_length_have_different_hashes():
    zeros = [bytes(size) for size in range(20)]
    known = zeros + [a + b"\1" + b for a in zeros for b in zeros]
    assert len(set(Keys.of(known).hashes())) == len(known)


def test_the_hashes_that_models_hold_never_change():
    hashes = Keys.of([b"", b"a", "naïve, and long".encode()]).hashes()
    assert hashes.tolist() == [0xE220A8397B1DCDAF, 0x5E025F9ADE9EAF3E, 0x391F6EE05ED2465F]
